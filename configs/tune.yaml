# A sweep over the Context-Guided Bridge, for potholes: a class that a head on frozen features finds hard.
#   cl-ray tune configs/tune.yaml --out runs/tune data_root=path/to/data
store: ../runs/pothole
data_root: ../data
expert: {weights: yolov8n.pt}
train: {epochs: 8, image_size: 416}
new_classes:
  pothole: {data: pothole}
tune:
  trials: 12
  space:
    specialist.bridge.enabled: [true, false]
    specialist.bridge.alpha: {low: 0.1, high: 1}
    specialist.bridge.reduction: [4, 8, 16]
    specialist.bridge.kernel: [3, 5, 7]
    specialist.bridge.context: [class, box]
    specialist.depth: [head, neck]
    train.lr: {low: 0.0002, high: 0.003, log: true}

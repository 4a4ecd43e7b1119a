# Day and night detectors from BDD100K frames in YOLO format. They keep the COCO classes that BDD does not label.
#   cl-ray train configs/bdd.yaml data_root=path/to/bdd
store: ../runs/bdd
data_root: ../data/bdd
task: detection
expert: {arch: yolo, weights: yolo11n.pt}
domains:
  day: {data: day}
  night: {data: night}

# ARC, Table 1: shuttles added to a YOLO11 that knows COCO. Bring a dataset of shuttles, or of any new class.
#   cl-ray compare configs/paper/arc.yaml data_root=path/to/data --out runs/paper/arc
data_root: ../../data
expert: {weights: yolo11n.pt}
# The epochs, batch size, warm-up and last ten plain epochs are the paper's. The other values are our choice.
train:
  epochs: 100
  batch_size: 8
  image_size: 640
  optimizer: sgd
  lr: 0.01
  warmup: 0.03
  mixup: 0.1
  close_mosaic: 0.1
new_classes:
  shuttle: {data: shuttle, base_data: coco}
compare:
  old_data: coco

# BDD100K's boxes by day and then at night, as YOLO datasets. Twilight is never learned.
#   cl-ray compare configs/compare/bdd.yaml data_root=path/to/bdd --out runs/compare/bdd
data_root: ../../data/bdd
task: detection
expert: {weights: yolov8n.pt}
domains:
  day: {data: day}
  night: {data: night}
compare:
  unseen:
    twilight: {data: twilight}

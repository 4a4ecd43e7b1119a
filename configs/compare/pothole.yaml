# A class unlike anything that a COCO detector knows.
#   cl-ray compare configs/compare/pothole.yaml data_root=path/to/data --out runs/compare/pothole
data_root: ../../data
expert: {weights: yolov8n.pt}
train: {image_size: 416}
new_classes:
  pothole: {data: pothole, negatives: bdd/day/images/train, base_data: coco-val128}
compare:
  # It has one split: joint training and EWC get every second frame, and forgetting is measured on the others.
  old_data: coco-val128
  unseen:
    traffic: {data: bdd/day}

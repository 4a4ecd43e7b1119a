# A class that a COCO detector calls a truck or a bus.
#   cl-ray compare configs/compare/ambulance.yaml data_root=path/to/data --out runs/compare/ambulance
data_root: ../../data
expert: {weights: yolov8n.pt}
train: {image_size: 416}
new_classes:
  ambulance: {data: ambulance, negatives: bdd/day/images/train, base_data: coco-val128}
compare:
  # It has one split: joint training and EWC get every second frame, and forgetting is measured on the others.
  old_data: coco-val128
  unseen:
    traffic: {data: bdd/day}

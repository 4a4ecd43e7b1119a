# CamVid's four drives as four conditions, each in images/{train,val} and masks/{train,val}.
#   cl-ray train configs/camvid.yaml data_root=path/to/camvid
store: ../runs/camvid
data_root: ../data/camvid
task: segmentation
classes: [sky, building, pole, road, sidewalk, tree, sign, fence, car, pedestrian, bicyclist]
ignore: [11]
train: {steps: 300}
domains:
  day: {data: day}
  # These have few frames, and gain several points by starting from the largest.
  dusk: {data: dusk, init: day}
  sun: {data: sun, init: day}
  overcast: {data: overcast, init: day}

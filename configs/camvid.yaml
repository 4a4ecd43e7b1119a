# CamVid's four drives as four conditions, each in images/{train,val} and masks/{train,val}.
#   cl-ray train configs/camvid.yaml data_root=path/to/camvid
store: ../runs/camvid
data_root: ../data/camvid
task: segmentation
classes: [sky, building, pole, road, sidewalk, tree, sign, fence, car, pedestrian, bicyclist]
ignore: [11]
domains:
  day: {data: day}
  dusk: {data: dusk}
  sun: {data: sun}
  overcast: {data: overcast}

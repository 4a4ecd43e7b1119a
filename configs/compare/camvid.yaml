# CamVid's four drives, learned one after another.
#   cl-ray compare configs/compare/camvid.yaml data_root=path/to/camvid --out runs/compare/camvid
data_root: ../../data/camvid
task: segmentation
classes: [sky, building, pole, road, sidewalk, tree, sign, fence, car, pedestrian, bicyclist]
ignore: [11]
domains:
  day: {data: day}
  dusk: {data: dusk}
  sun: {data: sun}
  overcast: {data: overcast}
compare:
  # The real training frames, without their labels: the best that a generator could do.
  replay: {day: day/images/train, dusk: dusk/images/train, sun: sun/images/train}

# PSS, Table 4: detection by day and then at night.
#   cl-ray compare configs/paper/shift_detection.yaml data_root=path/to/data --out runs/paper/shift_detection
data_root: ../../data
task: detection
expert: {arch: faster_rcnn, encoder: tu-resnet101}
router: {steps: 20000}    # An autoencoder stops earlier once its loss is 0.002.
# The paper gives no schedule, so this one is our choice.
train: {epochs: 12, batch_size: 8, image_size: 1280, optimizer: sgd, lr: 0.01, mosaic: 0}
domains:
  day: {data: shift, select: {weather: clear, timeofday: daytime}}
  night: {data: shift, select: {weather: clear, timeofday: night}}

# PSS, Table 1 and Section 4.5: ideal and then adverse conditions, and two datasets that are never learned.
#   cl-ray compare configs/paper/cityscapes_acdc.yaml data_root=path/to/data --out runs/paper/cityscapes_acdc
data_root: ../../data
task: segmentation
expert: {arch: deeplabv3, encoder: tu-resnet101c, max_size: 2048}
router: {steps: 20000}    # An autoencoder stops earlier once its loss is 0.002.
# The paper gives no schedule, so this one is our choice.
train: {steps: 40000, batch_size: 8, image_size: [1024, 512], optimizer: sgd, lr: 0.01}
domains:
  cityscapes: {data: cityscapes}
  acdc: {data: acdc}
compare:
  # The paper replays 2,975 frames from a GANformer. Without such a folder, leave replay out of compare.methods.
  replay: {cityscapes: cityscapes-generated}
  unseen:
    dark_zurich: {data: dark_zurich}
    nighttime_driving: {data: nighttime_driving}

# PSS, Table 3: a second domain with other classes.
#   cl-ray compare configs/paper/cityscapes_idd.yaml data_root=path/to/data --out runs/paper/cityscapes_idd
data_root: ../../data
task: segmentation
expert: {arch: deeplabv3, encoder: tu-resnet101c, max_size: 2048}
router: {steps: 20000}    # An autoencoder stops earlier once its loss is 0.002.
# The paper gives no schedule, so this one is our choice.
train: {steps: 40000, batch_size: 8, image_size: [1024, 512], optimizer: sgd, lr: 0.01}
domains:
  cityscapes: {data: cityscapes}
  idd: {data: idd}
compare:
  methods: [single_task, pss, default, joint]
  # IDD's classes that have a counterpart in Cityscapes share its name. Joint training ignores the rest.
  class_map: {}

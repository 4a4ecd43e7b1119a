# PSS, Table 2: SHIFT's five conditions.
#   cl-ray compare configs/paper/shift.yaml data_root=path/to/data --out runs/paper/shift
data_root: ../../data
task: segmentation
expert: {arch: deeplabv3, encoder: tu-resnet101c, max_size: 2048}
router: {steps: 20000}    # An autoencoder stops earlier once its loss is 0.002.
# The paper gives no schedule, so this one is our choice.
train: {steps: 40000, batch_size: 8, image_size: [1024, 512], optimizer: sgd, lr: 0.01}
domains:
  day: {data: shift, select: {weather: clear, timeofday: daytime}}
  night: {data: shift, select: {weather: clear, timeofday: night}}
  fog: {data: shift, select: {weather: foggy, timeofday: daytime}}
  rain: {data: shift, select: {weather: rainy, timeofday: daytime}}
  overcast: {data: shift, select: {weather: overcast, timeofday: daytime}}
compare:
  methods: [single_task, fine_tuning, pss, default, joint]

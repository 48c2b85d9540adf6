# An ultralytics YOLO for small crops on a CPU. The backbone is MobileNetV4-Conv-Small (Qin and others, 2024)
# up to stride 16, layer for layer, so that it can start from ImageNet weights. The stage selects the scale
# of each crop, so one head at stride 8 is enough.
nc: 3
reg_max: 1
activation: torch.nn.ReLU()
int8: true # training ends by rounding the kernels, and the ONNX file is quantized

backbone:
  # [from, repeats, module, arguments]. Those of Conv: channels, kernel, stride, padding, groups, dilation, ReLU
  - [-1, 1, Conv, [32, 3, 2]]
  - [-1, 1, Conv, [32, 3, 2]]
  - [-1, 1, Conv, [32, 1, 1]]
  - [-1, 1, Conv, [96, 3, 2]]
  - [-1, 1, Conv, [64, 1, 1]] # 4: stride 8
  - [-1, 1, Conv, [64, 5, 1, None, 64, 1, False]]
  - [-1, 1, Conv, [192, 1, 1]]
  - [-1, 1, Conv, [192, 5, 2, None, 192]]
  - [-1, 1, Conv, [96, 1, 1, None, 1, 1, False]]
  - [-1, 4, InvertedBottleneck, [96]] # 9: stride 16

head:
  - [-1, 1, nn.Upsample, [None, 2, nearest]]
  - [[-1, 4], 1, Concat, [1]]
  - [-1, 1, Conv, [48, 1, 1]]
  - [[-1], 1, Detect, [nc]]

"""Whole networks with random weights, from PyTorch's exporter and ONNX Runtime's quantizer.

Run it with the Python of the `torch` environment: torch_networks.py FOLDER
"""

import sys
from pathlib import Path

import numpy as np
import torch
from onnxruntime import quantization
from torch import nn

SIZE = 32


def block(inputs, outputs, kernel=3, stride=1, groups=1, activation=nn.ReLU):
    convolution = nn.Conv2d(inputs, outputs, kernel, stride, kernel // 2, groups=groups, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(outputs), activation())


class UNet(nn.Module):
    def __init__(self):
        super().__init__()
        self.down = nn.ModuleList([block(3, 8), block(8, 16), block(16, 32)])
        self.grow = nn.ConvTranspose2d(32, 16, 2, 2)
        self.up = nn.ModuleList([block(32, 16), block(24, 8)])
        self.head = nn.Conv2d(8, 3, 1)

    def forward(self, x):
        fine = self.down[0](x)
        middle = self.down[1](nn.functional.max_pool2d(fine, 2))
        x = self.down[2](nn.functional.max_pool2d(middle, 2))
        x = self.up[0](torch.cat([self.grow(x), middle], 1))
        x = nn.functional.interpolate(x, scale_factor=2, mode="bilinear", align_corners=True)
        return self.head(self.up[1](torch.cat([x, fine], 1)))


class Detector(nn.Module):
    """YOLO's parts: SiLU, a split with a shortcut, pooled pyramids, upsampling and two heads."""

    def __init__(self):
        super().__init__()

        def silu(*sizes):
            return block(*sizes, activation=nn.SiLU)

        self.stem = nn.Sequential(silu(3, 8, 3, 2), silu(8, 16, 3, 2))
        self.inner, self.join, self.deeper = silu(8, 8), silu(24, 16, 1), silu(16, 16, 3, 2)
        self.pyramid, self.neck = silu(48, 16, 1), silu(32, 16)
        self.heads = nn.ModuleList([nn.Conv2d(16, 7, 1), nn.Conv2d(16, 7, 1)])

    def forward(self, x):
        kept, worked = self.stem(x).chunk(2, 1)
        fine = self.join(torch.cat([kept, worked, worked + self.inner(worked)], 1))
        pooled = [self.deeper(fine)]
        for _ in range(2):
            pooled.append(nn.functional.max_pool2d(pooled[-1], 5, 1, 2))
        coarse = self.pyramid(torch.cat(pooled, 1))
        fine = self.neck(torch.cat([nn.functional.interpolate(coarse, scale_factor=2), fine], 1))
        maps = [head(y).flatten(2) for head, y in zip(self.heads, (fine, coarse), strict=True)]
        boxes, classes = torch.cat(maps, 2).split([4, 3], 1)
        return torch.cat([boxes, classes.sigmoid()], 1)


class InvertedResidual(nn.Module):
    def __init__(self, inputs, kernel, wide, outputs, excites, activation, stride):
        super().__init__()
        self.widen = nn.Sequential(
            block(inputs, wide, 1, activation=activation),
            block(wide, wide, kernel, stride, wide, activation),
        )
        squeeze = nn.AdaptiveAvgPool2d(1), nn.Conv2d(wide, 8, 1), nn.ReLU()
        self.gate = excites and nn.Sequential(*squeeze, nn.Conv2d(8, wide, 1), nn.Hardsigmoid())
        self.narrow = block(wide, outputs, 1, activation=nn.Identity)
        self.adds = stride == 1 and inputs == outputs

    def forward(self, x):
        y = self.widen(x)
        y = self.narrow(y * self.gate(y) if self.gate else y)
        return x + y if self.adds else y


def mobilenet_v3():
    """MobileNetV3-Small, with narrower gates and ten classes."""
    blocks = [
        (16, 3, 16, 16, True, nn.ReLU, 2),
        (16, 3, 72, 24, False, nn.ReLU, 2),
        (24, 3, 88, 24, False, nn.ReLU, 1),
        (24, 5, 96, 40, True, nn.Hardswish, 2),
        (40, 5, 240, 40, True, nn.Hardswish, 1),
        (40, 5, 240, 40, True, nn.Hardswish, 1),
        (40, 5, 120, 48, True, nn.Hardswish, 1),
        (48, 5, 144, 48, True, nn.Hardswish, 1),
        (48, 5, 288, 96, True, nn.Hardswish, 2),
        *[(96, 5, 576, 96, True, nn.Hardswish, 1)] * 2,
    ]
    return nn.Sequential(
        block(3, 16, 3, 2, activation=nn.Hardswish),
        *(InvertedResidual(*sizes) for sizes in blocks),
        block(96, 576, 1, activation=nn.Hardswish),
        *(nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(576, 1024), nn.Hardswish()),
        *(nn.Dropout(), nn.Linear(1024, 10)),
    )


class Samples(quantization.CalibrationDataReader):
    def __init__(self, samples):
        self._feeds = ({"x": sample[None]} for sample in samples)

    def get_next(self):
        return next(self._feeds, None)


def write(folder, name, network):
    samples = torch.randn(16, 3, SIZE, SIZE)
    for _ in range(30):  # so that the batch norms learn the activations' ranges
        network(samples)
    floats = folder / f"{name}.float.onnx"
    torch.onnx.export(
        network.eval(), (samples[:1],), floats, input_names=["x"], external_data=False
    )
    quantization.quantize_static(
        floats, folder / f"{name}.onnx", Samples(samples.numpy()), per_channel=True
    )
    np.save(folder / f"{name}.npy", samples.numpy()[:3])


if __name__ == "__main__":
    torch.manual_seed(0)
    torch.set_grad_enabled(False)
    for made in (UNet, Detector, mobilenet_v3):
        write(Path(sys.argv[1]), made.__name__.lower(), made())

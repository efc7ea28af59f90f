"""Float networks with random weights, as PyTorch's exporter writes them by default.

Run it with the Python of the `torch` environment: torch_floats.py FOLDER
"""

import sys
from itertools import pairwise
from pathlib import Path

import numpy as np
import torch
from torch import nn
from torch_networks import block, mobilenet_v3

SAMPLES = 12


class Residual(nn.Module):
    def __init__(self, inputs, outputs):
        super().__init__()
        stride, plain = 1 if inputs == outputs else 2, {"activation": nn.Identity}
        self.path = nn.Sequential(
            block(inputs, outputs, 3, stride), block(outputs, outputs, **plain)
        )
        self.shortcut = nn.Identity() if stride == 1 else block(inputs, outputs, 1, 2, **plain)

    def forward(self, x):
        return torch.relu(self.path(x) + self.shortcut(x))


def resnet_18():
    widths = [64, 64, 64, 128, 128, 256, 256, 512, 512]
    return nn.Sequential(
        block(3, 64, 7, 2),
        nn.MaxPool2d(3, 2, 1),
        *(Residual(*pair) for pair in pairwise(widths)),
        *(nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(512, 1000)),
    )


class Encoder(nn.Module):
    """Tokens, learned positions, two transformer layers and a classifier."""

    def __init__(self):
        super().__init__()
        self.words, self.places = nn.Embedding(100, 32), nn.Embedding(16, 32)
        layer = nn.TransformerEncoderLayer(32, 4, 64, 0.0, "gelu", batch_first=True)
        self.layers, self.head = nn.TransformerEncoder(layer, 2), nn.Linear(32, 5)

    def forward(self, tokens):
        x = self.words(tokens) + self.places(torch.arange(tokens.shape[1]))
        return self.head(self.layers(x).mean(1))


def write(path, network, samples):
    for module in network.modules():
        if isinstance(module, nn.BatchNorm2d):
            module.momentum = None  # so that one pass teaches it the activations' ranges
    with torch.no_grad():
        network(samples)
    torch.onnx.export(network.eval(), (samples[:1],), path)
    np.save(path.with_suffix(".npy"), samples.numpy())


if __name__ == "__main__":
    torch.manual_seed(0)
    folder = Path(sys.argv[1])
    pictures = nn.functional.interpolate(torch.randn(SAMPLES, 3, 14, 14), 224, mode="bilinear")
    write(folder / "resnet18.onnx", resnet_18(), pictures)
    write(folder / "mobilenet_v3.onnx", mobilenet_v3(), pictures)
    write(folder / "encoder.onnx", Encoder(), torch.randint(100, (SAMPLES, 16)))

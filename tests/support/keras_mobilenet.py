"""MobileNetV2 of width 0.35 on 160x160 pixels, with random weights, from TensorFlow's converter.

Run it with the Python of the `tensorflow` environment: keras_mobilenet.py FOLDER
"""

import sys
from pathlib import Path

import keras
import numpy as np
from keras_networks import write


def mobilenet_v2():
    """Each batch norm gets the statistics of its input, so that no layer's values die away."""
    network = keras.applications.MobileNetV2((160, 160, 3), alpha=0.35, weights=None)
    rng = np.random.default_rng(0)
    for norm in network.layers:
        if isinstance(norm, keras.layers.BatchNormalization):
            norm.gamma.assign(rng.uniform(0.5, 1.5, norm.gamma.shape))
            norm.beta.assign(rng.normal(0, 0.3, norm.beta.shape))
            norm.momentum = 0
    network(rng.normal(size=(8, *network.input_shape[1:])).astype("f"), training=True)
    return network


if __name__ == "__main__":
    keras.utils.set_random_seed(0)
    write(Path(sys.argv[1]), "mobilenet_v2_035", mobilenet_v2())

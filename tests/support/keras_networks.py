"""Whole networks with random weights, from Keras and TensorFlow's converter.

Run it with the Python of the `tensorflow` environment: keras_networks.py FOLDER
"""

import sys
from pathlib import Path

import keras
import numpy as np
import tensorflow as tf
from keras import layers


def unet():
    def convolve(x, channels):
        return layers.Conv2D(channels, 3, padding="same", activation="relu")(x)

    picture = keras.Input((32, 32, 3), batch_size=1)
    fine = convolve(picture, 8)
    middle = convolve(layers.MaxPooling2D()(fine), 16)
    coarse = convolve(layers.MaxPooling2D()(middle), 16)
    x = layers.UpSampling2D(interpolation="bilinear")(convolve(layers.MaxPooling2D()(coarse), 32))
    x = convolve(layers.Concatenate()([x, coarse]), 16)
    x = layers.Conv2DTranspose(16, 3, 2, padding="same")(x)
    x = layers.UpSampling2D()(convolve(layers.Concatenate()([x, middle]), 8))
    x = convolve(layers.Concatenate()([x, fine]), 8)
    return keras.Model(picture, layers.Conv2D(3, 1, activation="softmax")(x))


def transformer():
    tokens = keras.Input((12, 8), batch_size=1)
    x = layers.Dense(16)(tokens)
    for _ in range(2):
        x = layers.LayerNormalization()(x + layers.MultiHeadAttention(2, 8)(x, x))
        x = layers.LayerNormalization()(x + layers.Dense(16)(layers.Dense(32, "relu")(x)))
    return keras.Model(tokens, layers.Dense(5, "softmax")(layers.GlobalAveragePooling1D()(x)))


def gru():
    """Unrolled, because the converter quantizes no loop."""
    frames = keras.Input((6, 8), batch_size=1)
    return keras.Model(frames, layers.Dense(5)(layers.GRU(16, unroll=True)(frames)))


def write(folder, name, network):
    samples = np.random.default_rng(0).normal(size=(16, *network.input_shape[1:])).astype("f")
    converter = tf.lite.TFLiteConverter.from_keras_model(network)
    converter.optimizations = [tf.lite.Optimize.DEFAULT]
    converter.representative_dataset = lambda: ([sample[None]] for sample in samples)
    converter.target_spec.supported_ops = [tf.lite.OpsSet.TFLITE_BUILTINS_INT8]
    converter.inference_input_type = converter.inference_output_type = tf.int8
    (folder / f"{name}.tflite").write_bytes(converter.convert())
    np.save(folder / f"{name}.npy", samples[:3])


if __name__ == "__main__":
    keras.utils.set_random_seed(0)
    for made in (unet, transformer, gru):
        write(Path(sys.argv[1]), made.__name__, made())

"""Train and convert the demo's digit classifier. Needs `pip install tensorflow-cpu mlxtend`.

Usage: python train.py FOLDER
"""

import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf
from mlxtend.data import mnist_data

SEED = 7
HELD_OUT = 500
SHIPPED = 100
# The converter would start a ReLU's codes at real zero, where max(q, zy) changes nothing.
# A range that reaches below zero puts the zero point inside the codes.
FIRST_RELU_RANGE = (-1.0, 3.0)


def build_network() -> Any:
    layers = tf.keras.layers

    def fix_range(values: Any) -> Any:
        return tf.quantization.fake_quant_with_min_max_args(values, *FIRST_RELU_RANGE)

    return tf.keras.Sequential(
        [
            layers.Input((28, 28, 1)),
            layers.Conv2D(8, 5, padding="same", activation="relu", name="conv1"),
            layers.Lambda(fix_range),
            layers.MaxPool2D(name="pool1"),
            layers.Conv2D(16, 3, padding="same", activation="relu6", name="conv2"),
            layers.MaxPool2D(name="pool2"),
            layers.Flatten(),
            layers.Dropout(0.3),
            layers.Dense(10, name="logits"),
        ],
        name="digits",
    )


def convert(network: Any, calibration: Any) -> bytes:
    def samples() -> Iterator[list[Any]]:
        for image in calibration:
            yield [image[None]]

    image = tf.keras.Input(batch_shape=(1, 28, 28, 1), name="image")
    fixed_batch = tf.keras.Model(image, network(image, training=False), name="demo")
    converter = tf.lite.TFLiteConverter.from_keras_model(fixed_batch)
    converter.optimizations = [tf.lite.Optimize.DEFAULT]
    converter.representative_dataset = samples
    converter.target_spec.supported_ops = [tf.lite.OpsSet.TFLITE_BUILTINS_INT8]
    converter.inference_input_type = converter.inference_output_type = tf.int8
    return bytes(converter.convert())


def main(folder: Path) -> None:
    tf.keras.utils.set_random_seed(SEED)
    tf.config.experimental.enable_op_determinism()
    pixels, labels = mnist_data()  # 5,000 of MNIST's digits
    order = np.random.default_rng(SEED).permutation(len(labels))
    pixels, labels = pixels[order].reshape(-1, 28, 28, 1).astype(np.uint8), labels[order]
    images = pixels.astype(np.float32) / 255

    network = build_network()
    loss = tf.keras.losses.SparseCategoricalCrossentropy(from_logits=True)
    network.compile("adam", loss, metrics=["accuracy"])
    held_out = images[:HELD_OUT], labels[:HELD_OUT]
    network.fit(
        images[HELD_OUT:], labels[HELD_OUT:], epochs=20, validation_data=held_out, verbose=2
    )

    (folder / "digits.tflite").write_bytes(convert(network, images[HELD_OUT:][:500]))
    np.savez_compressed(
        folder / "digits.npz", pixels=pixels[:SHIPPED], labels=labels[:SHIPPED].astype(np.uint8)
    )


if __name__ == "__main__":
    main(Path(sys.argv[1]))

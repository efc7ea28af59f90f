"""A classifier's top classes, and the labels that they are held against."""

import os
from pathlib import Path

import numpy as np

from zeropoint.api.array_files import read_array
from zeropoint.errors import InputError, quoted
from zeropoint.model.model import Model
from zeropoint.model.tensor import Array, show_shape

Labels = Array | str | os.PathLike[str]


class Classes:
    """Of the model's first output: scores along one axis, or the classes themselves."""

    def __init__(self, model: Model) -> None:
        self._model, self._output = model, model.graph.outputs[0]
        shape = self._output.shape
        long_axes = [axis for axis, size in enumerate(shape) if size > 1]
        is_channels_first = model.format == "onnx" and len(shape) > 3 and shape[1] > 1
        self._are_given = self._output.is_index
        self._axis = 1 if is_channels_first else max(long_axes, default=None)

    @property
    def exist(self) -> bool:
        return self._are_given or self._axis is not None

    def top(self, output: Array) -> Array:
        """The first of equal scores wins, as in `numpy.argmax`."""
        shaped = output.reshape(self._output.shape)
        return np.ravel(shaped if self._are_given else shaped.argmax(self._axis))

    def read_labels(self, labels: Labels, inferences: int) -> Array:
        """[inference, class]. They may be one-hot."""
        is_file = isinstance(labels, str | os.PathLike)
        name = os.fspath(labels) if isinstance(labels, str | os.PathLike) else "the labels"
        values = read_array(Path(name), "labels") if is_file else np.asarray(labels)
        output = f"output {quoted(self._output.name)}"
        if not self.exist:
            raise InputError(
                f"{self._model.name}: its {output} is one number, and no score for each class; "
                "leave out --labels"
            )
        width = None if self._are_given else self._output.shape[self._axis or 0]
        count = inferences * self._output.size // (width or 1)
        if width and values.ndim > 1 and values.shape[-1] == width and values.size == count * width:
            values = values.argmax(-1)
        if values.size != count:
            raise InputError(
                f"{name}: has shape {show_shape(values.shape)}, but the input needs {count:,} "
                "labels; give one for each, in the same order"
            )
        wrong = values[(values != np.floor(values)) | (values < 0) | (values >= (width or np.inf))]
        if wrong.size:
            known = f"0 to {width - 1}" if width else "whole numbers from 0"
            raise InputError(
                f"{name}: holds {wrong[0]}, but the classes of {output} are {known}; "
                "number the labels so"
            )
        return values.reshape(inferences, -1)

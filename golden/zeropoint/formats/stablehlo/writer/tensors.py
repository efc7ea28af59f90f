"""Tensors that the written program has, and the graph has not."""

from dataclasses import replace

import numpy as np

from zeropoint.model import operators as ops
from zeropoint.model.tensor import Quantization, Tensor


def wide_tensor(shape: tuple[int, ...], codes: Quantization) -> Tensor:
    return Tensor("sums", shape, np.dtype(np.int32), replace(codes, limits=(-(2**31), 2**31 - 1)))


def on_last_axis(tensor: Tensor, shape: tuple[int, ...]) -> Tensor:
    """The tensor in another shape that ends in the same axis."""
    if shape == tensor.shape:
        return tensor
    axis = None if tensor.codes.axis is None else len(shape) - 1
    return Tensor(tensor.name, shape, tensor.dtype, replace(tensor.codes, axis=axis))


def bias_tensor(operator: ops.Weighted, sums: Tensor) -> Tensor | None:
    if not (biases := operator.biases()).any():
        return None
    codes = (biases + sums.codes.zero_points).astype(np.int32)
    return replace(on_last_axis(sums, codes.shape), data=codes)


def with_storage(tensor: Tensor, dtype: np.dtype[np.generic]) -> Tensor:
    """The same real values as int8 or as uint8."""
    if tensor.dtype == dtype:
        return tensor
    shift, codes = (128 if tensor.is_signed else -128), tensor.codes
    limits = codes.limits and (codes.limits[0] + shift, codes.limits[1] + shift)
    data = None if tensor.data is None else (tensor.data.astype(np.int16) + shift).astype(dtype)
    moved = replace(codes, zero_points=codes.zero_points + shift, limits=limits)
    return Tensor(tensor.name, tensor.shape, dtype, moved, data)

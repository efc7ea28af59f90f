"""Values that stand in for the results of refused operators, so that their readers are checked."""

from contextlib import suppress
from functools import cached_property
from typing import Any

import numpy as np

from zeropoint.forking import map_forked
from zeropoint.formats.onnx.protobuf import infer_types
from zeropoint.formats.onnx.values import Pending, Value, View
from zeropoint.model.operators import Origin
from zeropoint.model.tensor import CODE_TYPES, Quantization, Shape, Tensor, UnsupportedError


class StandIns:
    def __init__(self, source: bytes) -> None:
        self._source = source

    @cached_property
    def _types(self) -> dict[str, tuple[Shape, np.dtype[Any]]]:
        """In a child process, because ONNX's shape inference can crash on a damaged model."""
        with suppress(ChildProcessError):
            (types,) = map_forked(infer_types, [self._source])
            return types
        return {}

    def make(self, name: str, origin: Origin) -> Value | None:
        """None unless it is floats or codes of a known shape. `origin` is blamed for the floats."""
        if name in self._types:
            shape, dtype = self._types[name]
            with suppress(UnsupportedError):
                codes = Tensor(name, shape, dtype, Quantization.of(1))
                if dtype in CODE_TYPES:
                    return View.plain(codes)
                if dtype == np.float32:
                    return Pending(origin, lambda coding: View.plain(coding.tensor(shape)))
        return None

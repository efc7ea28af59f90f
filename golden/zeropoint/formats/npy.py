"""NumPy's file of one array."""

import io
import math
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from pathlib import Path
from tokenize import TokenError
from typing import IO, Any

import numpy as np
from numpy.lib import format as npy

from zeropoint.errors import InputError
from zeropoint.model.tensor import Array, Shape

DAMAGE = (ValueError, EOFError, SyntaxError, TokenError, TypeError, OSError, RuntimeError)
Opener = Callable[[], AbstractContextManager[IO[bytes]]]


@dataclass(frozen=True)
class LazyArray:
    """An array that need not fit in memory. `pieces` gives it so many rows at a time."""

    shape: Shape
    dtype: np.dtype[Any]
    pieces: Callable[[int], Iterator[Array]]

    @classmethod
    def of(cls, values: Array) -> "LazyArray":
        def pieces(rows: int) -> Iterator[Array]:
            if not values.ndim:
                return iter([values])
            return (values[start : start + rows] for start in range(0, len(values), rows))

        return cls(values.shape, values.dtype, pieces)

    @classmethod
    def stored(cls, opener: Opener, start: int, shape: Shape, dtype: np.dtype[Any]) -> "LazyArray":
        """For values that lie in a file from `start` on, in C's order."""

        def pieces(rows: int) -> Iterator[Array]:
            with opener() as file:
                file.seek(start)
                for first in range(0, shape[0] if shape else 1, rows):
                    own = (min(rows, shape[0] - first), *shape[1:]) if shape else ()
                    values = np.frombuffer(file.read(math.prod(own) * dtype.itemsize), dtype)
                    yield values.astype(dtype.newbyteorder("=")).reshape(own)

        return cls(shape, dtype.newbyteorder("="), pieces)

    @property
    def nbytes(self) -> int:
        return math.prod(self.shape) * self.dtype.itemsize

    def whole(self) -> Array:
        if not self.nbytes:
            return np.zeros(self.shape, self.dtype)
        (values,) = self.pieces(self.shape[0] if self.shape else 1)
        return values


def open_npy(opener: Opener, size: int, name: Path | str) -> LazyArray:
    """The header is checked against the file's `size`, so that it cannot ask for any memory."""

    @contextmanager
    def reading() -> Iterator[IO[bytes]]:
        try:
            with opener() as file:
                yield file
        except DAMAGE:
            raise InputError(
                f"{name}: is cut off or damaged; save it again with numpy.save"
            ) from None

    with reading() as file:
        if not npy.MAGIC_PREFIX.startswith(file.read(len(npy.MAGIC_PREFIX))):
            raise InputError(f"{name}: is not a NumPy array; save it with numpy.save")
        file.seek(0)
        major, _ = npy.read_magic(file)
        read_header = npy.read_array_header_1_0 if major == 1 else npy.read_array_header_2_0
        shape, is_fortran, dtype = read_header(file)
        if dtype.kind not in "iuf":
            raise InputError(
                f"{name}: holds {dtype}, not numbers; save a plain array with numpy.save"
            )
        start = file.tell()
        if min(shape, default=0) < 0 or math.prod(shape) * dtype.itemsize > size - start:
            raise EOFError
        if is_fortran:  # its rows are spread over the whole file
            return LazyArray.of(LazyArray.stored(reading, start, shape[::-1], dtype).whole().T)
    return LazyArray.stored(reading, start, shape, dtype)


def read_npy(content: bytes, name: Path | str) -> Array:
    return open_npy(lambda: io.BytesIO(content), len(content), name).whole()

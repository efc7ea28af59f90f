"""NumPy's file of one array."""

import io
import math
from pathlib import Path
from tokenize import TokenError

import numpy as np
from numpy.lib import format as npy

from zeropoint.errors import InputError
from zeropoint.model.tensor import Array

DAMAGE = (ValueError, EOFError, SyntaxError, TokenError, TypeError, OSError, RuntimeError)


def read_npy(content: bytes, name: Path | str) -> Array:
    """The header is checked against the size first, so that it cannot ask for any memory."""
    if not content.startswith(npy.MAGIC_PREFIX[: len(content)]):
        raise InputError(f"{name}: is not a NumPy array; save it with numpy.save")
    file = io.BytesIO(content)
    try:
        major, _ = npy.read_magic(file)
        read_header = npy.read_array_header_1_0 if major == 1 else npy.read_array_header_2_0
        shape, _, dtype = read_header(file)
        if dtype.kind not in "iuf":
            raise InputError(
                f"{name}: holds {dtype}, not numbers; save a plain array with numpy.save"
            )
        if math.prod(shape) * dtype.itemsize > len(content) - file.tell():
            raise EOFError
        file.seek(0)
        values = npy.read_array(file, allow_pickle=False)
    except DAMAGE:
        raise InputError(f"{name}: is cut off or damaged; save it again with numpy.save") from None
    return np.asarray(values, dtype.newbyteorder("="))

"""Reading and writing .npy, .npz, raw and picture files."""

import io
import re
import zipfile
import zlib
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from zeropoint.errors import InputError, printable, quoted
from zeropoint.files.reading import MIB, past_limit
from zeropoint.files.writing import write_file
from zeropoint.formats.npy import DAMAGE, read_npy
from zeropoint.model.tensor import Array, Tensor

DATA_LIMIT = 1024 * MIB
RAW_SUFFIXES = (".bin", ".raw")


def read_npz(content: bytes, path: Path) -> dict[str, Array]:
    try:
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            members = archive.infolist()
            if (size := sum(member.file_size for member in members)) > DATA_LIMIT:
                raise InputError(f"{path}: unpacks to {past_limit(size, DATA_LIMIT)}; split it")
            return {
                member.filename.removesuffix(".npy"): read_npy(
                    archive.read(member), f"{path} ({quoted(member.filename)})"
                )
                for member in members
            }
    except RuntimeError as error:  # a password, or an unusual compression
        cause = printable(str(error))
        raise InputError(
            f"{path}: cannot be unpacked ({cause}); save it with numpy.savez"
        ) from None
    except (zipfile.BadZipFile, zlib.error, *DAMAGE):
        raise InputError(f"{path}: is cut off or damaged; save it again with numpy.savez") from None


def tensor_keys(tensors: Sequence[Tensor]) -> list[str]:
    """Keys in an .npz: the tensors' names, changed where they repeat or could be a path out."""
    keys: list[str] = []
    for position, tensor in enumerate(tensors):
        key = re.sub(r"\.\.|^/|[\x00-\x1f\\]", "_", tensor.name) or f"tensor_{position}"
        while key in keys:
            key += f"_{position}"
        keys.append(key)
    return keys


def check_output_name(path: Path, tensors: Sequence[Tensor]) -> None:
    if len(tensors) > 1 and path.suffix.lower() != ".npz":
        raise InputError(
            f"{path}: the model has {len(tensors)} outputs; give a name that ends in .npz"
        )


def write_outputs(path: Path, tensors: Sequence[Tensor], outputs: Sequence[Array]) -> None:
    content, suffix = io.BytesIO(), path.suffix.lower()
    if suffix == ".npz":
        with zipfile.ZipFile(content, "w") as archive:
            for key, values in zip(tensor_keys(tensors), outputs, strict=True):
                with archive.open(zipfile.ZipInfo(f"{key}.npy"), "w", force_zip64=True) as member:
                    np.save(member, np.asarray(values, order="C"))
    elif suffix in RAW_SUFFIXES:
        content.write(outputs[0].astype(outputs[0].dtype.newbyteorder("<")).tobytes())
    elif suffix == ".csv":
        rows = outputs[0].reshape(len(outputs[0]) if outputs[0].ndim > 1 else 1, -1)
        np.savetxt(content, rows, "%.9g" if rows.dtype.kind == "f" else "%d", ",")
    else:
        np.save(content, np.asarray(outputs[0], order="C"))
    write_file(path, content.getvalue())

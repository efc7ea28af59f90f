"""Constants in TFLite's sparse format: a tree with one level for each axis and each block axis."""

import math
from typing import Any, NamedTuple

import numpy as np

from zeropoint.formats.tflite.schema import nested, opened
from zeropoint.model.tensor import RANK_LIMIT, Array, Shape, require

_DENSE, _COMPRESSED = 0, 1  # of DimensionType
_INDEX_TABLES = {1: "Int32Vector", 2: "Uint16Vector", 3: "Uint8Vector"}


class Level(NamedTuple):
    """A dense level has `size` children in each node. A compressed one lists them, as in CSR."""

    format: int
    size: int
    segments: Array
    indices: Array


class Sparsity(NamedTuple):
    order: tuple[int, ...]  # each level's axis; the block axes are numbered after the tensor's
    blocked: tuple[int, ...]  # the axis that each block axis divides
    levels: tuple[Level, ...]

    @property
    def has_rows_of_16(self) -> bool:
        """Whether it is a matrix in blocks of 1x16."""
        formats = tuple(level.format for level in self.levels)
        layout = (self.order, self.blocked, formats)
        return (
            layout == ((0, 1, 2), (1,), (_DENSE, _COMPRESSED, _DENSE)) and self.levels[2].size == 16
        )


def _list(table: Any, field: str) -> Array:
    values = getattr(table, f"{field}AsNumpy")()
    return values if isinstance(values, np.ndarray) else np.zeros(0, np.int32)


def _indices(level: Any, field: str) -> Array:
    kind, table = _INDEX_TABLES.get(getattr(level, f"{field}Type")()), getattr(level, field)()
    if kind is None or table is None:
        return np.zeros(0, np.int32)
    return _list(opened(kind, table.Bytes, table.Pos), "Values")


def read_sparsity(tensor: Any) -> Sparsity | None:
    if (table := nested(tensor, "Sparsity")) is None:
        return None
    most = 2 * RANK_LIMIT + 1  # enough to be refused
    levels = (nested(table, "DimMetadata", n) for n in range(min(table.DimMetadataLength(), most)))
    return Sparsity(
        tuple(_list(table, "TraversalOrder")[:most].tolist()),
        tuple(_list(table, "BlockMap")[:most].tolist()),
        tuple(
            Level(
                each.Format(),
                each.DenseSize(),
                _indices(each, "ArraySegments"),
                _indices(each, "ArrayIndices"),
            )
            for each in levels
        ),
    )


def _axes(sparsity: Sparsity, shape: Shape, malformed: str) -> tuple[list[int], list[int]]:
    """The length of each axis and block axis, and its stride in the dense tensor."""
    rank, (order, blocked, levels) = len(shape), sparsity
    require(
        sorted(order[:rank]) + list(order[rank:]) == list(range(rank + len(blocked)))
        and len(levels) == len(order)
        and list(blocked) == sorted({axis for axis in blocked if 0 <= axis < rank}),
        malformed,
    )
    lengths, strides = list(shape), [math.prod(shape[axis + 1 :]) for axis in range(rank)]
    for axis, level in zip(blocked, levels[rank:], strict=True):
        require(level.size > 0 and shape[axis] % level.size == 0, malformed)
        lengths.append(level.size)
        strides.append(strides[axis])
        lengths[axis], strides[axis] = shape[axis] // level.size, strides[axis] * level.size
    return lengths, strides


def densified(
    sparsity: Sparsity, content: Array, shape: Shape, dtype: np.dtype[Any], label: str
) -> Array:
    """What is left out is the number 0, whatever the zero point."""
    malformed = f"{label} is stored sparse, and its indices are malformed"
    lengths, strides = _axes(sparsity, shape, malformed)
    offsets = np.zeros(1, np.int64)  # of each node of the level
    for axis, level in zip(sparsity.order, sparsity.levels, strict=True):
        if level.format == _DENSE:
            require(level.size == lengths[axis], malformed)
            offsets = (offsets[:, None] + np.arange(level.size) * strides[axis]).ravel()
            continue
        segments, indices = level.segments.astype(np.int64), level.indices.astype(np.int64)
        require(
            level.format == _COMPRESSED
            and len(segments) == len(offsets) + 1
            and (segments[0], segments[-1]) == (0, len(indices))
            and (np.diff(segments) >= 0).all()
            and ((indices >= 0) & (indices < lengths[axis])).all(),
            malformed,
        )
        offsets = offsets.repeat(np.diff(segments)) + indices * strides[axis]
        require(len(np.unique(offsets)) == len(offsets), malformed)
    needed = len(offsets) * dtype.itemsize
    require(
        content.size == needed, f"{label} has {content.size} bytes, and its indices need {needed}"
    )
    dense = np.zeros(shape, dtype)
    dense.reshape(-1)[offsets] = content.view(dtype)
    return dense

"""Which of the compiler's optional passes a program is made with. None changes a result."""

from dataclasses import dataclass, fields, replace


@dataclass(frozen=True)
class Optimizations:
    """Each is off by default, which is what its absence from a stored program means."""

    drop_channels: bool = False  # those that are constant, or that nothing reads
    fold_copies: bool = False  # into the addresses of the kernels around them
    fold_broadcasts: bool = False  # into the kernels that read them
    select_with_weights: bool = False  # in place of copies of one byte at a time
    pixels_abreast: bool = False  # several of a row at once, where their channels are few
    gather_strips: bool = False  # so that a window of short rows is one span
    pack_memory: bool = False  # keep more tensors on chip than first fit does


NO_OPTIMIZATIONS = Optimizations()
ALL_OPTIMIZATIONS = Optimizations(**{field.name: True for field in fields(Optimizations)})


def optimizations_for(keep_channels: bool) -> Optimizations:
    return replace(ALL_OPTIMIZATIONS, drop_channels=not keep_channels)

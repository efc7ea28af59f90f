"""The catalogue of mistakes that designs make, for the hints of `compare` and `regress --dut`.

Each family yields its forms, the likeliest first: the words for one, and the values that it gives.
A caller names a form only if those values are the design's. Arrays hold int64, or Python's
integers where a design is wider.
"""

from collections.abc import Iterator

from zeropoint.model.tensor import Array

Tries = Iterator[tuple[str, Array]]
Limits = tuple[int, int]  # the lowest code of a type, and its highest


def show(codes: Array) -> str:
    return str(codes.min()) if codes.min() == codes.max() else f"{codes.min()} to {codes.max()}"

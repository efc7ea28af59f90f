"""Which row, column, channel or tap stands in which one's place."""

from collections.abc import Iterator

import numpy as np

from zeropoint.mistakes.orders import order_of, order_words, usual_orders
from zeropoint.model.tensor import Array
from zeropoint.trace.comparator import Difference

_LEAST_IN_A_SLICE = 4  # values, with which no slice equals another by chance
_AXES = {
    1: ("value",),
    2: ("row", "channel"),
    3: ("row", "column", "channel"),
    4: ("image", "row", "column", "channel"),
}


def _axis_orders(difference: Difference, axis: int) -> Iterator[Array]:
    right, got = (np.moveaxis(own, axis, 0) for own in (difference.expected, difference.got))
    yield from usual_orders(len(right))
    order = order_of(right.astype(got.dtype), got) if difference.seen.all() else None
    if order is None:
        return
    moved = np.flatnonzero(order != np.arange(len(order)))
    is_swap = len(moved) == 2 and (order[moved] == moved[::-1]).all()
    # A slice of one value throughout, as after a ReLU, could have come from anywhere.
    varies = all(np.ptp(got[place].astype(np.int64)) for place in moved)
    if is_swap or (right[0].size >= _LEAST_IN_A_SLICE and varies):
        yield order


def reordered(difference: Difference) -> list[str]:
    """The tensor's values are right, and one of its axes or the order of two is not."""
    expected, count = difference.expected, int(difference.wrong.sum())
    if count < (2 if expected.itemsize > 1 else _LEAST_IN_A_SLICE):
        return []
    names = _AXES.get(expected.ndim, ())
    for axis, noun in enumerate(names):
        for order in _axis_orders(difference, axis):
            if difference.fits(expected.take(order, axis)):
                return [f"equals golden with {order_words(order, noun)}"]
    if len(names) < 3:
        return []
    orders = {
        "transposed: column by column in place of row by row": expected.swapaxes(-3, -2),
        "with each row's values channel by channel": expected.swapaxes(-2, -1),
        "transposed, and channel by channel: column by column in each": expected.swapaxes(-3, -1),
        "with its rows and its columns in reverse order": expected[..., ::-1, ::-1, :],
    }
    return [f"equals golden {words}" for words, own in orders.items() if difference.fits(own)][:1]

"""Items that stand in each other's places."""

from collections.abc import Iterator

import numpy as np

from zeropoint.model.tensor import Array

_LISTED = 4


def usual_orders(count: int) -> Iterator[Array]:
    """Those that a wrong address gives. Each says which item stands at each place."""
    places = np.arange(count)
    if count > 1:
        yield places[::-1]
    if count > 2:
        yield np.minimum(places ^ 1, count - 1)
        yield from (np.roll(places, step) for step in (1, -1))


def order_of(right: Array, got: Array) -> Array | None:
    """For each slice of `got` along axis 0, the slice of `right` that it equals."""
    places = {own.tobytes(): place for place, own in reversed(list(enumerate(right)))}
    order = [
        place if np.array_equal(own, right[place]) else places.get(own.tobytes(), -1)
        for place, own in enumerate(got.astype(np.result_type(right, got)))
    ]
    return None if -1 in order else np.array(order)


def order_words(order: Array, noun: str, names: list[str] | None = None) -> str:
    places = np.arange(len(order))
    moved, names = np.flatnonzero(order != places), names or list(map(str, places))
    if len(moved) == 2 and (order[moved] == moved[::-1]).all():
        return f"{noun}s {names[moved[0]]} and {names[moved[1]]} swapped"
    if (order == places[::-1]).all():
        return f"the {noun}s in reverse order"
    if (order == np.minimum(places ^ 1, places[-1])).all():
        return f"the {noun}s swapped in pairs"
    if (order == order[0]).all():
        return f"{noun} {names[order[0]]} in place of every {noun}"
    if (order == (places + order[0]) % len(order)).all():
        step = min(int(order[0]), int(order[0]) - len(order), key=abs)
        way = "later" if step > 0 else "earlier"
        return f"the {noun}s rotated: each is the one {abs(step)} {way}"
    listed = ", ".join(f"{names[order[at]]} in place of {names[at]}" for at in moved[:_LISTED])
    return f"the {noun}s out of order: {listed}" + ", ..." * (len(moved) > _LISTED)

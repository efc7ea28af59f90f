"""The multipliers, and the tree that adds each row's products."""

from amaranth import Mux, Value

from zeropoint.hw.blocks.mac.shape import MacShape
from zeropoint.hw.pipeline_builder import PipelineBuilder

PRODUCT_BITS = 17  # 255 * 255, with a sign
PAIRED_PRODUCT_BITS = 19  # 510 * 510


def _flip_top_bit(value: Value) -> Value:
    """From two's complement to an unsigned number that is raised by half its range, or back."""
    return value.as_unsigned() ^ 1 << len(value) - 1


def _only_if(condition: Value, value: Value) -> Value:
    return Mux(condition, value, 0).as_signed()


def _add_each(firsts: list[Value], seconds: list[Value]) -> list[Value]:
    return [first + second for first, second in zip(firsts, seconds, strict=True)]


def multiply(s: PipelineBuilder, shape: MacShape) -> None:
    rows, columns, lanes = shape.rows, shape.columns, shape.lanes
    used = {tap: s.wire(f"tap{tap}", s.history >= tap) for tap in range(1, shape.taps)}
    x, w = [], []
    for index, weight in enumerate(s.w[: rows * columns]):
        shared = s.x[index // rows]
        if (tap := index // lanes) in used:
            x.append(Mux(s.dot, shared, _only_if(used[tap], s.x[index])))
            w.append(_only_if(s.dot | used[tap], weight))
        else:
            x.append(Mux(s.dot, shared, s.x[index]) if index < lanes else shared)
            w.append(weight if index < lanes else _only_if(s.dot, weight))
    if shape.paired:
        _pair(s, shape, x, w)
    else:
        s.step(x=x, w=w)
        s.step(terms=[(x * w)[:PRODUCT_BITS] for x, w in zip(s.x, s.w, strict=True)])
    s.add(terms=[_flip_top_bit(term) for term in s.terms])


def _pair(s: PipelineBuilder, shape: MacShape, x: list[Value], w: list[Value]) -> None:
    """An unpaired beat is a paired one whose x1 and w1 are zero."""
    rows, columns = shape.rows, shape.columns
    s.step(
        x=x,
        w=w,
        x0=s.x[:columns],
        x1=[_only_if(s.paired, code) for code in s.x[columns : 2 * columns]],
        w1=[_only_if(s.paired, code) for code in s.w[rows * columns :]],
    )
    x1 = [code for code in s.x1 for _ in range(rows)]
    s.step(left=_add_each(s.x, s.w1), right=_add_each(x1, s.w))
    s.step(
        terms=[(a * b)[:PAIRED_PRODUCT_BITS] for a, b in zip(s.left, s.right, strict=True)],
        shared=[(a * b)[:PRODUCT_BITS].as_signed() for a, b in zip(s.x0, s.x1, strict=True)],
    )


def add_rows(s: PipelineBuilder, shape: MacShape) -> list[Value]:
    """A term for each lane. Columns that are lanes of their own join a row last, and only in DOT.

    Each term is raised by half its range, so that the sums need no sign extension.
    """
    rows, lanes, paired = shape.rows, shape.lanes, shape.paired
    s.add(own_lanes=[])
    while len(s.terms) > rows:
        half = len(s.terms) // 2
        lower, upper = s.terms[:half], s.terms[half:]
        if 2 * half == lanes:
            s.add(own_lanes=s.terms[rows:])
        if 2 * half <= lanes:
            upper = [Mux(s.dot, term, 1 << len(term) - 1) for term in upper]
        sums = {"terms": _add_each(lower, upper)}
        if paired:
            sums["shared"] = _add_each(s.shared[::2], s.shared[1::2])
        s.step(**sums)
    if paired:
        shared = s.shared[0]
        s.step(terms=[(term - shared)[: len(term)] for term in s.terms])
    return [_flip_top_bit(term).as_signed() for term in (*s.terms, *s.own_lanes)]

"""Making and rewriting expressions, with the constants folded."""

import operator
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace

from zeropoint.synth.verilog.netlist import Bits, Const, Expression, Op

Rewrite = Callable[[Bits], Expression]
BITWISE = {"&": operator.and_, "|": operator.or_, "^": operator.xor}
COMPARISONS = {
    **{"==": operator.eq, "!=": operator.ne, "<": operator.lt},
    **{"<=": operator.le, ">": operator.gt, ">=": operator.ge},
}
_OPPOSITES = {"==": "!=", "!=": "=="}


def constant(value: int, width: int) -> Const:
    return Const(value % (1 << width), width)


def is_op(expression: Expression, *operators: str) -> bool:
    return isinstance(expression, Op) and expression.operator in operators


def parts_of(expression: Expression) -> Sequence[Expression]:
    is_joined = isinstance(expression, Op) and expression.operator == "{}"
    return expression.operands if is_joined else (expression,)  # type: ignore[union-attr]


def concat(parts: Iterable[Expression]) -> Expression:
    """The lowest part first. Neighbours that can be one are joined."""
    joined: list[Expression] = []
    for part in (own for each in parts for own in parts_of(each) if own.width):
        last = joined[-1] if joined else None
        if isinstance(last, Const) and isinstance(part, Const):
            joined[-1] = Const(last.value | part.value << last.width, last.width + part.width)
        elif isinstance(last, Bits) and part == Bits(last.net, last.low + last.width, part.width):
            joined[-1] = replace(last, width=last.width + part.width)
        else:
            joined.append(part)
    if len(joined) < 2:
        return joined[0] if joined else Const(0, 0)
    return Op("{}", tuple(joined), sum(part.width for part in joined))


def extend(expression: Expression, width: int, is_signed: bool = False) -> Expression:
    if (more := width - expression.width) <= 0:
        return take(expression, 0, width)
    sign = take(expression, expression.width - 1, 1) if is_signed else Const(0, 1)
    return concat([expression, *[sign] * more])


def take(expression: Expression, low: int, width: int) -> Expression:
    """Verilog selects bits only of a name, so the selection moves inward as far as it can."""
    if not width or isinstance(expression, Const):
        return constant(expression.value >> low if isinstance(expression, Const) else 0, width)
    if width == expression.width:
        return expression
    if isinstance(expression, Bits):
        return Bits(expression.net, expression.low + low, width)
    name, operands = expression.operator, expression.operands
    if name == "{}":
        return concat(_overlaps(operands, low, width))
    if name == "?:":
        return mux(operands[0], *(take(own, low, width) for own in operands[1:]))
    if name in ("~", *BITWISE) or (name in ("+", "-", "neg") and not low):
        return apply(name, [take(own, low, width) for own in operands], width)
    if name == "<<" and not low:
        return Op(name, (take(operands[0], 0, width), operands[1]), width)
    if name in ("*", "s*") and not low:
        return Op(name, tuple(take(own, 0, min(own.width, width)) for own in operands), width)
    if name == "[]":
        assert isinstance(operands[1], Const)
        return take(operands[0], operands[1].value + low, width)
    return Op("[]", (expression, Const(low, 32)), width)


def _overlaps(parts: Sequence[Expression], low: int, width: int) -> Iterator[Expression]:
    for part in parts:
        first, end = max(low, 0), min(low + width, part.width)
        if first < end:
            yield take(part, first, end - first)
        low -= part.width


def invert(expression: Expression) -> Expression:
    if isinstance(expression, Const):
        return constant(~expression.value, expression.width)
    if isinstance(expression, Op) and expression.operator == "~":
        return expression.operands[0]
    if isinstance(expression, Op) and expression.operator in _OPPOSITES:
        return replace(expression, operator=_OPPOSITES[expression.operator])
    return Op("~", (expression,), expression.width)


def mux(condition: Expression, high: Expression, low: Expression) -> Expression:
    if isinstance(condition, Const) or high == low:
        return low if condition == Const(0, 1) else high
    if high.width == 1 and isinstance(high, Const):
        return (
            _bitwise("|", condition, low) if high.value else _bitwise("&", invert(condition), low)
        )
    if low.width == 1 and isinstance(low, Const):
        return (
            _bitwise("|", invert(condition), high) if low.value else _bitwise("&", condition, high)
        )
    return Op("?:", (condition, high, low), high.width)


def _bitwise(name: str, left: Expression, right: Expression) -> Expression:
    for known, other in ((left, right), (right, left)):
        if isinstance(known, Const):
            if isinstance(other, Const):
                return Const(BITWISE[name](known.value, other.value), known.width)
            if not known.value:
                return known if name == "&" else other
            if known == constant(-1, known.width):
                return {"&": other, "|": known, "^": invert(other)}[name]
    return Op(name, (left, right), left.width)


def any_of(conditions: Iterable[Expression]) -> Expression:
    found: Expression = Const(0, 1)
    for condition in conditions:
        found = _bitwise("|", found, condition)
    return found


def apply(name: str, operands: Sequence[Expression], width: int) -> Expression:
    first, last = operands[0], operands[-1]
    if not width:
        return Const(0, 0)
    if name == "{}":
        return concat(operands)
    if name == "?:":
        return mux(*operands)
    if name == "~":
        return invert(first)
    if name in BITWISE:
        return _bitwise(name, first, last)
    if name in ("r&", "r|", "r^") and isinstance(first, Const):
        ones = first.value.bit_count()
        return Const({"r&": ones == first.width, "r|": ones > 0, "r^": ones % 2}[name] * 1, 1)
    if name in ("r&", "r|", "r^") and first.width == 1:
        return first
    if name in COMPARISONS and isinstance(first, Const) and isinstance(last, Const):
        return Const(int(COMPARISONS[name](first.value, last.value)), 1)
    if name in _OPPOSITES and first.width == 1 and isinstance(last, Const):
        return first if bool(last.value) == (name == "==") else invert(first)
    if name in ("+", "-") and last == Const(0, width):
        return first
    if name in ("<<", ">>") and isinstance(last, Const):
        zeros = Const(0, last.value)
        moved = concat([zeros, first] if name == "<<" else [first, zeros])
        return take(moved, last.value * (name == ">>"), width)
    if name == "[]":
        assert isinstance(last, Const)
        return take(first, last.value, width)
    return Op(name, tuple(operands), width)


def rewritten(expression: Expression, rewrite: Rewrite) -> Expression:
    if isinstance(expression, Op):
        operands = [rewritten(own, rewrite) for own in expression.operands]
        return apply(expression.operator, operands, expression.width)
    return rewrite(expression) if isinstance(expression, Bits) else expression


def reads(expression: Expression) -> Iterator[Bits]:
    if isinstance(expression, Op):
        for operand in expression.operands:
            yield from reads(operand)
    elif isinstance(expression, Bits):
        yield expression

"""Amaranth's values and statements as those of the netlist."""

from collections.abc import Callable, Iterable
from typing import Any

from amaranth.hdl import _ast as ast

from zeropoint.synth.verilog.expressions import (
    BITWISE,
    COMPARISONS,
    any_of,
    apply,
    concat,
    constant,
    extend,
    mux,
    take,
)
from zeropoint.synth.verilog.netlist import Bits, Const, Expression, Statements
from zeropoint.synth.verilog.statements import assignments, branch

_REDUCTIONS = {"b": "r|", "r|": "r|", "r&": "r&", "r^": "r^"}


def _matches(test: Expression, patterns: tuple[str, ...] | None) -> Expression:
    def matches(pattern: str) -> Expression:
        fixed = [(bit, digit) for bit, digit in enumerate(reversed(pattern)) if digit != "-"]
        value = concat(Const(int(digit), 1) for _, digit in fixed)
        return apply("==", [concat(take(test, bit, 1) for bit, _ in fixed), value], 1)

    if patterns is None or any(not pattern.strip("-") for pattern in patterns):
        return Const(1, 1)
    return any_of(map(matches, patterns))


class Lowering:
    def __init__(self, key_of: Callable[[Any], str]) -> None:
        self._key_of = key_of
        self._known: dict[tuple[int, int], tuple[Any, Expression]] = {}

    def statements(self, statements: Iterable[Any]) -> Statements:
        return tuple(own for statement in statements for own in self._statement(statement))

    def _statement(self, statement: Any) -> Statements:
        if isinstance(statement, ast.Assign):
            target = self.value(statement.lhs)
            return assignments(target, self.value(statement.rhs, target.width))
        if not isinstance(statement, ast.Switch):
            raise NotImplementedError(f"{type(statement).__name__} has no form in Verilog-2005")
        test = self.value(statement.test)
        arms = [(_matches(test, own), self.statements(body)) for own, body, _ in statement.cases]
        rest: Statements = ()
        for condition, body in reversed(arms):
            rest = branch(condition, body, rest)
        return rest

    def value(self, value: Any, width: int | None = None) -> Expression:
        """At `width`: cut off, or extended as its shape says."""
        width = len(value) if width is None else width
        if (id(value), width) not in self._known:  # the entry keeps the value, and so its id
            self._known[id(value), width] = value, self._lowered(value, width)
        return self._known[id(value), width][1]

    def _lowered(self, value: Any, width: int) -> Expression:
        own_width, is_signed = value.shape().width, value.shape().signed
        if isinstance(value, ast.Const) or not width or not own_width:
            return constant(value.value if isinstance(value, ast.Const) else 0, width)
        if width > own_width and not is_signed:
            return extend(self.value(value), width)
        if isinstance(value, ast.Signal):
            return extend(Bits(self._key_of(value), 0, own_width), width, is_signed)
        if isinstance(value, ast.Slice):
            return take(self.value(value.value, value.start + width), value.start, width)
        if isinstance(value, ast.Concat):
            return take(concat(map(self.value, value.parts)), 0, width)
        if isinstance(value, ast.SwitchValue):
            return self._choice(value, width)
        if isinstance(value, ast.Operator):
            return self._operator(value.operator, value.operands, width, is_signed)
        raise NotImplementedError(f"{type(value).__name__} is not written as Verilog yet")

    def _choice(self, value: Any, width: int) -> Expression:
        test, chosen = self.value(value.test), [self.value(own, width) for _, own in value.cases]
        if [own for own, _ in value.cases] == [("0" * test.width,), None]:  # a Mux
            return mux(apply("r|", [test], 1), chosen[1], chosen[0])
        result: Expression = Const(0, width)
        for (patterns, _), own in reversed(list(zip(value.cases, chosen, strict=True))):
            result = mux(_matches(test, patterns), own, result)
        return result

    def _operator(self, name: str, operands: Any, width: int, is_signed: bool) -> Expression:
        """Amaranth's results never overflow, so most can be worked out at any width."""
        first, last = operands[0], operands[-1]
        if name in ("s", "u"):
            return extend(self.value(first, min(width, len(first))), width, is_signed)
        if name in _REDUCTIONS:
            return apply(_REDUCTIONS[name], [self.value(first)], 1)
        if name in ("+", "-", "~", *BITWISE):
            name = "neg" if (name, len(operands)) == ("-", 1) else name
            return apply(name, [self.value(own, width) for own in operands], width)
        if name == "<<":
            return apply(name, [self.value(first, width), self.value(last)], width)
        if name == ">>" and not is_signed:
            return take(apply(name, [self.value(first), self.value(last)], len(first)), 0, width)
        sign = "s" * any(own.shape().signed for own in operands)
        # Beside a signed operand, an unsigned one needs a 0 on top.
        widths = [len(own) + bool(sign and not own.shape().signed) for own in operands]
        if name == "*":
            factors = [
                self.value(own, min(n, width)) for own, n in zip(operands, widths, strict=True)
            ]
            return apply(f"{sign}*", factors, width)
        if name in COMPARISONS:
            sides = [self.value(own, max(widths)) for own in operands]
            return apply(sign * (name not in ("==", "!=")) + name, sides, 1)
        raise NotImplementedError(f"{sign and 'signed '}{name} is not written as Verilog yet")

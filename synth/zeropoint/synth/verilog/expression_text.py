"""Expressions as text. No operand leaves its width or its sign to Verilog's rules."""

from dataclasses import replace
from itertools import groupby

from zeropoint.synth.verilog.expressions import COMPARISONS, extend, is_op
from zeropoint.synth.verilog.names import Names
from zeropoint.synth.verilog.netlist import Bits, Const, Expression, Labels, Module, Net, Op
from zeropoint.synth.verilog.statements import walk

_PREFIXES = {"~": "~", "neg": "-", "r&": "&", "r|": "|", "r^": "^"}
_LOGICAL = {"~": "!", "&": "&&", "|": "||"}
_ORDERS = [name for plain in COMPARISONS for name in (plain, f"s{plain}")]
_CHAINS = ("+", "-"), ("&",), ("|",), ("^",)  # which need no brackets on their left
_LARGEST_DECIMAL = 1024


def number(value: int, width: int) -> str:
    if width == 1:
        return f"1'b{value}"
    is_mask = value > 9 and value == (1 << width) - 1
    return f"{width}'h{value:x}" if value > _LARGEST_DECIMAL or is_mask else f"{width}'d{value}"


def span(width: int) -> str:
    return f"[{width - 1}:0]" if width > 1 else ""


class ExpressionWriter:
    """For one module. It notes the named constants that it uses, and the wires that it must add."""

    def __init__(self, module: Module) -> None:
        self.nets = {net.name: net for net in module.nets}
        self.names = Names([*self.nets, *(own.name for own in module.instances)])
        self.constants: dict[tuple[str, int], Const] = {}  # by name and width
        self.added: dict[Expression, tuple[Net, str]] = {}  # each with its text
        self.read: dict[str, int] = {}  # a mask for each net
        statements = (*module.assigns, *(own for block in module.blocks for own in block))
        # Only a signed product is declared so: there the sign decides what a DSP is given.
        self.signed = {own.target.net for own, _ in walk(statements) if is_op(own.value, "s*")}
        self.purpose = ""  # the net that is being computed, after which an added wire is named

    def labels(self, value: Expression) -> Labels:
        is_whole = isinstance(value, Bits) and value.width == self.nets[value.net].width
        return self.nets[value.net].labels if is_whole else ()  # type: ignore[union-attr]

    def first_value(self, net: Net) -> str:
        text = self.text(Const(net.init, net.width), net.labels)
        return text.replace("'", "'s") if net.name in self.signed else text

    def name(self, bits: Bits) -> str:
        if bits.width == self.nets[bits.net].width:
            return bits.net
        high = f"{bits.low + bits.width - 1}:" * (bits.width > 1)
        return f"{bits.net}[{high}{bits.low}]"

    def whole(self, value: Expression, labels: Labels = ()) -> str:
        """The right side of an assignment, where alone a product is as wide as its target."""
        if isinstance(value, Op) and value.operator == "*":
            width = max(own.width for own in value.operands)  # slang warns of unequal ones
            return " * ".join(self._sealed(extend(own, width)) for own in value.operands)
        if isinstance(value, Op) and value.operator == "s*":
            return " * ".join(f"$signed({self._sealed(own)})" for own in value.operands)
        return self.text(value, labels)

    def _sealed(self, factor: Expression) -> str:
        """Braces keep the product's width from reaching into a factor."""
        is_open = isinstance(factor, Op) and factor.operator != "{}"
        return f"{{{self.text(factor)}}}" if is_open else self.text(factor)

    def text(self, value: Expression, labels: Labels = ()) -> str:
        if isinstance(value, Const):
            label = dict(labels).get(value.value)
            if label and all(own != label or n == value.width for own, n in self.constants):
                self.constants[label, value.width] = value
                return label
            return number(value.value, value.width)
        if isinstance(value, Bits):
            self.read[value.net] = self.read.get(value.net, 0) | value.mask
            is_signed = value.net in self.signed and value.width == self.nets[value.net].width
            return f"$unsigned({value.net})" if is_signed else self.name(value)
        return self._operation(value, labels)

    def _operation(self, value: Op, labels: Labels) -> str:
        name, operands = value.operator, value.operands
        if name in ("*", "s*"):
            return self.text(self._wire(value))
        if name == "[]":
            assert isinstance(operands[1], Const)
            wire = self._wire(operands[0])
            return self.text(replace(wire, low=operands[1].value, width=value.width))
        if name == "{}":
            runs = [(part, len(list(same))) for part, same in groupby(reversed(operands))]
            parts = [f"{{{n}{{{self.text(p)}}}}}" if n > 1 else self.text(p) for p, n in runs]
            return parts[0] if len(parts) == 1 else f"{{{', '.join(parts)}}}"
        if name == "?:":
            condition, high, low = (self._operand(own, name, labels) for own in operands)
            return f"{condition} ? {high} : {low}"
        symbol = (_PREFIXES | _LOGICAL if value.width == 1 else _PREFIXES).get(name, name)
        if name in _PREFIXES:
            inner = self.text(operands[0])
            is_bare = not isinstance(operands[0], Op) or is_op(operands[0], "{}", "[]")
            return symbol + (inner if is_bare else f"({inner})")
        left, right = operands
        if name.startswith("s"):
            return f"$signed({self.text(left)}) {name[1:]} $signed({self.text(right)})"
        chains = any(name in kin and is_op(left, *kin) for kin in _CHAINS)
        first = self.text(left) if chains else self._operand(left, symbol)
        last = self._operand(right, symbol, self.labels(left) if name in _ORDERS else ())
        return f"{first} {symbol} {last}"

    def _operand(self, value: Expression, of: str, labels: Labels = ()) -> str:
        text = self.text(value, labels)
        is_bare = not isinstance(value, Op) or is_op(value, "{}", "[]", "*", "s*", "~")
        is_bare |= of in ("&&", "||", "?:") and is_op(value, *_ORDERS, "r&", "r|", "r^")
        return text if is_bare else f"({text})"

    def _wire(self, value: Expression) -> Bits:
        if value not in self.added:
            net = Net(self.names.claim(f"{self.purpose}_term"), value.width)
            self.nets[net.name] = net
            self.signed |= {net.name} if is_op(value, "s*") else set()
            self.added[value] = net, self.whole(value)
        return Bits(self.added[value][0].name, 0, value.width)

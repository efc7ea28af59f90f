"""Modules as text."""

import re
import textwrap
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from itertools import accumulate, groupby

from zeropoint.synth.verilog import vendor_marks
from zeropoint.synth.verilog.expression_text import ExpressionWriter, number, span
from zeropoint.synth.verilog.expressions import invert, is_op
from zeropoint.synth.verilog.names import Names
from zeropoint.synth.verilog.netlist import (
    CLOCK,
    Assign,
    Bits,
    If,
    Instance,
    Module,
    Net,
    Op,
    Statements,
)
from zeropoint.synth.verilog.rams import Ram
from zeropoint.synth.verilog.statements import cases, driven

_COLUMNS = 100
_BREAK = re.compile(r"(?<=,) ()| (?=(\?|:|&&|\|\|) |[-+&|^<>=!*]+ )")
_SHORT = 84  # columns, with which a line fits at the usual depths
_FEWEST_CASES = 2


def modules_text(modules: Sequence[Module], top: str, has_initial_values: bool) -> Iterator[str]:
    """The top first. Each of a part's several forms is named after its first instance."""
    kinds, taken, names = Counter(own.about.kind for own in modules), Names(), []
    for module in modules[:-1]:
        place = module.first_path[-2:] if kinds[module.about.kind] > 1 else ()
        names.append(taken.claim("_".join((top, module.about.kind, *place))))
    names.append(top)

    def name_of(module: int | Ram | str) -> str:
        if isinstance(module, Ram):
            return module.module(top)
        return names[module] if isinstance(module, int) else module

    for index in reversed(range(len(modules))):
        writer = _ModuleWriter(modules[index], name_of, has_initial_values)
        yield "\n".join(map(_wrapped, writer.lines(names[index], names[index] == top))) + "\n"


def _wrapped(line: str) -> str:
    """It breaks where the fewest brackets are open: at a comma, or at the weakest operator."""
    if line.lstrip().startswith(("//", "(*")):
        return line
    indent, lines = " " * (len(line) - len(line.lstrip()) + 4), []
    while len(line) > _COLUMNS:
        depths = list(accumulate((own in "({") - (own in ")}") for own in line))
        places = list(_BREAK.finditer(line, _COLUMNS // 3))
        if not (fitting := [own for own in places if own.start() <= _COLUMNS] or places[:1]):
            break
        place = (
            min(
                (depths[own.start()], own[1] is None and not own[2], -own.start())
                for own in fitting
            )[-1]
            * -1
        )
        lines.append(line[:place])
        line = indent + line[place + 1 :]
    return "\n".join([*lines, line])


def _indented(lines: Sequence[str]) -> list[str]:
    return [line and f"  {line}" for line in lines]


def _separated(lines: Sequence[str]) -> list[str]:
    return [*(f"{line}," for line in lines[:-1]), *lines[-1:]]


def _under(head: str, body: Sequence[str]) -> list[str]:
    """Without `begin` only before one assignment, so that no `else` can be misread."""
    if len(body) == 1 and not body[0].startswith("if (") and len(head + body[0]) < _SHORT:
        return [f"{head} {body[0]}"]
    return [f"{head} begin", *_indented(body), "end"]


def _declarations(kind: str, nets: Sequence[Net]) -> Iterator[str]:
    """Those that differ only in their numbers, as lanes and stages do, share a line."""
    groups: dict[tuple[str, int], list[str]] = {}
    for net in nets:
        groups.setdefault((re.sub(r"\d+", "", net.name), net.width), []).append(net.name)
    for (_, width), names in groups.items():
        yield " ".join(filter(None, (kind, span(width), ", ".join(names)))) + ";"


class _ModuleWriter:
    def __init__(
        self, module: Module, name_of: Callable[[int | Ram | str], str], has_initial_values: bool
    ) -> None:
        self._module, self._name_of, self._has_initial_values = module, name_of, has_initial_values
        self._writer = ExpressionWriter(module)
        self._registers = driven(tuple(own for block in module.blocks for own in block))

    def lines(self, name: str, is_top: bool) -> Iterator[str]:
        module, writer = self._module, self._writer
        logic = [
            [f"assign {self._assignment(own, '=')}" for own in module.assigns],
            *(_under(f"always @(posedge {CLOCK})", self._statements(own)) for own in module.blocks),
            *map(self._instance, module.instances),
        ]
        initial, ports = self._initial_values(), dict(module.ports)
        inner = [net for net in writer.nets.values() if net.name not in ports]
        constants = sorted(
            writer.constants.items(), key=lambda own: (own[0][0].split("_")[0], own[1].value)
        )
        sections = [
            [
                " ".join(filter(None, ("localparam", span(n), label, f"= {number(own.value, n)};")))
                for (label, n), own in constants
            ],
            [
                line
                for kind in ("reg", "reg signed", "wire", "wire signed")
                for line in _declarations(kind, [own for own in inner if self._kind(own) == kind])
            ],
            initial,
            [f"assign {net.name} = {text};" for net, text in writer.added.values()],
            *logic,
            self._unused(),
        ]
        about = module.about
        yield from (f"// {line}".rstrip() for line in about.docstring.splitlines())
        yield from ["//", f"// From {about.source}"] if about.source else ()
        yield f"module {name} ("
        yield from _indented(self._ports(is_top))
        yield ");"
        for index, section in enumerate(filter(None, sections)):
            yield from [""] * bool(index) + _indented(section)
        yield "endmodule"

    def _kind(self, net: Net) -> str:
        storage = "reg" if net.name in self._registers else "wire"
        return storage + " signed" * (net.name in self._writer.signed)

    def _ports(self, is_top: bool) -> list[str]:
        ports, lines = self._module.ports, []
        for index, (name, is_input) in enumerate(ports):
            if is_top:
                lines += vendor_marks.before_port([own for own, _ in ports], index)
            net, comma = self._writer.nets[name], "," * (index < len(ports) - 1)
            kind, bits = f"{self._kind(net):4}", span(net.width)
            lines.append(f"{'input ' if is_input else 'output'} {kind} {bits:8} {name}{comma}")
        return lines

    def _initial_values(self) -> list[str]:
        if not self._has_initial_values or not self._registers:
            return []
        nets = (self._writer.nets[name] for name in self._registers)
        values = (f"{net.name}\0=\0{self._writer.first_value(net)};" for net in nets)
        lines = textwrap.wrap(" ".join(values), _COLUMNS - 4, break_long_words=False)
        return ["initial begin", *_indented([line.replace("\0", " ") for line in lines]), "end"]

    def _unused(self) -> list[str]:
        """Linters take a signal named `unused` for the place where bits are meant to end."""
        writer, parts = self._writer, []
        outputs = {name for name, is_input in self._module.ports if not is_input}
        if self._module.blocks:
            writer.text(Bits(CLOCK, 0, 1))
        for net in writer.nets.values():
            mask, low = -1 if net.name in outputs else writer.read.get(net.name, 0), 0
            for is_read, run in groupby(mask >> bit & 1 for bit in range(net.width)):
                width = len(list(run))
                parts += [] if is_read else [writer.name(Bits(net.name, low, width))]
                low += width
        line = f"wire {writer.names.claim('unused')} = ^{{{', '.join(parts)}}};"
        return ["// Bits that this module drops on purpose.", line] if parts else []

    def _assignment(self, own: Assign, operator: str) -> str:
        writer = self._writer
        writer.purpose = own.target.net
        value = writer.whole(own.value, writer.labels(own.target))
        if own.target.net in writer.signed and not is_op(own.value, "s*"):
            value = f"$signed({value})"
        return f"{writer.name(own.target)} {operator} {value};"

    def _statements(self, statements: Statements) -> list[str]:
        lines = []
        for own in statements:
            lines += self._branches(own) if isinstance(own, If) else [self._assignment(own, "<=")]
        return lines

    def _branches(self, own: If) -> list[str]:
        writer, (arms, rest) = self._writer, cases(own)
        assert not arms or isinstance(own.condition, Op)
        subject = own.condition.operands[0] if arms else own.condition  # type: ignore[union-attr]
        if len(arms) >= _FEWEST_CASES and (labels := writer.labels(subject)):
            lines = []
            for value, body in arms:
                lines += _under(f"{writer.text(value, labels)}:", self._statements(body) or [";"])
            lines += _under("default:", self._statements(rest) or [";"])
            return [f"case ({writer.text(subject)})", *_indented(lines), "endcase"]
        if not own.then:
            return self._branches(If(invert(own.condition), own.otherwise))
        lines = _under(f"if ({writer.text(own.condition)})", self._statements(own.then))
        if not own.otherwise:
            return lines
        otherwise = self._statements(own.otherwise)
        is_chained = len(own.otherwise) == 1 and otherwise[0].startswith("if (")
        first, *more = (
            [f"else {otherwise[0]}", *otherwise[1:]] if is_chained else _under("else", otherwise)
        )
        return (
            [*lines[:-1], f"end {first}", *more] if lines[-1] == "end" else [*lines, first, *more]
        )

    def _instance(self, instance: Instance) -> list[str]:
        writer, links = self._writer, []
        for port, value in instance.inputs:
            writer.purpose = f"{instance.name}_{port}"
            links.append(f".{port}({writer.text(value)})")
        for port, target in instance.outputs:
            read = dict(writer.read)
            links.append(f".{port}({writer.text(target)})")
            writer.read = read
        head = f"{self._name_of(instance.module)} {instance.name} ("
        return [head, *_indented(_separated(links)), ");"]

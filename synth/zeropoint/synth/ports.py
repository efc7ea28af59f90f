"""A design's ports as its users see them: AXI names, and the fields inside each stream."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from amaranth import Shape, Value
from amaranth.lib import data, wiring

Fields = Mapping[str, int | Sequence[int]]

_STREAM_SIGNALS = {"valid": "tvalid", "ready": "tready", "payload": "tdata"}
_STREAM_NAMES = {"i": "s_axis", "o": "m_axis"}


def _port_name(path: tuple[str, ...]) -> str:
    """A member's name in Verilog. Streams get AXI4-Stream names, which vendor tools infer."""
    if len(path) == 2 and path[1] in _STREAM_SIGNALS and path[0] != "probe":
        return f"{_STREAM_NAMES.get(path[0], f's_axis_{path[0]}')}_{_STREAM_SIGNALS[path[1]]}"
    return "_".join(path)


@dataclass(frozen=True)
class Field:
    """`count` values of `width` bits each, the first at bit `offset`."""

    name: str
    offset: int
    width: int
    count: int = 1


@dataclass(frozen=True)
class Port:
    """A port other than `clk` and `rst`."""

    name: str
    used_width: int
    is_input: bool
    fields: Sequence[Field]

    @property
    def width(self) -> int:
        """AXI4-Stream data is whole bytes."""
        return -(-self.used_width // 8) * 8 if self.name.endswith("_tdata") else self.used_width

    @property
    def bits(self) -> str:
        """The range in a declaration."""
        return f"[{self.width - 1}:0]" if self.width > 1 else ""

    def pack(self, beat: Fields) -> int:
        """Fields that are left out are 0."""
        known = {field.name: field for field in self.fields}
        bits = 0
        for name, given in beat.items():
            field = known[name]
            for index, value in enumerate(given if isinstance(given, Sequence) else [given]):
                assert index < field.count, f"{name} has only {field.count} elements"
                bits |= (int(value) & (1 << field.width) - 1) << field.offset + index * field.width
        return bits

    def unpack(self, bits: int) -> dict[str, list[int]]:
        return {
            f.name: [bits >> f.offset + n * f.width & (1 << f.width) - 1 for n in range(f.count)]
            for f in self.fields
        }


def describe_ports(component: wiring.Component) -> list[Port]:
    return [
        Port(
            _port_name(path),
            len(Value.cast(value)),
            member.flow == wiring.In,
            list(_fields(member.shape, "", 0)) if isinstance(member.shape, data.Layout) else [],
        )
        for path, member, value in component.signature.flatten(component)
    ]


def _fields(shape: Any, name: str, offset: int) -> Iterator[Field]:
    is_array = isinstance(shape, data.ArrayLayout)
    if is_array and not isinstance(shape.elem_shape, data.Layout):
        yield Field(name, offset, Shape.cast(shape.elem_shape).width, shape.length)
    elif isinstance(shape, data.Layout):
        for key, field in shape:
            inner = f"{name}[{key}]" if is_array else f"{name}.{key}".lstrip(".")
            yield from _fields(field.shape, inner, offset + field.offset)
    elif width := Shape.cast(shape).width:
        yield Field(name, offset, width)

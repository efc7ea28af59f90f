"""Joining two streams whose beats have different fields."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from amaranth import Module, Value
from amaranth.hdl import ValueCastable
from amaranth.lib import data


def connect_streams(m: Module, source: Any, sink: Any, **fields: Any) -> None:
    """Join `source` to `sink` with no register between them.

    Each field of the sink's beat is the keyword of that name, or else the source's field, or
    else the field of the source's `tag`. A struct is given as a dict, and lanes as a list or as
    one value for all. A stream of plain values stands for a block's `codes`, `accumulators` or
    `biases`, with lane 0 in the lowest bits.
    """
    if source.signature.always_ready and not sink.signature.always_ready:
        raise ValueError("the source cannot wait, and the sink may ask it to; put a FIFO between")
    target, offered = sink.payload, _members(source.payload)
    wanted = _members(target)
    if unknown := [name for name in fields if name not in wanted]:
        raise ValueError(f"the sink has no field {unknown[0]}; it has {_listed(wanted)}")
    if not wanted:
        m.d.comb += _copy(target, next(iter(offered.values()), source.payload), "the beat")
    else:
        offered = offered or {next(iter(wanted)): source.payload}
        m.d.comb += list(_fill(wanted, _members(offered.get("tag")) | offered, fields))
    m.d.comb += sink.valid.eq(source.valid)
    if not source.signature.always_ready:
        m.d.comb += source.ready.eq(sink.ready)


def _members(value: Any) -> dict[str, Any]:
    """The fields of a struct by name. Any other value has none."""
    if isinstance(value, data.View) and isinstance(value.shape(), data.StructLayout):
        return {name: value[name] for name, _ in value.shape()}
    return {}


def _listed(members: Mapping[str, Any]) -> str:
    return ", ".join(members) or "none"


def _width(value: Any) -> int:
    return len(Value.cast(value))


def _fill(
    wanted: Mapping[str, Any], offered: Mapping[str, Any], given: Mapping[str, Any]
) -> Iterator[Any]:
    for name, target in wanted.items():
        if name in given:
            yield from _assign(target, given[name], name)
        elif name == "tag" and _members(target):
            yield from _fill(_members(target), offered, {})
        elif name in offered and _width(target):
            yield _copy(target, offered[name], name)
        elif _width(target):
            raise ValueError(f"the source has no field {name}; give it as {name}=...")


def _copy(target: Any, value: Any, name: str) -> Any:
    if _width(target) != _width(value):
        raise ValueError(
            f"{name} has {_width(value)} bits in the source and {_width(target)} in the sink; "
            "give both the same lanes and widths"
        )
    return Value.cast(target).eq(Value.cast(value))


def _assign(target: Any, value: Any, name: str) -> Iterator[Any]:
    value = value.tolist() if isinstance(value, np.ndarray | np.generic) else value
    is_signal = isinstance(value, Value | ValueCastable)
    has_lanes = isinstance(target, data.View) and isinstance(target.shape(), data.ArrayLayout)
    if has_lanes and not (is_signal and _width(value) == _width(target)):
        lanes = target.shape().length
        values = value if isinstance(value, Sequence) else [value]
        if len(values) not in (1, lanes):
            raise ValueError(f"{name} has {len(values)} values for {lanes} lanes")
        for lane in range(lanes):
            yield from _assign(target[lane], values[lane % len(values)], name)
    elif isinstance(value, Mapping):
        members = _members(target)
        if unknown := [key for key in value if key not in members]:
            raise ValueError(f"{name} has no field {unknown[0]}; it has {_listed(members)}")
        for key, part in value.items():
            yield from _assign(members[key], part, f"{name}.{key}")
    else:
        _check_fits(target, value, name)
        yield Value.cast(target).eq(Value.cast(value))


def _check_fits(target: Any, value: Any, name: str) -> None:
    """Amaranth would cut a value off in silence."""
    if _width(value) > _width(target):
        raise ValueError(f"{name} has {_width(target)} bits, and its value needs {_width(value)}")

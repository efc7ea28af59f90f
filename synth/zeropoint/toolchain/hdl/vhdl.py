"""The ports of a VHDL entity, from GHDL's elaboration of it."""

import re
import tempfile
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

from zeropoint.errors import InputError, ToolError, printable
from zeropoint.toolchain.hdl.ports import ArrayType, Module, Port, Type, Vector
from zeropoint.toolchain.hdl.runners import ghdl_flags, require_simulator
from zeropoint.toolchain.hdl.sources import Sources, is_vhdl
from zeropoint.toolchain.process import run_tool

_DIRECTION = re.compile(r"^[+`]-(\w+) \[port (\w+)\]", re.MULTILINE)
_OBJECT = re.compile(r"^  ghdl_rtik_(port|generic), [^;]*; (\w+): (.*?) := (.*)", re.MULTILINE)
_TYPE = re.compile(r"^ +ghdl_rtik_(?:sub)?type_[^:]+: (\w+) is (.*)", re.MULTILINE)
_RANGE = re.compile(r"(-?\d+) (?:down)?to (-?\d+)")
_INDICES = re.compile(r"\((-?\d[^)]*)\)")
_SIGNED = {"signed": True, "sfixed": True, "unsigned": False, "ufixed": False}
_ERROR = re.compile(r"^(?!.*:(?:warning|note):)(?:\S.*:\d+:\d+:|\S*ghdl\S*:) ?\S.*", re.MULTILINE)
_BITS = ("std_logic", "std_ulogic", "bit", "boolean")
_STAND_IN = 32  # for a generic with no value, so that the ports can be listed


def _ghdl(sources: Sources, *commands: list[str]) -> tuple[bool, str]:
    """Whether the commands work on the sources, and what they print."""
    require_simulator("ghdl", sources.name)
    paths = [str(sources.path(file)) for file in sources.files if is_vhdl(file)]
    with tempfile.TemporaryDirectory(prefix="zeropoint-") as name:
        log, works = Path(name, "ghdl.log"), False
        with suppress(ToolError):
            for verb, *rest in (["-i", *paths], *commands):
                command = ["ghdl", verb, *ghdl_flags(sources), f"--workdir={name}", *rest]
                run_tool("GHDL", command, Path(name), log)
            works = True
        return works, log.read_text(errors="replace")


def _error(sources: Sources, log: str) -> InputError:
    cause = (_ERROR.search(log) or [log.strip()])[0].replace(f"{sources.path('.')}/", "")
    return InputError(
        f"{sources.name}: GHDL cannot compile the design: {printable(cause, 300)}; "
        "correct that, or the file's sources, top, parameters or vhdl_standard"
    )


def tops(sources: Sources) -> list[str]:
    """The entity that no other uses, or else all."""
    works, log = _ghdl(sources, ["--find-top"])
    if works and log.split():
        return log.split()[-1:]
    works, log = _ghdl(sources, ["--dir"])
    if not works:
        raise _error(sources, log)
    return re.findall(r"^entity (\w+)", log, re.MULTILINE)


def module(sources: Sources, top: str, unset: tuple[str, ...] = ()) -> Module:
    values = dict.fromkeys(unset, str(_STAND_IN)) | sources.literals
    listing = ["--disp-tree=port", "--dump-rti", "--stop-time=0ns", "--ieee-asserts=disable"]
    generics = [f"-g{name}={value}" for name, value in values.items()]
    _, log = _ghdl(sources, ["-m", top], ["-r", top, *generics, *listing])
    _, found, entity = log.rpartition("\n ghdl_rtik_entity")
    if not found:
        if not unset and (unset := _without_value(sources, top)):
            return module(sources, top, unset)
        raise _error(sources, log)
    directions, types = dict(_DIRECTION.findall(log)), dict(_TYPE.findall(log))
    ports, parameters = [], dict[str, str | None]()
    for kind, name, text, value in _OBJECT.findall(entity):
        if kind == "generic":
            parameters[name] = None if name in unset else value
        else:
            direction: Any = {"in": "input", "inout": "inout"}.get(directions[name], "output")
            ports.append(Port(name, direction, *_type(text, types)))
    return Module(top, tuple(ports), parameters, ignores_case=True)


def _without_value(sources: Sources, top: str) -> tuple[str, ...]:
    """GHDL gives such a generic the lowest value of its type, and says nothing."""
    _, log = _ghdl(sources, ["--file-to-xml", *map(str, map(sources.path, sources.files))])
    tree = re.search(r"<\?xml.*</root>", log, re.DOTALL)
    entity = f".//library_unit[@identifier='{top.lower()}']/generic_chain/el"
    given = {name.lower() for name in sources.parameters}
    generics = ElementTree.fromstring(tree[0]).findall(entity) if tree else []
    names = (own.attrib["identifier"] for own in generics if own.find("default_value") is None)
    return tuple(name for name in names if name not in given)


def _type(text: str, types: Mapping[str, str]) -> tuple[Type | None, str, str]:
    """It follows the names of types down to a bit or an integer, noting ranges on its way."""
    ranges, names, selector = list[tuple[int, int]](), list[str](), ""
    while True:
        ranges += [(int(left), int(right)) for left, right in _RANGE.findall(text)]
        for indices in _INDICES.findall(text):
            selector += f"({', '.join('{}' for _ in _RANGE.findall(indices))})"
        name = text.rpartition(" of ")[2].split()[0]
        if name in (*_BITS, "integer") or name in names or name not in types:
            break
        names.append(name)
        text = types[name]
    kind: Type
    if name in _BITS:
        plain = (own.removeprefix("unresolved_") for own in names)
        signs = [_SIGNED[own] for own in plain if own in _SIGNED]
        kind = Vector(*(ranges.pop() if ranges else (0, 0)), signs[-1] if signs else None)
    elif name == "integer":
        least, most = sorted(ranges.pop()) if " range " in text else (-(2**31), 2**31 - 1)
        bits = max(most, ~least, 1).bit_length() + (least < 0)
        kind = Vector(bits - 1, 0, least < 0, True, (least, most))
    else:
        return None, "", ""
    for left, right in reversed(ranges):
        kind = ArrayType(left, right, kind, is_packed=False)
    return kind, selector, name

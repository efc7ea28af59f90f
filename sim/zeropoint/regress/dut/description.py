"""Reading the TOML file that describes a design under test."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, TypeVar

from zeropoint.errors import InputError, printable, quoted
from zeropoint.files.reading import MIB, check_readable, read_file
from zeropoint.files.settings import Table, check_version, lowercase_keys, parse_toml, read_table
from zeropoint.regress.dut.keys import UNFILLED, VERSION, DesignFile, Side, Stimulus
from zeropoint.regress.dut.units import UNITS, Unit
from zeropoint.toolchain.hdl.runners import languages
from zeropoint.toolchain.hdl.sources import Sources, Value, is_vhdl

T = TypeVar("T", bound=Table)
_IDENTIFIER = re.compile(r"[A-Za-z_][A-Za-z0-9_$]*")
_NOT_HDL = (".c", ".cc", ".cpp", ".cxx", ".sp", ".a", ".o", ".so", ".xci")
_VHDL_STANDARDS = (1987, 1993, 2002, 2008)


class _Unit(Table, kw_only=True, frozen=True):
    unit: Literal[tuple(UNITS)]  # type: ignore[valid-type]


@dataclass(frozen=True)
class Description:
    """The file with its keys checked. Signals are looked up once the design's ports are known."""

    unit: type[Unit]
    table: DesignFile
    input: Side
    output: Side
    stimulus: Stimulus
    sources: Sources
    simulator: str


def read_description(path: Path) -> Description:
    content, name = read_file(path, "design's description", MIB), str(path)
    fields = lowercase_keys(parse_toml(content, name, 'unit = "requant"'), name)
    check_version(fields, name, VERSION)
    if "op" in fields:
        raise InputError(f'{path}: describes a layer, not a design; name it in "model" of one')
    if unfilled := list(_unfilled(fields)):
        raise InputError(
            f'{path}: still has "{UNFILLED}" for {printable(", ".join(unfilled), 200)}; '
            "fill in each, as its comment says"
        )
    kind = read_table(_Unit, {"unit": fields.get("unit")}, name).unit
    unit = UNITS[kind]
    table = read_table(unit.file, fields | {"unit": kind}, name)

    def inner(kind: type[T], key: str, own_keys: list[str]) -> T:
        outer = unit.file.__struct_fields__
        return read_table(kind, getattr(table, key), name, f"{key}.", outer, own_keys)

    ranged = [operand.key for operand in unit.inputs if not operand.is_flag]
    sources = _sources(table, path)
    return Description(
        unit,
        table,
        inner(unit.side, "input", [operand.key for operand in unit.inputs]),
        inner(unit.side, "output", [operand.key for operand in unit.outputs]),
        inner(unit.stimulus, "stimulus", ranged),
        sources,
        _simulator(table, sources),
    )


def _unfilled(fields: Mapping[str, Any], prefix: str = "") -> Iterator[str]:
    for key, value in fields.items():
        if isinstance(value, Mapping):
            yield from _unfilled(value, f"{prefix}{key}.")
        elif value == UNFILLED or (isinstance(value, list) and UNFILLED in value):
            yield prefix + key


def check_source(folder: Path, source: str) -> None:
    if source.lower().endswith(_NOT_HDL):
        raise InputError(f"{quoted(source)}: is no Verilog, SystemVerilog or VHDL; give only those")
    check_readable(folder / source, "source")


def _sources(table: DesignFile, path: Path) -> Sources:
    if not _IDENTIFIER.fullmatch(top := table.top.strip()):
        raise table.wrong("top")
    if table.vhdl_standard not in _VHDL_STANDARDS:
        raise table.wrong("vhdl_standard")
    if not (files := _paths(table, "sources")):
        raise table.wrong("sources")
    for file in files:
        try:
            check_source(path.parent, file)
        except InputError as error:
            raise table.error("sources", f"names {error}") from None
    for include in (includes := _paths(table, "includes")):
        if not (path.parent / include).is_dir():
            raise table.error("includes", f"has {quoted(include)}, which is no folder; correct it")
    for key in ("includes", "defines") if all(map(is_vhdl, files)) else ():
        if getattr(table, key):
            raise table.error(key, "is for Verilog, and the sources are VHDL; leave it out")
    defines = {k: int(v) if isinstance(v, bool) else v for k, v in _values(table, "defines")}
    parameters = dict(_values(table, "parameters"))
    folder = path.parent.absolute()
    return Sources(
        str(path), folder, files, top, includes, defines, parameters, table.vhdl_standard
    )


def _simulator(table: DesignFile, sources: Sources) -> str:
    name = (table.simulator or ("ghdl" if sources.is_vhdl else "verilator")).strip().lower()
    if name == "verilator" and not any(map(is_vhdl, sources.files)):
        return name  # without the time that it takes to import cocotb's runner
    if name not in (known := languages()):
        raise table.wrong("simulator", f"one of {', '.join(known)}")
    needed = {"vhdl" if is_vhdl(file) else "verilog" for file in sources.files}
    for language in needed - set(known[name]):
        able = ", ".join(other for other, own in known.items() if needed <= set(own))
        raise table.error(
            "sources",
            f"has {'VHDL' if language == 'vhdl' else 'Verilog'}, which {name} does not take; "
            f"as simulator give one of {able}",
        )
    return name


def _paths(table: DesignFile, key: str) -> tuple[str, ...]:
    """A list, or one alone."""
    given: str | tuple[str, ...] = getattr(table, key)
    found = (given,) if isinstance(given, str) else given
    if not all(path and path.isprintable() for path in found):
        raise table.wrong(key, "names of files or folders, with / between folders")
    return found


def _values(table: DesignFile, key: str) -> Iterator[tuple[str, Value]]:
    for name, value in getattr(table, key).items():
        is_text = isinstance(value, str) and value.isprintable()
        if not _IDENTIFIER.fullmatch(name) or not (is_text or isinstance(value, int | float)):
            raise table.error(
                key, f"has {printable(f'{name} = {value}')}; give a name a number or a string"
            )
        yield name, value

"""The TOML file that describes a design under test."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from zeropoint.errors import InputError, printable, quoted
from zeropoint.files.reading import MIB, check_readable, read_file
from zeropoint.files.settings import Table, is_integer, parse_toml

VERSION = 1
MOST_LANES = 1024
_KEYS = (
    *("version", "unit", "match", "sources", "includes", "defines", "top", "parameters"),
    *("clock", "reset", "tie", "lanes", "timeout", "input", "output"),
)
_STREAM_KEYS = ("valid", "ready")
_FRAME_KEYS = ("last", "lanes", "packing")
_IDENTIFIER = re.compile(r"[A-Za-z_][A-Za-z0-9_$]*")
_SIZED_NUMBER = re.compile(r"\d+'s?[bodh][0-9a-f_]+", re.IGNORECASE)
_NOT_VERILOG = (".vhd", ".vhdl", ".c", ".cc", ".cpp", ".cxx", ".sp", ".a", ".o", ".so", ".xci")


@dataclass(frozen=True)
class UnitKeys:
    """What a unit's file has beside the keys of every file."""

    inputs: tuple[str, ...]
    optional: tuple[str, ...] = ()  # in [input]
    output: str = "code"
    further: tuple[str, ...] = ("type",)
    has_frames: bool = False


UNIT_KEYS = {
    "mac": UnitKeys(
        ("x", "w", "last"), ("x_zero_point", "w_zero_point", "bias"), "acc", ("type", "weight_type")
    ),
    "requant": UnitKeys(("acc", "multiplier", "shift", "zero_point")),
    "relu": UnitKeys(("code", "zero_point")),
    "pool": UnitKeys(("code",), further=("type", "shape"), has_frames=True),
    "layer": UnitKeys(("code",), further=("type", "model", "layer"), has_frames=True),
}


@dataclass(frozen=True)
class Description:
    """The file with its keys checked. Signals are looked up once the design's ports are known."""

    path: Path
    unit: str
    top: str
    table: Table
    input: Table
    output: Table
    files: tuple[Path, ...]  # the sources
    verilator_arguments: tuple[str, ...]  # with paths from the file's folder

    @property
    def folder(self) -> Path:
        return self.path.parent

    @property
    def keys(self) -> UnitKeys:
        return UNIT_KEYS[self.unit]

    @property
    def model_path(self) -> Path | None:
        if self.unit != "layer":
            return None
        return self.folder / _paths(self.table, "model", "the name of a model or a layer file")[0]

    def lanes(self, side: Table) -> int:
        return side.integer("lanes", 1, MOST_LANES, self.table.integer("lanes", 1, MOST_LANES, 1))


def read_description(path: Path) -> Description:
    content = read_file(path, "design's description", MIB)
    table = Table(parse_toml(content, str(path), 'unit = "requant"'), str(path))
    table.check_version(VERSION)
    if "op" in table:
        raise InputError(f'{path}: describes a layer, not a design; name it in "model" of one')
    unit = table.choice("unit", UNIT_KEYS)
    keys = UNIT_KEYS[unit]
    table.allow(outer := (*_KEYS, *keys.further))
    stream = (*_STREAM_KEYS, *(_FRAME_KEYS if keys.has_frames else ()))
    sides = (
        table.table("input", (*keys.inputs, *keys.optional, *stream), outer),
        table.table("output", (keys.output, *stream), outer),
    )
    top = table.text("top", "the name of the top module").strip()
    if not _IDENTIFIER.fullmatch(top):
        raise table.wrong("top", "the name of the top module")
    sources = _sources(table, path.parent)
    includes = _paths(table, "includes", "a list of folders") if "includes" in table else []
    for include in includes:
        if not (path.parent / include).is_dir():
            raise table.error("includes", f"has {quoted(include)}, which is no folder; correct it")
    folders = dict.fromkeys([*includes, *(str(Path(source).parent) for source in sources), "."])
    arguments = (
        *(f"-I{folder}" for folder in folders),
        *(f"-D{name}={value}" for name, value in _values(table, "defines").items()),
        *(f"-G{name}={_literal(value)}" for name, value in _values(table, "parameters").items()),
        *(f"./{source}" if source[0] in "+-" else source for source in sources),
    )
    files = tuple(path.parent / source for source in sources)
    return Description(path, unit, top, table, *sides, files, arguments)


def _paths(table: Table, key: str, wanted: str) -> list[str]:
    paths = table.texts(key, wanted)
    if not all(path.isprintable() for path in paths):
        raise table.wrong(key, f"{wanted}, with / between folders")
    return paths


def _sources(table: Table, folder: Path) -> list[str]:
    sources = _paths(table, "sources", "a list of Verilog files")
    for source in sources:
        if source.lower().endswith(_NOT_VERILOG):
            raise table.error(
                "sources", f"has {quoted(source)}; give only Verilog or SystemVerilog"
            )
        try:
            check_readable(folder / source, "source")
        except InputError as error:
            raise table.error("sources", f"names {error}") from None
    return sources


def _values(table: Table, key: str) -> Mapping[str, int | float | str]:
    values = table.mapping(key, "a table such as { WIDTH = 8 }")
    for name, value in values.items():
        is_text = isinstance(value, str) and value.isprintable()
        if not _IDENTIFIER.fullmatch(name) or not (is_text or isinstance(value, int | float)):
            raise table.error(
                key, f"has {printable(f'{name} = {value}')}; give a name a number or a string"
            )
    return {
        name: int(value) if isinstance(value, bool) else value for name, value in values.items()
    }


def _literal(value: int | float | str) -> str:
    """A parameter's value in Verilog. Verilator takes a plain number for one of 32 bits."""
    if isinstance(value, str):
        escaped = value.replace("\\", "\\\\").replace('"', '\\"')
        return value if _SIZED_NUMBER.fullmatch(value) else f'"{escaped}"'
    if is_integer(value) and not -(2**31) <= value < 2**31:
        return f"64'sh{int(value) % 2**64:x}"
    return str(value)

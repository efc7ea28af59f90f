"""The TOML file that describes a design under test."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal

from msgspec import Meta, field

from zeropoint.errors import InputError, printable, quoted
from zeropoint.files.reading import MIB, check_readable, read_file
from zeropoint.files.settings import (
    Positive,
    Table,
    check_version,
    lowercase_keys,
    parse_toml,
    read_table,
    wanted,
)
from zeropoint.model.match import Match

VERSION = 1
_IDENTIFIER = re.compile(r"[A-Za-z_][A-Za-z0-9_$]*")
_SIZED_NUMBER = re.compile(r"\d+'s?[bodh][0-9a-f_]+", re.IGNORECASE)
_NOT_VERILOG = (".vhd", ".vhdl", ".c", ".cc", ".cpp", ".cxx", ".sp", ".a", ".o", ".so", ".xci")

# One that must be there is missed only once the design's ports can be listed in the error.
_Signal = Annotated[str, wanted("the name of a port, in quotes")] | None
_Lanes = Annotated[int, Meta(ge=1, le=1024)]
_CodeType = Literal["int8", "uint8"] | None
_Values = Annotated[Mapping[str, Any], wanted("a table such as { WIDTH = 8 }")]


class Side(Table, kw_only=True, frozen=True):
    """[input] or [output]. Its `data` signals must be there, and its `optional` ones may."""

    data: ClassVar[tuple[str, ...]]
    optional: ClassVar[tuple[str, ...]] = ()

    valid: _Signal = None
    ready: _Signal = None


class _Codes(Side, kw_only=True, frozen=True):
    data: ClassVar[tuple[str, ...]] = ("code",)

    code: _Signal = None


class Frames(_Codes, kw_only=True, frozen=True):
    last: _Signal = None
    lanes: _Lanes | None = None
    packing: Literal["pixel", "frame"] | None = None


class _MacInput(Side, kw_only=True, frozen=True):
    data, optional = ("x", "w", "last"), ("x_zero_point", "w_zero_point", "bias")

    x: _Signal = None
    w: _Signal = None
    last: _Signal = None
    x_zero_point: _Signal = None
    w_zero_point: _Signal = None
    bias: _Signal = None


class _Sums(Side, kw_only=True, frozen=True):
    data: ClassVar[tuple[str, ...]] = ("acc",)

    acc: _Signal = None


class _RequantInput(_Sums, kw_only=True, frozen=True):
    data = ("acc", "multiplier", "shift", "zero_point")

    multiplier: _Signal = None
    shift: _Signal = None
    zero_point: _Signal = None


class _ReluInput(_Codes, kw_only=True, frozen=True):
    data = ("code", "zero_point")

    zero_point: _Signal = None


class DesignFile(Table, kw_only=True, frozen=True):
    version: int = VERSION
    unit: str
    match: Match | None = None
    sources: Annotated[str | tuple[str, ...], wanted("a list of Verilog files")]
    includes: Annotated[str | tuple[str, ...], wanted("a list of folders")] = ()
    defines: _Values = field(default_factory=dict)
    top: Annotated[str, wanted("the name of the top module")]
    parameters: _Values = field(default_factory=dict)
    clock: _Signal = None
    reset: _Signal = None
    tie: Annotated[Mapping[str, Any], wanted("a table such as { enable = 1 }")] = field(
        default_factory=dict
    )
    lanes: _Lanes = 1
    timeout: Annotated[int, Meta(ge=1, le=10**9)] | None = None
    input: Side
    output: Side
    type: _CodeType = None


class MacFile(DesignFile, kw_only=True, frozen=True):
    input: _MacInput
    output: _Sums
    weight_type: _CodeType = None


class RequantFile(DesignFile, kw_only=True, frozen=True):
    input: _RequantInput
    output: _Codes


class ReluFile(DesignFile, kw_only=True, frozen=True):
    input: _ReluInput
    output: _Codes


class FramesFile(DesignFile, kw_only=True, frozen=True):
    input: Frames
    output: Frames


class PoolFile(FramesFile, kw_only=True, frozen=True):
    shape: Annotated[tuple[Positive, Positive, Positive], wanted("[height, width, channels]")]


class LayerFile(FramesFile, kw_only=True, frozen=True):
    model: Annotated[str, wanted("the name of a model or a layer file")]
    layer: Annotated[int, Meta(ge=0, le=10**9)] = 0


UNITS: dict[str, type[DesignFile]] = {
    "mac": MacFile,
    "requant": RequantFile,
    "relu": ReluFile,
    "pool": PoolFile,
    "layer": LayerFile,
}


class _Unit(Table, kw_only=True, frozen=True):
    unit: Literal[tuple(UNITS)]  # type: ignore[valid-type]


@dataclass(frozen=True)
class Description:
    """The file with its keys checked. Signals are looked up once the design's ports are known."""

    path: Path
    table: DesignFile
    top: str
    verilator_arguments: tuple[str, ...]  # with paths from the file's folder

    @property
    def folder(self) -> Path:
        return self.path.parent

    def lanes(self, side: Side) -> int:
        return (side.lanes if isinstance(side, Frames) else None) or self.table.lanes


def read_description(path: Path) -> Description:
    content, name = read_file(path, "design's description", MIB), str(path)
    fields = lowercase_keys(parse_toml(content, name, 'unit = "requant"'), name)
    check_version(fields, name, VERSION)
    if "op" in fields:
        raise InputError(f'{path}: describes a layer, not a design; name it in "model" of one')
    unit = read_table(_Unit, {"unit": fields.get("unit")}, name).unit
    table = read_table(UNITS[unit], fields | {"unit": unit}, name)
    if not _IDENTIFIER.fullmatch(top := table.top.strip()):
        raise table.wrong("top")
    if isinstance(table, LayerFile):
        _paths(table, "model")
    sources, includes = _sources(table, path.parent), _paths(table, "includes")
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
    return Description(path, table, top, arguments)


def _paths(table: DesignFile, key: str) -> tuple[str, ...]:
    """A list, or one alone."""
    given: str | tuple[str, ...] = getattr(table, key)
    paths = (given,) if isinstance(given, str) else given
    if not all(path and path.isprintable() for path in paths):
        raise table.wrong(key, "names of files or folders, with / between folders")
    return paths


def _sources(table: DesignFile, folder: Path) -> tuple[str, ...]:
    if not (sources := _paths(table, "sources")):
        raise table.wrong("sources")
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


def _values(table: DesignFile, key: str) -> Mapping[str, int | float | str]:
    values: Mapping[str, Any] = getattr(table, key)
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
    if isinstance(value, int) and not -(2**31) <= value < 2**31:
        return f"64'sh{int(value) % 2**64:x}"
    return str(value)

"""What a simulator or a parser needs to know of a design."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

Value = int | float | str
_VHDL = (".vhd", ".vhdl")
_SIZED_NUMBER = re.compile(r"\d+'s?[bodh][0-9a-f_]+", re.IGNORECASE)


def is_vhdl(file: str) -> bool:
    return file.lower().endswith(_VHDL)


@dataclass(frozen=True)
class Sources:
    name: str  # of the file that errors are about
    folder: Path  # which the other paths are from
    files: tuple[str, ...]
    top: str = ""
    includes: tuple[str, ...] = ()
    defines: Mapping[str, Value] = field(default_factory=dict)
    parameters: Mapping[str, Value] = field(default_factory=dict)
    vhdl_standard: int = 2008

    @property
    def is_vhdl(self) -> bool:
        """In a design of both languages, the last file has the top."""
        return is_vhdl(self.files[-1])

    @property
    def include_folders(self) -> list[str]:
        own = (str(Path(file).parent) for file in self.files)
        return list(dict.fromkeys([*self.includes, *own, "."]))

    @property
    def literals(self) -> dict[str, str]:
        """The parameters, as the language writes them."""
        literal = _vhdl_literal if self.is_vhdl else _verilog_literal
        return {name: literal(value) for name, value in self.parameters.items()}

    def path(self, file: str) -> Path:
        return (self.folder / file).absolute()


def _vhdl_literal(value: Value) -> str:
    return str(value).lower() if isinstance(value, bool) else str(value)


def _verilog_literal(value: Value) -> str:
    """A plain number is taken for one of 32 bits."""
    if isinstance(value, str):
        escaped = value.replace("\\", "\\\\").replace('"', '\\"')
        return value if _SIZED_NUMBER.fullmatch(value) else f'"{escaped}"'
    if isinstance(value, int) and not -(2**31) <= value < 2**31:
        return f"64'sh{value % 2**64:x}"
    return str(int(value) if isinstance(value, bool) else value)

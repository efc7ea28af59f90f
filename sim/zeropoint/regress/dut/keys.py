"""The keys of a design file that every unit has. A unit adds its own in a subclass."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Annotated, Any, Literal

from msgspec import Meta, field

from zeropoint.files.settings import Table, wanted
from zeropoint.mistakes import Limits
from zeropoint.model.match import Match

VERSION = 1
MOST_LANES = 1024
UNFILLED = "?"  # what a draft has in place of a value that it cannot guess

Lanes = Annotated[int, Meta(ge=1, le=MOST_LANES)]
Span = Annotated[tuple[int, int], wanted("[lowest, highest]")]
TypeName = Annotated[str, wanted("int2 to int16, or uint2 to uint16")]
# One that must be there is missed only once the design's ports can be listed in the error.
Flag = Annotated[str | tuple[str, ...], wanted("the name of a port in quotes, or a list")] | None
_Values = Annotated[Mapping[str, Any], wanted("a table such as { WIDTH = 8 }")]


@dataclass(frozen=True)
class CodeType:
    bits: int = 8
    is_signed: bool = True

    def __str__(self) -> str:
        return f"{'' if self.is_signed else 'u'}int{self.bits}"

    @property
    def limits(self) -> Limits:
        half = 1 << self.bits - 1
        return (-half, half - 1) if self.is_signed else (0, 2 * half - 1)


CODE_TYPES = {str(own): own for n in range(2, 17) for own in (CodeType(n), CodeType(n, False))}


class Side(Table, kw_only=True, frozen=True):
    """[input] or [output], without the signals that its unit names."""

    valid: Flag = None
    ready: Flag = None


class Stimulus(Table, kw_only=True, frozen=True):
    """[stimulus], without the ranges of the unit's operands."""

    steady: Annotated[str | tuple[str, ...], wanted("a list of the keys of [input]")] = ()
    gap: Span | None = None
    idle: Literal["zero"] | None = None


class Groups(Stimulus, kw_only=True, frozen=True):
    """Of a unit whose results take several beats."""

    pause: Span | None = None


class DesignFile(Table, kw_only=True, frozen=True):
    version: int = VERSION
    unit: str
    match: Match | None = None
    simulator: Annotated[str, wanted("verilator, icarus or ghdl")] | None = None
    sources: Annotated[str | tuple[str, ...], wanted("a list of Verilog or VHDL files")]
    includes: Annotated[str | tuple[str, ...], wanted("a list of folders")] = ()
    defines: _Values = field(default_factory=dict)
    vhdl_standard: Annotated[int, wanted("1987, 1993, 2002 or 2008")] = 2008
    top: Annotated[str, wanted("the name of the top module")]
    parameters: _Values = field(default_factory=dict)
    clock: Flag = None
    reset: Flag = None
    tie: Annotated[Mapping[str, Any], wanted("a table such as { enable = 1 }")] = field(
        default_factory=dict
    )
    lanes: Lanes | None = None
    latency: Annotated[int, Meta(ge=0, le=10_000)] | None = None
    timeout: Annotated[int, Meta(ge=1, le=10**9)] | None = None
    type: TypeName | None = None
    input: Annotated[Mapping[str, Any], wanted("a table [input] that names the design's inputs")]
    output: Annotated[Mapping[str, Any], wanted("a table [output] that names its outputs")]
    stimulus: Annotated[Mapping[str, Any], wanted("a table [stimulus]")] = field(
        default_factory=dict
    )

    def code_type(self, key: str = "type") -> CodeType:
        name = getattr(self, key) or self.type or "int8"
        if (found := CODE_TYPES.get(name.strip().lower())) is None:
            raise self.wrong(key)
        return found


@dataclass(frozen=True)
class Operand:
    """A value in [input] or [output].

    `names` is a pattern for the words that its ports usually have. A port may hold one value for
    all lanes if it has `shared`: the fewest bits of a lane, and a value's usual bits.
    """

    key: str
    about: str
    names: str
    default: int | None = None  # if it may be left out
    shared: tuple[int, int] | None = None
    is_flag: bool = False  # the stimulus sets it, to show where a sum or a frame begins or ends

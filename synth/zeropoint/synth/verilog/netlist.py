"""The netlist between Amaranth and the text: whole expressions, and statements with their nesting.

Every value is unsigned, and nothing is extended or cut off without a node that says so. The
operands of an `Op` have its own width, but for these:

| operator | operands |
|---|---|
| `{}` | the parts, lowest first |
| `[]` | a value, and the `Const` number of the lowest bit that is taken |
| `?:` | one bit, and the values for 1 and for 0 |
| `<<`, `>>` | a value, and a distance of any width |
| `*`, `s*` | factors that may be narrower; `s` reads them as signed |
| comparisons, such as `==` and `s<` | two of one width, for one bit |
| `r&`, `r|`, `r^` | one of any width, for one bit |
"""

from collections.abc import Mapping
from dataclasses import dataclass, field

from zeropoint.synth.verilog.rams import Ram

CLOCK, RESET = "clk", "rst"
Path = tuple[str, ...]  # the instances' names, from below the top
Labels = tuple[tuple[int, str], ...]  # the named constants of a state or a mode


@dataclass(frozen=True)
class Const:
    value: int
    width: int


@dataclass(frozen=True)
class Bits:
    """Consecutive bits of a net."""

    net: str
    low: int
    width: int

    @property
    def mask(self) -> int:
        return (1 << self.width) - 1 << self.low


@dataclass(frozen=True)
class Op:
    operator: str
    operands: tuple["Expression", ...]
    width: int


Expression = Const | Bits | Op


@dataclass(frozen=True)
class Assign:
    target: Bits
    value: Expression


@dataclass(frozen=True)
class If:
    condition: Expression
    then: "Statements"
    otherwise: "Statements" = ()


Statement = Assign | If
Statements = tuple[Statement, ...]  # of which a later one wins


@dataclass(frozen=True)
class Field:
    """A struct, or a part of one. An element of an array is named by its number."""

    name: str
    low: int
    width: int
    labels: Labels = ()
    members: tuple["Field", ...] = ()


@dataclass(frozen=True)
class Net:
    """`init` is its first value, its value in reset, and that of bits that nothing drives."""

    name: str
    width: int
    init: int = 0
    labels: Labels = ()
    members: tuple[Field, ...] = ()
    has_reset: bool = True
    home: Path | None = None  # of the part whose port it is


@dataclass(frozen=True)
class Instance:
    """`module` is one of the design's by its number, a RAM, or the name of a foreign one."""

    name: str
    module: int | Ram | str
    inputs: tuple[tuple[str, Expression], ...]
    outputs: tuple[tuple[str, Expression], ...]


@dataclass(frozen=True)
class About:
    kind: str  # such as "skid_buffer"
    docstring: str
    source: str


@dataclass(frozen=True)
class Scope:
    """One part as Amaranth has it: its statements may use any net of the design."""

    about: About
    combinational: Statements
    clocked: Statements
    instances: tuple[Instance, ...]  # RAMs and foreign modules


@dataclass(frozen=True)
class Design:
    """Statements name a net by its key in `nets`. A scope comes before those inside it."""

    nets: Mapping[str, Net]
    scopes: Mapping[Path, Scope]
    ports: Mapping[str, bool]  # whether each is an input
    rams: dict[str, Ram]


@dataclass(frozen=True)
class Module:
    """It uses only its own `nets`, by their names. Each of `blocks` runs at the clock's edge."""

    about: About
    nets: tuple[Net, ...]
    ports: tuple[tuple[str, bool], ...]
    assigns: tuple[Assign, ...]
    blocks: tuple[Statements, ...]
    instances: tuple[Instance, ...]
    first_path: Path = field(default=(), compare=False)

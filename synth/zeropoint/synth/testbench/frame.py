"""What every testbench has: the design, clock and reset, a check for X, and its hex files."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from zeropoint.driver import templates
from zeropoint.isa.config import RESET_CYCLES
from zeropoint.synth.designs import Design

TOP = "zeropoint_tb"
SOURCE = f"{TOP}.v"


@dataclass(frozen=True)
class Vector:
    """The file `name.hex`, which the testbench holds as the array `name_hex`."""

    name: str
    width: int
    values: Sequence[int]

    @property
    def text(self) -> str:
        return "".join(f"{value:0{self.width // 4}x}\n" for value in self.values)


def fill(name: str, /, **values: object) -> str:
    return templates.fill(__package__, name, **values).rstrip("\n")


def indented(depth: int, lines: Iterable[str]) -> str:
    return "\n".join("  " * depth + line for line in lines)


def _load(vector: Vector) -> list[str]:
    array, file, last = f"{vector.name}_hex", f"{vector.name}.hex", len(vector.values) - 1
    return [
        f"{array}[{last}] = 1'b1 << {vector.width};",
        f'$readmemh({{FOLDER, "/{file}"}}, {array});',
        f'require_loaded({array}[{last}][{vector.width}], "{file}");',
    ]


def bench_files(
    design: Design, vectors: Sequence[Vector], body: str, modules: str = ""
) -> dict[str, str]:
    ports = design.ports()
    names = ["clk", "rst", *(port.name for port in ports)]
    outputs = [port.name for port in ports if not port.is_input]
    filled = [vector for vector in vectors if vector.values]
    source = fill(
        "frame.v",
        top=design.top,
        bench=TOP,
        reset_cycles=RESET_CYCLES,
        signals=indented(1, (f"wire {port.bits:8} {port.name};" for port in ports)),
        connections=",\n    ".join(f".{name}({name})" for name in names),
        outputs=",\n    ".join(outputs),
        known=indented(2, (f'require_known(^{name}, "{name}");' for name in outputs)),
        vectors=indented(
            1, (f"reg [{v.width}:0] {v.name}_hex [0:{max(len(v.values), 1) - 1}];" for v in vectors)
        ),
        loads=indented(3, (line for vector in filled for line in _load(vector))),
        body=body,
        modules=modules,
    )
    return {SOURCE: source + "\n"} | {f"{vector.name}.hex": vector.text for vector in filled}

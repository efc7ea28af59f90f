"""The files that `zeropoint verilog` writes."""

from collections.abc import Iterable, Sequence

from zeropoint.hw.registers import ERROR_MEANINGS, REGISTERS
from zeropoint.synth.designs import Design


def markdown_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    lines: list[Sequence[object]] = [header, ["---"] * len(header), *rows]
    return "".join(f"| {' | '.join(map(str, line))} |\n" for line in lines)


def register_tables() -> str:
    registers = [
        [f"0x{entry.offset:02X}", f"`{entry.name}`", entry.access, entry.meaning]
        for entry in REGISTERS
    ]
    errors = [[code.value, f"`{code.name}`", meaning] for code, meaning in ERROR_MEANINGS.items()]
    return "\n".join(
        [
            markdown_table(["offset", "register", "access", "meaning"], registers),
            markdown_table(["error code", "name", "cause"], errors),
        ]
    )


def _port_page(design: Design) -> str:
    ports = design.ports()
    rows = [[f"`{port.name}`", "in" if port.is_input else "out", port.width] for port in ports]
    sections = [
        f"# {design.top}\n",
        "Everything happens at the rising edge of `clk`. `rst` is synchronous and active high; "
        "hold it for 4 cycles.\n",
        markdown_table(["port", "direction", "bits"], rows),
    ]
    for port in ports:
        if port.fields:
            fields = [
                [
                    f"`{f.name}`",
                    f"{f.offset + f.count * f.width - 1}:{f.offset}",
                    f"{f.count} x {f.width}",
                ]
                for f in port.fields
            ]
            sections += [
                f"## {port.name}\n",
                markdown_table(["field", "bits", "values x bits"], fields),
            ]
    if design.block is None:
        sections += ["## Registers\n", register_tables()]
    else:
        sections.append("A field of several values has the first in its lowest bits.\n")
    return "\n".join(sections)


def bundle_files(design: Design) -> dict[str, str]:
    source = f"{design.top}.v"
    return {source: design.verilog(), "files.f": f"{source}\n", "ports.md": _port_page(design)}

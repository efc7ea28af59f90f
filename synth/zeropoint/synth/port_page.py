"""ports.md: a design's ports, reset, streams and registers, and how to use its folder."""

import re
from collections.abc import Collection, Iterable, Sequence
from enum import Enum

from zeropoint.isa.config import RESET_CYCLES
from zeropoint.isa.modes import MacMode, Rounding
from zeropoint.isa.registers import ERROR_MEANINGS, REGISTERS
from zeropoint.synth.designs import Design
from zeropoint.synth.ports import Port
from zeropoint.synth.project_files import TESTBENCH_LIST, fusesoc_name
from zeropoint.synth.testbench import frame
from zeropoint.synth.verilog import WAIVERS

_CORE_USE = """\
## Running an inference

The C driver does all of this: see `zeropoint.h`.

1. Put the program's image in memory at a multiple of 64 bytes.
2. Set the base and size of the four regions, and write the input's codes into the input region.
3. Write 1 to `CONTROL`, and wait for `irq`.
4. Read `STATUS`, then write 4 to `CONTROL`. With error code 0, the output region has the result.
"""

_RAM_USE = """\
Each size is a module at the end of `{top}.v`. To use a macro, define the module's name in
capitals (`-D{example}`), and supply a module of that name with these ports.

| ports | at the rising edge of `clk` |
| --- | --- |
| `write_enable`, `write_address`, `write_data` | if enabled, the whole word is written |
| `read_enable`, `read_address`, `read_data` | the data changes only if enabled |

Both ports can be active in one cycle. A word that is read in the cycle that writes it, or before it
was ever written, may be anything. Either port can be active during reset.
"""


def _choices(kind: type[Enum], *left_out: Enum) -> str:
    return ", ".join(f"{one.value} `{one.name}`" for one in kind if one not in left_out)


_FIELD_MEANINGS = {
    "codes": "int8 or uint8 codes; of weights, code `column * rows + row` is for that multiplier",
    "zero_point": "the code of real zero",
    "zero_points": "each row's or lane's code of real zero",
    "signed": "1 for int8 codes, 0 for uint8",
    "mode": _choices(MacMode, MacMode.LOOKUP),
    "last": "ends the sum",
    "last_beat": "beats that the result leaves as, less one",
    "paired": (
        "for DOT: take twice `columns` codes, and the weights' second half. Code n pairs with code "
        "n + `columns`, and the sum gains (w0 - zw) * (w1 - zw) for each pair: take it off the bias"
    ),
    "history": (
        "for LANES: how many earlier windows join in. Weight `n * lanes + lane` multiplies the "
        "same beat of the window n before; windows then have 2 to 16 beats"
    ),
    "lead": "the window only joins the history, and gives no result",
    "biases": "int32, added to the sums",
    "accumulators": "int32 sums, with the bias",
    "multiplier": "unsigned; the scale is `multiplier / 2**shift`",
    "shift": "0 to 63",
    "rounding": _choices(Rounding),
    "lower": "the least code: the output zero point for ReLU",
    "upper": "the greatest code",
    "end_of_pixel": "on a pixel's last beat",
    "end_of_row": "on a row's last beat",
    "end_of_frame": "on a frame's last beat",
    "pad_right": "on every beat of an odd last column that is to be kept",
    "pad_below": "on every beat of an odd last row that is to be kept",
    "bypass": "passes the beat through unpooled",
}


def markdown_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    lines: list[Sequence[object]] = [header, ["---"] * len(header), *rows]
    return "".join(f"| {' | '.join(map(str, line))} |\n" for line in lines)


def register_tables() -> str:
    registers = [
        [f"0x{entry.offset:02X}", f"`{entry.name}`", entry.access, entry.meaning]
        for entry in REGISTERS
    ]
    errors = [[code.value, f"`{code.name}`", meaning] for code, meaning in ERROR_MEANINGS.items()]
    register_table = markdown_table(["offset", "register", "access", "meaning"], registers)
    return register_table + "\n" + markdown_table(["error code", "name", "cause"], errors)


def waiver_table() -> str:
    return markdown_table(["waiver", "reason"], [(f"`{k}`", why) for k, why in WAIVERS.items()])


def _field_table(port: Port) -> str:
    rows = [
        [
            f"`{field.name}`",
            f"{field.offset + field.count * field.width - 1}:{field.offset}",
            f"{field.count} x {field.width}",
            _FIELD_MEANINGS[field.name.rpartition(".")[2]],
        ]
        for field in port.fields
    ]
    return markdown_table(["field", "bits", "values x bits", "meaning"], rows)


def _ram_sections(design: Design) -> list[str]:
    rams, rows = design.rams(), []
    if not rams:
        return ["## RAMs\n", "It has none.\n"]
    for ram in sorted(set(rams.values())):
        paths = [path for path, each in rams.items() if each == ram]
        uses = dict.fromkeys(f"`{re.sub('[0-9]+', '*', path)}`" for path in paths)
        name = f"`{ram.module(design.top)}`"
        rows.append([name, ram.depth, ram.width, len(paths), ", ".join(uses)])
    use = _RAM_USE.format(top=design.top, example=max(rams.values()).macro(design.top))
    return ["## RAMs\n", markdown_table(["module", "words", "bits", "instances", "in"], rows), use]


def _commands(design: Design, has_testbench: bool) -> str:
    fusesoc = f"fusesoc --cores-root . run --target %s {fusesoc_name(design)}"
    lines = ["verilator --lint-only -Wall -f files.f", fusesoc % "lint"]
    if has_testbench:
        lines += [
            f"iverilog -g2005 -o tb.vvp -f {TESTBENCH_LIST} && vvp tb.vvp",
            f"verilator --binary --top-module {frame.TOP} -f {TESTBENCH_LIST}"
            f" && obj_dir/V{frame.TOP}",
            fusesoc % "sim",
        ]
    return "```sh\n" + "\n".join(lines) + "\n```\n"


def port_page(design: Design, files: Collection[str]) -> str:
    ports = design.ports()
    rows = [["`clk`", "in", 1], ["`rst`", "in", 1]]
    rows += [[f"`{port.name}`", "in" if port.is_input else "out", port.width] for port in ports]
    resets = "Data registers have no reset, only an initial value."
    if design.reset_all:
        resets = "It resets every register outside the RAMs, and nothing has an initial value."
    sections = [
        f"# {design.top}\n",
        f"{design.summary}. Nothing has run on a board.\n",
        "## Checking this folder\n",
        _commands(design, frame.SOURCE in files),
        "The Verilog turns off one of Verilator's warnings, for itself alone.\n",
        waiver_table(),
        "## Ports\n",
        "Everything happens at the rising edge of `clk`. `rst` is synchronous and active high; "
        f"hold it for {RESET_CYCLES} cycles. {resets} "
        "`probe_*` outputs cost nothing when they are left open.\n",
        markdown_table(["port", "direction", "bits"], rows),
        *(_ram_sections(design) if design.reset_all else []),
    ]
    if design.block is None:
        return "\n".join([*sections, _CORE_USE, "## Registers\n", register_tables()])
    sections.append(
        "A field of several values has the first in its lowest bits. Spare bits are 0.\n"
    )
    for port in ports:
        if port.fields:
            sections += [f"## {port.name}\n", _field_table(port)]
    return "\n".join(sections)

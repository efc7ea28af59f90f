"""Drawing mutants with Yosys, and one Verilog text that holds them all."""

import re
from dataclasses import dataclass

from support.provers import YOSYS_VERSION, run_yosys
from zeropoint.toolchain.cache import cached, digest

CHOICE = "ZEROPOINT_MUTANT"  # the variable that switches one on when a simulator starts; 0 is none
_SELECTOR = f"""\
  reg [15:0] chosen_mutant;
  initial chosen_mutant = $c16("std::atoi(std::getenv(\\"{CHOICE}\\"))");
  assign mutant = chosen_mutant;
"""


@dataclass(frozen=True)
class Mutant:
    number: int
    command: str  # for Yosys, without a switch
    place: str  # the instance and the fault, in words
    source: str  # the line of Verilog


@dataclass(frozen=True)
class Drawn:
    mutants: list[Mutant]
    verilog: str  # a stand-in for the design's own
    netlist: str  # the path of the design without mutants, as RTLIL


def draw(design, count, seed):
    """Any bit of any port of any cell may be drawn, but for the RAM arrays themselves."""
    verilog = design.verilog()
    script = [
        "read_verilog design.v",
        f"prep -flatten -top {design.top}",
        "write_rtlil design.il",
        f"mutate -list {count} -seed {seed} -ctrl mutant 16 1 -o mutants.ys t:$mem_v2 %n",
        "script mutants.ys",
        "delete -input w:mutant",
        "opt_dff -nosdff -keepdc",  # registers with enables simulate faster
        "opt_clean",
        "write_verilog -noattr mutants.v",
    ]

    def build(folder):
        (folder / "design.v").write_text(verilog)
        run_yosys(folder, *script)

    folder = cached("mutants", digest(YOSYS_VERSION, verilog, *script), build)
    commands, lines = (folder / "mutants.ys").read_text().splitlines(), verilog.splitlines()
    body, end, _ = (folder / "mutants.v").read_text().rpartition("endmodule")
    return Drawn(
        [_describe(number, command, lines) for number, command in enumerate(commands, 1)],
        f"{body}{_SELECTOR}{end}\n",
        str(folder / "design.il"),
    )


def _describe(number, command, lines):
    command = re.sub(r" -ctrl \S+ \d+ \d+", "", command)
    option = dict(re.findall(r"-(\w+) (\S+)", command))
    *path, cell = option["cell"].removeprefix("$flatten").replace("\\", "").split(".$")
    instance = "".join(path).replace("inner", "top", 1)
    bit = f"{cell.partition('$')[0]}.{option['port']}[{option['portbit']}]"
    by = f" by bit {option['ctrlbit']}" if "ctrlbit" in option else ""
    if "wire" in option:
        by += f" ({option['wire'].rpartition('.')[2]}[{option.get('wirebit', 0)}])"
    # Declarations come first in a module, so the last place that Yosys names is the statement.
    first, last = max(
        ((int(a), int(b)) for a, b in re.findall(r"-src \S+:(\d+)\.\d+-(\d+)", command)),
        default=(1, 0),
    )
    statement = [line.strip() for line in lines[first - 1 : last]]
    source = " ".join(statement[1:-1] if len(statement) > 2 else statement)
    return Mutant(number, command, f"{instance}: {option['mode']} {bit}{by}", source)

"""Drawing mutants with Yosys, and one Verilog text that holds them all."""

import json
import re
from dataclasses import dataclass

from mutation.cell_names import lasting_names
from support.provers import YOSYS_VERSION, run_yosys
from zeropoint.toolchain.cache import cached, digest

CHOICE = "ZEROPOINT_MUTANT"  # the variable that switches one on when a simulator starts; 0 is none
_SELECTOR = f"""\
  reg [15:0] chosen_mutant;
  initial chosen_mutant = $c16("std::atoi(std::getenv(\\"{CHOICE}\\"))");
  assign mutant = chosen_mutant;
"""
_KEY = re.compile(r"(\S+) (\w+)\[(\d+)\] (\w+)(?: by bit (\d+))?")


@dataclass(frozen=True)
class Mutant:
    key: str  # cell, port, bit and kind of fault; an edit to other logic leaves it as it is
    command: str  # for Yosys, without a switch
    source: str  # the line of Verilog
    changes_nothing: bool  # it sets a constant input to the value that this has


class Netlist:
    """A design's Verilog, flattened by Yosys. `path` is its RTLIL.

    With another netlist as `beyond`, mutants are drawn only from the logic that it lacks.
    """

    def __init__(self, verilog, top, beyond=None):
        script = ["read_verilog design.v", f"prep -flatten -top {top}"]
        script += ["write_rtlil design.il", "write_json design.json"]

        def build(folder):
            (folder / "design.v").write_text(verilog)
            run_yosys(folder, *script)

        folder = cached("mutants", digest(YOSYS_VERSION, verilog, *script), build)
        module = json.loads((folder / "design.json").read_text())["modules"][top]
        self.path, self._top, self._lines = folder / "design.il", top, verilog.splitlines()
        self._cells, self._names = module["cells"], lasting_names(module)
        self._drawn_from = [
            name
            for lasting, name in self._names.items()
            if self._cells[name]["type"] != "$mem_v2" and not (beyond and lasting in beyond._names)
        ]

    def _output_of(self, file, *script):
        script = (f'read_rtlil "{self.path}"', *script)
        cells = "".join(f"{self._top}/{name}\n" for name in self._drawn_from)

        def build(folder):
            (folder / "cells.txt").write_text(cells)
            run_yosys(folder, *script)

        return (cached("mutants", digest(cells, *script), build) / file).read_text()

    def draw(self, count, seed):
        """Any bit of any port of any cell may be drawn, but for the RAM arrays themselves."""
        listing = f"mutate -list {count} -seed {seed} -o mutants.ys"
        commands = self._output_of("mutants.ys", "select -read cells.txt", listing).splitlines()
        return [self.find(self.key_of(command)) for command in commands]

    def key_of(self, command):
        option = dict(re.findall(r"-(\w+) (\S+)", command))
        (cell,) = [lasting for lasting, own in self._names.items() if own == option["cell"]]
        by = f" by bit {option['ctrlbit']}" if "ctrlbit" in option else ""
        return f"{cell} {option['port']}[{option['portbit']}] {option['mode']}{by}"

    def find(self, key):
        """The mutant with this key, or None if its logic is no longer in the design."""
        lasting, port, bit, mode, by = _KEY.fullmatch(key).groups()
        name = self._names.get(lasting)
        if not name or max(int(bit), int(by or 0)) >= len(self._cells[name]["connections"][port]):
            return None
        command = (
            f"mutate -mode {mode} -module {self._top} -cell {name} -port {port} -portbit {bit}"
        )
        command += f" -ctrlbit {by}" if by else ""
        signal = self._cells[name]["connections"][port][int(bit)]
        is_same = isinstance(signal, str) and mode == f"const{signal}"  # a wire is a number
        return Mutant(key, command, self._source(name), is_same)

    def _source(self, name):
        # Declarations come first in a module, so the last place that Yosys names is the statement.
        places = re.findall(r":(\d+)\.\d+-(\d+)", self._cells[name]["attributes"].get("src", ""))
        first, last = max(((int(a), int(b)) for a, b in places), default=(1, 0))
        statement = [line.strip() for line in self._lines[first - 1 : last]]
        return " ".join(statement[1:-1] if len(statement) > 2 else statement)

    def renewed(self, keys, count, seed):
        """The mutants of `keys` that still exist, and as many of a fresh draw as make `count`."""
        kept = [mutant for key in keys if (mutant := self.find(key))]
        fresh = self.draw(count, seed) if len(kept) < count else []
        return [*kept, *(mutant for mutant in fresh if mutant not in kept)][:count]

    def verilog_with(self, mutants):
        """A stand-in for the design's own. `CHOICE` counts the mutants from 1."""
        text = self._output_of(
            "mutants.v",
            *(f"{own.command} -ctrl mutant 16 {number}" for number, own in enumerate(mutants, 1)),
            "delete -input w:mutant",
            "opt_dff -nosdff -keepdc",  # registers with enables simulate faster
            "opt_clean",
            "write_verilog -noattr mutants.v",
        )
        body, end, _ = text.rpartition("endmodule")
        return f"{body}{_SELECTOR}{end}\n"

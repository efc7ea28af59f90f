"""A simulation of the core as a table of cycles, which a test can cut and damage."""

import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pywellen

from zeropoint import api
from zeropoint.model.layers import STAGES

_UNCHECKED = re.compile(r"clk|probe_events|._axi_(a?r.*|(aw|b)(id|lock|cache|prot))")
_IDLE = 26  # cycles that are kept of a pause: more than a beat takes through the stages


@dataclass(frozen=True)
class CoreTrace:
    """For each port, its width and its value in each cycle. Long pauses are shortened."""

    widths: dict[str, int]
    ports: dict[str, np.ndarray]

    @classmethod
    def simulated(cls, folder, program, inputs, **options):
        path = Path(folder) / "simulated.vcd"
        assert api.simulate(program, inputs, trace=path, **options).ok
        signals = {v.name: v for v in pywellen.Waveform(str(path)).all_vars()}
        edges = np.array([time for time, level in signals["clk"].signal if level == 1])
        kept = {name: v for name, v in signals.items() if not _UNCHECKED.fullmatch(name)}
        ports = {}
        for name, variable in kept.items():
            times, values = zip(*variable.signal, strict=True)
            ports[name] = np.array(values, object)[np.searchsorted(times, edges) - 1]
        active = sum(own for name, own in ports.items() if name.endswith(("valid", "irq", "rst")))
        cycles = np.flatnonzero(np.convolve(active.astype(int), np.ones(_IDLE))[: len(edges)])
        return cls({name: v.bitwidth for name, v in kept.items()}, ports)[cycles]

    def __len__(self):
        return len(next(iter(self.ports.values())))

    def __getitem__(self, cycles):
        return CoreTrace(self.widths, {name: own[cycles] for name, own in self.ports.items()})

    def without(self, *prefixes):
        kept = {name: own for name, own in self.ports.items() if not name.startswith(prefixes)}
        return CoreTrace(self.widths, kept)

    def changed(self, port, cycles, values):
        own = self.ports[port].copy()
        own[cycles] = values
        return CoreTrace(self.widths, self.ports | {port: own})

    def valid_of(self, stream):
        return f"probe_{stream}_valid" if stream in STAGES else f"{stream}valid"

    def beats(self, stream):
        """The cycles of a stage's beats, or of a channel's transfers."""
        valid = self.ports[self.valid_of(stream)] == 1
        return np.flatnonzero(valid & (self.ports.get(f"{stream}ready", 1) == 1))

    def offered(self, stream, cycle):
        """The cycles in which the transfer of this cycle waits, and that one."""
        valid, ready, first = self.ports[f"{stream}valid"], self.ports[f"{stream}ready"], cycle
        while first and valid[first - 1] and not ready[first - 1]:
            first -= 1
        return slice(first, cycle + 1)

    def compare(self, folder, program, inputs, **options):
        """As the CSV of a logic analyser."""
        titles = [
            f"npu/{n}" + f"[{self.widths[n] - 1}:0]" * (self.widths[n] > 1) for n in self.ports
        ]
        rows = [",".join(["Sample in Buffer,Sample in Window,TRIGGER", *titles])]
        form = "%d,%d,0" + ",%x" * len(titles)
        rows += [
            form % (n, n, *row) for n, row in enumerate(zip(*self.ports.values(), strict=True))
        ]
        (path := Path(folder) / "capture.csv").write_text("\n".join(rows) + "\n")
        return api.compare_trace(path, program, inputs, radix="hex", **options)

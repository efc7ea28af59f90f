"""Cases that run compiled networks on the core, one after the other and without a reset."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from zeropoint.compiler.compile import compile_model
from zeropoint.errors import InputError, printable, quoted
from zeropoint.isa import registers
from zeropoint.isa.config import CONFIGS
from zeropoint.model.tensor import Array, show_shape
from zeropoint.program.memory_map import MEMORY_BASE, lay_out
from zeropoint.program.program import Program
from zeropoint.regress import fusion_bins
from zeropoint.regress.bus import Traffic
from zeropoint.regress.case import Rig, expect, fewer, plainer, show_timing
from zeropoint.regress.cutting import smaller_networks
from zeropoint.regress.disturbances import Disturbance, disturb
from zeropoint.regress.generator import Network
from zeropoint.regress.sampling import ENDED_WELL, describe, sample_commands, sample_values
from zeropoint.sim.device import Device, Timing
from zeropoint.sim.driver import Driver
from zeropoint.sim.protocol import Channel
from zeropoint.sim.simulate import simulate
from zeropoint.trace.comparator import Beats


@dataclass(frozen=True)
class Job:
    """One inference, with its regions in memory from `base` up."""

    program: Program
    inputs: Sequence[Array]
    base: int = MEMORY_BASE
    features: frozenset[str] = frozenset()  # the bins of its plan

    def run(self, device: Device, timing: Timing, rig: Rig) -> tuple[Traffic, int]:
        """Returns its traffic and its cycles."""
        program, bins = self.program, rig.bins
        beats: list[Mapping[str, Beats]] = []
        result = simulate(
            program,
            [self.inputs],
            device,
            timing,
            observe=lambda _, b: beats.append(b),
            base=self.base,
        )
        rig.compared += result.compared
        hints = "".join(f"; {hint}" for hint in result.hints[:1])
        found = result.first_mismatch
        way = (found.cause, found.stage) if found else ()
        expect(result.ok, f"{printable(program.model.name)}: {found}{hints}", way)

        traffic = Traffic.take(device)
        traffic.check(lay_out(program.region_sizes, self.base)[0], program.region_sizes)
        counts = program.config.counters
        for register, counted in (
            (registers.CYCLES, result.cycles[0]),
            (registers.COUNTERS["read_beats"], counts * len(traffic.channels[Channel.R])),
            (registers.COUNTERS["write_beats"], counts * len(traffic.channels[Channel.W])),
        ):
            value = device.read_register(register.offset).value
            expect(
                value == counted, f"{register.name} reads {value}; the harness counted {counted}"
            )

        traffic.sample(bins)
        bins.update(self.features)
        bins.update(fusion_bins.sample(program, self.inputs))
        sample_values(program, beats[0], bins)
        reached = device.read_register(registers.COMMAND_INDEX.offset).value
        sample_commands(program.image, reached, program.config, bins)
        bins.update({f"array/{name}": result.counts[name] for name in registers.Activity})
        fingerprint = device.read_register(registers.CONFIG.offset).value
        for name, config in CONFIGS.items():
            bins[f"config {name}/{program.match}"] += config.fingerprint == fingerprint
        bins[ENDED_WELL] += 1
        return traffic, result.cycles[0]

    def with_other_inputs(self) -> "Job":
        """So that what an earlier run left on chip is not the right answer."""
        return replace(self, inputs=[np.roll(values, 1) for values in self.inputs])

    def smaller(self) -> Iterator["Job"]:
        program = self.program
        if self.base != MEMORY_BASE:
            yield replace(self, base=MEMORY_BASE)
        for network in smaller_networks(
            Network(program.model.graph, [*self.inputs]), program.match
        ):
            model = replace(program.model, graph=network.graph, shown={}, checks=())
            try:
                compiled = compile_model(model, program.config, program.match, program.options)
            except InputError:
                continue
            if lay_out(compiled.region_sizes, self.base)[1].stop <= 2**32:
                yield replace(self, program=compiled, inputs=network.inputs)

    def describe(self) -> list[str]:
        program = self.program
        lines = [f"{printable(program.model.name)}, matching {program.match}, at {self.base:#x}"]
        for index, layer in enumerate(program.model.graph.layers):
            source, operator = layer.operator.input, layer.operator
            kinds = ", ".join(map(describe, layer.operators))
            window = getattr(operator, "window", None)
            lines.append(
                f"  layer {index} {quoted(layer.name)}: {kinds}, "
                f"{source.dtype} {show_shape(source.shape)} to {show_shape(layer.output.shape)}"
                + (f", y {window.y}, x {window.x}" if window else "")
            )
        return lines


@dataclass(frozen=True)
class InferenceCase:
    """With a `disturbance`, the last job then runs twice more: disturbed, and to its end."""

    jobs: tuple[Job, ...]
    timing: Timing
    disturbance: Disturbance | None = None
    share: float = 0.5  # of the run that lies before the disturbance

    def run(self, rig: Rig) -> None:
        last = self.jobs[-1]
        program, timing = last.program, self.timing
        with rig.core(program.config, timing) as device:
            for job, before in zip(self.jobs, (None, *self.jobs), strict=False):
                traffic, cycles = job.run(device, timing, rig)
                history = "power-on"
                if before:
                    history = "the same model" if before.program is job.program else "another model"
                rig.bins[f"an inference after/{history}"] += 1
            if self.disturbance:
                driver = Driver(device, program.image, program.region_sizes, last.base)
                limit = program.cycle_limit(timing.latency, timing.stalls, timing.bandwidth)
                disturb(driver, self.disturbance, self.share, traffic, cycles, limit, rig.bins)
                last.with_other_inputs().run(device, timing, rig)
                rig.bins[f"an inference after/{self.disturbance}"] += 1

    def smaller(self) -> Iterator["InferenceCase"]:
        if self.disturbance:
            yield replace(self, disturbance=None)
        for jobs in fewer(self.jobs):
            yield replace(self, jobs=jobs)
        for index, job in enumerate(self.jobs):
            for smaller in job.smaller():
                yield replace(self, jobs=(*self.jobs[:index], smaller, *self.jobs[index + 1 :]))
        for timing in plainer(self.timing):
            yield replace(self, timing=timing)

    def describe(self) -> list[str]:
        layers = [layer for s in self.jobs for layer in s.program.model.graph.layers]
        values = sum(layer.output.size for layer in layers)
        summary = (
            f"inferences {len(self.jobs):,}, layers {len(layers):,}, output values {values:,}, "
            f"{show_timing(self.timing)}"
        )
        if self.disturbance:
            summary += f", then {self.disturbance} after {self.share:.0%} of a run"
        return [summary, *(line for job in self.jobs for line in job.describe())]

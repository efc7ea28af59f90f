"""Cases of one block alone, under cocotb, with stalls on both of its sides."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import zip_longest

import numpy as np

from zeropoint.isa.config import Config
from zeropoint.model.match import Match
from zeropoint.regress.case import Random, Rig, expect, fewer, pick
from zeropoint.regress.generator.beats import EXCHANGES, Exchange
from zeropoint.regress.generator.builder import Builder, Style
from zeropoint.synth.designs import Design

_PIPELINE_MACS = 4  # at each config's own size, the pipeline runs inside the core


@dataclass(frozen=True)
class BlockCase:
    design: Design
    exchanges: tuple[Exchange, ...]
    stalls: tuple[float, float]  # of the inputs, and of the output

    def run(self, rig: Rig) -> None:
        block = self.design.block
        inputs = {
            name: [beat for exchange in self.exchanges for beat in exchange.inputs[name]]
            for name in self.exchanges[0].inputs
        }
        run = rig.block(self.design, inputs, self.stalls)
        expected = [beat for exchange in self.exchanges for beat in exchange.outputs]
        got = [beat["accumulators" if block == "mac" else "codes"] for beat in run.outputs]
        for beat, (right, given, cycle) in enumerate(
            zip_longest(expected, got, run.cycles["m_axis"])
        ):
            when = "is missing" if cycle is None else f"differs, {cycle} cycles after the start"
            expect(right == given, f"{block}: beat {beat} {when} (expected {right}, got {given})")
        for name, beats in inputs.items():
            taken = len(run.cycles[name])
            expect(taken == len(beats), f"{block}: {name} took {taken} of {len(beats)} beats")
        rig.compared += sum(map(len, got))

        gaps = np.diff(run.cycles[next(iter(inputs))])
        rig.bins.update(f"{block} block/{exchange.label}" for exchange in self.exchanges)
        rig.bins[f"{block} block/back to back"] += int((gaps == 1).sum())
        rig.bins[f"{block} block/input pauses"] += int((gaps > 1).sum())
        rig.bins[f"{block} block/output waits"] += run.output_waits

    def smaller(self) -> Iterator["BlockCase"]:
        for exchanges in fewer(self.exchanges):
            yield replace(self, exchanges=exchanges)
        if any(self.stalls):
            yield replace(self, stalls=(0, 0))

    def describe(self) -> list[str]:
        beats = sum(len(exchange.outputs) for exchange in self.exchanges)
        stalls = "input stalls {:g}, output stalls {:g}".format(*self.stalls)
        lines = [f"{self.design.label}, output beats {beats:,}, {stalls}"]
        for exchange in self.exchanges:
            lines += [f"{name} {beat}" for name, own in exchange.inputs.items() for beat in own]
            lines += [f"m_axis {lanes}" for lanes in exchange.outputs]
        return lines


def random_beats(random: Random, config: Config, match: Match) -> BlockCase:
    block = pick(random, list(EXCHANGES))
    design = Design(config, block, _PIPELINE_MACS if block == "pipeline" else None)
    make, count = EXCHANGES[block]
    exchanges = []
    for seed in random.integers(2**32, size=count).tolist():
        style = Style(dtype=pick(random, (np.int8, np.uint8)), saturates=random.random() < 0.3)
        exchanges.append(make(Builder(seed, style), design, match))
    stalls = pick(random, (0, 0.3, 0.6)), pick(random, (0, 0.3, 0.7))
    return BlockCase(design, tuple(exchanges), stalls)

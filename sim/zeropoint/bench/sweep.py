"""Random layers, counted on the RTL and set against the limit of their busiest resource."""

import math
import os
import statistics
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from zeropoint.bench.shapes import KINDS, drawn
from zeropoint.compiler.compile import compile_model
from zeropoint.compiler.cost import Machine
from zeropoint.compiler.estimate import estimate_cycles
from zeropoint.errors import ToolError
from zeropoint.forking import map_forked
from zeropoint.isa.config import BASE, Config
from zeropoint.model import operators as ops
from zeropoint.model.graph import Graph
from zeropoint.model.model import Model
from zeropoint.program.program import Options
from zeropoint.progress import Progress, Say
from zeropoint.sim.device import Timing, open_device
from zeropoint.sim.simulate import simulate

LEAST_LIMIT = 20_000  # cycles on `base`, below which starting and ending weigh too much
LEAST_CHANNELS = 16
ORDINARY = "ordinary"  # the group of plain layers that have enough channels


@dataclass(frozen=True)
class Case:
    """`limit` names what bounds it from below, at `limit_cycles`."""

    number: int
    kind: str
    shape: str
    is_ordinary: bool
    cycles: int
    estimated_cycles: int
    limit: str
    limit_cycles: int
    mismatch: str | None

    @property
    def ratio(self) -> float:
        return self.cycles / self.limit_cycles


@dataclass(frozen=True)
class Group:
    """Of the cycles over the limit. `estimate_error` is the largest, as a share of the count."""

    name: str
    count: int
    geometric_mean: float
    worst: float
    estimate_error: float


def _array_rate(operator: ops.Operator, config: Config) -> int:
    if not (isinstance(operator, ops.Conv) and operator.groups > 1 == operator.weights.shape[3]):
        return config.peak_macs
    window = operator.window
    slides = window.kernel == (3, 3) and window.y.stride == window.x.stride == 1
    return config.depthwise_lanes * (config.depthwise_taps if slides else 1)


def lower_bound(graph: Graph, machine: Machine) -> tuple[str, int]:
    """Layers share the bus, but take the array and the requantizer in turns."""
    config, operators = machine.config, graph.operators
    array = [own.macs / _array_rate(own, config) for own in operators]
    results = [own.output.size / config.requant_lanes for own in operators]
    weights = (own.weights for own in operators if isinstance(own, ops.Weighted))
    words = sum(tensor.size for tensor in (*graph.inputs, *weights)) / config.bus_bytes
    core = "macs" if sum(array) >= sum(results) else "results", sum(map(max, array, results))
    name, cycles = max(core, ("bus", words * machine.word_cycles), key=lambda limit: limit[1])
    return name, math.ceil(cycles)


def _run(seed: int, config: Config, timing: Timing, number: int) -> Case:
    kind, text, graph = drawn(
        seed, number, lambda own: lower_bound(own, Machine(BASE))[1] >= LEAST_LIMIT
    )
    model = Model(f"sweep {number}", "tflite", b"", graph)
    program = compile_model(model, config, options=Options(bandwidth=timing.bandwidth))
    (source,), (output,) = graph.inputs, graph.outputs
    codes = np.random.default_rng(number).integers(-128, 128, source.shape, source.dtype)
    with open_device(config) as device:
        run = simulate(program, [[codes]], device, timing)
    is_wide = min(source.shape[-1], output.shape[-1]) >= LEAST_CHANNELS
    return Case(
        number,
        kind,
        text,
        is_wide and kind in ("conv", "depthwise", "dense"),
        run.cycles[0],
        estimate_cycles(program),
        *lower_bound(graph, Machine(config, timing.bandwidth)),
        str(run.first_mismatch) if run.first_mismatch else None,
    )


def sweep(
    count: int, seed: int, config: Config, timing: Timing, say: Say, progress: Progress
) -> list[Case]:
    """The worst first. Every stage of every layer is also compared with golden."""
    with open_device(config, say=say):  # builds the simulator once, for all processes
        pass
    cases, processes = list[Case](), min(count, os.cpu_count() or 1)
    try:
        for case in map_forked(partial(_run, seed, config, timing), range(count), processes):
            cases.append(case)
            progress(len(cases), count)
    except ChildProcessError:
        raise ToolError("a process of the sweep died; is memory short?") from None
    return sorted(cases, key=lambda case: -case.ratio)


def groups(cases: Sequence[Case]) -> list[Group]:
    """The ordinary layers together and by kind, and then the others by kind."""
    members = {ORDINARY: [case for case in cases if case.is_ordinary]}
    for is_ordinary in (True, False):
        for kind in KINDS:
            is_narrow = not is_ordinary and kind in ("conv", "depthwise", "dense")
            name = f"{ORDINARY} {kind}" if is_ordinary else f"narrow {kind}" if is_narrow else kind
            members[name] = [
                own for own in cases if (own.kind, own.is_ordinary) == (kind, is_ordinary)
            ]
    return [
        Group(
            name,
            len(own),
            statistics.geometric_mean(case.ratio for case in own),
            max(case.ratio for case in own),
            max(abs(case.estimated_cycles / case.cycles - 1) for case in own),
        )
        for name, own in members.items()
        if own
    ]

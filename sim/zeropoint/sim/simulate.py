"""Running a program on the RTL, with every stage of every layer compared with golden."""

import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from zeropoint.errors import SimulationError
from zeropoint.golden.network import Inference, infer, run_host_part
from zeropoint.isa import registers
from zeropoint.isa.registers import COUNTERS, ERROR_MEANINGS, EVENTS, ErrorCode
from zeropoint.model.layers import Layer, fuse_layers
from zeropoint.model.partition import partition
from zeropoint.model.tensor import Array, Tensor, stack_outputs
from zeropoint.program.memory_map import MEMORY_BASE
from zeropoint.program.program import Program
from zeropoint.sim.against_runtime import RuntimeVerdict
from zeropoint.sim.device import Device, Timing
from zeropoint.sim.driver import Driver, Outcome
from zeropoint.trace.comparator import Beats, Comparator, Comparison, Mismatch


@dataclass
class LayerResult:
    name: str
    op: str
    fused: list[str]
    macs: int
    cycles: int | None = None  # in the first inference, from the previous layer's last output
    counts: dict[str, int] = field(default_factory=dict)  # of the core's counters, in those cycles
    ok: bool = True

    @classmethod
    def of(cls, layer: Layer) -> "LayerResult":
        main, *fused = (operator.origin.type for operator in layer.operators)
        return cls(layer.name, main, fused, layer.operator.macs)


@dataclass
class Simulation:
    """`inferences` holds, for each, the model's outputs as they came from the RTL."""

    layers: list[LayerResult]
    host_ops: list[str]
    inferences: list[list[Array]] = field(default_factory=list)
    cycles: list[int] = field(default_factory=list)
    compared: int = 0
    first_mismatch: Mismatch | None = None
    hints: tuple[str, ...] = ()
    seconds: float = 0.0  # in the simulator; without the build, golden and the comparison
    counts: dict[str, int] = field(default_factory=dict)  # read from the core after the first
    runtime: RuntimeVerdict | None = None

    @property
    def outputs(self) -> list[Array]:
        """Each output, with the inferences one after the other on its first axis."""
        return stack_outputs(self.inferences)

    @property
    def ok(self) -> bool:
        return self.first_mismatch is None


def simulate(
    program: Program,
    inputs: Sequence[Sequence[Array]],
    device: Device,
    timing: Timing = Timing(),  # noqa: B008
    advance: Callable[[int], None] = lambda _: None,
    observe: Callable[[int, Mapping[str, Beats]], None] = lambda *_: None,
    base: int = MEMORY_BASE,
) -> Simulation:
    """`inputs` holds each inference's tensors. `advance` hears how many are finished.

    `observe` gets each inference's number and beats. The regions lie in memory from `base` up.
    """
    graph = program.model.graph
    parts, layers = partition(graph), fuse_layers(graph)
    comparator = Comparator(program.schedule, layers)
    result = Simulation([LayerResult.of(layer) for layer in layers], parts.host_op_types)
    device.set_timing(timing)
    driver = Driver(device, program.image, program.region_sizes, base)
    limit = program.cycle_limit(timing.latency, timing.stalls)

    for number, tensors in enumerate(inputs):
        golden = infer(graph, tensors, program.match)
        values = dict(zip(graph.inputs, tensors, strict=True))
        run_host_part(parts.before, values, program.match)
        began = time.perf_counter()
        for slot, tensor in zip(program.inputs, parts.core_inputs, strict=True):
            device.write_memory(driver.bases[slot.region] + slot.offset, values[tensor].tobytes())
        outcome = _checked(driver.run(limit, lambda: advance(len(result.cycles))), driver, program)
        for slot, tensor in zip(program.outputs, parts.core_outputs, strict=True):
            values[tensor] = _read_tensor(device, driver.bases[slot.region] + slot.offset, tensor)
        beats, events = device.take_beats(), device.take_events()
        result.seconds += time.perf_counter() - began

        run_host_part(parts.after, values, program.match)
        comparison = comparator.compare(beats, golden.layers, number)
        mismatch = comparison.first_mismatch or _compare_outputs(
            parts.core_outputs, values, golden, number
        )
        if mismatch and not result.first_mismatch:
            mismatch, result.hints = _diagnosed(mismatch, comparator, beats, golden, program)
            result.first_mismatch = _with_known_cause(mismatch, program)
        _record(result, comparison, [values[output] for output in graph.outputs], outcome.cycles)
        if number == 0:
            _profile(result.layers, outcome.start_cycle, comparison.layer_ends, events)
            result.counts = {name: driver.read(counter) for name, counter in COUNTERS.items()}
        observe(number, beats)
        advance(number + 1)
    return result


def _checked(outcome: Outcome | None, driver: Driver, program: Program) -> Outcome:
    name = program.model.name
    if outcome is None:
        raise SimulationError(f"{name}: the core raised no interrupt, not even at its cycle limit")
    if outcome.error != ErrorCode.NONE:
        raise SimulationError(
            f"{name}: the core stopped at command {driver.read(registers.COMMAND_INDEX)} with "
            f"{outcome.error.name}: {ERROR_MEANINGS[outcome.error]}"
        )
    return outcome


def _read_tensor(device: Device, address: int, tensor: Tensor) -> Array:
    return np.frombuffer(device.read_memory(address, tensor.size), tensor.dtype).reshape(
        tensor.shape
    )


def _compare_outputs(
    tensors: Sequence[Tensor], values: Mapping[Tensor, Array], golden: Inference, inference: int
) -> Mismatch | None:
    """The stages were right; this finds what went wrong between them and external memory."""
    for tensor in tensors:
        expected, got = np.atleast_1d(golden.values[tensor], values[tensor])
        if len(wrong := np.argwhere(got != expected)):
            index = tuple(wrong[0].tolist())
            cause = "the output in memory differs from golden"
            found = {"expected": expected[index].item(), "got": got[index].item()}
            return Mismatch(cause, inference, layer=tensor.name, index=index, **found)
    return None


def _diagnosed(
    mismatch: Mismatch,
    comparator: Comparator,
    beats: Mapping[str, Beats],
    golden: Inference,
    program: Program,
) -> tuple[Mismatch, tuple[str, ...]]:
    from zeropoint.trace.diagnosis import LayerRun, diagnose_layer  # a run that passes needs none

    if mismatch.stage is None or mismatch.layer_index is None:
        return mismatch, ()
    layer = LayerRun.of(program.model.graph, golden, mismatch.layer_index, program.match)
    found = diagnose_layer(comparator, beats, golden.layers, layer, mismatch)
    return layer.explained(mismatch), found.hints


def _with_known_cause(mismatch: Mismatch | None, program: Program) -> Mismatch | None:
    if mismatch is not None and mismatch.stage == "requant":
        for entry in program.inexact:
            if entry.layer == mismatch.layer_index:
                return replace(mismatch, cause=entry.reason)
    return mismatch


def _record(result: Simulation, comparison: Comparison, outputs: list[Array], cycles: int) -> None:
    for index in comparison.wrong_layers:
        result.layers[index].ok = False
    result.cycles.append(cycles)
    result.inferences.append(outputs)
    result.compared += comparison.compared


def _profile(layers: list[LayerResult], start: int, ends: list[int | None], events: Beats) -> None:
    """Share the cycles, and what the counters counted in them, among the layers."""
    for layer, end in zip(layers, ends, strict=True):
        if end is None:
            return
        first, last = np.searchsorted(events.cycles, [start, end], side="right")
        changes = slice(max(first - 1, 0), last)
        lengths = np.diff(np.maximum(events.cycles[changes], start), append=end)
        values = events.values[changes]
        layer.counts = {
            name: int(lengths[values >> bit.offset & 1 == 1].sum()) for name, bit in EVENTS
        }
        layer.cycles, start = end - start, end

"""Running a program on the RTL, with every stage of every layer compared with golden."""

import time
from bisect import bisect_right
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np

from zeropoint.errors import OperandError, SimulationError
from zeropoint.golden.network import Inference, infer, run_host_part, starts_afresh
from zeropoint.isa import registers
from zeropoint.isa.registers import COUNTERS, ERROR_MEANINGS, EVENTS, ErrorCode
from zeropoint.model.tensor import Array, Tensor, stack_outputs
from zeropoint.program.memory_map import MEMORY_BASE
from zeropoint.program.program import Program
from zeropoint.program.segments import CoreSegment, HostSegment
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
    cycles: int | None = None  # in the first inference, each turn from the last output before it
    counts: dict[str, int] = field(default_factory=dict)  # of the core's counters, in those cycles
    ok: bool = True
    utilisation: float | None = None  # of the array in those cycles, by the products computed
    folded: bool = False  # it has no beats
    runs_with: int = 0  # the layer in whose pass it runs

    @classmethod
    def of(cls, program: Program, index: int) -> "LayerResult":
        layer, schedule = program.model.graph.layers[index], program.schedule
        main, *fused = (operator.origin.type for operator in layer.operators)
        folded, carrier = not schedule.shows(index), schedule.carrier(index)
        return cls(layer.name, main, fused, layer.operator.macs, folded=folded, runs_with=carrier)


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
    tick: Callable[[int], None] = lambda _: None,
) -> Simulation:
    """`inputs` holds each inference's tensors, as `infer` takes them. `advance` hears how many are
    finished, and `tick` the cycles so far, some tens of times a second.

    `observe` gets each inference's number and beats. The regions lie in memory from `base` up.
    """
    graph = program.model.graph
    comparator = Comparator(program.schedule, graph.layers)
    layers = [LayerResult.of(program, index) for index in range(len(graph.layers))]
    result = Simulation(layers, graph.host_op_types)
    device.set_timing(timing)
    driver = Driver(device, program.image, program.region_sizes, base)
    limit = program.cycle_limit(timing.latency, timing.stalls, timing.bandwidth)
    from_core = [tensor for segment in program.core_segments for tensor in segment.subgraph.outputs]
    values: dict[Tensor, Array] = {}

    for number, tensors in enumerate(inputs):
        golden = infer(graph, tensors, program.match)
        if starts_afresh(graph, tensors):
            _reset_state(program, driver, values)
        values |= dict(zip(graph.inputs, tensors, strict=False))
        values |= {state.before: values[state.after] for state in graph.states}
        outcomes: list[Outcome] = []
        for segment in program.segments:
            if isinstance(segment, HostSegment):
                _run_on_host(segment, program, values, golden)
                continue
            began = time.perf_counter()
            done = sum(result.cycles) + sum(outcome.cycles for outcome in outcomes)
            waiting = partial(_tick_from, tick, done)
            outcomes.append(_run_on_core(segment, program, driver, values, limit, waiting))
            result.seconds += time.perf_counter() - began
            for name, counter in (
                COUNTERS.items() if number == 0 and program.config.counters else ()
            ):
                result.counts[name] = result.counts.get(name, 0) + driver.read(counter)
        began = time.perf_counter()
        beats, events = device.take_beats(), device.take_events()
        result.seconds += time.perf_counter() - began

        comparison = comparator.compare(beats, golden.layers, number)
        mismatch = comparison.first_mismatch or _compare_outputs(from_core, values, golden, number)
        if mismatch and not result.first_mismatch:
            mismatch, result.hints = _diagnosed(mismatch, comparator, beats, golden, program)
            result.first_mismatch = _with_known_cause(mismatch, program)
        cycles = sum(outcome.cycles for outcome in outcomes)
        _record(result, comparison, [values[output] for output in graph.outputs], cycles)
        if number == 0:
            starts = [own.start_cycle for own in outcomes]
            _profile(program, layers, starts, comparison.turns, events)
            result.counts = result.counts or _count_events(events, 0, events.cycles.max(initial=0))
        observe(number, beats)
        del golden, beats, events  # or the next inference would double the peak memory
        advance(number + 1)
        tick(sum(result.cycles))
    return result


def _tick_from(tick: Callable[[int], None], start: int, cycles: int) -> None:
    tick(start + cycles)


def _address(program: Program, driver: Driver, tensor: Tensor) -> int:
    return program.slots[tensor].address(driver.bases)


def _reset_state(program: Program, driver: Driver, values: dict[Tensor, Array]) -> None:
    """From here on the core's states lie in its memory, and the host's in `values`."""
    for state in program.model.graph.states:
        values[state.after] = state.initial
        if state.before in program.slots:
            address = _address(program, driver, state.before)
            driver.device.write_memory(address, state.initial.tobytes())


def _run_on_host(
    segment: HostSegment, program: Program, values: dict[Tensor, Array], golden: Inference
) -> None:
    for operator in segment.subgraph.operators:
        try:
            run_host_part([operator], values, program.match)
        except OperandError:
            # Golden had a result, so the core gave a wrong operand. The comparison will say where.
            values[operator.output] = np.zeros_like(golden.values[operator.output])


def _run_on_core(
    segment: CoreSegment,
    program: Program,
    driver: Driver,
    values: dict[Tensor, Array],
    limit: int,
    waiting: Callable[[int], None],
) -> Outcome:
    """Adds the segment's outputs to `values`, as the core left them in memory."""
    address = partial(_address, program, driver)
    for tensor in program.host_inputs(segment):
        driver.device.write_memory(address(tensor), values[tensor].tobytes())
    if len(segment.image) < len(program.image):
        driver.select(segment.image)
    outcome = _checked(driver.run(limit, waiting), driver, program)
    for tensor in segment.subgraph.outputs:
        content = driver.device.read_memory(address(tensor), tensor.nbytes)
        values[tensor] = np.frombuffer(content, tensor.dtype).reshape(tensor.shape)
    return outcome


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
    if mismatch is None or (index := mismatch.layer_index) is None:
        return mismatch
    # A fused layer has no requantizer's stage of its own, and its parts have no stage at all.
    schedule = program.schedule
    fused = {own for own, carrier in schedule.fused if carrier == schedule.carrier(index)}
    suspects = {index, *(own for own in fused if own < index and not schedule.shows(own))}
    if mismatch.stage == "requant" or not schedule.shows_stage(index, "requant"):
        for entry in program.inexact:
            most = entry.max_codes if entry.layer == index else None
            is_too_far = (
                most is not None and abs((mismatch.got or 0) - (mismatch.expected or 0)) > most
            )
            if entry.layer in suspects and not is_too_far:
                return replace(mismatch, cause=entry.reason)
    return mismatch


def _record(result: Simulation, comparison: Comparison, outputs: list[Array], cycles: int) -> None:
    for index in comparison.wrong_layers:
        result.layers[index].ok = False
    result.cycles.append(cycles)
    result.inferences.append(outputs)
    result.compared += comparison.compared


def _profile(
    program: Program,
    layers: list[LayerResult],
    starts: list[int],
    turns: list[tuple[int, int]],
    events: Beats,
) -> None:
    """Share the cycles, and what the counters counted in them, among the layers.

    `starts` has the cycles at which the core was started.
    """
    for layer in layers:
        layer.cycles, layer.counts = 0, dict.fromkeys(EVENTS.fields, 0)
    start = 0
    for index, end in turns:
        layer, start = layers[index], max(start, starts[bisect_right(starts, end) - 1])
        for name, count in _count_events(events, start, end).items():
            layer.counts[name] += count
        layer.cycles, start = (layer.cycles or 0) + end - start, end
    for index, layer in enumerate(layers):
        if layer.cycles:
            macs = layer.macs * program.schedule.work_left(index)
            layer.utilisation = macs / (layer.cycles * program.config.peak_macs)


def _count_events(events: Beats, start: int, end: int) -> dict[str, int]:
    """What the counters count in those cycles, also of a core that has none."""
    first, last = np.searchsorted(events.cycles, [start, end], side="right")
    changes = slice(max(first - 1, 0), last)
    lengths = np.diff(np.maximum(events.cycles[changes], start), append=end)
    values, bits = events.values[changes], EVENTS.fields.items()
    return {name: int(lengths[values >> bit.offset & 1 == 1].sum()) for name, bit in bits}

"""A trace of the core passes if it is right, wherever it starts, and no damaged one does."""

import numpy as np
import pytest

from support import graphs
from support.core_traces import CoreTrace
from support.graphs import constant, random_codes, tensor
from zeropoint import api
from zeropoint.golden.network import infer
from zeropoint.isa.commands import Region
from zeropoint.isa.config import CONFIGS, SMALL
from zeropoint.model import operators as ops
from zeropoint.model.layers import STAGES
from zeropoint.program.dataflow import dataflow_of
from zeropoint.regress.generator.builder import Style
from zeropoint.regress.generator.networks import random_network
from zeropoint.sim import driver

WRITES = ("m_axi_aw", "m_axi_w")
SEEDS = [0, *(pytest.param(seed, marks=pytest.mark.ci) for seed in range(1, 4))]


def pooled_convolution():
    """The pool drops a row, and the last beat of each pixel is part filled."""
    conv = graphs.conv(tensor((1, 7, 6, 2)), constant(random_codes((5, 3, 3, 2))), 400, 3)
    return graphs.chain(conv, graphs.pool(conv.output))


def two_segments():
    first = graphs.dense(tensor((1, 6)), constant(random_codes((21, 6))), 200)
    softmax = graphs.make(ops.Softmax, first.output, tensor((1, 21), 1 / 256, -128), beta=2e-4)
    last = graphs.dense(softmax.output, constant(random_codes((15, 21), seed=1)), 0.7)
    return graphs.chain(first, softmax, last)


def spilling():
    """The tensor between the two layers is too large for the `small` core, and is needed whole."""
    first = graphs.conv(tensor((1, 40, 45, 1)), constant(random_codes((19, 1, 1, 1))), 150)
    last = graphs.make(ops.Mean, first.output, tensor((1, 19), 20), axes=(1, 2))
    return graphs.chain(first, last)


class Run:
    def __init__(self, folder, graph, inferences=1, config=SMALL, inputs=None, **options):
        self.folder, self.program = folder, graphs.program_of(graph, config=config)
        batch, *shape = graph.inputs[0].shape
        self.inputs = random_codes((inferences * batch, *shape)) if inputs is None else inputs
        self.trace = CoreTrace.simulated(folder, self.program, self.inputs, latency=4, **options)

    def compare(self, trace, **options):
        return trace.compare(self.folder, self.program, self.inputs, **options)


@pytest.fixture(scope="module")
def pooled(tmp_path_factory):
    return Run(tmp_path_factory.mktemp("pooled"), pooled_convolution(), 2, stalls=0.4)


@pytest.fixture(scope="module")
def segmented(tmp_path_factory):
    return Run(tmp_path_factory.mktemp("segmented"), two_segments(), 3, stalls=0.3)


@pytest.mark.parametrize("silent", [STAGES[1:], STAGES[:1], STAGES[3:], STAGES[:3]], ids=str)
def test_a_stage_in_an_aligned_capture_must_give_its_beats(pooled, silent):
    trace = pooled.trace[pooled.trace.beats("acc")[10] :].without("m_axi", "irq")
    assert pooled.compare(trace, align=True).ok
    for stage in silent:
        trace = trace.changed(f"probe_{stage}_valid", slice(None), 0)
    found = pooled.compare(trace, align=True).first_mismatch
    assert found.stage == silent[0]
    assert "has no beat for this value" in found.cause


@pytest.mark.parametrize("order", ["01234", "012345", "0123456", "0000100", "00000"])
def test_many_inferences_are_aligned_also_where_inputs_repeat(tmp_path, order):
    graph = graphs.chain(graphs.dense(tensor((1, 6)), constant(random_codes((7, 6))), 200))
    run = Run(tmp_path, graph, inputs=random_codes((7, 6))[list(map(int, order))])
    whole = run.compare(run.trace, align=True)
    assert (whole.ok, whole.compared, whole.written) == (True, 28 * len(order), 7 * len(order))
    for start in run.trace.beats("acc")[3:13:3]:
        assert run.compare(run.trace[start:], align=True).ok, start


@pytest.mark.parametrize("align", [False, True])
def test_writes_of_zero_fail_at_the_first_value(pooled, align):
    trace = pooled.trace.changed("m_axi_wdata", slice(None), 0)
    found = pooled.compare(trace, align=align).first_mismatch
    first = api.run_golden(pooled.program.model, pooled.inputs).outputs[0][0, 0, 0, 0]
    assert (found.stage, found.layer_index, found.index) == ("write", 0, (0, 0, 0, 0))
    assert (found.cycle, found.expected, found.got) == (trace.beats("m_axi_w")[0], first, 0)


def test_each_start_of_the_core_has_its_writes_checked(segmented):
    trace, verdict = segmented.trace, segmented.compare(segmented.trace)
    assert len(segmented.program.core_segments) == 2
    assert (verdict.ok, verdict.compared, verdict.written) == (True, 3 * 4 * 36, 3 * 36)
    last = trace.offered("m_axi_w", trace.beats("m_axi_w")[-1])
    damaged = trace.changed("m_axi_wdata", last, trace.ports["m_axi_wdata"][last] ^ 1)
    found = segmented.compare(damaged).first_mismatch
    assert (found.inference, found.layer_index, found.stage) == (2, 1, "write")


def test_a_spilled_tensor_is_checked_at_bases_of_any_alignment(tmp_path, monkeypatch):
    def lay_out(sizes, base):
        bases = {region: 0x4000_0000 + region.value * 0x1_0FFF for region in sizes}
        return bases, range(0x4000_0000, 0x4005_0000)

    monkeypatch.setattr(driver, "lay_out", lay_out)
    run = Run(tmp_path, spilling(), stalls=0.3)
    trace = run.trace.without("probe_acc", "probe_requant", "probe_relu", "m_axi_b")
    assert run.program.region_sizes[Region.SCRATCH] == 40 * 45 * 19
    trace = trace[np.r_[: len(trace), [-1] * 40]]
    for port in [port for port in trace.ports if port.startswith("m_axi_aw")]:
        trace = trace.changed(port, slice(40, None), trace.ports[port][:-40])
    assert trace.beats("m_axi_w")[0] < trace.beats("m_axi_aw")[0]  # as AXI allows
    verdict = run.compare(trace)
    assert (verdict.ok, verdict.written) == (True, 40 * 45 * 19 + 19)

    part = trace[trace.beats("m_axi_w")[1001] :][:3000]
    verdict = run.compare(part, align=True)
    assert verdict.ok
    assert "SCRATCH_BASE is in the trace, so the writes give it: 0x40032ffd" in verdict.notes[-1]
    cycles = part.offered("m_axi_w", part.beats("m_axi_w")[200])
    damaged = part.changed("m_axi_wdata", cycles, part.ports["m_axi_wdata"][cycles] ^ 0x01010101)
    found = run.compare(damaged, align=True).first_mismatch
    assert (found.stage, found.layer_index, found.cycle) == ("write", 0, cycles.stop - 1)


def test_a_base_comes_from_its_register_or_else_from_the_writes(pooled):
    trace = pooled.trace
    moved = trace.changed("m_axi_awaddr", slice(None), trace.ports["m_axi_awaddr"] + 0x1000)
    assert "is written to" in pooled.compare(moved).first_mismatch.cause
    verdict = pooled.compare(moved.without("s_axi"))
    assert verdict.ok
    assert "no write to OUTPUT_BASE is in the trace" in verdict.notes[-1]


@pytest.mark.parametrize(
    ("port", "written", "note"),
    [("m_axi_wstrb", 0, "the writes are not"), ("m_axi_aw", 40, "the addresses of the writes are")],
)
def test_what_the_trace_lacks_of_the_writes_is_said(pooled, port, written, note):
    verdict = pooled.compare(pooled.trace.without(port))
    assert (verdict.ok, verdict.written) == (True, written)
    assert any(own.startswith(note) and port in own for own in verdict.notes)


def random_window(trace, random):
    """It has at least eight beats of each stage."""
    pool = trace.beats("pool")
    start = random.integers(pool[-9] - 25)
    return trace[start : random.integers(pool[pool > start + 25][7] + 1, len(trace) + 1)]


def flipped(trace, stream, cycle, random):
    """A bit of a stage's first lane, which always has a value, or one of a write."""
    if stream in STAGES:
        port, cycles = f"probe_{stream}_data", cycle
        bit = random.integers(32 if stream == "acc" else 8)
    else:
        fields = (
            ("addr", "len", "size", "burst") if stream == "m_axi_aw" else ("data", "strb", "last")
        )
        port, cycles = stream + random.choice(fields), trace.offered(stream, cycle)
        bits = np.arange(trace.widths[port])
        if port == "m_axi_wdata":
            bits = bits[trace.ports["m_axi_wstrb"][cycle] >> bits // 8 & 1 == 1]
        bit = random.choice(bits)
    return trace.changed(port, cycles, trace.ports[port][cycles] ^ 1 << int(bit))


def lost(trace, stream, cycle, _):
    cycles = cycle if stream in STAGES else trace.offered(stream, cycle)
    return trace.changed(trace.valid_of(stream), cycles, 0)


def doubled(trace, stream, cycle, _):
    """In a cycle of its own, in which no other stream has a beat."""
    longer = trace[np.insert(np.arange(len(trace)), cycle, cycle)]
    for other in {*STAGES, *WRITES, "m_axi_b"} - {stream}:
        if cycle in trace.beats(other):
            port = trace.valid_of(other) if other in STAGES else f"{other}ready"
            longer = longer.changed(port, cycle, 0)
    return longer


def stuck(trace, stream, cycle, random):
    """From this beat on, or throughout."""
    start = cycle if random.integers(2) else 0
    return trace.changed(trace.valid_of(stream), slice(start, None), int(random.integers(2)))


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("model", ["pooled", "segmented"])
def test_no_random_damage_passes(request, model, seed):
    run, random = request.getfixturevalue(model), np.random.default_rng(seed)
    assert run.compare(run.trace).ok
    for stream in (*STAGES, *WRITES):
        for damage in (flipped, lost, doubled, stuck):
            cycle = random.choice(run.trace.beats(stream))
            trace, align = damage(run.trace, stream, cycle, random), bool(random.integers(2))
            assert not run.compare(trace, align=align).ok, (damage.__name__, stream, cycle, align)


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("model", ["pooled", "segmented"])
def test_a_random_window_passes_until_it_is_damaged(request, model, seed):
    run, random = request.getfixturevalue(model), np.random.default_rng(seed)
    for _ in range(6):
        window, stage = random_window(run.trace, random), random.choice(STAGES)
        assert run.compare(window, align=True).ok
        # Nothing shows the loss of a beat whose neighbours in the pipeline are outside the window.
        beats = window.beats(stage)
        cycle = random.choice(beats[(beats >= 24) & (beats < len(window) - 24)])
        for damage in (flipped, lost, doubled):
            trace = damage(window, stage, cycle, random)
            assert not run.compare(trace, align=True).ok, (damage.__name__, stage, cycle)


@pytest.mark.parametrize("config", CONFIGS.values(), ids=CONFIGS)
def test_the_writes_of_any_program_leave_its_outputs_in_memory(config):
    for seed in range(12):
        network = random_network(seed, Style(), range(1, 4), large=seed % 6 == 0)
        program = graphs.program_of(network.graph, config=config)
        graph, schedule = program.model.graph, program.schedule
        golden, writes = infer(graph, network.inputs, program.match), dataflow_of(program).writes
        lanes = [
            golden.layers[nest.layer].pool.ravel()[nest.elements(schedule.lanes)].view(np.uint8)
            for nest in schedule.stages["pool"]
        ]
        memory = np.zeros(program.region_sizes[Region.OUTPUT], np.uint8)
        own = writes.regions == list(writes.base_registers).index("OUTPUT_BASE")
        memory[writes.offsets[own]] = np.concatenate(lanes).ravel()[writes.lanes[own]]
        for output, slot in program.slots.items():
            if slot.region is Region.OUTPUT:
                assert (
                    memory[slot.offset :][: output.nbytes].tobytes()
                    == golden.values[output].tobytes()
                )


def test_a_model_with_nothing_for_the_core_does_not_pass(cli):
    softmax = graphs.make(ops.Softmax, tensor((1, 4)), tensor((1, 4), 1 / 256, -128))
    api.save_program(graphs.program_of(graphs.chain(softmax)), "host.zpx")
    result = cli("sim", "host.zpx", "--trace", "t.vcd")
    assert (result.status, "PASS" in result.out) == (0, False)
    assert "nothing ran on the RTL" in result.out
    assert "nothing ran on the RTL" in cli("sim", "host.zpx", "--json").json["warnings"][-1]
    cli("compare", "t.vcd", "--model", "host.zpx").assert_refused("nothing of it ran on the RTL")

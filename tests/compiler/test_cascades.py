"""Chains of layers run in bands through rolling buffers, and every stage can still be seen."""

from dataclasses import replace
from pathlib import Path

import pytest

from support.plans import counted, network, planned, two_blocks
from zeropoint import api
from zeropoint.compiler.emit import runs
from zeropoint.compiler.estimate import estimate
from zeropoint.compiler.ir.graph import KernelGraph
from zeropoint.compiler.ir.plan import Plan
from zeropoint.compiler.ir.verifier import VerificationError, verify_graph, verify_plan
from zeropoint.formats.tflite.writer import write_tflite
from zeropoint.isa.commands import Region
from zeropoint.isa.config import BASE_X2, SMALL
from zeropoint.regress import Suite, run_seed
from zeropoint.regress.plan_bins import CASCADES, TILINGS

CRAMPED = replace(SMALL, activation_bytes=4096, weight_bytes=1024, channel_records=32)
CRAMPED_X2 = replace(BASE_X2, activation_bytes=8192, weight_bytes=4096, channel_records=64)


def test_the_large_tensors_of_a_chain_never_leave_the_chip():
    program, cascades = planned(graph := two_blocks(), SMALL)
    assert max(layer.output.size for layer in graph.layers) > SMALL.activation_bytes
    assert program.region_sizes[Region.SCRATCH] <= graph.inputs[0].size  # between the two blocks
    assert max(cascade.bands for cascade in cascades) > 1
    _, moved = counted(program)
    assert moved < 4 * graph.inputs[0].size + graph.outputs[0].size + 2 * len(program.image)


def test_every_stage_of_every_layer_is_compared_once():
    program, _ = planned(graph := two_blocks(), SMALL)
    run = api.simulate(program)
    assert (run.ok, run.compared) == (True, 4 * sum(own.output.size for own in graph.layers))


def test_the_layers_of_a_cascade_share_its_cycles():
    program, _ = planned(two_blocks(), SMALL)
    run, estimated = api.simulate(program), estimate(program)
    assert sum(layer.cycles for layer in run.layers) == pytest.approx(run.cycles[0], rel=0.02)
    for layer, cycles in zip(run.layers, estimated.layer_cycles, strict=True):
        assert layer.cycles >= layer.macs / SMALL.macs
        assert layer.cycles == pytest.approx(cycles, rel=0.1)


@pytest.fixture
def model(cli):
    Path("m.tflite").write_bytes(write_tflite(two_blocks(33, 16)))
    return "m.tflite", "--config", "small"


def test_compare_follows_a_cascade_and_its_writes(cli, model):
    assert any(
        part["bands"] > 1
        for part in cli("compile", *model, "-o", "p.zpx", "--explain", "--json").json["plan"]
    )
    cli("sim", *model, "--trace", "t.fst")
    verdict = cli("compare", "t.fst", "--model", *model, "--html", "t.html", "--json").json
    assert (verdict["ok"], verdict["compared"]) == (True, verdict["expected"])
    assert verdict["written"] == 17 * 8 * 16


def test_a_fault_in_the_middle_of_a_cascade_is_found_in_its_layer(cli, model, monkeypatch):
    correct = runs.run_task

    def faulty(kernel, *rest):
        return correct(replace(kernel, fill=0) if kernel.layer == 1 else kernel, *rest)

    monkeypatch.setattr(runs, "run_task", faulty)
    report = cli("sim", *model, "--json").json
    assert (report["first_mismatch"]["layer_index"], report["first_mismatch"]["stage"]) == (
        1,
        "acc",
    )
    assert "padding with 0" in report["hints"][0]


def test_the_phases_of_a_transposed_convolution_share_their_input_and_their_rows():
    net = network(1, 40, 40, 24)
    program, _ = planned(graph := net.graph(net.transposed_conv(net.input, 12, 4, 2)), SMALL)
    _, moved = counted(program)
    assert moved < 1.6 * (graph.inputs[0].size + graph.outputs[0].size + len(program.image))


def test_a_window_that_reaches_past_its_whole_input_still_gets_it():
    """The first band's part of the loaded buffer lies wholly behind the tensor's end."""
    net = network(1, 3, 25, 10)
    wide, tall = net.conv(net.input, 10), net.conv(net.input, 10, 3, groups=10, dilation=7)
    program, cascades = planned(net.graph(net.residual(wide, tall)), CRAMPED_X2, bandwidth=0.5)
    assert any(own.is_loaded for cascade in cascades for own in cascade.buffers)
    counted(program, bandwidth=8)


@pytest.mark.ci
def test_random_cascades_pass_in_cramped_configs():
    suite, bins = Suite((CRAMPED, CRAMPED_X2), kinds=("cascade",)), set()
    for seed in range(80):
        result = run_seed(suite, seed)
        assert result.verdict.cause is None, seed
        bins |= {name for name, count in result.bins.items() if count}
    assert {f"cascades/{name}" for name in CASCADES} <= bins
    assert {f"tilings/{name}" for name in TILINGS} <= bins


def test_the_verifier_finds_buffers_that_overlap_and_sources_that_nothing_wrote():
    graph = two_blocks()
    cascade = max(planned(graph, SMALL)[1], key=lambda own: len(own.buffers))
    (subgraph,) = graph.subgraphs
    kernels = KernelGraph.of(subgraph, [step.kernel for step in cascade.steps], ())
    verify_plan(Plan([cascade], {}, 0), kernels, SMALL)
    heaped = [replace(own, space=range(len(own.space))) for own in cascade.buffers]
    with pytest.raises(VerificationError, match="overlap"):
        verify_plan(Plan([replace(cascade, buffers=heaped)], {}, 0), kernels, SMALL)
    with pytest.raises(VerificationError, match="nothing has written a source, in layer"):
        verify_graph(replace(kernels, kernels=kernels.kernels[1:]))

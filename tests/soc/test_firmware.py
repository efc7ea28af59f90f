"""Firmware on the simulated SoC's CPU gives the runtime's bits."""

import shutil
from pathlib import Path

import numpy as np
import pytest

from support.tools import passing
from zeropoint import api
from zeropoint.driver import templates

pytestmark = pytest.mark.ci
SIM = "soc", "--board", "sim", "-o", "soc"


@pytest.mark.parametrize("name", ["segments", "state"])
def test_it_runs_a_host_segment_in_the_middle_and_a_model_with_state(assert_runs, models, name):
    report = assert_runs(*SIM, "--model", name)
    assert len(report["cycles"]) == len(models[name])
    assert all(
        0 < core < cpu for core, cpu in zip(report["cycles"], report["cpu_cycles"], strict=True)
    )


def test_it_resets_the_state_if_told_to(assert_runs, state_apart):
    assert_runs(*SIM, "--reset-state", "--model", "state", expected=state_apart)


def test_the_cpus_cache_is_on_and_a_stale_answer_fails_the_run(cli, models, monkeypatch):
    fill = templates.fill

    def without_invalidation(*names, **values):
        return fill(*names, **values).replace("    invalidate_data_cache();\n", "")

    monkeypatch.setattr(templates, "fill", without_invalidation)
    # Other data may push an output out of the cache, but hardly in all three layouts.
    runs = (
        cli(*SIM, "--model", f"{name}.tflite", "--input", f"{name}.npy", "--json")
        for name in models
    )
    stale = next(run for run in runs if run.status)
    assert (stale.status, stale.json["first_mismatch"]["inference"]) == (1, 1)


def test_another_model_builds_nothing_and_the_folders_commands_give_its_firmware(cli, models):
    assert cli(*SIM, "--model", "state.tflite").status == 0
    result = cli(*SIM, "--model", "segments.tflite")
    assert "PASS" in result.out
    assert "kept for later runs" not in result.err
    copy = Path(shutil.copytree("soc", "copy"))
    (copy / "firmware.bin").unlink()
    for line in (copy / "README.md").read_text().splitlines():
        if line.startswith("riscv"):
            passing(line, copy)
    assert (copy / "firmware.bin").read_bytes() == Path("soc/firmware.bin").read_bytes()


def run_real(cli, corpus, name, count, *flags):
    np.save("x.npy", np.load(corpus / f"vectors/{name}.input.npy")[:count])
    model = corpus / f"models/{name}.tflite"
    result = cli(*SIM, "--model", model, "--input", "x.npy", "--output", "y.npy", "--json", *flags)
    assert result.status == 0, result.err
    expected = np.load(corpus / f"vectors/{name}.expected.npy")[:count]
    np.testing.assert_array_equal(np.load("y.npy"), expected)
    return result.json


def test_kws_takes_the_cpu_at_most_20000_cycles_more_than_the_bare_core(cli, corpus):
    (bare,) = cli("sim", corpus / "models/kws.tflite", "--json").json["cycles"]
    assert bare < max(run_real(cli, corpus, "kws", 2)["cpu_cycles"]) <= bare + 20_000


@pytest.mark.long
@pytest.mark.parametrize("memory", ["bus", "dram"])
@pytest.mark.parametrize("name", ["kws", "resnet8", "vww", "anomaly", "digits_float_io"])
def test_real_models_give_their_expected_files(cli, corpus, name, memory):
    run_real(cli, corpus, name, 6, "--memory", memory)


@pytest.mark.long
@pytest.mark.parametrize("flags", ["--memory dram", "--memory dram --cpu none --config small"])
def test_other_socs_give_the_same_bits(assert_runs, models, flags):
    for name in models:
        report = assert_runs(*SIM, *flags.split(), "--model", name)
        assert (report["cpu_cycles"] is None) == ("none" in flags)


@pytest.mark.long
def test_a_model_that_spills_to_the_dram_gives_its_expected_file(cli, corpus):
    run_real(cli, corpus, "vww", 1, "--memory", "dram", "--cpu", "none", "--config", "small")


@pytest.mark.long
def test_it_links_the_maths_library_and_prints_outputs_of_every_width(cli):
    import onnx
    from onnx import TensorProto, helper, numpy_helper

    constants = {"s": np.float32(0.05), "z": np.int8(0), "w": np.eye(4, dtype=np.int8)[::-1] * 20}
    steps = [
        ("QLinearMatMul", ["x", "s", "z", "w", "s", "z", "s", "z"], "codes"),
        ("DequantizeLinear", ["codes", "s", "z"], "reals"),
        ("LogSoftmax", ["reals"], "logs"),
    ]
    nodes = [helper.make_node(kind, inputs, [output]) for kind, inputs, output in steps]
    nodes.append(helper.make_node("ArgMax", ["reals"], ["best"], axis=1))
    types = {"x": TensorProto.INT8, "logs": TensorProto.FLOAT, "best": TensorProto.INT64}
    x, *outputs = (
        helper.make_tensor_value_info(name, kind, [1, 1 if name == "best" else 4])
        for name, kind in types.items()
    )
    held = [numpy_helper.from_array(np.asarray(value), name) for name, value in constants.items()]
    onnx.save(
        helper.make_model(
            helper.make_graph(nodes, "g", [x], outputs, held),
            opset_imports=[helper.make_opsetid("", 17)],
        ),
        "m.onnx",
    )
    run = api.build_soc(
        "soc",
        board="sim",
        program=api.compile_model(api.load_model("m.onnx")),
        inputs=np.int8([[-7, 40, 3, -90]]),
    ).run
    assert run.ok
    assert "<math.h>" in Path("soc/model.c").read_text()
    reals = np.array([[-90, 3, 40, -7]]) * 0.05
    np.testing.assert_allclose(run.outputs[0], reals - np.log(np.exp(reals).sum()), atol=1e-5)
    assert run.outputs[1].tolist() == [[2]]

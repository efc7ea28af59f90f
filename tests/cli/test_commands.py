"""What each command prints and writes when all is well."""

import xml.dom.minidom
from pathlib import Path

import numpy as np
import pytest

from support.graphs import chain, make, pool, random_codes, tensor
from zeropoint import api
from zeropoint.formats.onnx.writer import write_onnx
from zeropoint.formats.tflite.writer import write_tflite
from zeropoint.model import operators as ops
from zeropoint.model.graph import Graph
from zeropoint.model.match import Match
from zeropoint.regress import KINDS
from zeropoint.sim import demo

NASTY = '../../[bold]x</svg>\x1b[2J\n"$(rm)",=1'


def test_the_demo_passes_and_prints_each_layer_and_the_accuracy(cli):
    result = cli("demo")
    assert result.status == 0
    assert result.out.count("equal ") >= 3
    assert int(result.out.split("outputs: ")[1].split()[0]) >= 95
    assert result.out.splitlines()[-1].startswith("PASS")


def test_the_demos_first_relu_has_work_to_do():
    with np.load(demo.DIGITS) as digits:
        stages = (
            api.run_golden(api.load_model(demo.MODEL), digits["pixels"][:1] / 255).layers[0].stages
        )
    assert stages.requant.min() < stages.relu.min() == -64


def test_sim_reports_the_fixed_keys(cli):
    np.save("x.npy", random_codes((3, 28, 28, 1)))
    report = cli(
        "sim", demo.MODEL, "--input", "x.npy", "--output", "y.npy", "--against-runtime", "--json"
    ).json
    fixed = {
        "schema": 1,
        "ok": True,
        "config": "base",
        "match": "tflite-micro",
        "harness": "native",
        "host_ops": [],
        "first_mismatch": None,
    }
    assert report.items() >= fixed.items()
    assert len(report["cycles"]) == 3
    assert report["sim_seconds"] > 0
    assert [(layer["op"], layer["macs"]) for layer in report["layers"]] == [
        ("CONV_2D", 156_800),
        ("CONV_2D", 225_792),
        ("FULLY_CONNECTED", 7840),
    ]
    assert 0 < report["cycles"][0] - sum(layer["cycles"] for layer in report["layers"]) < 100
    assert cli("golden", demo.MODEL, "--input", "x.npy", "--output", "g.npy").status == 0
    assert np.load("y.npy").shape == (3, 10)
    assert Path("y.npy").read_bytes() == Path("g.npy").read_bytes()


def test_against_runtime_fails_when_golden_and_the_rtl_share_a_wrong_rule(cli, monkeypatch):
    from zeropoint.golden import rules

    monkeypatch.setitem(rules.RUNTIMES, Match.TFLITE_MICRO, rules.RUNTIMES[Match.LITERT])
    assert cli("sim", demo.MODEL).status == 0
    result = cli("sim", demo.MODEL, "--against-runtime", "--json")
    assert result.status == 1
    assert "differs from tflite-micro" in result.json["first_mismatch"]["cause"]


def test_golden_writes_every_stage_of_every_layer(cli):
    np.save("x.npy", random_codes((2, 28, 28, 1)))
    for _ in range(2):  # the folder is ours the second time
        assert cli("golden", demo.MODEL, "--input", "x.npy", "--stages", "out/stages").status == 0
    first = api.run_golden(api.load_model(demo.MODEL), "x.npy").layers[0].stages
    assert len(list(Path("out/stages").glob("*.npy"))) == 12
    for stage, values in vars(first).items():
        np.testing.assert_array_equal(
            np.load(next(Path("out/stages").glob(f"000_*.{stage}.npy"))), values, strict=True
        )


def test_several_inputs_and_outputs_go_in_npz_files(cli):
    a, b = tensor((1, 3), name="a"), tensor((1, 3), name="b")
    total, less = (
        make(ops.Add, a, tensor((1, 3), name=n), second=b, subtracts=n == "less")
        for n in ("total", "less")
    )
    Path("m.tflite").write_bytes(
        write_tflite(Graph((a, b), (total.output, less.output), (total, less)))
    )
    np.savez("x.npz", b=np.full((2, 3), 2, np.int8), a=np.full((2, 3), 7, np.int8))
    cli("sim", "m.tflite", "--input", "x.npz", "--output", "y.npy").assert_refused(
        "2 outputs", ".npz"
    )
    assert cli("sim", "m.tflite", "--input", "x.npz", "--output", "y.npz").status == 0
    assert {key: value.tolist() for key, value in np.load("y.npz").items()} == {
        "total": [[9] * 3] * 2,
        "less": [[5] * 3] * 2,
    }
    np.savez("x.npz", a=np.zeros((2, 3), np.int8), c=np.zeros((2, 3), np.int8))
    cli("sim", "m.tflite", "--input", "x.npz").assert_refused("x.npz", '"c"', '"b"')
    np.savez("x.npz", a=np.zeros((2, 3), np.int8), b=np.zeros((1, 3), np.int8))
    cli("sim", "m.tflite", "--input", "x.npz").assert_refused("x.npz", "same number")


def test_check_reports_host_operators_memory_and_exactness(cli):
    average = pool(tensor((1, 4, 4, 3), 0.1), kind=ops.AveragePool)
    graph = chain(average, make(ops.Softmax, average.output, tensor((1, 2, 2, 3), 1 / 256, -128)))
    Path("m.tflite").write_bytes(write_tflite(graph))
    report = cli("check", "m.tflite", "--json").json
    assert (
        report.items()
        >= {
            "ok": True,
            "unsupported": [],
            "warnings": [],
            "host_ops": ["SOFTMAX"],
            "exact": True,
        }.items()
    )
    assert (report["memory"]["input"], report["memory"]["output"]) == (48, 12)
    Path("m.onnx").write_bytes(write_onnx(graph, fused=False))
    assert cli("check", "m.onnx", "--json").json["exact"] is False
    assert "Not exact" in cli("check", "m.onnx").out
    assert "can differ from onnxruntime" in cli("sim", "m.onnx").err


def test_bench_accounts_for_every_cycle_from_the_cores_counters(cli):
    (model,) = cli("bench", demo.MODEL, "--chart", "c.svg", "--json").json["models"]
    assert model["working"] == 28 * 28 * 5 + 14 * 14 * 2 * 9 + 2 * 98
    assert model["bytes_written"] == 16
    for profile in (model, *model["layers"]):
        assert 0 <= profile["cycles"] - profile["working"] - sum(profile["waits"].values()) <= 3
    assert sum(layer["working"] for layer in model["layers"]) == model["working"]
    assert [layer["limit"] for layer in model["layers"]] == ["macs", "macs", "bus"]
    assert f"{model['cycles']:,}" in xml.dom.minidom.parse("c.svg").toxml()
    (slower,) = cli("bench", demo.MODEL, "--latency", 100, "--json").json["models"]
    assert slower["waits"]["commands"] > model["waits"]["commands"] + 60


def test_a_tensors_name_stays_text_everywhere(cli, tmp_path):
    operator = make(
        ops.Requantize, tensor((1, 3)), tensor((1, 3), 2.0, name=NASTY), activation=ops.RELU
    )
    Path("<a&b>.tflite").write_bytes(write_tflite(chain(operator)))
    for command in (
        ["sim", "--output", "y.npz"],
        ["golden", "--stages", "s"],
        ["bench", "--chart", "c.svg"],
    ):
        result = cli(*command, "<a&b>.tflite")
        assert result.status == 0
        assert "\x1b" not in result.out
        assert "[bold]" in result.out
    assert all(path.parent in (tmp_path, tmp_path / "s") for path in tmp_path.rglob("*"))
    assert ".." not in next(iter(np.load("y.npz")))
    assert xml.dom.minidom.parse("c.svg").documentElement.tagName == "svg"
    assert cli("sim", "<a&b>.tflite", "--json").json["layers"][0]["name"] == NASTY


def test_doctor_finds_the_simulator(cli):
    cli("sim", demo.MODEL)
    report = cli("doctor", "--json").json
    assert report["ok"]
    assert next(
        tool["found"] for tool in report["tools"] if tool["name"] == "Verilator"
    ).startswith("5.")


@pytest.mark.ci
def test_a_config_of_the_users_own_runs(cli):
    Path("mine.toml").write_text(
        'extends = "small"\nrows = 8\ncolumns = 2\nrequant_lanes = 1\n'
        "activation_bytes = 4096\nweight_bytes = 512\nbus_bits = 64\n"
    )
    assert (
        cli("sim", demo.MODEL, "--config", "mine.toml", "--json").json.items()
        >= {"ok": True, "config": "mine"}.items()
    )
    on_the_core = [f"--kind={kind}" for kind in KINDS if kind != "block"]
    assert cli("regress", "--seeds", 40, "--config", "mine.toml", *on_the_core).status == 0


def test_a_runtime_that_aborts_is_a_failed_tool(cli):
    """TFLite Micro asserts that an add's output is not far finer than its inputs."""
    add = make(ops.Add, tensor((1, 3)), tensor((1, 3), 2.0**-22), second=tensor((1, 3)))
    Path("m.tflite").write_bytes(write_tflite(chain(add)))
    result = cli("sim", "m.tflite", "--against-runtime", "--json")
    result.assert_refused("m.tflite", "tflite-micro crashed", status=3)
    assert not result.json["ok"]

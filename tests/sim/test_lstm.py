"""An LSTM: its products in the core, its gates on the host, and its state between inferences."""

from pathlib import Path

import numpy as np
import pytest

from support.firmware import OK
from support.graphs import random_codes
from zeropoint import api
from zeropoint.golden.lstm import SIGMOID_TABLE
from zeropoint.regress.model_files.choices import Choices
from zeropoint.regress.model_files.steps import INT8, Node, Value
from zeropoint.regress.model_files.tflite.writer import write
from zeropoint.runtimes.oracles import run_runtime


def lstm(steps=3, units=5, batch=1, cell_scale=2.0**-12, seed=0, peepholes=False, **options):
    random, depth = np.random.default_rng(seed), 6

    def weights(columns):
        data = random.integers(-127, 128, (units, columns), INT8)
        return Value("w", data.shape, INT8, random.uniform(0.002, 0.012), data=data)

    def bias():
        data = random.integers(-9000, 9000, units, np.int32)
        return Value("b", data.shape, data.dtype, 1e-4, data=data)

    outer = (steps, batch) if options.get("timeMajor") else (batch, steps)
    x = Value("x", (*outer, depth), INT8, random.uniform(0.01, 0.02), -11)
    y = Value("y", (*outer, units), INT8, random.uniform(0.002, 0.008), -6)
    state = {"isVariable": True}
    hidden = Value("hidden", (batch, units), INT8, y.scale, y.zero_point, fields=state)
    cell = Value("cell", (batch, units), np.dtype(np.int16), cell_scale, fields=state)
    inputs = [x, *(weights(n) for n in (depth, units) for _ in range(4))]
    inputs += [weights(1) if peepholes else None, None, None, *(bias() for _ in range(4))]
    inputs += [None, None, hidden, cell, *[None] * 4]
    options = {"fusedActivationFunction": 4, "cellClip": 1.7} | options
    table = "UnidirectionalSequenceLSTMOptions"
    node = Node("UNIDIRECTIONAL_SEQUENCE_LSTM", inputs, [y], options, table)
    return write([node], [x], [y], 3, Choices("usual"))


def runtime_answers(source, inferences):
    answers = run_runtime("tflite-micro", source, [[x] for x in inferences], shows=False)
    return np.concatenate([answer.outputs[0] for answer in answers])


def test_the_sigmoid_table_is_tflites():
    assert SIGMOID_TABLE[[0, 1, 4, 24, 100, 254, 255]].tolist() == [
        *(32768, 33451, 35493, 47911, 64536, 65534, 65535)
    ]


@pytest.mark.parametrize("seed", range(6))
def test_golden_equals_the_runtime_on_many_steps(seed):
    """So many that an error of one in a few of the 16-bit products would show."""
    scale, time_major = 2.0 ** (-15, -13, -12, -11, -9, -12)[seed], seed == 5
    source = lstm(30, 24, 100, scale, seed, timeMajor=time_major, cellClip=1.7 * (seed % 2))
    model = api.load_model(source)
    x = random_codes(model.graph.inputs[0].shape, seed=seed)
    expected = runtime_answers(source, [x])
    assert len(np.unique(expected)) > 100
    np.testing.assert_array_equal(api.run_golden(model, x).outputs[0], expected)


@pytest.mark.parametrize("config", ["base", "small"])
def test_the_rtl_gives_the_runtimes_sequence_from_a_stored_program(cli, config):
    Path("m.tflite").write_bytes(lstm())
    np.save("x.npy", x := random_codes((4, 3, 6)))
    cli("compile", "m.tflite", "--config", config, "-o", "m.zpx")
    result = cli("sim", "m.zpx", "--input", "x.npy", "--output", "y.npy", "--against-runtime")
    assert result.status == 0
    np.testing.assert_array_equal(np.load("y.npy"), runtime_answers(lstm(), x[:, None]))


def test_check_gives_the_hosts_share_and_promises_only_tflite_micros_bits(cli):
    Path("m.tflite").write_bytes(lstm())
    report = cli("check", "m.tflite", "--json").json
    assert (report["exact"], report["state_bytes"]) == (True, 5 + 10)
    assert (report["host_macs"], report["macs"]) == (3 * 5 * 3, 3 * 5 * (3 + 4 * 6 + 4 * 5))
    assert not cli("check", "m.tflite", "--match", "litert", "--json").json["exact"]


@pytest.mark.parametrize(
    ("form", "phrase"),
    [
        ({"peepholes": True}, "peepholes"),
        ({"fusedActivationFunction": 1}, "not tanh"),
        ({"cell_scale": 0.0003}, "power of two"),
        ({"diagonalRecurrentTensors": True}, "DiagonalRecurrentTensors"),
        ({"steps": 2001}, "2,001 time steps"),
    ],
)
def test_another_form_is_refused_by_name(cli, form, phrase):
    Path("m.tflite").write_bytes(lstm(**form))
    cli("golden", "m.tflite").assert_refused("UNIDIRECTIONAL_SEQUENCE_LSTM", phrase)


@pytest.mark.ci
def test_the_c_driver_gives_the_runtimes_sequence_and_again_after_a_reset(firmware):
    sources = [lstm(4, 7, 2, 2.0**exponent) for exponent in (-15, -12, -9)]
    programs, x = (
        [api.compile_model(api.load_model(s)) for s in sources],
        random_codes((9, 2, 4, 6)),
    )
    rounds = ["infer"] * 9
    steps = [step for n in range(3) for step in (f"load {n}", *rounds, "reset", *rounds)]
    run = firmware(programs, steps, [*x] * 6)
    assert set(run.statuses) == {OK}
    assert run.outputs == b"".join(2 * runtime_answers(source, x).tobytes() for source in sources)


@pytest.mark.ci
def test_a_real_model_gives_its_runtimes_outputs(corpus):
    x, y = (np.load(corpus / f"wanted/mnist_lstm.{n}.npy") for n in ("input", "expected"))
    result = api.simulate(api.compile_model(api.load_model(corpus / "wanted/mnist_lstm.tflite")), x)
    assert result.ok
    np.testing.assert_array_equal(result.outputs[0], y)

"""`golden --errors`, on cases that were worked out apart from the code."""

import math
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest

from support.graphs import chain, constant, dense, random_codes, tensor
from zeropoint.formats.tflite.writer import write_tflite
from zeropoint.golden.error_report import ErrorReport
from zeropoint.golden.network import infer
from zeropoint.model import operators as ops
from zeropoint.model.match import Match
from zeropoint.regress.generator import Style, random_network
from zeropoint.sim import demo


def errors_of(cli, operator, values, *flags):
    Path("m.tflite").write_bytes(write_tflite(chain(operator)))
    np.save("x.npy", values)
    return cli("golden", "m.tflite", "--input", "x.npy", "--match", "exact", "--errors", *flags)


def test_grid_and_saturation_errors_are_told_apart(cli):
    # The input's codes are 2, 2, 127 and -128. Three times these, in steps of 4 quarters: 1.5, 1.5,
    # 95.25 and -96, which the zero point 100 brings to 102, 102, 127 and 4.
    operator = dense(tensor((1, 1), 0.25), constant([[3]]), 1.0, 100)
    reals = np.array([[0.625], [0.375], [33.75], [-32.1]], np.float32)
    given, layer = errors_of(cli, operator, reals, "--json").json["errors"]
    assert (given["op"], given["saturated"], given["headroom_bits"]) == ("input", 0.25, None)
    assert given["grid_error"]["largest"] == 0.125
    assert given["grid_error"]["rms"] == pytest.approx(math.sqrt((2 * 0.125**2 + 0.1**2) / 4), 1e-4)
    assert given["saturation_error"] == {"rms": 1, "largest": 2, "rms_steps": 4, "largest_steps": 8}
    assert (layer["saturated"], layer["saturated_below"]) == (0.25, 0)
    assert (layer["grid_error"]["largest"], layer["saturation_error"]["largest"]) == (0.5, 68.25)
    # -384 takes 10 bits with its sign.
    assert (layer["headroom_bits"], layer["worst_headroom_bits"]) == (22, 22)


def test_a_relu_is_no_saturation_and_codes_have_no_error(cli):
    operator = dense(tensor((1, 1)), constant([[100]]), 1.0, -128, activation=ops.RELU)
    given, layer = errors_of(cli, operator, np.array([[-5], [1]], np.int8), "--json").json["errors"]
    assert given["grid_error"] is None
    assert (layer["saturated"], layer["grid_error"]["largest"]) == (0, 0)
    assert (layer["headroom_bits"], layer["worst_headroom_bits"]) == (22, 17)


def test_a_sum_that_can_wrap_has_negative_headroom(cli):
    operator = dense(tensor((1, 1)), constant([[1]]), bias=constant([2**31 - 1], 1.0, 0, np.int32))
    _, layer = errors_of(cli, operator, np.array([[0]], np.int8), "--json").json["errors"]
    assert (layer["headroom_bits"], layer["worst_headroom_bits"]) == (0, -1)


@pytest.mark.parametrize("seed", range(30))
def test_exact_rounding_is_within_half_a_step_in_every_operator(seed):
    network = random_network(seed, Style(("tflite", "onnx")[seed % 2], np.int8), range(2, 6))
    report = ErrorReport(network.graph)
    report.add(infer(network.graph, network.inputs, Match.EXACT))
    largest = [row.grid_error.largest_steps for row in report.rows() if row.grid_error]
    assert max(largest) <= 0.5 + 1e-6


def test_the_table_and_both_plots(cli):
    np.save("x.npy", random_codes((2, 28, 28, 1)))
    result = cli("golden", demo.MODEL, "--input", "x.npy", "--errors", "--plot", "errors.svg")
    assert result.status == 0
    for word in "grid RMS", "saturation RMS", "saturated", "headroom", "####":
        assert word in result.out
    texts = [each.text for each in ElementTree.parse("errors.svg").iter()]
    assert {"0 CONV_2D", "grid", "saturation", "Accumulator headroom, in bits"} <= set(texts)
    cli("golden", demo.MODEL, "--plot", "errors.png").assert_refused("errors.png", ".svg")


def test_a_name_stays_text_in_the_plot(cli):
    operator = dense(tensor((1, 1), name="<script>&\x01"), constant([[1]]))
    errors_of(cli, operator, np.ones((1, 1), np.float32), "--plot", "errors.svg")
    assert "<script>&\\x01" in [each.text for each in ElementTree.parse("errors.svg").iter()]

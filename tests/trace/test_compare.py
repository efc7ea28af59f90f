"""`compare` on traces that `sim` wrote."""

import re
from pathlib import Path

import numpy as np
import pytest

from support.graphs import random_codes
from zeropoint.sim import demo

VALUES = 2 * (3 * (28 * 28 * 8 + 14 * 14 * 16 + 10) + 14 * 14 * 8 + 7 * 7 * 16 + 10)


@pytest.fixture
def traced(cli):
    np.save("x.npy", random_codes((2, 28, 28, 1)))

    def simulate(name="t.vcd", *flags):
        assert cli("sim", demo.MODEL, "--input", "x.npy", "--trace", name, *flags).status == 0
        return Path(name)

    return simulate


def compare(cli, trace, inputs="x.npy"):
    return cli("compare", trace, "--model", demo.MODEL, "--input", inputs, "--json")


@pytest.mark.parametrize(
    "flags",
    [
        ("t.vcd",),
        ("t.vcd", "--stalls", 0.3),
        ("t.vcd", "--harness", "cocotb"),
        pytest.param(("t.fst",), marks=pytest.mark.ci),
    ],
    ids=str,
)
def test_a_trace_passes_with_every_value_compared(cli, traced, flags):
    result = compare(cli, traced(*flags))
    assert (result.status, result.json["compared"], result.json["expected"]) == (0, VALUES, VALUES)


def test_another_input_fails_at_the_first_accumulator_that_it_reaches(cli, traced):
    trace, other = traced(), np.load("x.npy")
    other[1, 10, 12, 0] ^= 0x40
    np.save("other.npy", other)
    result = compare(cli, trace, "other.npy")
    mismatch = result.json["first_mismatch"]
    assert result.status == 1
    assert (mismatch["inference"], mismatch["layer_index"], mismatch["stage"]) == (1, 0, "acc")
    assert mismatch["index"] == [0, 8, 10, 0]  # the kernel is 5x5


@pytest.mark.parametrize(("bit", "cause"), [("flipped", "differs from golden"), ("x", "X or Z")])
def test_one_changed_value_is_found_at_its_cycle(cli, traced, bit, cause):
    trace = traced()
    text = trace.read_text()
    code = re.search(r"\$var wire +\d+ (\S+) probe_relu_data", text)[1]
    change = list(re.finditer(rf"^b([01]*1[01]*) {re.escape(code)}$", text, re.MULTILINE))[100]
    last = change.end(1) - 1
    trace.write_text(
        text[:last] + (bit if bit == "x" else "10"[int(text[last])]) + text[last + 1 :]
    )
    written_at = int(re.findall(r"^#(\d+)", text[: change.start()], re.MULTILINE)[-1])
    mismatch = compare(cli, trace).json["first_mismatch"]
    assert (mismatch["stage"], mismatch["cycle"]) == ("relu", written_at // 10 + 1)
    assert cause in mismatch["cause"]


def test_too_few_too_many_and_no_beats_each_fail(cli, traced):
    trace = traced()
    np.save("one.npy", np.load("x.npy")[:1])
    assert "too many" in compare(cli, trace, "one.npy").json["first_mismatch"]["cause"]
    text = trace.read_text()
    trace.write_text(text[: text.index("\n#", len(text) // 2) + 1])
    report = compare(cli, trace).json
    assert "too few" in report["first_mismatch"]["cause"]
    assert 0 < report["compared"] < report["expected"]
    trace.write_text(text[: text.index("\n#100\n") + 1])
    assert "no beats" in compare(cli, trace).json["first_mismatch"]["cause"]


def test_files_that_are_no_trace_of_this_core_are_refused(cli, traced):
    trace = traced()
    cli("compare", trace, "--model", demo.MODEL, "--config", "small").assert_refused(
        "t.vcd", "--config"
    )
    text = trace.read_text()
    trace.write_text(text.replace("probe_pool_data", "other"))
    compare(cli, trace).assert_refused("t.vcd", "probe_pool_data")
    for content in (text[:300], "a,b\n1,2\n"):
        trace.write_text(content)
        result = compare(cli, trace)
        result.assert_refused("t.vcd")
        assert not result.json["ok"]

"""`compare` on traces that `sim` wrote."""

import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import pywellen

from support.graphs import random_codes
from zeropoint.compiler.emit import runs
from zeropoint.model.layers import STAGES
from zeropoint.sim import demo
from zeropoint.trace.readers import vcd_pieces

VALUES = 2 * (3 * (28 * 28 * 8 + 14 * 14 * 16 + 10) + 14 * 14 * 8 + 7 * 7 * 16 + 10)


@pytest.fixture
def traced(cli):
    np.save("x.npy", random_codes((2, 28, 28, 1)))

    def simulate(name="t.vcd", *flags):
        assert cli("sim", demo.MODEL, "--input", "x.npy", "--trace", name, *flags).status == 0
        return Path(name)

    return simulate


def compare(cli, trace, inputs="x.npy", *flags):
    return cli("compare", trace, "--model", demo.MODEL, "--input", inputs, "--json", *flags)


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


@pytest.mark.ci
@pytest.mark.parametrize("stalls", [0, 0.3])
@pytest.mark.parametrize("trace", ["t.vcd", "t.fst"])
@pytest.mark.parametrize("name", ["digits_int8", "resnet8"])
def test_real_models_pass_and_fail_against_another_input(cli, corpus, name, trace, stalls):
    model, inputs = (
        corpus / "models" / f"{name}.tflite",
        np.load(corpus / "vectors" / f"{name}.input.npy"),
    )
    np.save("x.npy", inputs[:1])
    np.save("other.npy", inputs[1:2])
    run = cli("sim", model, "--input", "x.npy", "--stalls", stalls, "--trace", trace, "--json").json
    right, wrong = (
        cli("compare", trace, "--model", model, "--input", x, "--json").json
        for x in ("x.npy", "other.npy")
    )
    assert (right["ok"], right["compared"], right["expected"]) == (True, *[run["compared"]] * 2)
    found = wrong["first_mismatch"]
    assert (found["layer_index"], found["stage"], wrong["hints"]) == (0, "acc", [])


def test_the_save_file_groups_every_signal_and_never_replaces_the_users(cli, traced):
    trace = traced()
    saved = Path("t.gtkw").read_text().splitlines()
    names = re.findall(r"\$var wire +\d+ \S+ (\w+)", trace.read_text())
    assert sorted(re.findall(r"zeropoint_core\.(\w+)", "\n".join(saved))) == sorted(names)
    group = saved[saved.index("-relu") :][:6]
    assert {"zeropoint_core.probe_relu_valid", "zeropoint_core.probe_relu_data[31:0]"} < set(group)
    Path("t.gtkw").write_text("mine")
    traced()
    assert Path("t.gtkw").read_text() == "mine"


def rescoped(text, *paths):
    """The same dump, with the core's signals under each of these paths."""
    head, ports, rest = re.match(
        r"(.*?) *\$scope.*?\n(.*?) *\$upscope \$end\n(.*)", text, re.DOTALL
    ).groups()
    for path in paths:
        parts = path.split(".")
        head += "".join(f"$scope module {part} $end\n" for part in parts)
        head += ports + "$upscope $end\n" * len(parts)
    return head + rest


def test_the_core_is_found_at_any_depth_and_one_of_two_is_asked_for(cli, traced):
    trace = traced()
    text = rescoped(trace.read_text(), "tb.soc.cluster[0].npu")
    trace.write_text(text)
    assert compare(cli, trace).json["notes"] == ["the core is tb.soc.cluster[0].npu"]
    ports = re.findall(r"\$var wire +(\d+) \S+ (probe_\w+_(?:valid|data))", text)
    idle = "".join(
        f"$var wire {width} ~~{n} {name} $end\n" for n, (width, name) in enumerate(ports)
    )
    trace.write_text(
        text.replace(
            "$enddefinitions", f"$scope module spare $end\n{idle}$upscope $end\n$enddefinitions"
        )
    )
    compare(cli, trace).assert_refused("2 cores", "spare", "--scope")
    assert compare(cli, trace, "x.npy", "--scope", "npu").status == 0
    assert "no beats" in compare(cli, trace, "x.npy", "--scope", "spare").out
    inside = f"$scope module npu $end\n$scope module pipeline $end\n{idle}$upscope $end\n"
    trace.write_text(text.replace("$scope module npu $end\n", inside))
    assert compare(cli, trace).json["notes"] == ["the core is tb.soc.cluster[0].npu"]


def test_an_address_that_changes_while_its_channel_stalls_fails_at_that_cycle(cli, traced):
    trace = traced("t.vcd", "--stalls", 0.5)
    text = trace.read_text()
    valid, ready, address = (
        re.search(rf"\$var wire +\d+ (\S+) m_axi_ar{name} ", text)[1]
        for name in ("valid", "ready", "addr")
    )
    levels = {}
    for line in text.splitlines():
        levels[line[1:]] = line[:1]
        if re.fullmatch(r"#\d\d+5", line) and (levels[valid], levels[ready]) == ("1", "0"):
            break
    trace.write_text(text.replace(f"\n{line}\n", f"\n{line}\nb1 {address}\n"))
    found = compare(cli, trace).json["first_mismatch"]
    assert "m_axi_araddr changed while stalled" in found["cause"]
    assert found["cycle"] == int(line[1:]) // 10 + 1


def test_the_result_does_not_depend_on_how_the_file_is_cut_into_batches(cli, traced, monkeypatch):
    trace, x = traced(), np.load("x.npy")
    for name, inputs in {"other": [x[0], ~x[1]], "fewer": x[:1], "more": [*x, x[0]]}.items():
        np.save(name, inputs)

    def reports():
        results = [
            compare(cli, trace, f"{name}.npy", "--html", f"{name}.html")
            for name in ("x", "other", "fewer", "more")
        ]
        return [result.json for result in results], Path("other.html").read_text()

    whole = reports()
    assert [(r["ok"], r["compared"] / VALUES, r["expected"] / VALUES) for r in whole[0]] == [
        (True, 1, 1), (False, 1, 1), (False, 0.5, 0.5), (False, 1, 1.5),
    ]  # fmt: skip
    monkeypatch.setattr(vcd_pieces, "PIECE_BYTES", 40_000)
    assert reports() == whole


def capture(trace, cycles, stages):
    """What a logic analyser on the probe's ports would export for these cycles."""
    signals = {v.name: v for v in pywellen.Waveform(str(trace)).all_vars()}
    ports = [signals[f"probe_{stage}_{part}"] for stage in stages for part in ("valid", "data")]
    titles = [f"soc_i/npu_0_{v.name}" + f"[{v.bitwidth - 1}:0]" * (v.bitwidth > 1) for v in ports]
    rows = [["Sample in Buffer", "Sample in Window", "TRIGGER", *titles]]
    values = [port.signal for port in ports]
    rows += [
        [str(n), str(n), "0", *(f"{signal.value_at(10 * cycle + 4):x}" for signal in values)]
        for n, cycle in enumerate(cycles)
    ]
    return [",".join(row) + "\n" for row in rows]


@pytest.mark.parametrize(("start", "stages"), [(3000, STAGES), (7500, STAGES), (13_000, ["pool"])])
def test_a_logic_analysers_window_of_the_core_is_aligned_on_request(cli, traced, start, stages):
    rows, flags = capture(traced(), range(start, start + 2048), stages), ("x.npy", "--radix", "hex")
    Path("ila.csv").write_text("".join(rows))
    assert compare(cli, "ila.csv", *flags).status == 1
    report = compare(cli, "ila.csv", *flags, "--align").json
    assert (report["ok"], report["expected"]) == (True, VALUES)
    assert 400 < report["compared"] < VALUES // 4
    row = next(n for n in range(1500, 2048) if rows[n].split(",")[-2] == "1")
    rows[row] = rows[row].rpartition(",")[0] + ",12345678\n"
    Path("ila.csv").write_text("".join(rows))
    found = compare(cli, "ila.csv", *flags, "--align").json["first_mismatch"]
    assert (found["cycle"], found["line"], found["stage"]) == (row - 1, row + 1, "pool")


def test_sim_itself_gives_the_hint(cli, monkeypatch):
    correct = runs.run_task
    monkeypatch.setattr(runs, "run_task", lambda own, *rest: correct(replace(own, fill=0), *rest))
    report = cli("sim", demo.MODEL, "--json").json
    assert "padding with 0" in report["hints"][0]
    assert report["first_mismatch"]["accumulator"] == report["first_mismatch"]["expected"]


@pytest.mark.ci
def test_the_benchmark_measures_a_trace_of_the_size_asked_for(cli):
    measured = cli("bench", demo.MODEL, "--trace-mb", 2, "--json").json["compare"]
    assert 2e6 <= measured["trace_bytes"] < 4e6
    assert (measured["values"] % (VALUES // 2), len(measured["runs"])) == (0, 4)

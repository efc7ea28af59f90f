"""`compare --expected`: choosing signals, lanes, alignment, and what it prints."""

import re
from functools import partial
from pathlib import Path

import numpy as np
import pytest

from support import traces
from support.graphs import random_codes
from support.traces import Sample, beat_cycles, save, stream, words_of
from zeropoint import api
from zeropoint.trace import handshake
from zeropoint.trace.readers import vcd_pieces, waveform

TENSOR = random_codes((1, 6, 7, 6))


@pytest.fixture
def compare(cli):
    def run(samples, *flags, tensor=TENSOR, width=8, write=traces.vcd):
        np.save("y.npy", tensor)
        return cli("compare", save("t", write(samples, width)), "--expected", "y.npy", *flags)

    return run


def test_a_failure_is_printed_with_its_place_and_values(compare):
    samples = stream([1, 2, 0xFD, 4], stalls=0)
    assert compare(samples, tensor=np.int8([1, 2, 3, 4])).out.splitlines()[:8] == [
        "FAIL: the value differs from golden",
        "  cycle     2, at 25 ns",
        "  element   [2]",
        "  expected  3",
        "  actual    -3",
        "  hint      no known mistake explains every difference",
        "  pattern   1 of 4 values differs; element 2; off by -6",
        "  note      the data is tb.dut.out_data",
    ]


def test_signals_are_found_by_the_end_of_their_path_and_wrong_names_get_suggestions(compare):
    samples = stream(words_of(TENSOR))
    flags = ["--data", "dut.out_data[7:0]", "--valid", "/tb/dut/out_valid", "--ready", "OUT_READY"]
    assert compare(samples, *flags, "--clock", "clk").status == 0
    compare(samples, "--data", "out_dta").assert_refused('did you mean "tb.dut.out_data"')
    compare(samples, "--valid", "out_data").assert_refused("8 bits", "--valid")
    compare(samples, "--lanes", 3).assert_refused("not 3 lanes")


def test_valid_and_ready_can_be_inverted_or_left_out(compare):
    words = words_of(TENSOR)
    inverted = [Sample(1 - s.valid, s.ready, s.data) for s in stream(words)]
    assert compare(inverted, "--valid", "!out_valid").status == 0
    assert (
        compare([Sample(0, 0, w) for w in words], "--valid", "none", "--ready", "none").status == 0
    )


def test_cycles_in_reset_are_no_beats(cli):
    np.save("y.npy", np.int8([5, -6]))
    trace = save("t.csv", "rst_n,q\n0,0\n0,-9\n1,5\n1,-6\n")
    assert cli("compare", trace, "--expected", "y.npy").status == 0
    assert cli("compare", trace, "--expected", "y.npy", "--reset", "none").status == 1


@pytest.mark.parametrize(
    ("dtype", "lane", "lanes"),
    [("i1", "i1", 12), ("u1", "u1", 2), ("i4", "i4", 4), ("i1", "i4", 1), ("i8", "i2", 3)],
)
def test_wide_words_are_split_into_lanes(compare, dtype, lane, lanes):
    tensor = TENSOR.astype(dtype)
    samples, width = stream(words_of(tensor.astype(lane), lanes)), 8 * lanes * int(lane[1])
    for flags in ((), ("--lanes", lanes)):
        result = compare(samples, *flags, tensor=tensor, width=width)
        assert result.out.startswith("PASS: 252 of 252")


@pytest.mark.parametrize(("row", "lanes"), [(252, 8), (6, 4)])
def test_the_spare_lanes_of_a_tensor_or_a_pixel_are_not_compared(compare, row, lanes):
    padded = np.pad(TENSOR.reshape(-1, row), ((0, 0), (0, -row % lanes)), constant_values=99)
    assert compare(stream(words_of(padded, lanes)), width=8 * lanes).status == 0
    padded[-1, row - 1] ^= 1
    report = compare(stream(words_of(padded, lanes)), "--json", width=8 * lanes).json
    assert report["first_mismatch"]["index"] == [0, 5, 6, 5]


@pytest.mark.parametrize("lanes", [1, 4])
def test_a_capture_from_inside_the_tensor_is_aligned_only_on_request(compare, lanes):
    words, form = words_of(TENSOR, lanes)[10:50], {"width": 8 * lanes, "write": traces.ila}
    refused = compare(stream(words), "--json", **form)
    assert refused.status == 1
    assert "--align" in refused.json["hints"][0]
    result = compare(stream(words), "--align", **form)
    assert result.out.startswith(f"PASS: {40 * lanes} of 252")

    words[0] ^= 4
    samples = stream(words)
    found = compare(samples, "--align", "--json", **form).json["first_mismatch"]
    assert found["cycle"] == beat_cycles(samples)[0]
    assert np.ravel_multi_index(found["index"], TENSOR.shape) == 10 * lanes


def test_without_a_valid_the_idle_cycles_around_a_tensor_are_left_out_on_request(compare):
    words, flags = words_of(TENSOR), ("--valid", "none", "--json")

    def report(frames, *more):
        return compare([Sample(0, 1, word) for word in frames], *flags, *more).json

    padded = [None, None, 0, *words, *[0] * 400]
    assert "shifted by 3 values" in report(padded)["hints"][0]
    assert (report(padded, "--align")["ok"], report(padded, "--align")["compared"]) == (True, 252)
    padded[3] ^= 1
    assert report(padded, "--align")["first_mismatch"]["cycle"] == 3
    second_is_wrong = [*words, *words[:9], words[9] ^ 1, *words[10:]]
    assert report(second_is_wrong, "--align")["first_mismatch"]["cycle"] == 261


def test_an_aligned_capture_may_run_into_the_next_frame(compare):
    words = words_of(TENSOR)
    assert compare(stream(words[200:] + words[:90]), "--align").out.startswith("PASS: 142 of 252")
    assert compare(stream(words[200:] + words[5:30]), "--align").status == 1


@pytest.mark.parametrize(
    "words", [words_of(random_codes(60, seed=1)), words_of(TENSOR)[100:102], [0x80] * 20]
)
def test_a_capture_that_fits_nowhere_or_anywhere_is_not_aligned(compare, words):
    tensor = TENSOR.copy()
    tensor[0, 0] = -128
    result = compare(stream(words), "--align", tensor=tensor)
    assert (result.status, "could not be aligned" in result.out) == (1, True)


@pytest.mark.parametrize("form", [{}, {"split": True}, {"clocked": False}], ids=str)
@pytest.mark.parametrize("processes", [0, 2])
def test_the_result_does_not_depend_on_how_the_file_is_cut(compare, monkeypatch, form, processes):
    samples, write = stream(words_of(TENSOR)), partial(traces.vcd, **form)
    stalled = next(n for n in range(300, 400) if samples[n].valid > samples[n].ready)
    faulty = traces.changed(samples, stalled, data=0)
    whole = [compare(one, "--json", write=write).json for one in (samples, faulty)]
    monkeypatch.setattr(waveform, "BATCH", 3)
    monkeypatch.setattr(handshake, "SPAN", 7)
    monkeypatch.setattr(vcd_pieces, "PIECE_BYTES", 1)
    monkeypatch.setattr(vcd_pieces, "count_processes", lambda _: processes)
    assert [compare(one, "--json", write=write).json for one in (samples, faulty)] == whole
    assert [report["ok"] for report in whole] == [True, False]


def test_an_uneven_clock_and_a_time_that_is_written_twice_are_read_right(compare, monkeypatch):
    def write(samples, width):
        text = traces.vcd(samples, width)
        clock = re.search(r"(\S+) clk", text)[1]
        text = re.sub(r"#(\d+)", lambda time: f"#{int(time[1]) ** 2}", text)
        return re.sub(rf"(#\d+\n)([^#]*)(1{re.escape(clock)}\n)", r"\1\2\1\3", text)

    monkeypatch.setattr(vcd_pieces, "PIECE_BYTES", 1)
    monkeypatch.setattr(vcd_pieces, "count_processes", lambda _: 0)
    words = words_of(TENSOR)
    assert compare(stream(words), write=write).status == 0
    samples = stream([*words[:-1], words[-1] ^ 1])
    found, cycle = (
        compare(samples, "--json", write=write).json["first_mismatch"],
        beat_cycles(samples)[-1],
    )
    assert (found["cycle"], found["time_ns"]) == (cycle, (10 * cycle + 5) ** 2)


@pytest.mark.parametrize("processes", [0, 2])
@pytest.mark.parametrize(
    ("damage", "phrase"), [("#7", "time goes back"), ("b2q ?", "cannot be read")]
)
def test_a_damaged_waveform_is_refused(compare, monkeypatch, processes, damage, phrase):
    def write(samples, width):
        return traces.vcd(samples, width).replace("#3000\n", f"#3000\n{damage}\n")

    monkeypatch.setattr(vcd_pieces, "PIECE_BYTES", 1)
    monkeypatch.setattr(vcd_pieces, "count_processes", lambda _: processes)
    compare(stream(words_of(TENSOR)), write=write).assert_refused("t: ", phrase)


def test_bad_tensors_and_flags_are_refused(cli, compare):
    samples = stream([1, 2])
    compare(samples, tensor=np.float32([1, 2])).assert_refused("y.npy", "float32")
    compare(samples, tensor=np.int8([])).assert_refused("y.npy", "no values")
    compare(samples, "--input", "y.npy").assert_refused("--input needs --model")
    cli("compare", "t").assert_refused("--model", "--expected")
    cli("compare", "t", "--expected", "t").assert_refused("not a .npy")
    before = Path("t").read_text()
    for own in ("t", "y.npy"):
        compare(samples, "--html", own).assert_refused("also uses that file")
    assert Path("t").read_text() == before


def test_the_api_takes_an_array(tmp_path):
    trace = save(tmp_path / "t.vcd", traces.vcd(stream(words_of(TENSOR))))
    verdict = api.compare_stream(trace, TENSOR)
    assert (verdict.ok, verdict.compared) == (True, 252)
    assert not api.compare_stream(trace, -TENSOR).ok

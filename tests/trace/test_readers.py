"""Each reader passes a right trace, finds one wrong value, and never passes on nothing."""

import re
from functools import partial
from pathlib import Path

import numpy as np
import pytest

from support import traces
from support.graphs import random_codes
from support.traces import beat_cycles, changed, save, stream, words_of

TENSOR = random_codes((1, 4, 5, 4))
WRONG = 37  # element [0, 1, 4, 1]
# For each: its file, writer and flags, and what its cycles count.
FORMATS = {
    "vcd": ("t.vcd", traces.vcd, (), "cycle"),
    "vcd without a clock": ("t.vcd", partial(traces.vcd, clocked=False), (), "cycle"),
    "vcd of single bits": ("t.vcd", partial(traces.vcd, split=True), (), "cycle"),
    "ila": ("t.csv", traces.ila, (), "cycle"),
    "ila without radixes": (
        "t.csv", partial(traces.ila, radix_row=False), ("--radix", "hex"), "cycle",
    ),
    "signaltap": ("t.csv", traces.signaltap, (), "cycle"),
    "litescope csv": ("t.csv", traces.litescope_csv, (), "cycle"),
    "litescope vcd": ("t.vcd", traces.litescope_vcd, (), "cycle"),
    "csv": ("t.csv", traces.table, ("--radix", "signed"), "cycle"),
    "display": ("t.log", traces.display, (), "cycle"),
    "writememh": ("t.hex", traces.writememh, (), "beat"),
    "modelsim": ("t.txt", traces.modelsim, (), "beat"),
    "bare": ("t.txt", traces.bare, ("--radix", "signed"), "beat"),
}  # fmt: skip
each_format = pytest.mark.parametrize("kind", FORMATS)
each_table = pytest.mark.parametrize("kind", ["ila", "signaltap", "csv"])


@pytest.fixture
def compare(cli):
    np.save("y.npy", TENSOR)

    def run(kind, samples, *more, width=8, edit=lambda text: text):
        name, write, flags, _ = FORMATS[kind]
        Path(name).write_bytes(edit(write(samples, width)).encode())
        return cli("compare", name, "--expected", "y.npy", "--json", *flags, *more)

    return run


def cycle_of(kind, samples, beat):
    return beat if FORMATS[kind][3] == "beat" else beat_cycles(samples)[beat]


def with_wrong_value(lanes=1):
    tensor = TENSOR.copy()
    tensor.ravel()[WRONG] ^= 0x11
    return stream(words_of(tensor, lanes))


def cause(result):
    assert result.status == 1, result.err
    return result.json["first_mismatch"]["cause"]


@each_format
@pytest.mark.parametrize("lanes", [1, 4])
def test_a_right_trace_passes_and_one_wrong_value_is_found_at_its_cycle(compare, kind, lanes):
    result = compare(kind, stream(words_of(TENSOR, lanes)), width=8 * lanes)
    assert (result.status, result.json["compared"], result.json["expected"]) == (0, 80, 80)
    samples = with_wrong_value(lanes)
    result = compare(kind, samples, width=8 * lanes)
    found, right = result.json["first_mismatch"], int(TENSOR.ravel()[WRONG])
    assert (result.status, found["cycle"]) == (1, cycle_of(kind, samples, WRONG // lanes))
    assert (found["index"], found["expected"], found["got"]) == ([0, 1, 4, 1], right, right ^ 0x11)
    assert result.json["hints"] == []


@each_format
def test_x_in_a_beat_fails_and_x_between_beats_does_not(compare, kind):
    words = words_of(TENSOR)
    idle = [s if s.valid else traces.Sample(0, s.ready, None) for s in stream(words)]
    assert compare(kind, idle).status == 0
    samples = stream([*words[:WRONG], None, *words[WRONG + 1 :]])
    result = compare(kind, samples)
    assert "X or Z" in cause(result)
    assert result.json["first_mismatch"]["cycle"] == cycle_of(kind, samples, WRONG)


@each_format
def test_too_few_too_many_and_no_beats_each_say_so(compare, kind):
    words = words_of(TENSOR)
    short = compare(kind, stream(words[:-1]))
    assert "too few" in cause(short)
    assert (short.json["compared"], short.json["expected"]) == (79, 80)
    assert "too many" in cause(compare(kind, stream([*words, 0x9A])))
    empty = compare(kind, [traces.Sample(0, 1, 0xFE), traces.Sample(0, 0, 0xFD)] * 2)
    assert empty.status in (1, 2)
    assert ("is empty" if kind == "bare" else "no beats") in empty.out


@each_format
def test_no_cut_passes(compare, kind):
    samples = stream(words_of(TENSOR))[:-2]
    size = len(FORMATS[kind][1](samples).removesuffix("tb.v:40: $finish called\n"))
    for end in [*range(1, size - 20, size // 40), *range(size - 20, size - 12)]:
        result = compare(kind, samples, edit=lambda text, end=end: text[:end])
        assert result.status in (1, 2), end
        if end > size * 0.75:
            assert "cut off" in result.out, end


def test_a_vcd_that_is_cut_after_its_last_beat_fails(compare):
    samples = [*stream(words_of(TENSOR)), traces.Sample(0, 1, 0xAB), traces.Sample(0, 1, 0xAB)]
    result = compare("vcd", samples, edit=lambda text: text[: text.rindex("b10101011") + 4])
    assert "cut off" in cause(result)


@pytest.mark.parametrize("kind", [kind for kind in FORMATS if FORMATS[kind][3] != "beat"])
@pytest.mark.parametrize(
    ("fields", "words"), [({"data": 0}, "changed while stalled"), ({"valid": 0}, "dropped while")]
)
def test_a_stalled_stream_must_hold_still(compare, kind, fields, words):
    samples = stream(words_of(TENSOR))
    cycle = next(
        n
        for n in range(20, 200)
        if samples[n - 1] == samples[n] and samples[n].valid > samples[n].ready
    )
    result = compare(kind, changed(samples, cycle, **fields))
    assert words in cause(result)
    assert result.json["first_mismatch"]["cycle"] == cycle


@each_table
@pytest.mark.parametrize(
    "edit",
    [
        lambda text: "\ufeff" + text.replace("\n", "\r\n"),
        lambda text: text.replace(",", ";"),
        lambda text: "Capture of layer 3,,,\n,,,\n" + text.replace("\n", "\n,,,\n", 9) + ",,,\n",
        str.upper,
        str.lower,
        lambda text: re.sub(r"[^,\n]+", lambda cell: f'"{cell[0].strip()}"', text),
        lambda text: "\ufeffRun 7;;\r\n\r\n" + text.upper().replace(",", ";").replace("\n", "\r\n"),
    ],
    ids=["bom", "semicolons", "title", "upper", "lower", "quotes", "all"],
)
def test_a_spreadsheet_changes_nothing(compare, kind, edit):
    clean, saved = (compare(kind, with_wrong_value(), edit=e).json for e in (str, edit))
    for report in (clean, saved):
        del report["notes"], report["first_mismatch"]["line"]
    assert saved == clean


@pytest.mark.parametrize(
    "text",
    [
        "cycle,valid,data\n7.0,0.0,9.0\n8.0,1.0,-85.0\n9.0,1.0,3.0\n",
        "cycle,valid,data\n7,0,9\n8,1.0E+00,-8.5E+01\n9,1,3.000000000000000000e+00\n",
        'cycle,valid,data,remark\n7,0,9,idle\n8,1,="-85",first\n9,1,3,last\n',
        "Data:\ntime unit: ns, u|valid, u|q,\n6, X, X,\n7, 1, -85,\n8, X, X,\n9, 1, 3,\n",
    ],
)
def test_other_spellings_and_gaps_are_read(cli, text):
    np.save("y.npy", np.int8([-85, 4]))
    report = cli("compare", save("t.csv", text), "--expected", "y.npy", "--json").json
    assert (report["first_mismatch"]["cycle"], report["first_mismatch"]["got"]) == (9, 3)


def test_a_number_that_a_spreadsheet_rewrote_is_refused(compare):
    samples = stream(words_of(TENSOR, 2), stalls=0)
    word = f",{samples[4].data:04x},"
    result = compare("ila", samples, width=16, edit=lambda text: text.replace(word, ",1.20E+04,"))
    result.assert_refused("t.csv, line 7", "1.20E+04", "spreadsheet")


@pytest.mark.parametrize(
    "text",
    [
        traces.ila(stream([0x10, 0x11]), radix_row=False),
        "10\n11\n",
        "data\n1a\n2b\n",
        "y=10\ny=11\n",
    ],
)
def test_an_unknown_radix_is_asked_for(cli, text):
    np.save("y.npy", np.int8([16, 17]))
    cli("compare", save("t.csv", text), "--expected", "y.npy").assert_refused("t.csv", "--radix")


@pytest.mark.parametrize(
    ("radix", "text"),
    [
        ("hex", "fd 1 10 7f"),
        ("signed", "-3, 1, 16, 127"),
        ("unsigned", "253\n1\n16\n127\n"),
        ("binary", "11111101\n00000001\n00010000\n01111111\n"),
        ("hex", "fffffffd\n00000001\n00000010\n0000007f\n"),
        ("hex", "7f1001fd\n"),
        ("hex", "8'hfd\n8'd1\n0x10\n8'b0111_1111\n"),
        ("signed", "# lane0 lane1\n-3 1\n16 127\n"),
        ("signed", "# -3\n# 1\n# 16\n# 127\n# ** Note: $finish\n"),
    ],
)
def test_each_radix_is_read(cli, radix, text):
    np.save("y.npy", np.int8([-3, 1, 16, 127]))
    result = cli("compare", save("t.txt", text), "--expected", "y.npy", "--radix", radix)
    assert (result.status, result.out[:12]) == (0, "PASS: 4 of 4"), result.err


def test_a_word_that_a_memory_dump_leaves_out_is_x(cli):
    np.save("y.npy", np.int8([-3, 1, 16, 127]))
    result = cli("compare", save("t.mem", "@3 7f\n@0 fd 01\n"), "--expected", "y.npy", "--json")
    assert "X or Z" in cause(result)
    assert result.json["first_mismatch"]["index"] == [2]


@pytest.mark.parametrize(
    ("content", "phrase"),
    [
        (b"", "empty"),
        (b"PK\x03\x04rest", "export it as CSV"),
        (b"\x93NUMPY\x01", "give the trace first"),
        (bytes(range(256)), "not VCD, FST, or text"),
        (b"no numbers here\n", "no values"),
        (b"cycle,valid,data\n0,1,\n1,1,\n", "line 2"),
        (b"cycle,data\n0,-5\nn/a,6\n2,7\n", "line 3"),
        (b"valid,data\n1,-5\n2,6\n", "line 3"),
        (b"#REF!,-2\n-3,4\n-5,6\n", "line 1"),
        (b"data\n-5\n1.000\n", "line 3"),
        (b"cycle,valid\n0,1\n1,1\n", "--data"),
        (b"valid,data\n1,0x5\n1\n1,0x6\n", "line 3"),
        (b"valid,data\n1,0x5\n1,0xg\n1,0x6\n", "line 3"),
    ],
)
def test_what_is_no_trace_is_refused(cli, content, phrase):
    np.save("y.npy", TENSOR)
    Path("t.csv").write_bytes(content)
    cli("compare", "t.csv", "--expected", "y.npy").assert_refused("t.csv", phrase)


def compare_log(cli, extra, place=2, *flags):
    np.save("y.npy", np.int8([1, 2, 3, 4]))
    lines = [f"cycle {n} data={n + 1}" for n in range(4)]
    lines.insert(place, extra)
    trace = save("t.log", "\n".join(lines) + "\n")
    return cli("compare", trace, "--expected", "y.npy", "--radix", "signed", "--json", *flags)


@pytest.mark.parametrize("line", ["cycle 3 data=99 err=1", "cycle 3 err=1 DATA = 99"])
def test_a_line_with_further_names_is_a_beat(cli, line):
    found = compare_log(cli, line).json["first_mismatch"]
    assert (found["line"], found["expected"], found["got"]) == (3, 3, 99)


@pytest.mark.parametrize("place", [0, 2, 4])
@pytest.mark.parametrize(
    "line", ["data=99", "cycle 3 data=9 data=9", "cycle 3 data=", "cycle 3 data: 99", "bad data x"]
)
def test_a_line_that_holds_the_data_in_another_form_is_refused(cli, line, place):
    compare_log(cli, line, place).assert_refused(f"t.log, line {place + 1}", '"data"')


@pytest.mark.parametrize(
    "line", ["cycle 3 in_data=99", "dumpfile data.vcd opened", "cycle 3 idle=1"]
)
def test_a_line_without_the_data_is_skipped(cli, line):
    assert compare_log(cli, line).status == 0


@pytest.mark.parametrize("kind", ["litescope csv", "litescope vcd"])
@pytest.mark.parametrize("flags", [(), ("--clock", "scope_clk")])
def test_litescopes_first_and_last_samples_count(compare, kind, flags):
    result = compare(kind, stream(words_of(TENSOR), stalls=0)[:-2], *flags)
    assert (result.status, result.json["compared"]) == (0, TENSOR.size)


def test_a_whole_vcd_of_an_unknown_dialect_is_not_called_cut_off(compare):
    result = compare("vcd", with_wrong_value(), edit=lambda text: text.replace("$upscope", "$up"))
    result.assert_refused("VCD header that cannot be read", "`up`")
    assert "cut off" not in result.err

"""Self-checking test files, and bad .mlir files, through the commands."""

import codecs
import random
import re
from pathlib import Path

import numpy as np
import pytest

TYPES = """\
!a = tensor<2x!quant.uniform<i8:f32, 0.25:-30>>
!b = tensor<2x!quant.uniform<i8:f32, 0.5:-20>>
"""
# 1 + 3 and 2 + 4, which are codes -12 and -8.
BODY = """\
func.func @sum() {
  %x = stablehlo.constant dense<[1.0, 2.0]> : tensor<2xf32>
  %y = stablehlo.constant dense<[3.0, 4.0]> : tensor<2xf32>
  %a = stablehlo.uniform_quantize %x : (tensor<2xf32>) -> !a
  %b = stablehlo.uniform_quantize %y : (tensor<2xf32>) -> !b
  %sum = stablehlo.add %a, %b : (!a, !b) -> !b
  %codes = stablehlo.bitcast_convert %sum : (!b) -> tensor<2xi8>
  %reals = stablehlo.uniform_dequantize %sum : (!b) -> tensor<2xf32>
  %wanted = stablehlo.constant dense<[4.0, 6.0]> : tensor<2xf32>
  check.expect_eq_const %codes, dense<[-12, -8]> : tensor<2xi8>
  func.return
}
"""
TEST = TYPES + BODY
CHECK = BODY.splitlines()[-3].strip()
PLAIN = """\
func.func @plain() {
  %x = stablehlo.constant dense<(1.0, 2.0)> : tensor<complex<f32>>
  check.expect_almost_eq_const %x, dense<(9.0, 9.0)> : tensor<complex<f32>>
  func.return
}
"""
FLOATS = "tensor<2xf32>"
TWO, LITERAL = f"({FLOATS}, {FLOATS})", f"dense<[4.0, 6.0]> : {FLOATS}"
both = pytest.mark.parametrize("command", ["golden", "sim"])


def run(cli, command, text, *flags):
    Path("test.mlir").write_bytes(text if isinstance(text, bytes) else text.encode())
    return cli(command, "test.mlir", *flags)


def parts(*texts):
    return "\n// -----\n".join(texts)


@both
def test_each_part_is_listed_with_its_line(cli, command):
    result = run(cli, command, parts(PLAIN, TEST, TEST.replace("-8]", "-7]")), "--json")
    assert (result.status, result.json["ok"]) == (1, False)
    listed = [(part["line"], part["name"], part["status"]) for part in result.json["parts"]]
    assert listed == [(1, "plain", "not run"), (10, "sum", "passed"), (26, "sum", "failed")]
    mismatch = result.json["first_mismatch"]
    assert (mismatch["index"], mismatch["expected"], mismatch["got"]) == ([1], -7, -8)
    assert "line 35" in mismatch["cause"]
    assert "FAIL: 1 not run, 1 passed, 1 failed" in cli(command, "test.mlir").out


def test_arithmetic_on_constants_runs_on_the_rtl(cli):
    report = run(cli, "sim", TEST, "--json", "--trace", "run.vcd", "--output", "y.npy").json
    assert [(layer["op"], layer["cycles"] > 0) for layer in report["layers"]] == [
        ("stablehlo.add", True)
    ]
    assert (report["ok"], report["match"], report["compared"]) == (True, "stablehlo", 8)
    assert np.load("y.npy").tolist() == [-12, -8]
    assert cli("compare", "run.vcd", "--model", "test.mlir").status == 0


def test_a_compiled_test_still_checks_itself(cli):
    run(cli, "compile", TEST.replace("-8]", "-7]"), "-o", "test.zpx")
    result = cli("sim", "test.zpx")
    assert result.status == 1
    assert "check.expect_eq_const on line 12 fails for 1 of 2 values" in result.out


@pytest.mark.parametrize(
    ("check", "passing", "failing"),
    [
        (f"check.expect_eq %reals, %wanted : {FLOATS}", "6.0", "6.000001"),
        (f"check.expect_almost_eq %reals, %wanted : {FLOATS}", "6.00009", "6.0002"),
        (f"check.expect_almost_eq %reals, %wanted, tolerance = 0.1 : {FLOATS}", "6.09", "6.2"),
        (
            f"check.expect_almost_eq_const %reals, dense<[4.0, 6.0]> : {FLOATS}",
            "6.00009",
            "0x7FC00000",
        ),
        (
            f"check.expect_almost_eq_const %reals,\n {LITERAL} {{tolerance = 0.5 : f64}}",
            "6.4",
            "6.6",
        ),
        (
            f"check.expect_almost_eq_const(%reals, dense<[4.0, 6.0]> : {FLOATS}) : {FLOATS}",
            "6.0",
            "6.1",
        ),
        (
            f'"check.expect_eq_const"(%reals) <{{value = {LITERAL}}}> : ({FLOATS}) -> ()',
            "6.0",
            "6.1",
        ),
        (
            f"check.expect_close %reals, %wanted, max_ulp_difference = 2 : {FLOATS}, {FLOATS}",
            "6.000001",
            "6.0000015",
        ),
        (
            f"%v = stablehlo.custom_call @check.eq(%wanted, %reals) : {TWO} -> tensor<i1>",
            "6.00009",
            "6.0002",
        ),
        (
            f"stablehlo.custom_call @check.expect_close(%reals, %wanted) : {TWO} -> ()",
            "6.0000015",
            "6.000002",
        ),
    ],
)
def test_each_kind_of_check_has_its_tolerance(cli, check, passing, failing):
    texts = (
        TEST.replace(CHECK, check).replace("6.0]", f"{value}]") for value in (passing, failing)
    )
    assert [run(cli, "golden", text, "--json").status for text in texts] == [0, 1]


def test_calls_and_locations_keep_the_lines_of_the_file(cli):
    text = TEST.replace(
        "stablehlo.add %a, %b : (!a, !b) -> !b",
        'call @inner(%a, %b) : (!a, !b) -> !b loc("f"("a.py":90:1))',
    )
    text += """func.func private @inner(%p: !a loc(#far), %q: !b) -> !b {
      %r = stablehlo.add %p, %q : (!a, !b) -> !b loc(#far)
      return %r : !b
    }
    #far = loc("b.py":77:3)
    """
    assert run(cli, "golden", text).status == 0
    run(cli, "golden", text.replace("stablehlo.add", "stablehlo.atan2")).assert_refused(
        'line 16 (stablehlo.atan2, "%r")'
    )


@pytest.mark.parametrize(
    "source",
    [
        codecs.BOM_UTF8 + parts(TEST, TEST).replace("\n", "\r\n").encode(),
        parts(TEST, TEST).encode("utf-16"),
        parts("// Größe\n" + TEST, TEST, "// the end").encode("latin-1"),
    ],
)
def test_files_as_editors_save_them(cli, source):
    assert "PASS: 2 passed" in run(cli, "golden", source).out


PER_AXIS = "tensor<2x2x!quant.uniform<i8:f32:{}, {{0.5,0.25}}>>"
BAD_FILES = {
    "scale 0": (TEST.replace("0.25:", "0.0:"), "line 1", "scale 0 is not positive and finite"),
    "negative scale": (TEST.replace("0.5:", "-0.5:"), "line 2", "scale -0.5 is not positive"),
    "infinite scale": (TEST.replace("0.5:", "0x7FF0000000000000:"), "line 2", "scale inf"),
    "NaN scale": (TEST.replace("0.5:", "0x7FF8000000000000:"), "line 2", "scale nan"),
    "zero point": (TEST.replace(":-30", ":128"), "line 1", "zero point 128 is out of the range"),
    "narrow zero point": (TEST.replace("i8:f32, 0.25", "i8<-7:7>:f32, 0.25"), "line 1", "-7 to 7"),
    "too many scales": (
        TEST.replace(", 0.25:-30", ":0, {1.0,2.0,3.0}"),
        "line 1",
        "3 scales does not fit axis 0 of [2]",
    ),
    "no such axis": (TEST.replace(", 0.25:-30", ":1, {1.0,2.0}"), "line 1", "does not fit axis 1"),
    "axes differ": (
        f"!p = {PER_AXIS.format(0)}\n!q = {PER_AXIS.format(1)}\n"
        "func.func @main(%a: !p, %b: !q) -> !p {\n"
        "%c = stablehlo.add %a, %b : (!p, !q) -> !p\nreturn %c : !p\n}",
        "line 4",
        "quantization_dimension",
    ),
    "shapes differ": (
        TYPES.replace("2x", "3x", 1) + "func.func @main(%a: !a, %b: !b) -> !b {\n"
        "%c = stablehlo.add %a, %b : (!a, !b) -> !b\nreturn %c : !b\n}",
        "line 4",
        "shape",
    ),
    "syntax": (parts(PLAIN, TEST.replace("%a, %b :", "%a %b :")), "line 15", "not valid StableHLO"),
    "cut off": (TEST[:300], "line 7", "not valid StableHLO"),
    "unknown operation": (
        TEST.replace("stablehlo.add", "stablehlo.plus"),
        "line 8",
        "stablehlo.plus is not a known",
    ),
    "unsupported operation": (
        TEST.replace("stablehlo.add", "stablehlo.atan2"),
        "line 8 (stablehlo.atan2",
        "operators.md",
    ),
    "two tensors divided": (
        TEST.replace("stablehlo.add", "stablehlo.divide"),
        "line 8",
        "combined only by",
    ),
    "4-bit codes": (
        TEST.replace("i8:f32, 0.25:-30", "i4:f32, 0.25").replace(
            "%sum = stablehlo.add %a, %b : (!a, !b)", "%sum = stablehlo.uniform_quantize %a : (!a)"
        ),
        "line 6",
        "i4",
    ),
    "unknown check": (
        TEST.replace("expect_eq_const", "expect_less_const"),
        "line 12",
        "not a supported check",
    ),
    "nothing quantized": (parts(PLAIN, PLAIN), "no quantized types", "quantize the model"),
    "only comments": ("// RUN: nothing\n", "only comments"),
    "bytecode": (b"ML\xefR\x0d", "bytecode", "as text"),
    "deep brackets": (
        parts(TEST, "func.func @f() attributes {a = " + "[" * 10**6),
        "line 16",
        "parser stopped",
    ),
    "endless calls": (
        TYPES + "func.func @main(%a: !a) {\ncall @main(%a) : (!a) -> ()\nreturn\n}",
        "line 4",
        "never end",
    ),
    "huge constant": (
        TEST.replace("2x", "99999999999x")
        .replace("[1.0, 2.0]", "1.0")
        .replace("[3.0, 4.0]", "1.0")
        .replace("[4.0, 6.0]", "1.0")
        .replace("[-12, -8]", "1"),
        "line 4",
        "the limit is",
    ),
}


@both
@pytest.mark.parametrize("name", BAD_FILES)
def test_a_bad_file_gets_one_message_with_the_line(cli, command, name):
    text, *phrases = BAD_FILES[name]
    run(cli, command, text, "--output", "y.npy").assert_refused("test.mlir", *phrases)
    assert not Path("y.npy").exists()
    assert cli(command, "test.mlir", "--json").json["error"]


def test_the_other_parts_run_when_one_is_refused(cli):
    result = run(
        cli, "sim", parts(TEST.replace("stablehlo.add", "stablehlo.atan2"), TEST), "--json"
    )
    assert [part["status"] for part in result.json["parts"]] == ["refused", "passed"]
    assert (result.status, result.json["ok"]) == (2, False)
    (unsupported,) = cli("check", "test.mlir", "--json").json["unsupported"]
    assert (unsupported["op"], unsupported["index"]) == ("stablehlo.atan2", 8)


def test_what_needs_one_program_refuses_several(cli):
    run(cli, "sim", parts(TEST, TEST), "--output", "y.npy").assert_refused(
        "2 quantized programs", "--output"
    )
    cli("compile", "test.mlir", "-o", "x.zpx").assert_refused("2 quantized programs")
    assert cli("check", "test.mlir", "--json").json["exact"]


def test_codes_outside_a_narrow_range_are_refused(cli):
    kind = "tensor<2x!quant.uniform<i8<-7:7>:f32, 1.0>>"
    body = "%y = stablehlo.negate %x : !t\nreturn %y : !t"
    text = f"!t = {kind}\nfunc.func @main(%x: !t) -> !t {{\n{body}\n}}"
    np.save("x.npy", np.array([7, 8], np.int8))
    run(cli, "sim", text, "--input", "x.npy").assert_refused("holds 8", '"x"', "-7 to 7")
    assert cli("sim", "test.mlir").status == 0


def test_without_the_extra_the_message_says_what_to_install(cli, monkeypatch):
    monkeypatch.setattr("importlib.util.find_spec", lambda name: None)
    run(cli, "golden", TEST).assert_refused("iree-base-compiler", status=3)


def public_tests(corpus):
    paths = sorted((corpus / "stablehlo").glob("*.mlir"))
    assert len(paths) >= 44
    return paths


@pytest.mark.ci
@both
def test_every_public_test_passes(cli, corpus, command):
    for path in public_tests(corpus):
        report = cli(command, path, "--json").json
        assert report["ok"], path.name
        statuses = [part["status"] for part in report["parts"]]
        assert statuses.count("passed") == sum(
            "!quant" in part for part in path.read_text().split("// -----")
        )
        used = set(
            re.findall(
                r"stablehlo\.(?:convolution|dot_general|add|multiply|subtract)", path.read_text()
            )
        )
        assert used <= {layer["op"] for layer in report["layers"]}


def with_one_changed_value(text):
    """The first value of the last quantized part's expected constant."""
    start = text.rindex("func.func", 0, text.rindex("!quant"))
    name = re.search(r"@check\.eq\((%\w+)", text[start:])
    pattern = rf"{name[1]} = stablehlo.constant dense<" if name else r"_const %\w+, dense<"
    found = re.compile(pattern + r'\[*("0x\w{8}|[-\w.+]+)').search(text, start)
    changed = '"0x0000F642' if found[1].startswith('"') else "123.0" if name else "123"
    return text[: found.start(1)] + changed + text[found.end(1) :]


@pytest.mark.ci
@both
def test_one_changed_value_fails_each_public_test(cli, corpus, command):
    for path in public_tests(corpus):
        result = run(cli, command, with_one_changed_value(path.read_text()), "--json")
        assert (result.status, result.json["first_mismatch"]["expected"]) == (1, 123), path.name


@pytest.mark.ci
def test_damaged_files_never_give_a_traceback(cli, corpus):
    chance = random.Random(0)
    texts = [path.read_text() for path in public_tests(corpus) if path.stat().st_size < 4000]
    for _ in range(100):
        words = re.findall(r"\d+|\w+|\W", chance.choice([TEST, *texts]))
        at = chance.randrange(len(words))
        words[at] = chance.choice(["", "0", "1", "7", "-1", "?", chance.choice(words)])
        assert run(cli, "check", "".join(words)).status in (0, 2)

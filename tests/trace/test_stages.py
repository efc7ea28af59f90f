"""`compare --stage`: all four stages of someone's layer in one run."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from support.own_design import random_design, save_capture
from zeropoint import api
from zeropoint.model.layers import STAGES

DESIGN = random_design(np.random.default_rng(1), "conv")
NAMES = dict(zip(STAGES, ("sum", "scaled", "clamped", "pooled"), strict=True))
SIGNALS = {stage: f"{name}_data" for stage, name in NAMES.items()}


@pytest.fixture
def run(cli):
    np.save("x.npy", DESIGN.inputs)
    api.save_program(api.compile_model(DESIGN.model(), match="exact"), "layer.zpx")

    def compare(*flags, stages=SIGNALS, trace="t.csv"):
        given = [part for pair in stages.items() for part in ("--stage", "=".join(pair))]
        known = ("--model", "layer.zpx", "--input", "x.npy", "--radix", "signed")
        return cli("compare", trace, *known, *given, *flags)

    return compare


def capture(**changes):
    return save_capture("t.csv", replace(DESIGN, **changes).stages(), NAMES)


def states(result):
    return [stage["state"] for stage in result.json["stages"]]


def test_a_right_design_passes_at_each_stage(run):
    capture()
    result, values = run("--layer", 0, "--json"), sum(a.size for a in DESIGN.stages().values())
    assert (result.status, result.json["compared"], states(result)) == (0, values, ["equal"] * 4)


def test_the_first_wrong_stage_is_named_and_those_after_it_are_cleared(run):
    capture(rounding=np.floor)
    result = run("--json")
    assert (result.status, result.json["first_mismatch"]["stage"]) == (1, "requant")
    assert states(result) == ["equal", "wrong", "follows", "follows"]
    assert [hint.split()[0] for hint in result.json["hints"]] == ["requant"]
    assert run().out.startswith("FAIL: the first wrong stage is requant")


@pytest.mark.parametrize(
    ("changes", "stage", "hint"),
    [
        ({"rounding": np.floor}, "requant", "truncation"),
        ({"lower": 0}, "relu", "ReLU against 0"),
        ({"reduce": lambda window: window.min(0)}, "pool", "the minimum"),
    ],
)
def test_two_faults_show_as_two(run, changes, stage, hint):
    capture(w=DESIGN.w.swapaxes(1, 2), **changes)
    result = run("--json", "--html", "page.html")
    assert states(result) == ["wrong" if s in ("acc", stage) else "follows" for s in STAGES]
    first, second = result.json["hints"]
    assert ("kernel transposed" in first, hint in second) == (True, True)
    for text in (run().out, Path("page.html").read_text()):
        assert first in text
        assert second in text


def test_a_stage_that_is_left_out_is_computed(run):
    capture(bias=0 * DESIGN.bias)
    result = run("--json", stages={"pool": "pooled_data", "ACC": "sum_data"})
    assert [(s["stage"], s["state"]) for s in result.json["stages"]] == [
        ("acc", "wrong"),
        ("pool", "follows"),
    ]


def test_one_order_of_all_stages_is_one_fault(run):
    stages = {stage: values[..., ::-1] for stage, values in DESIGN.stages().items()}
    save_capture("t.csv", stages, NAMES)
    assert states(run("--json")) == ["wrong", "follows", "follows", "follows"]


def test_a_stage_after_a_lost_beat_is_not_judged(run):
    stages = DESIGN.stages()
    stages |= {stage: np.delete(stages[stage], 20) for stage in STAGES[:2]}
    save_capture("t.csv", stages, NAMES)
    result = run("--json")
    assert states(result) == ["wrong", "not judged", "equal", "equal"]
    assert "a dropped beat" in result.json["hints"][0]


def test_a_late_capture_is_judged_on_what_it_holds(run):
    weights = DESIGN.w.copy()
    weights[1, 0, 0, 0] ^= 64
    header, *rows = capture(w=weights).read_text().splitlines()
    Path("t.csv").write_text("\n".join([header, *rows[30:200]]) + "\n")
    assert states(run("--json", "--align"))[:3] == ["wrong", "follows", "follows"]


def test_a_log_may_have_a_line_for_each_stage(run):
    stages = replace(DESIGN, lower=0).stages()
    lines = [f"{NAMES[stage]}={value}" for stage in STAGES for value in stages[stage].ravel()]
    Path("t.log").write_text("\n".join(lines) + "\n")
    result = run("--json", "--html", "page.html", stages=NAMES, trace="t.log")
    assert states(result) == ["equal", "equal", "wrong", "follows"]


def test_columns_without_a_minus_are_decimal_after_one_that_has_it(cli, run):
    capture(lower=0)
    stages = ("--stage", "acc=sum_data", "--stage", "relu=clamped_data")
    known = ("compare", "t.csv", "--model", "layer.zpx", "--input", "x.npy", "--json")
    assert states(cli(*known, *stages)) == ["equal", "wrong"]
    cli(*known, *stages[2:]).assert_refused("--radix")


def test_each_stage_may_name_its_valid(run):
    trace = capture()
    trace.write_text(trace.read_text().replace("pooled_valid", "done"))
    assert (run().status, run("--valid", "pool=done").status) == (1, 0)


@pytest.mark.parametrize(
    ("flags", "phrases"),
    [
        (("--stage", "sums=sum_data"), ['"sums"', "acc, requant, relu, pool"]),
        (("--stage", "acc"), ["STAGE=SIGNAL"]),
        (("--stage", "acc=a", "--stage", "acc=b"), ["twice"]),
        (("--stage", "acc=sum_dat"), ["--stage acc", '"sum_data"']),
        (("--stage", "acc=sum_data", "--layer", 1), ["no layer 1", "from 0 to 0"]),
        (("--stage", "acc=sum_data", "--valid", "pool=x"), ['"pool"', "--stage"]),
        (("--stage", "acc=sum_data", "--data", "x"), ["--data"]),
        (("--layer", 0), ["--layer needs --stage"]),
    ],
)
def test_bad_flags_are_refused(run, flags, phrases):
    capture()
    run(*flags, stages={}).assert_refused(*phrases)


def test_a_hint_never_blames_a_stage_that_was_cleared(run):
    stages = DESIGN.stages()
    unextended = np.rint(stages["acc"] * DESIGN.scales) + DESIGN.y_zero % 256
    shifted = np.rint((stages["acc"] + 2000) * DESIGN.scales) + DESIGN.y_zero
    for codes, hint in ((unextended, "sign"), (shifted, "inside the requantizer")):
        save_capture("t.csv", stages | {"requant": codes.clip(-128, 127)}, NAMES)
        result = run("--json", stages={stage: SIGNALS[stage] for stage in ("acc", "requant")})
        assert states(result) == ["equal", "wrong"]
        assert hint in result.json["hints"][0]
        assert "wrong bias" not in result.out


def test_with_no_valid_the_signals_that_give_the_right_count_are_listed(run):
    path = capture()
    path.write_text(path.read_text().replace("_valid", "_go"))
    (note,) = [
        own for own in run("--json", stages={"pool": "pooled_data"}).json["notes"] if "valid" in own
    ]
    assert "no valid was found for pool, so every cycle counts as a beat" in note
    assert "the right count comes with pooled_go;" in note

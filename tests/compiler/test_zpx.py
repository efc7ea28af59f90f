"""The program file."""

import struct
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest

from zeropoint import api
from zeropoint.regress.model_files.plans import FORMATS, random_plan
from zeropoint.sim import demo

STORED = Path(__file__).with_name("version_1.zpx")


@pytest.fixture
def program(cli):
    assert cli("compile", demo.MODEL, "-o", "p.zpx", "--match", "litert").status == 0
    return Path("p.zpx")


def test_a_program_runs_as_its_model_does(cli, program):
    direct, stored = (
        cli("sim", demo.MODEL, "--match", "litert", "--output", "a.npy", "--json"),
        cli("sim", program, "--output", "b.npy", "--json"),
    )
    assert (stored.json["match"], stored.json["cycles"]) == ("litert", direct.json["cycles"])
    assert Path("a.npy").read_bytes() == Path("b.npy").read_bytes()


def test_compiling_twice_gives_the_same_bytes(cli, program):
    cli("compile", demo.MODEL, "-o", "again.zpx", "--match", "litert")
    assert Path("again.zpx").read_bytes() == program.read_bytes()


def test_a_stored_program_of_version_1_still_runs():
    result = api.simulate(api.load_program(STORED), np.array([[[[-2], [4]], [[6], [-8]]]], np.int8))
    assert result.ok
    assert result.outputs[0].tolist() == [[[[3]]]]


@pytest.mark.parametrize(
    ("flag", "value", "own"), [("--config", "small", "base"), ("--match", "exact", "litert")]
)
def test_a_program_for_something_else_is_refused(cli, program, flag, value, own):
    cli("sim", program, flag, value, "--output", "y.npy").assert_refused("p.zpx", own, value)
    assert not Path("y.npy").exists()


@pytest.mark.parametrize(
    ("damage", "phrase"),
    [
        (lambda content: content[:20], "cut off"),
        (lambda content: content[:-1], "cut off"),
        (lambda content: content + b"\0", "checksum"),
        (lambda content: content[:-9] + b"\x55" + content[-8:], "checksum"),
        (lambda content: content[:4] + struct.pack("<I", 7) + content[8:], "version 7"),
        (lambda content: b"text" + content, "not a zeropoint program"),
    ],
)
def test_a_damaged_program_is_refused(cli, program, damage, phrase):
    program.write_bytes(damage(program.read_bytes()))
    cli("sim", program).assert_refused("p.zpx", phrase, "zeropoint compile")


@pytest.mark.ci
def test_programs_of_all_kinds_of_operator_open_in_a_fresh_process(tmp_path):
    """There, only what the reader itself imports can be made."""
    for seed in range(150):
        plan = random_plan(seed, list(FORMATS)[seed % len(FORMATS)])
        with suppress(api.InputError):
            program = api.compile_model(api.load_model(plan.file.source), match=plan.runtime)
            api.save_program(program, tmp_path / f"{seed}.zpx")
    paths = sorted(tmp_path.iterdir())
    before = [path.read_bytes() for path in paths]
    again = "import sys; from zeropoint import api\nfor p in sys.argv[1:]: "
    again += "api.save_program(api.load_program(p), p)"
    subprocess.run([sys.executable, "-c", again, *paths], check=True)
    assert len(paths) > 100
    assert list(map(len, before)) == [path.stat().st_size for path in paths]

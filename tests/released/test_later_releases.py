"""Files that release 0.2.0 wrote still open, and give the bits that TFLite Micro gives."""

import shutil
import zipfile
from pathlib import Path

import numpy as np
import pytest

from support.firmware import OK
from zeropoint import api
from zeropoint.api.config_file import load_config
from zeropoint.program.zpx import read_sections

STORED = Path(__file__).parent / "0.2.0"
CYCLES = {"segments": 1234, "state": 573, "lstm": 1626, "options": 939}


def vectors(name):
    with np.load(STORED / "vectors.npz") as arrays:
        return arrays[f"{name}_input"], arrays[f"{name}_output"]


@pytest.mark.parametrize("name", CYCLES)
def test_a_program_runs_in_its_cycles(name):
    x, y = vectors(name)
    assert read_sections(STORED / f"{name}.zpx").version == 2
    result = api.simulate(api.load_program(STORED / f"{name}.zpx"), x)
    assert (result.ok, result.cycles) == (True, [CYCLES[name]] * len(x))
    np.testing.assert_array_equal(result.outputs[0], y)


def test_a_trace_passes_against_its_program_and_fails_against_another_input():
    program, (x, _) = api.load_program(STORED / "options.zpx"), vectors("options")
    assert api.compare_trace(STORED / "options.fst", program, x).ok
    assert not api.compare_trace(STORED / "options.fst", program, x[::-1]).ok


def test_configs_with_options_keep_their_fingerprints():
    configs = STORED / "config.toml", "base-x2", "large-x2"
    assert [load_config(own).fingerprint for own in configs] == [0xDE0561B8, 0x8C601A73, 0x7067C141]


def test_a_layer_file_gives_the_same_codes(tmp_path):
    shutil.unpack_archive(STORED / "own_rtl.zip", tmp_path)
    x = 9 * np.arange(-8, 8, dtype=np.int8).reshape(1, 4, 4, 1)
    (y,) = api.run_golden(api.load_model(tmp_path / "layer.toml"), x).outputs
    assert y.ravel().tolist() == [-3, -8, -9, -4]


@pytest.mark.ci
def test_a_design_file_still_passes(cli):
    shutil.unpack_archive(STORED / "own_rtl.zip")
    assert cli("regress", "--dut", "dut.toml", "--seeds", 1, "--json").json["passed"] == 1


@pytest.mark.ci
@pytest.mark.parametrize(
    ("name", "driver"),
    [("segments", "current"), ("state", "current"), ("lstm", "current"), ("lstm", "released")],
)
def test_its_firmware_and_c_programs_run(firmware, name, driver):
    with zipfile.ZipFile(STORED / "firmware.zip") as archive:
        files = {own: archive.read(own).decode() for own in archive.namelist()}
    program, (x, y) = files[f"{name}.c"], vectors(name)
    if driver == "current":
        files = {own: files[own] for own in ("firmware.c", "cache_model.h")}
    run = firmware([program], ["load 0", *["infer"] * len(x)], x, files)
    assert run.statuses == [OK] * (1 + len(x))
    assert run.outputs == y.tobytes()


@pytest.mark.ci
def test_its_driver_runs_a_new_program(firmware):
    with zipfile.ZipFile(STORED / "firmware.zip") as archive:
        files = {own: archive.read(own).decode() for own in archive.namelist()}
    first = STORED.with_name("0.1.0")
    program, x = (
        api.compile_model(api.load_model(first / "model.tflite")),
        np.load(first / "input.npy"),
    )
    run = firmware([program], ["load 0", "infer", "infer"], x, files)
    assert run.outputs == np.load(first / "expected.npy").tobytes()

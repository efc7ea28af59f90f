"""Files that releases from 0.2.0 wrote still open, and give the bits that TFLite Micro gives."""

import shutil
from pathlib import Path

import numpy as np
import pytest

from support.firmware import OK, released_c_files
from zeropoint import api
from zeropoint.api.config_file import load_config
from zeropoint.program.zpx import read_sections

HERE = Path(__file__).parent
FILE_VERSIONS = {"0.2.0": 2, "0.3.0": 3}
CYCLES = {
    "0.2.0": {"segments": 1234, "state": 573, "lstm": 1626, "options": 939},
    "0.3.0": {"segments": 1330, "state": 573, "lstm": 1712, "options": 1151, "cascade": 70262},
}
each_release = pytest.mark.parametrize("release", CYCLES)


def vectors(release, name):
    with np.load(HERE / release / "vectors.npz") as arrays:
        return arrays[f"{name}_input"], arrays[f"{name}_output"]


@pytest.mark.parametrize(("release", "name"), [(r, name) for r in CYCLES for name in CYCLES[r]])
def test_a_program_runs_in_its_cycles(release, name):
    (x, y), path = vectors(release, name), HERE / release / f"{name}.zpx"
    assert read_sections(path).version == FILE_VERSIONS[release]
    result = api.simulate(api.load_program(path), x)
    assert (result.ok, result.cycles) == (True, [CYCLES[release][name]] * len(x))
    np.testing.assert_array_equal(result.outputs[0], y)


@each_release
def test_a_trace_passes_against_its_program_and_fails_against_another_input(release):
    trace, (x, _) = HERE / release / "options.fst", vectors(release, "options")
    program = api.load_program(trace.with_suffix(".zpx"))
    assert api.compare_trace(trace, program, x).ok
    assert not api.compare_trace(trace, program, x[::-1]).ok


def test_configs_with_options_keep_their_fingerprints():
    released = {
        HERE / "0.2.0" / "config.toml": 0xDE0561B8,
        "base-x2": 0x8C601A73,
        "large-x2": 0x7067C141,
        HERE / "0.3.0" / "config.toml": 0xAA500854,
        "tiny": 0x2EFB4C28,
        "base-x4": 0x2F742166,
    }
    assert {own: load_config(own).fingerprint for own in released} == released


@pytest.mark.parametrize(
    ("release", "codes"), [("0.2.0", [-3, -8, -9, -4]), ("0.3.0", [1, -5, -7, -1])]
)
def test_a_layer_file_gives_the_same_codes(tmp_path, release, codes):
    shutil.unpack_archive(HERE / release / "own_rtl.zip", tmp_path)
    x = 9 * np.arange(-8, 8, dtype=np.int8).reshape(1, 4, 4, 1)
    (y,) = api.run_golden(api.load_model(tmp_path / "layer.toml"), x).outputs
    assert y.ravel().tolist() == codes


@pytest.mark.ci
@each_release
def test_a_design_file_still_passes(cli, release):
    shutil.unpack_archive(HERE / release / "own_rtl.zip")
    assert cli("regress", "--dut", "dut.toml", "--seeds", 1, "--json").json["passed"] == 1


@pytest.mark.ci
@each_release
@pytest.mark.parametrize(
    ("name", "driver"),
    [("segments", "current"), ("state", "current"), ("lstm", "current"), ("lstm", "released")],
)
def test_its_firmware_and_c_programs_run(firmware, release, name, driver):
    files = released_c_files(release)
    program, (x, y) = files[f"{name}.c"], vectors(release, name)
    if driver == "current":
        files = {own: files[own] for own in ("firmware.c", "cache_model.h")}
    run = firmware([program], ["load 0", *["infer"] * len(x)], x, files)
    assert run.statuses == [OK] * (1 + len(x))
    assert run.outputs == y.tobytes()


@pytest.mark.ci
@each_release
def test_its_driver_runs_a_new_program(firmware, release):
    first = HERE / "0.1.0"
    program = api.compile_model(api.load_model(first / "model.tflite"))
    x = np.load(first / "input.npy")
    run = firmware([program], ["load 0", "infer", "infer"], x, released_c_files(release))
    assert run.outputs == np.load(first / "expected.npy").tobytes()

"""Files that release 0.1.0 wrote still open, and give the bits that TFLite Micro gives."""

import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from support.firmware import OK, released_c_files
from zeropoint import api
from zeropoint.api.config_file import load_config
from zeropoint.api.migration import version_1
from zeropoint.isa.registers import ERROR_MEANINGS, ErrorCode
from zeropoint.program.zpx import VERSION, read_sections

STORED = Path(__file__).parent / "0.1.0"
X, Y = (np.load(STORED / name) for name in ("input.npy", "expected.npy"))
CYCLES = {"small": 1271, "base": 1006, "large": 1228}


@pytest.mark.parametrize("config", ["base", "small", pytest.param("large", marks=pytest.mark.ci)])
def test_a_program_runs_in_its_cycles_before_and_after_its_migration(config, tmp_path):
    program = api.load_program(STORED / f"{config}.zpx")
    api.save_program(program, tmp_path / "again.zpx")
    assert read_sections(STORED / f"{config}.zpx").version == 1
    assert read_sections(tmp_path / "again.zpx").version == VERSION
    for each in (program, api.load_program(tmp_path / "again.zpx")):
        result = api.simulate(each, X)
        assert (result.ok, result.cycles) == (True, [CYCLES[config]] * 2)
        assert (result.layers[0].fused, result.host_ops) == (["RELU", "MAX_POOL_2D"], ["SOFTMAX"])
        np.testing.assert_array_equal(result.outputs[0], Y)


def test_a_program_whose_image_is_wrong_by_todays_rules_says_to_compile_it_again():
    program = api.load_program(STORED / "base.zpx")
    bias = (1200).to_bytes(4, "little")
    assert bias in program.image
    result = api.simulate(replace(program, image=program.image.replace(bias, bytes(4))), X)
    assert not result.ok
    assert "compile it again" in result.hints[0]


def test_a_program_whose_model_now_has_other_layers_is_compiled_again(monkeypatch):
    fuse = version_1._fuse
    monkeypatch.setattr(version_1, "_fuse", lambda *given: fuse(*given)[1:])
    program = api.load_program(STORED / "base.zpx")
    assert "compiled again" in program.warnings[-1]
    np.testing.assert_array_equal(api.simulate(program, X).outputs[0], Y)


def test_a_config_file_names_the_core_that_its_program_was_made_for():
    config, program = load_config(STORED / "config.toml"), api.load_program(STORED / "config.zpx")
    assert program.config == config
    assert program.image[8:12] == config.fingerprint.to_bytes(4, "little")
    assert config.fingerprint == 0x825BD63D


@pytest.mark.long
def test_the_program_for_that_config_file_runs():
    result = api.simulate(api.load_program(STORED / "config.zpx"), X)
    assert result.ok
    np.testing.assert_array_equal(result.outputs[0], Y)


def test_a_trace_passes_against_its_program_and_fails_against_another_input():
    program = api.load_program(STORED / "base.zpx")
    verdict = api.compare_trace(STORED / "trace.fst", program, X)
    assert verdict.ok
    assert verdict.compared >= 1578
    assert not api.compare_trace(STORED / "trace.fst", program, X[::-1]).ok


@pytest.mark.parametrize("release", ["0.1.0", "0.3.0"])
def test_an_output_folder_is_still_known_as_ours(cli, release):
    shutil.unpack_archive(STORED.with_name(release) / "stages.zip", "stages")
    before = {path.name: path.read_bytes() for path in Path("stages").glob("*.npy")}
    model, x = STORED / "model.tflite", STORED / "input.npy"
    assert cli("golden", model, "--input", x, "--stages", "stages").status == 0
    assert {path.name: path.read_bytes() for path in Path("stages").glob("*.npy")} == before


@pytest.fixture
def released_c():
    return released_c_files("0.1.0")


@pytest.mark.ci
@pytest.mark.parametrize("driver", ["released", "current"])
def test_its_firmware_and_c_program_run(firmware, released_c, driver):
    files = released_c if driver == "released" else {"firmware.c": released_c["firmware.c"]}
    run = firmware([released_c["p0.c"]], ["load 0", "infer", "infer"], X, files)
    assert (run.statuses, run.cycles[1:]) == ([OK] * 3, [CYCLES["base"]] * 2)
    assert run.outputs == Y.tobytes()


@pytest.mark.ci
def test_its_driver_refuses_a_new_program(firmware, released_c):
    del released_c["p0.c"]
    program = api.compile_model(api.load_model(STORED / "model.tflite"))
    run = firmware([program], ["load 0"], X, released_c)
    assert run.statuses == [ERROR_MEANINGS[ErrorCode.WRONG_VERSION]]

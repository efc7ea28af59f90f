"""The shortened start of a process changes nothing that it does."""

import subprocess
import sys

from zeropoint import api
from zeropoint.sim import demo


def test_a_process_compiles_the_same_file_as_the_api(tmp_path):
    command = [sys.executable, "-m", "zeropoint.cli", "compile", demo.MODEL, "-o", "process.zpx"]
    subprocess.run(command, cwd=tmp_path, check=True, timeout=60)
    api.save_program(api.compile_model(api.load_model(demo.MODEL)), tmp_path / "api.zpx")
    assert (tmp_path / "process.zpx").read_bytes() == (tmp_path / "api.zpx").read_bytes()

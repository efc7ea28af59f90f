"""TensorFlow and the TOSA tools pin packages that clash, so each has an environment of its own."""

import os
import subprocess
from pathlib import Path


def run_oracle(environment, program, *arguments):
    folder = os.environ.get("ZEROPOINT_ORACLES")
    assert folder, 'this tier needs ZEROPOINT_ORACLES, which "make test-long" sets up'
    command = [Path(folder, environment, "bin", program), *arguments]
    done = subprocess.run(command, capture_output=True, text=True, timeout=1800)
    assert done.returncode == 0, done.stdout[-2000:] + done.stderr[-2000:]

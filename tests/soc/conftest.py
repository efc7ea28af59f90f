import shutil
from pathlib import Path

import numpy as np
import pytest

from support.graphs import attention_like, random_codes
from support.socs import serving
from support.streaming import streaming_model
from zeropoint.formats.tflite.writer import write_tflite
from zeropoint.runtimes.oracles import run_runtime
from zeropoint.sim import demo


def runtime_answers(model, inputs):
    answers = run_runtime(
        "tflite-micro", Path(model).read_bytes(), [[x[None]] for x in inputs], shows=False
    )
    return np.concatenate([answer.outputs[0] for answer in answers])


@pytest.fixture
def models(cli):
    """Writes NAME.tflite and its inputs NAME.npy. Gives TFLite Micro's outputs for each name."""
    shutil.copy(demo.MODEL, "digits.tflite")
    Path("segments.tflite").write_bytes(write_tflite(attention_like()))
    streaming_model("state.tflite")
    shapes = {"digits": (2, 28, 28, 1), "segments": (3, 12), "state": (4, 4)}
    for name, shape in shapes.items():
        np.save(name, random_codes(shape))
    return {name: runtime_answers(f"{name}.tflite", np.load(f"{name}.npy")) for name in shapes}


@pytest.fixture
def state_apart(models):
    """The outputs of the model with state, if each input starts from the initial one."""
    return np.concatenate([runtime_answers("state.tflite", [x]) for x in np.load("state.npy")])


@pytest.fixture
def assert_runs(cli, models):
    """Runs a command that ends in the model's name, and checks the bits that it writes."""

    def run(*command, expected=None):
        *flags, name = command
        files = f"{name}.tflite", "--input", f"{name}.npy", "--output", "y.npy"
        result = cli(*flags, *files, "--json")
        assert result.status == 0, result.err
        np.testing.assert_array_equal(
            np.load("y.npy"), models[name] if expected is None else expected
        )
        return result.json

    return run


@pytest.fixture(scope="session")
def server(tmp_path_factory):
    """The address of one simulated SoC, which no test restarts."""
    with serving(tmp_path_factory.mktemp("served")) as (address, _):
        yield address

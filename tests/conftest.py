import json
import os
from pathlib import Path

import pytest
from hypothesis import settings

from zeropoint.cli.main import run

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, max_examples=100
)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def corpus():
    folder = os.environ.get("ZEROPOINT_CORPUS")
    assert folder, "this tier needs ZEROPOINT_CORPUS, a folder with models/, vectors/ and refused/"
    return Path(folder).absolute()


@pytest.fixture
def firmware(tmp_path):
    from support.firmware import firmware_runner

    return firmware_runner(tmp_path)


class Result:
    def __init__(self, status, out, err):
        self.status, self.out, self.err = status, out, err

    @property
    def json(self):
        return json.loads(self.out)

    def assert_refused(self, *phrases, status=2):
        assert self.status == status, self.err
        (message,) = [line for line in self.err.splitlines() if "error:" in line]
        assert "Traceback" not in self.err
        for phrase in phrases:
            assert str(phrase) in message


@pytest.fixture
def cli(capfd, tmp_path, monkeypatch):
    """Runs the command line in this process, in an empty folder."""
    monkeypatch.chdir(tmp_path)

    def invoke(*arguments):
        capfd.readouterr()
        status = run([str(argument) for argument in arguments])
        return Result(status, *capfd.readouterr())

    return invoke

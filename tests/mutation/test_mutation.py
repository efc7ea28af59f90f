"""The mutation targets are met, and the measurement can tell a fault from none."""

import subprocess
import sys
from pathlib import Path

import pytest

from mutation.__main__ import SEED, SUBJECTS
from mutation.equivalence import is_proved_equivalent
from mutation.mutants import draw

pytestmark = pytest.mark.long


def test_enough_mutants_are_caught_and_every_survivor_is_equivalent():
    command = [sys.executable, "-m", "mutation"]
    done = subprocess.run(command, cwd=Path(__file__).parents[1], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr[-2000:]
    assert "blocks (target 95%): 300 mutants" in done.stdout
    assert "core (target 85%): 300 mutants" in done.stdout


@pytest.mark.parametrize(("name", "numbers"), [("relu", range(1, 6)), ("pool", range(1, 6))])
def test_a_mutant_that_the_tests_catch_is_not_proved_equivalent(name, numbers):
    subject = SUBJECTS[name]
    drawn = draw(subject.design, subject.count, SEED)
    for number in numbers:
        assert not is_proved_equivalent(subject.design, drawn.netlist, drawn.mutants[number - 1])

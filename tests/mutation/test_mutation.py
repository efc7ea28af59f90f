"""The mutation targets are met, and the measurement can tell a fault from none."""

import subprocess
import sys

import pytest

from mutation.__main__ import EXPLANATIONS, HERE, SUBJECTS, explanations, recorded_keys, sample
from mutation.equivalence import is_proved_equivalent
from mutation.mutants import Netlist
from support.scopes import verilog_with

pytestmark = pytest.mark.long


def test_enough_mutants_are_caught_and_every_survivor_is_explained():
    command = [sys.executable, "-m", "mutation"]
    done = subprocess.run(command, cwd=HERE.parent, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr[-2000:]
    assert "blocks (target 95%): 300 mutants" in done.stdout
    assert "core (target 90%): 300 mutants" in done.stdout
    assert "options (target 90%): 300 mutants" in done.stdout
    assert "fusion (target 90%): 300 mutants" in done.stdout


@pytest.mark.parametrize("name", ["relu", "pool"])
def test_a_mutant_that_the_tests_catch_is_not_proved_equivalent(name):
    netlist, mutants = sample(name)
    for mutant in mutants[:5]:
        assert not mutant.changes_nothing
        assert not is_proved_equivalent(SUBJECTS[name].design, netlist.path, mutant)


def test_an_edit_renews_only_the_mutants_of_the_edited_logic():
    def edit(top):
        top.change(top.signal("across_second"), lambda right: right & top.ports.i.valid)

    design = SUBJECTS["pool"].design
    before = [mutant.key for mutant in Netlist(design.verilog(), design.top).draw(60, 1)]
    edited = Netlist(verilog_with(design, edit), design.top)
    after = [mutant.key for mutant in edited.renewed(before, 60, 1)]
    assert len(set(after)) == 60
    assert 50 <= len(set(before) & set(after)) < 60
    assert len({mutant.key for mutant in edited.draw(60, 1)} & set(before)) < 30


@pytest.mark.parametrize("file", EXPLANATIONS)
def test_each_reason_is_for_a_recorded_mutant(file):
    for name in SUBJECTS:
        assert set(explanations(file, name)) - set(recorded_keys(name)) == set()


def test_the_options_mutants_spare_the_logic_that_a_plain_core_has_too():
    keys = [mutant.key for mutant in sample("options", seed=1)[1]]
    assert any(".unpacker." in key for key in keys)
    assert [key for key in keys if ".requant." in key or ".supervisor." in key] == []

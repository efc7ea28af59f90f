"""Tables and warnings, as a person reads them."""

import re
import sys

import pytest

from zeropoint.cli.display import print_table
from zeropoint.model.warnings import said_once


def test_a_wide_table_keeps_every_number_whole_in_80_columns(capsys, monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    numbers = [10**7 + n for n in range(10)]
    titles = [f"activations{n}" for n in range(10)]
    print_table(["layer", "op", *(f">{t}" for t in titles)], [["x" * 40, "CONV_2D", *numbers]])
    shown = re.sub(r"\x1b\[\d+m", "", capsys.readouterr().out)
    assert max(map(len, shown.splitlines())) <= 80
    assert {*titles, "CONV_2D", *(f"{number:,}" for number in numbers)} <= set(shown.split())
    assert shown.count("x") == 40 * shown.count("layer")


def test_warnings_of_one_kind_are_said_once():
    tensors = [f'tensor "bias {n}" has one axis' for n in range(14)]
    operators = [f'operator {n} (ADD, "a{n}"): it wraps' for n in (2, 5, 7)]
    assert said_once([*tensors, "another", *operators, "line 3 (add): it clips"]) == (
        'tensor "bias 0" has one axis (likewise 13 more tensors)',
        "another",
        'operator 2 (ADD, "a2"): it wraps (likewise operators 5, 7)',
        "line 3 (add): it clips",
    )


@pytest.mark.ci
@pytest.mark.parametrize("command", ["check", "golden"])
def test_person_detect_has_one_warning(cli, corpus, command):
    result = cli(command, corpus / "models" / "person_detect.tflite")
    assert (result.out + result.err).count("has one axis") == 1

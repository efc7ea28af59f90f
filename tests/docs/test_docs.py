"""The manual's tables are current, its links lead somewhere, and its examples run."""

import os
import re
import runpy
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from support.graphs import random_codes
from zeropoint import api, golden
from zeropoint.cli.main import COMMANDS, zeropoint
from zeropoint.sim import demo

PROJECT = Path(__file__).parents[2]
DOCS = PROJECT / "docs"
PAGES = [PROJECT / "README.md", PROJECT / "CHANGELOG.md", *sorted(DOCS.glob("*.md"))]
MANUAL = "\n".join(page.read_text() for page in PAGES)
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text(), re.DOTALL)


@pytest.fixture
def own_files(cli):
    shutil.copy(demo.MODEL, "model.tflite")
    np.save("x.npy", random_codes((2, 28, 28, 1)))


@each_page
def test_generated_tables_are_current(page):
    with_fresh_tables = runpy.run_path(str(Path(__file__).with_name("tables.py")))[
        "with_fresh_tables"
    ]
    assert with_fresh_tables(page.read_text()) == page.read_text(), 'run "make docs"'


@each_page
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        linked = page.parent / target if target else page
        assert linked.is_file(), target
        heading = rf"^#+ {anchor.replace('-', '[ -]')}$"
        assert not anchor or re.search(heading, linked.read_text(), re.M | re.I), anchor


@each_page
def test_each_row_of_a_table_has_as_many_cells_as_its_header(page):
    for table in re.findall(r"(?:^\|.*\n)+", page.read_text(), re.M):
        cells = {len(re.findall(r"(?<!\\)\|", row)) for row in table.splitlines()}
        assert len(cells) == 1, table


def test_every_command_and_flag_is_in_the_manual():
    for name in COMMANDS:
        assert f"zeropoint {name}" in MANUAL
        flags = [parameter.opts[0] for parameter in zeropoint.get_command(None, name).params]
        assert [flag for flag in flags if flag.startswith("-") and flag not in MANUAL] == []


def test_the_readmes_commands_run(cli, own_files):
    lines = [line for block in blocks(PAGES[0], "sh") for line in block.splitlines()]
    commands = [
        shlex.split(line, comments=True)[1:] for line in lines if line.startswith("zeropoint")
    ]
    # test_manual.py follows the last two, which need a design and an edit between them.
    assert [cli(*command).status for command in commands[:-2]] == [0] * 6


def test_the_api_example_runs(own_files):
    (example,) = blocks(DOCS / "python.md", "python")
    names = {}
    exec(example, names)
    assert names["accumulators"].shape == (2, 28, 28, 8)


def test_the_numerics_example_runs():
    (example,) = blocks(DOCS / "numerics.md", "python")
    exec(example, names := {})
    assert names["lhs"].dtype == np.int8


def test_the_stablehlo_example_passes_on_the_rtl(cli):
    Path("test.mlir").write_text(*blocks(DOCS / "stablehlo.md", "mlir"))
    assert "PASS: 1 passed" in cli("sim", "test.mlir").out


def test_the_example_config_is_accepted(cli, own_files):
    Path("mine.toml").write_text(*blocks(DOCS / "configs.md", "toml"))
    assert cli("check", "model.tflite", "--config", "mine.toml").status == 0


def test_the_example_design_gives_activated_codes(capsys):
    runpy.run_path(str(DOCS / "examples" / "own_design.py"))
    assert capsys.readouterr().out.splitlines() == [
        "-40 -> -20",
        "10 -> -18",
        "14 -> -16",
        "4000 -> 127",
    ]


def test_the_example_bench_passes_with_no_verilator_on_path(own_files, tmp_path):
    (tmp_path / "bin").mkdir()
    for folder in filter(None, os.get_exec_path()):
        for program in Path(folder).glob("*"):
            link = tmp_path / "bin" / program.name
            if not program.name.startswith("verilator") and not link.is_symlink():
                link.symlink_to(program.absolute())
    environment = {
        name: value for name, value in os.environ.items() if not name.startswith("PYTEST")
    }
    environment |= {"PATH": str(tmp_path / "bin"), "MAKEFLAGS": "OPT_FAST=-O0 OPT_GLOBAL=-O0"}
    command = [sys.executable, DOCS / "examples" / "own_bench.py", "model.tflite"]
    done = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=600)
    assert done.returncode == 0, done.stdout[-2000:] + done.stderr[-2000:]
    assert "PASS=1 FAIL=0" in done.stdout


def test_every_public_name_exists_and_is_in_the_manual():
    for module in api, golden:
        assert [n for n in module.__all__ if getattr(module, n) and f"`{n}" not in MANUAL] == []

"""The folder's own testbench, run by the commands that its page gives."""

import re
from pathlib import Path

import pytest

from support.files import FORMS, as_file, small_model, style_for
from support.graphs import program_of
from support.tools import documented, passing, shell
from zeropoint import api
from zeropoint.isa.config import SMALL
from zeropoint.regress.generator import Style, random_network, wide_network
from zeropoint.sim import demo
from zeropoint.synth.designs import BLOCK_NAMES

pytestmark = pytest.mark.ci

BLOCKS = [["--block", "pipeline", "--macs", 4], *(["--block", name] for name in BLOCK_NAMES)]


def change_last_expected_value(folder):
    path = Path(folder, "expected.hex")
    *others, last = path.read_text().split()
    path.write_text("\n".join([*others, f"{int(last, 16) ^ 1:0{len(last)}x}"]) + "\n")
    return len(others) + 1


def assert_fails(command, folder, *phrases):
    status, output = shell(command, folder)
    assert status != 0
    assert "PASS" not in output
    for phrase in ("FAIL", *phrases):
        assert phrase in output


@pytest.mark.parametrize(
    ("simulator", "again"), [("iverilog", "vvp tb.vvp"), ("--binary", "obj_dir/Vzeropoint_tb")]
)
def test_the_core_passes_in_the_cycles_of_sim_and_fails_on_bad_vectors(
    cli, corpus, simulator, again
):
    model = corpus / "models" / "digits_int8.tflite"
    cli("verilog", "-o", "out", "--model", model)
    output = passing(documented("out", simulator), "out")
    assert "PASS: 10 of 10" in output
    assert re.findall(r"(\d+) cycles", output) == [
        str(cli("sim", model, "--json").json["cycles"][0])
    ]

    line = change_last_expected_value("out")
    assert_fails(again, "out", f"line {line} of expected.hex")
    Path("out/program.hex").write_text("5a\n50\n")
    assert_fails(again, "out", "program.hex is missing or short")


@pytest.mark.parametrize("flags", BLOCKS, ids=lambda flags: " ".join(map(str, flags)))
def test_a_block_passes_under_icarus_and_fails_on_a_changed_value(cli, flags):
    cli("verilog", "-o", "out", *flags, "--model", demo.MODEL)
    beats = len(Path("out/expected.hex").read_text().split())
    assert f"PASS: {beats} of {beats}" in passing(documented("out", "iverilog"), "out")
    assert_fails("vvp tb.vvp", "out", f"line {change_last_expected_value('out')} of expected.hex")


def test_an_x_on_an_output_fails(cli):
    cli("verilog", "-o", "out", "--block", "requant", "--model", demo.MODEL)
    source = Path("out/zeropoint_requant.v")
    source.write_text(re.sub(r"(?s)  initial begin.*?\n  end\n", "", source.read_text()))
    assert_fails(documented("out", "iverilog"), "out", "m_axis_tdata has X or Z")


def test_fusesoc_runs_the_lint_and_simulation_targets(cli):
    cli("verilog", "-o", "out", "--config", "small", "--model", small_model())
    assert "%Warning" not in passing(documented("out", "fusesoc", "lint"), "out")
    assert "PASS" in passing(documented("out", "fusesoc", "sim"), "out")


def random_program(seed, depth):
    form = list(FORMS)[seed % len(FORMS)]
    model, inputs = as_file(random_network(seed, style_for(form, seed), depth), form)
    config = ("small", "base", "small", "base", "large")[seed % 5]
    return api.compile_model(model, config=config, match=FORMS[form]), inputs


@pytest.mark.long
@pytest.mark.parametrize("seed", range(5, 30))
def test_no_random_network_puts_an_x_on_an_output(tmp_path, seed):
    program, inputs = random_program(seed, range(2, 4))
    api.export_verilog(tmp_path, program=program, inputs=inputs)
    assert "PASS" in passing(documented(tmp_path, "iverilog"), tmp_path)


@pytest.mark.long
@pytest.mark.parametrize("seed", [0, 8])
def test_wide_results_put_no_x_on_an_output(tmp_path, seed):
    network = wide_network(seed, Style())
    program = program_of(network.graph, config=SMALL)
    api.export_verilog(tmp_path, program=program, inputs=network.inputs)
    assert "PASS" in passing(documented(tmp_path, "iverilog"), tmp_path)


@pytest.mark.long
def test_the_layers_of_random_networks_pass_through_the_chain_of_blocks(tmp_path):
    passed, refusals = 0, []
    for seed in range(24):
        program, inputs = random_program(seed, range(4, 8))
        folder, macs = tmp_path / str(seed), 4 << seed % 3
        try:
            api.export_verilog(folder, block="pipeline", macs=macs, program=program, inputs=inputs)
        except api.InputError as error:
            refusals.append(str(error))
        else:
            passed += "PASS" in passing(documented(folder, "iverilog"), folder)
    assert all("no convolution or dense layer" in refusal for refusal in refusals)
    assert passed == 24 - len(refusals) >= 18

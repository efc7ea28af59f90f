"""No command writes or removes a file that it reads, or replaces another command's folder."""

import json
import shlex
import shutil
from itertools import permutations
from pathlib import Path

import numpy as np
import pytest

from support.float_models import pictures, write_float_model
from support.graphs import random_codes
from support.own_designs import LAYER, changed, describe, write_toml
from zeropoint import api
from zeropoint.cli import options
from zeropoint.cli.main import COMMANDS, zeropoint
from zeropoint.files.folders import MANIFEST, check_replaceable, write_folder

MODEL = "in/layer.toml in/w.npy"
RUN = f"{MODEL} in/x.npy in/config.toml"
GIVEN = "--input in/x.npy --config in/config.toml"
DESIGN = "d/dut.toml d/rtl/layer.sv d/rtl/handshake.svh d/layer.toml d/w.npy d/bias.hex"
STREAM = "in/t.csv --radix signed --model in/layer.toml --input in/x.npy"
# A command line, all the files that it reads, and its outputs with a name that each would take.
LINES = [
    ("compile in/layer.toml --config in/config.toml", f"{MODEL} in/config.toml", "-o a.zpx"),
    ("quantize in/f.onnx --input in/f.npy", "in/f.onnx in/f.npy", "-o a.onnx"),
    (
        "golden in/layer.toml --input in/x.npy",
        f"{MODEL} in/x.npy",
        "--output a.npy --stages a --plot a.svg",
    ),
    (f"sim in/layer.toml {GIVEN}", RUN, "--output a.npy --trace a.vcd"),
    ("sim in/p.zpx", "in/p.zpx", "--output a.npy --trace a.vcd"),
    (
        "regress in/layer.toml --seeds 1 --config in/config.toml",
        f"{MODEL} in/config.toml",
        "--junit a.xml --coverage a.html",
    ),
    ("regress --dut d/dut.toml --seeds 1", DESIGN, "--junit a.xml --coverage a.html"),
    ("draft d/rtl/relu.sv --unit relu", "d/rtl/relu.sv d/rtl/handshake.svh", "-o a.toml"),
    (f"compare in/t.csv --model in/layer.toml {GIVEN}", f"{RUN} in/t.csv", "--html a.html"),
    (f"compare {STREAM} --stage acc=sum", f"{MODEL} in/x.npy in/t.csv", "--html a.html"),
    (f"compare {STREAM} --expected in/y.npy", f"{MODEL} in/y.npy in/t.csv", "--html a.html"),
    ("vectors in/layer.toml --input in/x.npy", f"{MODEL} in/x.npy", "-o a"),
    (f"verilog --model in/layer.toml {GIVEN}", RUN, "-o a"),
    (
        "synth --target xc7 --model in/layer.toml --config in/config.toml",
        f"{MODEL} in/config.toml",
        "-o a",
    ),
    (f"soc --board sim --model in/layer.toml {GIVEN}", RUN, "-o a --output a.npy"),
    (f"run in/layer.toml --port no-such-device {GIVEN}", RUN, "--output a.npy"),
    ("bench in/layer.toml --config in/config.toml", f"{MODEL} in/config.toml", "--chart a.svg"),
    ("fit in/layer.toml --target ecp5-25f", MODEL, "-o a.toml --chart a.svg"),
    ("lower in/layer.toml --to qdq", MODEL, "-o a.mlir"),
]
FOLDER_COMMANDS = "golden", "vectors", "verilog", "synth", "soc", "regress"


def outputs_of(text):
    return dict(zip(text.split()[::2], text.split()[1::2], strict=True))


def snapshot():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


@pytest.fixture
def files(cli):
    describe("layer", ready=False, folder="d")
    Path("d/bias.hex").write_text("0000012c\nfffff830\n")
    Path("in").mkdir()
    for folder in ("in", "d"):
        np.save(f"{folder}/w.npy", LAYER["weights"]["values"])
        write_toml(f"{folder}/layer.toml", changed(LAYER, weights={"values": "w.npy"}))
    np.save("in/x.npy", random_codes((1, 4, 4, 1)))
    write_float_model(Path("in/f.onnx"))
    np.save("in/f.npy", pictures(2))
    np.save("in/y.npy", random_codes(8))
    Path("in/config.toml").write_text('extends = "base"\n')
    Path("in/t.csv").write_text("sum\n-1\n2\n")
    api.save_program(api.compile_model(api.load_model("in/layer.toml")), "in/p.zpx")


def assert_nothing_is_lost(cli, line, outputs, *phrases):
    before = snapshot()
    result = cli(*line.split(), *(word for pair in outputs.items() for word in pair))
    result.assert_refused(*phrases)
    assert snapshot() == before, shlex.join([line, str(outputs)])


def test_the_lines_have_every_output_of_every_command():
    tried = {(line.split()[0], flag) for line, _, own in LINES for flag in outputs_of(own)}
    assert tried == {
        (name, each.opts[0])
        for name in COMMANDS
        for each in zeropoint.get_command(None, name).params
        if each.type in (options.OUTPUT_FILE, options.OUTPUT_FOLDER)
    }


@pytest.mark.parametrize(("line", "inputs", "outputs"), LINES, ids=[line[0] for line in LINES])
def test_each_output_aimed_at_each_input_is_refused(cli, files, line, inputs, outputs):
    usual = outputs_of(outputs)
    for flag, name in usual.items():
        for source in inputs.split():
            link = Path(f"link-{name}")
            link.symlink_to(source)
            for aim in (source, f"in/../{source}", link):
                assert_nothing_is_lost(
                    cli, line, usual | {flag: aim}, Path(source).name * (aim != link)
                )
            link.unlink()
    for first, second in permutations(usual, 2):
        assert_nothing_is_lost(cli, line, usual | {first: usual[second]}, "also uses that file")


@pytest.mark.parametrize(("line", "inputs", "outputs"), LINES, ids=[line[0] for line in LINES])
def test_each_output_aimed_at_a_commands_folder_is_refused(cli, files, line, inputs, outputs):
    usual, own = outputs_of(outputs), line.split()[0]
    for command in set(FOLDER_COMMANDS) - {own}:
        write_folder(Path(command), command, {"kept.txt": b"made by another command"})
        for flag, name in usual.items():
            phrase = "is a folder" if "." in name else f'"zeropoint {command}"'
            assert_nothing_is_lost(cli, line, usual | {flag: command}, phrase)

    # Its own folder, which holds only one of its inputs.
    for flag in (flag for flag, name in usual.items() if "." not in name):
        for source in map(Path, inputs.split()):
            write_folder(Path("own"), own, {source.name: (content := source.read_bytes())})
            source.unlink()
            source.symlink_to(Path("own", source.name).absolute())
            assert_nothing_is_lost(cli, line, usual | {flag: "own"}, "which this command reads")
            source.unlink()
            source.write_bytes(content)


def test_a_folder_is_replaced_by_the_command_that_made_it_and_no_other(cli, files):
    for _ in range(2):
        assert cli("verilog", "-o", "rtl", "--model", "in/layer.toml").status == 0
    assert_nothing_is_lost(cli, "vectors rtl/program.zpx", {"-o": "rtl"}, "rtl/program.zpx")
    assert_nothing_is_lost(cli, "verilog --model rtl/program.zpx", {"-o": "rtl"}, "reads")
    with pytest.raises(api.InputError, match="zeropoint verilog"):
        api.export_vectors("rtl", api.load_model("in/layer.toml"))


def test_a_call_does_not_write_what_it_reads(cli, files):
    program = api.load_program("in/p.zpx")
    shutil.copy("in/x.npy", "x.vcd")
    before = snapshot()
    with pytest.raises(api.InputError, match="also uses that file"):
        api.simulate(program, "x.vcd", trace="x.vcd")
    with pytest.raises(api.InputError, match="also uses that file"):
        api.compare_stages("in/t.csv", program, "x.vcd", stages={"acc": "sum"}, html="x.vcd")
    assert snapshot() == before


def test_an_output_may_lie_in_the_commands_own_folder(cli, files):
    line = "golden in/layer.toml --stages new/s --output new/s/y.npy --seed"
    for seed in range(2):
        assert cli(*line.split(), seed).status == 0
    assert np.array_equal(np.load("new/s/y.npy"), np.load("new/s/000_conv.pool.npy"))
    line = "golden in/layer.toml --stages new/s"
    assert_nothing_is_lost(cli, line, {}, "y.npy in it is not one of the folder's own")
    assert_nothing_is_lost(cli, line, {"--output": "new/s/below/y.npy"}, "directly")
    line = "golden in/layer.toml --stages t"
    assert_nothing_is_lost(cli, line, {"--output": "t/000_conv.acc.npy"}, "folder's own files")


@pytest.mark.parametrize(
    "line",
    [
        "golden in/layer.toml --stages out",
        "vectors in/layer.toml -o out",
        "verilog --block relu -o out",
        pytest.param("soc --board sim -o out", marks=pytest.mark.ci),
        pytest.param("synth --target xc7 --block relu --macs 4 -o out", marks=pytest.mark.ci),
    ],
)
def test_a_folder_with_a_manifest_of_version_1_still_belongs_to_its_command(cli, files, line):
    assert cli(*line.split()).status == 0
    manifest = Path("out", MANIFEST)
    manifest.write_text(
        json.dumps({"version": 1, "files": json.loads(manifest.read_text())["files"]})
    )
    for other in set(FOLDER_COMMANDS) - {line.split()[0]}:
        with pytest.raises(api.InputError, match=f"zeropoint {line.split()[0]}"):
            check_replaceable(Path("out"), other)
    assert cli(*line.split()).status == 0

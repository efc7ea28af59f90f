"""What programs and stored files depend on, as sorted lines.

Those are calls, flags, JSON keys, ports, registers, and the names in a .zpx file. To record them:
python tests/released/surface.py > tests/released/VERSION/surface.txt
"""

import contextlib
import dataclasses
import enum
import importlib
import inspect
import io
import json
import re
import shutil
import tempfile
from pathlib import Path

import click
import numpy as np

from zeropoint import api
from zeropoint.cli.main import run, zeropoint
from zeropoint.isa.config import CONFIGS
from zeropoint.program.stored_names import KINDS

MODEL = Path(__file__).parent / "0.1.0" / "model.tflite"
OWN_RTL = Path(__file__).parent / "0.2.0" / "own_rtl.zip"
# Those that docs/python.md names.
ATTRIBUTES = {
    "Model": "name format warnings",
    "GoldenRun": "outputs layers",
    "GoldenLayer": "name op stages",
    "Stages": "acc requant relu pool",
    "Program": "model match image warnings",
    "Simulation": "ok outputs cycles layers host_ops first_mismatch",
    "TraceVerdict": (
        "ok compared expected written first_mismatch hints pattern notes dropped stages"
    ),
    "Soc": "files run bitstream fmax_mhz",
    "SocRun": "ok outputs cycles cpu_cycles first_mismatch",
    "Quantized": "source method evaluation",
    "Evaluation": (
        "inferences accuracy reference_accuracy agreement snr_db layers worst_layer runtime"
    ),
}
COMMANDS = (
    "doctor",
    "demo",
    "check model.tflite",
    "check nothing.tflite",
    "compile model.tflite -o p.zpx",
    "golden model.tflite --errors",
    "sim model.tflite --input x.npy --trace run.vcd --against-runtime",
    "compare run.vcd --model model.tflite --input x.npy",
    "compare run.vcd --model model.tflite --seed 1",
    "lower model.tflite --to quantized -o m.mlir",
    "regress --seeds 2 --config base --kind layer --jobs 1",
    "bench model.tflite",
    "verilog -o rtl --block relu",
    "synth --target xc7 --block relu --macs 4",
    "vectors layer.toml -o vectors",
    "regress --dut dut.toml --seeds 1 --jobs 1",
    "draft relu.v --unit relu -o drafted.toml",
    "compile model.tflite -o p.zpx --explain",
    "fit model.tflite --target ecp5-25f",
    "regress --kind runtime --seeds 3 --jobs 1",
    "soc --board sim -o soc --model model.tflite",
)
# Their keys are the names of things, not a part of the schema.
FREE_KEYS = ("tools", "bins", "operators", "missed")


def parameters(name, function):
    for place, each in enumerate(inspect.signature(function).parameters.values()):
        where = "by name" if each.kind == each.KEYWORD_ONLY else f"at {place}"
        yield f"call {name} takes {each.name} {where}"
        if each.default is not each.empty and not callable(each.default):
            yield f"call {name} has {each.name} = {each.default!r}"


def calls():
    for path in ("api", "golden", "hw.blocks"):
        module = importlib.import_module(f"zeropoint.{path}")
        for name in module.__all__:
            value, full = getattr(module, name), f"{path}.{name}"
            yield f"call {full}"
            if isinstance(value, enum.EnumType):
                yield from (f"call {full}.{member.name} = {member.value}" for member in value)
            elif name == "RemoteCore":
                for method in ("__init__", "load", "run", "close"):
                    yield from parameters(f"{full}.{method}", getattr(value, method))
            elif inspect.isfunction(value) or path == "hw.blocks":
                yield from parameters(full, value)
            elif dataclasses.is_dataclass(value):
                own = [field.name for field in dataclasses.fields(value)]
                named = ATTRIBUTES[name].split() if name in ATTRIBUTES else own
                yield from (f"call {full}.{n}" for n in named if n in own or hasattr(value, n))


def flags():
    for name in zeropoint.list_commands(None):
        for parameter in zeropoint.get_command(None, name).params:
            for flag in parameter.opts if isinstance(parameter, click.Option) else ():
                yield f"flag {name} {flag}"
                choices = getattr(parameter.type, "choices", ())
                yield from (f"flag {name} {flag} {choice}" for choice in choices)


def keys_of(path, value):
    if isinstance(value, list):
        for item in value:
            yield from keys_of(f"{path}[]", item)
    elif isinstance(value, dict):
        for key, item in value.items():
            yield f"{path}.{key}"
            if key not in FREE_KEYS:
                yield from keys_of(f"{path}.{key}", item)


def json_keys():
    shutil.copy(MODEL, "model.tflite")
    shutil.copy(MODEL.with_name("input.npy"), "x.npy")
    shutil.unpack_archive(OWN_RTL)
    np.save("x.npy", np.load("x.npy")[:1])
    for command in COMMANDS:
        with contextlib.redirect_stdout(io.StringIO()) as printed:
            run([*command.split(), "--json"])
        yield from keys_of(f"json {command.split()[0]} ", json.loads(printed.getvalue()))


def table_rows(page):
    """The ports, and the fields of each stream."""
    for section in page.split("\n## "):
        heading = section.partition("\n")[0]
        if heading == "Ports" or heading.endswith("tdata"):
            for row in re.findall(r"^\| `(\S+)` \| (.*?) \| (.*?) \|", section, re.M):
                yield f"{heading} {' '.join(row)}"


def hardware():
    designs = {name: {"config": name} for name in CONFIGS}
    designs |= {name: {"block": name} for name in ("mac", "requant", "relu", "pool", "pipeline")}
    for name, design in designs.items():
        api.export_verilog(name, **design)
        yield from (f"port {name} {row}" for row in table_rows(Path(name, "ports.md").read_text()))
    registers = Path("base", "zeropoint_registers.h").read_text()
    for found in re.findall(r"#define (ZP_\w+) (0x\w+)(?: /\* (\w+))?|X\((\w+), (\w+)", registers):
        yield f"register {' '.join(filter(None, found))}"
    for header in ("zeropoint.h", "zeropoint_program.h"):
        code = re.sub(r"/\*.*?\*/", "", Path("base", header).read_text(), flags=re.S)
        declared = r"^typedef (?:struct|enum) \{.*?(?:^|, \w+ )\} \w+;|^\w[^\n{#]*\);"
        for declaration in re.findall(declared, code, re.M | re.S):
            text = " ".join(declaration.split())
            if text.startswith("typedef enum"):  # which may grow at its end
                members = re.findall(r"ZP_\w+(?: = \d+)?", text)
                yield from (f"c {text.split()[-1]} {n} {each}" for n, each in enumerate(members))
            else:
                yield f"c {text}"


def stored_names():
    """A field that is added without a default changes what its class needs."""
    for name, kind in KINDS.items():
        if isinstance(kind, enum.EnumType):
            yield from (f"stored {name}.{member.name}" for member in kind)
        elif dataclasses.is_dataclass(kind):
            given = inspect.signature(kind).parameters.values()
            yield from (f"stored {name}.{each.name}" for each in given)
            needed = sorted(each.name for each in given if each.default is each.empty)
            yield " ".join([f"stored {name} needs", *needed])


def surface():
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        return sorted({*calls(), *flags(), *json_keys(), *hardware(), *stored_names()})


if __name__ == "__main__":
    print("\n".join(surface()))

"""Files that describe the designs in tests/own_rtl/designs, and a layer for them."""

import json
import re
import shutil
import tomllib
from pathlib import Path

PROJECT = Path(__file__).parents[2]
DESIGNS = PROJECT / "tests" / "own_rtl" / "designs"
STYLES = DESIGNS.with_name("styles")  # the designs of the manual's examples

LAYER = {
    "op": "conv",
    "padding": "same",
    "relu": True,
    "pool": True,
    "bias": [300, -2000],
    "input": {"shape": [4, 4, 1], "scale": 0.5, "zero_point": -7},
    "weights": {
        "values": [
            [[[3], [-20], [7]], [[11], [40], [-9]], [[0], [5], [-31]]],
            [[[-128], [2], [64]], [[17], [-50], [127]], [[9], [-3], [1]]],
        ],
        "scale": [0.03125, 0.011],
    },
    "output": {"scale": 1.0, "zero_point": -30},
}

_FRAMES = {"input": {"code": "in_code"}, "output": {"code": "out_code"}}
UNITS = {
    "mac": {
        "input": {n: n for n in ("x", "w", "last", "x_zero_point", "w_zero_point", "bias")},
        "output": {"acc": "acc"},
    },
    "requant": {
        "match": "exact",
        "input": {name: name for name in ("acc", "multiplier", "shift", "zero_point")},
        "output": {"code": "code"},
    },
    "relu": {
        "type": "uint8",
        "input": {"code": "data[7:0]", "zero_point": "data[15:8]"},
        "output": {"code": "!code_n"},
    },
    "pool": _FRAMES | {"shape": [5, 3, 2], "output": {"code": "out_code", "last": "out_last"}},
    "layer": _FRAMES | {"model": "layer.toml", "match": "tflite-micro"},
}


def changed(fields, **changes):
    """A table is changed key by key, and None takes a key out."""
    merged = dict(fields)
    for key, value in changes.items():
        is_table = isinstance(value, dict) and key in fields
        merged[key] = changed(fields[key], **value) if is_table else value
    return {key: value for key, value in merged.items() if value is not None}


def write_toml(path, fields):
    def lines(table):
        return [f"{k} = {json.dumps(v)}" for k, v in table.items() if not isinstance(v, dict)]

    tables = [[f"[{k}]", *lines(v)] for k, v in fields.items() if isinstance(v, dict)]
    Path(path).write_text(
        "".join(f"{line}\n" for part in (lines(fields), *tables) for line in part)
    )
    return Path(path)


def describe(design, ready=True, fault=0, folder="my design", **changes):
    """Copies the designs into the folder. A fault is an input, so that it needs no other build."""
    shutil.copytree(DESIGNS, Path(folder, "rtl"), dirs_exist_ok=True)
    write_toml(Path(folder, "layer.toml"), LAYER)
    fields = {"version": 1, "unit": design, "sources": [f"rtl/{design}.sv"], "top": design}
    fields |= {"clock": "clk", "reset": "rst", "tie": {"fault": fault}} | UNITS[design]
    fields = changed(fields, input={"valid": "in_valid"}, output={"valid": "out_valid"})
    if ready:
        readies = {"input": {"ready": "in_ready"}, "output": {"ready": "out_ready"}}
        fields = changed(fields, defines={"READY": 1}, **readies)
    return write_toml(Path(folder, "dut.toml"), changed(fields, **changes))


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (PROJECT / page).read_text(), re.DOTALL)


def manual_designs():
    files = map(tomllib.loads, blocks("docs/own-rtl.md", "toml"))
    return {fields["top"]: fields for fields in files if "top" in fields}


def style(name, fault=0, **changes):
    """One of the manual's design files, beside its source."""
    shutil.copytree(STYLES, ".", dirs_exist_ok=True)
    faulty = {"parameters": {"FAULT": fault}} if fault else {}
    return write_toml("dut.toml", changed(manual_designs()[name], **faulty | changes))

"""`zeropoint vectors`: each format holds the layer's values."""

import json
import re
import subprocess
from pathlib import Path

import numpy as np
import pytest

from support.graphs import chain, constant, make, random_codes, tensor
from support.own_designs import LAYER, write_toml
from zeropoint import api
from zeropoint.model.model import Model
from zeropoint.model.resampling import TransposedConv
from zeropoint.model.window import Slide, Window
from zeropoint.sim import demo

X = random_codes((2, 4, 4, 1))
NAMES = ["input", "weights", "bias", "multiplier", "shift", "acc", "requant", "relu", "pool"]


@pytest.fixture
def expected(cli):
    np.save("x.npy", X)
    write_toml("layer.toml", LAYER)
    stages = vars(api.run_golden(api.make_layer(**LAYER), X).layers[0].stages)
    # The ratios are 2**-6, and 0.0055, which is 0.704 * 2**-7.
    multipliers = [2**30, int(float(np.float32(0.011)) * 2**37)]
    parameters = [LAYER["weights"]["values"], LAYER["bias"], multipliers, [-5, -7]]
    arrays = dict(zip(NAMES, [X, *parameters], strict=False)) | stages
    return {name: np.ravel(values).tolist() for name, values in arrays.items()}


def written(cli, *flags, model="layer.toml"):
    assert cli("vectors", model, "-o", "out", *flags).status == 0
    return json.loads(Path("out/manifest.json").read_text())


WORDS = {
    "hex": r"((?:[0-9a-f]+\n)+)",
    "coe": r"memory_initialization_radix=16;\nmemory_initialization_vector=\n((?:\w+,\n)*\w+);\n",
    "mif": r"DEPTH = {count};\nWIDTH = {width};\nADDRESS_RADIX = HEX;\nDATA_RADIX = HEX;\n"
    r"CONTENT\nBEGIN\n((?:\w+ : \w+;\n)+)END;\n",
}


@pytest.mark.parametrize("file_format", WORDS)
def test_memory_files_hold_what_the_manifest_says(cli, expected, file_format):
    files = written(cli, "--input", "x.npy", "--format", file_format)["files"]
    assert list(files) == NAMES
    for name, entry in files.items():
        text = Path("out", entry["file"]).read_text()
        body = re.fullmatch(WORDS[file_format].format(**entry), text)[1]
        words = map(bytes.fromhex, re.findall(r"(\w+)[,;]?$", body, re.MULTILINE))
        assert [int.from_bytes(word, signed=entry["signed"]) for word in words] == expected[name]
    assert Path("out/bias.hex").exists() == (file_format == "hex")
    assert (files["weights"]["order"], files["weights"]["shape"]) == ("OHWI", [2, 3, 3, 1])
    assert (files["acc"]["order"], files["acc"]["width"]) == ("NHWC", 32)


def test_the_c_files_compile_and_hold_the_values(cli, expected):
    written(cli, "--input", "x.npy", "--format", "c")
    loops = (
        f'for (int n = 0; n < LAYER_{name.upper()}_COUNT; n++) printf("%d ", (int)layer_{name}[n]);'
        for name in NAMES
    )
    includes = "".join(f'#include "out/{name}.c"\n' for name in NAMES)
    Path("main.c").write_text(f"#include <stdio.h>\n{includes}int main(void) {{{''.join(loops)}}}")
    subprocess.run(["cc", "-std=c99", "-Wall", "-Werror", "main.c", "-o", "main"], check=True)
    printed = subprocess.run("./main", capture_output=True, check=True).stdout.split()
    assert list(map(int, printed)) == [value for name in NAMES for value in expected[name]]


def test_the_include_has_shapes_and_zero_points(cli, expected):
    constants = written(cli, "--input", "x.npy")["constants"]
    found = re.findall(r"localparam integer (\w+) = (-?\d+);", Path("out/layer.svh").read_text())
    assert {name: int(value) for name, value in found} == constants
    wanted = {"FRAMES": 2, "INPUT_WIDTH": 4, "POOL_WIDTH": 2, "OUTPUT_CHANNELS": 2, "PAD_TOP": 1}
    wanted |= {"INPUT_ZERO_POINT": -7, "OUTPUT_ZERO_POINT": -30, "RELU_LOWER": -30}
    assert {name: constants[name] for name in wanted} == wanted


def test_a_later_layer_of_a_program_gets_what_the_one_before_gave(cli):
    assert cli("compile", demo.MODEL, "-o", "demo.zpx", "--match", "litert").status == 0
    written(cli, model="demo.zpx")
    pooled = Path("out/pool.hex").read_text()
    assert written(cli, "--layer", 1, model="demo.zpx")["match"] == "litert"
    assert Path("out/input.hex").read_text() == pooled


def test_constants_that_cannot_express_the_rule_give_a_warning(tmp_path):
    """3/6 and 9/6 are ties, and the nearest multiplier is a little above 1/6."""
    model = api.make_layer(
        "dense",
        input={"shape": [1], "scale": 1},
        weights={"values": [[3], [9]], "scale": 1},
        output={"scale": 6},
    )
    notes = []
    api.export_vectors(tmp_path / "out", model, np.int8([[1]]), say=notes.append)
    assert (tmp_path / "out/requant.hex").read_text() == "00\n02\n"
    assert "miss 1 of the values" in notes[0]


def test_a_bad_request_writes_nothing(cli, expected):
    cli("vectors", "layer.toml", "-o", "out", "--layer", 1).assert_refused("no layer 1", "0 to 0")
    cli("vectors", "layer.toml", "-o", ".").assert_refused("holds layer.toml")
    assert sorted(path.name for path in Path().iterdir()) == ["layer.toml", "x.npy"]


def test_a_transposed_convolution_has_its_stride_and_padding(cli):
    """Its output can be worked out again from the manifest alone."""
    source, weights = tensor((1, 3, 4, 1)), constant(random_codes((1, 3, 4, 1)))
    window = Window(Slide(3, 2, before=1), Slide(4, 3))
    fields = {"weights": weights, "window": window, "sizes": (5, 12)}
    layer = make(TransposedConv, source, tensor((1, 5, 12, 1), 200), **fields)
    api.export_vectors(
        "out", Model("m", "tflite", b"", chain(layer)), x := random_codes(source.shape)
    )
    own = json.loads(Path("out/manifest.json").read_text())["constants"]
    assert (own["TRANSPOSED"], own["KERNEL_HEIGHT"], own["KERNEL_WIDTH"]) == (1, 3, 4)
    height, width = 5 + own["PAD_TOP"] + own["PAD_BOTTOM"], 12 + own["PAD_LEFT"] + own["PAD_RIGHT"]
    assert (height, width) == (7, 13)
    sums = np.zeros((height, width), int)
    for (row, column), code in np.ndenumerate(x[0, :, :, 0]):
        top, left = row * own["STRIDE_Y"], column * own["STRIDE_X"]
        sums[top : top + 3, left : left + 4] += int(code) * weights.data[0, :, :, 0].astype(int)
    kept = sums[own["PAD_TOP"] :, own["PAD_LEFT"] :][:5, :12]
    assert Path("out/acc.hex").read_text().split() == [f"{n % 2**32:08x}" for n in kept.flat]

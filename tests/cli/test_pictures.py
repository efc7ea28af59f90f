"""A picture's shades go onto the range that the model was calibrated for."""

from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from support.graphs import chain, constant, conv, make, random_codes, tensor
from support.own_designs import LAYER, changed, write_toml
from zeropoint import api
from zeropoint.formats.tflite.writer import write_tflite
from zeropoint.model import operators as ops
from zeropoint.model.model import Model
from zeropoint.regress import Suite

PIXELS = np.arange(256, dtype=np.uint8).reshape(16, 16)


def graph(scale, zero_point, takes_floats, result_zero_point=-9, side=16):
    codes = tensor((1, side, side, 1), scale, zero_point)
    weights = constant(random_codes((2, 1, 1, 1)).clip(-127), 0.01)
    layer = conv(codes, weights, scale, result_zero_point)
    quantizer = make(ops.Quantize, tensor(codes.shape, dtype=np.float32), codes)
    return chain(*[quantizer] * takes_floats, layer)


@pytest.fixture
def codes_of(cli):
    """The first layer's input for the picture, as `vectors` writes it, and the command's result."""
    Image.fromarray(PIXELS).save("x.png")

    def run(own, *flags, source="x.png"):
        Path("m.tflite").write_bytes(write_tflite(own))
        result = cli(
            "vectors", "m.tflite", "--match", "litert", "--input", source, "-o", "v", *flags
        )
        words = Path("v/input.hex").read_text().split() if result.status == 0 else []
        return np.uint8([int(word, 16) for word in words]).view(np.int8).tolist(), result

    return run


@pytest.mark.parametrize(
    ("scale", "zero_point", "phrase"),
    [
        (1, -128, "black is 0 and white is 255"),
        (1 / 255, -128, "black is 0 and white is 1,"),
        (1 / 127.5, -1, "black is -0.9961 and white is 1.004"),
        (1 / 128, 0, "black is -1 and white is 0.9922"),
        (0.0187, -14, "black is -2.132 and white is 2.637"),
    ],
)
def test_a_float_model_gets_the_codes_of_its_int8_twin(codes_of, scale, zero_point, phrase):
    codes, result = codes_of(graph(scale, zero_point, True))
    assert codes == codes_of(graph(scale, zero_point, False))[0] == list(range(-128, 128))
    assert (phrase in result.err, "saturated" in result.err) == (True, False)


@pytest.mark.parametrize("takes_floats", [True, False])
def test_a_symmetric_model_asks_for_the_range(codes_of, takes_floats):
    own = graph(1 / 127, 0, takes_floats, result_zero_point=0)
    codes_of(own)[1].assert_refused("x.png", "symmetric", "--pixel-range")
    assert codes_of(own, "--pixel-range", "0,1")[0] == [round(n * 127 / 255) for n in range(256)]
    codes = codes_of(own, "--pixel-range", "-1,1")[0]
    assert (codes[0], codes[-1]) == (-127, 127)


def test_a_layer_file_takes_the_shades_as_its_codes(cli):
    Image.fromarray(PIXELS[:4, :4]).save("x.png")
    write_toml("layer.toml", changed(LAYER, input={"zero_point": 0}, output={"zero_point": 0}))
    assert "code = pixel - 128" in cli("golden", "layer.toml", "--input", "x.png").err


def test_floats_that_saturate_at_the_models_own_quantizer_are_reported(codes_of):
    own = graph(1 / 255, -128, True)
    np.save("x.npy", PIXELS.reshape(1, 16, 16, 1).astype(np.float32))
    for _, result in (codes_of(own, source="x.npy"), codes_of(own, "--pixel-range", "0,255")):
        assert "254 of 256 values saturated at the model's operator 0" in result.err
        assert "takes 0 to 1" in result.err


def test_a_bad_range_or_a_model_of_one_pixel_is_refused(cli, codes_of):
    own = graph(1, -128, True)
    np.save("x.npy", np.zeros((1, 16, 16, 1), np.float32))
    for text in ("1", "0,1,2", "a,b", "1,1", "0,nan", "0,inf"):
        codes_of(own, "--pixel-range", text)[1].assert_refused("range")
    codes_of(own, "--pixel-range", "0,1", source="x.npy")[1].assert_refused("no PNG or JPEG")
    cli("golden", "m.tflite", "--pixel-range", "0,1").assert_refused("--input")
    codes_of(graph(1, -128, True, side=1))[1].assert_refused("one pixel", "--shape")


def test_a_regression_covers_the_calibrated_range():
    program = api.compile_model(Model("m", "tflite", b"", graph(1, -128, True)))
    suite = Suite(configs=(program.config,), programs={program.config: (program,)}, inferences=4)
    inputs = np.array([job.inputs[0] for job in suite.case(0).jobs])
    assert (inputs.min() < 5, inputs.max() > 250) == (True, True)

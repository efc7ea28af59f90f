"""The forms that importers spell with several operators: on the RTL, and in the C driver."""

import numpy as np
import pytest

from support.firmware import OK
from zeropoint import api
from zeropoint.golden.network import carry_state, infer
from zeropoint.model.match import Match
from zeropoint.regress.model_files.plans import Plan

TFLITE = "ADD_N DIV EMBEDDING_LOOKUP FILL REDUCE_MIN SELECT SVDF TOPK_V2"
ONNX = "Clip of codes,ConvInteger,Gather by tokens,MatMulInteger,Range,ReduceMin,TopK,Where"
# A runtime, a recipe, and an unusual form that its file must have.
FORMS = [
    *((Match.TFLITE_MICRO, name, None) for name in TFLITE.split()),
    *((Match.ONNXRUNTIME, name, None) for name in (*ONNX.split(","), "unquantized sums")),
    (Match.TFLITE_MICRO, "DEPTHWISE_CONV_2D", "int4 weights"),
    (Match.ONNXRUNTIME, "Conv", "int4 weights"),
    (Match.ONNXRUNTIME, "Conv", "three spatial axes"),
    (Match.ONNXRUNTIME, "MaxPool", "three spatial axes"),
]


def drawn(runtime, recipe, form, count, config="base"):
    """Programs of the recipe, each with its inputs."""
    found = []
    for seed in range(30_000):
        plan = Plan(seed, runtime, (recipe,), 0.05 if form else 0, range(1), longest=12)
        if plan.unusual_forms in ([[form], ["no bias", form]] if form else [[]]):
            program = api.compile_model(api.load_model(plan.file.source), config=config)
            found.append((program, plan.file.inputs))
        if len(found) == count:
            return found
    raise AssertionError(f"only {len(found)} files have that form")


def assert_on_rtl(cases):
    for program, inferences in cases:
        for inputs in inferences[-2:]:
            result = api.simulate(program, inputs, stalls=0.2)
            assert result.ok, result.first_mismatch


@pytest.mark.parametrize(("runtime", "recipe", "form"), FORMS)
def test_the_rtl_equals_golden(runtime, recipe, form):
    assert_on_rtl(drawn(runtime, recipe, form, 2))


@pytest.mark.long
@pytest.mark.parametrize("config", ["small", "base-x2"])
@pytest.mark.parametrize(("runtime", "recipe", "form"), FORMS)
def test_the_rtl_of_other_configs_equals_golden(runtime, recipe, form, config):
    assert_on_rtl(drawn(runtime, recipe, form, 10, config))


@pytest.mark.ci
def test_the_c_driver_equals_golden(firmware):
    cases = [case for form in FORMS[:-4] for case in drawn(*form, 3)]
    steps = [step for n in range(len(cases)) for step in (f"load {n}", "infer", "infer")]
    given = [values for _, inferences in cases for inputs in inferences[:2] for values in inputs]
    run, expected = firmware([program for program, _ in cases], steps, given), b""
    for program, inferences in cases:
        graph = program.model.graph
        sequence = carry_state(graph, inferences[:2], program.match)
        for inputs in sequence:
            expected += b"".join(
                own.tobytes() for own in infer(graph, inputs, program.match).outputs
            )
    assert set(run.statuses) == {OK}
    assert bytes(run.outputs) == expected


def test_int4_weights_stay_narrow_in_the_image_of_a_config_that_unpacks():
    def image_bytes(reach, config):
        values = np.random.default_rng(0).integers(-reach, reach, (128, 512), np.int8)
        codings = {"input": {"shape": [512], "scale": 0.1}, "output": {"scale": 9.0}}
        layer = api.make_layer("dense", weights={"values": values, "scale": 0.1}, **codings)
        return len(api.compile_model(layer, config=config).image)

    assert image_bytes(8, "base-x2") < 0.6 * 128 * 512 < 128 * 512 < image_bytes(8, "base")

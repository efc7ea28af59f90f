"""The four StableHLO forms: MLIR's verifier, the way back, IREE, and TOSA's reference model."""

import json
import re
from dataclasses import replace

import numpy as np
import pytest
from iree.compiler import ir

from support.graphs import chain, constant, dense, tensor
from support.mlir import Coded, Program, in_golden_and_rtl, plain
from support.oracles import run_oracle
from zeropoint import api
from zeropoint.formats.load import load_file, parse_model
from zeropoint.model.model import Model
from zeropoint.regress.generator import Style, random_network
from zeropoint.sim import demo

FORMS = ("quantized", "qdq", "math", "tosa")


def random_model(seed):
    style = Style(("tflite", "onnx")[seed % 2], (np.int8, np.int8, np.uint8)[seed % 3])
    network = random_network(seed, style, range(1, 5))
    return Model("random", "tflite", b"", network.graph), network.inputs


def from_corpus(corpus, name, count=100):
    (path,) = (corpus / "models").glob(f"{name}.*")
    return api.load_model(path), np.load(corpus / "vectors" / f"{name}.input.npy")[:count]


def verified(model, form, **options):
    text = api.lower_model(model, form, **options)
    with ir.Context():
        assert ir.Module.parse(text).operation.verify()
    return text


def read_back(model, form, **options):
    return parse_model(verified(model, form, **options).encode(), f"{form}.mlir")


def assert_same_outputs(outputs, model, inputs):
    expected = api.run_golden(model, inputs, match="stablehlo").outputs
    for ours, theirs in zip(outputs, expected, strict=True):
        np.testing.assert_array_equal(ours, theirs, strict=True)


def check_round_trips(model, inputs):
    for form in "quantized", "qdq":
        assert_same_outputs(api.run_golden(read_back(model, form), inputs).outputs, model, inputs)
    assert "!quant" not in verified(model, "math")


@pytest.mark.parametrize("seed", range(30))
def test_random_networks_come_back_the_same(seed):
    check_round_trips(*random_model(seed))


@pytest.mark.parametrize("seed", range(15))
def test_random_networks_come_back_from_tosa_and_run_on_the_rtl(seed):
    model, inputs = random_model(seed)
    one_operator = model.graph.operators[0]
    assert api.simulate(api.compile_model(read_back(model, "tosa")), inputs).ok
    # Another rounding moves one operator's result by one code at most.
    first = replace(
        model, graph=replace(model.graph, outputs=(one_operator.output,), operators=(one_operator,))
    )
    ours = api.run_golden(read_back(first, "tosa", rounding="single"), inputs).outputs[0]
    exact = api.run_golden(first, inputs, match="exact").outputs[0]
    assert np.abs(ours.astype(np.float64) - exact).max() <= 1


@pytest.mark.ci
@pytest.mark.parametrize(
    "name", ["digits_int8", "digits_float_io", "digits_qop_uint8", "kws", "resnet8"]
)
def test_real_models_come_back_the_same(corpus, name):
    model, inputs = from_corpus(corpus, name)
    check_round_trips(model, inputs)
    for form in "quantized", "qdq", "tosa":
        back = read_back(model, form)
        if (form, name) != ("tosa", "digits_qop_uint8"):  # TOSA reaches uint8 only through int8
            assert len(back.graph.layers) == len(model.graph.layers)
        assert api.simulate(api.compile_model(back), inputs[:2]).ok


@pytest.mark.ci
def test_the_public_tests_pass_in_the_forms_that_come_back(corpus):
    """Their weights are computed, and they hold every kind of move."""
    for path in sorted((corpus / "stablehlo").glob("*.mlir")):
        file = load_file(path)
        for model in map(file.model, file.quantized):
            check_round_trips(model, None)


@pytest.mark.parametrize("name", ["add", "multiply"])
@pytest.mark.parametrize("axis", [None, 1])
def test_narrow_ranges_and_scales_along_an_axis_with_a_relu(name, axis):
    scales = np.array([0.02, 0.03, 0.05]) if axis else 0.02
    program, floats = Program(), plain((40, 3))
    kinds = [Coded((40, 3), scales * factor, 3, "i8", axis, (-100, 90)) for factor in (1, 1.3, 1.1)]
    total = program.op(name, [program.dequantize(program.argument(k)) for k in kinds[:2]], floats)
    activated = program.op("maximum", [total, program.constant(np.zeros((40, 3)))], floats)
    model = program.model(program.quantize(activated, kinds[2]))
    check_round_trips(model, None)
    ours = api.run_golden(read_back(model, "tosa")).outputs[0]
    assert (ours.min(), ours.max()) == (3, 90)
    assert np.abs(ours - api.run_golden(model).outputs[0]).max() <= 1


def test_each_form_has_its_own_operations():
    model = api.load_model(demo.MODEL)
    used = {
        form: set(re.findall(r"(?:stablehlo|tosa)\.(\w+)", verified(model, form))) for form in FORMS
    }
    marks = {"uniform_quantize", "uniform_dequantize", "rescale", "round_nearest_even"}
    assert {form: names & marks for form, names in used.items()} == {
        "quantized": {"uniform_quantize"},
        "qdq": {"uniform_quantize", "uniform_dequantize"},
        "math": {"round_nearest_even"},
        "tosa": {"rescale"},
    }


def test_a_channel_of_scale_0_is_written_with_weights_of_0():
    weights, bias = constant([[127], [127]], [0, 2**-8]), constant([9, 0], None, dtype=np.int32)
    model = Model("dead", "tflite", b"", chain(dense(tensor((1, 1)), weights, 1, 7, bias=bias)))
    outputs = api.run_golden(read_back(model, "qdq"), np.array([[127]], np.int8)).outputs
    assert outputs[0].tolist() == [[7, 70]]


def test_a_tensors_name_stays_text():
    name = '1 "x"\n// -----\n}) %0 = \\ é'
    operator = dense(tensor((1, 1), name=name), constant([[2]]))
    operator = replace(operator, origin=replace(operator.origin, name=name))
    back = read_back(Model("named", "tflite", b"", chain(operator)), "quantized")
    assert api.run_golden(back, np.array([[3]], np.int8)).outputs[0].tolist() == [[6]]


def test_what_a_form_cannot_say_is_refused_by_name(cli):
    cli("lower", demo.MODEL, "--to", "tosa", "-o", "tosa.mlir")
    cli("lower", "tosa.mlir", "--to", "qdq", "-o", "out.mlir").assert_refused("line", "only tosa")
    cli("lower", "tosa.mlir", "--to", "tosa", "-o", "tosa.mlir").assert_refused("also uses")
    cli("lower", "tosa.mlir", "--to", "math", "--rounding", "single", "-o", "x").assert_refused(
        "only the tosa"
    )
    assert (
        cli("lower", "tosa.mlir", "--to", "tosa", "-o", "again.mlir", "--json").json["form"]
        == "tosa"
    )
    outputs = [
        api.run_golden(api.load_model(name)).outputs[0] for name in ("tosa.mlir", "again.mlir")
    ]
    np.testing.assert_array_equal(*outputs)


def run_in_iree(text, inferences):
    from iree import compiler, runtime

    # The host's own instructions include a fused multiply-add, which the form has to withstand.
    flags = ["--iree-llvmcpu-target-cpu=host"]
    binary = compiler.compile_str(
        text, target_backends=["llvm-cpu"], input_type="stablehlo", extra_args=flags
    )
    main = runtime.load_vm_flatbuffer(binary, driver="local-sync").main
    results = (main(*inputs) for inputs in inferences)
    return [
        [each.to_host().copy() for each in (r if isinstance(r, tuple) else [r])] for r in results
    ]


@pytest.mark.long
@pytest.mark.parametrize(
    "name", ["digits_int8", "digits_float_io", "digits_qop_uint8", "anomaly", "resnet8", "kws"]
)
def test_iree_gives_goldens_outputs_for_real_models(corpus, name):
    model, inputs = from_corpus(corpus, name)
    results = run_in_iree(verified(model, "math"), [[one[None]] for one in inputs])
    assert_same_outputs([np.concatenate([outputs[0] for outputs in results])], model, inputs)


@pytest.mark.long
@pytest.mark.parametrize("seed", range(60))
def test_iree_gives_goldens_outputs_for_random_networks(seed):
    model, inputs = random_model(seed)
    (outputs,) = run_in_iree(verified(model, "math"), [inputs])
    outputs = [
        values.view(own.dtype) for values, own in zip(outputs, model.graph.outputs, strict=True)
    ]
    assert_same_outputs(outputs, model, inputs)


def tosa_reference(folder, lines, values):
    """`lines` are four constants and the rescale that uses them, as they stand in the file."""
    source, source_type, result_type = re.search(
        r'rescale"\((%\w+).* : \((.*?),.* -> (.*)', lines[-1]
    ).groups()
    returned = f"return {lines[-1].split()[0]} : {result_type}"
    body = "\n".join([*lines, returned])
    (folder / "rescale.mlir").write_text(
        f"func.func @main({source}: {source_type}) -> {result_type} {{\n{body}\n}}\n"
    )
    np.save(folder / "input.npy", values)
    run_oracle(
        "tosa",
        "tosa-translate",
        "--serialize",
        folder / "rescale.mlir",
        "-o",
        folder / "rescale.tosa",
    )
    description = {
        "tosa_file": "rescale.tosa",
        "ifm_name": ["TosaInput_0"],
        "ifm_file": ["input.npy"],
        "ofm_name": ["TosaOutput_0"],
        "ofm_file": ["output.npy"],
    }
    (folder / "desc.json").write_text(json.dumps(description))
    (folder / "output.npy").unlink(missing_ok=True)
    run_oracle("tosa", "tosa_reference_model", "--test_desc", folder / "desc.json")
    return np.load(folder / "output.npy")


def rescales_in(text):
    lines = text.splitlines()
    return [lines[n - 4 : n + 1] for n, line in enumerate(lines) if '"tosa.rescale"' in line]


@pytest.mark.long
def test_each_rescale_of_digits_on_the_rtl_is_the_tosa_reference_models(corpus, tmp_path):
    model, inputs = from_corpus(corpus, "digits_int8")
    text = verified(model, "tosa")
    back = parse_model(text.encode(), "tosa.mlir")
    assert text.count("DOUBLE_ROUND") == len(rescales_in(text)) == len(back.graph.layers) == 3
    # The RTL's own `acc` and `requant` are compared with golden's, value by value.
    assert api.simulate(api.compile_model(back), inputs).ok
    for lines, layer in zip(rescales_in(text), api.run_golden(back, inputs).layers, strict=True):
        one, stacked = "tensor<1x", f"tensor<{len(inputs)}x"
        lines[-1] = re.sub(rf"(\(|-> ){one}", rf"\1{stacked}", lines[-1])
        np.testing.assert_array_equal(
            tosa_reference(tmp_path, lines, layer.stages.acc), layer.stages.requant
        )


def rescale_program(shape, multipliers, shifts, mode, zero_point=0):
    program = Program()
    operands = [program.argument(plain(shape, "i32"))]
    settings = (multipliers, "i32"), (shifts, "i8"), ([0], "i32"), ([zero_point], "i8")
    for values, element in settings:
        kind = plain([len(values)], element)
        operands.append(
            program.op("tosa.const", [], kind, f"values = dense<{list(values)}> : {kind}")
        )
    attributes = (
        f"scale32 = true, rounding_mode = #tosa.rounding_mode<{mode}_ROUND>, per_channel = "
        f"{str(len(shifts) > 1).lower()}, input_unsigned = false, output_unsigned = false"
    )
    return program, program.op("tosa.rescale", operands, plain(shape, "i8"), attributes)


@pytest.mark.long
@pytest.mark.parametrize("mode", ["SINGLE", "DOUBLE"])
def test_ties_of_a_rescale_on_the_rtl_are_the_tosa_reference_models(tmp_path, mode):
    random = np.random.default_rng(0)
    multipliers = np.where(np.arange(16) % 2, random.integers(2**30, 2**31, 16), 2**30)
    shifts = np.arange(29, 45)
    ties = (np.arange(-140, 140)[:, None, None] + 0.5) * 2.0**shifts / multipliers
    values = np.int32(np.rint(ties) + np.arange(-1, 2)[:, None])
    program, result = rescale_program(values.shape, multipliers.tolist(), shifts.tolist(), mode, -5)
    expected = tosa_reference(tmp_path, program.lines, values)
    np.testing.assert_array_equal(in_golden_and_rtl(program.model(result), [values]), expected)


@pytest.mark.parametrize(
    ("mode", "expected"),
    [("SINGLE", [-1, -1, 0, 0, 0, 1, 1]), ("DOUBLE", [-2, -1, -1, 0, 1, 1, 2])],
)
def test_a_rescale_by_a_quarter_rounds_once_or_twice(mode, expected):
    values = np.array([-6, -3, -2, -1, 1, 2, 5], np.int32)
    program, result = rescale_program(values.shape, [2**30], [32], mode)
    assert in_golden_and_rtl(program.model(result), [values]).tolist() == expected


OLDER_SPELLINGS = """
!x = tensor<3x!quant.uniform<i8:f32, 0.5:-1>>
!y = tensor<3x!quant.uniform<i8:f32, 1.0:10>>
func.func @main(%x: !x) -> (!y, !y) {
  %a = tosa.rescale %x {double_round = false, input_zp = -1 : i32, output_zp = 10 : i32,
    multiplier = array<i32: 1073741824>, shift = array<i8: 31>, per_channel = false,
    scale32 = true} : (!x) -> !y
  %m = "tosa.const"() {value = dense<1073741824> : tensor<1xi32>} : () -> tensor<1xi32>
  %s = "tosa.const"() {value = dense<31> : tensor<1xi8>} : () -> tensor<1xi8>
  %i = "tosa.const"() {values = dense<-1> : tensor<1xi8>} : () -> tensor<1xi8>
  %o = "tosa.const"() <{values = dense<10> : tensor<1xi8>}> : () -> tensor<1xi8>
  %b = tosa.rescale %x, %m, %s, %i, %o {rounding_mode = SINGLE_ROUND, scale32 = true,
    per_channel = false, input_unsigned = false, output_unsigned = false}
    : (!x, tensor<1xi32>, tensor<1xi8>, tensor<1xi8>, tensor<1xi8>) -> !y
  return %a, %b : !y, !y
}
"""


@pytest.mark.parametrize("match", ["stablehlo", "litert"])
def test_older_spellings_of_a_rescale_which_no_match_changes(match):
    program = api.compile_model(parse_model(OLDER_SPELLINGS.encode(), "older.mlir"), match=match)
    result = api.simulate(program, np.array([-4, 0, 7], np.int8))
    assert result.ok
    assert [values.tolist() for values in result.outputs] == [[9, 11, 14]] * 2

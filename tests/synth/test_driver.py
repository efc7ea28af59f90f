"""The C driver under the sanitizers, linked to the Verilated core."""

import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from support.files import small_model
from support.firmware import BUSY, OK, STRICT
from support.graphs import chain, constant, dense, make, program_of, random_codes, tensor
from support.tools import passing
from zeropoint import api
from zeropoint.driver.program import c_identifier
from zeropoint.golden.network import infer
from zeropoint.isa.commands import Region
from zeropoint.isa.registers import ERROR_MEANINGS, ErrorCode
from zeropoint.model import movement
from zeropoint.model import operators as ops
from zeropoint.model.graph import Graph
from zeropoint.model.match import Match
from zeropoint.synth.c_program import program_source

pytestmark = pytest.mark.ci

HERE = Path(__file__).parent


def recorded(corpus, name):
    return [np.load(corpus / f"vectors/{name}.{part}.npy") for part in ("input", "expected")]


def test_it_runs_digits_and_then_kws_and_recovers_from_bus_errors(firmware, corpus):
    names = ("digits_int8", "kws")
    digits, kws = (api.compile_model(api.load_model(corpus / f"models/{n}.tflite")) for n in names)
    (x, y), (sound, word) = (recorded(corpus, name) for name in names)
    steps = ["load 0", "infer", "infer", "load 1", "infer"]
    steps += [f"fail {Region.INPUT.value} 8", "infer", f"fail {Region.OUTPUT.value} 8", "infer"]
    steps += ["fail 0 0", "infer"]
    run = firmware([digits, kws], steps, [x[0], x[1], sound[0], sound[0], sound[0], sound[1]])

    failures = [ERROR_MEANINGS[code] for code in (ErrorCode.READ_FAILED, ErrorCode.WRITE_FAILED)]
    assert run.statuses == [OK] * 6 + [failures[0], OK, failures[1], OK, OK]
    assert run.outputs == y[:2].tobytes() + word[:2].tobytes()
    simulated = api.simulate(kws, sound[:1])
    assert run.cycles[4] == run.cycles[-1] == simulated.cycles[0]
    assert run.working[4] == simulated.counts["working"]


@pytest.mark.parametrize(
    "name", ["digits_float_io.tflite", "digits_uint8_io.tflite", "digits_qop_uint8.onnx"]
)
def test_a_model_with_host_operators_gives_its_runtimes_outputs(firmware, corpus, name):
    program = api.compile_model(api.load_model(corpus / "models" / name))
    x, y = recorded(corpus, Path(name).stem)
    assert firmware([program], ["load 0", *["infer"] * 4], x[:4]).outputs == y[:4].tobytes()


def test_it_refuses_what_cannot_run_and_times_out(firmware, tmp_path):
    model = api.load_model(small_model(tmp_path / "small.tflite"))
    own, foreign = (api.compile_model(model, config=config) for config in ("base", "small"))
    image = own.image[:4] + (99).to_bytes(4, "little") + own.image[8:]
    newer = replace(own, image=image)
    x = random_codes(model.graph.inputs[0].shape)
    script = [
        ("start", "no program is loaded"),
        ("load 1", ERROR_MEANINGS[ErrorCode.WRONG_CONFIG]),
        ("load 2", ERROR_MEANINGS[ErrorCode.WRONG_VERSION]),
        ("load-short 0", "the memory has less room than the program's memory_bytes"),
        ("load-askew 0", ERROR_MEANINGS[ErrorCode.MISALIGNED]),
        ("load 0", OK),
        ("wait 5", "no inference was started"),
        ("start", OK),
        ("wait 2", BUSY),
        ("start", BUSY),
        ("abort", OK),
        ("wait 1000", ERROR_MEANINGS[ErrorCode.ABORTED]),
        ("limit 150", OK),
        ("start", OK),
        ("wait 1000", ERROR_MEANINGS[ErrorCode.TIMEOUT]),
        ("limit 100000", OK),
        ("infer", OK),
    ]
    run = firmware([own, foreign, newer], [step for step, _ in script], [x])
    assert run.statuses == [status for _, status in script]
    assert run.outputs == api.run_golden(model, x).outputs[0].tobytes()


def test_wide_results_run_and_a_later_format_is_refused(firmware):
    product = dense(tensor((2, 9)), constant(random_codes((5, 9))))
    codes = replace(product.output.codes, limits=(-(2**31), 2**31 - 1))
    sums = replace(product.output, dtype=np.dtype(np.int32), quantization=codes)
    program, x = program_of(chain(replace(product, output=sums))), random_codes((2, 9), seed=1)
    source = program_source(program, "p1")
    assert "/* format */ 2," in source
    later = source.replace("/* format */ 2,", "/* format */ 3,")
    run = firmware([program, later], ["load 1", "load 0", "infer"], [x])
    assert run.statuses == [ERROR_MEANINGS[ErrorCode.WRONG_VERSION], OK, OK]
    assert run.outputs == (x.astype("<i4") @ product.weights.data.T).tobytes()


def awkward_floats(coded_as):
    """Those around each tie, and those that are no ordinary number."""
    ties = ((np.arange(-300, 300) + 0.5) * coded_as.scale).astype(np.float32)
    near = [(ties.view(np.int32) + step).view(np.float32) for step in range(-3, 4)]
    return np.concatenate([*near, np.float32([0, -0.0, np.inf, -np.inf, np.nan, 3e38, -1e-45])])


def host_graph(match, dtype):
    """Every kind of host operator, each with an output of its own."""
    lowest = np.iinfo(dtype).min
    coding = {"scale": 0.0371, "zero_point": lowest + 101, "dtype": dtype}
    reals = awkward_floats(tensor((1,), **coding))
    operators, inputs = [], {tensor(reals.shape, dtype=np.float32): reals}

    def add(kind, source, shape=None, like=None, **fields):
        output = tensor(shape or source.shape, **like or {"dtype": np.float32})
        operators.append(make(kind, source, output, **fields))
        return output

    add(ops.Quantize, next(iter(inputs)), like=coding)
    shares = {"scale": 1 / 256, "zero_point": lowest, "dtype": dtype}
    for n, (depth, scale) in enumerate([(2, 0.02), (10, 0.17), (12, 1.3), (300, 0.05)]):
        logits = tensor((6000 // depth, depth), scale, lowest + 9, dtype)
        inputs[logits] = random_codes(logits.shape, dtype, n)
        add(ops.Softmax, logits, like=shares, beta=1 + n % 2)
    floats = add(ops.Softmax, add(ops.Dequantize, logits))
    turned = add(
        movement.Transpose, add(movement.Reshape, floats, (4, 5, 300)), (300, 4, 5), axes=(2, 0, 1)
    )
    kept = range(290, 3, -41), range(1, 2), range(0, 5, 2)
    cut = add(movement.Slice, turned, (7, 3), indices=kept)
    padded = add(movement.Pad, cut, (10, 4), margins=((1, 2), (0, 1)), value=-2.5)
    tail = constant(np.arange(20).reshape(10, 2), None, dtype=np.float32)
    add(movement.Concatenate, padded, (10, 10), others=(tail, padded), axis=1)
    graph = Graph(tuple(inputs), tuple(op.output for op in operators), tuple(operators))
    return program_of(graph, match), list(inputs.values())


def test_every_host_operator_equals_golden_under_every_match(firmware):
    cases = [host_graph(match, dtype) for match in Match for dtype in (np.int8, np.uint8)]
    steps = [step for n in range(len(cases)) for step in (f"load {n}", "infer")]
    run = firmware([p for p, _ in cases], steps, [x for _, inputs in cases for x in inputs])
    assert set(run.statuses) == {OK}
    got = memoryview(run.outputs)
    for program, inputs in cases:
        graph = program.model.graph
        for operator, expected in zip(
            graph.operators, infer(graph, inputs, program.match).outputs, strict=True
        ):
            ours = np.frombuffer(got[: expected.nbytes], expected.dtype).reshape(expected.shape)
            np.testing.assert_array_equal(ours, expected, f"{operator.origin}, {program.match}")
            got = got[expected.nbytes :]
    assert not got


def test_a_program_of_format_1_still_runs(firmware):
    """It quantizes at scale 0.5, multiplies by [[1, 2], [3, -4]], and dequantizes."""
    stored = (HERE / "program_format_1.c").read_text()
    run = firmware([stored], ["load 0", "infer"], [np.float32([1.5, -2.1])])
    assert np.frombuffer(run.outputs, np.float32).tolist() == [-2.5, 12.5]


def test_a_tensors_name_stays_text(firmware):
    name = 'a"; */ ??/\n\\ %s 7\x017 größe'
    graph = chain(dense(tensor((1, 2), name=name), constant([[1, 2]])))
    assert firmware([program_of(graph)], ["load 0", "name"]).outputs == name.encode()


def test_the_driver_needs_no_library_and_a_program_compiles_alone(cli):
    cli("verilog", "-o", "out", "--config", "small")
    passing(
        f"cc {STRICT} -O2 -ffreestanding -nostdlib -fno-stack-protector -r -o ../driver.o *.c",
        "out",
    )
    assert (
        passing("nm --undefined-only driver.o", ".").replace("U _GLOBAL_OFFSET_TABLE_", "").strip()
        == ""
    )

    assert (
        "as model_2_fast_program"
        in cli("compile", small_model(), "-o", "2 fast.c", "--format", "c").out
    )
    passing(
        f"cc {STRICT} -c '2 fast.c' -o program.o && c++ -Wall -Werror -x c++ -c '2 fast.c'", "."
    )
    assert "model_2_fast_program" in passing("nm program.o", ".")
    assert re.search(r"\.rodata .* 2\*\*6", passing("objdump -h program.o", ".")), (
        "the image's alignment"
    )


@pytest.mark.parametrize(
    ("stem", "name"), [("kws-v2", "kws_v2"), ("é", "model"), ("zp", "model_zp")]
)
def test_any_file_name_gives_a_c_name(stem, name):
    assert c_identifier(stem) == name


def test_the_manuals_example_compiles(cli):
    cli("verilog", "-o", "out", "--config", "small")
    cli("compile", small_model(), "-o", "kws.c", "--format", "c")
    page = (HERE.parents[1] / "docs" / "integration.md").read_text()
    Path("example.c").write_text("\n".join(re.findall(r"```c\n(.*?)```", page, re.DOTALL)))
    assert passing(f"cc {STRICT} -Iout -c example.c", ".") == ""


def test_the_manuals_barrier_covers_devices(cli):
    """RISC-V's is compiled. For Arm there is no compiler here, so its branch is only chosen."""
    cli("verilog", "-o", "out", "--config", "small")
    cli("compile", small_model(), "-o", "kws.c", "--format", "c")
    page = (HERE.parents[1] / "docs" / "integration.md").read_text()
    Path("example.c").write_text(re.search(r"```c\n(.*?)```", page, re.DOTALL)[1])
    riscv = passing("riscv64-unknown-elf-gcc -ffreestanding -O2 -Iout -S -o - example.c", ".")
    assert riscv.count("fence iorw, iorw") == 2
    for architecture in ("__arm__", "__aarch64__"):
        assert '"dsb sy"' in passing(f"cc -D{architecture} -Iout -E example.c", ".")

"""The C driver behind a write-back cache, and with an image that runs where it lies."""

import ctypes
from itertools import product
from pathlib import Path

import numpy as np
import pytest

from support.firmware import OK
from support.graphs import (
    attention_like,
    chain,
    constant,
    dense,
    make,
    program_of,
    random_codes,
    tensor,
)
from support.streaming import streaming_model
from support.tools import passing
from zeropoint import api
from zeropoint.driver.sources import driver_files
from zeropoint.golden.network import infer
from zeropoint.isa.registers import ERROR_MEANINGS, ErrorCode
from zeropoint.model import operators as ops
from zeropoint.model.graph import Graph
from zeropoint.model.movement import Reshape

pytestmark = pytest.mark.ci

CLEAN, BOTH = 1, 3  # the hooks that firmware.c gives the driver
LINES = "the memory must be whole cache lines, of a power of 2 bytes"


def classifier():
    """Format 1, with the host's steps on both sides, whose tensors follow the core's results."""
    codes = make(ops.Quantize, tensor((1, 100), dtype=np.float32), tensor((1, 100), 0.05, 3))
    scores = dense(codes.output, constant(random_codes((70, 100)).clip(-127), 0.002), 0.04, -5)
    return chain(codes, scores, make(ops.Softmax, scores.output, tensor((1, 70), 1 / 256, -128)))


@pytest.fixture
def cases(tmp_path):
    """Programs with one segment, with two, and with state; 4 inputs of each, and the outputs."""
    streaming = api.load_model(streaming_model(tmp_path / "streaming.tflite"))
    programs = [
        program_of(classifier()),
        program_of(attention_like()),
        api.compile_model(streaming),
    ]
    inputs = [random_codes((4, 100)) / np.float32(20), random_codes((4, 12)), random_codes((4, 4))]
    pairs = zip(programs, inputs, strict=True)
    return programs, inputs, [api.run_golden(p.model, x).outputs[0].tobytes() for p, x in pairs]


def test_it_gives_the_right_bits_behind_a_cache_with_any_line(firmware, cases):
    programs, inputs, expected = cases
    steps, rounds = [], 0
    for line in (16, 64, 128, 256):
        steps.append(f"cache {line} {BOTH}")
        for how in ("load", "place"):
            for n in range(len(programs)):
                steps += [f"{how} {n}", *["infer"] * 4, "reset", *["infer"] * 4]
            rounds += 1
    run = firmware(programs, steps, [x for x in inputs for _ in range(2)] * rounds)
    assert set(run.statuses) == {OK}
    assert run.outputs == b"".join(2 * each for each in expected) * rounds


def test_a_later_segments_input_may_share_a_line_with_the_first_ones_results(firmware):
    scores = dense(tensor((1, 256)), constant(random_codes((10, 256)).clip(-127), 0.002), 0.04)
    shares = make(ops.Softmax, scores.output, tensor((1, 10), 1 / 256, -128))
    total = make(ops.Add, shares.output, tensor((1, 10), 0.01), second=tensor((1, 10), 0.004))
    graph = Graph((scores.input, total.second), (total.output,), (scores, shares, total))
    program, inputs = program_of(graph), [random_codes(each.shape) for each in graph.inputs]
    run = firmware([program], [f"cache 256 {BOTH}", "place 0", "infer"], inputs)
    assert run.outputs == infer(graph, inputs, program.match).outputs[0].tobytes()


def test_it_fails_without_the_hooks_and_gives_stale_bits_with_cleaning_alone(firmware, cases):
    programs, inputs, expected = cases
    steps = [
        step
        for hooks in (0, CLEAN)
        for n in range(len(programs))
        for step in (f"cache 32 {hooks}", f"load {n}", "infer")
    ]
    run = firmware(programs, steps, [x[0] for x in inputs] * 2)
    assert run.statuses[2::3] == [ERROR_MEANINGS[ErrorCode.BAD_IMAGE]] * 3 + [OK] * 3
    stale = run.outputs
    for right in expected:
        size = len(right) // 4
        assert stale[:size] != right[:size]
        stale = stale[size:]


def test_it_cleans_only_the_cores_inputs_and_invalidates_only_its_results(firmware, cases):
    programs, inputs, _ = cases
    steps = [f"cache 16 {BOTH}", "load 0", "infer", "load 1", "infer", "load 2", "infer", "reset"]
    run = firmware(programs, steps, [x[0] for x in inputs])
    # In lines of 16: 100 codes in and 70 out; a line each way for each of two segments; 4 codes
    # in, and out the state's slot of 64 and 6 codes; 8 codes of state.
    assert [run.maintained[n] for n in (2, 4, 6, 7)] == [(112, 80), (32, 32), (16, 80), (16, 0)]


def test_a_stored_program_runs_in_place_and_behind_a_cache(firmware):
    stored = (Path(__file__).parent / "program_format_1.c").read_text()
    steps = ["place 0", "infer", f"cache 32 {BOTH}", "load 0", "infer"]
    run = firmware([stored], steps, [np.float32([1.5, -2.1])] * 2)
    assert np.frombuffer(run.outputs, np.float32).tolist() == [-2.5, 12.5] * 2


def with_a_constant_output(graph):
    table = constant([[1, 2], [3, 4]])
    flat = make(Reshape, table, tensor((4,), table.scale, table.zero_point))
    return program_of(Graph(graph.inputs, (flat.output,), (flat, *graph.operators)))


def test_it_refuses_memory_that_it_cannot_keep_right(firmware):
    graphs = classifier(), attention_like()
    programs = [program_of(graphs[0]), *map(with_a_constant_output, graphs)]
    in_image = "the host reads a constant in the image; use zp_load"
    script = [
        ("place-short 0", "the memory has less room than the program's memory_bytes"),
        ("place-askew 0", ERROR_MEANINGS[ErrorCode.MISALIGNED]),
        ("place 1", in_image),
        ("place 2", in_image),
        ("load 2", OK),
        ("infer", OK),
        (f"cache 0 {BOTH}", LINES),
        (f"cache 48 {BOTH}", LINES),
        (f"cache 4096 {BOTH}", OK),
        ("start", "no program is loaded"),
        ("load-short 0", LINES),
        ("load-shifted 0", LINES),
    ]
    run = firmware(programs, [step for step, _ in script], [random_codes((1, 12))])
    assert run.statuses == [status for _, status in script]
    assert run.outputs == bytes([1, 2, 3, 4])


def test_a_copy_by_words_is_right_at_every_alignment_and_length(tmp_path):
    for name, text in driver_files().items():
        (tmp_path / name).write_text(text)
    trapping = "-fsanitize=alignment -fsanitize-undefined-trap-on-error"
    passing(f"cc -O1 {trapping} -shared -fPIC -o host.so zeropoint_host.c", tmp_path)
    copy = ctypes.CDLL(tmp_path / "host.so").zp_copy_words
    copy.argtypes = ctypes.c_void_p, ctypes.c_void_p, ctypes.c_uint32
    source = np.arange(1, 25, dtype=np.uint8)
    for start, to, size in product(range(4), range(4), range(17)):
        target, expected = np.zeros((2, 24), np.uint8)
        expected[to : to + size] = source[start : start + size]
        copy(target.ctypes.data + to, source.ctypes.data + start, size)
        np.testing.assert_array_equal(target, expected)

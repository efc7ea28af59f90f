"""Files that resize, pick or rearrange, or have sparse weights, against their runtimes."""

import subprocess
import sys
from collections import Counter

import numpy as np
import pytest

from support.files import FORMS, as_file, runtime_differences, style_for
from support.graphs import constant, tensor
from zeropoint import api
from zeropoint.compiler.compile import compile_model
from zeropoint.formats.load import parse_model
from zeropoint.formats.tflite.file_builder import TfliteFile
from zeropoint.formats.tflite.sparsity import Level, Sparsity, densified
from zeropoint.isa.config import BASE
from zeropoint.model.match import Match
from zeropoint.model.tensor import UnsupportedError
from zeropoint.regress.generator import resampling_network
from zeropoint.regress.model_files.judging import Claim, judge
from zeropoint.regress.model_files.onnx.resampling import RECIPES as ONNX
from zeropoint.regress.model_files.plans import Plan
from zeropoint.regress.model_files.tflite.resampling import RECIPES as TFLITE
from zeropoint.runtimes.oracles import run_runtime

MICRO, LITERT, RUNTIME = Match.TFLITE_MICRO, Match.LITERT, Match.ONNXRUNTIME
NEVER_EXACT = {(MICRO, "DENSIFY"), (MICRO, "TILE"), (RUNTIME, "ConvTranspose")}
INT8, NONE = np.dtype(np.int8), np.zeros(0, int)


def plan_of(match, operator, seed):
    return Plan(seed, match, (operator,), 0.001, range(1))


@pytest.mark.parametrize(
    ("match", "operator"),
    [
        *((match, name) for match in (MICRO, LITERT) for name in TFLITE),
        *((RUNTIME, n) for n in ONNX),
    ],
)
def test_usual_forms_run_and_are_what_check_says(match, operator):
    judgements = [judge(plan_of(match, operator, seed), BASE) for seed in range(8)]
    assert [each.detail for each in judgements if each.fault] == []
    claims = Counter(each.claim for each in judgements)
    assert not claims[Claim.REFUSED]
    assert bool(claims[Claim.EXACT]) == ((match, operator) not in NEVER_EXACT)


@pytest.mark.parametrize("form", ["tflite-micro", "litert", "qdq"])
def test_written_networks_equal_their_runtime(form):
    for seed in range(12):
        model, inputs = as_file(resampling_network(seed, style_for(form, seed)), form)
        (answer,) = run_runtime(FORMS[form], model.source, [inputs])
        differences = runtime_differences(model, inputs, answer, FORMS[form])
        is_foretold = bool(compile_model(model, BASE, FORMS[form]).inexact)
        assert max(differences.values()) <= is_foretold, f"seed {seed}"


@pytest.mark.parametrize(
    ("match", "dtype", "width", "is_exact"),
    [
        (MICRO, np.int8, 82, True),
        (LITERT, np.int8, 80, True),
        (LITERT, np.int8, 82, False),
        (LITERT, np.uint8, 82, True),
    ],
)
def test_a_nearest_resize_is_exact_unless_the_runtime_picks_other_pixels(
    match, dtype, width, is_exact
):
    """In float32, 41 times 2 / 82 is just under 1."""
    file, source, output = TfliteFile(), *(tensor((1, 1, n, 1), dtype=dtype) for n in (2, width))
    sizes = constant([1, width], None, dtype=np.int32)
    file.add("RESIZE_NEAREST_NEIGHBOR", [source, sizes], [output], "ResizeNearestNeighborOptions")
    model = parse_model(file.finish([source], [output]), "m.tflite")
    x = np.array([3, 9], dtype).reshape(source.shape)
    (ours,) = api.run_golden(model, x, match=match).outputs
    (theirs,) = run_runtime(match, model.source, [[x]], shows=False)[0].outputs
    assert (not compile_model(model, BASE, match).inexact) == (ours == theirs).all() == is_exact


def blocks_of_2x2(segments=(0, 1, 2), indices=(1, 0), values=range(1, 9)):
    dense, listed = Level(0, 2, NONE, NONE), Level(1, 0, np.array(segments), np.array(indices))
    sparsity = Sparsity((0, 1, 2, 3), (0, 1), (dense, listed, dense, dense))
    return densified(sparsity, np.array(values, np.uint8), (4, 4), INT8, "w").tolist()


def test_sparse_blocks_land_where_their_indices_say():
    assert blocks_of_2x2() == [[0, 0, 1, 2], [0, 0, 3, 4], [5, 6, 0, 0], [7, 8, 0, 0]]


@pytest.mark.parametrize(
    "damage",
    [
        {"indices": (2, 0)},
        {"indices": (-1, 0)},
        {"segments": (0, 2)},
        {"segments": (0, 3, 2)},
        {"segments": (0, 2, 2), "indices": (1, 1)},
        {"values": range(7)},
    ],
    ids=str,
)
def test_malformed_sparse_weights_are_refused(damage):
    with pytest.raises(UnsupportedError, match=r"^w .* indices"):
        blocks_of_2x2(**damage)


def test_programs_open_in_a_fresh_process(tmp_path):
    kinds = [(RUNTIME, "Resize"), (RUNTIME, "ConvTranspose"), (LITERT, "DENSIFY")]
    for number, ((match, operator), seed) in enumerate((k, s) for k in kinds for s in range(4)):
        plan = plan_of(match, operator, seed)
        program = compile_model(parse_model(plan.file.source, plan.name), BASE, match)
        api.save_program(program, tmp_path / f"{number}.zpx")
    script = (
        "import sys; from zeropoint import api\n"
        "for path in sys.argv[1:]:\n"
        "    program = api.load_program(path)\n"
        "    assert api.simulate(program).ok\n"
        "    print(*(type(each).__name__ for each in program.model.graph.operators))"
    )
    command = [sys.executable, "-c", script, *tmp_path.glob("*.zpx")]
    printed = subprocess.run(
        command, capture_output=True, text=True, check=True, timeout=600
    ).stdout
    assert {"Bilinear", "Gather", "TransposedConv"} <= set(printed.split())

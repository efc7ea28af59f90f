"""A damaged model gives a run or a refusal, and nothing else."""

import numpy as np
import pytest

from support.files import as_file, style_for
from zeropoint import api
from zeropoint.errors import InputError
from zeropoint.formats.load import parse_model
from zeropoint.model.match import Match
from zeropoint.regress.generator import random_network
from zeropoint.regress.model_files.onnx import arithmetic as onnx_arithmetic
from zeropoint.regress.model_files.onnx import resampling as onnx_resampling
from zeropoint.regress.model_files.plans import FORMATS as FILE_FORMATS
from zeropoint.regress.model_files.plans import Plan
from zeropoint.regress.model_files.tflite import arithmetic as tflite_arithmetic
from zeropoint.regress.model_files.tflite import resampling as tflite_resampling
from zeropoint.regress.model_files.tflite import stateful as tflite_stateful

FORMATS = {"tflite": ("tflite-micro",), "onnx": ("qdq", "qoperator")}


def valid_files(file_format):
    """Small ones, so that the damage hits structure more often than weights."""
    forms = FORMATS[file_format]
    networks = ((seed, forms[seed % len(forms)]) for seed in range(150))
    files = (
        as_file(random_network(seed, style_for(form, seed), range(2, 6)), form)[0]
        for seed, form in networks
    )
    match = Match.LITERT if file_format == "tflite" else Match.ONNXRUNTIME
    recipes = (tflite_resampling if file_format == "tflite" else onnx_resampling).RECIPES
    recipes = recipes | (tflite_arithmetic if file_format == "tflite" else onnx_arithmetic).RECIPES
    recipes = recipes | {n: r for n, r in FILE_FORMATS[match].recipes.items() if r.on_host}
    recipes |= tflite_stateful.RECIPES if file_format == "tflite" else {}
    plans = (Plan(seed, match, (name,), 0.0, range(1)) for seed in range(2) for name in recipes)
    return [plan.file.source for plan in plans] + [
        model.source
        for model in files
        if len(model.source) < 4000 and sum(op.work for op in model.graph.operators) < 30_000
    ]


def damage(source, random):
    content = bytearray(source)
    if random.random() < 0.1:
        return bytes(content[: random.integers(1, len(content))])
    for position in random.integers(0, len(content), random.choice([1, 1, 2, 8])):
        choices = (
            [content[position] ^ 1 << random.integers(8)],
            [random.integers(256)],
            [0],
            [255] * 4,
            [255, 255, 255, 127],
        )
        new = bytes(choices[random.integers(len(choices))])[: len(content) - position]
        content[position : position + len(new)] = new
    return bytes(content)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("file_format", FORMATS)
@pytest.mark.parametrize("count", [300, pytest.param(2000, marks=pytest.mark.ci)])
def test_damaged_models_run_or_are_refused(file_format, count):
    files, ran = valid_files(file_format), 0
    for seed in range(count):
        random = np.random.default_rng([count, seed])
        try:
            model = parse_model(damage(files[seed % len(files)], random), f"m.{file_format}")
            result = api.simulate(program := api.compile_model(model))
        except InputError as error:
            message = str(error)
        else:
            assert result.ok or program.inexact, f"seed {seed}: {result.first_mismatch}"
            ran += 1
            continue
        assert message.startswith(f"m.{file_format}: "), seed
        assert message.isprintable(), seed
    assert count // 20 < ran < count - count // 20

"""Mistakes that are planted at random in random layers get their own hint, and never another's."""

import re

import numpy as np
import pytest

from support.own_design import MISTAKES, planted, random_design, save_capture
from zeropoint import api
from zeropoint.model.layers import STAGES
from zeropoint.model.model import Model
from zeropoint.regress.generator.builder import Style
from zeropoint.regress.generator.networks import random_network


def hints(folder, design, stage, values):
    trace = save_capture(folder / "t.csv", {stage: values})
    options = {"stages": {stage: f"{stage}_data"}, "match": "exact", "radix": "signed"}
    verdict = api.compare_stages(trace, design.model(), design.inputs, **options)
    assert verdict.ok == np.array_equal(values, design.stages()[stage])
    return verdict.hints


def outcomes(folder, seed, stage_of):
    """The kinds that get no hint, and the hints that name another kind."""
    unexplained, misnamed = [], []
    for number, (name, (stage, words, _)) in enumerate(MISTAKES.items()):
        random = np.random.default_rng([seed, number])
        (design, wrong), shown = planted(name, random), stage_of(stage, random)
        found = hints(folder, design, shown, wrong[shown])
        assert len(found) <= 3
        unexplained += [name] * (not found)
        misnamed += [(name, hint) for hint in found if not re.search(words, hint)]
    return unexplained, misnamed


@pytest.mark.parametrize("seed", [0, *(pytest.param(n, marks=pytest.mark.ci) for n in range(1, 5))])
def test_nine_in_ten_planted_mistakes_are_named_and_none_is_misnamed(tmp_path, seed):
    unexplained, misnamed = outcomes(tmp_path, seed, lambda stage, _: stage)
    assert misnamed == []
    assert len(MISTAKES) >= 30
    assert len(unexplained) <= len(MISTAKES) // 10, unexplained


@pytest.mark.ci
@pytest.mark.parametrize("seed", range(2))
def test_most_are_also_named_from_a_later_stage_alone(tmp_path, seed):
    def later(stage, random):
        return random.choice(STAGES[STAGES.index(stage) + 1 :] or ["pool"])

    unexplained, misnamed = outcomes(tmp_path, seed, later)
    assert misnamed == []
    assert len(unexplained) <= len(MISTAKES) // 3, unexplained


@pytest.mark.parametrize("stage", STAGES)
@pytest.mark.parametrize("op", ["conv", "dense"])
def test_noise_gets_no_hint(tmp_path, stage, op):
    random = np.random.default_rng([STAGES.index(stage), len(op)])
    design = random_design(random, op)
    right = design.stages()[stage]
    noise = random.integers(right.min(), right.max() + 1, right.shape)
    nudged = (right + random.choice([-1, 1], right.shape)).clip(right.min(), right.max())
    one_channel = np.arange(right.shape[-1]) == 1
    for where, other in (
        (True, noise),
        (one_channel, noise),
        (random.random(right.shape) < 0.05, nudged),
    ):
        assert hints(tmp_path, design, stage, np.where(where, other, right)) == ()


def test_a_hint_says_which_weights_and_which_bias(tmp_path):
    design = random_design(np.random.default_rng(1), "conv")
    w, bias = design.w.copy(), design.bias.copy()
    w[2, 1, 0, 1], bias[0] = 0 if w[2, 1, 0, 1] else 1, 7
    wrong = type(design)(**vars(design) | {"w": w, "bias": bias}).stages()["acc"]
    assert hints(tmp_path, design, "acc", wrong) == (
        f"acc equals golden with weight [2, 1, 0, 1] being 0 in place of {design.w[2, 1, 0, 1]}, "
        f"and a bias of 7 in place of {design.bias[0]} in channel 0",
    )


@pytest.mark.parametrize(
    "seed", [0, *(pytest.param(n, marks=pytest.mark.ci) for n in range(1, 12))]
)
def test_noise_in_a_layer_of_any_kind_gets_no_hint(tmp_path, seed):
    random, style = np.random.default_rng(seed), Style(dtype=(np.int8, np.uint8)[seed % 2])
    network = random_network(seed, style, range(2, 4))
    model = Model("random", "tflite", b"", network.graph)
    for index, layer in enumerate(api.run_golden(model, network.inputs).layers):
        stage = random.choice([name for name in STAGES if getattr(layer.stages, name) is not None])
        right = getattr(layer.stages, stage)
        noise = random.integers(-(2**20), 2**20, right.shape).astype(right.dtype)
        trace = save_capture(tmp_path / "t.csv", {stage: noise})
        options = {"stages": {stage: f"{stage}_data"}, "layer": index, "radix": "signed"}
        verdict = api.compare_stages(trace, model, network.inputs, **options)
        assert (verdict.ok, verdict.hints) == (False, ()), (index, stage)

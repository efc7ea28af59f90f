"""The compiler picks the walk that a layer's shape calls for, and the RTL gives golden's bits."""

from dataclasses import replace

import pytest

from zeropoint import api
from zeropoint.compiler.compile import compile_model
from zeropoint.isa.commands import Run
from zeropoint.isa.config import BASE, BASE_X2
from zeropoint.isa.encoding import decode_commands, header_version
from zeropoint.model.match import Match
from zeropoint.model.model import Model
from zeropoint.model.window import Slide, Window
from zeropoint.regress.generator import Style, layers
from zeropoint.regress.generator.builder import Builder
from zeropoint.regress.generator.networks import finish


def convolution(shape, channels, kernel, stride=1, depthwise=False):
    b = Builder(1, Style())
    window = Window(*(Slide.same(n, k, stride) for n, k in zip(shape[:2], kernel, strict=True)))
    x = b.random_tensor((1, *shape))
    network = finish(b, [layers.conv_to(b, x, channels, window, channels if depthwise else 1)])
    return Model("a layer", "random", b"", network.graph)


def runs_of(model, config, **options):
    program = compile_model(model, config, Match.EXACT, **options)
    assert api.simulate(program).first_mismatch is None
    return [command for command in decode_commands(program.image) if isinstance(command, Run)]


def beats(run):
    return (run.last_kernel_y + 1) * (run.last_kernel_x + 1)


@pytest.mark.parametrize(
    ("shape", "kernel", "stride", "expected"),
    [
        ((4, 20, 16), (3, 3), 1, (3, 2, False)),
        ((20, 4, 16), (3, 3), 1, (3, 2, True)),
        ((4, 40, 16), (3, 3), 2, (6, 1, False)),
        ((4, 20, 16), (5, 5), 1, (10, 2, False)),
        ((1, 60, 16), (1, 9), 1, (3, 2, False)),
        ((2, 2, 16), (2, 2), 2, (4, 0, False)),
    ],
)
def test_a_depthwise_window_slides_along_the_longer_side(shape, kernel, stride, expected):
    runs = runs_of(convolution(shape, shape[2], kernel, stride, depthwise=True), BASE_X2)
    assert {(beats(run), run.history, run.transposed) for run in runs} == {expected}


@pytest.mark.parametrize(("depthwise", "channels", "lanes"), [(True, 4, 16), (False, 2, 4)])
def test_pixels_with_few_channels_go_abreast(depthwise, channels, lanes):
    model = convolution((8, 16, channels), channels, (3, 3), depthwise=depthwise)
    assert [run.last_channel + 1 for run in runs_of(model, BASE)] == [lanes]


def test_a_tall_window_on_one_channel_becomes_one_span():
    *_, run = runs_of(convolution((40, 8, 1), 32, (10, 4), 2), BASE_X2)
    assert (beats(run), run.last_span_byte + 1) == (1, 40)


@pytest.mark.parametrize(("depth", "paired"), [(8, False), (9, True)])
def test_a_span_is_paired_once_it_is_longer_than_the_columns(depth, paired):
    (run,) = runs_of(convolution((2, 2, depth), 8, (1, 1)), BASE_X2)
    assert run.paired == paired


def test_only_an_image_that_uses_an_option_has_version_2():
    model = convolution((2, 2, 9), 8, (1, 1))
    configs = BASE, replace(BASE, depthwise_taps=3), BASE_X2
    versions = [header_version(compile_model(model, c, Match.EXACT).image) for c in configs]
    assert versions == [1, 1, 2]

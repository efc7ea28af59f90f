"""From a seed to a case."""

import math
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace

import numpy as np

from zeropoint.compiler.compile import compile_with_plans
from zeropoint.compiler.needs import LeftOutError
from zeropoint.errors import InputError, printable
from zeropoint.golden.rules import missing_rules
from zeropoint.isa.config import CONFIGS, Config
from zeropoint.model.graph import Graph
from zeropoint.model.match import Match
from zeropoint.model.model import Model
from zeropoint.model.passes.calibration import input_codes
from zeropoint.model.tensor import Array, Tensor
from zeropoint.program.program import Options, Program
from zeropoint.progress import Say
from zeropoint.regress import generator
from zeropoint.regress.blocks import random_beats
from zeropoint.regress.bus import random_base
from zeropoint.regress.case import Case, Random, pick, random_timing
from zeropoint.regress.copies import random_copies
from zeropoint.regress.corruption import CorruptCase, random_damage
from zeropoint.regress.disturbances import Disturbance
from zeropoint.regress.generator import cascades
from zeropoint.regress.generator.arithmetic import arithmetic_network
from zeropoint.regress.generator.beats import least_exponent
from zeropoint.regress.generator.states import streaming_network
from zeropoint.regress.inferences import InferenceCase, Job
from zeropoint.regress.plan_bins import plan_bins
from zeropoint.regress.register_accesses import random_accesses
from zeropoint.regress.streaming import StreamingCase

MODELS = "models"  # the one kind of a suite that has the user's
RUNTIME = "runtime"  # model files in their runtimes: no RTL, so it is never mixed with other kinds
_DISTURBED = 0.3  # the share of cases
_DAMAGES = 6
_ATTEMPTS = 300  # at a case that needs nothing that its config leaves out


@dataclass(frozen=True)
class _Draw:
    """The choices that the kinds of case have in common."""

    random: Random
    config: Config
    match: Match

    def seed(self) -> int:
        return int(self.random.integers(2**63))

    def style(self, saturates: bool = False) -> generator.Style:
        dtype = np.uint8 if self.random.random() < 0.4 else np.int8
        return generator.Style(None, dtype, self.match != Match.ONNXRUNTIME, saturates)

    def job(self, network: generator.Network) -> Job:
        model = Model("a random network", "random", b"", network.graph)
        options = Options(bandwidth=pick(self.random, (None, None, None, 2.0, 0.5)))
        compiled = compile_with_plans(model, self.config, self.match, options)
        return replace(self.placed(compiled.program, network.inputs), features=plan_bins(compiled))

    def placed(self, program: Program, inputs: list[Array]) -> Job:
        return Job(program, inputs, random_base(self.random, program.region_sizes))

    def network(self, depth: range, saturates: bool = False, large: bool = False) -> Job:
        return self.job(generator.random_network(self.seed(), self.style(saturates), depth, large))

    def case(self, *jobs: Job) -> InferenceCase:
        random = self.random
        disturbance = pick(random, list(Disturbance)) if random.random() < _DISTURBED else None
        return InferenceCase(jobs, random_timing(random), disturbance, random.random())


def _ties(draw: _Draw) -> Case:
    exponents, as_conv = (least_exponent(draw.match), 0), draw.random.random() < 0.5
    network = generator.tie_network(draw.seed(), draw.style(), exponents, as_conv=as_conv)
    return draw.case(draw.job(network))


def _boundary(draw: _Draw) -> Case:
    return draw.case(draw.job(generator.boundary_network(draw.seed(), draw.style(), draw.config)))


def _options(draw: _Draw) -> Case:
    style = draw.style(saturates=draw.random.random() < 0.25)
    return draw.case(draw.job(generator.options_network(draw.seed(), style, draw.config)))


def _wide(draw: _Draw) -> Case:
    saturates, large = (draw.random.random() < share for share in (0.2, 0.05))
    return draw.case(draw.job(generator.wide_network(draw.seed(), draw.style(saturates), large)))


def _resampling(draw: _Draw) -> Case:
    """Not every rule has every bilinear resize."""
    while True:
        network = generator.resampling_network(draw.seed(), draw.style())
        if not missing_rules(Model("", "random", b"", network.graph), draw.match):
            return draw.case(draw.job(network))


def _sequence(draw: _Draw) -> Case:
    jobs = [draw.network(range(1, 2)) for _ in range(2)]
    jobs += [job.with_other_inputs() for job in jobs]
    return draw.case(*(jobs[index] for index in draw.random.permutation(len(jobs))))


def _frames(draw: _Draw, graph: Graph, frames: list[list[Array]]) -> Case:
    job, reset_at = (
        draw.job(generator.Network(graph, frames[0])),
        int(draw.random.integers(len(frames))),
    )
    return StreamingCase(job.program, frames, reset_at, random_timing(draw.random), job.features)


def _cascade(draw: _Draw) -> Case:
    arguments, way = (draw.seed(), draw.style(), draw.config), draw.random.random()
    if way < 0.15:
        return _frames(draw, *cascades.cascade_with_state(*arguments))
    make = cascades.long_sum_network if way < 0.35 else cascades.cascade_network
    # These are long, so they run once, and on a memory that seldom stalls.
    timing = random_timing(draw.random)
    return InferenceCase(
        (draw.job(make(*arguments)),), replace(timing, stalls=min(timing.stalls, 0.1))
    )


def _corrupt(draw: _Draw) -> Case:
    job = draw.network(range(1, 3))
    damages = tuple(random_damage(draw.random, job.program) for _ in range(_DAMAGES))
    return CorruptCase(job, damages, random_timing(draw.random))


# Each kind's share of the seeds, in percent, and what makes one.
KINDS: dict[str, tuple[int, Callable[[_Draw], Case]]] = {
    "layer": (12, lambda draw: draw.case(draw.network(range(1, 2)))),
    "pruned": (2, lambda d: d.case(d.job(generator.pruned_network(d.seed(), d.style(), d.match)))),
    "network": (11, lambda d: d.case(d.network(range(2, 7), large=d.random.random() < 0.05))),
    "folded": (2, lambda d: d.case(d.job(generator.folded_network(d.seed(), d.style())))),
    "ties": (10, _ties),
    "options": (6, _options),
    "fusion": (4, lambda d: d.case(d.job(generator.fusion_network(d.seed(), d.style(), d.config)))),
    "saturation": (6, lambda draw: draw.case(draw.network(range(1, 3), saturates=True))),
    "boundary": (8, _boundary),
    "wide": (4, _wide),
    "resampling": (4, _resampling),
    "sequence": (3, _sequence),
    "streaming": (3, lambda d: _frames(d, *streaming_network(d.seed(), d.style()))),
    "cascade": (3, _cascade),
    "arithmetic": (4, lambda d: d.case(d.job(arithmetic_network(d.seed(), d.style())))),
    "copies": (7, lambda draw: random_copies(draw.random, draw.config)),
    "corrupt": (6, _corrupt),
    "registers": (2, lambda draw: random_accesses(draw.random, draw.config)),
    "block": (3, lambda draw: random_beats(draw.random, draw.config, draw.match)),
}


@dataclass(frozen=True)
class Suite:
    """All that decides a seed's case. With `programs`, it runs `inferences` of those instead."""

    configs: tuple[Config, ...] = tuple(CONFIGS.values())
    matches: tuple[Match, ...] = tuple(Match)
    kinds: tuple[str, ...] = tuple(KINDS)
    programs: Mapping[Config, tuple[Program, ...]] = field(default_factory=dict)
    inferences: int = 0

    def config(self, seed: int) -> Config:
        """Configs take turns, as rules do, and slip a turn where pairs would otherwise repeat."""
        counts = len(self.configs), len(self.matches)
        turn = seed + seed // math.lcm(*counts) % math.gcd(*counts)
        return self.configs[turn % len(self.configs)]

    def match(self, seed: int) -> Match:
        return self.matches[seed % len(self.matches)]

    @property
    def of_runtimes(self) -> bool:
        return self.kinds == (RUNTIME,)

    def kind(self, seed: int) -> str:
        if self.programs:
            return MODELS
        if self.of_runtimes:
            return RUNTIME
        return self._drawn(seed)[0] if self.config(seed).left_out else self._kind(seed, 0)

    def _kind(self, seed: int, attempt: int) -> str:
        shares = np.array([KINDS[kind][0] for kind in self.kinds])
        random = np.random.default_rng([seed, 2 * attempt])
        return self.kinds[random.choice(len(shares), p=shares / shares.sum())]

    def _drawn(self, seed: int) -> tuple[str, Case]:
        """The first case that the seed's config can run, and its kind."""
        config = self.config(seed)
        for attempt in range(_ATTEMPTS):
            kind, random = self._kind(seed, attempt), np.random.default_rng([seed, 2 * attempt + 1])
            with suppress(LeftOutError):
                return kind, KINDS[kind][1](_Draw(random, config, self.match(seed + attempt)))
        raise InputError(
            f"the config {printable(config.name)} leaves out what these cases need "
            f"({', '.join(sorted(config.left_out))}); choose another --kind or --match"
        )

    def hint(self, seed: int, cause: str, say: Say) -> str | None:
        """What further runs show of a failure."""
        return None

    def case(self, seed: int) -> Case:
        if not self.programs:
            return self._drawn(seed)[1]
        draw = _Draw(np.random.default_rng([seed, 1]), self.config(seed), self.match(seed))
        programs = self.programs[draw.config]
        jobs = []
        for turn in draw.random.permutation(self.inferences) + seed % len(programs):
            program = programs[turn % len(programs)]
            graph = program.model.graph
            inputs = [_random_input(draw.random, graph, tensor) for tensor in graph.inputs]
            jobs.append(draw.placed(program, inputs))
        return draw.case(*jobs)


def _random_input(random: Random, graph: Graph, tensor: Tensor) -> Array:
    """Any codes, only the two extreme ones, or one code everywhere."""
    lowest, highest = (-1.0, 1.0) if tensor.is_float else tensor.limits
    if tensor.is_float and (coded := input_codes(graph, tensor)):
        lowest, highest = ((code - coded.zero_point) * coded.scale for code in coded.limits)
    shares = random.random(tensor.shape)
    shares = pick(random, (shares, shares, shares, shares.round(), 0 * shares + random.random()))
    values = lowest + shares * (highest - lowest)
    return np.asarray(values if tensor.is_float else np.rint(values), tensor.dtype)

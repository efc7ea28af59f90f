"""The regression: seeded random layers through the RTL, each stage compared with golden."""

from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field

import numpy as np

from zeropoint.compiler.compile import compile_model
from zeropoint.errors import InputError, SimulationError
from zeropoint.golden.match import Match
from zeropoint.golden.network import infer
from zeropoint.hw.config import Config
from zeropoint.model import operators as ops
from zeropoint.model.layers import fuse_layers
from zeropoint.model.load import Model
from zeropoint.model.tensor import code_range
from zeropoint.sim.builds import Say
from zeropoint.sim.device import Timing, open_device
from zeropoint.sim.generator import Network, Style, random_network, tie_network
from zeropoint.sim.simulate import simulate

_RULES = list(Match)
# Below 2**-12, 32 bits of multiplier cannot always follow an exact ratio; `check` reports those.
_TIE_EXPONENTS = {match: (-12 if match == Match.EXACT else -23, 0) for match in Match}


@dataclass(frozen=True)
class Case:
    network: Network
    match: Match
    timing: Timing


@dataclass(frozen=True)
class Failure:
    seed: int
    cause: str


@dataclass
class Regression:
    passed: int = 0
    failures: list[Failure] = field(default_factory=list)
    counts: Counter[tuple[str, Match]] = field(default_factory=Counter)  # by operator and rule
    mostly_unsaturated: int = 0  # cases in which under half the requantized codes are saturated
    compared: int = 0


def make_case(seed: int) -> Case:
    """The rules take turns. Of every four rounds, one aims at ties."""
    match, round_number = _RULES[seed % len(_RULES)], seed // len(_RULES)
    random = np.random.default_rng([seed, 1])
    dtype = np.uint8 if random.random() < 0.4 else np.int8
    style = Style(dtype=dtype, float_averages=match != Match.ONNXRUNTIME)
    if round_number % 4 == 3:
        network = tie_network(seed, style, _TIE_EXPONENTS[match], as_conv=random.random() < 0.5)
    else:
        network = random_network(seed, style, range(1, 4), large=random.random() < 0.03)
    stalls = float(random.choice([0, 0, 0.1, 0.5]))
    return Case(network, match, Timing(int(random.choice([2, 8, 32, 100])), stalls))


def describe(operator: ops.Operator) -> str:
    if isinstance(operator, ops.Conv) and operator.groups > 1:
        return "depthwise conv" if operator.weights.shape[3] == 1 else "grouped conv"
    if isinstance(operator, ops.MaxPool):
        return "2x2 max pool" if operator.is_2x2 else "max pool"
    if isinstance(operator, ops.Requantize) and operator.activation != ops.UNBOUNDED:
        return "ReLU"
    if isinstance(operator, ops.Add) and operator.subtracts:
        return "subtract"
    if isinstance(operator, ops.Table):
        return operator.curve.value
    return (
        "average pool" if isinstance(operator, ops.AveragePool) else type(operator).__name__.lower()
    )


def _saturated_share(case: Case) -> float:
    layers = infer(case.network.graph, case.network.inputs, case.match).layers
    saturated = sum(
        np.isin(layer.requant, code_range(layer.requant.dtype)).sum() for layer in layers
    )
    return float(saturated / sum(layer.requant.size for layer in layers))


def run_regression(
    seeds: Iterable[int], config: Config, say: Say, advance: Callable[[int], None]
) -> Regression:
    """Each seed gets a simulator of its own, so that a failure replays alone."""
    result = Regression()
    for done, seed in enumerate(seeds, 1):
        case = make_case(seed)
        model = Model(f"seed {seed}", "random", b"", case.network.graph)
        try:
            program = compile_model(model, config, case.match)
            with open_device(config, seed=seed, say=say) as device:
                simulation = simulate(program, [case.network.inputs], device, case.timing)
            cause = simulation.first_mismatch
            result.compared += simulation.compared
        except (SimulationError, InputError) as error:
            result.failures.append(Failure(seed, str(error)))
        else:
            if cause is None:
                result.passed += 1
            else:
                result.failures.append(Failure(seed, f"{case.match}: {cause}"))
        operators = (operator for layer in fuse_layers(model.graph) for operator in layer.operators)
        result.counts.update((describe(operator), case.match) for operator in operators)
        result.mostly_unsaturated += _saturated_share(case) < 0.5
        advance(done)
    return result

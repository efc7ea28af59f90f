"""The models that a config is chosen for: what they need of it, and their cycles on it."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from zeropoint.compiler import cost
from zeropoint.compiler.compile import PASSES, compile_model, compile_with_plans
from zeropoint.compiler.estimate import estimate_cycles
from zeropoint.compiler.host.cycles import estimate_host
from zeropoint.compiler.ir.kernel import Kernel
from zeropoint.compiler.needs import needs_of
from zeropoint.compiler.passes.long_sums import split_long_sums
from zeropoint.compiler.passes.two_cycles import marked
from zeropoint.compiler.schedule.walks import likely_walks, walk_steps
from zeropoint.errors import InputError
from zeropoint.isa.commands import RECORD_BYTES
from zeropoint.isa.config import BASE, BASE_X4, ROUNDINGS, Config
from zeropoint.isa.modes import MacMode
from zeropoint.model.match import Match
from zeropoint.model.model import Model
from zeropoint.model.tensor import Array
from zeropoint.program.program import Options

_PACKED = 0.72  # of the bytes of real constants


class Workload:
    """Its kernels are those that the models have on `base`."""

    def __init__(self, models: Sequence[tuple[Model, Match]], options: Options) -> None:
        self._models, self._options = models, options
        # Split sums are quicker, and would make wide results look needed.
        passes = [rewrite for rewrite in PASSES if rewrite is not split_long_sums]
        compiled = [compile_with_plans(own, BASE, match, options, passes) for own, match in models]
        self.programs = [own.program for own in compiled]
        self.hosts = [estimate_host(program) for program in self.programs]
        cascades = (cascade for own in compiled for plan in own.plans for cascade in plan.cascades)
        kernels = dict.fromkeys(step.kernel for cascade in cascades for step in cascade.steps)
        self._kernels = [marked(kernel, BASE_X4) for kernel in kernels]
        self._constant_bytes = np.array([*map(_constant_bytes, self._kernels)])
        self._steps: dict[tuple[int, ...], Array] = {}

    def needs(self) -> dict[str, Any]:
        """The settings that leave out all that the models can do without."""
        needs = set[str]().union(*map(needs_of, self._kernels))
        pooled = max((own.results.columns for own in self._kernels if own.pool), default=0)
        return {
            "roundings": tuple(name for name in ROUNDINGS if name in needs) or ROUNDINGS[:1],
            "wide_results": "wide_results" in needs,
            "lookup_tables": "lookup_tables" in needs,
            "counters": False,
            "pool_columns": _power_of_two(min(max(pooled, 4), BASE.pool_columns)),
        }

    def ample_activation_bytes(self) -> int:
        """For any kernel's operands, whole."""
        sizes = (sum(view.tensor.nbytes for view in own.operands) for own in self._kernels)
        return _power_of_two(max(sizes, default=1))

    def cycles(self, config: Config) -> tuple[int, ...] | None:
        """As `check` estimates them. None if a model cannot be compiled for it."""
        options = self._options.for_bus(config)
        try:
            programs = (compile_model(own, config, match, options) for own, match in self._models)
            return tuple(map(estimate_cycles, programs))
        except InputError:
            return None

    def rough_cycles(self, config: Config) -> float:
        """With no tiling, and memories of any size: quick enough to rank every array."""
        rate = min(self._options.bandwidth or math.inf, config.bus_bytes)
        loading = self._constant_bytes * (_PACKED if config.packed_constants else 1) / rate
        running = self._steps_of(config, True) + self._steps_of(config, False)
        running = running + cost.gap_cycles(config)
        # Constants load ahead, as far as their buffers allow.
        return float(np.maximum(running, loading).sum() + max(running.sum(), loading.sum())) / 2

    def _steps_of(self, config: Config, dots: bool) -> Array:
        """Of the kernels that use the rows, or of those that use the lanes; 0 for the others."""
        own = (
            (config.rows, config.span_bytes, config.columns)
            if dots
            else (config.depthwise_lanes, config.depthwise_taps)
        )
        key = dots, *own, config.requant_lanes, config.requant_dsps
        if key not in self._steps:
            config = replace(config, side_port=False, residual_add=False)
            self._steps[key] = np.array(
                [
                    _least_steps(kernel, config)
                    if dots == (kernel.mode in (MacMode.DOT, MacMode.LOOKUP))
                    else 0
                    for kernel in self._kernels
                ]
            )
        return self._steps[key]


def _power_of_two(least: int) -> int:
    return 1 << (least - 1).bit_length()


def _constant_bytes(kernel: Kernel) -> int:
    return (0 if kernel.weights is None else kernel.weights.size) + RECORD_BYTES * len(
        kernel.records
    )


def _least_steps(kernel: Kernel, config: Config) -> float:
    slow = kernel.two_cycles and config.has_two_cycles
    return float(min(walk_steps(own, kernel, config, slow) for own in likely_walks(kernel, config)))

"""The bins of a compiler's plan. They count once its program has run and equalled golden."""

from collections.abc import Iterator

from zeropoint.compiler.compile import Compiled
from zeropoint.compiler.ir.plan import Cascade

CASCADES = (
    *("an odd height", "a stride", "a dilation", "a pool", "a branch", "a state"),
    *("rows carried over", "a loaded buffer", "a stored buffer"),
)
TILINGS = ("channels outermost", "pixels abreast", "phases", "partial sums")


def plan_bins(compiled: Compiled) -> frozenset[str]:
    has_state = bool(compiled.program.model.graph.states)
    cascades = (cascade for plan in compiled.plans for cascade in plan.cascades)
    return frozenset(name for cascade in cascades for name in _bins(cascade, has_state))


def _bins(cascade: Cascade, has_state: bool) -> Iterator[str]:
    kernels, buffers = [step.kernel for step in cascade.steps], cascade.buffers
    tilings = (
        any(step.tiling.channels_outer for step in cascade.steps),
        any(step.tiling.walk.abreast > 1 for step in cascade.steps),
        len(kernels) > 1 and not buffers,
        any(kernel.loaded_records for kernel in kernels),
    )
    yield from (f"tilings/{name}" for name, there in zip(TILINGS, tilings, strict=True) if there)
    if buffers and cascade.bands > 1:
        features = (
            any(kernel.results.rows % 2 and kernel.results.rows > 1 for kernel in kernels),
            any(kernel.window.y.stride > 1 for kernel in kernels),
            any(kernel.window.y.dilation > 1 < kernel.window.y.kernel for kernel in kernels),
            any(kernel.pool for kernel in kernels),
            any(kernel.second or kernel.residual for kernel in kernels),
            has_state,
            any(own.carry and not own.is_loaded for own in buffers),
            any(own.is_loaded for own in buffers),
            any(own.is_stored for own in buffers),
        )
        yield from (f"cascades/{n}" for n, there in zip(CASCADES, features, strict=True) if there)

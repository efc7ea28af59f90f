"""What must hold of every kernel and every plan. A failure is a fault of the compiler."""

import itertools
from dataclasses import replace

from zeropoint.compiler.ir.graph import KernelGraph
from zeropoint.compiler.ir.kernel import Kernel
from zeropoint.compiler.ir.plan import Cascade, Plan, Size
from zeropoint.compiler.ir.printer import kernel_text
from zeropoint.isa.config import Config
from zeropoint.isa.modes import MacMode
from zeropoint.model.tensor import Tensor


class VerificationError(AssertionError):
    """A pass or the search made something that is not well formed."""


def _expect(holds: object, what: str, kernel: Kernel) -> None:
    if not holds:
        raise VerificationError(f"{what}, in {kernel_text(kernel)}")


def verify_graph(graph: KernelGraph) -> None:
    known = set(graph.edges | graph.states)
    for kernel in graph.kernels:
        _verify_kernel(kernel)
        for view in (own for own in (*kernel.reads, kernel.target) if own.size):
            own = graph.bytes_of(view)
            is_inside = own.extent.start >= 0 and own.extent.stop <= own.tensor.nbytes
            _expect(is_inside, "a view leaves its tensor", kernel)
            is_known = own.tensor in known or own.tensor.data is not None
            _expect(is_known or view is kernel.target, "nothing has written a source", kernel)
        known.add(graph.root(kernel.target.tensor))


def _verify_kernel(kernel: Kernel) -> None:
    size, source, target = Size.whole(kernel), kernel.source, kernel.target
    _expect(len(kernel.records) in (1, size.channels), "records do not match channels", kernel)
    if kernel.weights is not None:
        _expect(kernel.weights.shape == size[2:], "weights do not match the sum", kernel)
    elif kernel.mode == MacMode.DOT:
        _expect(kernel.loaded, "a dot product has no weights", kernel)
    _expect(
        bool(kernel.table_entries) == (kernel.mode == MacMode.LOOKUP),
        "a table and the mode",
        kernel,
    )
    if kernel.mode != MacMode.DOT:
        _expect(source.channels == size.channels, "lanes do not match channels", kernel)
    for view in kernel.sources:
        _expect(view.dtype.itemsize == 1, "the array reads only bytes", kernel)
    if kernel.residual:
        is_alike = replace(kernel.residual, tensor=target.tensor, offset=target.offset) == target
        _expect(is_alike and target.is_packed, "a residual is not laid out as the target", kernel)
    pixels = kernel.pool.outputs(size.y, size.x) if kernel.pool else size[:2]
    matches = (target.rows, target.columns, target.channels) == (*pixels, size.channels)
    _expect(matches, "the target does not match the results", kernel)


def verify_plan(plan: Plan, graph: KernelGraph, config: Config) -> None:
    """No two things that are needed at once share a byte of the activation memory."""
    last = {root: n for n, own in enumerate(plan.cascades) for root in _roots(own, graph)}
    alive: set[Tensor] = set()
    for number, cascade in enumerate(plan.cascades):
        alive |= _roots(cascade, graph) & plan.resident.keys()
        users = [_of(step.kernel, graph) for step in cascade.steps]
        lives = {
            own.root: [n for n, roots in enumerate(users) if own.root in roots]
            for own in cascade.buffers
        }
        for step, own in enumerate(cascade.steps):
            rings = (s.staging for s in (cascade.steps if cascade.buffers else [own]))
            blocks = [plan.resident[root] for root in alive]
            blocks += [ring for staging in rings for ring in staging if ring]
            for buffer in cascade.buffers:
                life, lasts = (
                    lives[buffer.root],
                    buffer.carry or buffer.is_loaded or buffer.is_stored,
                )
                blocks += [buffer.space] * bool(lasts or life[0] <= step <= life[-1])
            blocks.sort(key=lambda block: block.start)
            ends = [range(0), *blocks, range(config.activation_bytes, config.activation_bytes)]
            is_apart = all(one.stop <= two.start for one, two in itertools.pairwise(ends))
            _expect(is_apart, "two blocks of the activation memory overlap", own.kernel)
        alive = {root for root in alive if last[root] > number}


def _of(kernel: Kernel, graph: KernelGraph) -> set[Tensor]:
    return {graph.root(view.tensor) for view in kernel.operands if view.size}


def _roots(cascade: Cascade, graph: KernelGraph) -> set[Tensor]:
    return {root for step in cascade.steps for root in _of(step.kernel, graph)}

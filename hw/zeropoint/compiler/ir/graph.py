"""A core subgraph's kernels, and how the tensors that they read and write share memory."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from zeropoint.compiler.ir.kernel import Kernel
from zeropoint.compiler.ir.view import View
from zeropoint.model.layers import Subgraph
from zeropoint.model.movement import Reshape
from zeropoint.model.schedule import Dropped, Layout
from zeropoint.model.state import State
from zeropoint.model.tensor import Tensor


class Alias(NamedTuple):
    """A tensor that has no memory of its own starts `offset` bytes into that of `root`."""

    root: Tensor
    offset: int = 0


@dataclass(frozen=True)
class KernelGraph:
    kernels: Sequence[Kernel]  # in running order
    aliases: Mapping[Tensor, Alias]
    edges: frozenset[Tensor]  # roots that the host or another segment reads or writes
    states: frozenset[Tensor]  # roots whose memory holds two values in turn
    layouts: Mapping[Tensor, Layout] = field(default_factory=dict)  # if not as in the model
    dropped: Sequence[Dropped] = ()

    @classmethod
    def of(
        cls, subgraph: Subgraph, kernels: Sequence[Kernel], states: Sequence[State]
    ) -> "KernelGraph":
        """A reshaped tensor is its source."""
        aliases: dict[Tensor, Alias] = {}
        for operator in subgraph.operators:
            if isinstance(operator, Reshape):
                aliases[operator.output] = aliases.get(operator.input, Alias(operator.input))

        def roots(*tensors: Tensor) -> frozenset[Tensor]:
            return frozenset(aliases.get(tensor, Alias(tensor)).root for tensor in tensors)

        lasting = (tensor for state in states for tensor in (state.before, state.after))
        return cls(kernels, aliases, roots(*subgraph.inputs, *subgraph.outputs), roots(*lasting))

    def root(self, tensor: Tensor) -> Tensor:
        return self.aliases[tensor].root if tensor in self.aliases else tensor

    def bytes_of(self, view: View) -> View:
        """The same view as bytes of its root."""
        root, offset = self.aliases.get(view.tensor, (view.tensor, 0))
        view = view.in_bytes()
        return replace(view, tensor=root, offset=view.offset + offset, as_bytes=True)

    def always_staged(self, kernels: Sequence[Kernel]) -> set[Tensor]:
        """The roots that these kernels need in external memory.

        Only the DMA fills the buffers for constants. And two operands are read with the same
        strides, where only staging packs a view.
        """
        views = [view for k in kernels for view in (k.loaded, k.loaded_records) if view]
        views += [view for k in kernels if k.second for view in k.sources if not view.is_packed]
        return {self.root(view.tensor) for view in views}

    def lives(self) -> dict[Tensor, range]:
        """For each root, the kernels from the first that touches it to the last."""
        lives: dict[Tensor, range] = {}
        for step, kernel in enumerate(self.kernels):
            for view in (*kernel.reads, kernel.target):
                root = self.root(view.tensor)
                lives[root] = range(lives[root].start if root in lives else step, step + 1)
        return lives

    def accesses(self) -> tuple[dict[Tensor, list[int]], dict[Tensor, list[int]]]:
        """For each root, the numbers of the kernels that read it, and of those that write it."""
        readers: dict[Tensor, list[int]] = {}
        writers: dict[Tensor, list[int]] = {}
        for step, kernel in enumerate(self.kernels):
            views = (view for view in kernel.reads if view.size)
            for root in dict.fromkeys(self.root(view.tensor) for view in views):
                readers.setdefault(root, []).append(step)
            writers.setdefault(self.root(kernel.target.tensor), []).append(step)
        return readers, writers

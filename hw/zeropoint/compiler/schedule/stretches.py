"""Some consecutive layers as a cascade, for each choice of the tensors that stay on chip."""

from collections.abc import Hashable, Sequence
from functools import cached_property, partial

from zeropoint.compiler.ir.plan import Cascade
from zeropoint.compiler.schedule.bands import Bands
from zeropoint.compiler.schedule.chains import Chain, Shared, Sliced, chain_of
from zeropoint.compiler.schedule.frontier import Frontier, Option
from zeropoint.compiler.schedule.survey import Survey
from zeropoint.compiler.schedule.tiler import Tiler
from zeropoint.model.tensor import Tensor

Frontiers = dict[Hashable, dict[frozenset[int], Frontier | None]]


class Stretch:
    """Stretches of one shape share their prices in `known`, as networks repeat their blocks."""

    def __init__(
        self, steps: range, sliced: Sequence[Sliced], survey: Survey, tiler: Tiler, known: Frontiers
    ) -> None:
        self._steps, self._sliced, self._survey, self._tiler = steps, sliced, survey, tiler
        self._known = known
        self._numbers = {root: n for n, root in enumerate(dict.fromkeys(survey.roots(steps)))}

    def best(self, resident: frozenset[Tensor], room: int) -> Option | None:
        if (key := frozenset(map(self._numbers.__getitem__, resident))) not in self._frontiers:
            bands = self._bands(resident)
            self._frontiers[key] = bands.frontier if bands else None
        frontier = self._frontiers[key]
        found = frontier.within(room) if frontier else None
        return Option(found[1], partial(self._placed, resident, found[0])) if found else None

    def _placed(self, resident: frozenset[Tensor], index: int, room: range) -> Cascade:
        bands = self._bands(resident)
        assert bands
        return bands.placed(index, room)

    @cached_property
    def _frontiers(self) -> dict[frozenset[int], Frontier | None]:
        survey, steps, numbers = self._survey, self._steps, self._numbers
        first, members = self._sliced[0].kernel.layer, (own.kernel for own in self._sliced)
        kernels = tuple((self._tiler.shape_number(own), own.layer - first) for own in members)
        tracks = tuple((numbers[t.root], t.extent) for own in self._sliced for t in own.tracks)
        wiring = tuple(map(numbers.__getitem__, survey.roots(steps)))
        roots = tuple(
            (survey.is_private(root, steps), self._is_written_here(root), root in survey.staged)
            for root in numbers
        )
        return self._known.setdefault((kernels, tracks, wiring, roots, survey.ahead[steps[-1]]), {})

    @cached_property
    def _chain(self) -> Chain | None:
        return chain_of(self._sliced, self._survey.staged)

    def _bands(self, resident: frozenset[Tensor]) -> Bands | None:
        """What layers hand on to each other must be on chip, and something must roll."""
        if not (chain := self._chain):
            return None
        survey, outside = self._survey, [own for own in chain.shared if own.root not in resident]
        buffered = [own for own in outside if self._can_roll(own)]
        if not buffered or any(own.writers and own.is_read for own in {*outside} - {*buffered}):
            return None
        written = (own.root for own in buffered if own.writers)
        stored = {root for root in written if not survey.is_private(root, self._steps)}
        ahead = survey.ahead[self._steps[-1]]
        return Bands(chain, survey.graph, buffered, stored, resident, self._tiler, ahead)

    def _is_written_here(self, root: Tensor) -> bool:
        writers = self._survey.writers.get(root)
        return bool(writers and writers[0] in self._steps and writers[-1] in self._steps)

    def _can_roll(self, shared: Shared) -> bool:
        """A buffer holds every byte of its rows, so they must all be written in the cascade."""
        own = (each for each in self._sliced if each.tracks[-1].root is shared.root)
        if not (targets := [each.kernel.target for each in own]):
            return True
        is_covered = sum(view.size for view in targets) == len(shared.extent)
        is_whole = self._is_written_here(shared.root) or not shared.is_read
        return is_covered and is_whole and all(view.dtype.itemsize == 1 for view in targets)

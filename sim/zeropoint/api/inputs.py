"""From what the user gives as input to each inference's tensors."""

import os
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from copy import copy
from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from zeropoint.api.array_files import check_fits_memory
from zeropoint.api.input_files import in_model_order, open_inputs
from zeropoint.errors import InputError, quoted
from zeropoint.files.reading import MIB
from zeropoint.formats.npy import LazyArray
from zeropoint.golden.host import quantize
from zeropoint.golden.network import carry_state, operands_of, run_host_part
from zeropoint.model.graph import Graph
from zeropoint.model.match import Match
from zeropoint.model.model import Model
from zeropoint.model.operators import Quantize
from zeropoint.model.passes.calibration import before_quantizing, index_limit
from zeropoint.model.tensor import Array, Tensor, show_shape
from zeropoint.progress import Say

Inputs = Array | Sequence[Array] | Mapping[str, Array] | str | os.PathLike[str] | None
OnQuantized = Callable[[Tensor, Array, Array], None]  # the input, its floats, and their codes


class Sample(NamedTuple):
    """One inference's inputs: as the model takes them, and as they were before they were coded."""

    inputs: list[Array]
    given: list[Array]


def prepare_sequence(
    given: Inputs, model: Model, match: Match, seed: int, say: Say, reset_state: bool = False
) -> list[list[Array]]:
    """As `prepare_inputs`, with the state that each inference leaves to the next."""
    batch = prepare_inputs(given, model, match, seed, say)
    return batch if reset_state else carry_state(model.graph, batch, match)


def prepare_inputs(
    given: Inputs, model: Model, match: Match, seed: int, say: Say
) -> list[list[Array]]:
    """[inference][input], all in memory."""
    data = DataSet(given, model, match, seed, say)
    check_fits_memory(data.arrays, data.source)
    return [sample.inputs for sample in data]


class DataSet:
    """The inferences' inputs, read as they are needed. `say` hears of each conversion, once."""

    def __init__(
        self,
        given: Inputs | Sequence[LazyArray],
        model: Model,
        match: Match,
        seed: int,
        say: Say,
        on_quantized: OnQuantized = lambda *_: None,
    ) -> None:
        self._graph, self._match, self._say = model.graph, match, say
        self._on_quantized, self._was_read = on_quantized, False
        self.source = os.fspath(given) if isinstance(given, str | os.PathLike) else "the input"
        self.arrays = self._open(given, model, seed)
        pairs = list(zip(self.arrays, model.graph.inputs, strict=True))
        for values, tensor in pairs:
            self._check_type(values, tensor)
        if len(counts := {self._count(*pair) for pair in pairs} or {1}) > 1:
            raise InputError(
                f"{self.source}: its arrays hold {sorted(counts)} inferences; "
                "give each the same number"
            )
        self._length = counts.pop()

    def head(self, count: int) -> "DataSet":
        """Only its first inferences."""
        shorter = copy(self)
        shorter._length = min(self._length, count)
        return shorter

    def __len__(self) -> int:
        return self._length

    def __iter__(self) -> Iterator[Sample]:
        tensors, saturated = self._graph.inputs, Counter[Tensor]()
        first = [] if self._was_read else before_quantizing(self._graph)
        floats = [operator for operator in first if operator.output.is_float]
        quantizers = [operator for operator in first if isinstance(operator, Quantize)]
        pairs = zip(self.arrays, tensors, strict=True)
        columns = [self._inferences(*pair, saturated) for pair in pairs]
        for row in islice(zip(*columns, strict=True), len(self)) if columns else [()]:
            sample = Sample([codes for codes, _ in row], [given for _, given in row])
            values = dict(zip(tensors, sample.inputs, strict=True))
            run_host_part(floats if quantizers else (), values, self._match)
            for each in quantizers:
                saturated[each.output] += _saturated(operands_of(each, values)[0], each.output)
            yield sample
        if not self._was_read:
            self._report(quantizers, saturated)
        self._was_read = True

    def _open(
        self, given: Inputs | Sequence[LazyArray], model: Model, seed: int
    ) -> list[LazyArray]:
        graph = model.graph
        if given is None:
            if graph.inputs:
                self._say(f"no input given: using a random one from seed {seed}")
            random = np.random.default_rng(seed)
            return [LazyArray.of(random_input(graph, tensor, random)) for tensor in graph.inputs]
        if not graph.inputs:
            raise InputError("the program has no arguments, so it takes no input; leave it out")
        if isinstance(given, str | os.PathLike):
            return open_inputs(given, model, self._say)
        arrays: Any = [given] if isinstance(given, np.ndarray) else given
        ordered = in_model_order(arrays, graph.inputs, self.source)
        return [
            own if isinstance(own, LazyArray) else LazyArray.of(np.asarray(own)) for own in ordered
        ]

    def _check_type(self, values: LazyArray, tensor: Tensor) -> None:
        name, are_indices = quoted(tensor.name), tensor.is_index
        if values.dtype == tensor.dtype or (are_indices and values.dtype.kind in "iu"):
            return
        if values.dtype.kind != "f" or are_indices:
            floats = "" if tensor.is_plain else ", or as floats to have them quantized"
            raise InputError(
                f"{self.source}: holds {values.dtype}, but input {name} is {tensor.dtype}; "
                f"save it as {tensor.dtype}{floats}"
            )
        if not tensor.is_float and not tensor.has_one_scale:
            raise InputError(
                f"{self.source}: holds floats, but input {name} has no single scale; "
                f"save it as {tensor.dtype}"
            )

    def _count(self, values: LazyArray, tensor: Tensor) -> int:
        if values.shape == tensor.shape:
            return 1
        stackable = tensor.shape[:1] == (1,)
        if stackable and values.nbytes and values.shape and values.shape[1:] == tensor.shape[1:]:
            return values.shape[0]
        several = ", with a longer first axis for several inferences" if stackable else ""
        raise InputError(
            f"{self.source}: has shape {show_shape(values.shape)}, but input "
            f"{quoted(tensor.name)} is {show_shape(tensor.shape)}; give it that shape{several}"
        )

    def _inferences(
        self, array: LazyArray, tensor: Tensor, saturated: Counter[Tensor]
    ) -> Iterator[tuple[Array, Array]]:
        is_one = array.shape == tensor.shape
        for piece in [array.whole()] if is_one else array.pieces(max(MIB // 4 // tensor.size, 1)):
            given = codes = self._checked(piece, tensor)
            if given.dtype != tensor.dtype:
                codes = quantize(given, tensor, self._match)
                saturated[tensor] += _saturated(given, tensor)
                self._on_quantized(tensor, piece, codes)
            if is_one:
                yield codes, given
            else:
                yield from zip(codes[:, None], given[:, None], strict=True)

    def _checked(self, values: Array, tensor: Tensor) -> Array:
        """Floats as float32, and integers in the input's own type."""
        if values.dtype.kind == "f":
            with np.errstate(over="ignore"):
                reals = values.astype(np.float32)
            if not np.isfinite(reals).all():
                raise InputError(
                    f"{self.source}: holds NaN or infinity, which no code stands for; replace them"
                )
            return reals
        lowest, highest = tensor.limits
        if (outside := values[(values < lowest) | (values > highest)]).size:
            raise InputError(
                f"{self.source}: holds {outside[0]}, but the codes of input {quoted(tensor.name)} "
                f"run from {lowest} to {highest}; clip them to that range"
            )
        return np.asarray(values, tensor.dtype)

    def _report(self, quantizers: Sequence[Quantize], saturated: Counter[Tensor]) -> None:
        def share(coded: Tensor) -> str:
            return f"{saturated[coded]:,} of {len(self) * coded.size:,} values saturated"

        for values, tensor in zip(self.arrays, self._graph.inputs, strict=True):
            if values.dtype != tensor.dtype and tensor.is_plain:
                self._say(f"{self.source}: {values.dtype} converted to {tensor.dtype}")
            elif values.dtype != tensor.dtype:
                self._say(
                    f"{self.source}: {values.dtype} quantized to {tensor.dtype} with scale "
                    f"{tensor.scale:g} and zero point {tensor.zero_point}; {share(tensor)}"
                )
        for quantizer in (each for each in quantizers if saturated[each.output]):
            coded = quantizer.output
            ends = (np.array(coded.limits)[:, None] - coded.codes.zero_points) * coded.codes.scales
            self._say(
                f"{self.source}: {share(coded)} at the model's {quantizer.origin}, "
                f"which takes {ends.min():.4g} to {ends.max():.4g}"
            )


def _saturated(reals: Array, coded: Tensor) -> int:
    scales, zero_points = coded.codes.spread(reals.ndim)
    lowest, highest = ((code - zero_points) * scales for code in coded.limits)
    return int(((reals < lowest - scales / 2) | (reals > highest + scales / 2)).sum())


def random_input(graph: Graph, tensor: Tensor, random: np.random.Generator) -> Array:
    if tensor.is_float:
        return random.random(tensor.shape, np.float32)
    limit = index_limit(graph, tensor) if tensor.is_index else None
    lowest, highest = (0, limit - 1) if limit else tensor.limits
    return np.asarray(random.integers(lowest, highest + 1, tensor.shape), tensor.dtype)

"""A quantized model beside its float model: the noise at each layer that the two share."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from zeropoint.api.accuracy.float_model import FloatModel, FloatRun
from zeropoint.api.accuracy.pairing import Pair, find_pair, has_other_weights
from zeropoint.api.inputs import Sample
from zeropoint.errors import InputError
from zeropoint.golden.floats import dequantize
from zeropoint.model.model import Model
from zeropoint.model.tensor import Array, Tensor, show_shape

_MOST_DB = 150.0  # stands for no noise at all: float32 has no more
_HARMLESS_DB = 30.0  # a fall that stays above it loses no model


@dataclass(frozen=True)
class NoiseRow:
    """`snr_db` has the errors of all earlier layers in it. It is None for a layer not shared.

    `fall_db` is how far it is below the lowest on the way there, counting from at most 30 dB.
    """

    layer: int
    name: str
    op: str
    reference_tensor: str | None
    snr_db: float | None
    fall_db: float | None


class _Powers:
    def __init__(self) -> None:
        self.signal = self.noise = 0.0

    def add(self, ours: Array, theirs: Array) -> None:
        error = ours.ravel() - theirs
        self.signal += float(np.einsum("i,i", theirs, theirs, dtype=np.float64))
        self.noise += float(np.einsum("i,i", error, error, dtype=np.float64))

    @property
    def snr_db(self) -> float:
        if not self.noise:
            return _MOST_DB
        ratio = self.signal / self.noise if math.isfinite(self.noise) else 0
        return min(10 * math.log10(max(ratio, 10 ** (-_MOST_DB / 10))), _MOST_DB)


def _reals(tensor: Tensor, values: Array) -> Array:
    return np.asarray(dequantize(values, tensor) if tensor.quantization else values, np.float32)


class Reference:
    """Adds up over inferences. Call `ask`, run golden meanwhile, and call `add`."""

    def __init__(self, model: Model, floats: FloatModel) -> None:
        self._model, self._floats, graph = model, floats, model.graph
        ours, theirs = (
            ", ".join(show_shape(each.shape) for each in side.inputs) for side in (graph, floats)
        )
        if ours != theirs:
            raise self._another_network(f"it takes {theirs}, and not {ours}")
        with floats.naming():
            if has_other_weights(graph, floats.editor.float_constants(floats.source)):
                raise self._another_network("no layer has its weights")
        self._run = FloatRun(floats)
        self.close = self._run.close
        self._outputs: list[Pair] = []
        self._inner: dict[Tensor, tuple[Pair, _Powers]] = {}
        self._of_outputs = _Powers()

    def _another_network(self, sign: str) -> InputError:
        return InputError(
            f"{self._floats.name}: is another network than {self._model.name}, as {sign}; "
            "give the float model that was quantized"
        )

    def ask(self, sample: Sample) -> None:
        ports = zip(self._model.graph.inputs, self._floats.inputs, sample.given, strict=True)
        self._run.ask(
            [
                _reals(ours, given)
                if theirs.is_float and given.dtype.kind != "f"
                else np.asarray(given, theirs.dtype)
                for ours, theirs, given in ports
            ]
        )

    def add(self, values: Mapping[Tensor, Array]) -> Array:
        """Returns the float model's first output, in the order of ours."""
        theirs, outputs = self._run.answer(), self._model.graph.outputs
        if not self._outputs:
            self._pair_up(values, theirs)
        with np.errstate(all="ignore"):
            for tensor, (pair, powers) in self._inner.items():
                powers.add(_reals(tensor, values[tensor]), pair.arranged(theirs))
            scores = [each for each in outputs if each.is_float or not each.is_plain] or outputs
            for tensor, pair in zip(outputs, self._outputs, strict=True):
                if tensor in scores:
                    reals = pair.arranged(theirs).astype(np.float32)
                    self._of_outputs.add(_reals(tensor, values[tensor]), reals)
        return self._outputs[0].arranged(theirs)

    def _pair_up(self, values: Mapping[Tensor, Array], theirs: Mapping[str, Array]) -> None:
        model, ends = self._model, {name: theirs[name] for name in self._floats.wiring.outputs}

        def pair_of(tensor: Tensor, among: Mapping[str, Array]) -> Pair | None:
            names = [tensor.name, model.shown[tensor].name if tensor in model.shown else ""]
            return find_pair(names, _reals(tensor, values[tensor]), among)

        for tensor in model.graph.outputs:
            inner = pair_of(tensor, theirs)  # where --until has ended the model
            is_inner = inner and inner.is_sure and tensor.name.startswith(inner.name)
            if not (pair := inner if is_inner else pair_of(tensor, ends)):
                raise self._another_network(f"it has no output of shape {show_shape(tensor.shape)}")
            self._outputs.append(pair)
        floats = {name: own for name, own in theirs.items() if own.dtype == np.float32}
        for layer in model.graph.layers:
            pair = None if layer.output.is_wide else pair_of(layer.output, floats)
            if pair and pair.is_sure:
                self._inner[layer.output] = pair, _Powers()

    @property
    def snr_db(self) -> float:
        """Of all the outputs together."""
        return self._of_outputs.snr_db

    def rows(self) -> list[NoiseRow]:
        graph = self._model.graph
        before, known = dict[Tensor, float](), dict[Tensor, float]()
        for operator in graph.operators:
            level = min(known.get(operand, _HARMLESS_DB) for operand in operator.operands)
            before[operator.output] = level
            if operator.output in self._inner:
                level = min(self._inner[operator.output][1].snr_db, level)
            known[operator.output] = level
        rows = []
        for index, layer in enumerate(graph.layers):
            title, output = (index, layer.name, layer.operator.origin.type), layer.output
            if output in self._inner:
                pair, powers = self._inner[output]
                fall = before[output] - known[output]
                rows.append(NoiseRow(*title, pair.name, powers.snr_db, fall))
            else:
                rows.append(NoiseRow(*title, None, None, None))
        return rows

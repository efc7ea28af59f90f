"""The pool and the whole layer, whose streams are frames in raster order."""

from abc import abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from zeropoint.golden import tensors
from zeropoint.golden.network import infer
from zeropoint.golden.rounding import saturate
from zeropoint.model.graph import Graph
from zeropoint.model.layers import Layer
from zeropoint.model.tensor import Array, Shape, code_range, show_shape
from zeropoint.model.window import Slide, Window
from zeropoint.regress.dut.roundings import Rounding
from zeropoint.regress.dut.units import Beat, Exchange, Unit, narrowed
from zeropoint.regress.dut.wiring import Stream
from zeropoint.regress.generator.builder import Builder
from zeropoint.sim.vectors.contents import LayerVectors

FRAME_LIMIT = 1 << 20  # values
_KINDS = ("any codes", "low codes", "high codes", "extreme codes", "one code")
_CYCLES_FOR_A_MAC = 4  # a design may do all its work between two beats

Rounded = Callable[[Rounding], Array]


def _beats(frame: Array, stream: Stream, packs_pixels: bool) -> list[Beat]:
    rows = frame.reshape(1, -1) if packs_pixels else frame.reshape(-1, frame.shape[-1])
    lanes = stream.lanes
    words = [row[at : at + lanes] for row in rows.tolist() for at in range(0, len(row), lanes)]
    if "last" not in stream.data:
        return [{"code": word} for word in words]
    return [{"code": word, "last": [int(n == len(words))]} for n, word in enumerate(words, 1)]


@dataclass(frozen=True)
class FrameUnit(Unit):
    shape: Shape  # of the input
    packs_pixels: tuple[bool, bool]  # whether a beat runs on into the next pixel: in, and out

    @abstractmethod
    def _compute(self, frame: Array) -> tuple[Array, Rounded | None]: ...

    @property
    def bins(self) -> Sequence[str]:
        return [f"frame of {kind}" for kind in _KINDS]

    def exchange(self, b: Builder) -> Exchange:
        kind, (lowest, highest) = b.pick((*_KINDS[:1] * 4, *_KINDS)), code_range(self.dtype)
        draw: dict[str, Callable[[], Array]] = {
            "any codes": lambda: b.codes(self.shape, self.dtype),
            "low codes": lambda: lowest + b.random.integers(0, 64, self.shape),
            "high codes": lambda: highest - b.random.integers(0, 64, self.shape),
            "extreme codes": lambda: b.random.choice([lowest, highest], self.shape),
            "one code": lambda: np.full(self.shape, b.codes((), self.dtype)),
        }
        frame = narrowed(draw[kind]().astype(self.dtype), self.wiring.input.data["code"].bits)
        result, rounded = self._compute(frame)
        shape = result.shape[1:] if result.shape[0] == 1 and result.ndim > 1 else result.shape

        def place(index: int) -> str:
            at = tuple(map(int, np.unravel_index(index, shape)))
            return f"at {show_shape(at)} of the frame's {show_shape(shape)}"

        return Exchange(
            _beats(frame, self.wiring.input, self.packs_pixels[0]),
            _beats(result, self.wiring.output, self.packs_pixels[1]),
            [f"frame of {kind}"],
            place,
            rounded,
        )


@dataclass(frozen=True)
class Pool(FrameUnit):
    @property
    def usual_timeout(self) -> int:
        return super().usual_timeout + int(np.prod(self.shape))

    def _compute(self, frame: Array) -> tuple[Array, None]:
        return tensors.max_pool(frame, Window(Slide(2, 2), Slide(2, 2))), None


@dataclass(frozen=True)
class WholeLayer(FrameUnit):
    vectors: LayerVectors

    rounds = True

    @property
    def layer(self) -> Layer:
        return self.vectors.layer

    @property
    def is_output_signed(self) -> bool:
        return self.layer.output.is_signed

    @property
    def usual_timeout(self) -> int:
        return super().usual_timeout + _CYCLES_FOR_A_MAC * self.layer.operator.work

    def _compute(self, frame: Array) -> tuple[Array, Rounded | None]:
        layer, files, constants = self.layer, self.vectors.vectors, self.vectors.constants
        graph = Graph((layer.operator.input,), (layer.output,), tuple(layer.operators))
        run = infer(graph, [frame], self.vectors.match)
        accumulators, output = run.layers[0].acc, np.atleast_1d(run.outputs[0])
        if accumulators is None or "multiplier" not in files:
            return output, None

        def rounded(rounding: Rounding) -> Array:
            arguments = accumulators, files["multiplier"].values, files["shift"].values
            acc, multipliers, shifts = (values.astype(np.int64) for values in arguments)
            codes = rounding(acc, multipliers, shifts, constants["OUTPUT_ZERO_POINT"])
            bounds = constants["RELU_LOWER"], constants["RELU_UPPER"]
            codes = tensors.relu(saturate(codes, output.dtype), *bounds)
            return (tensors.max_pool(codes, layer.pool.window) if layer.pool else codes).ravel()

        return output, rounded

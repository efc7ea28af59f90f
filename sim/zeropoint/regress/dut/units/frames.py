"""The pool and the whole layer, whose streams are frames in raster order."""

import math
from abc import abstractmethod
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Annotated, Any, Literal

import numpy as np
from msgspec import Meta

from zeropoint.errors import quoted
from zeropoint.files.settings import Positive, wanted
from zeropoint.golden import tensors
from zeropoint.golden.network import infer
from zeropoint.mistakes import Tries, pools
from zeropoint.model.graph import Graph
from zeropoint.model.tensor import Array, Shape, Tensor, show_shape
from zeropoint.model.window import Slide, Window
from zeropoint.progress import Say
from zeropoint.regress.dut.dice import Dice, Values
from zeropoint.regress.dut.keys import CODE_TYPES, DesignFile, Groups, Lanes, Operand, Side
from zeropoint.regress.dut.units.comparisons import Activated, ReluFile
from zeropoint.regress.dut.units.unit import CODE_IN, CODE_OUT, LAST, ZERO_POINT, Setup, Unit
from zeropoint.regress.dut.wiring import Stream, Wiring
from zeropoint.sim.vectors.contents import PARAMETERS, choose_layer, layer_vectors
from zeropoint.sim.vectors.files import vector_files
from zeropoint.toolchain import cache
from zeropoint.trace.comparator import Difference
from zeropoint.trace.diagnosis import LayerRun, value_mistakes

FRAME_LIMIT = 1 << 20  # values
_KINDS = ("any codes", "low codes", "high codes", "extreme codes", "one code")
_CYCLES_FOR_A_MAC = 4  # a design may do all its work between two beats
_WINDOW = Window(Slide(2, 2), Slide(2, 2))
_LAST = Operand(LAST, "high on a frame's last beat", "t?last|eof", 0, is_flag=True)


class _Side(Side, kw_only=True, frozen=True):
    lanes: Lanes | None = None
    packing: Literal["pixel", "frame"] | None = None


class Frames(Unit):
    outputs = (CODE_OUT, _LAST)
    side, stimulus, groups, fewest_groups = _Side, Groups, "frames", 3

    shapes: tuple[Shape, Shape]  # of a frame, in and out

    @abstractmethod
    def _compute(self, frames: Array, values: Values) -> Array:
        """The first axis counts frames."""

    def connect(self, wiring: Wiring, say: Say) -> None:
        streams = wiring.input, wiring.output
        self._in, self._out = (
            self._places(stream, shape, say)
            for stream, shape in zip(streams, self.shapes, strict=True)
        )
        for key in wiring.input.constants.keys() - {"zero_point"}:
            raise wiring.input.table.error(key, "is a constant; give a signal")
        super().connect(wiring, say)

    def _places(self, stream: Stream, shape: Shape, say: Say) -> Array:
        """For each lane of each beat, its value's place in the frame, or -1 if it is spare."""
        table, lanes, channels = stream.table, stream.lanes, shape[-1]
        assert isinstance(table, _Side)
        packing = table.packing or ("pixel" if lanes % channels else "frame")
        if channels % lanes and not table.packing:
            say(
                f"{table.source}: with {channels} channel(s) in {lanes} lanes, "
                f'{table.label("packing")} is taken as "{packing}": '
                f"each {packing} starts a new beat"
            )
        rows = np.arange(math.prod(shape)).reshape(
            (1, -1) if packing == "frame" else (-1, channels)
        )
        spare = (0, 0), (0, -rows.shape[1] % lanes)
        return np.pad(rows, spare, constant_values=-1).reshape(-1, lanes)

    def check_size(self, key: str) -> None:
        if (values := max(map(math.prod, self.shapes))) > FRAME_LIMIT:
            cause = f"has frames of {values:,} values, and the limit is {FRAME_LIMIT:,}"
            raise self.table.error(key, f"{cause}; make it smaller")

    def _frames(self, beats: Array, side: int = 0) -> Array:
        places = (self._in, self._out)[side]
        return beats.reshape(-1, *places.shape)[:, places >= 0].reshape(-1, *self.shapes[side])

    def _beats(self, frames: Array, side: int = 1) -> Array:
        places = (self._in, self._out)[side]
        beats = np.where(places >= 0, frames.reshape(len(frames), -1)[:, places], 0)
        return beats.reshape(-1, places.shape[1])

    def reference(self, values: Values) -> Array:
        return self._beats(self._compute(self._frames(values["code"]), values)).astype(np.int64)

    def causes(self, values: Values) -> Array:
        firsts = np.arange(0, len(values[LAST]), len(self._in))
        return np.add.outer(firsts, self._needs()).ravel()

    def _needs(self) -> Array:
        """For each beat of a frame's results, the last of its input beats that it may wait for."""
        return np.full(len(self._out), len(self._in) - 1)

    def used(self, results: Array) -> Array:
        return np.tile(self._out >= 0, (len(results) // len(self._out), 1))

    @property
    def steadiable(self) -> list[str]:
        return [key for key in super().steadiable if key != "code"]

    @property
    def may_idle(self) -> bool:
        return bool(self.wiring.input.valid)

    def draw(self, dice: Dice, beats: int) -> Values:
        (lowest, highest), shape = self.ranges["code"], (1, math.prod(self.shapes[0]))
        quarter = (highest - lowest) // 4
        kinds = [dice.between((lowest, highest), shape)] * 5 + [
            dice.between((lowest, lowest + quarter), shape),
            dice.between((highest - quarter, highest), shape),
            dice.ends((lowest, highest), shape),
            np.full(shape, dice.between((lowest, highest), ())),
        ]
        others = {key: dice.codes(key, 1) for key in self.ranges if key != "code"}
        return {"code": self._beats(kinds[dice.random.integers(len(kinds))], 0)} | others

    def bins(self, values: Values, results: Array) -> Mapping[str, Any]:
        frames, (lowest, highest) = self._frames(values["code"]), self.ranges["code"]
        frames, quarter = frames.reshape(len(frames), -1), (highest - lowest) // 4
        least, most = frames.min(1), frames.max(1)
        hits = [most <= lowest + quarter, least >= highest - quarter]
        hits += [np.isin(frames, (lowest, highest)).all(1), least == most]
        hits.insert(0, ~np.any(hits, 0))
        return {f"frame of {kind}": own for kind, own in zip(_KINDS, hits, strict=True)}

    def place(self, values: Values, beat: int, lane: int) -> str:
        shape = self.shapes[1][self.shapes[1][0] == 1 and len(self.shapes[1]) > 1 :]
        index = np.unravel_index(max(self._out[beat % len(self._out), lane], 0), shape)
        return f"at {show_shape(tuple(map(int, index)))} of the frame's {show_shape(shape)}"


class _PoolFile(ReluFile, kw_only=True, frozen=True):
    shape: Annotated[tuple[Positive, Positive, Positive], wanted("[height, width, channels]")]


class Pool(Frames, Activated):
    inputs = (CODE_IN, ZERO_POINT, _LAST)
    file = _PoolFile

    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        height, width, channels = self.table.shape
        if min(height, width) < 2:
            raise self.table.wrong("shape", "a height and a width of 2 or more")
        self.shapes = (1, height, width, channels), (1, height // 2, width // 2, channels)
        self.check_size("shape")

    def check_ports(self) -> None:
        super().check_ports()
        self.refuse_idle_zero_point()
        if self.counts["zero_point"] not in (1, self.shapes[0][-1]):
            cause = "has neither one value nor one for each channel; give one"
            raise self.wiring.input.table.error("zero_point", cause)
        if self.wiring.latency is not None and (np.diff(self._needs()) < 1).any():
            cause = "cannot place two output beats that one input beat completes; name output.valid"
            raise self.table.error("latency", cause)

    @property
    def usual_timeout(self) -> int:
        return super().usual_timeout + math.prod(self.shapes[0])

    def _needs(self) -> Array:
        numbers = np.arange(self._in.size) // self._in.shape[1]
        needed = tensors.max_pool(self._frames(numbers)[0], _WINDOW)
        return np.asarray(self._beats(needed).max(1))

    def _pixels(self, frames: Array) -> Array:
        return np.array(list(tensors.taps(frames[:, 0], _WINDOW, 0)))

    def _zero_points(self, values: Values) -> Array:
        return values["zero_point"][:: len(self._in), None, None]

    def _compute(self, frames: Array, values: Values) -> Array:
        return self.activated(tensors.max_pool(frames[:, 0], _WINDOW), self._zero_points(values))

    def mistakes(self, values: Values, got: Array) -> Iterator[Tries]:
        pixels, limits = self._pixels(self._frames(values["code"])), self.type.limits
        zero_points = self._zero_points(values)
        for forms in self.relu_mistakes(pixels.max(0), zero_points, self._frames(got, 1)[:, 0]):
            yield ((words, self._beats(codes)) for words, codes in forms)
        families = (
            pools.signs,
            pools.narrow_buffers,
            lambda *own: pools.other_functions(own[0], 0, own[1]),
        )
        for family in families:
            forms = family(pixels, limits)
            yield ((words, self._beats(self.activated(own, zero_points))) for words, own in forms)


class _LayerFile(DesignFile, kw_only=True, frozen=True):
    model: Annotated[str, wanted("the name of a model or a layer file")]
    layer: Annotated[int, Meta(ge=0, le=10**9)] = 0


class WholeLayer(Frames):
    inputs = (CODE_IN, _LAST)
    file = _LayerFile

    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        table, index = self.table, self.table.layer
        if not table.model or not table.model.isprintable():
            raise table.wrong("model")
        model, match = setup.open_model(setup.folder / table.model, setup.match or table.match)
        self._layer = layer = choose_layer(model, index)
        source = layer.operator.input
        computed = [tensor for tensor in layer.operator.operands if tensor.data is None]
        if computed != [source] or source.is_wide or layer.output.is_wide:
            raise table.error(
                "layer",
                f"is {index} ({quoted(layer.name)}), which is not one stream of 8-bit codes in and "
                "one out; give another",
            )
        self.shapes = source.shape or (1,), layer.output.shape or (1,)
        self.check_size("layer")
        if table.type and str(self.type) != source.dtype.name:
            raise table.wrong("type", f"the layer's own, {source.dtype}, or leave it out")
        self.type, self._rule = CODE_TYPES[source.dtype.name], match
        self._graph = Graph((source,), (layer.output,), tuple(layer.operators))
        inputs = [_any_input(tensor) for tensor in model.graph.inputs]
        vectors = layer_vectors(model, index, match, [infer(model.graph, inputs, match)])
        self.match, self.rounding = None if vectors.rounding else match, vectors.rounding
        for warning in vectors.warnings:
            setup.say(f"warning: {warning}")
        self.files = _write_files(vector_files(vectors, "hex"), setup.folder, setup.say)

    def check_ports(self) -> None:
        super().check_ports()
        if self.wiring.latency is not None:
            raise self.wiring.output.table.error(
                "valid", "is missing, and a layer needs it; name it"
            )

    @property
    def is_output_signed(self) -> bool:
        return self._layer.output.is_signed

    @property
    def usual_timeout(self) -> int:
        return super().usual_timeout + _CYCLES_FOR_A_MAC * self._layer.operator.work

    def _inferences(self, frames: Array) -> list[Any]:
        source = self._layer.operator.input
        codes = (frame.astype(source.dtype).reshape(source.shape) for frame in frames)
        return [infer(self._graph, [own], self._rule) for own in codes]

    def _compute(self, frames: Array, values: Values) -> Array:
        return np.array([np.atleast_1d(run.outputs[0]) for run in self._inferences(frames)])

    def mistakes(self, values: Values, got: Array) -> Iterator[Tries]:
        """`compare` finds those that give all frames, or if they do not stack, a wrong one."""
        inferences, frames = self._inferences(self._frames(values["code"])), self._frames(got, 1)
        runs = [LayerRun.of(self._graph, inference, 0, self._rule) for inference in inferences]
        if not (run := LayerRun.stacked(runs)):
            wrong = [
                (own.golden.pool != frame).sum() for own, frame in zip(runs, frames, strict=True)
            ]
            run, frames = runs[np.argmax(wrong)], frames[np.argmax(wrong)]
        right = np.atleast_1d(run.golden.pool)
        seen = np.ones(right.shape, bool)
        difference = Difference(right, frames.reshape(right.shape), seen, ~seen)
        for words in value_mistakes([], {"pool": difference}, run):
            yield iter([(words.removeprefix("equals golden ").removeprefix("with "), got)])


def _any_input(tensor: Tensor) -> Any:
    least, most = (0, 1) if tensor.is_float else tensor.limits
    return np.random.default_rng(0).uniform(least, most, tensor.shape).astype(tensor.dtype)


def _write_files(files: Mapping[str, str], folder: Path, say: Say) -> Path:
    for name in files.keys() & {f"{parameter}.hex" for parameter in PARAMETERS}:
        own = folder / name
        if own.is_file() and own.read_bytes().lower().split() != files[name].encode().split():
            say(f'warning: {own} is not what "zeropoint vectors" writes for this layer')

    def write(into: Path) -> None:
        for name, text in files.items():
            (into / name).write_text(text)

    return cache.cached("vectors", cache.digest(*files, *files.values()), write)

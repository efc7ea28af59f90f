"""Random beats for each block alone, with the beats that golden expects in return."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from zeropoint.compiler.needs import LeftOutError, roundings_of
from zeropoint.compiler.numerics.scaling import fit_scaling
from zeropoint.golden import tensors
from zeropoint.golden.rounding import Rescale, wrap_int32
from zeropoint.golden.rules import product_rescale
from zeropoint.isa.modes import MacMode
from zeropoint.model.match import Match
from zeropoint.model.tensor import Array, code_range
from zeropoint.model.window import Slide, Window
from zeropoint.regress.generator.builder import Builder
from zeropoint.synth.designs import Design
from zeropoint.synth.ports import Fields

INT32 = code_range(np.dtype(np.int32))
_MODES = (MacMode.DOT, MacMode.LANES, MacMode.MAXIMUM)  # only the core's array has tables
_Streams = dict[str, list[Fields]]


@dataclass(frozen=True)
class Exchange:
    """Beats that stand alone, such as one sum or one frame. `outputs` are each beat's raw lanes."""

    inputs: dict[str, list[Fields]]
    outputs: list[list[int]]
    label: str  # what it exercises


def least_exponent(match: Match) -> int:
    """Below 2**-12, 32 bits of multiplier cannot always follow an exact ratio; `check` says so."""
    return -12 if match == Match.EXACT else -23


def _lanes(codes: Array, design: Design) -> list[list[int]]:
    rows: list[list[int]] = codes.astype(np.uint8).reshape(-1, design.shape.output_lanes).tolist()
    return rows


def _sum(b: Builder, design: Design, mode: MacMode, beats: int) -> tuple[_Streams, Array]:
    """The windows and weights of one result, and its first `beats` beats without a bias."""
    shape, length, weight_type = design.shape, b.between(1, 5), b.pick((np.int8, np.uint8))
    x = b.codes((length, shape.lanes)).astype(int)
    w = b.codes((length, shape.columns, shape.rows), weight_type).astype(int)
    zx, zw = int(b.codes(())), b.codes((shape.lanes,), weight_type).astype(int)
    own = w.reshape(length, -1)[:, : shape.lanes] - zw
    sums = {
        MacMode.DOT: np.einsum("tc,tcr->r", x[:, : shape.columns] - zx, w - zw[: shape.rows]),
        MacMode.LANES: ((x - zx) * own).sum(0),
        MacMode.MAXIMUM: (x.max(0) - zx) * own[-1],
    }[mode].reshape(-1, shape.output_lanes)[:beats]
    window = {"mode": mode.value, "last_beat": len(sums) - 1}
    return _streams(b, window, x, zx, w, zw, weight_type), sums


def _streams(
    b: Builder, window: dict[str, int], x: Array, zx: int, w: Array, zw: Array, weight_type: type
) -> _Streams:
    """The beats of one window and of its weights."""
    window = window | {"zero_point": zx, "signed": b.dtype.kind == "i"}
    weights: Fields = {"zero_points": zw.tolist(), "signed": weight_type == np.int8}
    return {
        "s_axis_windows": [
            {**window, "codes": codes, "last": step == len(x)}
            for step, codes in enumerate(x.tolist(), 1)
        ],
        "s_axis_weights": [{**weights, "codes": codes.ravel().tolist()} for codes in w],
    }


def _paired_sum(b: Builder, design: Design) -> tuple[_Streams, Array, Array]:
    """The windows and weights of one result, its plain sums, and what its biases must lose."""
    shape, length, weight_type = design.shape, b.between(1, 5), b.pick((np.int8, np.uint8))
    x = b.codes((length, shape.lanes)).astype(int)
    w = b.codes((length, shape.span, shape.rows), weight_type).astype(int)
    zx, zw = int(b.codes(())), b.codes((shape.lanes,), weight_type).astype(int)
    centred = w - zw[: shape.rows]
    sums = np.einsum("tc,tcr->r", x[:, : shape.span] - zx, centred)
    products = np.multiply(*np.split(centred, 2, 1)).sum((0, 1))
    window = {"mode": MacMode.DOT.value, "paired": 1}
    window["last_beat"] = shape.rows // shape.output_lanes - 1
    return _streams(b, window, x, zx, w, zw, weight_type), sums, products


def _sliding_sums(b: Builder, design: Design) -> tuple[_Streams, Array]:
    """A row of windows, of which the first only fill the history, and the others' sums."""
    shape, length, weight_type = design.shape, b.pick((2, 3, 6, 16)), b.pick((np.int8, np.uint8))
    history, results = b.between(1, shape.taps - 1), b.between(1, 3)
    x = b.codes((history + results, length, shape.lanes)).astype(int)
    w = b.codes((length, shape.rows * shape.span), weight_type).astype(int)
    zx, zw = int(b.codes(())), b.codes((shape.lanes,), weight_type).astype(int)
    taps = w.reshape(length, -1, shape.lanes) - zw
    sums = sum(
        ((x[history - age : len(x) - age] - zx) * taps[:, age]).sum(1) for age in range(history + 1)
    )
    window = {"mode": MacMode.LANES.value, "history": history, "last_beat": shape.result_beats - 1}
    pixels = [
        _streams(b, window | {"lead": n < history}, codes, zx, w, zw, weight_type)
        for n, codes in enumerate(x)
    ]
    joined = {name: [beat for pixel in pixels for beat in pixel[name]] for name in pixels[0]}
    return joined, np.asarray(sums)


def _mac(b: Builder, design: Design, match: Match) -> Exchange:
    shape, taken_off = design.shape, np.zeros(1, int)
    if shape.paired and b.chance(0.4):
        label, (streams, sums, taken_off) = "paired", _paired_sum(b, design)
    elif shape.taps > 1 and b.chance(0.3):
        label, (streams, sums) = "history", _sliding_sums(b, design)
    else:
        mode = b.pick(_MODES)
        label = mode.name.lower()
        streams, sums = _sum(b, design, mode, b.between(1, shape.result_beats))
    biases = b.codes((sums.size,), np.int32)
    given = wrap_int32(biases - taken_off).reshape(-1, shape.output_lanes)
    streams["s_axis_biases"] = [{"biases": row} for row in given.tolist()]
    totals = wrap_int32(sums.ravel() + biases).reshape(given.shape)
    return Exchange(streams, totals.view(np.uint32).tolist(), label)


def _scalings(
    b: Builder, design: Design, match: Match, powers: Array, zero_point: int
) -> tuple[Array, Rescale, list[dict[str, int]]]:
    """Ratios near the given powers of two, their rule, and each one's constants."""
    ratios = (2 ** (np.round(powers) if b.chance(0.4) else powers)).astype(np.float32).astype(float)
    rule = product_rescale(match, 1.0, ratios, 1.0)
    reach = np.full(len(ratios), INT32[0]), np.full(len(ratios), INT32[1])
    scaling, _ = fit_scaling(rule, zero_point, b.dtype, reach)
    if missing := roundings_of(scaling) & design.config.left_out:
        raise LeftOutError(f"these beats need the rounding {min(missing)}")
    constants = [
        {"multiplier": m, "shift": shift, "rounding": rounding, "zero_point": zero_point}
        for m, shift, rounding in zip(
            scaling.multipliers, scaling.shifts, scaling.roundings, strict=True
        )
    ]
    return ratios, rule, constants


def _scaling_fields(lanes: list[dict[str, int]]) -> dict[str, int]:
    return {
        f"scalings[{lane}].{name}": int(value)
        for lane, constants in enumerate(lanes)
        for name, value in constants.items()
    }


def _requant(b: Builder, design: Design, match: Match) -> Exchange:
    """Accumulators on both sides of a tie, some of them just past the last code, and the ends."""
    lanes, zero_point = design.shape.output_lanes, int(b.codes(()))
    powers = b.random.uniform(least_exponent(match), 3, lanes)
    ratios, rule, constants = _scalings(b, design, match, powers, zero_point)
    lowest, highest = code_range(b.dtype)
    ties = b.random.integers(lowest - 2, highest + 2, lanes) - zero_point + 0.5
    near = np.clip(np.rint(ties / ratios) + np.arange(-2, 3)[:, None], *INT32).astype(np.int64)
    accumulators = np.concatenate([near, b.random.choice([*INT32, 0, -1], (1, lanes))])
    fields = _scaling_fields(constants) | {"signed": b.dtype.kind == "i"}
    return Exchange(
        {"s_axis": [{**fields, "accumulators": row} for row in accumulators.tolist()]},
        _lanes(tensors.requantize(accumulators, rule, zero_point, b.dtype), design),
        match.value,
    )


def _relu(b: Builder, design: Design, match: Match) -> Exchange:
    lower, upper = np.sort(b.codes((2, design.shape.output_lanes)), 0)
    near = np.clip(b.pick((lower, upper)).astype(int) + b.between(-1, 1), *code_range(b.dtype))
    codes = np.stack([b.codes(lower.shape), near.astype(b.dtype)])
    fields: Fields = {
        "lower": lower.tolist(),
        "upper": upper.tolist(),
        "signed": b.dtype.kind == "i",
    }
    return Exchange(
        {"s_axis": [{**fields, "codes": row} for row in codes.tolist()]},
        _lanes(tensors.relu(codes, lower, upper), design),
        b.dtype.name,
    )


def positions(
    height: int,
    width: int,
    pixel_beats: int,
    padded: bool = False,
    bypass: bool = False,
    terse: bool = False,
) -> Iterator[dict[str, int]]:
    """The pool's flags for each beat of a frame. If `terse`, none that another one implies."""
    for y, x, beat in np.ndindex(height, width, pixel_beats):
        ends_pixel = beat == pixel_beats - 1
        flags = {
            "end_of_pixel": ends_pixel,
            "end_of_row": ends_pixel and x == width - 1,
            "end_of_frame": ends_pixel and x == width - 1 and y == height - 1,
            "pad_right": padded and x == width - 1,
            "pad_below": padded and y == height - 1,
            "bypass": bypass,
        }
        if terse:
            flags["end_of_pixel"] &= not flags["end_of_row"]
            flags["end_of_row"] &= not flags["end_of_frame"]
        yield {f"position.{name}": value for name, value in flags.items()}


def _pooled(b: Builder, design: Design, image: Array) -> tuple[list[dict[str, int]], Array, str]:
    """Each beat's flags, what leaves the pool, and the kind of frame."""
    _, height, width, channels = image.shape
    kind = b.pick(("valid", "valid", "padded", "padded", "bypass"))
    pixel_beats = channels // design.shape.output_lanes
    flags = list(positions(height, width, pixel_beats, kind == "padded", kind == "bypass"))
    if kind == "bypass":
        return flags, image, kind
    if kind == "valid" and 1 in (height, width):
        return flags, image[:0], kind
    slides = (Slide.same(n, 2, 2) if kind == "padded" else Slide(2, 2) for n in (height, width))
    return flags, tensors.max_pool(image, Window(*slides)), kind


def _pool(b: Builder, design: Design, match: Match) -> Exchange:
    widest = design.config.pool_columns
    height, width = (
        (2, widest) if b.chance(0.02) else (b.between(1, 5), b.between(1, min(widest, 5)))
    )
    channels = b.between(1, design.shape.result_beats) * design.shape.output_lanes
    image = b.codes((1, height, width, channels))
    flags, pooled, kind = _pooled(b, design, image)
    beats: list[Fields] = [
        {**at, "codes": row, "signed": b.dtype.kind == "i"}
        for at, row in zip(flags, _lanes(image, design), strict=True)
    ]
    return Exchange({"s_axis": beats}, _lanes(pooled, design), kind)


def _pipeline(b: Builder, design: Design, match: Match) -> Exchange:
    """A frame of sums through all four stages."""
    shape, zero_point = design.shape, int(b.codes(()))
    size = (1, b.between(1, 4), b.between(1, 4), shape.rows)
    beats = shape.rows // shape.output_lanes
    pixels = [_sum(b, design, b.pick(_MODES), beats) for _ in range(size[1] * size[2])]
    streams = {name: [beat for own, _ in pixels for beat in own[name]] for name in pixels[0][0]}
    biases = b.random.integers(-5000, 5000, shape.rows)
    powers = b.random.uniform(-10, -7, shape.rows)
    _, rule, constants = _scalings(b, design, match, powers, zero_point)
    accumulators = np.stack([sums for _, sums in pixels]).reshape(size) + biases
    lower, upper = sorted(b.codes((2,)).tolist()) if b.chance(0.5) else code_range(b.dtype)
    codes = tensors.relu(tensors.requantize(accumulators, rule, zero_point, b.dtype), lower, upper)
    flags, pooled, kind = _pooled(b, design, codes)
    lanes = shape.output_lanes
    channels: list[Fields] = [
        {
            **_scaling_fields(constants[first : first + lanes]),
            "biases": biases[first : first + lanes].tolist(),
            "lower": [lower] * lanes,
            "upper": [upper] * lanes,
            "signed": b.dtype.kind == "i",
        }
        for first in range(0, shape.rows, lanes)
    ]
    streams["s_axis_channels"] = [
        {**at, **channels[n % len(channels)]} for n, at in enumerate(flags)
    ]
    return Exchange(streams, _lanes(pooled, design), kind)


# For each block, what makes one exchange, and how many make a case.
EXCHANGES: dict[str, tuple[Callable[[Builder, Design, Match], Exchange], int]] = {
    "mac": (_mac, 60),
    "requant": (_requant, 30),
    "relu": (_relu, 100),
    "pool": (_pool, 15),
    "pipeline": (_pipeline, 10),
}

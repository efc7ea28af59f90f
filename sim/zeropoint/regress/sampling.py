"""Bins of an inference, from the beats on the core's probe port and the commands that it ran."""

from collections.abc import Mapping

import numpy as np

from zeropoint.isa import commands
from zeropoint.isa.commands import (
    COMMAND_BYTES,
    Load,
    Run,
    Store,
)
from zeropoint.isa.config import Config
from zeropoint.isa.encoding import decode_commands
from zeropoint.isa.modes import MacMode
from zeropoint.model import operators as ops
from zeropoint.model.formulas import Formula
from zeropoint.model.functions import CURVES, Function
from zeropoint.model.layers import STAGES, Layer
from zeropoint.model.tensor import Array, code_range
from zeropoint.program.program import Program
from zeropoint.regress.case import Bins
from zeropoint.trace.comparator import Beats, Comparator

ENDED_WELL = "inferences/compared with golden"
MOSTLY_UNSATURATED = "inferences/under half the codes saturated"
RUN_FLAGS = ("shared_records", "keep_accumulators", "pool", "pool_pad_right", "pool_pad_below")


def describe(operator: ops.Operator) -> str:
    if isinstance(operator, ops.Weighted) and operator.weights.data is None:
        return "computed weights"
    if isinstance(operator, ops.Conv) and operator.groups > 1:
        return "depthwise conv" if operator.weights.shape[3] == 1 else "grouped conv"
    if isinstance(operator, ops.MaxPool):
        return "2x2 max pool" if operator.is_2x2 else "max pool"
    if isinstance(operator, ops.Requantize) and operator.activation != ops.UNBOUNDED:
        return "ReLU"
    if isinstance(operator, ops.Add) and operator.subtracts:
        return "subtract"
    if isinstance(operator, Function):
        return (CURVES | {Formula.LISTED: "lookup"}).get(
            operator.formula or Formula.IDENTITY, "function"
        )
    return (
        "average pool" if isinstance(operator, ops.AveragePool) else type(operator).__name__.lower()
    )


def sample_values(program: Program, beats: Mapping[str, Beats], bins: Bins) -> None:
    layers = program.model.graph.layers
    comparator = Comparator(program.schedule, layers)
    saturated = total = 0
    for index, layer in enumerate(layers):
        if not program.schedule.shows(program.schedule.carrier(index)):
            bins[f"folded/{describe(layer.operator)}"] += 1
            continue
        bins.update(f"{describe(operator)}/{program.match}" for operator in layer.operators)
        output = layer.operator.output
        if output.is_wide:
            continue
        types = {"acc": np.dtype(np.int32), "requant": output.dtype, "relu": output.dtype}
        shown = [
            comparator.difference(beats[stage], stage, index, np.zeros(output.shape, types[stage]))
            for stage in STAGES[:3]
            if layer.operator is not layer.pooling
        ]
        if shown and all(stage.seen.all() for stage in shown):
            accumulators, codes, activated = (stage.got for stage in shown)
            saturated += _sample_codes(codes, activated, bins)
            total += codes.size
            if isinstance(layer.operator, ops.Weighted):
                _sample_sums(layer, accumulators, codes, f"ties, {program.match}", bins)
    for dropped in program.schedule.dropped:
        bins["dropped channels/constant"] += len(dropped.constant)
        bins["dropped channels/unread"] += len(dropped.unread)
    bins[MOSTLY_UNSATURATED] += 2 * saturated <= total


def _sample_codes(codes: Array, activated: Array, bins: Bins) -> int:
    """Returns how many are saturated."""
    lowest, highest = (int((codes == end).sum()) for end in code_range(codes.dtype))
    bins[f"saturation/lowest {codes.dtype}"] += lowest
    bins[f"saturation/highest {codes.dtype}"] += highest
    bins[f"activation/raised {codes.dtype}"] += int((activated > codes).sum())
    bins[f"activation/lowered {codes.dtype}"] += int((activated < codes).sum())
    return lowest + highest


def _sample_sums(layer: Layer, accumulators: Array, codes: Array, group: str, bins: Bins) -> None:
    operator = layer.operator
    assert isinstance(operator, ops.Weighted)
    sums = accumulators.astype(np.int64)
    bins["accumulators/zero"] += int((sums == 0).sum())
    bins["accumulators/more than 24 bits"] += int((np.abs(sums) > 1 << 24).sum())
    bins["accumulators/wrapped"] += int((np.abs(sums - operator.biases()) > 1 << 31).sum())
    if operator.rescale or operator.sum_codes:
        return
    ratios = operator.input.scale * operator.weights.codes.scales / operator.output.codes.scales
    lowest, highest = code_range(codes.dtype)
    magnitudes = np.abs(sums) * ratios
    beyond = magnitudes - np.floor(magnitudes) - 0.5
    # Only where the accumulator is far finer than the code is its neighbourhood a narrow target.
    near = (np.abs(beyond) <= ratios) & (ratios < 2**-8) & (codes > lowest) & (codes < highest)
    places = {"on": beyond == 0, "just inside": beyond < 0, "just outside": beyond > 0}
    for sign, signed in (("positive", near & (sums > 0)), ("negative", near & (sums < 0))):
        for place, there in places.items():
            bins[f"{group}/{place}, {sign}"] += int((signed & there).sum())


def sample_commands(image: bytes, reached: int, config: Config, bins: Bins) -> None:
    """`reached` is the core's COMMAND_INDEX at a good end, so it has run all before that."""
    for command in decode_commands(image[: reached * COMMAND_BYTES]):
        bins.update(
            _run_bins(command, config) if isinstance(command, Run) else _copy_bins(command, config)
        )


def _fill(count: int, lanes: int) -> str:
    return {0: "full", 1: "one lane", lanes - 1: "all but one lane"}.get(count % lanes, "partial")


def _run_bins(run: Run, config: Config) -> list[str]:
    mode, channels = run.mode, run.last_channel + 1
    seen = [
        f"tiles/{mode.name}",
        f"results/{run.result_type.name}",
        f"tiles/weights from {run.weight_source.name}",
        *(f"tiles/{flag}" for flag in RUN_FLAGS if getattr(run, flag)),
    ]
    if mode == MacMode.DOT:
        types = ("int8" if signed else "uint8" for signed in (run.input_signed, run.weights_signed))
        seen.append("operand types/{} by {}".format(*types))
        seen.append(f"last group of rows/{_fill(channels, config.rows)}")
        seen.append(f"last beat of a sum/{_fill(run.last_span_byte + 1, config.columns)}")
        if config.paired_products:
            seen += _pair_bins(run, config)
    elif mode == MacMode.LANES:
        seen.append(f"last group of lanes/{_fill(channels, config.depthwise_lanes)}")
        if run.history:
            direction = "down" if run.transposed else "across"
            seen.append(f"history/{run.history} deep, {direction}")
    edges = {
        "padding above": run.row_start < 0,
        "padding on the left": run.column_start < 0,
        "one pixel": run.last_x == run.last_y == 0,
        "widest pool": run.pool and run.last_x + 1 == config.pool_columns,
    }
    return seen + [f"tile edges/{name}" for name, there in edges.items() if there]


def _pair_bins(run: Run, config: Config) -> list[str]:
    if not run.paired:
        return ["pairs/none"]
    lowest = 0x80 if run.input_signed else 0
    cases = {
        "all whole": (run.last_span_byte + 1) % config.span_bytes == 0,
        "an odd length": run.last_span_byte % 2 == 0,
        "padding inside": run.column_start < 0 and run.column_start % config.span_bytes != 0,
        "an extreme zero point": run.input_zero_point in (lowest, lowest ^ 0xFF),
        "a sum across tiles": run.keep_accumulators,
    }
    return [f"pairs/{name}" for name, there in cases.items() if there]


def _copy_bins(copy: Load | Store, config: Config) -> list[str]:
    buffer, region, kind = copy.buffer, copy.region, copy.opcode.name.lower()
    end = copy.local_address + copy.last_byte + 1
    shapes = {
        f"of {region.name}": True,
        "rows": copy.last_row,
        "planes": copy.last_plane,
        "backward": copy.last_row and copy.row_stride < 0,
        "one byte": copy.last_byte == 0,
    }
    seen = [f"{kind}s/{name}" for name, there in shapes.items() if there]
    if isinstance(copy, Load):
        seen.append(f"buffers/{buffer.name}")
        if config.packed_constants:
            seen.append(f"{'packed' if copy.packed else 'not packed'}/{buffer.name}")
        if end == commands.buffer_bytes(config, buffer):
            seen.append(f"buffers/last byte of {buffer.name}")
    return seen

"""From the file that describes a design to its simulator and its unit."""

import math
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from zeropoint.errors import SimulationError, quoted
from zeropoint.files.settings import Table
from zeropoint.golden.network import infer
from zeropoint.model.match import Match
from zeropoint.model.model import Model
from zeropoint.model.tensor import Shape, Tensor
from zeropoint.progress import Say
from zeropoint.regress.dut.arithmetic_units import Mac, Relu, Requant
from zeropoint.regress.dut.description import Description
from zeropoint.regress.dut.frame_units import FRAME_LIMIT, Pool, WholeLayer
from zeropoint.regress.dut.simulator import Pauses, Simulator
from zeropoint.regress.dut.units import Unit
from zeropoint.regress.dut.wiring import Stream, Wiring, wire
from zeropoint.sim.vectors.contents import PARAMETERS, LayerVectors, choose_layer, layer_vectors
from zeropoint.sim.vectors.files import vector_files
from zeropoint.toolchain import cache
from zeropoint.toolchain.user_verilog import verilate

# The rule whose constants are a multiplier of 31 bits and a shift.
DEFAULT_MATCH = Match.TFLITE_MICRO
_CODE_TYPES = ("int8", "uint8")

OpenModel = Callable[[Path, str | None], tuple[Model, Match]]  # with the match that applies


@dataclass(frozen=True)
class Dut:
    description: Description
    match: Match
    unit: Unit
    simulator: Simulator


def open_dut(description: Description, match: str | None, open_model: OpenModel, say: Say) -> Dut:
    """All that can be wrong with the file shows here, and before the build where it can."""
    table, name = description.table, str(description.path)
    stated = table.choice("match", Match) if "match" in table else None
    rule, vectors, vectors_folder = Match(match or stated or DEFAULT_MATCH), None, None
    arguments = description.verilator_arguments
    if model_path := description.model_path:
        model, rule = open_model(model_path, match or stated)
        vectors = _vectors(description, model, rule)
        vectors_folder = _write_vectors(description, vectors, say)
        arguments = (*arguments, f"-I{vectors_folder}")
    with verilate(name, description.folder, description.top, arguments, say) as verilated:
        wiring = wire(description, verilated.ports)
        unit = _unit(description, wiring, rule, vectors, say)
        timeout = table.integer("timeout", 1, 10**9, unit.usual_timeout)
        for note in wiring.notes():
            say(f"{name}: {note}")
        executable, loads_files = verilated.build(description.top, say), verilated.loads_files
    folder = description.folder.resolve()
    simulator = Simulator(
        name, description.top, executable, wiring, timeout, folder, vectors_folder
    )
    if loads_files:  # one that it cannot load is bad input; any other failure is a seed's
        with suppress(SimulationError):
            simulator.run([], 0, (Pauses(), Pauses()), seed=0)
    return Dut(description, rule, unit, simulator)


def _vectors(description: Description, model: Model, match: Match) -> LayerVectors:
    table = description.table
    index = table.integer("layer", 0, 10**9, 0)
    layer = choose_layer(model, index)
    operator, source = layer.operator, layer.operator.input
    computed = [tensor for tensor in operator.operands if tensor.data is None]
    if computed != [source] or source.is_wide or layer.output.is_wide:
        raise table.error(
            "layer",
            f"is {index} ({quoted(layer.name)}), which is not one stream of 8-bit codes in and one "
            "out; give another",
        )
    _check_frame(table, "layer", max(source.size, layer.output.size))
    if table.choice("type", _CODE_TYPES, source.dtype.name) != source.dtype.name:
        raise table.wrong("type", f"the layer's own, {source.dtype}, or leave it out")
    inputs = [_any_input(tensor) for tensor in model.graph.inputs]
    return layer_vectors(model, index, match, [infer(model.graph, inputs, match)])


def _any_input(tensor: Tensor) -> Any:
    least, most = (0, 1) if tensor.is_float else tensor.limits
    return np.random.default_rng(0).uniform(least, most, tensor.shape).astype(tensor.dtype)


def _write_vectors(description: Description, vectors: LayerVectors, say: Say) -> Path:
    files = vector_files(vectors, "hex")
    for warning in vectors.warnings:
        say(f"warning: {warning}")
    for name in files.keys() & {f"{parameter}.hex" for parameter in PARAMETERS}:
        own = description.folder / name
        if own.is_file() and own.read_bytes().lower().split() != files[name].encode().split():
            say(f'warning: {own} is not what "zeropoint vectors" writes for this layer')

    def write(folder: Path) -> None:
        for name, text in files.items():
            (folder / name).write_text(text)

    return cache.cached("vectors", cache.digest(*files, *files.values()), write)


def _check_frame(table: Table, key: str, values: int) -> None:
    if values > FRAME_LIMIT:
        raise table.error(
            key,
            f"has frames of {values:,} values, and the limit is {FRAME_LIMIT:,}; make it smaller",
        )


def _check_bits(table: Table, stream: Stream, key: str, needed: int) -> None:
    if (signal := stream.data[key]).bits < needed:
        raise table.error(
            key,
            f"is {quoted(signal.name)}, with {signal.bits} bits for a value that needs {needed}; "
            "widen the port, or check lanes",
        )


def _unit(
    description: Description, wiring: Wiring, match: Match, vectors: LayerVectors | None, say: Say
) -> Unit:
    table, unit = description.table, description.unit
    dtype = np.dtype(table.choice("type", _CODE_TYPES, "int8"))
    if unit in ("requant", "layer"):
        _check_bits(description.output, wiring.output, "code", 8)
    if unit == "mac":
        _check_bits(description.output, wiring.output, "acc", 8)
        return Mac(wiring, dtype, np.dtype(table.choice("weight_type", _CODE_TYPES, dtype.name)))
    if unit == "requant":
        _check_bits(description.input, wiring.input, "multiplier", 31)
        return Requant(wiring, dtype, match)
    if unit == "relu":
        return Relu(wiring, dtype)
    if unit == "pool":
        shape = table.sizes("shape", "[height, width, channels]", (3,))
        if min(shape[:2]) < 2:
            raise table.wrong("shape", "a height and a width of 2 or more")
        _check_frame(table, "shape", math.prod(shape))
        return Pool(wiring, dtype, (1, *shape), _packing(description, shape, shape, say))
    assert vectors is not None, unit
    source, result = vectors.layer.operator.input, vectors.layer.output
    shapes = source.shape or (1,), result.shape or (1,)
    return WholeLayer(
        wiring, source.dtype, source.shape, _packing(description, *shapes, say), vectors
    )


def _packing(description: Description, source: Shape, result: Shape, say: Say) -> tuple[bool, bool]:
    """For each side, whether a beat runs on into the next pixel. By default, if whole ones fit."""

    def packs_pixels(side: Table, channels: int) -> bool:
        lanes = description.lanes(side)
        packing = side.choice(
            "packing", ("pixel", "frame"), "pixel" if lanes % channels else "frame"
        )
        if channels % lanes and "packing" not in side:
            say(
                f"{description.path}: with {channels} channel(s) in {lanes} lanes, "
                f'{side.label("packing")} is taken as "{packing}": each {packing} starts a new beat'
            )
        return packing == "frame"

    return packs_pixels(description.input, source[-1]), packs_pixels(description.output, result[-1])

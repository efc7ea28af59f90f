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
from zeropoint.regress.dut.description import (
    Description,
    Frames,
    FramesFile,
    LayerFile,
    MacFile,
    PoolFile,
    ReluFile,
    RequantFile,
)
from zeropoint.regress.dut.frame_units import FRAME_LIMIT, Pool, WholeLayer
from zeropoint.regress.dut.simulator import Pauses, Simulator
from zeropoint.regress.dut.units import Unit, signed_bits
from zeropoint.regress.dut.wiring import Stream, Wiring, wire
from zeropoint.sim.vectors.contents import PARAMETERS, LayerVectors, choose_layer, layer_vectors
from zeropoint.sim.vectors.files import vector_files
from zeropoint.toolchain import cache
from zeropoint.toolchain.user_verilog import verilate

# The rule whose constants are a multiplier of 31 bits and a shift.
DEFAULT_MATCH = Match.TFLITE_MICRO

OpenModel = Callable[[Path, str | None], tuple[Model, Match]]  # with the match that applies


@dataclass(frozen=True)
class Dut:
    description: Description
    match: Match
    unit: Unit
    simulator: Simulator

    @property
    def notes(self) -> list[str]:
        """All that the stimulus leaves out, which a verdict must be read with."""
        return [*self.unit.narrowings(), *self.unit.wiring.notes()]


def open_dut(description: Description, match: str | None, open_model: OpenModel, say: Say) -> Dut:
    """All that can be wrong with the file shows here, and before the build where it can."""
    table, name = description.table, str(description.path)
    rule, vectors, vectors_folder = Match(match or table.match or DEFAULT_MATCH), None, None
    arguments = description.verilator_arguments
    if isinstance(table, LayerFile):
        model, rule = open_model(description.folder / table.model, match or table.match)
        vectors = _vectors(table, model, rule)
        vectors_folder = _write_vectors(description, vectors, say)
        arguments = (*arguments, f"-I{vectors_folder}")
    with verilate(name, description.folder, description.top, arguments, say) as verilated:
        wiring = wire(description, verilated.ports)
        unit = _unit(description, wiring, rule, vectors, say)
        timeout = table.timeout or unit.usual_timeout
        executable, loads_files = verilated.build(description.top, say), verilated.loads_files
    folder = description.folder.resolve()
    simulator = Simulator(
        name, description.top, executable, wiring, timeout, folder, vectors_folder
    )
    if loads_files:  # one that it cannot load is bad input; any other failure is a seed's
        with suppress(SimulationError):
            simulator.run([], 0, (Pauses(), Pauses()), seed=0)
    return Dut(description, rule, unit, simulator)


def _vectors(table: LayerFile, model: Model, match: Match) -> LayerVectors:
    index = table.layer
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
    if table.type not in (None, source.dtype.name):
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


def _check_bits(table: Table, stream: Stream, key: str, needed: int, what: str) -> None:
    if (signal := stream.data[key]).bits < needed:
        each = f" in each of {signal.count} lanes" * (signal.count > 1)
        bits = f"{signal.bits} bit{'s' * (signal.bits > 1)}{each}"
        raise table.error(
            key,
            f"is {quoted(signal.name)}, which has {bits}, "
            f"and {what} needs {needed}; widen the port{', or check lanes' * bool(each)}",
        )


def _unit(
    description: Description, wiring: Wiring, match: Match, vectors: LayerVectors | None, say: Say
) -> Unit:
    table = description.table
    dtype = np.dtype(table.type or "int8")
    if isinstance(table, MacFile):
        mac = Mac(wiring, dtype, np.dtype(table.weight_type or dtype))
        bits = signed_bits(2 * product for product in mac.product_range)
        _check_bits(table.output, wiring.output, "acc", bits, "a sum of two full products")
        return mac
    _check_bits(table.output, wiring.output, "code", 8, "a code")
    if isinstance(table, RequantFile):
        _check_bits(table.input, wiring.input, "multiplier", 31, "a multiplier")
        return Requant(wiring, dtype, match)
    if isinstance(table, ReluFile):
        return Relu(wiring, dtype)
    if isinstance(table, PoolFile):
        shape = table.shape
        if min(shape[:2]) < 2:
            raise table.wrong("shape", "a height and a width of 2 or more")
        _check_frame(table, "shape", math.prod(shape))
        return Pool(wiring, dtype, (1, *shape), _packing(table, shape, shape, say))
    assert isinstance(table, LayerFile), table.unit
    assert vectors is not None
    source, result = vectors.layer.operator.input, vectors.layer.output
    shapes = source.shape or (1,), result.shape or (1,)
    return WholeLayer(wiring, source.dtype, source.shape, _packing(table, *shapes, say), vectors)


def _packing(table: FramesFile, source: Shape, result: Shape, say: Say) -> tuple[bool, bool]:
    """For each side, whether a beat runs on into the next pixel. By default, if whole ones fit."""

    def packs_pixels(side: Frames, channels: int) -> bool:
        lanes = side.lanes or table.lanes
        packing = side.packing or ("pixel" if lanes % channels else "frame")
        if channels % lanes and not side.packing:
            say(
                f"{table.source}: with {channels} channel(s) in {lanes} lanes, "
                f'{side.label("packing")} is taken as "{packing}": each {packing} starts a new beat'
            )
        return packing == "frame"

    return packs_pixels(table.input, source[-1]), packs_pixels(table.output, result[-1])

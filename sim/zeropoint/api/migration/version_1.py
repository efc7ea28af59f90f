"""Opening a .zpx file of version 1, which holds its source model and no layers.

Its schedule numbers the layers as release 0.1.0 made them. So this module keeps that release's
partition and fusion. Where today's importer gives other operators, the model is compiled again.
"""

import json
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from zeropoint.compiler.compile import compile_model
from zeropoint.compiler.link import CoreCode, link
from zeropoint.formats.load import import_file
from zeropoint.isa.commands import Region
from zeropoint.isa.config import Config
from zeropoint.model import operators as ops
from zeropoint.model.graph import Graph
from zeropoint.model.inexact import Inexact
from zeropoint.model.layers import STAGES, Layer, Subgraph
from zeropoint.model.match import Match
from zeropoint.model.movement import Movement, Reshape
from zeropoint.model.passes.partition import edges
from zeropoint.model.schedule import Nest, Schedule
from zeropoint.model.tensor import Tensor
from zeropoint.program.memory_map import Slot
from zeropoint.program.program import Options, Program
from zeropoint.program.zpx import Sections

_COMPILED_AGAIN = (
    "its layers are no longer those of release 0.1.0, so it was compiled again; its results are "
    "the same, and its cycles and traces are not"
)


def program_of_version_1(sections: Sections, name: str) -> Program:
    stored = json.loads(sections.description)
    model = import_file(sections.data, name).compiled_model()
    subgraphs = _partition(model.graph)
    (core,) = (subgraph for subgraph in subgraphs if not subgraph.on_host)
    config, match, options = (
        Config(**stored["config"]),
        Match(stored["match"]),
        Options(keep_channels=True),
    )
    nests = {
        stage: tuple(
            Nest(layer, start, tuple((count, stride) for count, stride in loops), width, observed)
            for layer, start, loops, width, observed in stored["schedule"][stage]
        )
        for stage in STAGES
    }
    ends = [len(stored[side]) for side in ("inputs", "outputs")]
    if ends != [len(core.inputs), len(core.outputs)] or not _fits(nests[STAGES[-1]], core.layers):
        program = compile_model(model, config, match, options)
        return replace(program, warnings=(*program.warnings, _COMPILED_AGAIN))
    places = zip((*core.inputs, *core.outputs), stored["inputs"] + stored["outputs"], strict=True)
    code = CoreCode(
        image=sections.image,
        spans=[range(len(sections.image))],
        schedule=Schedule(config.requant_lanes, nests),
        region_sizes={Region[key]: size for key, size in stored["region_sizes"].items()},
        slots={tensor: Slot(Region[region], int(offset)) for tensor, (region, offset) in places},
        on_chip_bytes=stored["on_chip_bytes"],
    )
    model = replace(model, graph=replace(model.graph, stored_subgraphs=subgraphs))
    inexact = [Inexact(layer, reason) for layer, reason in stored["inexact"]]
    findings = stored["warnings"], inexact
    return link(model, config, match, code, *findings, options)


def _fits(nests: Sequence[Nest], layers: Sequence[Layer]) -> bool:
    """Whether the stored schedule ends each of these layers at its output's last element."""
    ends = Counter[int]()
    for nest in (each for each in nests if each.observed):
        reach = sum((count - 1) * max(stride, 0) for count, stride in nest.loops)
        ends[nest.layer] = max(ends[nest.layer], nest.start + reach + nest.width)
    return dict(ends) == {number: layer.output.size for number, layer in enumerate(layers)}


def _partition(graph: Graph) -> tuple[Subgraph, ...]:
    """The host, then the core, then the host."""
    before, core, after = list[ops.Operator](), list[ops.Operator](), list[ops.Operator]()
    from_core, from_after = set[Tensor](), set[Tensor]()
    for operator in graph.operators:
        on_host = (
            isinstance(operator, ops.Softmax | ops.Quantize | ops.Dequantize)
            or operator.output.is_float
            or (isinstance(operator, Movement) and operator.output.is_wide)
        )
        operands = set(operator.operands)
        if operands & from_after or (on_host and operands & from_core):
            after.append(operator)
            from_after.add(operator.output)
        elif on_host:
            before.append(operator)
        else:
            core.append(operator)
            from_core.add(operator.output)
    subgraphs = (
        Subgraph(True, tuple(before), (), *edges(before, core + after, graph.outputs)),
        Subgraph(False, tuple(core), _fuse(graph, core), *edges(core, after, graph.outputs)),
        Subgraph(True, tuple(after), (), *edges(after, [], graph.outputs)),
    )
    return tuple(each for each in subgraphs if each.operators or not each.on_host)


def _fuse(graph: Graph, core: list[ops.Operator]) -> tuple[Layer, ...]:
    readers = Counter(operand for operator in graph.operators for operand in operator.operands)
    readers.update(graph.outputs)
    layers: list[Layer] = []
    writer: dict[Tensor, int] = {}
    for operator in (each for each in core if not isinstance(each, Reshape)):
        index = writer.get(operator.input) if readers[operator.input] == 1 else None
        if index is not None and _is_relu_of(layers[index], operator):
            assert isinstance(operator, ops.Requantize)
            layers[index] = replace(layers[index], relu=operator)
        elif index is not None and _is_pool_of(layers[index], operator):
            assert isinstance(operator, ops.MaxPool)
            layers[index] = replace(layers[index], pool=operator)
        else:
            index = len(layers)
            layers.append(Layer(operator))
        writer[operator.output] = index
    return tuple(layers)


def _is_relu_of(layer: Layer, operator: ops.Operator) -> bool:
    return (
        isinstance(operator, ops.Requantize)
        and (layer.pooling, layer.relu, operator.rescale) == (None, None, None)
        and operator.input.is_coded_like(operator.output)
        and operator.output.codes.axis is None
    )


def _is_pool_of(layer: Layer, operator: ops.Operator) -> bool:
    return (
        isinstance(operator, ops.MaxPool)
        and isinstance(layer.operator, ops.Conv)
        and (layer.pooling, operator.rescale) == (None, None)
        and operator.is_2x2
        and operator.activation == ops.UNBOUNDED
    )

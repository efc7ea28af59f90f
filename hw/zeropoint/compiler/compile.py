"""The compiler's passes, in order."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace

from zeropoint.compiler.generate import Generator
from zeropoint.compiler.image import build_image, constants_offset
from zeropoint.compiler.kernel import Kernel, View
from zeropoint.compiler.lowering import lower
from zeropoint.compiler.lowering.context import Findings, Lowering, copy_records
from zeropoint.compiler.ordering import overlap_loads
from zeropoint.compiler.placement import Constants, plan_memory
from zeropoint.compiler.tiling import can_pool_in_one_pass
from zeropoint.errors import InputError
from zeropoint.errors.files import MIB
from zeropoint.formats.imported import Refusal, describe_refusals
from zeropoint.formats.load import Model
from zeropoint.golden.doubts import doubt
from zeropoint.golden.rules import missing_rules
from zeropoint.isa.commands import Region
from zeropoint.isa.config import BASE, Config
from zeropoint.model.layers import STAGES, Layer, fuse_layers
from zeropoint.model.match import DEFAULT_MATCH, Match
from zeropoint.model.partition import partition
from zeropoint.model.tensor import Tensor, UnsupportedError, require
from zeropoint.program.program import Program, Slot

MEMORY_LIMIT = 1024 * MIB  # external, for all regions together


class CompileError(InputError):
    """Operators that the importer accepted, but that the core's commands cannot express."""

    def __init__(self, model: Model, refusals: Sequence[Refusal]) -> None:
        super().__init__(f"{model.name}: {describe_refusals(refusals)}")
        self.refusals = tuple(refusals)


def compile_model(model: Model, config: Config = BASE, match: Match | None = None) -> Program:
    match = match or DEFAULT_MATCH[model.format]
    graph, findings = model.graph, Findings(list(model.warnings))
    parts, layers = partition(graph), fuse_layers(graph)
    kernels: list[Kernel] = []
    refusals = missing_rules(graph, match)
    for index, layer in enumerate(layers):
        with _collecting(refusals, layer):
            context = Lowering(index, layer, config, match, findings)
            for kernel in lower(layer.operator, context):
                kernels += _pool_apart_if_needed(kernel, context)
            if detail := doubt(layer.operator, match):
                context.not_exact(detail)
    if refusals:
        raise CompileError(model, refusals)
    for operator in parts.host_operators:
        if detail := doubt(operator, match):
            findings.not_exact(None, operator, match, detail)

    constants = Constants()
    plan = plan_memory(parts, kernels, constants, config)
    generator = Generator(plan, constants, config)
    for kernel, staging in zip(kernels, plan.staging, strict=True):
        with _collecting(refusals, layers[kernel.layer]):
            generator.add(kernel, staging)
        if refusals:
            raise CompileError(model, refusals)
    commands = overlap_loads(generator.steps)
    try:
        image = build_image(commands, bytes(constants.content), config)
        sizes = {Region.PROGRAM: len(image)} | plan.sizes
        require(
            sum(sizes.values()) <= MEMORY_LIMIT,
            f"it needs more than {MEMORY_LIMIT // MIB} MiB of memory",
        )
    except UnsupportedError as error:
        raise InputError(f"{model.name}: {error}; use a smaller model") from None

    def slot(tensor: Tensor) -> Slot:
        place = plan.places[tensor]
        assert place.region is not None
        start = constants_offset(commands) if place.region is Region.PROGRAM else 0
        return Slot(place.region, start + place.address)

    return Program(
        model=model,
        config=config,
        match=match,
        image=image,
        schedule=generator.schedule,
        inputs=tuple(map(slot, parts.core_inputs)),
        outputs=tuple(map(slot, parts.core_outputs)),
        region_sizes=sizes,
        on_chip_bytes=plan.on_chip_bytes,
        warnings=tuple(findings.warnings),
        inexact=tuple(findings.inexact),
    )


@contextmanager
def _collecting(refusals: list[Refusal], layer: Layer) -> Iterator[None]:
    try:
        yield
    except UnsupportedError as error:
        refusals.append(Refusal(layer.operator.origin, str(error)))


def _pool_apart_if_needed(kernel: Kernel, context: Lowering) -> list[Kernel]:
    """A sum that is cut across tiles cannot feed the pool, which then gets a pass of its own."""
    if kernel.pool is None or can_pool_in_one_pass(kernel, context.config):
        return [kernel]
    results = kernel.results
    shape = (results.rows, results.columns, results.channels)
    between = View.packed(replace(results.tensor, shape=shape), *shape)
    pooling = context.kernel(
        between,
        results,
        zero_point=between.tensor.zero_point,
        records=copy_records(between.tensor),
        pool=kernel.pool,
        target=kernel.target,
        observed=STAGES[3:],
    )
    return [replace(kernel, pool=None, target=between, observed=STAGES[:3]), pooling]

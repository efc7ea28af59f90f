"""Where a model's cycles go, layer by layer, from the core's own counters."""

from dataclasses import dataclass
from pathlib import Path

from zeropoint.bench.vela import vela_cycles
from zeropoint.compiler.host.cycles import estimate_host
from zeropoint.isa.config import Config
from zeropoint.isa.registers import Activity
from zeropoint.model.layers import Layer
from zeropoint.model.operators import Weighted
from zeropoint.model.tensor import Array, Tensor
from zeropoint.program.program import Program
from zeropoint.progress import Say
from zeropoint.sim.device import Timing, open_device
from zeropoint.sim.simulate import LayerResult, simulate
from zeropoint.trace.comparator import Mismatch


@dataclass(frozen=True)
class Profile:
    """A layer, or a whole model. `limit` names what bounds it from below, at `limit_cycles`."""

    name: str
    op: str
    macs: int
    cycles: int
    utilisation: float
    limit: str
    limit_cycles: int
    bytes_read: int
    bytes_written: int
    working: int
    waits: dict[str, int]


@dataclass(frozen=True)
class Benchmark:
    total: Profile
    layers: list[Profile]
    vela_cycles: int | None  # with as many multipliers
    vela_cycles_doubled: int | None  # with twice as many, beside a core that pairs its products
    first_mismatch: Mismatch | None
    host_cycles: int | None  # estimated, on the CPU of `zeropoint soc`


def _needed_bytes(layer: Layer, edges: set[Tensor], work_left: float) -> int:
    """What must cross the bus whatever the compiler does: weights, and the model's own ends."""
    operator = layer.operator
    weights = operator.weights.size if isinstance(operator, Weighted) else 0
    crossing = (t for t in (*operator.operands, layer.output) if t in edges or t.data is not None)
    return round(weights * work_left) + sum(tensor.size for tensor in crossing)


def _profile(layer: LayerResult, computed_macs: int, needed_bytes: int, config: Config) -> Profile:
    cycles = layer.cycles or 0
    counts = dict.fromkeys([*Activity, "read_beats", "write_beats"], 0) | layer.counts
    if config.packed_constants:  # fewer bytes cross than the weights have
        moved = (counts["read_beats"] + counts["write_beats"]) * config.bus_bytes
        needed_bytes = min(needed_bytes, moved)
    limits = {
        "macs": -(-computed_macs // config.peak_macs),
        "bus": -(-needed_bytes // config.bus_bytes),
    }
    limit = max(limits, key=lambda name: limits[name])
    return Profile(
        name=layer.name,
        op=" + ".join([layer.op, *layer.fused]),
        macs=layer.macs,
        cycles=cycles,
        utilisation=computed_macs / max(cycles * config.peak_macs, 1),
        limit=limit,
        limit_cycles=limits[limit],
        bytes_read=counts["read_beats"] * config.bus_bytes,
        bytes_written=counts["write_beats"] * config.bus_bytes,
        working=counts[Activity.WORKING],
        waits={cause.value: counts[cause] for cause in Activity if cause != Activity.WORKING},
    )


def benchmark(program: Program, inputs: list[Array], timing: Timing, say: Say) -> Benchmark:
    """One inference is enough, because cycles do not depend on the data."""
    model, config = program.model, program.config
    with open_device(config, say=say) as device:
        run = simulate(program, [inputs], device, timing)
    cores = [part for part in model.graph.subgraphs if not part.on_host]
    edges = {tensor for part in cores for tensor in (*part.inputs, *part.outputs)}
    needs, computed, layers = [], [], []
    for index, (layer, result) in enumerate(zip(model.graph.layers, run.layers, strict=True)):
        left = program.schedule.work_left(index)
        needs.append(_needed_bytes(layer, edges, left))
        computed.append(round(result.macs * left))
        layers.append(_profile(result, computed[-1], needs[-1], config))
    macs = sum(layer.macs for layer in layers)
    whole = LayerResult(Path(model.name).stem, "", [], macs, run.cycles[0], run.counts)
    total = _profile(whole, sum(computed), sum(needs), config)
    doubled = vela_cycles(model, config.peak_macs, say) if config.paired_products else None
    estimates = vela_cycles(model, config.macs, say), doubled
    host = estimate_host(program)
    return Benchmark(total, layers, *estimates, run.first_mismatch, host and host.cycles)

"""Running one block's Verilog under cocotb, with beats given and returned as fields by name."""

import json
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from zeropoint.errors import SimulationError
from zeropoint.sim import builds
from zeropoint.synth.designs import Design
from zeropoint.synth.emit import Port
from zeropoint.toolchain.process import first_error, run_tool

Fields = Mapping[str, int | Sequence[int]]


@dataclass(frozen=True)
class BlockRun:
    outputs: list[dict[str, list[int]]]  # raw bits; a field that is no array is a list of one
    cycles: dict[str, list[int]]  # of each beat that was taken, by stream


def _pack(port: Port, beat: Fields) -> int:
    """Fields that are left out are 0."""
    known = {field.name: field for field in port.fields}
    bits = 0
    for name, given in beat.items():
        field = known[name]
        for index, value in enumerate(given if isinstance(given, Sequence) else [given]):
            assert index < field.count, f"{name} has only {field.count} elements"
            bits |= (int(value) & (1 << field.width) - 1) << field.offset + index * field.width
    return bits


def _unpack(port: Port, bits: int) -> dict[str, list[int]]:
    return {
        f.name: [bits >> f.offset + n * f.width & (1 << f.width) - 1 for n in range(f.count)]
        for f in port.fields
    }


def run_block(
    design: Design,
    inputs: Mapping[str, Sequence[Fields]],
    input_stalls: float = 0.0,
    output_stalls: float = 0.0,
    seed: int = 0,
) -> BlockRun:
    """`inputs` are keyed by the prefix of their ports, such as "s_axis"."""
    simulator = builds.simulator(design, "cocotb", "vcd", lambda _: None)
    ports = {port.name.removesuffix("_tdata"): port for port in design.ports()}
    job = {
        "inputs": {
            name: [f"{_pack(ports[name], beat):x}" for beat in beats]
            for name, beats in inputs.items()
        },
        "most_outputs": max(map(len, inputs.values())),
        "input_stalls": input_stalls,
        "output_stalls": output_stalls,
        "seed": seed,
    }
    with tempfile.TemporaryDirectory(prefix="zeropoint-") as name:
        folder = Path(name)
        (folder / "job.json").write_text(json.dumps(job))
        environment = builds.cocotb_environment(design, "streams", folder) | {
            "ZEROPOINT_BENCH": name
        }
        log = folder / "simulator.log"
        run_tool("cocotb", [simulator, *builds.random_start(seed)], folder, log, environment)
        if not (folder / "result.json").exists():
            raise SimulationError(
                f"the {design.block} bench failed with seed {seed}: {first_error(log)}"
            )
        result = json.loads((folder / "result.json").read_text())
    return BlockRun(
        [_unpack(ports["m_axis"], int(bits, 16)) for bits in result["outputs"]], result["cycles"]
    )

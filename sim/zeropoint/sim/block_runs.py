"""Running one block's Verilog under cocotb, with beats given and returned as fields by name."""

import json
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from zeropoint.errors import SimulationError
from zeropoint.sim import builds
from zeropoint.synth.designs import Design
from zeropoint.synth.ports import Fields
from zeropoint.toolchain.process import first_error, run_tool


@dataclass(frozen=True)
class BlockRun:
    outputs: list[dict[str, list[int]]]  # raw bits; a field that is no array is a list of one
    cycles: dict[str, list[int]]  # of each beat that was taken, by stream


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
            name: [f"{ports[name].pack(beat):x}" for beat in beats]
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
        [ports["m_axis"].unpack(int(bits, 16)) for bits in result["outputs"]], result["cycles"]
    )

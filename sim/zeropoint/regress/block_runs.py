"""Running one block's Verilog under cocotb, with beats given and returned as fields by name."""

import json
import shutil
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from zeropoint.errors import SimulationError
from zeropoint.progress import Say
from zeropoint.sim import builds
from zeropoint.synth.designs import Design
from zeropoint.synth.ports import Fields
from zeropoint.toolchain.process import first_error, run_tool


@dataclass(frozen=True)
class BlockRun:
    outputs: list[dict[str, list[int]]]  # raw bits; a field that is no array is a list of one
    cycles: dict[str, list[int]]  # of each beat that was taken, by stream
    output_waits: int  # cycles in which the output was valid but not taken


def run_block(
    design: Design,
    inputs: Mapping[str, Sequence[Fields]],
    input_stalls: float = 0.0,
    output_stalls: float = 0.0,
    seed: int = 0,
    trace: Path | None = None,
    say: Say = lambda _: None,
    coverage: Path | None = None,
) -> BlockRun:
    """`inputs` are keyed by the prefix of their ports, such as "s_axis".

    `trace` and `coverage` are as for `open_device`.
    """
    simulator = builds.simulator(design, "cocotb", builds.recording(trace, coverage), say)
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
        environment = builds.cocotb_environment(design.top, "streams", folder) | {
            "ZEROPOINT_BENCH": name
        }
        log = folder / "simulator.log"
        run_tool(
            "cocotb", [simulator, *builds.cocotb_arguments(seed, trace)], folder, log, environment
        )
        if not (folder / "result.json").exists():
            raise SimulationError(
                f"the {design.block} bench failed with seed {seed}: {first_error(log)}"
            )
        result = json.loads((folder / "result.json").read_text())
        if coverage:
            shutil.move(folder / builds.COVERAGE_FILE, coverage)
    outputs = [ports["m_axis"].unpack(int(bits, 16)) for bits in result["outputs"]]
    return BlockRun(outputs, result["cycles"], result["output_waits"])

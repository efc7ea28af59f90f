"""Arm's estimate for an Ethos-U with a given number of multipliers, from its Vela compiler."""

import csv
import importlib.util
import sys
import tempfile
from pathlib import Path

from zeropoint.errors import ToolError
from zeropoint.model.model import Model
from zeropoint.progress import Say
from zeropoint.toolchain.process import first_error, run_tool

# For each count of multipliers, the NPU and its system. The U55 goes no further than 256.
_NPUS = dict.fromkeys((32, 64, 128, 256), ("ethos-u55", "Ethos_U55_High_End_Embedded"))
_NPUS[512] = ("ethos-u85", "Ethos_U85_SYS_DRAM_Low")
_SETTINGS = "--optimise Performance --config Arm/vela.ini --memory-mode Sram_Only --output-dir ."


def vela_command(model: Model, multipliers: int, folder: Path) -> list[str] | None:
    """Puts the model in `folder`. None if Vela is not installed, or has no such model or size."""
    installed = importlib.util.find_spec("ethosu") is not None
    if not installed or model.format != "tflite" or multipliers not in _NPUS:
        return None
    (folder / "model.tflite").write_bytes(model.source)
    npu, system = _NPUS[multipliers]
    settings = f"--accelerator-config {npu}-{multipliers} --system-config {system} {_SETTINGS}"
    return [sys.executable, "-m", "ethosu.vela", "model.tflite", *settings.split()]


def _rows(folder: Path, pattern: str) -> list[dict[str, str]]:
    with next(folder.glob(pattern)).open(newline="", errors="replace") as file:
        return list(csv.DictReader(file))


def vela_cycles(model: Model, multipliers: int, say: Say) -> int | None:
    """Total cycles less the softmax's, which we run on the host."""
    with tempfile.TemporaryDirectory(prefix="zeropoint-") as name:
        folder = Path(name)
        if (command := vela_command(model, multipliers, folder)) is None:
            return None
        log = folder / "vela.log"
        try:
            run_tool("Vela", [*command, "--verbose-performance"], folder, log)
            total = float(_rows(folder, "*_summary_*.csv")[0]["cycles_total"])
            layers = _rows(folder, "*_per-layer.csv")
            softmax = sum(
                float(row["Op Cycles"]) for row in layers if row["Original Operator"] == "Softmax"
            )
        except (ToolError, StopIteration, LookupError, ValueError):
            say(f"{model.name}: Vela gave no estimate: {first_error(log)}")
            return None
    return round(total - softmax) or None  # 0 if it leaves every operator to the CPU

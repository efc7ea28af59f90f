"""Writing Verilog for a user's own project."""

from pathlib import Path

from zeropoint.api.config_file import load_config
from zeropoint.api.models import ConfigLike, PathLike
from zeropoint.errors.folders import check_replaceable, replacing_folder
from zeropoint.synth.bundle import bundle_files
from zeropoint.synth.designs import Design


def export_verilog(
    folder: PathLike,
    *,
    config: ConfigLike = "base",
    block: str | None = None,
    macs: int | None = None,
) -> list[Path]:
    """Write the core, or one block, into a new folder or one that only we wrote to."""
    design, target = Design(load_config(config), block, macs), Path(folder)
    check_replaceable(target)
    files = bundle_files(design)
    with replacing_folder(target) as staged:
        for name, text in files.items():
            (staged / name).write_bytes(text.encode())
    return [target / name for name in files]

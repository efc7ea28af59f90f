"""Installing programs from conda-forge, without conda and without root."""

import asyncio
import os
import shutil
from collections.abc import Collection, Sequence
from pathlib import Path

from zeropoint.errors import printable


class DownloadError(Exception):
    """Why nothing was installed, as the end of a sentence."""


def is_offline() -> bool:
    return os.environ.get("ZEROPOINT_OFFLINE", "").lower() not in ("", "0", "false", "no")


def install(prefix: Path, specs: Sequence[str], keep: Collection[str]) -> None:
    """Solve `specs`, and install only the packages named in `keep`."""
    import rattler

    downloads = prefix / "downloads"

    async def solve_and_install() -> None:
        records = await rattler.solve(
            ["conda-forge"],
            specs,
            gateway=rattler.Gateway(cache_dir=downloads / "index"),
            virtual_packages=rattler.VirtualPackage.detect(),
        )
        wanted = [record for record in records if record.name.normalized in keep]
        await rattler.install(wanted, prefix, cache_dir=downloads / "packages", show_progress=False)

    try:
        asyncio.run(solve_and_install())
    except Exception as error:  # rattler's errors have no common base
        raise DownloadError(f"the download failed ({printable(str(error), 200)})") from None
    finally:
        shutil.rmtree(downloads, ignore_errors=True)

"""The user's cache of tools and builds, which parallel runs can share."""

import hashlib
import os
import shutil
from collections.abc import Callable
from pathlib import Path

import platformdirs
from filelock import FileLock

from zeropoint.errors import ToolError

_COMPLETE = ".complete"


def cache_root() -> Path:
    chosen = os.environ.get("ZEROPOINT_CACHE")
    return (
        Path(chosen).expanduser().absolute()
        if chosen
        else platformdirs.user_cache_path("zeropoint")
    )


def digest(*parts: str | bytes) -> str:
    total = hashlib.sha256()
    for part in parts:
        content = part.encode() if isinstance(part, str) else part
        total.update(len(content).to_bytes(8, "little") + content)
    return total.hexdigest()[:16]


def finished(kind: str, key: str) -> Path | None:
    folder = cache_root() / kind / key
    return folder if os.path.exists(folder / _COMPLETE) else None


def cached(kind: str, key: str, build: Callable[[Path], None]) -> Path:
    """The folder that `build` filled for this key. One process builds it while the others wait."""
    if folder := finished(kind, key):
        return folder
    folder = cache_root() / kind / key
    try:
        folder.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(folder.parent / f"{key}.lock"):
            if not finished(kind, key):
                shutil.rmtree(folder, ignore_errors=True)  # what an interrupted build left
                folder.mkdir()
                build(folder)
                (folder / _COMPLETE).touch()
    except OSError as error:
        raise ToolError(
            f"{cache_root()}: cannot write to the cache ({error.strerror}); "
            "set ZEROPOINT_CACHE to a folder that has room and is writable"
        ) from None
    return folder

"""The user's cache of tools and builds, which parallel runs can share."""

import hashlib
import json
import os
import shutil
import zlib
from collections.abc import Callable
from pathlib import Path

import platformdirs
from filelock import FileLock

from zeropoint.errors import ToolError

_CONTENTS = ".contents.json"  # written last: the size, time and CRC-32 of each file
_VERSION = 1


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
        content = os.fsencode(part) if isinstance(part, str) else part
        total.update(len(content).to_bytes(8, "little") + content)
    return total.hexdigest()[:16]


def _list_contents(folder: Path) -> None:
    files = {
        str(path.relative_to(folder)): (status.st_size, status.st_mtime_ns, _checksum(path))
        for path in folder.rglob("*")
        if path.is_file() and "__pycache__" not in path.parts and (status := path.stat())
    }
    (folder / _CONTENTS).write_text(json.dumps({"version": _VERSION, "files": files}))


def _checksum(path: Path) -> int:
    return zlib.crc32(path.read_bytes())


def _is_intact(path: Path, size: int, written: int, checksum: int) -> bool:
    """Only a file whose time has changed is read, as some are hundreds of megabytes."""
    status = path.stat()
    return status.st_size == size and (status.st_mtime_ns == written or _checksum(path) == checksum)


def finished(kind: str, key: str) -> Path | None:
    """The entry's folder, if it is whole and as it was built."""
    folder = cache_root() / kind / key
    try:
        contents = json.loads((folder / _CONTENTS).read_bytes())
        files = contents["files"].items()
        intact = all(_is_intact(folder / name, *facts) for name, facts in files)
        return folder if intact and contents["version"] == _VERSION else None
    except (OSError, ValueError, LookupError, TypeError, AttributeError):
        return None


def cached(kind: str, key: str, build: Callable[[Path], None]) -> Path:
    """The folder that `build` filled for this key. One process builds it while the others wait."""
    if folder := finished(kind, key):
        return folder
    folder = cache_root() / kind / key
    try:
        folder.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(folder.parent / f"{key}.lock"):
            if not finished(kind, key):
                shutil.rmtree(folder, ignore_errors=True)  # interrupted, or damaged since
                folder.mkdir()
                build(folder)
                _list_contents(folder)
    except OSError as error:
        raise ToolError(
            f"{cache_root()}: cannot write to the cache ({error.strerror}); "
            "set ZEROPOINT_CACHE to a folder that has room and is writable"
        ) from None
    return folder

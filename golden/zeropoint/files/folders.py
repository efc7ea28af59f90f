"""Output folders, which are replaced only while they hold nothing but what we wrote."""

import hashlib
import json
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from zeropoint.errors import InputError, printable
from zeropoint.files.writing import cannot_write, staging

MANIFEST = ".zeropoint-files.json"
MANIFEST_VERSION = 1


def _digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def check_replaceable(folder: Path) -> list[Path]:
    """Refuse a folder with files that we did not write, or that were edited. Returns ours."""
    if not os.path.lexists(folder):
        return []
    if not os.path.isdir(folder):
        raise InputError(f"{folder}: is a file; give a new or empty folder for the output")
    try:
        manifest = json.loads((folder / MANIFEST).read_text())
        ours = dict(manifest["files"]) if manifest["version"] == MANIFEST_VERSION else {}
    except (OSError, ValueError, KeyError, TypeError):
        ours = {}
    try:
        found = sorted(path for path in folder.iterdir() if not (ours and path.name == MANIFEST))
        for path in found:
            if path.name not in ours or not path.is_file() or ours[path.name] != _digest(path):
                why = "has been changed" if path.name in ours else "was not written by zeropoint"
                raise InputError(
                    f"{folder}: {printable(path.name)} in it {why}; give a new or empty folder"
                )
    except OSError as error:
        raise cannot_write(folder, error) from None
    return found


@contextmanager
def replacing_folder(folder: Path) -> Iterator[Path]:
    """A folder to write files to. They move to `folder` only if the block ends without an error."""
    check_replaceable(folder)
    target = Path(os.path.realpath(folder))
    nearest = next(path for path in target.parents if os.path.exists(path))
    with staging(nearest, folder) as staged:
        try:
            yield staged
            files = {path.name: _digest(path) for path in sorted(staged.iterdir())}
            manifest = {"version": MANIFEST_VERSION, "files": files}
            (staged / MANIFEST).write_text(json.dumps(manifest, indent=1) + "\n")
            for old in check_replaceable(folder):
                old.unlink()
            target.mkdir(parents=True, exist_ok=True)
            for path in list(staged.iterdir()):
                shutil.move(path, target / path.name)
        except OSError as error:
            raise cannot_write(folder, error) from None

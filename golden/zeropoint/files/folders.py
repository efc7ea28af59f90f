"""Output folders. Only the command that made one replaces it, and only while it is unchanged."""

import hashlib
import json
import os
import shutil
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

import msgspec

from zeropoint.errors import InputError, printable
from zeropoint.files import guard
from zeropoint.files.writing import cannot_write, staging

MANIFEST = ".zeropoint-files.json"
MANIFEST_VERSION = 2


class _Manifest(msgspec.Struct):
    version: int
    files: dict[str, str]  # the SHA-256 of each
    command: str = ""


def _digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _command_of_version_1(names: Collection[str]) -> str:
    """That version does not store it, but each command has a file of its own."""
    own = {"csr.csv": "soc", "ports.md": "verilog", "manifest.json": "vectors"}
    for name, command in (own | {"report.txt": "regress"}).items():
        if name in names:
            return command
    return "golden" if all(name.endswith(".npy") for name in names) else "synth"


def _read_manifest(folder: Path) -> _Manifest | None:
    try:
        manifest = msgspec.json.decode((folder / MANIFEST).read_bytes(), type=_Manifest)
    except (OSError, msgspec.DecodeError):
        return None
    if manifest.version == 1:
        return _Manifest(MANIFEST_VERSION, manifest.files, _command_of_version_1(manifest.files))
    return manifest if manifest.version == MANIFEST_VERSION else None


def check_replaceable(folder: Path, command: str) -> list[Path]:
    """Refuse a folder that holds anything but what `command` left there. Returns those files."""
    if os.path.lexists(folder) and not os.path.isdir(folder):
        raise InputError(f"{folder}: is a file; give a new or empty folder for the output")
    try:
        found = _own_files(folder, command) if os.path.isdir(folder) else []
    except OSError as error:
        raise cannot_write(folder, error) from None
    guard.add_output(folder, is_folder=True)
    return found


def _own_files(folder: Path, command: str) -> list[Path]:
    manifest, own = _read_manifest(folder), []
    for path in sorted(folder.iterdir()):
        if manifest and path.name == MANIFEST:
            continue
        if manifest is None or path.name not in manifest.files:
            if guard.is_output_file(path):  # which a flag asks to have written there again
                continue
            why = "is not one of the folder's own" if manifest else "was not written by zeropoint"
        elif manifest.command != command:
            why = f'was written by "zeropoint {printable(manifest.command)}", another command'
        elif not path.is_file() or manifest.files[path.name] != _digest(path):
            why = "has been changed"
        else:
            own.append(path)
            continue
        raise InputError(
            f"{folder}: {printable(path.name)} in it {why}; give a new or empty folder"
        )
    return own


@contextmanager
def replacing_folder(folder: Path, command: str) -> Iterator[Path]:
    """A folder to write files to. They move to `folder` only if the block ends without an error."""
    check_replaceable(folder, command)
    target = Path(os.path.realpath(folder))
    nearest = next(path for path in target.parents if os.path.exists(path))
    with staging(nearest, folder) as staged:
        try:
            yield staged
            files = {path.name: _digest(path) for path in sorted(staged.iterdir())}
            for name in (*files, MANIFEST):
                if guard.is_output_file(folder / name):
                    raise InputError(
                        f"{folder / name}: is one of the folder's own files; choose another name"
                    )
            manifest = {"version": MANIFEST_VERSION, "command": command, "files": files}
            (staged / MANIFEST).write_text(json.dumps(manifest, indent=1) + "\n")
            for old in check_replaceable(folder, command):
                old.unlink()
            target.mkdir(parents=True, exist_ok=True)
            for path in list(staged.iterdir()):
                shutil.move(path, target / path.name)
        except OSError as error:
            raise cannot_write(folder, error) from None


def write_folder(folder: Path, command: str, files: Mapping[str, bytes]) -> list[Path]:
    with replacing_folder(folder, command) as staged:
        for name, content in files.items():
            (staged / name).write_bytes(content)
    return [folder / name for name in files]

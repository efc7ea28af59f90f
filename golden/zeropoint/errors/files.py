"""Reading and writing the user's files, with errors that name them and no half-written output."""

import os
import stat
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from zeropoint.errors import InputError, ZeropointError

MIB = 1 << 20
_BLOCKS = 1 << 14  # more than the unused end of a file's last block
_LFS_POINTER = b"version https://git-lfs"


def check_readable(path: Path, what: str) -> int:
    """Refuse what is plainly not a file with `what` in it. Returns the file's size."""
    try:
        status = path.stat()
        if stat.S_ISDIR(status.st_mode):
            raise InputError(f"{path}: is a folder; give the {what} file itself")
        if not stat.S_ISREG(status.st_mode):
            raise InputError(f"{path}: is a pipe or a device; save the {what} to a file first")
        with path.open("rb") as file:
            start = file.read(len(_LFS_POINTER))
    except FileNotFoundError:
        raise InputError(f"{path}: no such file; check the path of the {what}") from None
    except OSError as error:
        raise InputError(f"{path}: cannot be read ({error.strerror}); check its path") from None
    if not start:
        raise InputError(f"{path}: the file is empty; write or download the {what} again")
    if start == _LFS_POINTER:
        raise InputError(f'{path}: is a Git LFS pointer, not the {what}; run "git lfs pull"')
    return status.st_size


def past_limit(size: int, limit: int) -> str:
    """Rounded up, so that the size never reads as within the limit."""
    return f"{-(-size // MIB):,} MiB, and the limit is {limit // MIB:,} MiB"


def read_file(path: Path, what: str, limit: int) -> bytes:
    size = check_readable(path, what)
    if size > limit:
        raise InputError(
            f"{path}: has {-(-size // MIB)} MiB, and the limit for a {what} is {limit // MIB} MiB; "
            f"use a smaller {what}"
        )
    return path.read_bytes()


def check_writable(path: Path, sources: Iterable[Path | None] = ()) -> None:
    """Refuse an output file before the work starts, and one that would replace an input."""
    if os.path.isdir(path):
        raise InputError(f"{path}: is a folder; give a file name for the output")
    if not os.path.isdir(path.parent):
        raise InputError(f"{path}: the folder {path.parent} does not exist; create it first")
    if os.path.exists(path) and not os.path.isfile(path):
        raise InputError(f"{path}: is a pipe or a device; give a file name for the output")
    for source in sources:
        if source is not None and _same_file(path, source):
            raise InputError(f"{path}: this command also uses that file; choose another name")


def _same_file(first: Path, second: Path) -> bool:
    if os.path.exists(first) and os.path.exists(second):
        return first.samefile(second)
    return os.path.realpath(first) == os.path.realpath(second)


def cannot_write(path: Path, error: OSError) -> InputError:
    return InputError(f"{path}: cannot be written ({error.strerror}); choose another place")


def check_room(written: Path, path: Path) -> None:
    """After a tool has written a file: tools seldom say why a write failed, and some never do."""
    try:
        with written.open("ab") as file:
            size = file.tell()
            file.write(bytes(_BLOCKS))
            file.flush()
            file.truncate(size)
    except OSError as error:
        raise cannot_write(path, error) from None


@contextmanager
def staging(parent: Path, path: Path) -> Iterator[Path]:
    try:
        folder = TemporaryDirectory(prefix=".zeropoint-", dir=parent, ignore_cleanup_errors=True)
    except OSError as error:
        raise cannot_write(path, error) from None
    with folder as name:
        yield Path(name)


@contextmanager
def written_by_tool(path: Path) -> Iterator[Path]:
    """As `replacing`. A full disk is reported as that, whatever the tool made of it."""
    with replacing(path) as staged:
        try:
            yield staged
        except ZeropointError:
            check_room(staged, path)
            raise
        check_room(staged, path)


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A path to write to, which becomes `path` only if the block ends without an error."""
    check_writable(path)
    target = Path(os.path.realpath(path))
    with staging(target.parent, path) as folder:
        yield folder / path.name
        try:
            os.replace(folder / path.name, target)
        except OSError as error:
            raise cannot_write(path, error) from None


def write_file(path: Path, content: bytes) -> None:
    with replacing(path) as staged:
        try:
            staged.write_bytes(content)
        except OSError as error:
            raise cannot_write(path, error) from None

"""Reading the user's files, with errors that name them."""

import stat
from pathlib import Path

from zeropoint.errors import InputError
from zeropoint.files import guard

MIB = 1 << 20
_LFS_POINTER = b"version https://git-lfs"


def check_readable(path: Path, what: str) -> int:
    """Refuse what is plainly not a file with `what` in it. Returns the file's size."""
    guard.add_input(path)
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

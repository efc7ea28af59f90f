"""Calling pywellen, which prints on the process's own streams and panics past `Exception`."""

import os
import re
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO

from zeropoint.errors import ZeropointError, printable

_MOST_PRINTED = 1 << 16


class UnreadableError(Exception):
    """pywellen gave up on the file."""


def backwards(before: object, after: object) -> UnreadableError:
    return UnreadableError(f"its time goes back from #{before} to #{after}")


class Console:
    def __init__(self, printed: IO[bytes]) -> None:
        self._printed = printed
        self._own = {stream: os.dup(stream) for stream in (1, 2)}

    def divert(self) -> None:
        sys.stdout.flush()
        sys.stderr.flush()
        for stream in self._own:
            os.dup2(self._printed.fileno(), stream)

    def restore(self) -> None:
        for stream, own in self._own.items():
            os.dup2(own, stream)

    def close(self) -> None:
        self.restore()
        for own in self._own.values():
            os.close(own)


@contextmanager
def guarded() -> Iterator[Console]:
    with tempfile.TemporaryFile() as printed:
        console = Console(printed)
        try:
            console.divert()
            yield console
        except (ZeropointError, KeyboardInterrupt, MemoryError):
            raise
        except BaseException as error:
            if isinstance(error, Exception) and not isinstance(error, RuntimeError | OverflowError):
                raise
            raise UnreadableError(printable(" ".join(str(error).split()), 160)) from None
        finally:
            console.close()
        printed.seek(0)
        if found := re.search(rb"time decreased from (\d+) to (\d+)", printed.read(_MOST_PRINTED)):
            raise backwards(int(found[1]), int(found[2]))  # it would skip those changes

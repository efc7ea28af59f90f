"""What a command that is over in a third of a second can save of Python's own work."""

import dataclasses
from collections.abc import Callable
from functools import cache, partial
from typing import Any


def shorten_startup() -> None:
    """Before the command's modules are imported. The times are those of compiling vww."""
    # Once glibc has freed a large block, it stops returning NumPy's small ones to the OS: 0.02 s.
    bytes(16 << 20)
    # Before Python 3.13 each method of each dataclass is compiled on its own, at import: 0.06 s.
    if create := getattr(dataclasses, "_create_fn", None):
        vars(dataclasses)["_create_fn"] = partial(_at_first_call, create)


def _at_first_call(create: Callable[..., Any], name: str, *source: Any, **scope: Any) -> Any:
    """Four methods in five are never called. Other packages' classes are left as they are."""
    compiled = cache(partial(create, name, *source, **scope))
    if not (scope.get("globals") or {}).get("__name__", "").startswith("zeropoint."):
        return compiled()

    def method(*arguments: Any, **keywords: Any) -> Any:
        return compiled()(*arguments, **keywords)

    method.__name__ = name
    return method

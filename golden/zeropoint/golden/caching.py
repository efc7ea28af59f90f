"""What follows from an operator alone is worked out once, and not for each inference."""

from collections.abc import Callable, Hashable
from functools import wraps
from typing import Any, TypeVar, cast
from weakref import WeakKeyDictionary

F = TypeVar("F", bound=Callable[..., Any])


def per_operator(function: F) -> F:
    """A cache by the arguments, whose entries last as long as the first one."""
    results: WeakKeyDictionary[object, dict[Hashable, object]] = WeakKeyDictionary()

    @wraps(function)
    def cached(operator: object, *rest: Hashable) -> object:
        own = results.setdefault(operator, {})
        if rest not in own:
            own[rest] = function(operator, *rest)
        return own[rest]

    return cast(F, cached)

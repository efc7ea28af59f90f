"""How long work tells its caller what it is doing."""

from collections.abc import Callable

Say = Callable[[str], None]  # hears a note for the user, such as that a build has begun
Progress = Callable[[int, int], None]  # hears how much is done, and the total


def quiet(*_: object) -> None:
    """A `Say` or a `Progress` that tells nobody."""

"""The user's TOML files, read key by key so that each error names its key."""

import tomllib
from collections.abc import Iterable, Mapping, Sequence
from numbers import Integral
from typing import Any

import webencodings

from zeropoint.errors import InputError, printable, quoted


def parse_toml(content: bytes, name: str, example: str) -> dict[str, Any]:
    """`example` is a line of such a file, for the error."""
    try:
        return tomllib.loads(webencodings.decode(content, "utf-8", "strict")[0])
    except UnicodeDecodeError:
        raise InputError(f"{name}: is not UTF-8 text; save it as UTF-8") from None
    except (RecursionError, ValueError) as error:
        cause = printable(str(error), 200)
        raise InputError(
            f"{name}: is not valid TOML ({cause}); write lines like {example}"
        ) from None


def is_integer(value: object) -> bool:
    return isinstance(value, Integral) and not isinstance(value, bool)


class Table:
    """One table of a file. Keys and choices may be in any letter case.

    A key is required where no `default` is given.
    """

    def __init__(self, fields: Mapping[str, Any], source: str, prefix: str = "") -> None:
        self.source, self._prefix = source, prefix
        self._fields: dict[str, Any] = {}
        for key, value in fields.items():
            if (folded := str(key).lower()) in self._fields:
                raise self.error(folded, "is given twice; keep one")
            if value is not None:
                self._fields[folded] = value

    def __contains__(self, key: str) -> bool:
        return key in self._fields

    def label(self, key: str) -> str:
        return printable(self._prefix + key)

    def error(self, key: str, cause: str) -> InputError:
        return InputError(f"{self.source}: {self.label(key)} {cause}")

    def wrong(self, key: str, wanted: str) -> InputError:
        value = self._fields[key]
        shown = quoted(value) if isinstance(value, str) else printable(str(value), 60)
        return self.error(key, f"is {shown}; give {wanted}")

    def allow(self, keys: Sequence[str], outer_keys: Iterable[str] = ()) -> None:
        """`outer_keys` belong above the first table, and are easily typed below it."""
        for key in self._fields:
            if key not in keys:
                remedy = f"the keys here are {', '.join(keys)}"
                if key in outer_keys:
                    remedy = "move it above the first [table]"
                raise InputError(
                    f"{self.source}: has the unknown key {quoted(self._prefix + key)}; {remedy}"
                )

    def check_version(self, version: int) -> None:
        given = self.value("version", str(version), version)
        if not is_integer(given) or given < 1:
            raise self.wrong("version", f"the number {version}, without quotes")
        if given != version:
            raise InputError(
                f"{self.source}: has version {given}, "
                f"and this zeropoint reads version {version}; upgrade it"
            )

    def value(self, key: str, wanted: str, default: Any = None) -> Any:
        if key not in self._fields and default is None:
            raise self.error(key, f"is missing; give {wanted}")
        return self._fields.get(key, default)

    def _of_type(self, key: str, kind: type, wanted: str, default: Any) -> Any:
        if not isinstance(value := self.value(key, wanted, default), kind):
            raise self.wrong(key, wanted)
        return value

    def flag(self, key: str) -> bool:
        return bool(self._of_type(key, bool, "true or false", False))

    def text(self, key: str, wanted: str) -> str:
        return str(self._of_type(key, str, wanted, None))

    def texts(self, key: str, wanted: str) -> list[str]:
        """A list, or one text alone."""
        value = self.value(key, wanted)
        items = value if isinstance(value, list) else [value]
        if not items or not all(isinstance(item, str) and item for item in items):
            raise self.wrong(key, wanted)
        return items

    def choice(self, key: str, choices: Iterable[str], default: str | None = None) -> str:
        names = list(choices)
        wanted = f"one of {', '.join(names)}"
        value = self.value(key, wanted, default)
        name = str(getattr(value, "__name__", value)).strip().lower()  # Python may give np.int8
        if name not in names:
            raise self.wrong(key, wanted)
        return name

    def integer(self, key: str, least: int, most: int, default: int | None = None) -> int:
        wanted = f"an integer from {least} to {most}"
        value = self.value(key, wanted, default)
        if not is_integer(value) or not least <= value <= most:
            raise self.wrong(key, wanted)
        return int(value)

    def sizes(self, key: str, wanted: str, counts: Sequence[int]) -> tuple[int, ...]:
        """Positive integers, as many as one of `counts`. One alone needs no list."""
        value = self.value(key, wanted)
        items = value if isinstance(value, list | tuple) else [value]
        if len(items) not in counts or not all(is_integer(n) and n > 0 for n in items):
            raise self.wrong(key, wanted)
        return tuple(map(int, items))

    def mapping(self, key: str, wanted: str) -> Mapping[str, Any]:
        """An optional table whose keys are the user's own names."""
        return dict(self._of_type(key, Mapping, wanted, {}))

    def table(self, key: str, keys: Sequence[str], outer_keys: Iterable[str] = ()) -> "Table":
        fields = self._of_type(key, Mapping, f"a table [{key}] with {', '.join(keys)}", None)
        inner = Table(fields, self.source, f"{self._prefix}{key}.")
        inner.allow(keys, outer_keys)
        return inner

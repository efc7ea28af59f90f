"""The user's TOML files. A class states each table's keys and types, and msgspec checks them."""

import tomllib
from collections.abc import Mapping, Sequence
from numbers import Integral
from typing import Annotated, Any, TypeVar

import msgspec
import webencodings
from msgspec import inspect

from zeropoint.errors import InputError, printable, quoted

Positive = Annotated[int, msgspec.Meta(gt=0)]


def wanted(description: str) -> msgspec.Meta:
    """Annotates a key's type with what its errors tell the user to give."""
    return msgspec.Meta(description=description)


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


class Table(msgspec.Struct, kw_only=True, frozen=True):
    """One table of a file. A subclass's fields are its keys, which may be in any letter case."""

    source: str  # the file
    prefix: str = ""  # of its keys, as in "input."

    def label(self, key: str) -> str:
        return printable(self.prefix + key)

    def error(self, key: str, cause: str) -> InputError:
        return InputError(f"{self.source}: {self.label(key)} {cause}")

    def missing(self, key: str) -> InputError:
        return self.error(key, f"is missing; give {_remedy(_keys(type(self))[key])}")

    def wrong(self, key: str, remedy: str | None = None) -> InputError:
        return _wrong(self, key, getattr(self, key), remedy or _remedy(_keys(type(self))[key]))


T = TypeVar("T", bound=Table)


def check_version(fields: Mapping[str, Any], source: str, version: int) -> None:
    """Before anything else, as a later version may have other keys."""
    place = Table(source=source)
    given = lowercase_keys(fields, source).get("version", version)
    if type(given) is not int or given < 1:
        raise _wrong(place, "version", given, f"the number {version}, without quotes")
    if given != version:
        raise InputError(
            f"{source}: has version {given}, and this zeropoint reads version {version}; upgrade it"
        )


def lowercase_keys(fields: Mapping[str, Any], source: str, prefix: str = "") -> dict[str, Any]:
    """None, which Python can give, stands for a key that is left out."""
    folded: dict[str, Any] = {}
    for key, value in fields.items():
        if str(key).lower() in folded:
            raise InputError(f"{source}: {printable(f'{prefix}{key}')} is given twice; keep one")
        if value is not None:
            folded[str(key).lower()] = value
    return folded


def read_table(
    kind: type[T],
    fields: Mapping[str, Any],
    source: str,
    prefix: str = "",
    outer_keys: Sequence[str] = (),
    other_keys: Sequence[str] = (),
) -> T:
    """`outer_keys` belong above the first table, and are easily typed below it.

    `other_keys` are this table's too, and the caller reads them.
    """
    place, keys = Table(source=source, prefix=prefix), _keys(kind)
    given, values = lowercase_keys(fields, source, prefix), {}
    for key in given:
        if key not in keys and key not in other_keys:
            remedy = f"the keys here are {', '.join([*keys, *other_keys])}"
            remedy = "move it above the first [table]" if key in outer_keys else remedy
            raise InputError(f"{source}: has the unknown key {quoted(prefix + key)}; {remedy}")
    for key, field in keys.items():
        if key not in given:
            if field.required:
                raise place.error(key, f"is missing; give {_remedy(field)}")
        elif _is_table(field.type) and isinstance(given[key], Mapping):
            values[key] = read_table(field.type, given[key], source, f"{prefix}{key}.", list(keys))
        else:
            try:
                values[key] = msgspec.convert(_plain(given[key], field), field.type)
            except msgspec.ValidationError:
                raise _wrong(place, key, given[key], _remedy(field)) from None
    return kind(source=source, prefix=prefix, **values)


def _keys(kind: type[Table]) -> dict[str, msgspec.structs.FieldInfo]:
    fields = msgspec.structs.fields(kind)
    return {field.name: field for field in fields if field.name not in Table.__struct_fields__}


def _is_table(kind: Any) -> bool:
    return isinstance(kind, type) and issubclass(kind, Table)


def _type_of(field: msgspec.structs.FieldInfo) -> inspect.Type:
    """Without the None of an optional key."""
    kind = inspect.type_info(field.type)
    return kind.types[0] if isinstance(kind, inspect.UnionType) else kind


def _plain(value: Any, field: msgspec.structs.FieldInfo) -> Any:
    """A choice in any letter case, and what Python callers give for a TOML value: np.int8, say."""
    if isinstance(_type_of(field), inspect.LiteralType | inspect.EnumType):
        return str(getattr(value, "__name__", value)).strip().lower()
    return [*map(_number, value)] if isinstance(value, list | tuple) else _number(value)


def _number(value: Any) -> Any:
    return int(value) if isinstance(value, Integral) and not isinstance(value, bool) else value


def _remedy(field: msgspec.structs.FieldInfo) -> str:
    match _type_of(field):
        case inspect.Metadata(extra_json_schema={"description": description}):
            return str(description)
        case inspect.LiteralType(values=names) | inspect.EnumType(cls=names):
            return f"one of {', '.join(map(str, names))}"
        case inspect.BoolType():
            return "true or false"
        case inspect.IntType(ge=int(least), le=int(most)):
            return f"an integer from {least} to {most}"
        case inspect.StructType():
            return f"a table [{field.name}] with {', '.join(_keys(field.type))}"
    raise TypeError(f"the key {field.name} needs a description, from `wanted`")


def _wrong(table: Table, key: str, value: Any, remedy: str) -> InputError:
    value = list(value) if isinstance(value, tuple) else value
    shown = quoted(value) if isinstance(value, str) else printable(str(value), 60)
    return table.error(key, f"is {shown}; give {remedy}")

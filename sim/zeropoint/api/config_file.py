"""A config from its name, or from the user's TOML file."""

import json
from dataclasses import fields, replace
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec

from zeropoint.errors import InputError, printable, quoted
from zeropoint.files.reading import MIB, read_file
from zeropoint.files.settings import Table, check_version, parse_toml, read_table, wanted
from zeropoint.isa.config import BASE, CONFIGS, SETTINGS, Config

VERSION = 1
_TYPES: dict[Any, Any] = {
    int: Annotated[int, wanted("a whole number")],
    bool: bool,
    tuple[str, ...]: Annotated[tuple[str, ...], wanted('a list such as ["double", "single-up"]')],
}
_ConfigFile: Any = msgspec.defstruct(
    "ConfigFile",
    [
        ("version", int, VERSION),
        ("extends", Literal[tuple(CONFIGS)], BASE.name),
        *((setting.name, _TYPES[setting.type] | None, None) for setting in fields(Config)[1:]),
    ],
    bases=(Table,),
    kw_only=True,
)


def config_text(config: Config, comment: str) -> str:
    """A file with every key. JSON writes numbers, booleans and lists of names as TOML does."""
    lines = [f"{name} = {json.dumps(getattr(config, name))}" for name in SETTINGS]
    return "\n".join([f"# {printable(comment, 300)}", f"version = {VERSION}", *lines, ""])


def load_config(config: str | Path | Config) -> Config:
    """A file names the sizes that differ from those of `extends` (by default `base`)."""
    if isinstance(config, Config):
        return config
    if isinstance(config, str) and config.lower() in CONFIGS:
        return CONFIGS[config.lower()]
    path = Path(config)
    if path.suffix.lower() != ".toml":
        raise InputError(
            f"there is no config {quoted(str(config))}; use {', '.join(CONFIGS)} or a .toml file"
        )
    given = parse_toml(read_file(path, "config", MIB), str(path), "rows = 8")
    check_version(given, str(path), VERSION)
    file = read_table(_ConfigFile, given, str(path))
    changes = {key: value for key in SETTINGS if (value := getattr(file, key)) is not None}
    try:
        return replace(CONFIGS[file.extends], name=path.stem, **changes)
    except ValueError as error:
        raise InputError(
            f"{path}: {error}; change that line (docs/configs.md gives the ranges)"
        ) from None

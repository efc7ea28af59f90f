"""A config from its name, or from the user's TOML file."""

from dataclasses import replace
from pathlib import Path

from zeropoint.errors import InputError, quoted
from zeropoint.files.reading import MIB, read_file
from zeropoint.isa.config import BASE, CONFIGS, SETTINGS, Config

VERSION = 1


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
    from zeropoint.files.settings import Table, parse_toml

    settings = parse_toml(read_file(path, "config", MIB), str(path), "rows = 8")
    Table({"version": settings.pop("version", VERSION)}, str(path)).check_version(VERSION)
    parent = settings.pop("extends", BASE.name)
    if not isinstance(parent, str) or parent.lower() not in CONFIGS:
        raise InputError(
            f"{path}: extends {parent!r}, which is no config; use one of {', '.join(CONFIGS)}"
        )
    if unknown := [key for key in settings if key not in SETTINGS]:
        raise InputError(
            f"{path}: has the unknown key {quoted(unknown[0])}; the keys are {', '.join(SETTINGS)}"
        )
    try:
        return replace(CONFIGS[parent.lower()], name=path.stem, **settings)
    except ValueError as error:
        raise InputError(
            f"{path}: {error}; change that line (docs/configs.md gives the ranges)"
        ) from None

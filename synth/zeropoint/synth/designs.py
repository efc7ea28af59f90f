"""The things that can be emitted: the core, each block, and the chain of blocks."""

import importlib.metadata
import json
from collections.abc import Callable
from dataclasses import asdict, dataclass, fields
from functools import cache
from pathlib import Path
from typing import Any

import zeropoint.hw
import zeropoint.isa
from zeropoint.errors import InputError, printable
from zeropoint.hw.blocks import MacArray, MacShape, MaxPool, Pipeline, Relu, Requantizer
from zeropoint.hw.core.top import Core
from zeropoint.isa.config import Config
from zeropoint.synth import ports, verilog
from zeropoint.synth.ports import Field, Port, describe_ports
from zeropoint.synth.verilog.rams import Ram
from zeropoint.toolchain.cache import cached, digest

_BLOCKS: dict[str, Callable[[MacShape, Config], Any]] = {
    "mac": lambda shape, _: MacArray(shape),
    "requant": lambda shape, config: Requantizer(
        shape.output_lanes, roundings=config.rounding_modes
    ),
    "relu": lambda shape, _: Relu(shape.output_lanes),
    "pool": lambda shape, config: MaxPool(
        shape.output_lanes, columns=config.pool_columns, pixel_beats=shape.result_beats
    ),
    "pipeline": lambda shape, config: Pipeline(
        shape, pool_columns=config.pool_columns, roundings=config.rounding_modes
    ),
}
BLOCK_NAMES = tuple(_BLOCKS)
MAC_COUNTS = (4, 8, 16, 32, 64, 128, 256, 512, 1024)


@dataclass(frozen=True)
class Design:
    """The core of a config, or one `block` at the config's size or with `macs` multipliers."""

    config: Config
    block: str | None = None
    macs: int | None = None
    reset_all: bool = False  # no initial values: `rst` reaches every register

    def __post_init__(self) -> None:
        if self.block is not None and self.block not in _BLOCKS:
            raise InputError(f"there is no block {self.block!r}; use one of {BLOCK_NAMES}")
        if self.macs is not None and self.block is None:
            raise InputError("--macs sizes a block; add --block, or size the core with --config")
        if self.macs is not None and self.macs not in MAC_COUNTS:
            raise InputError(f"--macs {self.macs} is not a power of two from 4 to 1024; use one")

    @property
    def top(self) -> str:
        return f"zeropoint_{self.block or 'core'}"

    @property
    def shape(self) -> MacShape:
        if self.macs is None:
            return MacShape.of(self.config)
        rows = 1 << self.macs.bit_length() // 2
        return MacShape(rows, self.macs // rows, rows, rows // 2)

    @property
    def multipliers(self) -> int:
        """Each takes one DSP. A requantizer lane of a block has four."""
        shape, lane = self.shape, 4 if self.block else self.config.requant_dsps
        own = {
            "mac": (shape.rows + shape.paired) * shape.columns,
            "requant": lane * shape.output_lanes,
        }
        return sum(own.values()) if self.block in (None, "pipeline") else own.get(self.block, 0)

    @property
    def flags(self) -> str:
        """How the command line asks for it."""
        size = f"--macs {self.macs}" if self.macs else f"--config {self.config.name}"
        return f"--block {self.block} {size}" if self.block else size

    @property
    def label(self) -> str:
        return f"{self.top} ({f'{self.macs} MACs' if self.macs else printable(self.config.name)})"

    @property
    def summary(self) -> str:
        """By sizes alone, as a config's name is not part of the design."""
        if self.block is None:
            sizes = self.config.sizes()
        else:
            shape = vars(self.shape)
            sizes = {f.name: shape[f.name] for f in fields(MacShape) if shape[f.name] != f.default}
            own = self.config.sizes().items()
            sizes |= {name: size for name, size in own if name in ("pool_columns", "roundings")}
        if "roundings" in sizes:
            sizes["roundings"] = " and ".join(sizes["roundings"])
        return f"{self.top}: " + ", ".join(f"{name} {size}" for name, size in sizes.items())

    def component(self) -> Any:
        """A new component. It must be elaborated, or Amaranth warns."""
        if self.block is None:
            return Core(self.config)
        return _BLOCKS[self.block](self.shape, self.config)

    def verilog(self) -> str:
        return (self._emitted() / "design.v").read_text()

    def ports(self) -> list[Port]:
        described = json.loads((self._emitted() / "ports.json").read_text())
        return [
            Port(**port | {"fields": [Field(**field) for field in port["fields"]]})
            for port in described
        ]

    def rams(self) -> dict[str, Ram]:
        """The instances of RAM modules, by their path."""
        described = json.loads((self._emitted() / "rams.json").read_text())
        return {path: Ram(**ram) for path, ram in described.items()}

    def _emitted(self) -> Path:
        def build(folder: Path) -> None:
            component = self.component()
            described = [asdict(port) for port in describe_ports(component)]
            (folder / "ports.json").write_text(json.dumps(described))
            emitted = verilog.to_verilog(component, self.top, self.summary, self.reset_all)
            (folder / "design.v").write_text(emitted.verilog)
            (folder / "rams.json").write_text(json.dumps(emitted.rams, default=asdict))

        form = self.top, self.config.sizes(), self.shape, self.reset_all
        key = digest(_generator_digest(), repr(form))
        return cached("verilog", key, build)


@cache
def _generator_digest() -> str:
    """Changes whenever the same design could give other Verilog."""
    packages = zeropoint.hw, zeropoint.isa, verilog
    folders = (Path(package.__file__ or "").parent for package in packages)
    paths = [path for folder in folders for path in sorted(folder.rglob("*.py"))]
    sources = [path.read_bytes() for path in (*paths, Path(__file__), Path(ports.__file__))]
    return digest(*sources, importlib.metadata.version("amaranth"))

"""The legal configs: every array, and the steps from one config to its neighbours."""

import itertools
import json
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from zeropoint.isa.commands import RECORD_BYTES
from zeropoint.isa.config import MOST_TAPS, SETTINGS, Config, RangeError

NAME = "fit"
DATAPATH = {
    "rows": (2, 4, 8, 16, 32),
    "columns": (2, 4, 8, 16, 32),
    "depthwise_lanes": (4, 8, 16, 32, 64),
    "requant_lanes": (1, 2, 4, 8, 16, 32),
    "bus_bits": (32, 64, 128),
    "paired_products": (False, True),
    "depthwise_taps": (1, MOST_TAPS),
    "packed_constants": (False, True),
    "requant_dsps": (4, 2),
}
MEMORIES = {"activation_bytes": 1, "weight_bytes": 1, "channel_records": RECORD_BYTES}  # bytes each
_SWITCHES = ("paired_products", "packed_constants", "overlapped_runs", "side_port", "wide_results")
_SHALLOWEST_BLOCK = 512  # words; a smaller RAM takes as many blocks
_LUT_RAM_WORDS = 32


def settings_of(config: Config) -> dict[str, Any]:
    return {name: getattr(config, name) for name in SETTINGS}


def describe(config: Config) -> str:
    """On one line, by the keys of a config file that differ from their defaults."""
    return ", ".join(f"{name} = {json.dumps(value)}" for name, value in config.sizes().items())


def nearest(settings: Mapping[str, Any]) -> Config | None:
    """Each setting that is out of its range moves into it. None if that leads nowhere."""
    own, moved = dict(settings), set[str]()
    while True:
        try:
            return Config(NAME, **own)
        except RangeError as error:
            if error.setting in moved:
                return None
            own[error.setting] = error.nearest
            moved.add(error.setting)
        except ValueError:
            return None


def datapaths(needs: Mapping[str, Any], most_dsps: int) -> list[Config]:
    """Each with memories that take about the fewest blocks and LUTs that its widths allow."""
    configs = []
    for values in itertools.product(*DATAPATH.values()):
        own = dict(zip(DATAPATH, values, strict=True))
        rows, columns, lanes, output_lanes, *_ = values
        macs = rows * columns
        if macs < most_dsps and max(rows, columns) <= lanes <= macs and output_lanes <= rows:
            own["activation_bytes"] = 4 * _SHALLOWEST_BLOCK * lanes
            own["weight_bytes"] = _SHALLOWEST_BLOCK * macs * (1 + own["paired_products"])
            own["channel_records"] = _LUT_RAM_WORDS * lanes
            configs.append(nearest({**needs, **own}))
    return [config for config in dict.fromkeys(configs) if config]


def shrunk(config: Config | None, fits: Callable[[Config], bool], kept: str = "") -> Config | None:
    """With its largest memory halved until it fits. The setting `kept` stays."""
    while config and not fits(config):
        own = settings_of(config)
        largest = sorted(MEMORIES, key=lambda name: -own[name] * MEMORIES[name])
        halved = (nearest(own | {name: own[name] // 2}) for name in largest if name != kept)
        config = next((smaller for smaller in halved if smaller != config), None)
    return config


def neighbours(config: Config) -> Iterator[tuple[str, Config | None]]:
    """After each change of one setting, with the name of that one."""
    own = settings_of(config)
    changes: list[dict[str, Any]] = [{name: not own[name]} for name in _SWITCHES]
    for name in (*list(DATAPATH)[:5], *MEMORIES):
        changes += [{name: 2 * own[name]}, {name: own[name] // 2}]
    changes += [{"depthwise_taps": taps} for taps in range(1, MOST_TAPS + 1)]
    changes += [{"requant_dsps": dsps} for dsps in DATAPATH["requant_dsps"]]
    changes += [{"channel_tables": n} for n in (0, 2 * config.channel_tables or 1)]
    changes += [{"residual_add": not config.residual_add, "side_port": True}]
    changes += [{"rows": 2 * config.rows, "columns": config.columns // 2}]
    changes += [{"rows": config.rows // 2, "columns": 2 * config.columns}]
    for change in changes:
        yield next(iter(change)), nearest(own | change)

"""Whether the program that the core read on `m_axi` is the one that its trace is compared with."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from zeropoint.model.tensor import Array
from zeropoint.trace.bus_log import UNKNOWN, BusLog
from zeropoint.trace.recording import HIGH, Track

_STEMS = ("m_axi_ar", "m_axi_r")
_PORTS = ("m_axi_araddr", "m_axi_arlen", "m_axi_rdata")
_MAGIC_BYTES = 4


class Image(NamedTuple):
    """Of a program's first segment. Constants follow the commands."""

    content: bytes
    command_bytes: int


class ForeignWords(NamedTuple):
    """The count of bus words that the core read, and that are not those of the image."""

    commands: int
    constants: int


class ReadCheck:
    """Addresses and data pair up only from an idle bus, so it needs the core's start."""

    def __init__(self, channels: Mapping[str, list[str]], image: Image) -> None:
        ports = {port for stem in _STEMS for port in channels.get(stem, ())}
        self._log = BusLog(channels if ports.issuperset(_PORTS) else {}, {}, _STEMS)
        self._image, self._stop = image, np.iinfo(np.int64).max

    def add(self, stem: str, cycles: Array, tracks: Mapping[str, Track]) -> None:
        if stem in self._log.channels:
            self._log.add(stem, cycles, tracks)

    def follow_reset(self, reset: Track, start: int, stop: int) -> None:
        """A reset drops the bursts that are under way, so nothing after it counts."""
        if (first := self._log.first_cycle(_STEMS[0])) is not None and max(first, start) < stop:
            start = max(first, start)
            highs = start + np.flatnonzero(reset.levels(start, stop) == HIGH)
            self._stop = int(highs.min(initial=self._stop))

    def foreign_words(self, before: int | None) -> ForeignWords | None:
        """Among the reads before this cycle. None if the trace does not show the program."""
        stop = self._stop if before is None else min(before, self._stop)
        bursts, beats = (self._log.take(stem, stop) for stem in _STEMS)
        if not (bursts and beats and len(bursts["cycle"]) and len(beats["cycle"])):
            return None
        data, image = beats["data"], np.frombuffer(self._image.content, np.uint8)
        headers = np.flatnonzero((data[:, :_MAGIC_BYTES] == image[:_MAGIC_BYTES]).all(1))
        if 0 not in headers or bursts["cycle"][0] > beats["cycle"][0]:
            return None
        width, lengths = data.shape[1], np.maximum(bursts["len"], 0) + 1
        firsts = (bursts["addr"] - bursts["addr"][0]) // width - (np.cumsum(lengths) - lengths)
        words = firsts.repeat(lengths) + np.arange(lengths.sum())
        count = min(len(words), *headers[1:2], len(data))  # up to the core's next start
        words, data, image = words[:count], data[:count], image.reshape(-1, width)
        counts = (words >= 0) & (words < len(image)) & (data != UNKNOWN).all(1)
        counts &= beats["resp"][:count] == 0 if "resp" in beats else True
        foreign = np.unique(words[counts][(data[counts] != image[words[counts]]).any(1)])
        commands = int((foreign * width < self._image.command_bytes).sum())
        return ForeignWords(commands, len(foreign) - commands)

"""Getting a tile's weights, records and table into their buffers, and none of them twice."""

from collections.abc import Callable, Hashable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from zeropoint.compiler.cost import ceil_div
from zeropoint.compiler.emit import packing
from zeropoint.compiler.emit.image import Constants
from zeropoint.compiler.emit.pieces import Piece, records_piece, tile_records, weights_piece
from zeropoint.compiler.emit.runs import ConstantPlaces
from zeropoint.compiler.emit.tasks import Access, Task
from zeropoint.compiler.emit.transfers import Ring, copy_view
from zeropoint.compiler.ir.kernel import Kernel
from zeropoint.compiler.ir.plan import Size, Tile, Walk
from zeropoint.compiler.ir.view import View
from zeropoint.compiler.schedule.tiles import ends_sum
from zeropoint.isa.commands import (
    CODES,
    RECORD_BYTES,
    Buffer,
    Load,
    Region,
    aligned,
    buffer_bytes,
    entries_address,
)
from zeropoint.isa.config import Config

Locate = Callable[[View], tuple[Region, View]]  # an external view, as bytes of its region


class _Stored(NamedTuple):
    """A piece in the image: its load, but for the address on chip."""

    load: Load
    size: int


class ConstantLoader:
    """It adds the loads that a tile needs to `tasks`."""

    def __init__(
        self, tasks: list[Task], constants: Constants, locate: Locate, config: Config
    ) -> None:
        self._tasks, self._constants, self._locate, self._config = tasks, constants, locate, config
        # The second weights of pairs lie where the first do, in the buffer's other half.
        self._rings = {Buffer.WEIGHTS: Ring(range(config.weight_words * config.macs))}
        self._rings[Buffer.RECORDS] = Ring(range(buffer_bytes(config, Buffer.RECORDS)))
        self._entries = range(entries_address(config), buffer_bytes(config, Buffer.TABLES))
        self._rings[Buffer.TABLES] = Ring(self._entries)
        self._channel_tables = Ring(range(self._entries.start))
        self._weights: dict[Hashable, tuple[_Stored, Any]] = {}
        self._stored: dict[Hashable, _Stored] = {}
        self._products: Any = None  # of the pairs of the sum so far, which may span tiles
        self._reads: list[Access] = []

    def load(self, kernel: Kernel, tile: Tile, walk: Walk, spans: bool) -> ConstantPlaces:
        """Arrays are known by their identity, which lasts as long as the plan."""
        config, self._reads, weights, products = self._config, [], None, None
        is_uniform = kernel.weights is None and len(kernel.records) == 1
        key = (
            id(kernel.records),
            is_uniform
            or (
                id(kernel.weights),
                kernel.window.x.stride,
                kernel.window.y.stride,
                tile[2:],
                walk,
                spans,
            ),
        )
        if kernel.weights is not None:
            if key not in self._weights:
                piece, products = weights_piece(kernel, tile, walk, spans, config)
                self._weights[key] = self._store(Buffer.WEIGHTS, piece), products
            weights, products = self._weights[key]
        tables = self._load_tables(kernel, tile, walk)
        if kernel.loaded_records:
            first_record, shared = self._load_records(kernel.loaded_records, tile), False
        else:
            first_record, shared = self._load_own_records(kernel, tile, walk, key, products)
        address = self._load(weights) if weights else 0
        if kernel.loaded:
            address = self._load_computed(kernel, kernel.loaded, tile)
        first = first_record // RECORD_BYTES, shared, address // config.macs
        return ConstantPlaces(*first, products is not None, *tables, self._reads)

    def _load_tables(self, kernel: Kernel, tile: Tile, walk: Walk) -> tuple[int, int]:
        """Which entries an add has, and a function's first slot."""
        config, half, slot = self._config, 0, 0

        def stored(key: Hashable, pack: Callable[[], bytes]) -> _Stored:
            if key not in self._stored:
                content = pack()
                self._stored[key] = self._store(Buffer.TABLES, Piece(content, len(content)))
            return self._stored[key]

        if (table := kernel.table) is not None:
            own = stored(id(table), lambda: packing.pack_table(table, config))
            self._load(own, len(self._entries))
        if add := kernel.add:
            own = stored(id(add), lambda: packing.pack_table(add.tables, config))
            half = int(self._load(own) > self._entries.start)
        if function := kernel.function:
            key = id(function.tables), len(function.tables) == 1 or (tile.channels, walk.abreast)
            rows = np.tile(tile.channels, walk.abreast) if len(function.tables) > 1 else [0]
            own = stored(key, lambda: packing.pack_channel_tables(function.tables[rows], config))
            slot = self._load(own, ring=self._channel_tables) // (CODES * config.requant_lanes)
        return half, slot

    def _load_own_records(
        self, kernel: Kernel, tile: Tile, walk: Walk, key: Hashable, products: Any
    ) -> tuple[int, bool]:
        """Their address, and whether one serves all channels. A sum's last tile takes pairs off."""
        if products is not None:
            self._products = products + (0 if self._products is None else self._products)
        products = None
        if ends_sum(kernel, tile):
            products, self._products = self._products, None
        key = key, None if products is None else products.tobytes()
        if key not in self._stored:
            records = tile_records(kernel, tile, walk)
            if products is not None:
                records = records.with_fields(bias=records.bias - products)
            self._stored[key] = self._store(Buffer.RECORDS, records_piece(records, self._config))
        return self._load(self._stored[key]), len(kernel.records) == 1 and products is None

    def _store(self, buffer: Buffer, piece: Piece) -> _Stored:
        length = len(piece.content) // piece.rows
        load = Load(
            region=Region.PROGRAM,
            offset=self._constants.add(piece.content),
            last_byte=length - 1,
            last_row=piece.rows - 1,
            row_stride=length,
            buffer=buffer,
            local_row_stride=piece.row_stride,
            packed=piece.packed,
        )
        return _Stored(load, piece.size)

    def _load(self, stored: _Stored, room: int = 0, ring: Ring | None = None) -> int:
        load = stored.load
        key = load.offset, load.last_row, stored.size, load.packed
        address, present = self._claim(load.buffer, stored.size, key, room, ring)
        if not present:
            self._tasks.append(Task(replace(load, local_address=address), (), (self._reads[-1],)))
        return address

    def _load_records(self, records: View, tile: Tile) -> int:
        """Those of each of the tile's pixels in turn, in whole groups."""
        stop = tile.channels.start + aligned(len(tile.channels), self._config.rows)
        own = range(tile.channels.start * RECORD_BYTES, stop * RECORD_BYTES)
        box = records.crop(tile.y, tile.x, own)
        room = aligned(box.size, self._config.depthwise_lanes * RECORD_BYTES)
        return self._load_view(Buffer.RECORDS, box, room, None)

    def _load_computed(self, kernel: Kernel, words: View, tile: Tile) -> int:
        """Weights or a table that earlier kernels wrote."""
        if not kernel.loads_weights:
            return self._load_view(Buffer.TABLES, words, words.size, words, len(self._entries))
        box = _weight_box(kernel, words, tile, self._config)
        return self._load_view(Buffer.WEIGHTS, box, box.size, box)

    def _load_view(self, buffer: Buffer, box: View, size: int, key: Hashable, room: int = 0) -> int:
        address, present = self._claim(buffer, size, key, room)
        if not present:
            self._tasks.append(copy_view(Load, *self._locate(box), address, buffer))
        return address

    def _claim(
        self, buffer: Buffer, size: int, key: Hashable, room: int, ring: Ring | None = None
    ) -> tuple[int, bool]:
        """A table for LOOKUP must start at the first entry, so it takes the `room` of all."""
        address, present = (ring or self._rings[buffer]).claim(
            room or size, (key, room) if key else None
        )
        self._reads.append((buffer, range(address, address + size)))
        return address, present


def _weight_box(kernel: Kernel, words: View, tile: Tile, config: Config) -> View:
    """A tile's part of computed weights. A tile has whole sums, or else only one group."""
    whole, word = Size.whole(kernel), config.macs
    tap = ceil_div(whole.depth, config.columns) * word
    groups = ceil_div(len(tile.channels), config.rows)
    row = tile.channels.start // config.rows * whole.kernel_y + tile.kernel_y.start
    offset = (row * whole.kernel_x + tile.kernel_x.start) * tap
    offset += tile.depth.start // config.columns * word
    length = ceil_div(len(tile.depth), config.columns) * word
    size = (groups * len(tile.kernel_y), len(tile.kernel_x), length)
    return View(words.tensor, offset, *size, whole.kernel_x * tap, tap)

"""Getting a tile's weights, records and table into their buffers, and none of them twice."""

from dataclasses import replace

import numpy as np

from zeropoint.compiler import packing, runs
from zeropoint.compiler.kernel import Kernel, View
from zeropoint.compiler.placement import Constants, MemoryPlan
from zeropoint.compiler.tasks import Access, Task
from zeropoint.compiler.tiling import Tile, reads_spans
from zeropoint.compiler.transfers import Ring, copy_view, load_constant
from zeropoint.isa.commands import RECORD_BYTES, Buffer, Load, aligned, buffer_bytes
from zeropoint.isa.config import Config
from zeropoint.isa.modes import MacMode


class ConstantLoader:
    """Each call adds the loads that it needs to `loads`, and what the tile will read to `reads`."""

    def __init__(self, plan: MemoryPlan, constants: Constants, config: Config) -> None:
        self._plan, self._constants, self._config = plan, constants, config
        self._rings = {
            buffer: Ring(range(buffer_bytes(config, buffer)))
            for buffer in (Buffer.WEIGHTS, Buffer.RECORDS, Buffer.TABLES)
        }
        self.loads: list[Task] = []
        self.reads: list[Access] = []

    def table_and_records(self, kernel: Kernel, tile: Tile) -> int:
        """Gives the first record. One for all channels is repeated across a row of the buffer."""
        self.loads, self.reads = [], []
        if kernel.table is not None:
            self._load(Buffer.TABLES, packing.pack_table(kernel.table, self._config))
        lanes, own = self._config.depthwise_lanes, kernel.records
        if len(own) > 1:
            own = own[tile.channels.start : tile.channels.stop]
        rows = np.resize(own, (aligned(len(own), lanes), RECORD_BYTES))
        return self._load(Buffer.RECORDS, rows.tobytes()) // RECORD_BYTES

    def weights(self, kernel: Kernel, tile: Tile, source: View) -> int:
        """Gives the first word. `source` is the tile's input as it lies on chip."""
        config = self._config
        if kernel.loaded is not None:
            return self._load_computed(kernel, kernel.loaded, tile) // config.macs
        if kernel.weights is None:
            return 0
        weights = kernel.weights[tuple(slice(loop.start, loop.stop) for loop in tile[2:])]
        if kernel.mode == MacMode.DOT:
            taps = len(tile.kernel_y) * (1 if reads_spans(kernel, source) else len(tile.kernel_x))
            piece = packing.pack_dot_weights(weights.reshape(len(weights), taps, -1), config)
            return self._load(Buffer.WEIGHTS, piece) // config.macs
        piece = packing.pack_lane_weights(weights.reshape(len(weights), -1), config)
        words = len(piece) // config.depthwise_lanes
        return self._load(Buffer.WEIGHTS, piece, words, config.macs) // config.macs

    def _load(self, buffer: Buffer, piece: bytes, rows: int = 1, row_stride: int = 0) -> int:
        config, size = self._config, rows * row_stride or len(piece)
        offset, length = self._constants.add(piece), len(piece) // rows
        address, present = self._claim(buffer, size, (offset, rows, size))
        if not present:
            load = load_constant(buffer, offset, length, address, config, rows, row_stride)
            self.loads.append(load)
        return address

    def _load_computed(self, kernel: Kernel, words: View, tile: Tile) -> int:
        """Weights or a table that earlier kernels wrote."""
        config, place = self._config, self._plan.places[words.tensor]
        assert place.region is not None
        buffer = Buffer.WEIGHTS if kernel.loads_weights else Buffer.TABLES
        box = runs.weight_box(kernel, words, tile, config) if kernel.loads_weights else words
        box = replace(box, offset=box.offset + place.address)
        address, present = self._claim(buffer, box.size, box)
        if not present:
            self.loads.append(copy_view(Load, place.region, box, address, config, buffer))
        return address

    def _claim(self, buffer: Buffer, size: int, key: object) -> tuple[int, bool]:
        room = buffer_bytes(self._config, buffer) if buffer == Buffer.TABLES else size
        address, present = self._rings[buffer].claim(room, key)
        self.reads.append((buffer, range(address, address + size)))
        return address, present

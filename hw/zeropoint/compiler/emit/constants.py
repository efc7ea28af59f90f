"""Getting a tile's weights, records and table into their buffers, and none of them twice."""

from dataclasses import dataclass, replace

from zeropoint.compiler.emit import compression, packing, runs
from zeropoint.compiler.emit.tasks import Access, Task
from zeropoint.compiler.emit.transfers import Ring, copy_view, load_constant
from zeropoint.compiler.ir.kernel import Kernel
from zeropoint.compiler.ir.records import Records
from zeropoint.compiler.ir.view import View
from zeropoint.compiler.schedule import walks
from zeropoint.compiler.schedule.placement import Constants, MemoryPlan
from zeropoint.compiler.schedule.tiling import Tile, reads_spans
from zeropoint.isa.commands import RECORD_BYTES, Buffer, Load, aligned, buffer_bytes
from zeropoint.isa.config import Config
from zeropoint.isa.modes import MacMode
from zeropoint.model.tensor import Array


@dataclass(frozen=True)
class _Piece:
    """Bytes of the image, and the `size` of buffer that they fill."""

    content: bytes
    size: int
    rows: int = 1
    row_stride: int = 0
    packed: bool = False


class ConstantLoader:
    """Each call adds the loads that it needs to `loads`, and what the tile will read to `reads`."""

    def __init__(self, plan: MemoryPlan, constants: Constants, config: Config) -> None:
        self._plan, self._constants, self._config = plan, constants, config
        # The second weights of pairs lie where the first do, in the buffer's other half.
        self._rings = {Buffer.WEIGHTS: Ring(range(config.weight_words * config.macs))}
        for buffer in (Buffer.RECORDS, Buffer.TABLES):
            self._rings[buffer] = Ring(range(buffer_bytes(config, buffer)))
        self._pair_products: Array | None = None  # of the sum so far, which may span tiles
        self.loads: list[Task] = []
        self.reads: list[Access] = []

    def load(
        self, kernel: Kernel, tile: Tile, source: View, inputs: list[Task]
    ) -> runs.ConstantPlaces:
        """`source` is the tile's input as it lies on chip, after the loads `inputs`."""
        config, walk = self._config, walks.choose_walk(kernel, tile, self._config)
        self.loads, self.reads = [], []
        records = walks.tile_records(walk, kernel, tile)
        weights, paired = None, False
        if kernel.weights is not None:
            weights, paired = self._weights(kernel, tile, walk, source, records)
        if self._pair_products is not None and runs.ends_sum(kernel, tile):
            records = records.with_fields(bias=records.bias - self._pair_products)
            self._pair_products = None

        if kernel.table is not None:
            table = packing.pack_table(kernel.table, config)
            self._load(Buffer.TABLES, _Piece(table, len(table)))
        first_record = self._load(Buffer.RECORDS, self._records(records)) // RECORD_BYTES
        self.loads += inputs
        address = 0
        if kernel.loaded is not None:
            address = self._load_computed(kernel, kernel.loaded, tile)
        elif weights is not None:
            address = self._load(Buffer.WEIGHTS, weights)
        shared = len(records) == len(kernel.records) == 1
        return runs.ConstantPlaces(first_record, shared, address // config.macs, paired, self.reads)

    def _records(self, records: Records) -> _Piece:
        """One for all channels is repeated across a row of the buffer."""
        config = self._config
        rows = packing.pack_records(
            **vars(records.repeated(aligned(len(records), config.depthwise_lanes)))
        )
        short = compression.short_records(rows) if config.packed_constants else None
        return _Piece(short or rows.tobytes(), rows.size, packed=short is not None)

    def _weights(
        self, kernel: Kernel, tile: Tile, walk: walks.Walk, source: View, records: Records
    ) -> tuple[_Piece, bool]:
        """Also whether they are paired."""
        config, weights = self._config, walks.tile_weights(walk, kernel, tile)
        if kernel.mode != MacMode.DOT:
            content = packing.pack_lane_weights(weights, config)
            words = len(content) // (config.depthwise_lanes * (walk.history + 1))
            return _Piece(content, words * config.macs, words, config.macs), False
        channels, rows, columns, _ = weights.shape
        weights = weights.reshape(
            channels, rows * (1 if reads_spans(kernel, source) else columns), -1
        )
        if not config.paired_products or weights.shape[2] <= config.columns:
            content = packing.pack_dot_weights(weights, config)
            return _Piece(content, len(content)), False

        zeros = walks.zero_weights(records, weights)
        *halves, products = packing.pair_weights(weights, zeros, config.columns)
        first, second = (packing.pack_dot_weights(half, config) for half in halves)
        self._pair_products = products + (0 if self._pair_products is None else self._pair_products)
        if config.packed_constants:
            planes = compression.bit_planes(first, second)
            if len(planes) < 2 * len(first):
                return _Piece(planes, len(first), packed=True), True
        return _Piece(first + second, len(first), 2, config.weight_bytes // 2), True

    def _load(self, buffer: Buffer, piece: _Piece) -> int:
        offset, length = self._constants.add(piece.content), len(piece.content) // piece.rows
        key = (offset, piece.rows, piece.size, piece.packed)
        address, present = self._claim(buffer, piece.size, key)
        if not present:
            shape = piece.rows, piece.row_stride, piece.packed
            load = load_constant(buffer, offset, length, address, self._config, *shape)
            if piece.packed or piece.row_stride > self._config.macs:
                load = replace(load, writes=(self.reads[-1],))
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

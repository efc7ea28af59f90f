"""From placed kernels to the commands of each tile, and the schedule."""

from dataclasses import replace

import numpy as np

from zeropoint.compiler import packing, runs
from zeropoint.compiler.kernel import Kernel, View
from zeropoint.compiler.placement import Constants, MemoryPlan
from zeropoint.compiler.steps import Access, Command, Fields, Step
from zeropoint.compiler.tiling import Tile, Tiler, reads_spans, tiles
from zeropoint.compiler.transfers import Ring, copy_view, load_constant
from zeropoint.isa.commands import RECORD_BYTES, Buffer, Opcode, aligned, buffer_bytes
from zeropoint.isa.config import Config
from zeropoint.isa.modes import MacMode
from zeropoint.model.layers import STAGES
from zeropoint.model.schedule import Nest, Schedule
from zeropoint.model.tensor import require

TILE_LIMIT = 500_000


class Generator:
    """Takes kernels in running order. It remembers what the buffers hold, to load nothing twice."""

    def __init__(self, plan: MemoryPlan, constants: Constants, config: Config) -> None:
        self._plan, self._constants, self._config = plan, constants, config
        self._rings = {
            buffer: Ring(range(buffer_bytes(config, buffer)))
            for buffer in (Buffer.WEIGHTS, Buffer.RECORDS, Buffer.TABLES)
        }
        self._nests: dict[str, list[Nest]] = {stage: [] for stage in STAGES}
        self.steps: list[Step] = []

    @property
    def schedule(self) -> Schedule:
        stages = {stage: tuple(nests) for stage, nests in self._nests.items()}
        return Schedule(self._config.requant_lanes, stages)

    def add(self, kernel: Kernel, staging: range) -> None:
        views = (*kernel.sources, kernel.target)
        staged = tuple(self._plan.places[view.tensor].region is not None for view in views)
        tiler = Tiler(kernel, self._config, staged, len(staging))
        size = tiler.choose()
        require(
            len(self.steps) + tiler.count(size) <= TILE_LIMIT,
            f"the model would need more than {TILE_LIMIT:,} tiles in this config",
        )
        # Room for up to three tiles of each operand lets the DMA work beside the array.
        footprints = tiler.footprints(size)
        copies = min(3, len(staging) // max(1, sum(footprints)))
        rings, start = [], staging.start
        for footprint in footprints:
            rings.append(Ring(range(start, start + copies * footprint)))
            start += copies * footprint
        for tile in tiles(kernel, size):
            self._add_tile(kernel, tile, rings)

    def _add_tile(self, kernel: Kernel, tile: Tile, rings: list[Ring]) -> None:
        config, final = self._config, runs.ends_sum(kernel, tile)
        loads: list[Command] = []
        stores: list[Command] = []
        reads: list[Access] = []

        def load(buffer: Buffer, piece: bytes, rows: int = 1, row_stride: int = 0) -> int:
            offset, size = self._constants.add(piece), rows * row_stride or len(piece)
            room = buffer_bytes(config, buffer) if buffer == Buffer.TABLES else size
            address, present = self._rings[buffer].claim(room, (offset, rows, size))
            if not present:
                length = len(piece) // rows
                loads.append(
                    load_constant(buffer, offset, length, address, config, rows, row_stride)
                )
            reads.append((buffer, range(address, address + size)))
            return address

        if kernel.table is not None:
            load(Buffer.TABLES, packing.pack_table(kernel.table, config))
        first_record = load(Buffer.RECORDS, self._records(kernel, tile)) // RECORD_BYTES
        sources = [
            self._on_chip(runs.source_box(kernel, source, tile), ring, Opcode.LOAD, loads)
            for source, ring in zip(kernel.sources, rings, strict=False)
        ]
        first_word = 0
        if kernel.weights is not None:
            weights = kernel.weights[tuple(slice(loop.start, loop.stop) for loop in tile[2:])]
            if kernel.mode == MacMode.DOT:
                taps = len(tile.kernel_y) * (
                    1 if reads_spans(kernel, sources[0]) else len(tile.kernel_x)
                )
                piece = packing.pack_dot_weights(weights.reshape(len(weights), taps, -1), config)
                first_word = load(Buffer.WEIGHTS, piece) // config.macs
            else:
                piece = packing.pack_lane_weights(weights.reshape(len(weights), -1), config)
                words = len(piece) // config.depthwise_lanes
                first_word = load(Buffer.WEIGHTS, piece, words, config.macs) // config.macs
        if kernel.loaded is not None:
            first_word = (
                self._load_written(kernel, kernel.loaded, tile, loads, reads) // config.macs
            )

        box = runs.target_box(kernel, tile)
        target = self._on_chip(box, rings[-1], Opcode.STORE, stores) if final else box
        buffers: Fields = {"first_record": first_record, "first_weight_word": first_word}
        run = runs.run_command(kernel, tile, sources, target, buffers, reads, config)
        self.steps.append(Step(loads, run, stores))
        if final:
            results = kernel.results.crop(tile.y, tile.x, tile.channels)
            for stage, nests in self._nests.items():
                shown = box if stage == "pool" else results
                nests += runs.beat_nests(kernel, shown, stage in kernel.observed, config)

    def _load_written(
        self, kernel: Kernel, words: View, tile: Tile, loads: list[Command], reads: list[Access]
    ) -> int:
        """Load a tile's weights or table from where earlier kernels put them. Gives the address."""
        config, place = self._config, self._plan.places[words.tensor]
        assert place.region is not None
        buffer = Buffer.WEIGHTS if kernel.loads_weights else Buffer.TABLES
        box = runs.weight_box(kernel, words, tile, config) if kernel.loads_weights else words
        box = replace(box, offset=box.offset + place.address)
        room = box.size if kernel.loads_weights else buffer_bytes(config, buffer)
        address, present = self._rings[buffer].claim(room, box)
        if not present:
            loads.append(copy_view(Opcode.LOAD, place.region, box, address, config, buffer))
        reads.append((buffer, range(address, address + box.size)))
        return address

    def _records(self, kernel: Kernel, tile: Tile) -> bytes:
        """Whole rows of the buffer. A record for all channels is repeated across one row."""
        lanes = self._config.depthwise_lanes
        if len(kernel.records) == 1:
            return kernel.records.tobytes() * lanes
        own = kernel.records[tile.channels.start : tile.channels.stop]
        return np.resize(own, (aligned(len(own), lanes), RECORD_BYTES)).tobytes()

    def _on_chip(self, box: View, ring: Ring, opcode: Opcode, copies: list[Command]) -> View:
        """Where a box is in the activation memory. For an external one, that adds a copy."""
        place = self._plan.places[box.tensor]
        box = replace(box, offset=box.offset + place.address)
        if place.region is None:
            return box
        address, present = ring.claim(box.size, box if opcode == Opcode.LOAD else None)
        if box.size and not present:
            copies.append(copy_view(opcode, place.region, box, address, self._config))
        return replace(View.packed(box.tensor, box.rows, box.columns, box.channels), offset=address)

"""Random commands that no compiler would write, and what each must do, in NumPy."""

from contextlib import contextmanager
from dataclasses import astuple, dataclass, field

import numpy as np

from zeropoint.compiler.emit.compression import bit_planes, short_records
from zeropoint.compiler.emit.packing import pack_records
from zeropoint.compiler.ir.records import Scaling
from zeropoint.compiler.numerics.scaling import hardware_codes
from zeropoint.golden.rounding import wrap_int32
from zeropoint.isa.commands import (
    ADD_ENTRY_BITS,
    ADD_FRACTION_BITS,
    COMMAND_BYTES,
    NO_WAITS,
    OFFSET_BITS,
    RECORD_BYTES,
    Buffer,
    End,
    Load,
    Opcode,
    Region,
    ResultType,
    Run,
    Store,
    Waits,
    WeightSource,
    buffer_bytes,
    entries_address,
)
from zeropoint.isa.config import SHORT_SUM_BITS
from zeropoint.isa.encoding import encode_command, encode_header, least_version
from zeropoint.isa.modes import MacMode, Rounding
from zeropoint.model.layers import STAGES

END = encode_command(End())
KINDS = {Opcode.LOAD: Load, Opcode.STORE: Store}
HALF = 1 << OFFSET_BITS - 1


def copy(opcode, region, offset, length, waits=None, **fields):
    own = {"region": region, "offset": offset, "last_byte": length - 1}
    return encode_command(KINDS[opcode](**own | fields), Waits(**waits or {}))


def any_size(random, bits, shape=None):
    """Signed numbers of up to `bits` bits, with each length as likely as the others."""
    return random.integers(-(1 << bits - 1), 1 << bits - 1, shape) >> random.integers(
        0, bits, shape
    )


def requantized(accumulators, scaling, zero_points):
    """Before saturation. Each element may have its own rounding."""
    codes = 0
    for rounding in Rounding:
        alike = Scaling(scaling.multipliers, scaling.shifts, np.array([rounding.value]))
        own = hardware_codes(accumulators, alike, zero_points)
        codes = np.where(scaling.roundings == rounding.value, own, codes)
    return codes


def near_ties(random, zero_points, more_bits=0):
    """Accumulators and constants whose products lie within a few float32 steps of a tie.

    Some accumulators are powers of two, which alone can give a long product that is exactly on a
    tie. Some then move to the very edge between two codes, where their own rounding decides.
    """
    shape = zero_points.shape
    powers = random.choice([-1, 1], shape) << random.integers(0, 31, shape)
    kind = random.integers(3, size=shape)
    accumulators = np.where(kind == 0, powers, any_size(random, 32, shape))
    whole = random.integers(0, 300 << more_bits, shape) >> random.integers(0, 9 + more_bits, shape)
    steps = random.integers(-6, 7, shape) * (random.random(shape) < 0.7)
    target = whole + 0.5 + steps * 2.0 ** random.integers(-32, more_bits - 14, shape)
    ratios = target / np.maximum(np.abs(accumulators), 1)
    shifts = np.clip(32 - np.frexp(ratios)[1] - random.choice([0, 0, 1, 8, 30], shape), 0, 63)
    multipliers = np.minimum(np.rint(ratios * 2.0**shifts), 2**32 - 1).astype(np.int64)
    roundings = random.integers(0, len(Rounding), shape)
    scaling = Scaling(multipliers, shifts.astype(np.int64), roundings)

    edge = np.clip(accumulators - 2048, -(2**31), 2**31 - 4097)
    code = requantized(edge, scaling, zero_points)
    for step in 2 ** np.arange(11, -1, -1):
        edge += step * (requantized(edge + step, scaling, zero_points) == code)
    moves = (kind == 1) & (np.abs(accumulators) > 2**20)
    return np.where(moves, edge + random.integers(2, size=shape), accumulators), scaling


def _number(codes, signed):
    return np.asarray(codes).astype(np.uint8).view(np.int8 if signed else np.uint8).astype(np.int64)


def _size(run):
    return 1 << run.get("result_type", ResultType.CODES).value


def _all_as_first(values):
    return np.full_like(values, values.flat[0])


def _wrapped(offsets):
    return (offsets + HALF) % (2 * HALF) - HALF


def _pooled(codes, run):
    """Of [group, y, x, lane]."""
    for axis, padded in ((1, run["pool_pad_below"]), (2, run["pool_pad_right"])):
        firsts = np.arange(0, codes.shape[axis] - (not padded), 2)
        seconds = np.minimum(firsts + 1, codes.shape[axis] - 1)
        codes = np.maximum(codes.take(firsts, axis), codes.take(seconds, axis))
    return codes


@dataclass
class Overlap:
    """The tiles that may be in the pipeline together."""

    runs: list = field(default_factory=list)
    written: list = field(default_factory=list)
    next_record: int = 0


@dataclass
class RandomRuns:
    """A program that fills the buffers at random, runs tiles, and stores all the activations."""

    config: object
    random: np.random.Generator
    commands: list = field(default_factory=list)
    input: bytearray = field(default_factory=bytearray)
    steps: int = 0
    version: int = 1

    def __post_init__(self):
        self._beats = {stage: [] for stage in STAGES}
        content = {b: self.random.bytes(buffer_bytes(self.config, b)) for b in Buffer}
        config = self.config
        start, lanes = entries_address(config), config.requant_lanes
        tables = np.frombuffer(bytearray(content[Buffer.TABLES]), np.uint8)
        self._channel_tables = tables[:start].reshape(-1, 256, lanes)
        words = tables[start:].view("<i4").reshape(-1, config.bus_bytes // 4)
        self._tables = words[:, [0] * max(config.rows, 2 * lanes)]  # [entry, copy]
        if config.residual_add:
            # Half of the terms are small, or nearly every sum would saturate.
            small = any_size(self.random, 19, words.shape) + (64 << ADD_FRACTION_BITS)
            words[:] = np.where(self.random.random((len(words), 1)) < 0.75, small, words)
            self._tables[:] = words[:, :1]
            self._tables[:, lanes : 2 * lanes] = words[:, 1:2]
            content[Buffer.TABLES] = tables.tobytes()
        self._overlapping = None
        for buffer, data in content.items():
            self._load(buffer, 0, data)
        self.activations = np.frombuffer(content[Buffer.ACTIVATIONS], np.uint8).copy()
        self._weights = np.frombuffer(content[Buffer.WEIGHTS], np.uint8)
        halves = self._weights.reshape(-1, self.config.weight_words, self.config.macs)
        self._weights = np.hstack(list(halves))

    @property
    def image(self):
        store = copy(Opcode.STORE, Region.OUTPUT, 0, len(self.activations))
        return b"".join([encode_header(self.config, self.version), *self.commands, store, END])

    @property
    def sizes(self):
        program = (len(self.commands) + 3) * COMMAND_BYTES
        return dict(zip(Region, (program, len(self.input), len(self.activations), 0), strict=True))

    def beats(self, stage):
        """[beat, lane], masked where a lane holds no channel."""
        return np.ma.concatenate(self._beats[stage])

    def load_weights(self, address, data):
        """One bus word, in the buffer's lower half."""
        word, first = divmod(address, self.config.macs)
        self._weights[word, first : first + len(data)] = list(data)
        self._load(Buffer.WEIGHTS, address, data)

    def load_packed_weights(self, first_word, weights):
        """`weights` is [word, code], with the second weights of the pairs after the first."""
        self._weights[first_word : first_word + len(weights)] = weights.view(np.uint8)
        halves = (half.tobytes() for half in np.split(weights, 2, 1))
        planes = bit_planes(*halves, self.config.bus_bytes)
        self._load(Buffer.WEIGHTS, first_word * self.config.macs, planes, packed=True)
        self.version = 2

    @contextmanager
    def back_to_back(self):
        """Tiles that are added within wait for no earlier one of them.

        Each has records of its own, which load first. None reads what another writes.
        """
        self._overlapping = Overlap()
        yield
        runs, self._overlapping = self._overlapping.runs, None
        self.commands.append(encode_command(runs[0]))
        self.commands += [encode_command(run, NO_WAITS) for run in runs[1:]]

    def _load(self, buffer, address, data, packed=False):
        place = {"buffer": buffer, "local_address": address, "packed": packed}
        self.commands.append(copy(Opcode.LOAD, Region.INPUT, len(self.input), len(data), **place))
        self.input += data

    def add_run(self, carries=False, aims=None, packs_records=False, **given):
        """One tile, with random fields but for those `given`. It never reads what it writes.

        If it `carries`, it is a single sum that a RUN before it begins. `aims` are each channel's
        first accumulator, multiplier, shift, rounding and zero point, in place of near-ties.
        If it `packs_records`, its channels differ only in their biases.
        """
        if carries:
            mode = (MacMode.DOT, MacMode.LANES)[self.random.integers(2)]
            given |= {"mode": mode, "weight_source": WeightSource.BUFFER, "last_x": 0, "last_y": 0}
            given["last_channel"] = self.random.integers(self.config.rows)
            given |= {"history": 0, "transposed": 0}
        if overlap := self._overlapping:
            given["first_record"] = overlap.next_record
            overlap.next_record += 3 * self.config.depthwise_lanes
        for _ in range(1000):
            run = self._random_run(given)
            codes, read = self._windows(run)
            targets, real = self._targets(run)
            written = self._bytes(run, targets[np.broadcast_to(real, targets.shape)])
            residuals = (targets + run["residual_distance"]) % len(self.activations)
            if run["adds"]:
                read = np.append(read, residuals[np.broadcast_to(real, targets.shape)])
            if not np.isin(
                read, np.concatenate([written, *(overlap.written if overlap else [])])
            ).any():
                break
        else:
            raise AssertionError(f"no tile with {given} leaves its own input alone")
        zero_points = self.random.integers(0, 256, (len(real), real.shape[-1]))
        if run["shared_records"]:
            zero_points = zero_points[:1]
        if packs_records:
            zero_points = _all_as_first(zero_points)
        sums, runs = self._sums(run, codes, zero_points), [run]
        if carries:
            before = self._random_run(given) | {"first_record": run["first_record"]}
            sums = sums + self._sums(before, self._windows(before)[0], zero_points)
            runs.insert(0, before | {"keep_accumulators": 1})
        results = self._finish(
            run, sums, zero_points, real, aims, packs_records, self.activations[residuals]
        )
        real = np.broadcast_to(real, targets.shape)
        self.activations[written] = results[real].astype(f"<i{_size(run)}").view(np.uint8)
        self.version = max(self.version, least_version([Run(**run)]))
        if overlap:
            overlap.runs += [Run(**fields) for fields in runs]
            overlap.written.append(written)
        else:
            self.commands += [encode_command(Run(**fields)) for fields in runs]

    def _width(self, run):
        wide = run["mode"] in (MacMode.LANES, MacMode.MAXIMUM)
        return self.config.depthwise_lanes if wide else self.config.rows

    def _random_run(self, given):
        random, config = self.random, self.config
        flags = ("input_signed", "weights_signed", "output_signed", "pool_pad_right")
        run = {name: random.integers(2) for name in (*flags, "pool_pad_below")}
        run |= {name: random.random() < 0.25 for name in ("pool", "shared_records")}
        run |= {f"last_{n}": random.integers(5) for n in ("y", "x")}
        run |= {f"last_kernel_{n}": random.integers(3) for n in ("y", "x")}
        run |= {name: random.integers(256) for name in ("input_zero_point", "fill")}
        for name in ("input_address", "output_address", "output_y_stride", "output_x_stride"):
            run[name] = random.integers(2 * HALF)
        run["mode"] = given.get("mode", list(MacMode)[random.integers(4)])
        dot = run["mode"] == MacMode.DOT
        run["weight_source"] = list(WeightSource)[0 if dot else random.integers(3)]
        run["last_span_byte"] = random.integers(3 * config.span_bytes) if dot else 0
        run["last_channel"] = random.integers(3 * self._width(run))
        run["first_weight_word"] = random.integers(config.weight_words)
        run |= given
        if run["weight_source"] == WeightSource.WINDOW:
            run |= {"last_kernel_y": 0, "last_kernel_x": 1}
        run = self._random_options(run) | run
        width = self._width(run)
        groups = 1 if run["shared_records"] else run["last_channel"] // width + 1
        run["first_record"] = width * random.integers(config.channel_records // width - groups + 1)

        for axis, loops in (("row", ("y", "kernel_y")), ("column", ("group", "x", "kernel_x"))):
            bits = random.choice([4, 5, 8, 12, 16, 19, OFFSET_BITS])
            run |= {f"{n}_stride": random.integers(-(1 << bits - 3), 1 << bits - 1) for n in loops}
            run[f"{axis}_start"] = any_size(random, bits)
            run[f"{axis}_limit"] = random.integers(min(8 << bits, HALF))
        return run | given

    def _random_options(self, run):
        """Drawn only for a config that has them. A history needs windows of at least 2 beats."""
        options = {"paired": 0, "history": 0, "transposed": 0}
        if self.config.paired_products and run["mode"] == MacMode.DOT:
            options["paired"] = self.random.integers(2)
        slides = run["mode"] == MacMode.LANES and run["weight_source"] == WeightSource.BUFFER
        if self.config.depthwise_taps > 1 and slides and not run["pool"]:
            options["transposed"] = self.random.integers(2)
            if run["last_kernel_x"] or run["last_kernel_y"]:
                most = min(self.config.depthwise_taps - 1, run["last_x"])
                options["history"] = self.random.integers(most + 1)
        config, random = self.config, self.random
        options |= {"two_cycles": 0, "adds": 0, "maps": 0, "residual_distance": 0}
        if config.has_two_cycles:
            options["two_cycles"] = random.random() < 0.7
        if config.residual_add and _size(run) == 1:
            can_add = run["mode"] != MacMode.LOOKUP and not run["pool"]
            options |= {"adds": can_add * random.integers(2), "add_table": random.integers(2)}
            options["residual_distance"] = random.integers(1 << 20)
        if config.channel_tables and _size(run) == 1:
            options |= {"maps": random.integers(2), "shared_slot": random.integers(2)}
            options["first_slot"] = random.integers(256)
        return options

    def _windows(self, run):
        """The codes as [group, y, x, step, lane], and the addresses that they came from."""
        config = self.config
        dot = run["mode"] == MacMode.DOT
        lasts = [run["last_channel"] // self._width(run)]
        lasts += [run[f"last_{n}"] for n in ("y", "x", "kernel_y", "kernel_x")]
        span = config.columns << run["paired"]
        lasts += [run["last_span_byte"] // span, (span if dot else self._width(run)) - 1]
        group, y, x, kernel_y, kernel_x, chunk, lane = np.ix_(*(range(n + 1) for n in lasts))
        y, x = (x, y) if run["transposed"] else (y, x)
        row = _wrapped(run["row_start"] + y * run["y_stride"] + kernel_y * run["kernel_y_stride"])
        column = run["column_start"] + group * run["group_stride"] + x * run["x_stride"]
        column = lane + _wrapped(column + kernel_x * run["kernel_x_stride"] + chunk * span)
        inside = (row >= 0) & (row < run["row_limit"]) & (column >= 0)
        inside = inside & (column < run["column_limit"])
        if dot:
            inside &= chunk * span + lane <= run["last_span_byte"]
        addresses = (run["input_address"] + row + column) % config.activation_bytes
        codes = np.where(inside, self.activations[addresses], run["fill"])
        return codes.reshape(*codes.shape[:3], -1, codes.shape[-1]), addresses[inside]

    def _targets(self, run):
        """Each result's address as [group, y, x, lane], and which lanes hold a channel."""
        width = self._width(run)
        pixels = np.zeros((1, run["last_y"] + 1, run["last_x"] + 1 - run["history"], 1))
        shape = (_pooled(pixels, run) if run["pool"] else pixels).shape[1:3]
        group, y, x, lane = np.ix_(*map(range, (run["last_channel"] // width + 1, *shape, width)))
        channel = group * width + lane
        offsets = channel + y * run["output_y_stride"] + x * run["output_x_stride"]
        addresses = (run["output_address"] + offsets) % self.config.activation_bytes
        return addresses, channel <= run["last_channel"]

    def _bytes(self, run, results):
        """The addresses of the bytes of these results, in order."""
        addresses = results[:, None] * _size(run) + np.arange(_size(run))
        return addresses.ravel() % self.config.activation_bytes

    def _sums(self, run, codes, zero_points):
        groups, _, _, steps, _ = codes.shape
        self.steps += codes[..., 0].size
        if run["weight_source"] == WeightSource.WINDOW:
            first_beat, codes = codes[..., :1, :], codes[..., 1:, :]
        if run["mode"] == MacMode.LOOKUP:
            table = np.arange(codes.shape[3])[:, None] > 0
            return self._tables[codes + 256 * table, np.arange(codes.shape[4])].sum(3, np.int64)
        x = _number(codes, run["input_signed"])
        x -= _number(run["input_zero_point"], run["input_signed"])
        words = run["first_weight_word"] + np.arange(groups * steps).reshape(groups, 1, 1, steps)
        w = self._weights[words % len(self._weights)]
        zw = _number(zero_points, run["weights_signed"])[:, None, None, None]
        if run["mode"] == MacMode.DOT:
            w = _number(w, run["weights_signed"]).reshape(*words.shape, -1, self.config.rows)
            w = w[..., : x.shape[-1], :] - zw[..., None, :]
            pairs = np.multiply(*np.split(w, 2, 4)).sum((3, 4)) if run["paired"] else 0
            return (x[..., None] * w).sum((3, 4)) + pairs
        if history := run["history"]:
            taps = _number(w, run["weights_signed"]).reshape(*words.shape, -1, x.shape[-1])
            earlier = (x[:, :, history - age : x.shape[2] - age] for age in range(history + 1))
            return sum((own * (taps[..., age, :] - zw)).sum(3) for age, own in enumerate(earlier))
        w = w[..., : x.shape[-1]] if run["weight_source"] == WeightSource.BUFFER else [1]
        if run["weight_source"] == WeightSource.WINDOW:
            w = first_beat
        w = _number(w, run["weights_signed"]) - zw
        return x.max(3) * w[..., -1, :] if run["mode"] == MacMode.MAXIMUM else (x * w).sum(3)

    def _added(self, run, codes, residuals):
        """Steps from the lowest code."""
        entries, spare = self._tables[256 * run["add_table"] :], 32 - ADD_ENTRY_BITS
        first = entries[codes % 256, 0] << spare >> spare
        second = entries[residuals, self.config.requant_lanes] << spare >> spare
        return np.clip(first + second >> ADD_FRACTION_BITS, 0, 255)

    def _mapped(self, run, codes):
        groups, _, _, width = codes.shape
        slots, lanes = np.divmod(np.arange(groups * width), self.config.requant_lanes)
        slots = (run["first_slot"] + slots * (not run["shared_slot"])) % self.config.table_slots
        slots, lanes = (own.reshape(groups, 1, 1, width) for own in (slots, lanes))
        return self._channel_tables[slots, codes % 256, lanes]

    def _finish(self, run, sums, weight_zero_points, real, aims, packed, residuals):
        """Load records that put each channel's first pixel near a tie. Returns the results."""
        random, signed, shape = self.random, run["output_signed"], weight_zero_points.shape
        lowest = -128 if signed else 0
        by_channel = (shape[0], 1, 1, shape[1])
        if aims is None:
            zero_points = lowest + 128 + any_size(random, 8, by_channel)
            aims, scaling = near_ties(random, zero_points, 8 * (_size(run) == 2))
        else:
            aims, *constants, zero_points = (np.reshape(column, by_channel) for column in aims)
            scaling = Scaling(*constants)
        bounds = np.sort(np.clip(random.integers(-256, 512, (2, *aims.shape)), 0, 255), 0)
        clamps = random.random(aims.shape) < 0.3
        lower, upper = lowest + bounds[0] * clamps, lowest + np.where(clamps, bounds[1], 255)
        if packed:
            aims = _all_as_first(aims) // 9 * random.integers(-8, 9, aims.shape)
            scaling = Scaling(*map(_all_as_first, astuple(scaling)))
            zero_points, lower, upper = map(_all_as_first, (zero_points, lower, upper))
            self.version = 2
        biases = wrap_int32(aims - sums[: shape[0], :1, :1])
        fields = {"bias": biases, "multiplier": scaling.multipliers, "shift": scaling.shifts}
        fields |= {"rounding": scaling.roundings, "zero_point": zero_points, "lower": lower}
        fields |= {"upper": upper, "weight_zero_point": weight_zero_points}
        records = pack_records(**{name: values.ravel() for name, values in fields.items()})
        data = short_records(records) if packed else records.tobytes()
        self._load(Buffer.RECORDS, run["first_record"] * RECORD_BYTES, data, packed)

        accumulators = wrap_int32(sums + biases).astype(np.int64)
        most = (
            2**31 if run["two_cycles"] or not self.config.has_two_cycles else 2**SHORT_SUM_BITS - 1
        )
        unsaturated = requantized(np.clip(accumulators, -most, most), scaling, zero_points)
        codes = np.clip(unsaturated, lowest, lowest + 255)
        added = lowest + self._added(run, codes, residuals) if run["adds"] else codes
        clamped = np.clip(added, lower, upper)
        results = _number(self._mapped(run, clamped), signed) if run["maps"] else clamped
        results = _pooled(results, run) if run["pool"] else results
        lanes = self.config.requant_lanes
        for stage, values in zip(STAGES, (accumulators, codes, clamped, results), strict=True):
            unused = ~np.broadcast_to(real, values.shape).reshape(-1, lanes)
            beats = np.ma.array(values.reshape(-1, lanes), mask=unused)
            self._beats[stage].append(beats[~unused[:, 0]])
        return {1: results, 2: np.clip(unsaturated, -(2**15), 2**15 - 1), 4: accumulators}[
            _size(run)
        ]

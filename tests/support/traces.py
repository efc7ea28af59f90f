"""A stream written as each kind of trace has it, and a network to plant mistakes in."""

import io
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from vcd import VCDWriter

from support import graphs
from support.graphs import random_codes
from zeropoint.model.operators import RELU


@dataclass(frozen=True)
class Sample:
    """One cycle. `data` is a word's bits, or None for X."""

    valid: int
    ready: int
    data: int | None


def words_of(tensor, lanes=1):
    values = np.ravel(tensor).astype(tensor.dtype.newbyteorder("<")).tobytes()
    size = lanes * tensor.itemsize
    return [int.from_bytes(values[at : at + size], "little") for at in range(0, len(values), size)]


def stream(words, stalls=0.3, seed=0):
    """With idle cycles that carry junk, and stalled ones that hold their word."""
    random, samples = np.random.default_rng(seed), []
    for word in words:
        while random.random() < stalls:
            samples.append(Sample(0, int(random.integers(2)), int(random.integers(256))))
        while random.random() < stalls:
            samples.append(Sample(1, 0, word))
        samples.append(Sample(1, 1, word))
    return [*samples, Sample(0, 1, 0), Sample(0, 1, 0)]


def beat_cycles(samples):
    return [cycle for cycle, sample in enumerate(samples) if sample.valid and sample.ready]


def changed(samples, cycle, **fields):
    return [replace(s, **fields) if at == cycle else s for at, s in enumerate(samples)]


def _hex(sample, width):
    return "x" * (width // 4) if sample.data is None else f"{sample.data:0{width // 4}x}"


def _signed(sample, width):
    return "x" if sample.data is None else sample.data - (sample.data >> width - 1 << width)


def _bits(sample, width):
    return "X" * width if sample.data is None else f"{sample.data:0{width}b}"


def vcd(samples, width=8, clocked=True, split=False):
    """Values change at the clock's edge, as a register's do. Cycle n rises at 10 n + 5 ns."""
    text = io.StringIO()
    with VCDWriter(text, timescale="1 ns", date="today") as writer:

        def wire(name, size=1):
            return writer.register_var("tb.dut", name, "wire", size=size)

        valid, ready = wire("out_valid"), wire("out_ready")
        bits = [wire(f"out_data [{n}]") for n in reversed(range(width))] if split else []
        data, clock = None if split else wire("out_data", width), wire("clk") if clocked else None
        for cycle, sample in enumerate(samples):
            start = max(0, 10 * cycle - 5) if clocked else 10 * cycle
            digits = _bits(sample, width).lower()
            values = zip(bits, digits, strict=True) if split else [(data, digits)]
            for signal, value in [(valid, sample.valid), (ready, sample.ready), *values]:
                writer.change(signal, start, value)
            if clocked:
                writer.change(clock, 10 * cycle, 0)
                writer.change(clock, 10 * cycle + 5, 1)
    return text.getvalue()


def ila(samples, width=8, radix_row=True):
    probes = f"top/u/out_data[{width - 1}:0],top/u/out_valid,top/u/out_ready"
    rows = [f"Sample in Buffer,Sample in Window,TRIGGER,{probes}"]
    rows += ["Radix - UNSIGNED,UNSIGNED,UNSIGNED,HEX,HEX,HEX"] * radix_row
    rows += [
        f"{n},{n},{int(n == 3)},{_hex(s, width)},{s.valid},{s.ready}" for n, s in enumerate(samples)
    ]
    return "\n".join(rows) + "\n"


def signaltap(samples, width=8):
    bus = f"top:u|out_data[{width - 1}..0]"
    bits = ", ".join(f"top:u|out_data[{n}]" for n in reversed(range(width)))
    rows = ["Signal Legend:", "Groups:", f"{bus} =, {bits}, hex", "", "Data:"]
    rows += [f"time unit: ns, top:u|out_valid, top:u|out_ready, {bus}, {bits},"]
    rows += [f"-1, X, X, {'X' * (width // 4)}, {', '.join('X' * width)},"]
    rows += [
        f"{n}, {s.valid}, {s.ready}, {_hex(s, width).upper()}, {', '.join(_bits(s, width))},"
        for n, s in enumerate(samples)
    ]
    return "\n".join(rows) + "\n"


def table(samples, width=8):
    rows = [f"{n},{s.valid},{s.ready},{_signed(s, width)}" for n, s in enumerate(samples)]
    return "\n".join(["cycle,valid,ready,data", *rows]) + "\n"


def display(samples, width=8):
    rows = [
        f"cycle={n:5} valid={s.valid} ready={s.ready} data=0x{_hex(s, width)}"
        for n, s in enumerate(samples)
    ]
    return "\n".join(["VCD info: dumpfile opened", *rows, "tb.v:40: $finish called"]) + "\n"


def _beats(samples):
    return [samples[cycle] for cycle in beat_cycles(samples)]


def writememh(samples, width=8):
    rows = ["/* the results,", "   one word to a line */", "@0"]
    for address, sample in enumerate(_beats(samples)):
        rows += [f"// 0x{address:08x}"] * (address % 16 == 0)
        digits = _hex(sample, width)
        rows.append(f"{digits[0]}_{digits[1:]}" if address % 5 == 0 else digits)
    return "\n".join(rows) + "\n"


def modelsim(samples, width=8):
    words = [_hex(sample, width) for sample in _beats(samples)]
    rows = ["// memory data file (do not edit the following line - required for mem load use)"]
    rows += ["// instance=/tb/out", "// format=mti addressradix=d dataradix=h version=1.0"]
    rows += [f"{at:3}: {' '.join(words[at : at + 12])}" for at in range(0, len(words), 12)]
    return "\n".join(rows) + "\n"


def bare(samples, width=8):
    return "".join(f"{_signed(sample, width):>4}\n" for sample in _beats(samples))


def save(name, text):
    Path(name).write_text(text)
    return name


def two_layers(dtype=np.int8):
    """Where every mistake shows: zero points inside the range, a scale a channel, saturation."""
    middle, random = 128 * (dtype == np.uint8), np.random.default_rng(3)
    source = graphs.tensor((1, 8, 8, 4), 0.05, middle - 20, dtype)
    weights = graphs.constant(random_codes((8, 3, 3, 4), seed=1), np.linspace(0.02, 0.05, 8))
    bias = graphs.constant(random.integers(-999, 999, 8), None, dtype=np.int32)
    conv = graphs.conv(source, weights, 0.7, middle - 30, same=True, bias=bias, activation=RELU)
    pool = graphs.pool(conv.output)
    dense = graphs.dense(
        pool.output, graphs.constant(random_codes((12, 128), seed=2), 0.01), 9, middle
    )
    return graphs.program_of(graphs.chain(conv, pool, dense)), random_codes(source.shape, dtype)


def _litescope(samples, width):
    """Its names and widths, and its rows: each sample twice, beside a made-up clock."""
    widths = {"out_valid": 1, "out_ready": 1, "out_data": width, "scope_clk": 1, "scope_trig": 1}
    rows = [
        (s.valid, s.ready, _bits(s, width).lower(), clock, 1) for s in samples for clock in (1, 0)
    ]
    return widths, rows


def litescope_csv(samples, width=8):
    widths, rows = _litescope(samples, width)
    lines = [",".join(map(str, own)) + "," for own in (widths, widths.values())]
    return "".join(f"{line}\n" for line in [*lines, *(", ".join(map(str, r)) + ", " for r in rows)])


def litescope_vcd(samples, width=8):
    widths, rows = _litescope(samples, width)
    lines = ["$date today $end", "$timescale 10000ps $end", "$scope dumped_signals $end"]
    lines += [f"$var wire {size} {name[-3:]} {name} $end" for name, size in widths.items()]
    lines += ["$unscope  $end", "$enddefinitions  $end"]
    for tick, row in enumerate(rows):
        lines += [f"#{tick}", *(f"b{v} {name[-3:]}" for name, v in zip(widths, row, strict=True))]
    return "".join(f"{line}\n" for line in lines)

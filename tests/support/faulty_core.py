"""A core with every known mistake planted in its RTL, so that one build serves them all.

The upper bits of INTERRUPT_ENABLE switch one on. Run as a program, with the changed copy of the
hardware first on the path, this simulates the jobs in a folder.
"""

import os
import pickle
import shutil
import subprocess
import sys
from pathlib import Path

import zeropoint.hw
from zeropoint.isa import registers
from zeropoint.sim.device import open_device
from zeropoint.sim.simulate import simulate

FAULTS = [
    *("none", "zero_point", "padding", "unsigned_input", "one_rounding", "truncation", "wrapping"),
    *("one_scale", "relu_against_0", "unsigned_relu", "late_value", "late_data", "dropped"),
    *("doubled", "reversed", "noise", "unsigned_codes"),
]
_SWITCH = f'''
from amaranth import Cat, Mux, Signal

FAULT = Signal(8)


def on(name):
    return FAULT == {FAULTS}.index(name)


def disturbed(m, valid, codes):
    """A stage's valid and codes, with the mistakes of order."""
    codes, count = Cat(codes), Signal(16)
    before, last_beat, again = Signal.like(codes), Signal.like(codes), Signal()
    m.d.sync += [before.eq(codes), again.eq(valid & (count == 41) & on("doubled"))]
    with m.If(valid):
        m.d.sync += [count.eq(count + 1), last_beat.eq(codes)]
    for fault, other in (
        (on("late_value"), Cat(last_beat[-8:], codes[:-8])),
        (on("late_data") | again, before),
        (on("reversed"), Cat(codes.word_select(n, 8) for n in reversed(range(len(codes) // 8)))),
        (on("noise") & (count[:4] == 11), codes ^ (count * 0x9E3779B9)[3:11]),
    ):
        codes = Mux(fault, other, codes)
    valid = valid & ~(on("dropped") & (count == 41)) | again
    return valid, [codes.word_select(n, 8) for n in range(len(codes) // 8)]
'''
_EDITS = {
    "core/top.py": {
        "file.busy.eq(": "FAULT.eq(file.port(registers.INTERRUPT_ENABLE)[8:]), file.busy.eq(",
    },
    "core/window_reader.py": {"run.fill)": "Mux(on('padding'), 0, run.fill))"},
    "blocks/mac.py": {
        "(window.zero_point, window.signed)": (
            "(Mux(on('zero_point'), 0, window.zero_point), window.signed & ~on('unsigned_input'))"
        ),
        "(window.codes, window.signed)": (
            "(window.codes, window.signed & ~on('unsigned_input') & ~on('unsigned_codes'))"
        ),
    },
    "blocks/requant.py": {
        "& s.shift[5],": "& s.shift[5] & ~on('one_rounding'),",
        "code=s.floor + up": "code=s.floor + (up & ~on('truncation'))",
        "Mux(fits & ~s.overflow,": "Mux(fits & ~s.overflow | on('wrapping'),",
        "{name: scaling[name] for": (
            "{name: SCALING(Mux(on('one_scale'), beat.scalings[0], scaling))[name] for"
        ),
    },
    "blocks/relu.py": {
        "signed=beat.signed,": "signed=beat.signed & ~on('unsigned_relu'),",
        "zip(beat.codes, beat.lower,": (
            "zip(beat.codes, [Mux(on('relu_against_0'), 0, own) for own in beat.lower],"
        ),
        "        m.d.comb += [\n": (
            "        s.name(**dict(zip(('valid', 'codes'), disturbed(m, s.valid, s.codes))))\n"
            "        m.d.comb += [\n"
        ),
    },
}


def simulate_with_faults(folder, jobs):
    """`jobs` give a fault, a program, inputs and timing for each trace's name.

    Returns the beats of each first inference, as the harness took them from the ports.
    """
    hardware = folder / "zeropoint" / "hw"
    shutil.copytree(Path(zeropoint.hw.__file__).parent, hardware)
    (hardware / "planted.py").write_text(_SWITCH)
    for file, edits in _EDITS.items():
        text = (hardware / file).read_text()
        for right, wrong in edits.items():
            assert text.count(right) == 1, f"{file} has changed: plant the fault at {right!r} anew"
            text = text.replace(right, wrong)
        (hardware / file).write_text(f"from zeropoint.hw.planted import *\n{text}")
    (folder / "jobs").write_bytes(pickle.dumps(jobs))
    environment = os.environ | {"PYTHONPATH": str(folder)}
    subprocess.run([sys.executable, __file__], cwd=folder, env=environment, check=True, timeout=900)
    return pickle.loads((folder / "beats").read_bytes())


def _run_jobs():
    seen = {}
    for name, (fault, program, inputs, timing) in pickle.loads(Path("jobs").read_bytes()).items():
        with open_device(program.config, trace=Path(f"{name}.vcd")) as device:
            device.write_register(registers.INTERRUPT_ENABLE.offset, FAULTS.index(fault) << 8 | 1)

            def observe(_, beats, name=name):
                seen.setdefault(name, beats)

            simulate(program, inputs, device, timing, observe=observe)
    Path("beats").write_bytes(pickle.dumps(seen))


if __name__ == "__main__":
    _run_jobs()

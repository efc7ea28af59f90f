"""The C driver under the sanitizers, linked to the Verilated core."""

import re
import shlex
import zipfile
from pathlib import Path
from typing import NamedTuple

from support.tools import passing
from zeropoint.driver.sources import SOURCES, driver_files
from zeropoint.isa.config import BASE
from zeropoint.sim.builds import native_build
from zeropoint.synth.c_program import program_source
from zeropoint.synth.designs import Design

HERE = Path(__file__).parents[1] / "synth"
STRICT = "-std=c99 -pedantic -Wall -Wextra -Wconversion -Wshadow -Werror"
SANITIZE = "-O1 -fsanitize=address,undefined,float-cast-overflow -fno-sanitize-recover=all"
OK, BUSY = "no error", "the core is still busy"


def released_c_files(release):
    with zipfile.ZipFile(HERE.parent / "released" / release / "firmware.zip") as archive:
        return {name: archive.read(name).decode() for name in archive.namelist()}


class Run(NamedTuple):
    statuses: list
    cycles: list
    working: list
    outputs: bytes
    maintained: list  # the bytes that each step cleaned and invalidated


def firmware_runner(tmp_path):
    """Runs firmware.c's steps, with these programs and the inferences' input tensors.

    `files` take the place of the driver's, or of firmware.c.
    """
    flags = ["--trace", "-CFLAGS", "-fPIC", "-LDFLAGS", "-shared"]
    core = native_build(Design(BASE), HERE / "verilated_core.cpp", flags, "the driver", print)

    def run(programs, steps, inputs=(), files=()):
        names = [f"p{n}" for n in range(len(programs))]
        sources = {
            f"{name}.c": program if isinstance(program, str) else program_source(program, name)
            for name, program in zip(names, programs, strict=True)
        }
        header = [f'#include "{name}.c"' for name in names]
        header.append(f"#define PROGRAMS {{{', '.join(f'&{name}_program' for name in names)}}}\n")
        sources["programs.h"] = "\n".join(header)
        sources |= {name: (HERE / name).read_text() for name in ("firmware.c", "cache_model.h")}
        for name, text in (driver_files() | sources | dict(files)).items():
            (tmp_path / name).write_text(text)
        (tmp_path / "inputs.bin").write_bytes(b"".join(values.tobytes() for values in inputs))
        linked = shlex.join([*SOURCES, "firmware.c", str(core), "-lm"])
        passing(f"cc {STRICT} {SANITIZE} -I. -o firmware {linked}", tmp_path)
        # A fixed layout, because older AddressSanitizers crash under a kernel's wider random one.
        output = passing(shlex.join(["setarch", "-R", "./firmware", *steps]), tmp_path)
        lines = re.findall(r"^([\d ]+) (.*)", output, re.MULTILINE)
        statuses, counts = [text for _, text in lines], [[*map(int, n.split())] for n, _ in lines]
        cycles, working = ([row[column] for row in counts] for column in (0, 1))
        outputs = (tmp_path / "outputs.bin").read_bytes()
        return Run(statuses, cycles, working, outputs, [tuple(row[2:]) for row in counts])

    return run

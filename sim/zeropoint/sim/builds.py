"""Verilator builds of a design, for the native harness and for cocotb."""

import importlib.metadata
import os
import sys
from pathlib import Path

from zeropoint.errors import ToolError
from zeropoint.progress import Say
from zeropoint.sim import protocol
from zeropoint.synth.designs import Design
from zeropoint.toolchain.cache import cache_root
from zeropoint.toolchain.verilator import build_simulator, cocotb_flags, require_verilator

TRACE_FLAGS = {"vcd": "--trace", "fst": "--trace-fst"}
COVERAGE = "coverage"  # in place of a trace format: a build that counts lines and toggles
COVERAGE_FILE = "coverage.dat"  # which such a build writes into its working folder as it ends
COUNTING_FLAGS = ["--trace", "--coverage-line", "--coverage-toggle", "--coverage-max-width", "1024"]
_RECORDING = {name: [flag] for name, flag in TRACE_FLAGS.items()} | {COVERAGE: COUNTING_FLAGS}
_BUILT: dict[object, Path] = {}
_NATIVE = Path(__file__).with_name("native")
# Little logic follows the inputs, so evaluating it costs less than looking for changes in them.
_ALWAYS_SETTLE = "-fno-ico-change-detect"
_COMMON = ["--timescale-override", "1ns/1ns", "--x-initial", "unique", "--x-assign", "fast"]


def _build(
    design: Design, files: dict[str, str], flags: list[str], public: bool, what: str, say: Say
) -> Path:
    verilator = require_verilator(say)  # a missing tool should show before the slow work
    ports = ["clk", "rst", *(port.name for port in design.ports())]
    # A trace shows the ports alone: the four stages and the buses.
    control = ["`verilator_config", 'tracing_off -scope "*"']
    control += [f'tracing_on -scope "{design.top}.{port}"' for port in ports]
    if public:
        control += [f'public_flat_rw -module "{design.top}" -var "{port}"' for port in ports]
    files = {"ports.vlt": "\n".join(control) + "\n", "design.v": design.verilog()} | files
    name = design.block or f"{design.config.name} core"
    arguments = ["--top-module", design.top, *_COMMON, "-Wno-fatal", *flags]
    if not public and verilator.knows(_ALWAYS_SETTLE):
        arguments.append(_ALWAYS_SETTLE)
    return build_simulator(files, arguments, f"the {name} for {what}", say)


def native_build(design: Design, main: Path, flags: list[str], what: str, say: Say) -> Path:
    """`main` is C++ that uses the Bench of bench.h."""
    sources = (main, _NATIVE / "bench.h", _NATIVE / "axi_memory.h")
    files = {path.name: path.read_text() for path in sources} | {"protocol.h": protocol.c_header()}
    flags = [*flags, "-O3", "-CFLAGS", "-std=c++17"]
    return _build(design, files, flags, False, what, say)


def _native_simulator(design: Design, records: str, say: Say) -> Path:
    what = "line and toggle coverage" if records == COVERAGE else "the native harness"
    return native_build(design, _NATIVE / "harness.cpp", _RECORDING[records], what, say)


def _cocotb_simulator(design: Design, records: str, say: Say) -> Path:
    from cocotb_tools import config

    main = config.share_dir / "lib" / "verilator" / "verilator.cpp"
    version = importlib.metadata.version("cocotb")
    files = {"cocotb_main.cpp": f"// cocotb {version}\n{main.read_text()}"}
    flags = ["--vpi", *_RECORDING[records], *cocotb_flags()]
    return _build(design, files, flags, True, "cocotb", say)


def recording(trace: Path | None, coverage: Path | None) -> str:
    """Which build writes the file that is asked for."""
    return COVERAGE if coverage else trace.suffix[1:].lower() if trace else "vcd"


def simulator(design: Design, harness: str, records: str, say: Say) -> Path:
    """The executable. A regression asks for each seed, so the answer is remembered."""
    key = (design, harness, records, cache_root())
    if key not in _BUILT or not _BUILT[key].exists():
        build = _native_simulator if harness == "native" else _cocotb_simulator
        _BUILT[key] = build(design, records, say)
    return _BUILT[key]


def cocotb_arguments(seed: int, trace: Path | None) -> list[str]:
    """They also fill the RAMs at random, so that a read before a write shows."""
    tracing = ["--trace", "--trace-file", str(trace.absolute())] if trace else []
    return ["+verilator+rand+reset+2", f"+verilator+seed+{seed % 0x7FFFFFFE + 1}", *tracing]


def cocotb_environment(top: str, bench: str, folder: Path) -> dict[str, str]:
    """What a cocotb build needs to run the module `bench`, writing its results into `folder`."""
    import find_libpython
    from cocotb_tools import config

    library = os.environ.get("LIBPYTHON_LOC") or find_libpython.find_libpython()
    if library is None:
        raise ToolError(
            "cocotb needs Python's shared library, which this Python lacks; install it (on Debian "
            'or Ubuntu, "apt install libpython3-dev"), or use --harness native'
        )
    inherited = {k: v for k, v in os.environ.items() if not k.startswith(("COCOTB_", "PYTEST_"))}
    return inherited | {
        "GPI_USERS": f"{library};{config.pygpi_entry_point()}",
        "PYGPI_PYTHON_BIN": sys.executable,
        "PYTHONPATH": os.pathsep.join(filter(None, sys.path)),
        "TOPLEVEL_LANG": "verilog",
        "COCOTB_TOPLEVEL": top,
        "COCOTB_TEST_MODULES": f"zeropoint.sim.benches.{bench}",
        "COCOTB_RESULTS_FILE": str(folder / "results.xml"),
        "COCOTB_TRUST_INERTIAL_WRITES": "1",
        "COCOTB_REWRITE_ASSERTION_FILES": "",
        "COCOTB_ANSI_OUTPUT": "0",
    }

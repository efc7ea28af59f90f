"""What build tools read: file lists, a FuseSoC core file, and clock constraints."""

import importlib.metadata
from collections.abc import Collection

from zeropoint.synth.designs import Design
from zeropoint.synth.testbench import frame

CLOCK_MHZ = 100
TESTBENCH_LIST = "testbench.f"

_CORE_FILE = """\
CAPI=2:
name: {name}:{version}
description: "{summary}"

filesets:
  rtl:
    files: [{top}.v]
    file_type: verilogSource-2005
{filesets}
targets:
  default:
    filesets: [rtl]
    toplevel: {top}
  lint:
    filesets: [rtl]
    toplevel: {top}
    flow: lint
    flow_options: {{tool: verilator, verilator_options: [-Wall]}}
{targets}"""
_TESTBENCH_FILESET = """\
  testbench:
    files:
      - {source}: {{file_type: verilogSource-2005}}
{vectors}"""
_SIMULATION_TARGETS = """\
  sim:
    filesets: [rtl, testbench]
    toplevel: {top}
    flow: sim
    flow_options: {{tool: icarus}}
  sim_verilator:
    filesets: [rtl, testbench]
    toplevel: {top}
    flow: sim
    flow_options: {{tool: verilator, mode: binary}}
"""


def fusesoc_name(design: Design) -> str:
    return f"zeropoint:ip:{design.top}"


def _core_file(design: Design, files: Collection[str]) -> str:
    filesets = targets = ""
    if frame.SOURCE in files:
        vectors = "".join(
            f"      - {name}: {{file_type: user, copyto: {name}}}\n"
            for name in files
            if name.endswith(".hex")
        )
        filesets = _TESTBENCH_FILESET.format(source=frame.SOURCE, vectors=vectors)
        targets = _SIMULATION_TARGETS.format(top=frame.TOP)
    return _CORE_FILE.format(
        name=fusesoc_name(design),
        version=importlib.metadata.version("zeropoint"),
        summary=design.summary,
        top=design.top,
        filesets=filesets,
        targets=targets,
    )


def project_files(design: Design, files: Collection[str]) -> dict[str, str]:
    """`files` are the names of the folder's other files."""
    source = f"{design.top}.v\n"
    note = (
        f"# {CLOCK_MHZ} MHz. Inside a larger design, constrain the clock at its source instead.\n"
    )
    clock = f"{note}create_clock -name clk -period {1000 / CLOCK_MHZ:.3f} [get_ports clk]\n"
    return {
        "files.f": source,
        **({TESTBENCH_LIST: f"{source}{frame.SOURCE}\n"} if frame.SOURCE in files else {}),
        f"{design.top}.core": _core_file(design, files),
        f"{design.top}.sdc": clock,
        f"{design.top}.xdc": clock,
        f"{design.top}.lpf": f'{note}FREQUENCY PORT "clk" {CLOCK_MHZ} MHZ;\n',
    }

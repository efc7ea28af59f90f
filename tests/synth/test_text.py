"""The Verilog as a reviewer sees it. `tests/formal/test_text.py` proves that it is right."""

import re

import pytest
from amaranth import ClockDomain, Module, Signal, signed
from amaranth.lib import wiring
from amaranth.lib.memory import Memory
from amaranth.lib.wiring import In, Out
from pyslang import DiagnosticEngine, ast, syntax

from support.own_designs import blocks
from support.tools import passing
from zeropoint.isa.config import BASE, CONFIGS
from zeropoint.synth.designs import BLOCK_NAMES, Design
from zeropoint.synth.verilog import to_verilog
from zeropoint.toolchain.fpga import require_tool

DESIGNS = {name: Design(config) for name, config in CONFIGS.items()}
DESIGNS |= {name: Design(BASE, name) for name in BLOCK_NAMES}
DESIGNS |= {"base-x2 with --reset-all": Design(CONFIGS["base-x2"], reset_all=True)}
each_design = pytest.mark.parametrize("design", DESIGNS.values(), ids=DESIGNS)


def slangs_warnings(verilog):
    compilation, tree = ast.Compilation(), syntax.SyntaxTree.fromText(verilog)
    compilation.addSyntaxTree(tree)
    return DiagnosticEngine.reportAll(tree.sourceManager, compilation.getAllDiagnostics())


@each_design
def test_every_name_is_the_sources_and_every_module_says_what_it_is(design):
    verilog = design.verilog()
    code = re.sub(r"//.*|\(\* X_.*", "", verilog)
    assert re.findall(r"\b\w*(?:signal|_term|_\d+)\b|\\\S+|full_case", code) == []
    headers = re.findall(r"((?://.*\n)*)^module (\w+)", verilog, re.MULTILINE)
    assert [name for header, name in headers if "_ram_" not in name and ".py" not in header] == []
    assert slangs_warnings(verilog) == ""


@pytest.mark.ci
@each_design
def test_verilator_icarus_and_yosys_read_it_without_a_warning(design, tmp_path):
    (tmp_path / "design.v").write_text(design.verilog())
    lint = "verilator --lint-only -Wall design.v"
    assert "%Warning" not in passing(lint, tmp_path)
    assert passing("iverilog -g2005 -Wall -t null design.v", tmp_path) == ""
    yosys = require_tool("yosys", print)
    yosys.run(["-p", f"read_verilog design.v; hierarchy -check -top {design.top}"], tmp_path)
    assert "Warning" not in yosys.log(tmp_path).read_text()


def test_equal_parts_are_written_once_and_the_text_stays_short():
    verilog = Design(BASE).verilog()
    for part, instances in (("requantizer_lane", 4), ("beat_walker", 2)):
        assert len(re.findall(rf"^module zeropoint_core_{part}", verilog, re.MULTILINE)) == 1
        assert verilog.count(f"  zeropoint_core_{part} ") == instances
    assert verilog.count("\n") <= 9000
    assert Design(BASE, "requant").verilog().count("\n") <= 1000


def test_the_manuals_lines_are_real():
    (example,) = blocks("docs/integration.md", "verilog")
    assert example in Design(BASE).verilog()


class Odd(wiring.Component):
    """What our own blocks avoid."""

    a: In(signed(4))
    b: In(4)
    y: Out(8)

    def __init__(self, build):
        self._build = build
        super().__init__()

    def elaborate(self, platform):
        self._build(self, m := Module())
        return m


@pytest.mark.ci
def test_keywords_twins_and_bits_of_a_result_get_plain_names_and_the_right_values(tmp_path):
    def build(self, m):
        one, other = Signal(6, name="table"), Signal(2, name="table")
        m.d.comb += [one.eq((self.a * self.b)[2:]), other.eq((self.a + self.b)[3:])]
        m.d.comb += self.y.eq(one * 4 + other)

    verilog = to_verilog(Odd(build), "odd", "").verilog
    assert {"table_", "table_2", "table__term"} <= set(re.findall(r"\w+", verilog))
    (tmp_path / "odd.v").write_text(
        f"""{verilog} module bench; reg [7:0] n; wire [7:0] y;
        odd odd (1'b0, 1'b0, n[7:4], n[3:0], y);
        initial begin n = 0; repeat (256) begin #1 $display("%0d", y); n = n + 1; end end
        endmodule"""
    )
    pairs = [(a - 16 * (a > 7), b) for a in range(16) for b in range(16)]
    wanted = [(a * b >> 2) % 64 * 4 + (a + b >> 3) % 4 for a, b in pairs]
    assert list(map(int, passing("iverilog odd.v && vvp a.out", tmp_path).split())) == wanted


def _transparent_ram(_, m):
    m.submodules.odd = odd = Memory(shape=8, depth=4, init=[])
    odd.read_port(transparent_for=[odd.write_port()])


def _second_clock(self, m):
    m.domains.fast = ClockDomain()
    m.d.fast += self.y.eq(1)


def _division(self, m):
    m.d.comb += self.y.eq(self.a // self.b)


@pytest.mark.parametrize(
    ("build", "cause"),
    [(_transparent_ram, "odd has other ports"), (_second_clock, "domain fast"), (_division, "//")],
)
def test_what_it_cannot_write_fails_loudly(build, cause):
    with pytest.raises(NotImplementedError, match=cause):
        to_verilog(Odd(build), "odd", "")

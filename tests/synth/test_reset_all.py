"""`verilog --reset-all`: no initial values, and RAMs that can be swapped."""

import re
from collections import Counter
from pathlib import Path

import pytest
from amaranth import Cat, Module
from amaranth.lib import wiring
from amaranth.lib.memory import Memory
from amaranth.lib.wiring import In, Out

from support.files import small_model
from support.graphs import program_of
from support.tools import documented, passing, shell
from zeropoint import api
from zeropoint.isa.config import CONFIGS, SMALL
from zeropoint.regress.generator import Style, random_network
from zeropoint.synth.designs import BLOCK_NAMES
from zeropoint.synth.verilog import to_verilog
from zeropoint.synth.verilog.rams import Ram

IN_CI = [["--config", "small"], ["--block", "pool"]]
ALL = [["--config", name] for name in CONFIGS] + [["--block", name] for name in BLOCK_NAMES]
DESIGNS = [
    pytest.param(flags, marks=pytest.mark.ci if flags in IN_CI else pytest.mark.long, id=flags[1])
    for flags in ALL
]

# The least that ports.md asks of a RAM: a word that is read while it is written is X.
MACRO = """
module {name} (input clk, write_enable, read_enable, input [{address}:0] write_address,
    read_address, input [{data}:0] write_data, output reg [{data}:0] read_data);
  reg [{data}:0] cells [1:{words}];
  always @(posedge clk) begin
    if (write_enable) cells[write_address + 1] <= write_data;
    if (read_enable) read_data <= cells[read_address + 1];
    if (read_enable && write_enable && read_address == write_address) read_data <= 'bx;
  end
endmodule
"""

ONE_EDGE = """
module one_edge;
  reg clk = 0;
  {top} dut (.clk(clk), .rst(1'b1));
  initial begin
    #1 clk = 1;
    #1 $dumpfile("reset.vcd");
    $dumpvars;
    #1 $finish;
  end
endmodule
"""

TWO_WRITES = """
module two_writes;
  reg clk = 0;
  reg [17:0] write;
  wire [31:0] taken;
  lanes dut (.clk(clk), .rst(1'b0), .enables(write[17:16]), .given(write[15:0]), .taken(taken));
  task cycle(input [17:0] value); begin write = value; #1 clk = 1; #1 clk = 0; end endtask
  initial begin cycle('h31234); cycle('h2abcd); cycle(0); $display("%h", taken); end
endmodule
"""


def listed_rams(folder):
    """The words, bits and instances of each module in the folder's page."""
    row = r"^\| `(\w+_ram_\w+)` \| (\d+) \| (\d+) \| (\d+) \|"
    rows = re.findall(row, Path(folder, "ports.md").read_text(), re.MULTILINE)
    return {name: [*map(int, sizes)] for name, *sizes in rows}


def with_macros(folder):
    """The command that runs the testbench with MACRO in place of each RAM."""
    rams = listed_rams(folder)
    macros = (
        MACRO.format(
            name=name,
            words=words,
            address=max((words - 1).bit_length(), 1) - 1,
            data=bits - 1,
        )
        for name, (words, bits, _) in rams.items()
    )
    Path(folder, "macros.v").write_text("".join(macros))
    defines = " ".join(f"-D{name.upper()}" for name in rams)
    return f"iverilog -g2005 {defines} -o tb.vvp -f testbench.f macros.v && vvp tb.vvp"


def registers_after_one_edge(folder, top):
    """Whether each is known, after one cycle of reset with all other inputs floating."""
    Path(folder, "one_edge.v").write_text(ONE_EDGE.format(top=top))
    passing("iverilog -g2005 -o edge.vvp -f files.f one_edge.v && vvp edge.vvp", folder)
    header, _, values = Path(folder, "reset.vcd").read_text().partition("$enddefinitions")
    unknown = set(re.findall(r"^(?:x|b\w*x\w* )(\S+)$", values, re.MULTILINE))
    return [
        (name, code not in unknown) for code, name in re.findall(r"reg \d+ (\S+) (\S+)", header)
    ]


@pytest.mark.parametrize("flags", DESIGNS)
def test_reset_sets_every_register_and_the_testbench_passes_with_either_ram(cli, flags):
    done = cli("verilog", "-o", "out", *flags, "--model", small_model(), "--reset-all", "--json")
    top, rams = done.json["top"], listed_rams("out")
    verilog = Path(f"out/{top}.v").read_text()
    assert not re.search(r"\binitial\b|\binit =|^ *reg .*=", verilog, re.MULTILINE)

    arrays = re.findall(r"^ *reg \[(\d+):0\] \S+ +\[(\d+):(\d+)\]", verilog, re.MULTILINE)
    assert arrays == [(str(bits - 1), "0", str(words - 1)) for words, bits, _ in rams.values()]
    instances = Counter({name: count for name, (_, _, count) in rams.items()})
    registers = registers_after_one_edge("out", top)
    assert len(registers) > instances.total() + 1
    assert [name for name, known in registers if not known] == ["read_data"] * instances.total()

    assert "%Warning" not in passing(documented("out", "--lint-only -Wall"), "out")
    output = passing(documented("out", "iverilog"), "out")
    assert "PASS" in output
    assert passing(with_macros("out"), "out") == output
    if flags[0] == "--config":
        cycles = cli("sim", small_model(), *flags, "--json").json["cycles"][0]
        assert f": {cycles} cycles" in output


@pytest.mark.long
@pytest.mark.parametrize("seed", range(6))
def test_no_random_network_uses_a_word_that_is_read_while_it_is_written(tmp_path, seed):
    network = random_network(seed, Style(), range(2, 4))
    program = program_of(network.graph, config=SMALL)
    api.export_verilog(tmp_path, program=program, inputs=network.inputs, reset_all=True)
    assert "PASS" in passing(with_macros(tmp_path), tmp_path)


@pytest.mark.ci
def test_a_users_own_ram_is_the_one_that_runs(cli):
    api.export_verilog(
        "out",
        block="pool",
        program=api.compile_model(api.load_model(small_model())),
        reset_all=True,
    )
    command, macros = with_macros("out"), Path("out/macros.v")
    macros.write_text(macros.read_text().replace("<= write_data", "<= ~write_data"))
    status, output = shell(command, "out")
    assert (status, "FAIL" in output) == (1, True)


class TwoLanes(wiring.Component):
    """A RAM of one word, with an enable for each byte and two readers."""

    enables: In(2)
    given: In(16)
    taken: Out(32)

    def elaborate(self, platform):
        m = Module()
        m.submodules.word = word = Memory(shape=16, depth=1, init=[])
        write, readers = word.write_port(granularity=8), [word.read_port(), word.read_port()]
        m.d.comb += [write.en.eq(self.enables), write.data.eq(self.given)]
        m.d.comb += self.taken.eq(Cat(port.data for port in readers))
        return m


@pytest.mark.ci
@pytest.mark.parametrize(
    ("reset_all", "parts"), [(True, [Ram(1, 8)] * 4), (False, [Ram(1, 16, 2)] * 2)]
)
def test_further_readers_become_more_instances_and_for_macros_byte_enables_too(
    tmp_path, reset_all, parts
):
    verilog, rams = to_verilog(TwoLanes(), "lanes", "", reset_all)
    assert [*rams.values()] == parts
    (tmp_path / "lanes.v").write_text(verilog + TWO_WRITES)
    assert passing("iverilog lanes.v && vvp a.out", tmp_path).split() == ["ab34ab34"]

"""The rewriting of Yosys's registers changes nothing but the text."""

import pytest

from zeropoint.errors import ToolError
from zeropoint.isa.config import SMALL
from zeropoint.synth import emit
from zeropoint.synth.designs import Design
from zeropoint.synth.registers_as_ifs import registers_as_ifs
from zeropoint.toolchain.fpga import require_tool

YOSYS = """\
module counter(clk, rst, up, step, count);
  wire rst;
  wire up;
  wire [1:0] step;
  reg [3:0] count;
  wire [4:0] _0_;
  wire [1:0] _1_;
  wire [3:0] _2_;
  wire _3_;
  assign _0_ = count + step;
  assign _1_ = _3_ ? _0_[3:2] : count[3:2];
  assign _2_ = rst ? 4'h9 : { _1_, step };
  assign _3_ = up;
  always @(posedge clk)
    count <= _2_;
endmodule"""


def test_a_reset_and_a_part_that_holds_become_ifs_and_their_wires_go():
    assert registers_as_ifs(YOSYS).splitlines()[5:] == [
        "  wire [4:0] _0_;",
        "  assign _0_ = count + step;",
        "  always @(posedge clk) begin",
        "    if (rst) count <= 4'h9;",
        "    else begin",
        "      count[1:0] <= step;",
        "      if (up) count[3:2] <= _0_[3:2];",
        "    end",
        "  end",
        "endmodule",
    ]


def prove_equal(folder, top, first, second):
    """Signals of one name are proved equal, with each RAM cut out at its ports."""
    script = []
    for name, verilog in (("first", first), ("second", second)):
        (folder / f"{name}.v").write_text(verilog)
        script += [f"read_verilog {name}.v", f"hierarchy -top {top}", "proc", "flatten"]
        script += ["memory_collect", "expose -evert t:$mem_v2", "opt_clean", f"rename {top} {name}"]
        script += [f"design -stash {name}"]
    script += [f"design -copy-from {name} {name}" for name in ("first", "second")]
    script += ["equiv_make first second both", "hierarchy -top both", "opt_merge"]
    script += ["equiv_simple -short", "equiv_induct -seq 1", "equiv_status -assert"]
    require_tool("yosys", print).run(["-p", "; ".join(script)], folder)


@pytest.mark.long
def test_yosys_proves_the_core_equal_to_what_it_wrote(tmp_path, monkeypatch):
    design = Design(SMALL)
    rewritten = design.verilog()
    monkeypatch.setattr(emit, "registers_as_ifs", lambda verilog: verilog)
    original = emit.to_verilog(design.component(), design.top, "").verilog
    assert original.count("if (rst)") == 0 < rewritten.count("if (rst)")
    prove_equal(tmp_path, design.top, original, rewritten)
    with pytest.raises(ToolError, match="unproven"):
        prove_equal(tmp_path, design.top, original, rewritten.replace("if (rst)", "if (!rst)", 1))

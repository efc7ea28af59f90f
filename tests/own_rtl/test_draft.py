"""`draft` guesses a design file from the ports."""

import shutil
import tomllib
from pathlib import Path

import pytest

from support.own_designs import STYLES


def draft(cli, source, unit, *flags):
    Path("rtl").mkdir()
    Path("rtl/my unit.sv").write_text(source)
    result = cli("draft", "rtl/my unit.sv", "--unit", unit, "-o", "dut.toml", "--json", *flags)
    assert result.status == 0, result.err
    return tomllib.loads(Path("dut.toml").read_text()), result.json["unfilled"]


def test_handshakes_lanes_and_the_resets_level_are_told_by_names(cli):
    fields, unfilled = draft(
        cli,
        """module inner; endmodule
        module pe #(parameter W = 8) (
          input aclk, aresetn, s_tvalid, s_tlast, m_tready, test_mode, output s_tready, m_tvalid,
          input signed [W-1:0] act_0, act_1, weight_0, weight_1, output signed [4*W-1:0] psum);
          inner inner();  // input clk
        endmodule""",
        "mac",
    )
    assert (unfilled, fields["top"], fields["sources"]) == ([], "pe", ["rtl/my unit.sv"])
    assert (fields["clock"], fields["reset"], fields["tie"]) == (
        "aclk",
        "!aresetn",
        {"test_mode": 0},
    )
    assert fields["input"] == {
        **{"valid": "s_tvalid", "ready": "s_tready", "last": "s_tlast"},
        **{"x": ["act_0", "act_1"], "w": ["weight_0", "weight_1"]},
    }
    assert fields["output"] == {"valid": "m_tvalid", "ready": "m_tready", "acc": "psum"}


def test_what_cannot_be_guessed_is_marked(cli):
    source = "module p #(parameter N) (input clk, input [7:0] d, output [7:0] q); endmodule"
    fields, unfilled = draft(cli, source, "pool")
    assert unfilled == ["parameters", "shape", "latency"]
    assert (fields["shape"], fields["type"]) == ("?", "int8")
    cli("regress", "--dut", "dut.toml").assert_refused("parameters.N, shape, latency")


@pytest.mark.ci
def test_a_draft_of_vhdl_passes_as_it_is(cli):
    shutil.copy(STYLES / "largest.vhd", ".")
    assert cli("draft", "largest.vhd", "--unit", "max", "-o", "dut.toml").status == 0
    assert cli("regress", "--dut", "dut.toml", "--seeds", 1).status == 0


@pytest.mark.parametrize(
    ("source", "flags", "phrases"),
    [
        ("module a (input x); endmodule module b (input x); endmodule", [], ["a, b", "--top"]),
        ("module a; endmodule", ["--top", "b"], ['"b"', "a"]),
        ("module a (input x,\n output [7: y); endmodule", [], ["a.v:2"]),
        ("module a; endmodule", [], ["no top with ports"]),
    ],
)
def test_a_source_with_no_clear_top_is_refused(cli, source, flags, phrases):
    Path("a.v").write_text(source)
    cli("draft", "a.v", "--unit", "relu", "-o", "dut.toml", *flags).assert_refused(*phrases)
    assert not Path("dut.toml").exists()


def test_an_edited_draft_is_never_replaced(cli):
    Path("dut.toml").write_text("mine")
    cli("draft", STYLES / "clamp.v", "--unit", "relu", "-o", "dut.toml").assert_refused("dut.toml")
    assert Path("dut.toml").read_text() == "mine"

"""Behaviour for the two ECP5 cells that Yosys only declares, in the modes that it maps to."""

_REGISTERS, _CONTROLS = ("INPUTA", "INPUTB", "OUTPUT"), ("CLK", "CE", "RST")


def _pins(prefix, count):
    return ", ".join(f"{prefix}{n}" for n in reversed(range(count)))


def _ram_port(port):
    return f"""
  input {_pins(f"DI{port}", 18)}, {_pins(f"AD{port}", 14)}, {_pins(f"CS{port}", 3)},
  input CE{port}, OCE{port}, CLK{port}, WE{port}, RST{port}, output {_pins(f"DO{port}", 18)}"""


def _ram_access(port):
    """At 18 bits and more, the lowest address pins enable bytes of 9 bits."""
    return f"""
  wire [13:0] address_{port} = {{{_pins(f"AD{port}", 14)}}};
  wire [13:0] word_{port} = address_{port} >> $clog2(WIDTH > 4 ? WIDTH / 9 * 8 : WIDTH);
  wire [35:0] data_{port} = WIDTH == 36 ? {{in_B, in_A}} : in_{port};
  always @(posedge CLK{port}) if (CE{port}) begin
    out_{port} <= RST{port} ? 0 : words[word_{port}];
    if (WE{port} && WIDTH < 18) words[word_{port}] <= data_{port};
    if (WE{port} && WIDTH >= 18) for (n = 0; n < WIDTH / 9; n = n + 1)
      if (address_{port}[n]) words[word_{port}][9*n +: 9] <= data_{port}[9*n +: 9];
  end"""


_IGNORED = "RESETMODE ASYNC_RESET_RELEASE GSR CLKAMUX CLKBMUX WRITEMODE_A WRITEMODE_B"
_IGNORED += " CSDECODE_A CSDECODE_B" + "".join(f" INITVAL_{n:02X}" for n in range(64))

VERILOG = f"""
module DP16KD ({_ram_port("A")}, {_ram_port("B")});
  parameter DATA_WIDTH_A = 18, DATA_WIDTH_B = 18, REGMODE_A = "NOREG", REGMODE_B = "NOREG";
  parameter {", ".join(f"{name} = 0" for name in _IGNORED.split())};
  localparam WIDTH = DATA_WIDTH_A;
  reg [WIDTH-1:0] words [0:16383];
  reg [35:0] out_A = 0, out_B = 0;
  integer n;
  initial begin
    if (DATA_WIDTH_B != WIDTH || REGMODE_A != "NOREG" || REGMODE_B != "NOREG")
      $fatal(1, "a mode that is not modelled");
    for (n = 0; n < 18432 / WIDTH; n = n + 1) words[n] = $random;
  end
  wire [17:0] in_A = {{{_pins("DIA", 18)}}}, in_B = {{{_pins("DIB", 18)}}};
  assign {{{_pins("DOA", 18)}}} = WIDTH == 36 ? out_B[17:0] : out_A[17:0];
  assign {{{_pins("DOB", 18)}}} = WIDTH == 36 ? out_B[35:18] : out_B[17:0];
  {_ram_access("A")}
  {_ram_access("B")}
endmodule

module MULT18X18D #(
  parameter {", ".join(f'REG_{name}_{pin} = "NONE"' for name in _REGISTERS for pin in _CONTROLS)}
) (
  input {_pins("A", 18)}, {_pins("B", 18)}, {_pins("C", 18)}, SIGNEDA, SIGNEDB, SOURCEA, SOURCEB,
  input CLK0, CE0, CE1, RST0,
  output {_pins("P", 36)}
);
  wire signed [18:0] a_pins = {{SIGNEDA & A17, {_pins("A", 18)}}};
  wire signed [18:0] b_pins = {{SIGNEDB & B17, {_pins("B", 18)}}};
  reg signed [18:0] a_held = 0, b_held = 0;
  reg [35:0] p_held = 0;
  wire signed [18:0] a = REG_INPUTA_CLK == "CLK0" ? a_held : a_pins;
  wire signed [18:0] b = REG_INPUTB_CLK == "CLK0" ? b_held : b_pins;
  wire signed [35:0] product = a * b;
  always @(posedge CLK0) begin
    if (REG_INPUTA_CE == "CE0" ? CE0 : CE1) a_held <= RST0 ? 0 : a_pins;
    if (REG_INPUTB_CE == "CE0" ? CE0 : CE1) b_held <= RST0 ? 0 : b_pins;
    if (REG_OUTPUT_CE == "CE0" ? CE0 : CE1) p_held <= RST0 ? 0 : product;
  end
  assign {{{_pins("P", 36)}}} = REG_OUTPUT_CLK == "CLK0" ? p_held : product;
endmodule
"""

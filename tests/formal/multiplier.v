// The part that requant.sv cuts out, simulated alone against Verilog's own product.
// test_proofs.py defines the three macros as the registers on each side of it.
module multiplier_bench;
  reg clk = 0;
  reg [87:0] beat = 0;
  zeropoint_requant block(
    .clk(clk), .rst(1'b0), .s_axis_tdata(beat), .s_axis_tvalid(1'b1), .m_axis_tready(1'b1));

  // Halves of all ones or all zeros make the longest carries between the four pieces.
  function [15:0] half(input [31:0] random);
    half = random[18:16] == 0 ? 16'hFFFF : random[18:16] == 1 ? 16'd1 << random[3:0]
      : random[18:16] == 2 ? 0 : random[15:0];
  endfunction

  reg [63:0] wanted_s5, wanted_s6, wanted_s7;
  reg [4:1] twice;
  always @(posedge clk) begin
    twice <= {twice, beat[72:70] == 2 && beat[69]};
    wanted_s5 <= `MAGNITUDE * `MULTIPLIER + (twice[4] << 30);
    {wanted_s7, wanted_s6} <= {wanted_s6, wanted_s5};
  end

  integer cycle, wrong = 0;
  initial begin
    for (cycle = -8; cycle < 20000; cycle = cycle + 1) begin
      beat = {$random, half($random), half($random), half($random), half($random)};
      #1 clk = 1;
      #1 clk = 0;
      if (cycle >= 0 && `PRODUCT !== wanted_s7) wrong = wrong + 1;
    end
    $display("%0d of %0d products are wrong", wrong, cycle);
    $finish;
  end
endmodule

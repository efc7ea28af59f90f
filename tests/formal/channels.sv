// Rules that several proofs share. The inputs of a proof's top module are free in every cycle.

// An offer stays as it is until it is taken, and a reset withdraws it.
module held #(parameter WIDTH = 8) (input clk, rst, valid, ready, input [WIDTH-1:0] data);
  reg was_reset = 1, stalled = 0;
  reg [WIDTH-1:0] offered;
  always @(posedge clk) begin
    was_reset <= rst;
    stalled <= valid && !ready && !rst;
    offered <= data;
  end
  always @* begin
    quiet_after_reset: assert (!(was_reset && valid));
    holds: assert (!stalled || valid && data == offered);
    taken_after_a_stall: cover (stalled && valid && ready);
  end
endmodule

// Each result leaves once and in order, after LATENCY cycles in which the block was ready.
// The block is ready unless its output stalled in the cycle before.
module in_order #(parameter LATENCY = 2, WIDTH = 8) (
  input clk, rst,
  input s_ready, makes_result, input [WIDTH-1:0] result,
  input m_valid, m_ready, input [WIDTH-1:0] m_data
);
  reg [LATENCY-1:0] made = 0;
  reg [LATENCY*WIDTH-1:0] results;
  reg stalled = 0;
  always @(posedge clk) begin
    if (s_ready) begin
      made <= {made, makes_result};
      results <= {results, result};
    end
    stalled <= m_valid && !m_ready;
    if (rst) {made, stalled} <= 0;
  end
  always @* begin
    ready_unless_stalled: assert (s_ready == !stalled);
    on_time: assert (stalled || m_valid == made[LATENCY-1]);
    right: assert (stalled || !m_valid || m_data == results[(LATENCY-1)*WIDTH +: WIDTH]);
  end
endmodule

// With every input offered and the output taken, something moves within CYCLES.
module never_stuck #(parameter CYCLES = 4) (input clk, rst, willing, moves);
  reg [CYCLES-1:0] idle = 0;
  always @(posedge clk) idle <= willing && !moves && !rst ? {idle, 1'b1} : 0;
  always @* moves_on: assert (!idle[CYCLES-1]);
endmodule

// Whether one 8-bit code is less than another.
function automatic less(input is_signed, input [7:0] a, b);
  less = is_signed ? $signed(a) < $signed(b) : a < b;
endfunction

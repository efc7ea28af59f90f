// A MAC with a port for each lane. `start` begins a sum: with its first beat, or alone.
module dot #(parameter FAULT = 0) (
    input clk, input en, input start,
    input signed [7:0] a0, a1, b0, b1,
    output reg signed [31:0] sum
);
  wire signed [31:0] products = en ? a0 * b0 + a1 * b1 : 0;
  wire signed [31:0] next = (start ? 0 : sum) + products;
  always @(posedge clk) sum <= FAULT == 1 ? {{14{next[17]}}, next[17:0]} : next;
endmodule

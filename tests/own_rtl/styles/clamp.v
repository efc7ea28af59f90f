// A combinational ReLU of 12 bits, with its zero point built in.
module clamp #(parameter FAULT = 0) (input signed [11:0] x, output signed [11:0] y);
  assign y = FAULT == 2 && x == 0 ? 12'bx : x < (FAULT == 1 ? 0 : -100) ? (FAULT == 1 ? 0 : -100) : x;
endmodule

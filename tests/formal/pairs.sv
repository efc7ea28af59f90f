// A paired beat, with each w0 * w1 taken off its bias, gives the plain sum of its products.
// Of the 2 x 2 array, row 0 is checked. If PAIRS is 1, column 1 stays at the zero points.
// A code has BITS free bits, which reach both ends of its range.
module pairs #(parameter BITS = 3, PAIRS = 1)(input clk);
  (* anyconst *) reg x_signed, w_signed;
  (* anyconst *) reg [10 * BITS - 1:0] free;

  function [7:0] code(input [BITS - 1:0] bits);
    integer n;
    for (n = 0; n < 8; n = n + 1)
      code[n] = bits[n == 7 || BITS == 1 ? BITS - 1 : n < BITS - 2 ? n : BITS - 2];
  endfunction
  function signed [19:0] centred(input is_signed, input [7:0] value, zero_point);
    centred = {{12{is_signed & value[7]}}, value} - {{12{is_signed & zero_point[7]}}, zero_point};
  endfunction

  wire [7:0] zx = code(free[8 * BITS +: BITS]), zw = code(free[9 * BITS +: BITS]);
  wire [31:0] x;
  wire [63:0] w;
  wire signed [19:0] xs [0:3], ws [0:3];
  for (genvar n = 0; n < 4; n = n + 1) begin
    assign x[8 * n +: 8] = n % 2 < PAIRS ? code(free[n * BITS +: BITS]) : zx;
    assign w[16 * n +: 16] = n % 2 < PAIRS ? code(free[(4 + n) * BITS +: BITS]) : zw;
    assign xs[n] = centred(x_signed, x[8 * n +: 8], zx);
    assign ws[n] = centred(w_signed, w[16 * n +: 8], zw);
  end
  wire signed [19:0] plain = xs[0] * ws[0] + xs[1] * ws[1] + xs[2] * ws[2] + xs[3] * ws[3];
  wire signed [19:0] bias = -(ws[0] * ws[2] + ws[1] * ws[3]);

  reg is_first = 1;
  always @(posedge clk) is_first <= 0;
  wire valid;
  wire [63:0] sums;
  zeropoint_mac block(
    .clk(clk), .rst(1'b0),
    // paired, one output beat, last, DOT
    .s_axis_windows_tdata({5'b10100, x_signed, zx, x}), .s_axis_windows_tvalid(is_first),
    .s_axis_weights_tdata({w_signed, {4{zw}}, w}), .s_axis_weights_tvalid(1'b1),
    .s_axis_biases_tdata({{12{bias[19]}}, bias}), .s_axis_biases_tvalid(1'b1),
    .m_axis_tdata(sums), .m_axis_tvalid(valid), .m_axis_tready(1'b1));

  always @* if (valid) begin
    equals_the_plain_sum: assert ($signed(sums[31:0]) == plain);
    largest_factors: cover (plain == PAIRS * 2 * 255 * 255);
  end
endmodule

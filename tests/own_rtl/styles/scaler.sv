// A requantizer of its own arithmetic, with arrays of lanes and two cycles of latency.
// FAULT is a number from test_styles.py.
module scaler #(parameter FAULT = 0) (
    input  logic               clk,
    input  logic signed [23:0] acc [2],
    input  logic        [15:0] scale,
    input  logic        [4:0]  shift,
    output logic signed [7:0]  q [2]
);
  logic signed [40:0] product [2];
  logic [4:0] shift_1;
  always_ff @(posedge clk) shift_1 <= shift;

  for (genvar n = 0; n < 2; n++) begin : lane
    wire signed [16:0] factor = {FAULT == 1 && scale[15], scale};
    wire signed [41:0] half = 42'sd1 <<< shift_1 >>> 1;
    wire signed [41:0] scaled = ((product[n] + half) >>> shift_1) + (FAULT == 2 ? 42'sd3 : 42'sd0);
    logic signed [7:0] code;
    always_ff @(posedge clk) begin
      product[n] <= acc[FAULT == 3 ? 1 - n : n] * factor;
      if (FAULT != 4 && scaled > 127) code <= 127;
      else if (FAULT != 4 && scaled < -128) code <= -128;
      else code <= scaled[7:0];
    end
    assign q[n] = FAULT == 5 && code < 0 ? 8'sd0 : code;
  end
endmodule

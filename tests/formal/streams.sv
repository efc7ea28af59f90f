// The stream rules of each block, for any data, stalls and resets.

module one_stream #(parameter LATENCY = 2) (
  input clk, rst, s_axis_tready, makes_result, m_axis_tvalid, m_axis_tready, input [7:0] m_axis_tdata
);
  held output_(clk, rst, m_axis_tvalid, m_axis_tready, m_axis_tdata);
  in_order #(LATENCY, 1) order(
    clk, rst, s_axis_tready, makes_result, 1'b0, m_axis_tvalid, m_axis_tready, 1'b0);
endmodule

module relu_streams(input clk, rst, s_axis_tvalid, m_axis_tready, input [31:0] s_axis_tdata);
  wire s_axis_tready, m_axis_tvalid;
  wire [7:0] m_axis_tdata;
  zeropoint_relu block(.*);
  one_stream #(2) rules(.makes_result(s_axis_tvalid), .*);
endmodule

module requant_streams(input clk, rst, s_axis_tvalid, m_axis_tready, input [87:0] s_axis_tdata);
  wire s_axis_tready, m_axis_tvalid;
  wire [7:0] m_axis_tdata;
  zeropoint_requant block(.*);
  one_stream #(15) rules(.makes_result(s_axis_tvalid), .*);
endmodule

// Any flags are allowed, also those that describe no frame.
module pool_streams(input clk, rst, s_axis_tvalid, m_axis_tready, input [15:0] s_axis_tdata);
  wire s_axis_tready, m_axis_tvalid;
  wire [7:0] m_axis_tdata;
  zeropoint_pool block(.*);

  wire end_of_pixel, end_of_row, end_of_frame, pad_right, pad_below, bypass;
  assign {bypass, pad_below, pad_right, end_of_frame, end_of_row, end_of_pixel} = s_axis_tdata[13:8];
  reg odd_x = 0, odd_y = 0;
  always @(posedge clk) begin
    if (s_axis_tvalid && s_axis_tready) begin
      if (end_of_pixel) odd_x <= !(odd_x || pad_right || bypass);
      if (end_of_row) {odd_x, odd_y} <= {1'b0, !(odd_y || pad_below || bypass)};
      if (end_of_frame) {odd_x, odd_y} <= 0;
    end
    if (rst) {odd_x, odd_y} <= 0;
  end
  wire completes = bypass || (odd_x || pad_right) && (odd_y || pad_below);
  one_stream #(6) rules(.makes_result(s_axis_tvalid && completes), .*);
endmodule

// `own` is the stream of biases or of channels, of which each accumulator beat takes one.
module three_streams #(parameter PATIENCE = 4) (
  input clk, rst, s_axis_windows_tvalid, s_axis_windows_tready,
  input s_axis_weights_tvalid, s_axis_weights_tready, own_valid, own_ready, m_axis_tready
);
  wire window = s_axis_windows_tvalid && s_axis_windows_tready;
  wire weights = s_axis_weights_tvalid && s_axis_weights_tready;
  wire willing = s_axis_windows_tvalid && s_axis_weights_tvalid && own_valid && m_axis_tready;
  never_stuck #(PATIENCE) progress(clk, rst, willing, window);
  always @* taken_together: assert (window == weights);
endmodule

// COUNTS adds the rules that count beats, for which no invariant is found in good time.
module mac_streams #(parameter COUNTS = 0) (
  input clk, rst, s_axis_windows_tvalid, s_axis_weights_tvalid, s_axis_biases_tvalid, m_axis_tready,
  input [31:0] s_axis_windows_tdata, s_axis_biases_tdata, input [55:0] s_axis_weights_tdata
);
  wire s_axis_windows_tready, s_axis_weights_tready, s_axis_biases_tready, m_axis_tvalid;
  wire [31:0] m_axis_tdata;
  zeropoint_mac block(.*);
  held #(32) output_(clk, rst, m_axis_tvalid, m_axis_tready, m_axis_tdata);
  three_streams rules(.own_valid(s_axis_biases_tvalid), .own_ready(s_axis_biases_tready), .*);

  // Beats that the windows have asked for, and that have not yet taken their bias or left.
  wire last = s_axis_windows_tdata[27], last_beat = s_axis_windows_tdata[28];
  wire asks = s_axis_windows_tvalid && s_axis_windows_tready && last;
  wire bias = s_axis_biases_tvalid && s_axis_biases_tready;
  reg [4:0] unbiased = 0;
  reg [1:0] biased = 0;
  reg [3:0] drained = 0;
  always @(posedge clk) begin
    unbiased <= unbiased + (asks ? last_beat + 1 : 0) - bias;
    biased <= biased + bias - (m_axis_tvalid && m_axis_tready);
    drained <= !asks && s_axis_biases_tvalid && m_axis_tready ? drained + (drained != 15) : 0;
    if (rst) {unbiased, biased} <= 0;
  end
  if (COUNTS) always @* begin
    none_invented: assert (!(bias && unbiased == 0) && !(m_axis_tvalid && biased == 0));
    none_lost: assert (drained != 15 || unbiased == 0 && biased == 0);
    backed_up: cover (unbiased >= 8 && biased == 2);
  end
endmodule

module pipeline_streams(
  input clk, rst, s_axis_windows_tvalid, s_axis_weights_tvalid, s_axis_channels_tvalid,
  input m_axis_tready, input [31:0] s_axis_windows_tdata, input [55:0] s_axis_weights_tdata,
  input [103:0] s_axis_channels_tdata
);
  wire s_axis_windows_tready, s_axis_weights_tready, s_axis_channels_tready, m_axis_tvalid;
  wire probe_acc_valid, probe_requant_valid, probe_relu_valid, probe_pool_valid;
  wire [31:0] probe_acc_data;
  wire [7:0] m_axis_tdata, probe_requant_data, probe_relu_data, probe_pool_data;
  zeropoint_pipeline block(.*);
  held output_(clk, rst, m_axis_tvalid, m_axis_tready, m_axis_tdata);
  three_streams #(8) rules(.own_valid(s_axis_channels_tvalid), .own_ready(s_axis_channels_tready), .*);

  always @* probe_is_the_output: assert (
    probe_pool_valid == (m_axis_tvalid && m_axis_tready)
    && probe_pool_data == (probe_pool_valid ? m_axis_tdata : 0));
endmodule

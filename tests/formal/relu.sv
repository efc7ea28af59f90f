// Every result is min(max(code, lower), upper), under any stalls and resets.
module relu(input clk, rst, s_axis_tvalid, m_axis_tready, is_signed, input [7:0] code, lower, upper);
  wire [31:0] s_axis_tdata = {is_signed, upper, lower, code};
  wire s_axis_tready, m_axis_tvalid;
  wire [7:0] m_axis_tdata;
  zeropoint_relu block(.*);

  wire [7:0] raised = less(is_signed, code, lower) ? lower : code;
  wire [7:0] result = less(is_signed, upper, raised) ? upper : raised;
  in_order #(2) order(
    clk, rst, s_axis_tready, s_axis_tvalid, result, m_axis_tvalid, m_axis_tready, m_axis_tdata);
  always @* negative_result: cover (m_axis_tvalid && m_axis_tdata == 8'hEC);
endmodule

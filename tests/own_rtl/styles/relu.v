// A ReLU on an AXI stream whose word also has the zero point.
module relu (input clk, rst_n, s_valid, m_ready, input [15:0] s_data,
             output s_ready, m_valid, output [7:0] m_data);
  assign {s_ready, m_valid} = {m_ready, s_valid};
  assign m_data = $signed(s_data[7:0]) < $signed(s_data[15:8]) ? s_data[15:8] : s_data[7:0];
endmodule

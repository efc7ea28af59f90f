// Every result is the largest code of its 2x2 block, in frames of any shape that fits.
// Codes are 0 outside FREE_BITS.
module pool #(parameter FREE_BITS = 255) (
  input clk, rst, s_axis_tvalid, m_axis_tready, input [7:0] any_code,
  input last_row, input [6:0] next_frame
);
  wire [7:0] code = any_code & FREE_BITS;
  // A frame's shape is chosen as the frame before it ends. Its height is chosen row by row.
  reg [6:0] frame;
  wire [1:0] last_x;
  wire last_beat, is_signed, pads_right, pads_below, bypass;
  assign {last_x, last_beat, is_signed, pads_right, pads_below, bypass} = frame;
  reg [1:0] x = 0;
  reg beat = 0, odd_y = 0, in_last_row;
  wire end_of_pixel = beat == last_beat;
  wire end_of_row = end_of_pixel && x == last_x;
  wire end_of_frame = end_of_row && in_last_row;
  wire pad_right = pads_right && x == last_x, pad_below = pads_below && in_last_row;

  wire [15:0] s_axis_tdata =
    {is_signed, bypass, pad_below, pad_right, end_of_frame, end_of_row, end_of_pixel, code};
  wire s_axis_tready, m_axis_tvalid;
  wire [7:0] m_axis_tdata;
  zeropoint_pool block(.*);

  reg [7:0] largest_so_far[0:3];
  wire [7:0] so_far = largest_so_far[{x[1], beat}];
  wire begins = bypass || !x[0] && !odd_y;
  wire completes = bypass || (x[0] || pad_right) && (odd_y || pad_below);
  wire [7:0] largest = begins || less(is_signed, so_far, code) ? code : so_far;
  always @(posedge clk) begin
    if (s_axis_tvalid && s_axis_tready) begin
      largest_so_far[{x[1], beat}] <= largest;
      beat <= !end_of_pixel;
      if (end_of_pixel) x <= x + 1;
      if (end_of_row) {x, odd_y, in_last_row} <= {2'd0, !odd_y, last_row};
      if (end_of_frame) {odd_y, frame} <= {1'b0, next_frame};
    end
    if (rst) {x, beat, odd_y} <= 0;
  end

  in_order #(6) order(
    clk, rst, s_axis_tready, s_axis_tvalid && completes, largest,
    m_axis_tvalid, m_axis_tready, m_axis_tdata);
  always @* padded_corner: cover (m_axis_tvalid && pad_right && pad_below && x == 2 && !bypass);
  // Deeper than the bounded proof, which is the one with all codes.
  if (FREE_BITS != 255) always @* widest: cover (end_of_frame && odd_y && x == 3 && beat && !bypass);
endmodule

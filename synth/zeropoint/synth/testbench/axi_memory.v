
// An AXI4 memory for INCR bursts of whole words. It takes 8 reads and 8 writes at once, and
// answers each in order after LATENCY cycles. Outside its bytes it answers SLVERR.
module zeropoint_tb_memory #(
  parameter [31:0] BASE = 0,
  parameter BYTES = 64, WORD_BYTES = 8, LATENCY = 32
) (
  input wire clk, rst,
  input wire arvalid, output wire arready, input wire [31:0] araddr, input wire [7:0] arlen,
  output reg rvalid, input wire rready, output reg [8*WORD_BYTES-1:0] rdata,
  output reg [1:0] rresp, output reg rlast,
  input wire awvalid, output wire awready, input wire [31:0] awaddr,
  input wire wvalid, output wire wready, input wire [8*WORD_BYTES-1:0] wdata,
  input wire [WORD_BYTES-1:0] wstrb, input wire wlast,
  output wire bvalid, input wire bready, output wire [1:0] bresp
);
  localparam [1:0] OKAY = 0, SLVERR = 2;

  reg [7:0] bytes [0:BYTES-1];
  reg [63:0] cycle;
  integer lane;
  always @(posedge clk) cycle <= rst ? 0 : cycle + 1;

  // Bursts wait in rings of 8. Each 4-bit count says how many have passed one point.
  reg [31:0] read_offset [0:7];
  reg [7:0] read_last_beat [0:7];
  reg [63:0] read_due [0:7];
  reg [3:0] reads_taken, reads_offered, reads_done;
  reg [7:0] read_beat;
  wire [3:0] reads_open = reads_taken - reads_done;
  wire [31:0] read_at = read_offset[reads_offered[2:0]] + read_beat * WORD_BYTES;
  wire read_ends = read_beat == read_last_beat[reads_offered[2:0]];
  wire read_is_due = reads_offered != reads_taken && read_due[reads_offered[2:0]] <= cycle + 1;
  assign arready = !reads_open[3];

  always @(posedge clk) begin
    if (arvalid && arready) begin
      read_offset[reads_taken[2:0]] <= araddr - BASE;
      read_last_beat[reads_taken[2:0]] <= arlen;
      read_due[reads_taken[2:0]] <= cycle + LATENCY;
      reads_taken <= reads_taken + 1;
    end
    if (rvalid && rready && rlast) reads_done <= reads_done + 1;
    if (!rvalid || rready) begin
      rvalid <= read_is_due;
      if (read_is_due) begin
        for (lane = 0; lane < WORD_BYTES; lane = lane + 1)
          rdata[8*lane +: 8] <= read_at < BYTES ? bytes[read_at + lane] : 0;
        rresp <= read_at < BYTES ? OKAY : SLVERR;
        rlast <= read_ends;
        read_beat <= read_ends ? 0 : read_beat + 1;
        reads_offered <= reads_offered + read_ends;
      end
    end
    if (rst) {rvalid, rdata, rresp, rlast, read_beat, reads_taken, reads_offered, reads_done} <= 0;
  end

  reg [31:0] write_offset [0:7];
  reg [63:0] write_due [0:7];
  reg [7:0] write_failed;
  reg [3:0] writes_taken, writes_filled, writes_done;
  reg [7:0] write_beat;
  wire [3:0] writes_open = writes_taken - writes_done;
  wire [31:0] write_at = write_offset[writes_filled[2:0]] + write_beat * WORD_BYTES;
  assign awready = !writes_open[3];
  assign wready = writes_filled != writes_taken;
  assign bvalid = writes_done != writes_filled && write_due[writes_done[2:0]] <= cycle;
  assign bresp = bvalid && write_failed[writes_done[2:0]] ? SLVERR : OKAY;

  genvar strobe;
  generate
    for (strobe = 0; strobe < WORD_BYTES; strobe = strobe + 1) begin : write_lanes
      always @(posedge clk)
        if (wvalid && wready && wstrb[strobe] && write_at < BYTES)
          bytes[write_at + strobe] <= wdata[8*strobe +: 8];
    end
  endgenerate

  always @(posedge clk) begin
    if (awvalid && awready) begin
      write_offset[writes_taken[2:0]] <= awaddr - BASE;
      write_failed[writes_taken[2:0]] <= 0;
      writes_taken <= writes_taken + 1;
    end
    if (wvalid && wready) begin
      if (write_at >= BYTES) write_failed[writes_filled[2:0]] <= 1;
      write_due[writes_filled[2:0]] <= cycle + LATENCY;
      write_beat <= wlast ? 0 : write_beat + 1;
      writes_filled <= writes_filled + wlast;
    end
    if (bvalid && bready) writes_done <= writes_done + 1;
    if (rst) {write_beat, writes_taken, writes_filled, writes_done} <= 0;
  end
endmodule

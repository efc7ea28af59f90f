// The AXI4 rules of the core's DMA. What surrounds it is cut out (`only_the_dma` in test_proofs.py),
// so any copy, region and abort can come at any time.

module address_rules #(parameter BYTES = 4) (
  input clk, rst, valid, ready, id, lock,
  input [31:0] address, input [7:0] length, input [2:0] size, prot, input [1:0] burst,
  input [3:0] cache
);
  held #(54) offer(clk, rst, valid, ready, {id, lock, address, length, size, prot, burst, cache});
  wire [15:0] end_in_page = address[11:0] + (length + 1) * BYTES;
  always @* if (valid) begin
    whole_words: assert (burst == 1 && 1 << size == BYTES && address % BYTES == 0 && !lock);
    at_most_16_beats: assert (length < 16);
    within_4_kib: assert (end_in_page <= 4096);
    up_to_4_kib: cover (end_in_page == 4096 && length == 2);
  end
endmodule

// The bursts that were offered and whose data has not all passed, oldest first.
module open_bursts(
  input clk, rst, valid, ready, input [3:0] length, input beat, output any, on_last_beat
);
  reg [4*16-1:0] lengths;
  reg [3:0] count = 0, beats = 0;
  reg stalled = 0;
  wire opens = valid && !stalled, closes = beat && on_last_beat;
  assign any = count != 0, on_last_beat = beats == lengths[3:0];
  integer n;
  always @(posedge clk) begin
    stalled <= valid && !ready;
    if (closes) lengths <= lengths >> 4;
    for (n = 0; n < 9; n = n + 1) if (opens && n == count - closes) lengths[4*n +: 4] <= length;
    count <= count + opens - closes;
    beats <= closes ? 0 : beats + beat;
    if (rst) {count, beats, stalled} <= 0;
  end
  always @* at_most_8: assert (count <= 8);
endmodule

// RULES picks the channels' rules (0), or those that count reads (1), writes (2) or responses (3).
module dma #(parameter BYTES = 4, RULES = 0) (
  input clk, rst, m_axi_arready, m_axi_awready, m_axi_wready, m_axi_rvalid, m_axi_bvalid,
  input [8*BYTES-1:0] m_axi_rdata, input [1:0] m_axi_rresp, m_axi_bresp
);
  wire m_axi_arvalid, m_axi_awvalid, m_axi_wvalid, m_axi_rready, m_axi_bready, m_axi_wlast;
  wire m_axi_arid, m_axi_awid, m_axi_arlock, m_axi_awlock;
  wire [31:0] m_axi_araddr, m_axi_awaddr;
  wire [7:0] m_axi_arlen, m_axi_awlen;
  wire [3:0] m_axi_arcache, m_axi_awcache;
  wire [2:0] m_axi_arsize, m_axi_awsize, m_axi_arprot, m_axi_awprot;
  wire [1:0] m_axi_arburst, m_axi_awburst;
  wire [8*BYTES-1:0] m_axi_wdata;
  wire [BYTES-1:0] m_axi_wstrb;
  wire m_axi_rlast, m_axi_rid = 0, m_axi_bid = 0;
  zeropoint_core core(.*);

  wire read_beat = m_axi_rvalid && m_axi_rready, write_beat = m_axi_wvalid && m_axi_wready;
  wire any, on_last_beat;
  assign m_axi_rlast = on_last_beat;
  if (RULES == 0) begin : channel
    address_rules #(BYTES) ar(
      clk, rst, m_axi_arvalid, m_axi_arready, m_axi_arid, m_axi_arlock,
      m_axi_araddr, m_axi_arlen, m_axi_arsize, m_axi_arprot, m_axi_arburst, m_axi_arcache);
    address_rules #(BYTES) aw(
      clk, rst, m_axi_awvalid, m_axi_awready, m_axi_awid, m_axi_awlock,
      m_axi_awaddr, m_axi_awlen, m_axi_awsize, m_axi_awprot, m_axi_awburst, m_axi_awcache);
    held #(9 * BYTES + 1) w(
      clk, rst, m_axi_wvalid, m_axi_wready, {m_axi_wdata, m_axi_wstrb, m_axi_wlast});
  end else if (RULES == 1) begin : read
    wire asked = m_axi_arvalid && m_axi_arready;
    open_bursts bursts(clk, rst, asked, 1'b1, m_axi_arlen[3:0], read_beat, any, on_last_beat);
    always @* begin
      assume (any || !m_axi_rvalid);
      burst_ends: cover (read_beat && m_axi_rlast);
    end
  end else if (RULES == 2) begin : write
    open_bursts bursts(
      clk, rst, m_axi_awvalid, m_axi_awready, m_axi_awlen[3:0], write_beat, any, on_last_beat);
    reg was_inside_a_burst = 0;
    always @(posedge clk) was_inside_a_burst <= write_beat && !m_axi_wlast;
    always @* begin
      wlast_ends_each_burst: assert (!m_axi_wvalid || any && m_axi_wlast == on_last_beat);
      second_beat_ends_a_burst: cover (write_beat && m_axi_wlast && was_inside_a_burst);
    end
  end else begin : response
    reg [3:0] unanswered = 0;
    wire answered = m_axi_bvalid && m_axi_bready;
    always @(posedge clk)
      unanswered <= rst ? 0 : unanswered + (m_axi_awvalid && m_axi_awready) - answered;
    always @* begin
      assume (unanswered != 0 || !m_axi_bvalid);
      at_most_8_unanswered: assert (unanswered <= 8);
      eight_unanswered: cover (unanswered == 8);
    end
  end
endmodule

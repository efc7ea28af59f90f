  // Every stream pauses at random.
@senders@
  localparam BEATS = @beats@, PATIENCE = @patience@;
  integer received, idle;
  reg taking;
  assign m_axis_tready = taking;

  always @(posedge clk) begin
    taking <= $random % 4 != 0;
    idle <= @moving@ ? 0 : idle + 1;
    if (!rst && m_axis_tvalid && m_axis_tready) begin
      if (received == BEATS) begin
        $display("FAIL: more beats than the %0d of expected.hex", BEATS);
        fail;
      end else if ({1'b0, m_axis_tdata} !== expected_hex[received]) begin
        $display("FAIL: got %h where line %0d of expected.hex has %h", m_axis_tdata, received + 1,
                 expected_hex[received][@top_bit@:0]);
        fail;
      end
      received <= received + 1;
    end
    if (rst) {received, idle} <= 0;
  end

  initial begin
    load_vectors;
    @(negedge rst);
    while (idle < PATIENCE) @(negedge clk);
    if (received != BEATS) begin
      $display("FAIL: only %0d of %0d beats came out", received, BEATS);
      fail;
    end
    $display("PASS: %0d of %0d beats are right", received, BEATS);
    $finish;
  end

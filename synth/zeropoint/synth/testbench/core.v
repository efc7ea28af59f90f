  localparam [31:0] BASE = @base@;  // of the memory, just below a 4 KiB boundary
  localparam INFERENCES = @inferences@, CYCLE_LIMIT = @cycle_limit@;
  localparam RESETS_STATE = 1'b@resets_state@;  // before every inference
  localparam OUTPUT_BYTES = @output_bytes@;  // of one inference
  localparam PROGRAM_OFFSET = @program_offset@;  // in the memory
@registers@

  zeropoint_tb_memory #(.BASE(BASE), .BYTES(@memory_bytes@), .WORD_BYTES(@word_bytes@)) memory (
    .clk(clk), .rst(rst),
    .arvalid(m_axi_arvalid), .arready(m_axi_arready), .araddr(m_axi_araddr), .arlen(m_axi_arlen),
    .rvalid(m_axi_rvalid), .rready(m_axi_rready), .rdata(m_axi_rdata), .rresp(m_axi_rresp),
    .rlast(m_axi_rlast),
    .awvalid(m_axi_awvalid), .awready(m_axi_awready), .awaddr(m_axi_awaddr),
    .wvalid(m_axi_wvalid), .wready(m_axi_wready), .wdata(m_axi_wdata), .wstrb(m_axi_wstrb),
    .wlast(m_axi_wlast),
    .bvalid(m_axi_bvalid), .bready(m_axi_bready), .bresp(m_axi_bresp)
  );
  assign m_axi_rid = 0, m_axi_bid = 0;

  // The host acts at falling edges, when the core's outputs are settled.
  reg write_valid, read_valid;
  reg [11:0] address;
  reg [31:0] write_data, read_data;
  assign s_axi_awvalid = write_valid, s_axi_awaddr = address, s_axi_awprot = 0;
  assign s_axi_wvalid = write_valid, s_axi_wdata = write_data, s_axi_wstrb = 4'hF;
  assign s_axi_arvalid = read_valid, s_axi_araddr = address, s_axi_arprot = 0;
  assign s_axi_bready = 1, s_axi_rready = 1;

  task write_register(input [11:0] offset, input [31:0] value);
    begin
      {write_valid, address, write_data} = {1'b1, offset, value};
      while (!s_axi_awready) @(negedge clk);  // the core takes address and data together
      @(negedge clk) write_valid = 0;
      while (!s_axi_bvalid) @(negedge clk);
      @(negedge clk);
    end
  endtask

  task read_register(input [11:0] offset);
    begin
      {read_valid, address} = {1'b1, offset};
      while (!s_axi_arready) @(negedge clk);
      @(negedge clk) read_valid = 0;
      while (!s_axi_rvalid) @(negedge clk);
      read_data = s_axi_rdata;
      @(negedge clk);
    end
  endtask

  integer inference, cycles, written = 0, compared = 0, wrong = 0;

  task write_input(input integer offset, input integer bytes);
    for (n = 0; n < bytes; n = n + 1) begin
      memory.bytes[offset + n] = input_hex[written];
      written = written + 1;
    end
  endtask

  task check_output(input integer offset, input integer bytes);
    for (n = 0; n < bytes; n = n + 1) begin
      if ({1'b0, memory.bytes[offset + n]} !== expected_hex[compared]) begin
        if (wrong < 10)
          $display("inference %0d: got %h where line %0d of expected.hex has %h", inference,
                   memory.bytes[offset + n], compared + 1, expected_hex[compared][7:0]);
        wrong = wrong + 1;
      end
      compared = compared + 1;
    end
  endtask

  task run_core(input integer image_offset, input integer image_bytes);
    begin
      write_register(REG_PROGRAM_BASE, BASE + PROGRAM_OFFSET + image_offset);
      write_register(REG_PROGRAM_SIZE, image_bytes);
      write_register(REG_CONTROL, CONTROL_START);
      while (!irq) @(negedge clk);
      read_register(REG_STATUS);
      if (read_data[@error_bits@] != 0) begin
        $display("FAIL: the core stopped with error %0d; see ports.md", read_data[@error_bits@]);
        fail;
      end
      read_register(REG_CYCLES);
      cycles = cycles + read_data;
      write_register(REG_CONTROL, CONTROL_ACKNOWLEDGE);
    end
  endtask

  // The core's own time-out comes first. This one is for a core that does not answer at all.
  reg [32:0] waited;
  always @(posedge clk) begin
    waited <= rst || s_axi_bvalid ? 0 : waited + 1;
    if (!rst && waited > CYCLE_LIMIT + 33'd1000) begin
      $display("FAIL: the core does not answer");
      fail;
    end
  end

  initial begin
    {write_valid, read_valid, address, write_data} = 0;
    load_vectors;
    for (n = 0; n < @image_bytes@; n = n + 1) memory.bytes[PROGRAM_OFFSET + n] = program_hex[n];
    @(negedge rst);
@set_regions@
    write_register(REG_CYCLE_LIMIT, CYCLE_LIMIT);

    for (inference = 0; inference < INFERENCES; inference = inference + 1) begin
      cycles = 0;
      if (inference == 0 || RESETS_STATE) begin  // the model's initial state, if it has any
@reset_state@
      end
@segments@
      $display("inference %0d: %0d cycles", inference, cycles);
    end

    if (wrong != 0) begin
      $display("FAIL: %0d of %0d output bytes are wrong", wrong, compared);
      fail;
    end
    $display("PASS: %0d of %0d output bytes are right", compared, INFERENCES * OUTPUT_BYTES);
    $finish;
  end

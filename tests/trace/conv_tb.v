// Somebody else's design: a 3x3 convolution, requantizer and ReLU that give two codes a beat.
// +fault=NAME plants a mistake. It is traced as a waveform, a log and a memory dump.
`timescale 1ns / 1ps

module conv_unit (
    input wire aclk, aresetn, res_ready,
    output wire res_valid,
    output wire [15:0] res_data
);
  localparam SIDE = 8, DEPTH = 4, CHANNELS = 8, BEATS = SIDE * SIDE * CHANNELS / 2;
  localparam signed ZX = -20, ZY = -30;

  reg [8*16-1:0] fault;
  reg signed [7:0] x[0:SIDE*SIDE*DEPTH-1], w[0:CHANNELS*9*DEPTH-1];
  reg signed [31:0] bias[0:CHANNELS-1], multiplier[0:CHANNELS-1], shift[0:CHANNELS-1];
  initial begin
    if (!$value$plusargs("fault=%s", fault)) fault = "none";
    $readmemh("x.hex", x);
    $readmemh("w.hex", w);
    $readmemh("bias.hex", bias);
    $readmemh("multiplier.hex", multiplier);
    $readmemh("shift.hex", shift);
  end

  function automatic signed [31:0] sum(input integer pixel, channel);
    integer tap, row, column, code;
    begin
      sum = bias[channel];
      for (tap = 0; tap < 9 * DEPTH; tap = tap + 1) begin
        row = pixel / SIDE + tap / DEPTH / 3 - 1;
        column = pixel % SIDE + tap / DEPTH % 3 - 1;
        code = fault == "padding" ? 0 : ZX;
        if (row >= 0 && row < SIDE && column >= 0 && column < SIDE)
          code = x[(row*SIDE+column)*DEPTH+tap%DEPTH];
        if (fault == "unsigned") code = code & 255;
        sum = sum + (code - (fault == "zero_point" ? 0 : ZX)) * w[channel*9*DEPTH+tap];
      end
    end
  endfunction

  function automatic [7:0] result(input integer element);
    integer channel, own;
    reg signed [63:0] product, value, half;
    begin
      channel = fault == "nchw" ? element / (SIDE * SIDE) : element % CHANNELS;
      own = fault == "one_scale" ? 0 : channel;
      value = sum(fault == "nchw" ? element % (SIDE * SIDE) : element / CHANNELS, channel);
      product = value * multiplier[own];
      half = 64'sd1 <<< shift[own] - 1;
      value = product + 64'sd1073741824 >>> 31;
      value = value < 0 ? -(half - value >>> shift[own]) : value + half >>> shift[own];
      if (fault == "one_rounding") value = product + (half <<< 31) >>> 31 + shift[own];
      if (fault == "truncation") value = product >>> 31 + shift[own];
      value = value + ZY;
      if (fault == "wrapping") value = $signed(value[7:0]);
      if (value > 127) value = 127;
      if (value < ZY || fault == "relu_against_0" && value < 0)
        value = fault == "relu_against_0" ? 0 : ZY;
      result = value[7:0];
    end
  endfunction

  integer beat, steps;
  reg valid;
  reg [15:0] data, late;
  wire [31:0] element = 2 * beat - (fault == "late_value");
  assign res_valid = valid && !(fault == "gives_up" && steps > 1);
  assign res_data = fault == "late_data" ? late : data ^ (fault == "restless" && steps > 1);

  always @(posedge aclk) begin
    late <= data;
    steps <= steps + 1;
    if (!aresetn) {beat, steps, valid, data} <= 0;
    else if (!valid || res_ready) begin
      steps <= 0;
      valid <= beat < BEATS && !(fault == "late_data" && valid);
      if (beat < BEATS && !(fault == "late_data" && valid)) begin
        data <= {result(element + 1), element == -1 ? 8'h55 : result(element)};
        if (fault == "reversed") data <= {result(element), result(element + 1)};
        if (fault == "noise" && $random % 9 == 0) data <= $random;
        beat <= beat + 1;
        if (beat == 100 && fault == "dropped") beat <= 102;
        if (beat == 100 && fault == "doubled") {beat, fault} <= {32'd100, 96'd0, "none"};
      end
    end
  end
endmodule

module conv_tb;
  reg clk = 0, rst_n = 0, ready = 1;
  wire valid;
  wire [15:0] data;
  reg [15:0] results[0:255];
  reg [8*64-1:0] trace;
  integer cycle = 0, taken = 0, seed = 7;

  conv_unit dut (clk, rst_n, ready, valid, data);
  always #2.5 clk = !clk;

  initial begin
    if ($value$plusargs("trace=%s", trace)) $dumpfile(trace);
    $dumpvars(0, dut);
  end

  always @(posedge clk) begin
    $display("cycle=%0d valid=%b ready=%b data=%h", cycle, valid, ready, data);
    if (valid && ready) begin
      results[taken] <= data;
      taken <= taken + 1;
    end
    cycle <= cycle + 1;
    rst_n <= cycle > 2;
    if ($test$plusargs("stalls")) ready <= $random(seed) % 3 != 0;
    if (cycle == 700) begin
      $writememh("results.hex", results);
      $finish;
    end
  end
endmodule

// What lies around the generated top: the pins, and stand-ins for the ECP5's primitives.
module board (
    input sys, sys2x, rst, serial_rx,
    output serial_tx,
    output clock, cke, cs_n, ras_n, cas_n, we_n,
    output [12:0] a,
    output [1:0] ba, dm,
    output [15:0] written,
    input [15:0] read,
    input reading
);
    wire [15:0] dq = reading ? read : 16'bz;
    assign written = dq;
    zeropoint_soc soc (
        .clk25(sys), .rst(rst), .serial_rx(serial_rx), .serial_tx(serial_tx),
        .sdram_clock(clock), .sdram_cke(cke), .sdram_cs_n(cs_n), .sdram_ras_n(ras_n),
        .sdram_cas_n(cas_n), .sdram_we_n(we_n), .sdram_a(a), .sdram_ba(ba), .sdram_dm(dm),
        .sdram_dq(dq)
    );
endmodule

// The test checks that its parameters ask for these clocks.
module EHXPLLL #(
    parameter CLKI_DIV = 1, CLKFB_DIV = 1, FEEDBK_PATH = "",
    parameter CLKOP_ENABLE = "", CLKOP_DIV = 1, CLKOP_CPHASE = 0, CLKOP_FPHASE = 0,
    parameter CLKOS_ENABLE = "", CLKOS_DIV = 1, CLKOS_CPHASE = 0, CLKOS_FPHASE = 0,
    parameter CLKOS2_ENABLE = "", CLKOS2_DIV = 1, CLKOS2_CPHASE = 0, CLKOS2_FPHASE = 0,
    parameter CLKOS3_ENABLE = "", CLKOS3_DIV = 1, CLKOS3_CPHASE = 0, CLKOS3_FPHASE = 0
) (input CLKI, RST, STDBY, output CLKOP, CLKOS, CLKOS2, CLKOS3, LOCK);
    assign {CLKOP, CLKOS, CLKOS2, LOCK} = {board.sys, board.sys2x, !board.sys2x, !board.rst};
endmodule

module FD1S3BX (input CK, D, PD, output reg Q);
    always @(posedge CK) Q <= PD || D;
endmodule

module OFS1P3BX (input SCLK, D, PD, SP, output reg Q);
    always @(posedge SCLK) Q <= D;
endmodule

module IFS1P3BX (input SCLK, D, PD, SP, output reg Q);
    always @(posedge SCLK) Q <= D;
endmodule

module ODDRX1F (input SCLK, D0, D1, output Q);
    assign Q = SCLK ? D0 : D1;
endmodule

module TRELLIS_IO #(parameter DIR = "") (inout B, input I, T, output O);
    assign B = T ? 1'bz : I;
    assign O = B;
endmodule

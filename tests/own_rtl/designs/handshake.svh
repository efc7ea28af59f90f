// The ports that every design here has. `fault` plants a mistake: 1 in the values, and 2 in the
// handshake or, without ready, in what is kept from one beat for the next.
    input clk, input rst, input [2:0] fault,
    input in_valid, output reg out_valid,
`ifdef READY
    output in_ready, input out_ready,
`endif

// For uint8 codes. Fault 1: it compares them as signed numbers.
module relu (
    `include "handshake.svh"
    input [15:0] data,  // the zero point, and below it the code
    output reg [7:0] code_n  // inverted
);
    `include "output_stage.svh"
    wire [7:0] zero_point = data[15:8], value = data[7:0];
    wire below = fault == 1 ? $signed(value) < $signed(zero_point) : value < zero_point;

    always @(posedge clk) begin
        if (advance) begin
            out_valid <= take || careless && out_valid;
            code_n <= ~(below ? zero_point : value);
        end
        if (rst) out_valid <= 0;
    end
endmodule

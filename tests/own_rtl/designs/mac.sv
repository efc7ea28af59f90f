// LANES products a beat, all added into one sum. Fault 1: the sum has only 20 bits.
module mac #(parameter LANES = 1) (
    `include "handshake.svh"
    input [8*LANES-1:0] x, input [8*LANES-1:0] w, input last,
    input [7:0] x_zero_point, input [7:0] w_zero_point, input [31:0] bias,
    output reg [31:0] acc
);
    `include "output_stage.svh"
    int partial, total;

    always_comb begin
        total = partial;
        for (int n = 0; n < LANES; n++)
            total += ($signed(x[8*n +: 8]) - $signed(x_zero_point))
                * ($signed(w[8*n +: 8]) - $signed(w_zero_point));
        if (fault == 1) total = (total <<< 12) >>> 12;
    end

    always @(posedge clk) begin
        if (advance) begin
            out_valid <= take && last;
            acc <= total + bias;
        end
        if (take || careless) partial <= last ? 0 : total;
        if (rst) {out_valid, partial} <= 0;
    end
endmodule

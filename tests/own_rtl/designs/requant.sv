// One rounding with ties to even. Fault 1: ties go upward. 3: valid is never set. 4: valid lasts
// only one cycle. 5: an assertion fails. 6: valid is not reset. 7: a loop never ends.
module requant #(parameter LANES = 1, parameter ACC_BITS = 32) (
    `include "handshake.svh"
    input [ACC_BITS*LANES-1:0] acc, input [32*LANES-1:0] multiplier, input [6*LANES-1:0] shift,
    input [7:0] zero_point, output reg [8*LANES-1:0] code
);
    `include "output_stage.svh"
    reg [7:0] earlier_zero_point;
    int turns;

    function automatic [7:0] scale(longint product, int bits, byte offset);
        longint whole = product >>> bits, rest = product - (whole <<< bits);
        longint half = 64'sd1 <<< (bits - 1);
        if (rest > half || rest == half && (whole[0] || fault == 1)) whole++;
        whole += offset;
        return whole > 127 ? 127 : whole < -128 ? -128 : whole;
    endfunction

    always @(posedge clk) begin
        if (advance) begin
            out_valid <= take && fault != 3;
            earlier_zero_point <= zero_point;
            for (int n = 0; n < LANES; n++)
                code[8*n +: 8] <= scale(
                    $signed(acc[ACC_BITS*n +: ACC_BITS]) * $signed(multiplier[32*n +: 32]),
                    31 - $signed(shift[6*n +: 6]), careless ? earlier_zero_point : zero_point);
        end else if (fault == 4) out_valid <= 0;
        if (rst) out_valid <= fault == 6;
        while (fault == 7 && take) turns = $random;
        if (fault == 5 && take) assert (!shift[5]) else $error("a shift to the right");
    end
endmodule

// 2x2 maxima of frames whose pixels are BEATS beats. Fault 1: each maximum starts from 0.
module pool #(parameter HEIGHT = 5, WIDTH = 3, BEATS = 2, LANES = 1) (
    `include "handshake.svh"
    input [8*LANES-1:0] in_code, output reg [8*LANES-1:0] out_code, output reg out_last
);
    `include "output_stage.svh"
    int row, column, beat;
    reg [8*LANES-1:0] best [(WIDTH + 1) / 2 * BEATS], larger;

    always_comb
        for (int n = 0; n < LANES; n++) begin
            automatic byte now = in_code[8*n +: 8];
            automatic byte before_now = best[column / 2 * BEATS + beat][8*n +: 8];
            if (!row[0] && !column[0]) before_now = fault == 1 ? 0 : -128;
            larger[8*n +: 8] = now > before_now ? now : before_now;
        end

    always @(posedge clk) begin
        if (advance) begin
            out_valid <= take && row[0] && column[0];
            out_code <= larger;
            out_last <= row / 2 == HEIGHT / 2 - 1 && column / 2 == WIDTH / 2 - 1 && beat == BEATS - 1;
        end
        if (take) begin
            best[column / 2 * BEATS + beat] <= larger;
            beat <= (beat + 1) % BEATS;
            if (beat == BEATS - 1) column <= (column + 1) % WIDTH;
            // Careless, it carries an odd last row into the next frame.
            if (beat == BEATS - 1 && column == WIDTH - 1) row <= (row + 1) % (HEIGHT - careless);
        end
        if (rst) {out_valid, row, column, beat} <= 0;
    end
endmodule

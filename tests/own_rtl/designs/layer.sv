// Convolution, ReLU and pool on int8 codes, with all that it knows from `zeropoint vectors`. It
// stores a frame, and then gives a code a cycle. Fault 1: the second rounding truncates.
module layer (
    `include "handshake.svh"
    input [7:0] in_code, output reg [7:0] out_code
);
    `include "layer.svh"
    byte weights [WEIGHTS_COUNT], arriving [INPUT_COUNT], frame [INPUT_COUNT];
    int bias [BIAS_COUNT], multiplier [MULTIPLIER_COUNT], shift [SHIFT_COUNT];
    int taken, given;
    reg complete;

    initial begin
        $readmemh("weights.hex", weights);
        $readmemh("bias.hex", bias);
        $readmemh("multiplier.hex", multiplier);
        $readmemh("shift.hex", shift);
    end

`ifdef READY
    wire advance = !out_valid || out_ready || fault == 2;
    assign in_ready = !complete || given == POOL_COUNT;
    wire take = in_valid && in_ready;
`else
    wire advance = 1;
    wire take = in_valid || fault == 2 && taken != 0;
`endif

    function automatic int activated(int y, int x, int channel);
        longint value = bias[channel], half = (64'sd1 <<< -shift[channel]) >>> 1;
        for (int tap = 0; tap < WEIGHTS_COUNT / OUTPUT_CHANNELS; tap++) begin
            int row = y * STRIDE_Y - PAD_TOP + tap / INPUT_CHANNELS / KERNEL_WIDTH;
            int column = x * STRIDE_X - PAD_LEFT + tap / INPUT_CHANNELS % KERNEL_WIDTH;
            int address = (row * INPUT_WIDTH + column) * INPUT_CHANNELS + tap % INPUT_CHANNELS;
            if (row >= 0 && row < INPUT_HEIGHT && column >= 0 && column < INPUT_WIDTH)
                value += (frame[address] - INPUT_ZERO_POINT)
                    * weights[channel * WEIGHTS_COUNT / OUTPUT_CHANNELS + tap];
        end
        value = (value * multiplier[channel] + (64'sd1 <<< 30)) >>> 31;
        if (fault != 1) value += value < 0 && half != 0 ? half - 1 : half;
        value = (value >>> -shift[channel]) + OUTPUT_ZERO_POINT;
        return value < RELU_LOWER ? RELU_LOWER : value > RELU_UPPER ? RELU_UPPER : value;
    endfunction

    function automatic int pooled(int index);
        int pixel = index / POOL_CHANNELS, best = -128;
        for (int n = 0; n < 4; n++) begin
            int code = activated(
                pixel / POOL_WIDTH * 2 + n / 2, pixel % POOL_WIDTH * 2 + n % 2, index % POOL_CHANNELS);
            if (code > best) best = code;
        end
        return best;
    endfunction

    always @(posedge clk) begin
        if (advance) begin
            out_valid <= given < POOL_COUNT;
            if (given < POOL_COUNT) begin
                out_code <= pooled(given);
                given <= given + 1;
            end
        end
        if (complete && given == POOL_COUNT) begin
            frame <= arriving;
            {complete, given} <= 0;
        end
        if (take) begin
            arriving[taken] <= in_code;
            taken <= (taken + 1) % INPUT_COUNT;
            if (taken == INPUT_COUNT - 1) complete <= 1;
        end
        if (rst) begin
            {out_valid, complete, taken} <= 0;
            given <= POOL_COUNT;
        end
    end
endmodule

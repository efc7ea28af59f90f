/* An LSTM's gates in TFLite Micro's 16-bit fixed point. `sigmoids` is its table of 256, and each of
 * the two products has, for each row, four gates of `units` values: input, forget, cell, output. */

static int32_t zp_within(int64_t value, int32_t lowest, int32_t highest) {
    return value < lowest ? lowest : value > highest ? highest : (int32_t)value;
}

static int32_t zp_gate(const int16_t *first, const int16_t *second, uint32_t units, uint32_t gate,
                       uint32_t n) {
    const uint32_t at = (n / units * 4 + gate) * units + n % units;
    return zp_within((int64_t)first[at] + second[at], INT16_MIN, INT16_MAX);
}

static int32_t zp_between_sigmoids(const uint16_t *sigmoids, int64_t value, int bits, int32_t beyond) {
    const int64_t magnitude = value < 0 ? -value : value, index = magnitude >> bits;
    if (index >= 255) return beyond;
    const int32_t below = sigmoids[index], fraction = (int32_t)(magnitude - (index << bits));
    return (below << bits) + fraction * (sigmoids[index + 1] - below);
}

static int32_t zp_sigmoid_16(const uint16_t *sigmoids, int32_t gate) {
    const int32_t upper = zp_between_sigmoids(sigmoids, 3 * gate, 9, INT32_C(0x7FFF) << 10);
    return ((gate >= 0 ? upper : (INT32_C(1) << 25) - upper - 1) + 512) >> 10;
}

/* Of `value` times 2 ** `shift`. */
static int32_t zp_tanh_16(const uint16_t *sigmoids, int32_t value, int shift) {
    const int64_t scaled = zp_q31_product(3 * value, INT64_C(1) << (31 + shift));
    const int32_t upper = zp_between_sigmoids(sigmoids, scaled, 8, INT32_C(0xFFFF) << 8);
    const int32_t magnitude = (upper - (INT32_C(1) << 23) + 128) >> 8;
    return scaled >= 0 ? magnitude : -magnitude;
}

static int64_t zp_rescale(int64_t value, int32_t multiplier, int exponent) {
    return zp_shift_half_away(zp_q31_product(value, multiplier), -exponent);
}

static void zp_lstm_cell(const uint16_t *sigmoids, const int16_t *cell, const int16_t *from_inputs,
                         const int16_t *from_hidden, int16_t *to, uint32_t time, uint32_t count,
                         uint32_t units, int32_t multiplier, int exponent, int32_t clip) {
    from_inputs += 4 * count * time;
    for (uint32_t n = 0; n < count; n++) {
        const int32_t given = zp_sigmoid_16(sigmoids, zp_gate(from_inputs, from_hidden, units, 0, n));
        const int32_t forget = zp_sigmoid_16(sigmoids, zp_gate(from_inputs, from_hidden, units, 1, n));
        const int32_t fresh = zp_tanh_16(sigmoids, zp_gate(from_inputs, from_hidden, units, 2, n), 0);
        const int64_t kept = zp_rescale(forget * cell[n], INT32_C(1) << 30, -14);
        const int64_t added = zp_rescale(given * fresh, multiplier, exponent);
        const int32_t total = zp_within(kept + zp_within(added, INT16_MIN, INT16_MAX), -clip, clip);
        to[n] = (int16_t)zp_within(total, INT16_MIN, INT16_MAX);
    }
}

static void zp_lstm_hidden(const uint16_t *sigmoids, const int16_t *cell, const int16_t *from_inputs,
                           const int16_t *from_hidden, int8_t *to, uint32_t time, uint32_t count,
                           uint32_t units, int32_t multiplier, int exponent, int cell_shift,
                           int zero_point) {
    from_inputs += 4 * count * time;
    for (uint32_t n = 0; n < count; n++) {
        const int32_t shown = zp_sigmoid_16(sigmoids, zp_gate(from_inputs, from_hidden, units, 3, n));
        const int32_t product = shown * zp_tanh_16(sigmoids, cell[n], cell_shift);
        const int64_t code = zp_rescale(product, multiplier, exponent) + zero_point;
        to[n] = (int8_t)zp_within(code, INT8_MIN, INT8_MAX);
    }
}

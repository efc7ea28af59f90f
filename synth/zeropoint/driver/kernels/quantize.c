/* From floats to codes, by integer work on their bits. For each code but the lowest, `thresholds`
 * has the rank of the least float that gives it. */

/* It orders as the float does. */
static uint32_t zp_rank_of_bits(uint32_t bits) { return bits >> 31 ? ~bits : bits | 0x80000000u; }

static int zp_is_nan(uint32_t bits) { return (bits & INT32_MAX) > 0x7F800000u; }

/* Of the 64-bit product, without the shift of a negative number. */
static uint32_t zp_high_word(int64_t first, int64_t second) {
    return (uint32_t)((uint64_t)(first * second) >> 32);
}

static void zp_quantize_by_search(const uint32_t *thresholds, int32_t lowest, int32_t of_nan,
                                  const float *from, void *to, uint32_t count) {
    for (uint32_t n = 0; n < count; n++) {
        const uint32_t bits = zp_bits_of(from[n]), rank = zp_rank_of_bits(bits);
        int32_t reached = 0;
        for (int32_t stride = 128; stride; stride /= 2) {
            if (rank >= thresholds[reached + stride - 1]) reached += stride;
        }
        ((uint8_t *)to)[n] = (uint8_t)(zp_is_nan(bits) ? of_nan : lowest + reached);
    }
}

/* A mantissa times the one of `factors` for its sign and exponent, plus `offset`, is the steps above
 * the lowest code, with 16 fraction bits. That is too high by up to twice `slack`. */
static void zp_quantize(const int32_t *factors, uint32_t offset, uint32_t slack,
                        const uint32_t *thresholds, int32_t lowest, int32_t of_nan,
                        const float *from, void *to, uint32_t count) {
    uint8_t *code = (uint8_t *)to;
    for (const float *const end = from + count; from != end; from++) {
        const uint32_t bits = zp_bits_of(*from);
        const uint32_t fixed = zp_high_word(factors[bits >> 23], bits << 8 | 0x80000000u) + offset;
        int32_t steps = (int32_t)(fixed >> 16);
        if (steps > 255) {
            steps = zp_is_nan(bits) ? of_nan - lowest : fixed >> 31 ? 0 : 255;
        } else if ((fixed & 0xFFFF) <= 2 * slack && steps) {
            steps -= zp_rank_of_bits(bits) < thresholds[steps - 1];
        }
        *code++ = (uint8_t)(lowest + steps);
    }
}

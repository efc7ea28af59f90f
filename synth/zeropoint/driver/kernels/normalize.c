/* Layer and instance normalization, from codes to codes. */

/* 1 / sqrt(value), which is the result over 2 to the power of `shift`. Good to 26 bits. */
static uint32_t zp_reciprocal_root(uint64_t value, int *shift) {
    for (*shift = 62; !(value >> 56); *shift -= 4) value <<= 8;
    for (; !(value >> 62); --*shift) value <<= 2;
    const uint32_t x = (uint32_t)(value >> 32); /* from 1/4 to 1 */
    uint32_t root = 0x88000000u - x / 32 * 9;   /* with 30 fraction bits */
    for (int n = 0; n < 4; n++) {
        const uint32_t one = (uint32_t)(((uint64_t)root * root >> 32) * x >> 32);
        root = (uint32_t)((uint64_t)root * ((UINT32_C(3) << 28) - one) >> 29);
    }
    return root;
}

#include <math.h>
static int32_t zp_normalized_steps(int32_t centred, uint64_t spread, double least_spread,
                                   const double *gain_and_offset) {
    const double value = centred / sqrt((double)spread + least_spread);
    const volatile double product = value * gain_and_offset[0]; /* so that it fuses with no sum */
    const double steps = rint(product + gain_and_offset[1]);
    return steps > 512 ? 512 : steps < -512 ? -512 : (int32_t)steps;
}

/* Rows of `depth` codes that lie `stride` apart. `exact` and `fixed` have a gain and an offset for
 * each place in a row, or for each row. A normalized value has `value_bits` fraction bits. By
 * `fixed` it gives the steps above the lowest code with `bits`, too high by up to twice `slack`. */
static void zp_normalize(const int32_t *fixed, int bits, uint32_t slack, int value_bits,
                         uint64_t fixed_least, int least_bits, const double *exact,
                         double least_spread, int32_t zero_point, int32_t lowest, const void *from,
                         uint32_t flip, void *to, uint32_t count, uint32_t depth, uint32_t stride,
                         uint32_t by_place, uint32_t by_row) {
    const uint32_t fraction = (UINT32_C(1) << bits) - 1;
    for (uint32_t row = 0; row < count / depth; row++) {
        const uint32_t start = row / stride * (depth - 1) * stride + row, end = start + depth * stride;
        uint32_t sum = 0;
        uint64_t squares = 0;
        for (uint32_t at = start; at != end; at += stride) {
            const uint32_t code = ((const uint8_t *)from)[at] ^ flip;
            sum += code, squares += code * code;
        }
        const uint64_t spread = depth * squares - (uint64_t)sum * sum;
        uint32_t slope = 0, intercept = 0; /* they wrap, and the value that they give does not */
        if (spread) {
            int shift;
            const uint64_t root = zp_reciprocal_root((spread << least_bits) + fixed_least, &shift);
            shift -= least_bits / 2 + value_bits + 1;
            slope = (uint32_t)(((root * depth >> shift) + 1) / 2);
            intercept = sum / depth * slope + (uint32_t)(((root * (sum % depth) >> shift) + 1) / 2);
        }
        const int32_t *pair = fixed + 2 * by_row * row;
        for (uint32_t at = start; at != end; at += stride, pair += 2 * by_place) {
            const uint32_t code = ((const uint8_t *)from)[at] ^ flip;
            const int32_t value = (int32_t)(code * slope - intercept);
            const uint32_t raised = zp_high_word(value, pair[0]) + (uint32_t)pair[1];
            int32_t steps = raised >> 31 ? 0 : (int32_t)(raised >> bits);
            if ((raised & fraction) <= 2 * slack) {
                const int32_t centred = (int32_t)(code * depth) - (int32_t)sum;
                steps = zp_normalized_steps(centred, spread, least_spread, exact + (pair - fixed));
                steps = steps + zero_point < lowest ? 0 : steps + zero_point - lowest;
            }
            ((uint8_t *)to)[at] = (uint8_t)(lowest + (steps < 255 ? steps : 255));
        }
    }
}

/* L2 normalization and sums of products of codes, in the 32-bit fixed point of TFLite's kernels. */

/* The product of two numbers with 31 fraction bits. A tie goes up. */
static int64_t zp_q31_product(int64_t first, int64_t second) {
    const int64_t raised = first * second + (INT64_C(1) << 30);
    return raised >= 0 ? raised >> 31 : ~(~raised >> 31);
}

static int64_t zp_shift_half_away(int64_t value, int shift) {
    const int64_t half = (INT64_C(1) << shift) / 2;
    return value >= 0 ? (value + half) >> shift : -((half - value) >> shift);
}

/* 1 / sqrt(sum), as a multiplier with 31 fraction bits and a right shift. The five Newton steps
 * work with 28 fraction bits. */
static int64_t zp_inverse_root(int64_t sum, int *shift) {
    int64_t estimate = 1 << 28;
    *shift = 0;
    if (sum < 2) return INT32_MAX;
    for (*shift = 11; sum >= 1 << 29; ++*shift) sum /= 4;
    for (; sum < 1 << 27; --*shift) sum *= 4;
    const int64_t half = zp_shift_half_away(sum / 2, 1);
    for (int n = 0; n < 5; n++) {
        int64_t cube = 64 * zp_q31_product(zp_q31_product(estimate, estimate), estimate);
        if (cube > INT32_MAX) cube = INT32_MAX;
        estimate = 8 * (zp_q31_product(3 << 27, estimate) - zp_q31_product(half, cube));
    }
    estimate = zp_q31_product(estimate, 1518500250); /* sqrt(1/2) */
    for (; *shift < 0; ++*shift) estimate *= 2;
    return estimate;
}

/* Rows of `depth` codes. The output's scale is 1/128, and its zero point the middle code. */
static void zp_l2_normalize(int64_t (*read)(const void *, uint32_t), const void *from,
                            int zero_point, int is_signed, void *to, uint32_t count,
                            uint32_t depth) {
    for (uint32_t start = 0; start < count; start += depth) {
        int64_t sum = 0;
        int shift;
        for (uint32_t n = start; n < start + depth; n++) {
            sum += (read(from, n) - zero_point) * (read(from, n) - zero_point);
        }
        const int64_t multiplier = zp_inverse_root(sum, &shift);
        const int cancelled = !is_signed ? 0 : shift < 7 ? shift : 7;
        for (uint32_t n = start; n < start + depth; n++) {
            const int64_t raised = (read(from, n) - zero_point) * (128 >> cancelled);
            int64_t code = zp_shift_half_away(zp_q31_product(raised, multiplier), shift - cancelled);
            code = code < -128 ? -128 : code > 127 ? 127 : code;
            zp_put_integer(to, 1, n, is_signed ? code : code + 128);
        }
    }
}

/* `count` sums, each of a row of `depth` codes times the weights of one of `units`. They wrap at
 * 32 bits, and are scaled by multiplier * 2^(exponent - 31). */
static void zp_row_products(int64_t (*read)(const void *, uint32_t), const void *from,
                            int zero_point, const int32_t *weights, const int32_t *biases,
                            int32_t multiplier, int exponent, int output_zero_point, void *to,
                            uint32_t width, uint32_t count, uint32_t units, uint32_t depth) {
    const int64_t limit = INT64_C(1) << 31;
    const int32_t top = width == 1 ? INT8_MAX : INT16_MAX;
    for (uint32_t n = 0; n < count; n++) {
        int64_t sum = biases[n % units];
        for (uint32_t k = 0; k < depth; k++) {
            sum += (read(from, n * depth + k) - zero_point) * weights[n % units * depth + k];
        }
        sum = (int64_t)(uint32_t)(sum + limit) - limit;
        sum *= INT64_C(1) << (exponent < 0 ? 0 : exponent < 31 ? exponent : 31);
        sum = zp_q31_product(sum < -limit ? -limit : sum > limit ? limit : sum, multiplier);
        sum = zp_shift_half_away(sum, exponent < 0 ? -exponent : 0) + output_zero_point;
        zp_put_integer(to, width, n, zp_within(sum, -top - 1, top));
    }
}

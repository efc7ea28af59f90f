/* Softmax over rows of `depth` values. A code's byte, xor `flip`, orders as the code does. Tables
 * go by its distance below the row's largest. No output is more than `most` above its zero point. */

static uint32_t zp_top_code(const uint8_t *row, uint32_t flip, uint32_t depth) {
    uint32_t top = 0;
    for (const uint8_t *const end = row + depth; row != end; row++) {
        if ((*row ^ flip) > top) top = *row ^ flip;
    }
    return top;
}

static uint32_t zp_round_shift(uint32_t value, int shift) { return ((value >> (shift - 1)) + 1) / 2; }

/* 1 / x for x in [1, 2), given with 31 fraction bits, by three Newton steps from 48/17 - 16x/17. */
static uint32_t zp_q31_reciprocal(uint32_t value) {
    const int32_t half = (int32_t)(value / 2);
    int32_t estimate = 1515870810 + (int32_t)zp_q31_product(half, -1010580540);
    for (int n = 0; n < 3; n++) {
        const int32_t error = (1 << 29) - (int32_t)zp_q31_product(half, estimate);
        estimate += 4 * (int32_t)zp_q31_product(estimate, error);
    }
    return estimate < 1 << 30 ? 2 * (uint32_t)estimate : INT32_MAX;
}

/* TFLite Micro's, whose sum has 12 integer bits. */
static void zp_softmax_fixed(const int32_t *powers, const void *from, uint32_t flip, void *to,
                             int32_t zero_point, int32_t most, uint32_t count, uint32_t depth) {
    for (uint32_t start = 0; start < count; start += depth) {
        const uint8_t *const row = (const uint8_t *)from + start;
        const int32_t *const top = powers + zp_top_code(row, flip, depth);
        uint32_t total = 0;
        int shift = 12 + 31 - 8; /* to 256ths */
        for (uint32_t n = 0; n < depth; n++) {
            const uint32_t term = zp_round_shift((uint32_t)*(top - (row[n] ^ flip)), 12);
            total = total + term < total ? UINT32_MAX : total + term;
        }
        for (total += total == 0; total <= INT32_MAX; total *= 2) shift--;
        const uint32_t reciprocal = zp_q31_reciprocal(total);
        if (shift > 32) shift = 32; /* which already leaves nothing of 31 bits */
        for (uint32_t n = 0; n < depth; n++) {
            const uint64_t product = (uint64_t)reciprocal * (uint32_t)*(top - (row[n] ^ flip));
            const int32_t steps = (int32_t)zp_round_shift((uint32_t)((product + (1u << 30)) >> 31), shift);
            ((uint8_t *)to)[start + n] = (uint8_t)(zero_point + (steps < most ? steps : most));
        }
    }
}

/* Rounds a value that is not negative, up to 1,024. By its bits, which keeps a product from fusing
 * with what follows. */
static int32_t zp_nearest(double real, int tie_goes_up) {
    const uint64_t bits = zp_bits_of_double(real);
    const uint32_t high = (uint32_t)(bits >> 32), mantissa = (high & 0xFFFFF) | 0x100000;
    const int exponent = (int)(high >> 20) - 1023;
    if (exponent < -1 || exponent >= 10) return exponent < 0 ? 0 : 1024;
    const uint32_t half = UINT32_C(1) << (19 - exponent);
    const int is_tie = (mantissa & (2 * half - 1)) == half && (uint32_t)bits == 0;
    const int32_t steps = (int32_t)zp_round_shift(mantissa, 20 - exponent);
    return is_tie && !tie_goes_up ? steps - steps % 2 : steps;
}

/* A runtime's own floats. By `method`, it multiplies floats by a reciprocal (0), or divides floats
 * (1) or doubles (2). `factor` is the output's scale, or for method 1 the steps in 1.0. */
static double zp_total_power(int method, const void *powers, const uint8_t *row, uint32_t flip,
                             uint32_t top, uint32_t depth) {
    double wide = 0;
    float narrow = 0;
    for (uint32_t n = 0; n < depth; n++) {
        if (method == 2) wide += ((const double *)powers)[top - (row[n] ^ flip)];
        if (method != 2) narrow += ((const float *)powers)[top - (row[n] ^ flip)];
    }
    return method == 2 ? wide : (double)narrow;
}

static int32_t zp_share(int method, const void *powers, double factor, double total, uint32_t below) {
    if (method == 2) return zp_nearest(((const double *)powers)[below] / total / factor, 0);
    const float power = ((const float *)powers)[below];
    if (method == 1) return zp_nearest((double)power * factor / total, 0);
    const float scaled_total = (float)total * (float)factor, reciprocal = 1 / scaled_total;
    return zp_nearest((double)(float)(power * reciprocal), 1);
}

static void zp_softmax_slowly(int method, const void *powers, double factor, const void *from,
                              uint32_t flip, void *to, int32_t zero_point, int32_t most,
                              uint32_t count, uint32_t depth) {
    for (uint32_t start = 0; start < count; start += depth) {
        const uint8_t *const row = (const uint8_t *)from + start;
        const uint32_t top = zp_top_code(row, flip, depth);
        const double total = zp_total_power(method, powers, row, flip, top, depth);
        for (uint32_t n = 0; n < depth; n++) {
            const int32_t steps = zp_share(method, powers, factor, total, top - (row[n] ^ flip));
            ((uint8_t *)to)[start + n] = (uint8_t)(zero_point + (steps < most ? steps : most));
        }
    }
}

/* The same codes, with floats only next to a tie. `shares` are the powers with 31 fraction bits, and
 * `whole` is the steps in 1.0 with 16. A result is off by less than `spread` / 2^32 of itself. */
static void zp_softmax(const uint32_t *shares, uint32_t whole, uint32_t spread, int method,
                       const void *powers, double factor, const void *from, uint32_t flip, void *to,
                       int32_t zero_point, int32_t most, uint32_t count, uint32_t depth) {
    for (uint32_t start = 0; start < count; start += depth) {
        const uint8_t *const row = (const uint8_t *)from + start;
        const uint32_t top = zp_top_code(row, flip, depth);
        uint64_t sum = 0;
        for (uint32_t n = 0; n < depth; n++) sum += shares[top - (row[n] ^ flip)];
        const uint32_t unit = (uint32_t)(((uint64_t)whole << 32) / sum);
        uint32_t settled = 256; /* the last distance that took floats; a flat row has many alike */
        int32_t settled_steps = 0;
        double total = 0;
        for (uint32_t n = 0; n < depth; n++) {
            const uint32_t below = top - (row[n] ^ flip);
            const uint32_t fixed = (uint32_t)((uint64_t)shares[below] * unit >> 32);
            const uint32_t slack = (uint32_t)((uint64_t)fixed * spread >> 32) + 8;
            int32_t steps = (int32_t)((fixed + 0x8000) >> 16);
            if (((fixed + 0x8000 + slack) & 0xFFFF) <= 2 * slack) {
                if (settled == 256) total = zp_total_power(method, powers, row, flip, top, depth);
                if (settled != below) settled_steps = zp_share(method, powers, factor, total, below);
                settled = below, steps = settled_steps;
            }
            ((uint8_t *)to)[start + n] = (uint8_t)(zero_point + (steps < most ? steps : most));
        }
    }
}

/* Of floats that depend on one code each. `powers` has their exponentials, in rising order. */
static void zp_softmax_to_floats(const double *powers, const void *from, uint32_t flip, float *to,
                                 uint32_t count, uint32_t depth) {
    for (uint32_t start = 0; start < count; start += depth) {
        const uint8_t *const row = (const uint8_t *)from + start;
        const double lowering = 1 / powers[zp_top_code(row, flip, depth)];
        double total = 0;
        for (uint32_t n = 0; n < depth; n++) total += powers[row[n] ^ flip] * lowering;
        const double unit = lowering / total;
        for (uint32_t n = 0; n < depth; n++) to[start + n] = (float)(powers[row[n] ^ flip] * unit);
    }
}

/* exp(x) for x <= 0, or 0 where no float could show it. It halves for each ln 2, and the rest is a
 * series in 64-bit fixed point. */
static double zp_exp_of_negative(double x) {
    static const uint64_t inverse_factorials[] = { /* from 1/17! to 1/0!, with 63 fraction bits */
        UINT64_C(0x654b), UINT64_C(0x6b9fd), UINT64_C(0x6b9fd0),
        UINT64_C(0x64e5d2a), UINT64_C(0x5849184f), UINT64_C(0x47bb63bfe),
        UINT64_C(0x35cc8acfeb), UINT64_C(0x24fc9f6ef14), UINT64_C(0x171de3a556c7),
        UINT64_C(0xd00d00d00d01), UINT64_C(0x6806806806807), UINT64_C(0x2d82d82d82d82e),
        UINT64_C(0x111111111111111), UINT64_C(0x555555555555555), UINT64_C(0x1555555555555555),
        UINT64_C(0x4000000000000000), UINT64_C(0x8000000000000000), UINT64_C(0x8000000000000000),
    };
    const uint64_t bits = zp_bits_of_double(x), one = UINT64_C(1) << 52;
    const uint64_t mantissa = bits % one + one, ln2 = UINT64_C(0xb17217f7d1cf79ac);
    const int shift = (int)(bits >> 52 & 0x7FF) - 1018; /* to 57 fraction bits */
    if (shift > 11) return x < 0 ? 0 : x;
    const uint64_t fixed = shift >= 0 ? mantissa << shift : shift > -64 ? mantissa >> -shift : 0;
    uint32_t halvings = (uint32_t)(fixed >> 32) / ((uint32_t)(ln2 >> 39) + 1);
    uint64_t rest = (fixed << 7) - halvings * ln2, sum = 0;
    if (rest >= ln2) rest -= ln2, halvings++;
    for (int n = 0; n < 18; n++) {
        const uint64_t high = sum >> 32, low = (uint32_t)sum;
        sum = inverse_factorials[n] - high * (rest >> 32) - (high * (uint32_t)rest >> 32) -
              (low * (rest >> 32) >> 32);
    }
    const union {
        uint64_t bits;
        double real;
    } result = {(1021 - halvings) * one + ((sum + 512) >> 10)};
    return result.real;
}

static double zp_times_beta(float real, double beta) {
    if (zp_bits_of_double(beta) == zp_bits_of_double(1)) return (double)real;
    const volatile double product = (double)real * beta; /* so that it fuses with no subtraction */
    return product;
}

static void zp_softmax_of_floats(const float *from, double beta, float *to, uint32_t count,
                                 uint32_t depth) {
    for (uint32_t start = 0; start < count; start += depth) {
        const float *const row = from + start;
        double top = zp_times_beta(row[0], beta), total = 0;
        for (uint32_t n = 1; n < depth; n++) {
            const double real = zp_times_beta(row[n], beta);
            if (real > top) top = real;
        }
        for (uint32_t n = 0; n < depth; n++) total += zp_exp_of_negative(zp_times_beta(row[n], beta) - top);
        for (uint32_t n = 0; n < depth; n++) {
            to[start + n] = (float)(zp_exp_of_negative(zp_times_beta(row[n], beta) - top) / total);
        }
    }
}

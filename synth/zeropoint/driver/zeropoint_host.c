/* The operators that run on the host, with the same bits as the model's runtime.
 *
 * The compiler has put each runtime's rounding and exponentials into tables, so this needs no
 * maths library. Do not build it with -ffast-math.
 */
#include "zeropoint.h"

#define SIGN_BIT 0x80000000u
#define INFINITY_BITS 0x7F800000u
#define Q31_ONE 0x7FFFFFFFu
#define SUM_BITS 12 /* integer bits of the fixed-point softmax's sum */

typedef union {
    float real;
    uint32_t bits;
    uint8_t bytes[4];
} word;

#ifdef __GNUC__
typedef uint32_t __attribute__((may_alias)) any_word;
#else
typedef uint32_t any_word;
#endif

static void copy_bytes(uint8_t *to, const uint8_t *from, uint32_t count) {
    while (count--) *to++ = *from++;
}

static uint32_t bits_at(const uint8_t *at) {
    return at[0] | (uint32_t)at[1] << 8 | (uint32_t)at[2] << 16 | (uint32_t)at[3] << 24;
}

/* Writes whole words between the ragged ends, and reads them too if `from` is aligned as `to` is. */
void zp_copy_words(uint8_t *to, const uint8_t *from, uint32_t bytes) {
    for (; bytes && (uintptr_t)to % 4; bytes--) *to++ = *from++;
    const uint8_t *const end = to + (bytes - bytes % 4);
    if ((uintptr_t)from % 4) {
        for (; to != end; to += 4, from += 4) *(any_word *)(void *)to = bits_at(from);
    }
    for (; to != end; to += 4, from += 4) {
        *(any_word *)(void *)to = *(const any_word *)(const void *)from;
    }
    copy_bytes(to, from, bytes % 4);
}

static word word_at(const uint8_t *words, uint32_t index) {
    word value;
    value.bits = bits_at(words + sizeof value * index);
    return value;
}

/* Along `outer` axes from this one inwards, with `run` bytes at each place. */
static void copy_axes(const zp_axis *axis, uint32_t outer, uint32_t run, const uint8_t *from,
                      uint8_t *to) {
    for (int32_t n = 0; n < (int32_t)axis->length; n++) {
        const uint8_t *source = from + n * axis->from_stride;
        uint8_t *target = to + n * axis->to_stride;
        if (outer > 1) {
            copy_axes(axis + 1, outer - 1, run, source, target);
        } else if (run < 4) {
            copy_bytes(target, source, run);
        } else {
            zp_copy_words(target, source, run);
        }
    }
}

/* The innermost axes that are contiguous on both sides make one run of bytes. */
static void copy(const zp_step *step, const uint8_t *from, uint8_t *to) {
    const zp_axis *axes = (const zp_axis *)step->table;
    uint32_t outer = step->count, run = step->width;
    while (outer && axes[outer - 1].from_stride == (int32_t)run &&
           axes[outer - 1].to_stride == (int32_t)run) {
        run *= axes[--outer].length;
    }
    if (outer) {
        copy_axes(axes, outer, run, from, to);
    } else {
        zp_copy_words(to, from, run);
    }
}

static void look_up(const zp_step *step, const uint8_t *from, uint8_t *to) {
    const uint8_t *table = (const uint8_t *)step->table;
    for (uint32_t n = 0; n < step->count; n++) {
        copy_bytes(to + n * step->width, table + from[n] * step->width, step->width);
    }
}

/* A float's rank orders as the float does. Its code is the count of thresholds that it reaches. */
static void quantize(const zp_step *step, const uint8_t *from, uint8_t *to) {
    const uint32_t *thresholds = (const uint32_t *)step->table;
    for (uint32_t n = 0; n < step->count; n++) {
        const uint32_t bits = word_at(from, n).bits;
        const uint32_t rank = bits & SIGN_BIT ? ~bits : bits | SIGN_BIT;
        int32_t reached = 0;
        for (int32_t stride = 128; stride; stride /= 2) {
            if (rank >= thresholds[reached + stride - 1]) reached += stride;
        }
        const int is_nan = (bits & ~SIGN_BIT) > INFINITY_BITS;
        to[n] = (uint8_t)(is_nan ? step->zero_point : step->lowest + reached);
    }
}

/* The fixed point stays in 32 bits and their product, which a small CPU does without a library.
 * Rounds halves up. No caller has -1 for both operands, whose product would not fit. */
static int32_t q31_multiply(int32_t first, int32_t second) {
    const int64_t raised = (int64_t)first * second + (1 << 30);
    return (int32_t)(raised >= 0 ? raised >> 31 : ~(~raised >> 31));
}

/* 1 / x for x in [1, 2), given with 31 fraction bits, by three Newton steps from 48/17 - 16x/17. */
static int32_t q31_reciprocal(uint32_t value) {
    const int32_t half = (int32_t)(value / 2);
    int32_t estimate = 1515870810 + q31_multiply(half, -1010580540);
    for (int n = 0; n < 3; n++) {
        estimate += 4 * q31_multiply(estimate, (1 << 29) - q31_multiply(half, estimate));
    }
    return estimate < 1 << 30 ? 2 * estimate : (int32_t)Q31_ONE;
}

/* One row of a softmax on codes. */
typedef struct {
    const zp_step *step;
    const uint8_t *from;
    uint8_t *to;
    int flip, top;
} row;

/* Macros, as a build for size would call a function for each element. */
#define BELOW_TOP(at, n) ((at).top - ((at).from[n] ^ (at).flip))
#define ROUND_SHIFT(value, shift) ((((uint32_t)(value) >> ((shift) - 1)) + 1) / 2)

/* No softmax gives fewer than 0 steps, so only the highest code limits them. */
static int32_t most_steps(const zp_step *step) { return step->lowest + 255 - step->zero_point; }

static void softmax_fixed(const row at) {
    const int32_t *powers = (const int32_t *)at.step->table;
    const int32_t zero_point = at.step->zero_point, most = most_steps(at.step);
    const uint32_t depth = at.step->depth;
    uint32_t total = 0;
    int shift = SUM_BITS + 31 - 8; /* to 256ths */
    for (uint32_t n = 0; n < depth; n++) {
        const uint32_t term = ROUND_SHIFT(powers[BELOW_TOP(at, n)], SUM_BITS);
        total = total + term < total ? UINT32_MAX : total + term;
    }
    for (total += total == 0; total <= Q31_ONE; total *= 2) shift--;
    const uint32_t reciprocal = (uint32_t)q31_reciprocal(total);
    if (shift > 32) shift = 32; /* which already leaves nothing of 31 bits */
    for (uint32_t n = 0; n < depth; n++) {
        const uint64_t product = (uint64_t)reciprocal * (uint32_t)powers[BELOW_TOP(at, n)];
        const int32_t steps = (int32_t)ROUND_SHIFT((product + (1u << 30)) >> 31, shift);
        at.to[n] = (uint8_t)(zero_point + (steps < most ? steps : most));
    }
}

/* Rounds a value that is not negative. By its bits, which spares a CPU without floating point
 * five library calls, and keeps a product from fusing with what follows. */
static void put_nearest(const row *at, uint32_t n, double real, int tie_goes_up) {
    const union {
        double real;
        uint64_t bits;
    } value = {real};
    const uint32_t high = (uint32_t)(value.bits >> 32), mantissa = (high & 0xFFFFF) | 0x100000;
    const int exponent = (int)(high >> 20) - 1023;
    int32_t steps = exponent < 0 ? 0 : 1024;
    if (exponent >= -1 && exponent < 10) {
        const uint32_t half = UINT32_C(1) << (19 - exponent);
        const int is_tie = (mantissa & (2 * half - 1)) == half && (uint32_t)value.bits == 0;
        steps = (int32_t)ROUND_SHIFT(mantissa, 20 - exponent);
        if (is_tie && !tie_goes_up) steps -= steps % 2;
    }
    if (steps > most_steps(at->step)) steps = most_steps(at->step);
    at->to[n] = (uint8_t)(at->step->zero_point + steps);
}

static void softmax_float(const row *at) {
    const float *powers = (const float *)at->step->table;
    const double factor = at->step->factor;
    float total = 0;
    for (uint32_t n = 0; n < at->step->depth; n++) total += powers[BELOW_TOP(*at, n)];
    const float scaled_total = total * (float)factor;
    const float reciprocal = 1 / scaled_total;
    for (uint32_t n = 0; n < at->step->depth; n++) {
        const float power = powers[BELOW_TOP(*at, n)];
        if (at->step->kind == ZP_STEP_SOFTMAX_RECIPROCAL) {
            put_nearest(at, n, (double)(float)(power * reciprocal), 1);
        } else {
            put_nearest(at, n, (double)power * factor / (double)total, 0);
        }
    }
}

static void softmax_double(const row *at) {
    const double *powers = (const double *)at->step->table;
    double total = 0;
    for (uint32_t n = 0; n < at->step->depth; n++) total += powers[BELOW_TOP(*at, n)];
    for (uint32_t n = 0; n < at->step->depth; n++) {
        put_nearest(at, n, powers[BELOW_TOP(*at, n)] / total / at->step->factor, 0);
    }
}

static void softmax_of_codes(const zp_step *step, const uint8_t *from, uint8_t *to) {
    const int flip = step->input_signed ? 0x80 : 0;
    for (uint32_t start = 0; start < step->count; start += step->depth) {
        int top = 0;
        for (uint32_t n = start; n < start + step->depth; n++) {
            if ((from[n] ^ flip) > top) top = from[n] ^ flip;
        }
        const row at = {step, from + start, to + start, flip, top};
        if (step->kind == ZP_STEP_SOFTMAX_FIXED) {
            softmax_fixed(at);
        } else if (step->kind == ZP_STEP_SOFTMAX_DOUBLE) {
            softmax_double(&at);
        } else {
            softmax_float(&at);
        }
    }
}

/* exp(x) for x <= 0: halve for each ln 2, whose two parts keep the rest exact, then a series. */
static double exp_of_negative(double x) {
    if (!(x > -700)) return x < 0 ? 0 : x;
    int halvings = (int)(0.5 - x * 0x1.71547652b82fep+0);
    const double rest = x + halvings * 0x1.62e42feep-1 + halvings * 0x1.a39ef35793c76p-33;
    double result = 1;
    for (int n = 16; n; n--) result = 1 + result * rest / n;
    for (double factor = 0.5; halvings; halvings /= 2, factor *= factor) {
        if (halvings % 2) result *= factor;
    }
    return result;
}

static double scaled_real(const zp_step *step, const uint8_t *from, uint32_t n) {
    const volatile double product = (double)word_at(from, n).real * step->factor;
    return product;
}

static void softmax_of_floats(const zp_step *step, const uint8_t *from, uint8_t *to) {
    for (uint32_t start = 0; start < step->count; start += step->depth) {
        const uint32_t end = start + step->depth;
        double top = scaled_real(step, from, start), total = 0;
        for (uint32_t n = start; n < end; n++) {
            if (scaled_real(step, from, n) > top) top = scaled_real(step, from, n);
        }
        for (uint32_t n = start; n < end; n++) {
            total += exp_of_negative(scaled_real(step, from, n) - top);
        }
        for (uint32_t n = start; n < end; n++) {
            word share;
            share.real = (float)(exp_of_negative(scaled_real(step, from, n) - top) / total);
            copy_bytes(to + sizeof share * n, share.bytes, sizeof share);
        }
    }
}

void zp_run_steps(const zp_step *steps, uint32_t first, uint32_t count, uint8_t *memory) {
    for (uint32_t n = first; n < first + count; n++) {
        const zp_step *step = &steps[n];
        const uint8_t *from = memory + step->from;
        uint8_t *to = memory + step->to;
        switch (step->kind) {
            case ZP_STEP_CONSTANT: zp_copy_words(to, (const uint8_t *)step->table, step->count); break;
            case ZP_STEP_COPY: copy(step, from, to); break;
            case ZP_STEP_LOOK_UP: look_up(step, from, to); break;
            case ZP_STEP_QUANTIZE: quantize(step, from, to); break;
            case ZP_STEP_SOFTMAX_OF_FLOATS: softmax_of_floats(step, from, to); break;
            default: softmax_of_codes(step, from, to); break;
        }
    }
}

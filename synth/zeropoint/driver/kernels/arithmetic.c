/* Operations on two floats or two integers. Each operand has a walk for zp_place, to broadcast. */

static void zp_float_pairs(float (*operation)(float, float), const float *a, const uint32_t *a_walk,
                           const float *b, const uint32_t *b_walk, float *to, uint32_t count) {
    for (uint32_t n = 0; n < count; n++) {
        to[n] = operation(a[zp_place(a_walk, n)], b[zp_place(b_walk, n)]);
    }
}

static float zp_float_add(float a, float b) { return a + b; }

static float zp_float_divide(float a, float b) { return a / b; }

#include <math.h>
static float zp_float_floor_divide(float a, float b) { return (float)floor((double)a / (double)b); }

static float zp_float_maximum(float a, float b) { return a > b ? a : b; }

static float zp_float_minimum(float a, float b) { return a < b ? a : b; }

static float zp_float_multiply(float a, float b) { return a * b; }

#include <math.h>
static float zp_float_power(float a, float b) { return (float)pow((double)a, (double)b); }

static float zp_float_prelu(float a, float b) { return a < 0 ? a * b : a; }

static float zp_float_squared_difference(float a, float b) { return (a - b) * (a - b); }

static float zp_float_subtract(float a, float b) { return a - b; }

static int zp_integer_pairs(int64_t (*operation)(int64_t, int64_t), int divides,
                            int64_t (*read)(const void *, uint32_t), const void *a,
                            const uint32_t *a_walk, const void *b, const uint32_t *b_walk, void *to,
                            uint32_t width, uint32_t count) {
    for (uint32_t n = 0; n < count; n++) {
        const int64_t second = read(b, zp_place(b_walk, n));
        if (divides && second == 0) return 1;
        zp_put_integer(to, width, n, operation(read(a, zp_place(a_walk, n)), second));
    }
    return 0;
}

static int64_t zp_integer_add(int64_t a, int64_t b) { return (int64_t)((uint64_t)a + (uint64_t)b); }

static int64_t zp_integer_subtract(int64_t a, int64_t b) {
    return (int64_t)((uint64_t)a - (uint64_t)b);
}

static int64_t zp_integer_multiply(int64_t a, int64_t b) {
    return (int64_t)((uint64_t)a * (uint64_t)b);
}

static int64_t zp_integer_maximum(int64_t a, int64_t b) { return a > b ? a : b; }

static int64_t zp_integer_minimum(int64_t a, int64_t b) { return a < b ? a : b; }

static int64_t zp_integer_divide(int64_t a, int64_t b) {
    return b == -1 ? zp_integer_subtract(0, a) : a / b;
}

static int64_t zp_integer_remainder(int64_t a, int64_t b) { return b == -1 ? 0 : a % b; }

static int64_t zp_integer_floor_divide(int64_t a, int64_t b) {
    return zp_integer_divide(a, b) - (zp_integer_remainder(a, b) && (a < 0) != (b < 0));
}

static int64_t zp_integer_floor_modulo(int64_t a, int64_t b) {
    return zp_integer_subtract(a, zp_integer_multiply(zp_integer_floor_divide(a, b), b));
}

/* Functions of one float. Each is computed as a double and rounded once, as in golden. */

static void zp_map(double (*function)(double), const float *from, float *to, uint32_t count) {
    for (uint32_t n = 0; n < count; n++) to[n] = (float)function((double)from[n]);
}

/* In place. `bounds` are the lower and the upper one. */
static void zp_clamp(float *values, uint32_t count, const float *bounds) {
    for (uint32_t n = 0; n < count; n++) {
        if (values[n] < bounds[0]) values[n] = bounds[0];
        if (values[n] > bounds[1]) values[n] = bounds[1];
    }
}

static double zp_abs(double x) { return x <= 0 ? 0 - x : x; }

#include <math.h>
static double zp_ceil(double x) { return ceil(x); }

#include <math.h>
static double zp_cos(double x) { return cos(x); }

#include <math.h>
static double zp_elu(double x) { return x < -0.5 ? zp_exp_of_negative(x) - 1 : x < 0 ? expm1(x) : x; }

#include <math.h>
static double zp_erf(double x) { return erf(x); }

static double zp_exp(double x) { return x > 0 ? 1 / zp_exp_of_negative(-x) : zp_exp_of_negative(x); }

#include <math.h>
static double zp_floor(double x) { return floor(x); }

#include <math.h>
static double zp_gelu(double x) { return x / 2 * erfc(-x * sqrt(0.5)); }

static double zp_gelu_by_tanh(double x) {
    return x * zp_logistic(2 * 0.7978845608028654 * (x + 0.044715 * (x * x * x)));
}

static double zp_hard_swish(double x) { return x * (x < -3 ? 0 : x > 3 ? 6 : x + 3) / 6; }

static double zp_identity(double x) { return x; }

#include <math.h>
static double zp_log(double x) { return log(x); }

static double zp_logistic(double x) {
    const double power = zp_exp_of_negative(-zp_abs(x));
    return (x < 0 ? power : 1) / (1 + power);
}

static double zp_negate(double x) { return -x; }

static double zp_reciprocal(double x) { return 1 / x; }

#include <math.h>
static double zp_round(double x) { return rint(x); }

#include <math.h>
static double zp_rsqrt(double x) { return 1 / sqrt(x); }

#include <math.h>
static double zp_sin(double x) { return sin(x); }

#include <math.h>
static double zp_softplus(double x) { return (x > 0 ? x : 0) + log1p(zp_exp_of_negative(-zp_abs(x))); }

#include <math.h>
static double zp_sqrt(double x) { return sqrt(x); }

static double zp_square(double x) { return x * x; }

#include <math.h>
static double zp_tanh(double x) {
    if (!(zp_abs(x) > 0.25)) return tanh(x); /* there the difference below would lose bits */
    const double power = zp_exp_of_negative(-2 * zp_abs(x));
    return (x < 0 ? power - 1 : 1 - power) / (1 + power);
}

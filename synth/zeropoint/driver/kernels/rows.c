/* Kernels that sum or search rows of floats. Sums are doubles, taken in order, as in golden.
 * A product of two floats is exact as a double, so a fused multiply-add changes nothing. */

/* `kept` walks to each of `count` rows, and `reduced` along one of `depth` values. */
static void zp_reduce(double (*statistic)(const float *, const uint32_t *, uint32_t),
                      const float *from, const uint32_t *kept, const uint32_t *reduced, float *to,
                      uint32_t count, uint32_t depth) {
    for (uint32_t n = 0; n < count; n++) {
        to[n] = (float)statistic(from + zp_place(kept, n), reduced, depth);
    }
}

static double zp_row_sum(const float *row, const uint32_t *walk, uint32_t depth) {
    double total = (double)row[0];
    for (uint32_t n = 1; n < depth; n++) total += (double)row[zp_place(walk, n)];
    return total;
}

static double zp_row_mean(const float *row, const uint32_t *walk, uint32_t depth) {
    return zp_row_sum(row, walk, depth) / depth;
}

#include <math.h>
static double zp_row_norm(const float *row, const uint32_t *walk, uint32_t depth) {
    double total = 0;
    for (uint32_t n = 0; n < depth; n++) total += zp_square((double)row[zp_place(walk, n)]);
    return sqrt(total);
}

static double zp_row_maximum(const float *row, const uint32_t *walk, uint32_t depth) {
    float best = -1.0f / 0.0f;
    for (uint32_t n = 0; n < depth; n++) best = zp_float_maximum(row[zp_place(walk, n)], best);
    return (double)best;
}

static double zp_row_minimum(const float *row, const uint32_t *walk, uint32_t depth) {
    float best = 1.0f / 0.0f;
    for (uint32_t n = 0; n < depth; n++) best = zp_float_minimum(row[zp_place(walk, n)], best);
    return (double)best;
}

#include <math.h>
static void zp_log_softmax(const float *from, float *to, uint32_t count, uint32_t depth) {
    for (uint32_t start = 0; start < count; start += depth) {
        const float *row = from + start;
        double top = (double)row[0], total = 0;
        for (uint32_t n = 0; n < depth; n++) top = (double)row[n] > top ? (double)row[n] : top;
        for (uint32_t n = 0; n < depth; n++) total += zp_exp_of_negative((double)row[n] - top);
        const double logarithm = log(total);
        for (uint32_t n = 0; n < depth; n++) {
            to[start + n] = (float)((double)row[n] - top - logarithm);
        }
    }
}

/* `count` outputs. Weights are [channel][depth], and `biases` may be NULL. */
static void zp_dense(const float *from, const float *weights, const float *biases, float *to,
                     uint32_t count, uint32_t channels, uint32_t depth) {
    for (uint32_t n = 0; n < count; n++) {
        const float *row = from + n / channels * depth, *own = weights + n % channels * depth;
        double total = (double)row[0] * (double)own[0];
        for (uint32_t k = 1; k < depth; k++) total += (double)row[k] * (double)own[k];
        to[n] = (float)(total + (biases ? (double)biases[n % channels] : 0));
    }
}

/* The core's sums as floats, with a step and a bias for each of `channels`. */
static void zp_real_sums(const int32_t *from, const double *steps, const float *biases, float *to,
                         uint32_t count, uint32_t channels) {
    for (uint32_t n = 0; n < count; n++) {
        to[n] = (float)(from[n] * steps[n % channels]) + biases[n % channels];
    }
}

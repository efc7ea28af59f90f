/* Reads the steps that releases up to 0.2.0 wrote as tables. Later programs carry their own code.
 *
 * This needs no maths library. Do not build it with -ffast-math.
 */
#include "zeropoint.h"

@kernels@

void zp_copy_words(uint8_t *to, const uint8_t *from, uint32_t bytes) { zp_copy(to, from, bytes); }

/* The innermost axes that are contiguous on both sides make one run of bytes. */
static void copy(const zp_step *step, const uint8_t *from, uint8_t *to) {
    const zp_axis *axes = (const zp_axis *)step->table;
    uint32_t outer = step->count, run = step->width;
    while (outer && axes[outer - 1].from_stride == (int32_t)run &&
           axes[outer - 1].to_stride == (int32_t)run) {
        run *= axes[--outer].length;
    }
    if (outer) {
        zp_copy_axes((const int32_t *)step->table, outer, run, from, 0, to, 0);
    } else {
        zp_copy(to, from, run);
    }
}

static void run_step(const zp_step *step, void *from, void *to) {
    const void *const table = step->table;
    const uint32_t count = step->count, flip = step->input_signed ? 0x80 : 0;
    const int32_t zero_point = step->zero_point, most = step->lowest + 255 - zero_point;
    switch (step->kind) {
        case ZP_STEP_CONSTANT: zp_copy(to, table, count); break;
        case ZP_STEP_COPY: copy(step, (const uint8_t *)from, (uint8_t *)to); break;
        case ZP_STEP_LOOK_UP: zp_look_up((const uint8_t *)table, from, to, step->width, count); break;
        case ZP_STEP_QUANTIZE:
            zp_quantize_by_search((const uint32_t *)table, step->lowest, zero_point,
                                  (const float *)from, to, count);
            break;
        case ZP_STEP_SOFTMAX_FIXED:
            zp_softmax_fixed((const int32_t *)table, from, flip, to, zero_point, most, count, step->depth);
            break;
        case ZP_STEP_SOFTMAX_OF_FLOATS:
            zp_softmax_of_floats((const float *)from, step->factor, (float *)to, count, step->depth);
            break;
        default:
            zp_softmax_slowly((int)step->kind - ZP_STEP_SOFTMAX_RECIPROCAL, table, step->factor, from,
                              flip, to, zero_point, most, count, step->depth);
    }
}

void zp_run_steps(const zp_step *steps, uint32_t first, uint32_t count, uint8_t *memory) {
    for (const zp_step *step = steps + first; count--; step++) {
        run_step(step, memory + step->from, memory + step->to);
    }
}

/* What "zeropoint compile --format c" writes. Such a file carries its own copy of this one. */
#ifndef ZEROPOINT_PROGRAM_H
#define ZEROPOINT_PROGRAM_H

#include <stdint.h>

#define ZP_PROGRAM_FORMAT 1u

typedef enum { ZP_INT8, ZP_UINT8, ZP_INT32, ZP_FLOAT32 } zp_type;

/* One of the model's inputs or outputs, in the model's own layout. */
typedef struct {
    const char *name;
    zp_type type;
    uint32_t rank, shape[8];
    uint32_t offset, bytes; /* in the program's memory */
    float scale;            /* real = scale * (code - zero_point); 0 if no one pair applies */
    int32_t zero_point;
} zp_tensor;

/* The steps of the host operators. Only zeropoint_host.c needs to understand them. */
typedef enum {
    ZP_STEP_CONSTANT,           /* table: `count` bytes */
    ZP_STEP_COPY,               /* table: `count` zp_axis, the outermost first */
    ZP_STEP_LOOK_UP,            /* table: `width` bytes for each of the 256 codes */
    ZP_STEP_QUANTIZE,           /* table: 255 uint32_t, the rank of each code's least float */
    ZP_STEP_SOFTMAX_FIXED,      /* table: 256 int32_t, by distance below the row's largest code */
    ZP_STEP_SOFTMAX_RECIPROCAL, /* table: 256 float, the same */
    ZP_STEP_SOFTMAX_DIVIDING,   /* table: 256 float, the same */
    ZP_STEP_SOFTMAX_DOUBLE,     /* table: 256 double, the same */
    ZP_STEP_SOFTMAX_OF_FLOATS
} zp_step_kind;

typedef struct {
    uint32_t length;
    int32_t from_stride, to_stride; /* in bytes */
} zp_axis;

typedef struct {
    zp_step_kind kind;
    uint32_t from, to;     /* offsets in the program's memory */
    uint32_t count, depth; /* elements, and those in one row of a softmax */
    uint32_t width;        /* bytes of an output element */
    uint32_t input_signed;
    int32_t lowest, zero_point; /* of the output's codes; QUANTIZE gives `zero_point` for NaN */
    double factor;
    const void *table;
} zp_step;

typedef struct {
    uint32_t format; /* ZP_PROGRAM_FORMAT; always the first field */
    const uint8_t *image;
    uint32_t image_bytes;
    uint32_t memory_bytes; /* that zp_load needs */
    uint32_t cycle_limit;  /* far more than a correct run takes */
    struct {
        uint32_t offset, bytes;
    } regions[4];
    uint32_t input_count, output_count;
    uint32_t steps_before, steps_after; /* the core's part lies between them */
    const zp_tensor *inputs, *outputs;
    const zp_step *steps;
} zp_program;

#endif

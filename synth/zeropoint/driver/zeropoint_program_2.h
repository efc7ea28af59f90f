/* What format 2 adds. A program of that format carries its own copy of this file. */
#ifndef ZEROPOINT_PROGRAM_2_H
#define ZEROPOINT_PROGRAM_2_H

#define ZP_PROGRAM_FORMAT_2 2u

/* Further values of zp_type and zp_step_kind. */
#define ZP_INT64 ((zp_type)4)
#define ZP_STEP_CALL ((zp_step_kind)15) /* table: a zp_call */

/* A host operator whose code is in the program's own file. Not 0: its operands have no result. */
typedef struct {
    int (*run)(uint8_t *memory);
} zp_call;

/* A part of the program's memory. */
typedef struct {
    uint32_t offset, bytes;
} zp_range;

/* One run of the core or, where `image_bytes` is 0, the host's steps. */
typedef struct {
    uint32_t image_offset, image_bytes; /* its part of the program's image */
    uint32_t step_count;
    const zp_step *steps;
    zp_range from_host, results; /* the core's: inputs that no earlier run had, and all outputs */
} zp_segment;

/* A program of format 2 is a zp_program with one step, whose `table` is this. */
typedef struct {
    uint32_t segment_count;
    const zp_segment *segments;
    uint32_t notes_offset; /* in the program's memory: 64 bytes for the driver's own use */
    zp_segment reset;      /* the steps that give the state its initial values */
    uint32_t damage_offset; /* in that memory: a byte that is 1 while the state is half written */
    uint32_t host_reads_image; /* not 0 if the host finds a tensor in the image */
} zp_segments;

#endif

/* The zeropoint driver: freestanding C99 for a little-endian host, with no heap.
 *
 *   zp_identify once, and zp_set_cache if the host caches the memory; zp_load for each model;
 *   then for each inference: fill zp_input, call zp_run, and read zp_output.
 */
#ifndef ZEROPOINT_H
#define ZEROPOINT_H

#include <stdint.h>

#include "zeropoint_program.h"
#include "zeropoint_program_2.h"
#include "zeropoint_registers.h"

#ifdef __cplusplus
extern "C" {
#endif

/* From 1 to 15, a status is the core's own error code. */
typedef enum {
    ZP_OK = 0,
#define ZP_ENUMERATOR(name, code, meaning) ZP_ERROR_##name = code,
    ZP_CORE_ERRORS(ZP_ENUMERATOR)
#undef ZP_ENUMERATOR
    ZP_ERROR_NO_CORE = 16,
    ZP_ERROR_NO_PROGRAM,
    ZP_ERROR_SMALL_MEMORY,
    ZP_ERROR_NOT_STARTED,
    ZP_ERROR_BUSY,
    ZP_ERROR_INVALID_STATE,
    ZP_ERROR_BAD_OPERAND,
    ZP_ERROR_CACHE_LINES,
    ZP_ERROR_NOT_IN_PLACE
} zp_status;

/* All access to the core's registers; `offset` is in bytes. Neither may be reordered with the
 * host's access to zp_memory. That takes a barrier that covers devices, such as Arm's "dsb sy" or
 * RISC-V's "fence iorw, iorw"; one between threads does not. A cache needs a zp_cache. */
typedef struct {
    uint32_t (*read)(void *context, uint32_t offset);
    void (*write)(void *context, uint32_t offset, uint32_t value);
    void *context;
} zp_hooks;

/* The host's data cache. Each range is whole lines at the host's addresses, and a hook returns once
 * its work is done. A hook may act on the whole cache instead, if that discards no dirty line. */
typedef struct {
    /* Write dirty lines to where the core reads them. NULL for a write-through cache. */
    void (*clean)(void *context, const void *start, uint32_t bytes);
    /* Drop the lines, so that the next reads come from memory. None of them is dirty. */
    void (*invalidate)(void *context, const void *start, uint32_t bytes);
    void *context;
    uint32_t line_bytes; /* a power of 2; of several levels, the longest */
} zp_cache_hooks;

/* Room for zp_set_cache, which fills it in. */
typedef struct {
    zp_cache_hooks hooks;
} zp_cache;

/* A block that both the host and the core reach. */
typedef struct {
    void *host;           /* a multiple of 4 */
    uint32_t bus_address; /* as the core sees it; a multiple of 64 */
    uint32_t bytes;
} zp_memory;

typedef struct {
    uint32_t cycles;
    uint32_t command_index; /* the command reached; after an error, look there or just before */
#define ZP_MEMBER(name, offset) uint32_t name;
    ZP_COUNTERS(ZP_MEMBER)
#undef ZP_MEMBER
} zp_counters;

typedef struct {
    zp_hooks hooks;
    uint32_t version, config; /* the core's, read by zp_identify */
    uint32_t cycle_limit;     /* for each run of the core; set by zp_load, and may be lowered */
    const zp_program *program;
    /* The rest is the driver's own. */
    uint8_t *memory;
    int started; /* the number of the segment under way, from 1; negative once aborted */
    const zp_cache *cache;
    uint32_t image_address;
    zp_counters totals; /* of the finished segments: the core clears its own at each start */
    const zp_segments *list;  /* the program's; NULL if its segments are the converted ones */
    zp_segment converted[3];
} zp_device;

/* Check that the hooks reach a zeropoint core. Call this first. */
zp_status zp_identify(zp_device *device, zp_hooks hooks);

/* Have the driver keep the memory coherent around each run of the core. `cache` must last as long
 * as the device, and serves no other. Call this before zp_load: it unloads the program. From then on
 * the memory must start at a line, and have room to the end of its last one. */
zp_status zp_set_cache(zp_device *device, zp_cache *cache, zp_cache_hooks hooks);

/* Copy the program into `memory` and point the core at it. A program for another config or
 * version is refused; a refusal changes nothing. */
zp_status zp_load(zp_device *device, const zp_program *program, zp_memory memory);

/* As zp_load, but the core reads the program's image where it lies: at `image_address` on its bus,
 * a multiple of 64. `memory` needs only the program's memory_bytes less its image_bytes. */
zp_status zp_load_in_place(zp_device *device, const zp_program *program, zp_memory memory,
                           uint32_t image_address);

/* Where the model's input or output lies, or NULL if the loaded program has none of that index. */
void *zp_input(const zp_device *device, uint32_t index);
const void *zp_output(const zp_device *device, uint32_t index);

/* Run the host operators that come before the core's first segment, and start that. */
zp_status zp_start(zp_device *device);

/* Read STATUS until the core is done, up to `polls` times; 1 suits an interrupt handler. Then
 * clear the interrupt, and run the host operators that follow. If the core has another segment,
 * start it and go on polling. ZP_ERROR_BUSY means that the polls ran out: wait again, or abort.
 * After any other error, just start again; but after ZP_ERROR_TIMEOUT the core stays busy until
 * the bus has answered it. */
zp_status zp_wait(zp_device *device, uint32_t polls);

/* Give the model's state (resource variables, recurrent cells) its initial values, as zp_load does.
 * After an error or an abort, zp_start refuses a model with state until this is called. */
zp_status zp_reset_state(zp_device *device);

/* zp_start, then zp_wait. */
zp_status zp_run(zp_device *device, uint32_t polls);

/* End the inference early. zp_wait then gives ZP_ERROR_ABORTED, unless it had just finished. */
void zp_abort(zp_device *device);

/* Of the last inference, or so far of the one under way. All but `command_index` add up
 * over its segments. */
void zp_read_counters(const zp_device *device, zp_counters *counters);

const char *zp_describe(zp_status status);

/* For zeropoint.c. */
void zp_run_steps(const zp_step *steps, uint32_t first, uint32_t count, uint8_t *memory);
void zp_copy_words(uint8_t *to, const uint8_t *from, uint32_t bytes);

#ifdef __cplusplus
}
#endif
#endif

/* Loading and running a program. See zeropoint.h. */
#include "zeropoint.h"

#include <stddef.h>

#define HOST_FAILED UINT32_MAX

enum { PROGRAM, INPUT, OUTPUT, SCRATCH }; /* the regions, in the order in which they lie */

static uint32_t read_register(const zp_device *device, uint32_t offset) {
    return device->hooks.read(device->hooks.context, offset);
}

static void write_register(const zp_device *device, uint32_t offset, uint32_t value) {
    device->hooks.write(device->hooks.context, offset, value);
}

/* It stays so after a time-out, for as long as the bus owes the core an answer. */
static int is_busy(const zp_device *device) {
    return (read_register(device, ZP_REG_STATUS) & ZP_STATUS_BUSY_MASK) != 0;
}

static uint32_t line_mask(const zp_device *device) {
    return device->cache ? device->cache->hooks.line_bytes - 1 : 0;
}

typedef enum { CLEAN, INVALIDATE } cache_action;

/* Acts on each line that the bytes touch. */
static void maintain(const zp_device *device, cache_action action, const void *start, uint32_t bytes) {
    if (device->cache == NULL || bytes == 0) return;
    const zp_cache_hooks *hooks = &device->cache->hooks;
    void (*const hook)(void *, const void *, uint32_t) =
        action == CLEAN ? hooks->clean : hooks->invalidate;
    const uint32_t mask = line_mask(device), before = (uint32_t)((uintptr_t)start & mask);
    if (hook == NULL) return;
    hook(hooks->context, (const void *)((uintptr_t)start - before), (before + bytes + mask) & ~mask);
}

static uint32_t header_word(const zp_program *program, uint32_t offset) {
    const uint8_t *at = program->image + offset;
    return at[0] | (uint32_t)at[1] << 8 | (uint32_t)at[2] << 16 | (uint32_t)at[3] << 24;
}

static uint32_t segment_count(const zp_device *device) {
    return device->list ? device->list->segment_count : 3;
}

static const zp_segment *segment_at(const zp_device *device, uint32_t index) {
    return (device->list ? device->list->segments : device->converted) + index;
}

static zp_range region(const zp_program *program, int index) {
    return (zp_range){program->regions[index].offset, program->regions[index].bytes};
}

/* Past the last region. From there on, the memory is the host's alone. */
static uint32_t end_of_regions(const zp_program *program) {
    const zp_range last = region(program, SCRATCH);
    return (last.offset + last.bytes + ZP_IMAGE_ALIGNMENT - 1) & ~(ZP_IMAGE_ALIGNMENT - 1);
}

/* Not 0 if a step has failed. */
static int run_on_host(const zp_device *device, const zp_segment *segment) {
    for (uint32_t n = 0; n < segment->step_count; n++) {
        if (segment->steps[n].kind != ZP_STEP_CALL) {
            zp_run_steps(segment->steps, n, 1, device->memory);
        } else if (((const zp_call *)segment->steps[n].table)->run(device->memory)) {
            return 1;
        }
    }
    return 0;
}

/* Runs the host's segments from this one on. Gives the next of the core's, the count, or
 * HOST_FAILED. */
static uint32_t run_up_to_core(const zp_device *device, uint32_t index) {
    while (index < segment_count(device) && segment_at(device, index)->image_bytes == 0) {
        if (run_on_host(device, segment_at(device, index++))) return HOST_FAILED;
    }
    return index;
}

/* A line of over 64 bytes can hold the host's data beside the core's results. If it were dirty, its
 * eviction would overwrite them. */
static void clean_shared_line(const zp_device *device, uint32_t boundary) {
    const uint8_t *at = device->memory + boundary;
    if ((uintptr_t)at & line_mask(device)) maintain(device, CLEAN, at, 1);
}

static void clean_before(const zp_device *device, const zp_segment *segment) {
    maintain(device, CLEAN, device->memory + segment->from_host.offset, segment->from_host.bytes);
    clean_shared_line(device, device->program->regions[OUTPUT].offset);
    clean_shared_line(device, end_of_regions(device->program));
}

/* Not before the run: a host may fetch a line at any time. It has no use for the scratch region. */
static void invalidate_after(const zp_device *device, const zp_segment *segment) {
    maintain(device, INVALIDATE, device->memory + segment->results.offset, segment->results.bytes);
}

static void start_core(zp_device *device, uint32_t index) {
    const zp_segment *segment = segment_at(device, index);
    if (device->cache) clean_before(device, segment);
    write_register(device, ZP_REG_PROGRAM_BASE, device->image_address + segment->image_offset);
    write_register(device, ZP_REG_PROGRAM_SIZE, segment->image_bytes);
    write_register(device, ZP_REG_CYCLE_LIMIT, device->cycle_limit);
    device->started = (int)index + 1;
    write_register(device, ZP_REG_CONTROL, ZP_CONTROL_START_MASK);
}

/* As a compiler may clear a struct with memset. */
static void clear(volatile void *start, size_t bytes) {
    for (volatile uint8_t *at = (volatile uint8_t *)start; bytes--;) *at++ = 0;
}

static void clear_totals(zp_device *device) {
    device->totals.cycles = 0;
#define ZP_CLEAR(name, offset) device->totals.name = 0;
    ZP_COUNTERS(ZP_CLEAR)
#undef ZP_CLEAR
}

/* NULL for a model without state. */
static uint8_t *state_damage(const zp_device *device) {
    const zp_segments *list = device->list;
    return list && list->reset.step_count ? device->memory + list->damage_offset : NULL;
}

zp_status zp_reset_state(zp_device *device) {
    if (device->program == NULL) return ZP_ERROR_NO_PROGRAM;
    if (is_busy(device)) return ZP_ERROR_BUSY;
    if (state_damage(device)) {
        const zp_segment *reset = &device->list->reset;
        run_on_host(device, reset);
        for (const zp_step *step = reset->steps; step < reset->steps + reset->step_count; step++) {
            if (step->to >= end_of_regions(device->program)) continue; /* the host's own state */
            maintain(device, CLEAN, device->memory + step->to, step->count);
        }
        *state_damage(device) = 0;
        if (device->started) write_register(device, ZP_REG_CONTROL, ZP_CONTROL_ACKNOWLEDGE_MASK);
        device->started = 0;
    }
    return ZP_OK;
}

zp_status zp_identify(zp_device *device, zp_hooks hooks) {
    clear(device, sizeof *device);
    /* Field by field, as a compiler may assign a struct with memcpy. */
    device->hooks.read = hooks.read, device->hooks.write = hooks.write;
    device->hooks.context = hooks.context;
    if (read_register(device, ZP_REG_ID) != ZP_CORE_ID) return ZP_ERROR_NO_CORE;
    device->version = read_register(device, ZP_REG_VERSION);
    device->config = read_register(device, ZP_REG_CONFIG);
    return ZP_OK;
}

zp_status zp_set_cache(zp_device *device, zp_cache *cache, zp_cache_hooks hooks) {
    if (device->version == 0) return ZP_ERROR_NO_CORE;
    if (hooks.line_bytes == 0 || hooks.line_bytes & (hooks.line_bytes - 1)) return ZP_ERROR_CACHE_LINES;
    if (is_busy(device)) return ZP_ERROR_BUSY;
    device->cache = cache;
    cache->hooks.clean = hooks.clean, cache->hooks.invalidate = hooks.invalidate;
    cache->hooks.context = hooks.context, cache->hooks.line_bytes = hooks.line_bytes;
    device->program = NULL;
    device->started = 0;
    return ZP_OK;
}

static zp_status check_program(const zp_device *device, const zp_program *program) {
    if (device->version == 0) return ZP_ERROR_NO_CORE;
    if (program == NULL) return ZP_ERROR_NO_PROGRAM;
    if (program->format == 0 || program->format > ZP_PROGRAM_FORMAT_2) return ZP_ERROR_WRONG_VERSION;
    if (program->image_bytes < ZP_IMAGE_ALIGNMENT || program->image_bytes > program->memory_bytes ||
        header_word(program, ZP_HEADER_MAGIC) != ZP_IMAGE_MAGIC) {
        return ZP_ERROR_BAD_IMAGE;
    }
    /* VERSION reads 1 with or without wide results. A core without them refuses at the start. */
    const uint32_t version = header_word(program, ZP_HEADER_VERSION);
    const int is_wide = version == ZP_WIDE_IMAGE_VERSION;
    if ((is_wide ? ZP_IMAGE_VERSION : version) != device->version) return ZP_ERROR_WRONG_VERSION;
    if (header_word(program, ZP_HEADER_CONFIG) != device->config) return ZP_ERROR_WRONG_CONFIG;
    return ZP_OK;
}

/* The one place that knows format 1, which lists no segments: it has the host's steps, one run of
 * the core, and the host's steps. Gives 0 and changes nothing if the image is to stay `in_place`,
 * and the host looks in the memory for a constant that the core only reshapes. */
static int take_segments(zp_device *device, const zp_program *program, int in_place) {
    if (program->format == ZP_PROGRAM_FORMAT_2) {
        const zp_segments *list = (const zp_segments *)program->steps[0].table;
        if (in_place && list->host_reads_image) return 0;
        device->list = list;
        return 1;
    }
    for (uint32_t n = 0; in_place && n < program->output_count; n++) {
        if (program->outputs[n].offset < program->image_bytes) return 0;
    }
    for (uint32_t n = 0; in_place && n < program->steps_before + program->steps_after; n++) {
        const zp_step *step = &program->steps[n];
        if (step->kind != ZP_STEP_CONSTANT && step->from < program->image_bytes) return 0;
    }
    zp_segment *const before = device->converted, *const core = before + 1, *const after = core + 1;
    clear(device->converted, sizeof device->converted);
    before->steps = program->steps, before->step_count = program->steps_before;
    core->image_bytes = program->image_bytes;
    core->from_host = region(program, INPUT), core->results = region(program, OUTPUT);
    after->step_count = program->steps_after;
    if (after->step_count) after->steps = program->steps + program->steps_before;
    device->list = NULL;
    return 1;
}

static zp_status check_memory(const zp_device *device, const zp_memory *memory, uint32_t needed) {
    if (memory->host == NULL || memory->bytes < needed ||
        needed - 1 > UINT32_MAX - memory->bus_address) {
        return ZP_ERROR_SMALL_MEMORY;
    }
    if (memory->bus_address % ZP_IMAGE_ALIGNMENT || (uintptr_t)memory->host % sizeof(uint32_t)) {
        return ZP_ERROR_MISALIGNED;
    }
    /* A line that is shared with other data could be dirty while the core writes to it. */
    const uint32_t mask = line_mask(device);
    if ((uintptr_t)memory->host & mask || (memory->bytes & ~mask) < needed) return ZP_ERROR_CACHE_LINES;
    return ZP_OK;
}

/* `memory` holds the program's memory from the offset `first` on: 0, or the image's end. */
static zp_status load(zp_device *device, const zp_program *program, const zp_memory *memory,
                      uint32_t first, uint32_t image_address) {
    static const uint32_t bases[] = ZP_REGION_BASES, sizes[] = ZP_REGION_SIZES;
    const zp_status status = check_memory(device, memory, program->memory_bytes - first);
    if (status != ZP_OK) return status;
    if (is_busy(device)) return ZP_ERROR_BUSY;
    if (!take_segments(device, program, first != 0)) return ZP_ERROR_NOT_IN_PLACE;

    device->program = program;
    device->image_address = image_address;
    device->memory = (uint8_t *)((uintptr_t)memory->host - first);
    device->cycle_limit = program->cycle_limit;
    device->started = 0;
    if (first == 0) {
        zp_copy_words(device->memory, program->image, program->image_bytes);
    } else {
        maintain(device, CLEAN, program->image, program->image_bytes); /* a loader may have written it */
    }
    /* Not only the image: what lay here before may still be dirty. */
    maintain(device, CLEAN, memory->host, end_of_regions(program) - first);
    clear_totals(device);
    for (int n = PROGRAM; n <= SCRATCH; n++) {
        const uint32_t address = memory->bus_address + program->regions[n].offset - first;
        write_register(device, bases[n], n == PROGRAM ? image_address : address);
        write_register(device, sizes[n], program->regions[n].bytes);
    }
    return zp_reset_state(device);
}

zp_status zp_load(zp_device *device, const zp_program *program, zp_memory memory) {
    const zp_status status = check_program(device, program);
    return status == ZP_OK ? load(device, program, &memory, 0, memory.bus_address) : status;
}

zp_status zp_load_in_place(zp_device *device, const zp_program *program, zp_memory memory,
                           uint32_t image_address) {
    const zp_status status = check_program(device, program);
    if (status != ZP_OK) return status;
    if (image_address % ZP_IMAGE_ALIGNMENT) return ZP_ERROR_MISALIGNED;
    return load(device, program, &memory, program->regions[INPUT].offset, image_address);
}

void *zp_input(const zp_device *device, uint32_t index) {
    if (device->program == NULL || index >= device->program->input_count) return NULL;
    return device->memory + device->program->inputs[index].offset;
}

const void *zp_output(const zp_device *device, uint32_t index) {
    if (device->program == NULL || index >= device->program->output_count) return NULL;
    return device->memory + device->program->outputs[index].offset;
}

zp_status zp_start(zp_device *device) {
    if (device->program == NULL) return ZP_ERROR_NO_PROGRAM;
    if (is_busy(device)) return ZP_ERROR_BUSY;
    if (state_damage(device)) {
        if (*state_damage(device)) return ZP_ERROR_INVALID_STATE;
        *state_damage(device) = 1;
    }
    clear_totals(device);
    const uint32_t first = run_up_to_core(device, 0);
    if (first == HOST_FAILED) return ZP_ERROR_BAD_OPERAND;
    start_core(device, first);
    return ZP_OK;
}

zp_status zp_wait(zp_device *device, uint32_t polls) {
    if (!device->started) return ZP_ERROR_NOT_STARTED;
    for (;;) {
        uint32_t status = 0;
        while (polls && (status & (ZP_STATUS_DONE_MASK | ZP_STATUS_BUSY_MASK)) != ZP_STATUS_DONE_MASK) {
            status = read_register(device, ZP_REG_STATUS);
            polls--;
        }
        if (!(status & ZP_STATUS_DONE_MASK)) return ZP_ERROR_BUSY;
        const int started = device->started;
        const uint32_t following = (uint32_t)(started < 0 ? -started : started);
        device->started = 0;
        write_register(device, ZP_REG_CONTROL, ZP_CONTROL_ACKNOWLEDGE_MASK);
        invalidate_after(device, segment_at(device, following - 1));
        if (status & ZP_STATUS_ERROR_MASK) {
            return (zp_status)((status & ZP_STATUS_ERROR_MASK) >> ZP_STATUS_ERROR_SHIFT);
        }
        const uint32_t next = run_up_to_core(device, following);
        if (next == segment_count(device)) {
            if (state_damage(device)) *state_damage(device) = 0;
            return ZP_OK;
        }
        if (started < 0) return ZP_ERROR_ABORTED;
        if (next == HOST_FAILED) return ZP_ERROR_BAD_OPERAND;
        zp_read_counters(device, &device->totals);
        start_core(device, next);
    }
}

zp_status zp_run(zp_device *device, uint32_t polls) {
    const zp_status status = zp_start(device);
    return status == ZP_OK ? zp_wait(device, polls) : status;
}

void zp_abort(zp_device *device) {
    if (device->started > 0) device->started = -device->started;
    write_register(device, ZP_REG_CONTROL, ZP_CONTROL_ABORT_MASK);
}

void zp_read_counters(const zp_device *device, zp_counters *counters) {
    counters->command_index = read_register(device, ZP_REG_COMMAND_INDEX);
#define ZP_READ(name, offset) counters->name = device->totals.name + read_register(device, offset);
    ZP_READ(cycles, ZP_REG_CYCLES)
    ZP_COUNTERS(ZP_READ)
#undef ZP_READ
}

const char *zp_describe(zp_status status) {
    switch (status) {
        case ZP_OK: return "no error";
#define ZP_CASE(name, code, meaning) case ZP_ERROR_##name: return meaning;
        ZP_CORE_ERRORS(ZP_CASE)
#undef ZP_CASE
        case ZP_ERROR_BAD_OPERAND: return "a host operator got an index out of range, or divided by 0";
        case ZP_ERROR_NO_CORE: return "the hooks do not reach a zeropoint core";
        case ZP_ERROR_NO_PROGRAM: return "no program is loaded";
        case ZP_ERROR_SMALL_MEMORY: return "the memory has less room than the program's memory_bytes";
        case ZP_ERROR_NOT_STARTED: return "no inference was started";
        case ZP_ERROR_BUSY: return "the core is still busy";
        case ZP_ERROR_INVALID_STATE: return "an inference did not end; call zp_reset_state";
        case ZP_ERROR_CACHE_LINES: return "the memory must be whole cache lines, of a power of 2 bytes";
        case ZP_ERROR_NOT_IN_PLACE: return "the host reads a constant in the image; use zp_load";
    }
    return "an unknown error";
}

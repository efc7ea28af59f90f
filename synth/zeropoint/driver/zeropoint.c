/* Loading and running a program. See zeropoint.h. */
#include "zeropoint.h"

#include <stddef.h>

#define HOST_FAILED UINT32_MAX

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

static uint32_t header_word(const zp_program *program, uint32_t offset) {
    const uint8_t *at = program->image + offset;
    return at[0] | (uint32_t)at[1] << 8 | (uint32_t)at[2] << 16 | (uint32_t)at[3] << 24;
}

/* NULL for format 1, whose segments are always the host's, the core's and the host's. */
static const zp_segments *listed_segments(const zp_program *program) {
    if (program->format == ZP_PROGRAM_FORMAT) return NULL;
    return (const zp_segments *)program->steps[0].table;
}

static uint32_t segment_count(const zp_program *program) {
    const zp_segments *list = listed_segments(program);
    return list ? list->segment_count : 3;
}

static uint32_t image_bytes_of(const zp_program *program, uint32_t segment) {
    const zp_segments *list = listed_segments(program);
    if (list) return list->segments[segment].image_bytes;
    return segment == 1 ? program->image_bytes : 0;
}

/* Not 0 if a step has failed. */
static int run_on_host(const zp_device *device, uint32_t segment) {
    const zp_program *program = device->program;
    const zp_segments *list = listed_segments(program);
    if (list) {
        const zp_segment *own = &list->segments[segment];
        for (uint32_t n = 0; n < own->step_count; n++) {
            if (own->steps[n].kind != ZP_STEP_CALL) {
                zp_run_steps(own->steps, n, 1, device->memory);
            } else if (((const zp_call *)own->steps[n].table)->run(device->memory)) {
                return 1;
            }
        }
    } else if (segment == 0) {
        zp_run_steps(program->steps, 0, program->steps_before, device->memory);
    } else {
        zp_run_steps(program->steps, program->steps_before, program->steps_after, device->memory);
    }
    return 0;
}

/* Runs the host's segments from this one on. Gives the next of the core's, the count, or
 * HOST_FAILED. */
static uint32_t run_up_to_core(const zp_device *device, uint32_t segment) {
    const zp_program *program = device->program;
    while (segment < segment_count(program) && image_bytes_of(program, segment) == 0) {
        if (run_on_host(device, segment++)) return HOST_FAILED;
    }
    return segment;
}

static void start_core(zp_device *device, uint32_t segment) {
    const zp_segments *list = listed_segments(device->program);
    if (list) {
        const zp_segment *own = &list->segments[segment];
        /* zp_device has no room for the block's address, but the input region does not move. */
        const uint32_t block =
            read_register(device, ZP_REG_INPUT_BASE) - device->program->regions[1].offset;
        write_register(device, ZP_REG_PROGRAM_BASE, block + own->image_offset);
        write_register(device, ZP_REG_PROGRAM_SIZE, own->image_bytes);
    }
    write_register(device, ZP_REG_CYCLE_LIMIT, device->cycle_limit);
    device->started = (int)segment + 1;
    write_register(device, ZP_REG_CONTROL, ZP_CONTROL_START_MASK);
}

/* The core clears its counters at each start, so those of earlier segments are kept in memory. */
static zp_counters *totals(const zp_device *device) {
    const zp_segments *list = device->program ? listed_segments(device->program) : NULL;
    return list ? (zp_counters *)(void *)(device->memory + list->totals_offset) : NULL;
}

static void clear_totals(const zp_device *device) {
    volatile uint8_t *bytes = (volatile uint8_t *)totals(device); /* so that no memset is needed */
    for (size_t n = 0; bytes && n < sizeof(zp_counters); n++) bytes[n] = 0;
}

/* NULL for a model without state. */
static uint8_t *state_damage(const zp_device *device) {
    const zp_segments *list = listed_segments(device->program);
    return list && list->reset.step_count ? device->memory + list->damage_offset : NULL;
}

zp_status zp_reset_state(zp_device *device) {
    if (device->program == NULL) return ZP_ERROR_NO_PROGRAM;
    if (is_busy(device)) return ZP_ERROR_BUSY;
    if (state_damage(device)) {
        const zp_segment *reset = &listed_segments(device->program)->reset;
        zp_run_steps(reset->steps, 0, reset->step_count, device->memory);
        *state_damage(device) = 0;
        if (device->started) write_register(device, ZP_REG_CONTROL, ZP_CONTROL_ACKNOWLEDGE_MASK);
        device->started = 0;
    }
    return ZP_OK;
}

zp_status zp_identify(zp_device *device, zp_hooks hooks) {
    device->hooks = hooks;
    device->version = device->config = device->cycle_limit = 0;
    device->program = NULL;
    device->memory = NULL;
    device->started = 0;
    if (read_register(device, ZP_REG_ID) != ZP_CORE_ID) return ZP_ERROR_NO_CORE;
    device->version = read_register(device, ZP_REG_VERSION);
    device->config = read_register(device, ZP_REG_CONFIG);
    return ZP_OK;
}

static zp_status check_program(const zp_device *device, const zp_program *program) {
    if (program->format != ZP_PROGRAM_FORMAT && program->format != ZP_PROGRAM_FORMAT_2) {
        return ZP_ERROR_WRONG_VERSION;
    }
    if (program->image_bytes < ZP_IMAGE_ALIGNMENT || program->image_bytes > program->memory_bytes ||
        header_word(program, ZP_HEADER_MAGIC) != ZP_IMAGE_MAGIC) {
        return ZP_ERROR_BAD_IMAGE;
    }
    /* VERSION reads 1 with or without wide results. A core without them refuses at the start. */
    const uint32_t version = header_word(program, ZP_HEADER_VERSION);
    const int is_wide = version == ZP_WIDE_IMAGE_VERSION && program->format == ZP_PROGRAM_FORMAT_2;
    if ((is_wide ? ZP_IMAGE_VERSION : version) != device->version) return ZP_ERROR_WRONG_VERSION;
    if (header_word(program, ZP_HEADER_CONFIG) != device->config) return ZP_ERROR_WRONG_CONFIG;
    return ZP_OK;
}

zp_status zp_load(zp_device *device, const zp_program *program, zp_memory memory) {
    static const uint32_t bases[] = ZP_REGION_BASES, sizes[] = ZP_REGION_SIZES;
    if (device->version == 0) return ZP_ERROR_NO_CORE;
    if (program == NULL) return ZP_ERROR_NO_PROGRAM;
    const zp_status status = check_program(device, program);
    if (status != ZP_OK) return status;
    if (memory.host == NULL || memory.bytes < program->memory_bytes ||
        program->memory_bytes - 1 > UINT32_MAX - memory.bus_address) {
        return ZP_ERROR_SMALL_MEMORY;
    }
    if (memory.bus_address % ZP_IMAGE_ALIGNMENT || (uintptr_t)memory.host % sizeof(uint32_t)) {
        return ZP_ERROR_MISALIGNED;
    }
    if (is_busy(device)) return ZP_ERROR_BUSY;

    device->program = program;
    device->memory = (uint8_t *)memory.host;
    device->cycle_limit = program->cycle_limit;
    device->started = 0;
    for (uint32_t n = 0; n < program->image_bytes; n++) device->memory[n] = program->image[n];
    clear_totals(device);
    for (uint32_t n = 0; n < sizeof bases / sizeof *bases; n++) {
        write_register(device, bases[n], memory.bus_address + program->regions[n].offset);
        write_register(device, sizes[n], program->regions[n].bytes);
    }
    return zp_reset_state(device);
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
        device->started = 0;
        write_register(device, ZP_REG_CONTROL, ZP_CONTROL_ACKNOWLEDGE_MASK);
        if (status & ZP_STATUS_ERROR_MASK) {
            return (zp_status)((status & ZP_STATUS_ERROR_MASK) >> ZP_STATUS_ERROR_SHIFT);
        }
        const uint32_t next = run_up_to_core(device, (uint32_t)(started < 0 ? -started : started));
        if (next == segment_count(device->program)) {
            if (state_damage(device)) *state_damage(device) = 0;
            return ZP_OK;
        }
        if (started < 0) return ZP_ERROR_ABORTED;
        if (next == HOST_FAILED) return ZP_ERROR_BAD_OPERAND;
        zp_read_counters(device, totals(device));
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
    const zp_counters *earlier = totals(device);
    counters->command_index = read_register(device, ZP_REG_COMMAND_INDEX);
#define ZP_READ(name, offset) \
    counters->name = (earlier ? earlier->name : 0) + read_register(device, offset);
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
    }
    return "an unknown error";
}

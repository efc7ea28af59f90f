/* Calls the driver as its arguments say, and prints each call's status. */
#define _POSIX_C_SOURCE 200112L
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "cache_model.h"
#include "programs.h" /* defines PROGRAMS */
#include "zeropoint.h"

#define BUS_ADDRESS 0xC0000F80u
#define POLLS 10000000u

void *core_open(void);
void core_close(void *core);
uint32_t core_read(void *core, uint32_t offset);
void core_write(void *core, uint32_t offset, uint32_t value);
void *core_map(void *core, uint32_t address, uint32_t size);
void core_fail_at(void *core, uint32_t address, uint32_t size);

static uint32_t read_nothing(void *core, uint32_t offset) { return (void)core, offset; }

static uint32_t read_and_evict(void *core, uint32_t offset) {
    const uint32_t value = core_read(core, offset);
    if (model.lines && offset == ZP_REG_STATUS && value & ZP_STATUS_DONE_MASK) cache_evict();
    return value;
}

/* Puts the cache model before the memory. The bits of `used` give the driver its two hooks. */
static zp_status set_cache(zp_device *device, uint32_t line_bytes, unsigned used) {
    static zp_cache cache;
    const zp_cache_hooks hooks = {used & 1 ? cache_clean : NULL, used & 2 ? cache_invalidate : NULL,
                                  &model, line_bytes};
    model.line_bytes = line_bytes;
    return used ? zp_set_cache(device, &cache, hooks) : ZP_OK;
}

/* `how` is "load" or "place", and may go on with a fault: "-short", "-askew" or "-shifted". */
static zp_status load(zp_device *device, void *core, const zp_program *program, const char *how) {
    const int in_place = strstr(how, "place") != NULL;
    const uint32_t image_at = in_place ? 192 : 0, line = model.line_bytes ? model.line_bytes : 1;
    const uint32_t needed = program->memory_bytes - (in_place ? program->image_bytes : 0);
    const uint32_t bytes = (needed + line - 1) / line * line;
    const uint32_t askew = strstr(how, "askew") ? 8 : 0;
    const uint32_t after = in_place ? image_at + program->image_bytes : 0;
    uint8_t *block = core_map(core, BUS_ADDRESS, bytes + after);
    zp_memory memory = {model.line_bytes ? cache_open(block, bytes) : block, BUS_ADDRESS, bytes};
    if (strstr(how, "short")) memory.bytes--;
    if (strstr(how, "shifted")) memory.host = (uint8_t *)memory.host + 4;
    if (!in_place) return memory.bus_address += askew, zp_load(device, program, memory);
    memcpy(block + bytes + image_at, program->image, program->image_bytes);
    return zp_load_in_place(device, program, memory, BUS_ADDRESS + bytes + image_at + askew);
}

static zp_status infer(zp_device *device, FILE *inputs, FILE *outputs) {
    const zp_program *program = device->program;
    for (uint32_t n = 0; n < program->input_count; n++) {
        if (fread(zp_input(device, n), program->inputs[n].bytes, 1, inputs) != 1) abort();
    }
    const zp_status status = zp_run(device, POLLS);
    for (uint32_t n = 0; status == ZP_OK && n < program->output_count; n++) {
        fwrite(zp_output(device, n), program->outputs[n].bytes, 1, outputs);
    }
    if (zp_input(device, program->input_count) || zp_output(device, program->output_count)) abort();
    return status;
}

int main(int count, char **arguments) {
    static const zp_program *const programs[] = PROGRAMS;
    FILE *inputs = fopen("inputs.bin", "rb"), *outputs = fopen("outputs.bin", "wb");
    void *core = core_open();
    zp_device device;
    if (zp_identify(&device, (zp_hooks){read_nothing, core_write, core}) != ZP_ERROR_NO_CORE ||
        zp_identify(&device, (zp_hooks){read_and_evict, core_write, core}) != ZP_OK) {
        abort();
    }

    for (int n = 1; n < count; n++) {
        char verb[16] = "";
        unsigned first = 0, second = 0;
        zp_status status = ZP_OK;
        zp_counters counters;
        sscanf(arguments[n], "%15s %u %u", verb, &first, &second);
        model.cleaned = model.invalidated = 0;
        if (!strncmp(verb, "load", 4) || !strncmp(verb, "place", 5)) {
            status = load(&device, core, programs[first], verb);
        } else if (!strcmp(verb, "cache")) {
            status = set_cache(&device, first, second);
        } else if (!strcmp(verb, "infer")) {
            status = infer(&device, inputs, outputs);
        } else if (!strcmp(verb, "start")) {
            status = zp_start(&device);
        } else if (!strcmp(verb, "wait")) {
            status = zp_wait(&device, first);
        } else if (!strcmp(verb, "reset")) {
            status = zp_reset_state(&device);
        } else if (!strcmp(verb, "abort")) {
            zp_abort(&device);
        } else if (!strcmp(verb, "limit")) {
            device.cycle_limit = first;
        } else if (!strcmp(verb, "fail")) {
            core_fail_at(core, BUS_ADDRESS + device.program->regions[first].offset, second);
        } else if (!strcmp(verb, "name")) {
            fputs(device.program->inputs[0].name, outputs);
        } else {
            abort();
        }
        zp_read_counters(&device, &counters);
        printf("%u %u %u %u %s\n", (unsigned)counters.cycles, (unsigned)counters.working,
               model.cleaned, model.invalidated, zp_describe(status));
    }
    core_close(core);
    cache_close();
    return fclose(inputs) || fclose(outputs);
}

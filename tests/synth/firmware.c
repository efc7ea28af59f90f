/* Calls the driver as its arguments say, and prints each call's status. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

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
        zp_identify(&device, (zp_hooks){core_read, core_write, core}) != ZP_OK) {
        abort();
    }

    for (int n = 1; n < count; n++) {
        char verb[16] = "";
        unsigned first = 0, second = 0;
        zp_status status = ZP_OK;
        zp_counters counters;
        sscanf(arguments[n], "%15s %u %u", verb, &first, &second);
        if (!strcmp(verb, "load") || !strcmp(verb, "load-short") || !strcmp(verb, "load-askew")) {
            const uint32_t bytes = programs[first]->memory_bytes - !strcmp(verb, "load-short");
            const uint32_t address = BUS_ADDRESS + (strcmp(verb, "load-askew") ? 0u : 8u);
            const zp_memory memory = {core_map(core, address, bytes), address, bytes};
            status = zp_load(&device, programs[first], memory);
        } else if (!strcmp(verb, "infer")) {
            status = infer(&device, inputs, outputs);
        } else if (!strcmp(verb, "start")) {
            status = zp_start(&device);
        } else if (!strcmp(verb, "wait")) {
            status = zp_wait(&device, first);
#ifdef ZP_PROGRAM_FORMAT_2
        } else if (!strcmp(verb, "reset")) {
            status = zp_reset_state(&device);
#endif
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
        printf("%u %u %s\n", (unsigned)counters.cycles, (unsigned)counters.working,
               zp_describe(status));
    }
    core_close(core);
    return fclose(inputs) || fclose(outputs);
}

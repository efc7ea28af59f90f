/* Runs the model on each input of inputs.bin, prints its outputs and cycles, and compares them
 * with expected.bin. Both hold whole tensors, one after the other. */
#include "model.c"
#include "runtime.h"
#include "zeropoint.h"

#define INCLUDE_FILE(name) \
    __asm__(".pushsection .rodata\n.balign 4\n" #name ": .incbin \"" #name ".bin\"\n.popsection"); \
    extern const uint8_t name[]
INCLUDE_FILE(inputs);
INCLUDE_FILE(expected);

static uint8_t memory[IN_PLACE ? MODEL_IN_PLACE_BYTES : MODEL_MEMORY_BYTES]
    __attribute__((aligned(64), section(".noinit")));

static uint32_t read_register(void *base, uint32_t offset) {
    return ((volatile uint32_t *)base)[offset / 4];
}

static void write_register(void *base, uint32_t offset, uint32_t value) {
    __asm__ volatile("" ::: "memory"); /* this CPU keeps its stores in order */
    ((volatile uint32_t *)base)[offset / 4] = value;
}

static void invalidate(void *context, const void *start, uint32_t bytes) {
    (void)context, (void)start, (void)bytes;
    invalidate_data_cache();
}

static zp_status load(zp_device *device) {
    static zp_cache cache;
    const zp_hooks registers = {read_register, write_register, (void *)ZEROPOINT_BASE};
    const zp_memory shared = {memory, (uintptr_t)memory, sizeof memory};
    zp_status status = zp_identify(device, registers);
    if (status == ZP_OK) status = zp_set_cache(device, &cache, (zp_cache_hooks){0, invalidate, 0, 32});
    if (status != ZP_OK) return status;
    CSR(ZEROPOINT_EV_ENABLE) = 1;
    if (!IN_PLACE) return zp_load(device, &model_program, shared);
    return zp_load_in_place(device, &model_program, shared, (uintptr_t)model_program.image);
}

static zp_status infer(zp_device *device) {
    zp_status status = zp_start(device);
    if (status != ZP_OK) return status;
    do {
        await_interrupt(ZEROPOINT_INTERRUPT);
        status = zp_wait(device, 1);
    } while (status == ZP_ERROR_BUSY);
    return status;
}

/* A float is printed as its bits. */
static void print_tensor(const zp_tensor *tensor, const void *values) {
    const uint32_t width = tensor->type == ZP_INT64 ? 8 : tensor->type >= ZP_INT32 ? 4 : 1;
    const uint32_t *words = values;
    for (uint32_t n = 0; n < tensor->bytes / width; n++) {
        print(" ");
        if (tensor->type == ZP_INT8) print_number(((const int8_t *)values)[n]);
        if (tensor->type == ZP_UINT8) print_number(((const uint8_t *)values)[n]);
        if (tensor->type == ZP_INT32) print_number((int32_t)words[n]);
        if (tensor->type == ZP_FLOAT32) print_hex(words[n]);
        if (width == 8) print_number((int64_t)((uint64_t)words[2 * n + 1] << 32 | words[2 * n]));
    }
}

/* Gives the count of bytes that are not as `*wanted` has them, and moves that on. */
static uint32_t print_outputs(const zp_device *device, const uint8_t **wanted) {
    uint32_t wrong = 0;
    for (uint32_t index = 0; index < model_program.output_count; index++) {
        const zp_tensor *tensor = &model_program.outputs[index];
        const uint8_t *values = zp_output(device, index);
        print("  output ");
        print_number(index);
        print(":");
        print_tensor(tensor, values);
        print("\n");
        for (uint32_t n = 0; n < tensor->bytes; n++) wrong += values[n] != *(*wanted)++;
    }
    return wrong;
}

int main(void) {
    const uint8_t *input = inputs, *wanted = expected;
    uint32_t wrong = 0;
    zp_device device;
    zp_status status = load(&device);
    for (uint32_t number = 0; status == ZP_OK && number < INFERENCES; number++) {
        if (RESET_STATE) zp_reset_state(&device);
        for (uint32_t index = 0; index < model_program.input_count; index++) {
            zp_copy_words(zp_input(&device, index), input, model_program.inputs[index].bytes);
            input += model_program.inputs[index].bytes;
        }
        const uint64_t began = uptime();
        status = infer(&device);
        const uint64_t cpu_cycles = uptime() - began;
        if (status != ZP_OK) break;

        zp_counters counters;
        zp_read_counters(&device, &counters);
        print("inference ");
        print_number(number);
        print(": ");
        print_number(counters.cycles);
        print(" cycles in the core, ");
        print_number((int64_t)cpu_cycles);
        print(" for the CPU\n");
        wrong += print_outputs(&device, &wanted);
    }
    if (status != ZP_OK) {
        print("ERROR: ");
        print(zp_describe(status));
        print("\n");
    } else {
        print(wrong ? "FAIL: the outputs differ from golden\n" : "PASS: the outputs equal golden\n");
    }
    return status;
}

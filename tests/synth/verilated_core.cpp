// The Verilated core as a library for C.
#include "bench.h"

struct Core {
    VerilatedContext context;
    std::unique_ptr<Bench> bench;
};

extern "C" {

Core* core_open() {
    auto* core = new Core;
    core->context.threads(1);
    core->context.randReset(2);
    core->context.randSeed(1);
    core->bench = std::make_unique<Bench>(core->context, 1, nullptr);
    core->bench->reset();
    return core;
}

void core_close(Core* core) { delete core; }

uint32_t core_read(Core* core, uint32_t offset) { return core->bench->read_register(offset).value; }

void core_write(Core* core, uint32_t offset, uint32_t value) {
    if (core->bench->write_register(offset, value).response) violation(0, "a write was refused");
}

void* core_map(Core* core, uint32_t address, uint32_t size) {
    core->bench->memory.map(address, size);
    return core->bench->memory.at(address, size);
}

void core_fail_at(Core* core, uint32_t address, uint32_t size) {
    core->bench->memory.fault_address = address;
    core->bench->memory.fault_size = size;
}
}

// The native harness: serves the requests of protocol.py.
// Usage: simulator REQUEST_FD REPLY_FD SEED [TRACE_FILE]

#include "bench.h"

#if VM_COVERAGE
#include "verilated_cov.h"
#endif

int main(int argc, char** argv) {
    if (argc < 4) return 2;
    FILE* requests = fdopen(std::atoi(argv[1]), "rb");
    FILE* replies = fdopen(std::atoi(argv[2]), "wb");
    const uint32_t seed = std::strtoul(argv[3], nullptr, 10);

    VerilatedContext context;
    context.threads(1);
    context.randReset(2);  // RAMs start with random bits, so a read before a write shows
    context.randSeed(seed % 0x7FFFFFFE + 1);
    context.traceEverOn(argc > 4);
    Bench bench(context, seed, argc > 4 ? argv[4] : nullptr);

    for (uint32_t request[3]; std::fread(request, sizeof request, 1, requests) == 1;) {
        const auto [kind, first, second] = request;
        Reply reply;
        const uint8_t* payload = nullptr;
        std::vector<uint8_t>* taken = nullptr;
        switch (kind) {
            case RESET: bench.reset(); break;
            case MAP_MEMORY: bench.memory.map(first, second); break;
            case SET_TIMING: bench.memory.latency = first, bench.memory.stall_chance = second; break;
            case SET_WORD_TIME: bench.memory.word_time = first; break;
            case SET_FAULT: bench.memory.fault_address = first, bench.memory.fault_size = second; break;
            case WRITE_MEMORY: {
                uint8_t* target = bench.memory.at(first, second);
                if (!target || std::fread(target, 1, second, requests) != second) return 2;
                break;
            }
            case READ_MEMORY:
                if (!(payload = bench.memory.at(first, second))) return 2;
                reply.size = second;
                break;
            case WRITE_REGISTER: reply = bench.write_register(first, second); break;
            case WRITE_REGISTER_BYTE:
                // The other bytes carry its complement, which shows if a strobe is ignored.
                reply = bench.write_register(first, ~(second * 0x01010101) ^ 0xFFu << first % 4 * 8,
                                             1 << first % 4);
                break;
            case WATCH_BUS: bench.watches_bus = first; break;
            case READ_REGISTER: reply = bench.read_register(first); break;
            case AWAIT_INTERRUPT: reply = bench.await_interrupt(first); break;
            case TAKE_BEATS:
            case TAKE_EVENTS:
            case TAKE_TRANSFERS:
                taken = &bench.beats[kind == TAKE_BEATS ? first : kind == TAKE_EVENTS ? kEvents : kTransfers];
                payload = taken->data();
                reply.size = taken->size();
                break;
            default: return 2;
        }
        std::fwrite(&reply, sizeof reply, 1, replies);
        if (reply.size) std::fwrite(payload, 1, reply.size, replies);
        std::fflush(replies);
        if (taken) std::vector<uint8_t>().swap(*taken);  // clear() would keep the memory
    }
#if VM_COVERAGE
    context.coveragep()->write("coverage.dat");
#endif
    return 0;
}

// Clocks the simulated SoC as simulator.py asks, over standard input and a pipe for the replies.
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <string>

#include "Vtop.h"
#include "verilated.h"

struct Request {
    uint32_t sent, expected;  // bytes to and from the bridge; those sent follow
    uint32_t cycles;          // to run after that
    uint32_t hold_cpu;
};

int main(int, char **arguments) {
    VerilatedContext context;
    context.randReset(2);  // so that a read before a write shows
    context.randSeed(1);
    Vtop soc(&context);
    FILE *replies = fdopen(atoi(arguments[1]), "wb");
    std::string answer, console;
    const auto tick = [&] {
        soc.clk = 0;
        soc.eval();
        const bool taken = soc.bridge_sink_valid && soc.bridge_sink_ready;
        if (soc.bridge_source_valid) answer += char(soc.bridge_source_data);
        if (soc.serial_source_valid) console += char(soc.serial_source_data);
        soc.clk = 1;
        soc.eval();
        return taken;
    };

    soc.bridge_sink_valid = soc.serial_sink_valid = 0;
    soc.bridge_source_ready = soc.serial_source_ready = soc.hold_cpu = soc.rst = 1;
    for (int n = 0; n < 8; n++) tick();
    soc.rst = 0;
    for (int n = 0; n < 8 || !soc.started; n++) tick();

    for (Request request; fread(&request, sizeof request, 1, stdin) == 1;) {
        answer.clear();
        console.clear();
        soc.hold_cpu = request.hold_cpu;
        for (uint32_t n = 0; n < request.sent; n++) {
            soc.bridge_sink_valid = 1;
            soc.bridge_sink_data = getchar();
            while (!tick()) {}
        }
        soc.bridge_sink_valid = 0;
        while (answer.size() < request.expected) {
            tick();
            if (soc.bridge_sink_ready && answer.size() < request.expected) {
                fprintf(stderr, "Error: the bus gave the bridge no answer\n");
                return 1;
            }
        }
        while (!soc.bridge_sink_ready) tick();
        for (uint32_t n = 0; n < request.cycles; n++) tick();
        const uint32_t printed = console.size();
        fwrite(&printed, sizeof printed, 1, replies);
        fwrite(answer.data(), 1, answer.size(), replies);
        fwrite(console.data(), 1, printed, replies);
        fflush(replies);
    }
}

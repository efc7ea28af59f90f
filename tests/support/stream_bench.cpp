// A block's bench without cocotb; native_blocks.py writes streams.h, and the job on standard input.
// Usage: simulator SEED INPUT_STALLS OUTPUT_STALLS RESET_CYCLE

#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <random>
#include <vector>

#include "Vtop.h"
#include "streams.h"
#include "verilated.h"

constexpr uint32_t kQuietCycles = 500;  // with no beat taken or given, the block is done

struct Stream {
    void* data;
    size_t size;
    uint8_t &valid, &ready;
    std::vector<char> beats;
    std::vector<uint32_t> cycles;  // of each beat that was taken

    std::vector<char> shown() const { return {static_cast<char*>(data), static_cast<char*>(data) + size}; }
};

[[noreturn]] void fail(uint32_t cycle, const char* what) {
    std::fprintf(stderr, "error at cycle %u: %s\n", cycle, what);
    std::exit(1);
}

template <typename T>
void send(const std::vector<T>& values) {
    const uint32_t bytes = values.size() * sizeof(T);
    std::fwrite(&bytes, sizeof bytes, 1, stdout);
    std::fwrite(values.data(), 1, bytes, stdout);
}

int main(int argc, char** argv) {
    if (argc != 5) return 2;
    std::mt19937 random(std::atoi(argv[1]));
    std::bernoulli_distribution input_stalls(std::atof(argv[2])), output_stalls(std::atof(argv[3]));
    uint32_t reset_cycle = std::atoi(argv[4]);
    VerilatedContext context;
    context.threads(1);
    context.randReset(2);
    context.randSeed(std::atoi(argv[1]) + 1);
    Vtop top(&context, "");

#define STREAM(name) Stream{&top.name##_tdata, sizeof top.name##_tdata, top.name##_tvalid, top.name##_tready}
    std::vector<Stream> inputs{INPUT_STREAMS};
    Stream output = STREAM(m_axis);
#define PROBE(name) Stream{&top.name##_data, sizeof top.name##_data, top.name##_valid, top.name##_valid}
    std::vector<Stream> probes{PROBES};
    size_t most_outputs = 0;
    for (auto& input : inputs) {
        uint32_t count;
        if (std::fread(&count, sizeof count, 1, stdin) != 1) return 2;
        input.beats.resize(count * input.size);
        if (std::fread(input.beats.data(), input.size, count, stdin) != count) return 2;
        most_outputs = std::max<size_t>(most_outputs, count);
    }

    const auto clock = [&](bool level) { top.clk = level, top.eval(); };
    const auto reset = [&] {
        for (auto& input : inputs) input.valid = 0, input.cycles.clear();
        output.ready = 0, output.cycles.clear(), output.beats.clear();
        for (auto& probe : probes) probe.beats.clear();
        top.rst = 1;
        for (unsigned count = 0; count < RESET_CYCLES; count++) clock(0), clock(1);
        top.rst = 0;
    };

    reset();
    std::vector<char> offered;  // and not yet taken
    for (uint32_t cycle = 1, last_beat = 0; cycle - last_beat < kQuietCycles; cycle++) {
        if (cycle == reset_cycle) reset(), offered.clear();
        for (auto& input : inputs) {
            const size_t next = input.cycles.size() * input.size;
            if (input.valid && (input.cycles.empty() || input.cycles.back() != cycle - 1)) continue;
            input.valid = next < input.beats.size() && !input_stalls(random);
            if (input.valid) std::memcpy(input.data, &input.beats[next], input.size);
        }
        output.ready = !output_stalls(random);
        clock(0);

        for (auto& input : inputs) {
            if (input.valid && input.ready) input.cycles.push_back(last_beat = cycle);
        }
        for (auto& probe : probes) {
            const auto now = probe.shown();
            if (probe.valid) probe.beats.insert(probe.beats.end(), now.begin(), now.end());
            if (!probe.valid && now != std::vector<char>(probe.size)) fail(cycle, "an idle probe is not 0");
        }
        const auto now = output.valid ? output.shown() : std::vector<char>{};
        if (!offered.empty() && offered != now) fail(cycle, "the output changed while stalled");
        offered = now;
        if (output.valid && output.ready) {
            output.beats.insert(output.beats.end(), now.begin(), now.end());
            output.cycles.push_back(last_beat = cycle);
            offered.clear();
        }
        if (output.cycles.size() > most_outputs) fail(cycle, "more beats than inputs allow");
        clock(1);
    }
    for (auto& input : inputs) send(input.cycles);
    send(output.cycles);
    send(output.beats);
    for (auto& probe : probes) send(probe.beats);
    return 0;
}

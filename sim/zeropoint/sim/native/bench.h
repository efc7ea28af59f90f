// The Verilated core with its clock, its memory, and a host for its registers.
#pragma once

#include <memory>

#include "axi_memory.h"
#include "verilated.h"

#if VM_TRACE_FST
#include "verilated_fst_c.h"
using Trace = VerilatedFstC;
#else
#include "verilated_vcd_c.h"
using Trace = VerilatedVcdC;
#endif

struct Reply {
    uint64_t cycle = 0;
    uint32_t value = 0;
    uint32_t response = 0;
    uint64_t size = 0;
};

struct Transfer {
    uint64_t cycle;
    uint32_t address;
    uint16_t value;
    uint8_t channel, waited;
};

constexpr unsigned kEvents = 4, kTransfers = 5;

class Bench {
  public:
    AxiMemory memory;
    std::vector<uint8_t> beats[kTransfers + 1];  // of the four stages, the events and the bus
    bool watches_bus = false;

    Bench(VerilatedContext& context, uint32_t seed, const char* trace_file)
        : memory(seed), top_(&context, "") {
        if (trace_file) {
            trace_ = std::make_unique<Trace>();
            top_.trace(trace_.get(), 99);
            trace_->open(trace_file);
        }
    }

    ~Bench() {
        top_.final();
        if (trace_) trace_->close();
    }

    void reset() {
        top_.s_axi_awvalid = top_.s_axi_wvalid = top_.s_axi_arvalid = 0;
        top_.s_axi_awprot = top_.s_axi_arprot = 0;
        top_.s_axi_bready = top_.s_axi_rready = 1;
        memory.reset(top_);
        top_.rst = 1;
        for (unsigned count = 0; count < RESET_CYCLES; count++) tick();
        top_.rst = 0;
        for (auto& stage : beats) stage.clear();
        for (bool& waiting : waiting_) waiting = false;
    }

    Reply write_register(uint32_t offset, uint32_t value, uint8_t strobes = 0xF) {
        Reply reply;
        top_.s_axi_awaddr = offset;
        top_.s_axi_wdata = value;
        top_.s_axi_wstrb = strobes;
        top_.s_axi_awvalid = top_.s_axi_wvalid = 1;
        for (unsigned waited = 0; top_.s_axi_awvalid || top_.s_axi_wvalid; waited++) {
            const bool address_taken = top_.s_axi_awready, data_taken = top_.s_axi_wready;
            if (data_taken && top_.s_axi_wvalid) reply.cycle = cycle_;
            tick_patiently(waited);
            if (address_taken) top_.s_axi_awvalid = 0;
            if (data_taken) top_.s_axi_wvalid = 0;
        }
        for (unsigned waited = 0; !top_.s_axi_bvalid; waited++) tick_patiently(waited);
        take_answer(top_.s_axi_bvalid, top_.s_axi_bready, [&] { reply.response = top_.s_axi_bresp; });
        return reply;
    }

    Reply read_register(uint32_t offset) {
        top_.s_axi_araddr = offset;
        top_.s_axi_arvalid = 1;
        for (unsigned waited = 0; !top_.s_axi_arready; waited++) tick_patiently(waited);
        tick();
        top_.s_axi_arvalid = 0;
        for (unsigned waited = 0; !top_.s_axi_rvalid; waited++) tick_patiently(waited);
        Reply reply;
        take_answer(top_.s_axi_rvalid, top_.s_axi_rready,
                    [&] { reply = {cycle_, top_.s_axi_rdata, top_.s_axi_rresp}; });
        return reply;
    }

    Reply await_interrupt(uint32_t most_cycles) {
        for (uint32_t waited = 0; !interrupted_ && waited < most_cycles; waited++) tick();
        return {interrupted_ ? interrupt_cycle_ : cycle_, interrupted_};
    }

  private:
    // One rising edge. The core's outputs come from registers, so they are settled already.
    void tick() {
        if (!top_.rst) memory.drive(top_, cycle_);
        settle(0, cycle_ * CLOCK_PERIOD_NS);
        if (!top_.rst) {
            memory.sample(top_, cycle_);
            record(0, top_.probe_acc_valid, top_.probe_acc_data);
            record(1, top_.probe_requant_valid, top_.probe_requant_data);
            record(2, top_.probe_relu_valid, top_.probe_relu_data);
            record(3, top_.probe_pool_valid, top_.probe_pool_data);
            record(kEvents, top_.probe_events != events_, top_.probe_events);
            events_ = top_.probe_events;
            if (watches_bus) watch_bus();
        }
        if (top_.irq && !interrupted_) interrupt_cycle_ = cycle_;
        interrupted_ = top_.irq;
        settle(1, cycle_ * CLOCK_PERIOD_NS + CLOCK_PERIOD_NS / 2);
        cycle_++;
    }

    void settle(bool clock, uint64_t time) {
        top_.clk = clock;
        top_.eval();
        if (trace_) trace_->dump(time);
    }

    void tick_patiently(unsigned waited) {
        if (waited > REGISTER_PATIENCE) violation(cycle_, "a register access got no answer");
        tick();
    }

    // The host stalls as the memory does, and reads the answer only as it takes it.
    template <typename Read>
    void take_answer(const CData& valid, CData& ready, Read read) {
        for (ready = 0; memory.stalls();) tick();
        if (!valid) violation(cycle_, "a register's answer was withdrawn while it was stalled");
        read();
        ready = 1;
        tick();
    }

    void watch_bus() {
        const Vtop& t = top_;
        watch(CHANNEL_AR, t.m_axi_arvalid, t.m_axi_arready, t.m_axi_araddr, t.m_axi_arlen);
        watch(CHANNEL_R, t.m_axi_rvalid, t.m_axi_rready, 0, t.m_axi_rresp | t.m_axi_rlast << 2);
        watch(CHANNEL_AW, t.m_axi_awvalid, t.m_axi_awready, t.m_axi_awaddr, t.m_axi_awlen);
        watch(CHANNEL_W, t.m_axi_wvalid, t.m_axi_wready, 0, t.m_axi_wstrb);
        watch(CHANNEL_B, t.m_axi_bvalid, t.m_axi_bready, 0, t.m_axi_bresp);
    }

    void watch(uint8_t channel, bool valid, bool ready, uint32_t address, uint16_t value) {
        if (valid && ready) {
            const Transfer transfer{cycle_, address, value, channel, waiting_[channel]};
            const auto* bytes = reinterpret_cast<const uint8_t*>(&transfer);
            beats[kTransfers].insert(beats[kTransfers].end(), bytes, bytes + sizeof transfer);
        }
        waiting_[channel] = valid && !ready;
    }

    template <typename Data>
    void record(int stage, bool valid, const Data& data) {
        if (!valid) return;
        uint8_t beat[sizeof cycle_ + sizeof data];
        std::memcpy(beat, &cycle_, sizeof cycle_);
        std::memcpy(beat + sizeof cycle_, &data, sizeof data);
        beats[stage].insert(beats[stage].end(), beat, beat + sizeof beat);
    }

    Vtop top_;
    std::unique_ptr<Trace> trace_;
    uint64_t cycle_ = 0, interrupt_cycle_ = 0;
    uint8_t events_ = 0;
    bool interrupted_ = false;
    bool waiting_[CHANNEL_B + 1] = {};
};

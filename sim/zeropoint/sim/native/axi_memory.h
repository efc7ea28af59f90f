// An AXI4 memory with the timing of docs/performance.md, which also checks the manager's side.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <deque>
#include <random>
#include <vector>

#include "Vtop.h"
#include "protocol.h"

[[noreturn]] inline void violation(uint64_t cycle, const char* what) {
    std::fprintf(stderr, "protocol error at cycle %llu: %s\n", (unsigned long long)cycle, what);
    std::exit(1);
}

class AxiMemory {
  public:
    using Word = std::remove_reference_t<decltype(Vtop::m_axi_rdata)>;
    using Bytes = std::array<uint8_t, sizeof(Word)>;

    uint32_t latency = 32;
    uint32_t stall_chance = 0;
    uint32_t word_time = 0;
    uint32_t fault_address = 0;
    uint32_t fault_size = 0;

    explicit AxiMemory(uint32_t seed) : random_(seed) {}

    void map(uint32_t address, uint32_t size) {
        base_ = address;
        bytes_.resize(size);
        for (auto& byte : bytes_) byte = random_();
    }

    bool stalls() { return stall_chance && random_() % STALL_SCALE < stall_chance; }

    // Null if the range is not mapped.
    uint8_t* at(uint32_t address, uint32_t size) {
        const bool inside = address >= base_ && uint64_t(address - base_) + size <= bytes_.size();
        return inside ? bytes_.data() + (address - base_) : nullptr;
    }

    void reset(Vtop& top) {
        reads_.clear(), reads_due_.clear(), writes_.clear(), write_beats_.clear(), answers_.clear();
        held_ar_ = held_aw_ = {}, held_w_ = {};
        r_taken_ = b_taken_ = false;
        top.m_axi_rvalid = top.m_axi_bvalid = top.m_axi_rid = top.m_axi_bid = 0;
        top.m_axi_arready = top.m_axi_awready = top.m_axi_wready = 0;
    }

    // Set the memory's signals for the clock edge `cycle`.
    void drive(Vtop& top, uint64_t cycle) {
        top.m_axi_arready = reads_.size() < kOutstanding && !stalls();
        top.m_axi_awready = writes_.size() + answers_.size() < kOutstanding && !stalls();
        top.m_axi_wready = !stalls();
        if (!top.m_axi_rvalid || r_taken_) {
            top.m_axi_rvalid = !reads_.empty() && reads_due_.front() <= cycle && !stalls();
            if (top.m_axi_rvalid) offer_read(top, reads_.front());
        }
        if (!top.m_axi_bvalid || b_taken_) {
            top.m_axi_bvalid = !answers_.empty() && answers_.front().due <= cycle && !stalls();
            if (top.m_axi_bvalid) top.m_axi_bresp = commit(answers_.front());
        }
    }

    // Take what the core shows at the clock edge `cycle`.
    void sample(const Vtop& top, uint64_t cycle) {
        if (held_ar_.taken(top.m_axi_arvalid, top.m_axi_arready, top.m_axi_araddr, top.m_axi_arlen,
                           cycle)) {
            reads_.push_back(burst(top.m_axi_araddr, top.m_axi_arlen, top.m_axi_arsize, cycle));
            for (uint32_t n = 0; n < reads_.back().beats; n++) reads_due_.push_back(reserve(cycle));
        }
        if (held_aw_.taken(top.m_axi_awvalid, top.m_axi_awready, top.m_axi_awaddr, top.m_axi_awlen,
                           cycle)) {
            writes_.push_back(burst(top.m_axi_awaddr, top.m_axi_awlen, top.m_axi_awsize, cycle));
        }
        Bytes data;
        std::memcpy(data.data(), &top.m_axi_wdata, sizeof data);
        if (held_w_.taken(top.m_axi_wvalid, top.m_axi_wready, data,
                          top.m_axi_wstrb << 1 | top.m_axi_wlast, cycle)) {
            const bool last = top.m_axi_wlast;
            write_beats_.push_back({data, top.m_axi_wstrb, last, reserve(cycle)});
        }
        if (!writes_.empty() && write_beats_.size() >= writes_.front().beats) finish_write(cycle);

        r_taken_ = top.m_axi_rvalid && top.m_axi_rready;
        if (r_taken_) {
            reads_due_.pop_front();
            reads_.front().address += sizeof(Word);
            if (--reads_.front().beats == 0) reads_.pop_front();
        }
        b_taken_ = top.m_axi_bvalid && top.m_axi_bready;
        if (b_taken_) answers_.pop_front();
    }

  private:
    static constexpr size_t kOutstanding = 8;
    static constexpr uint8_t kOkay = 0, kSlaveError = 2;

    struct Beat {
        Bytes data;
        uint16_t strobes;
        bool last;
        uint64_t due;
    };

    struct Burst {
        uint32_t address;
        uint32_t beats;
        uint64_t due;
        std::vector<Beat> data;
    };

    // One channel's offer, which must stay as it is until it is taken.
    template <typename First>
    struct Held {
        bool waiting = false;
        First first{};
        uint64_t second = 0;

        bool taken(bool valid, bool ready, First now_first, uint64_t now_second, uint64_t cycle) {
            if (waiting && (!valid || first != now_first || second != now_second)) {
                violation(cycle, "an AXI channel changed while it was stalled");
            }
            *this = {valid && !ready, now_first, now_second};
            return valid && ready;
        }
    };

    Burst burst(uint32_t address, uint32_t length, uint32_t size, uint64_t cycle) const {
        if (1u << size != sizeof(Word) || address % sizeof(Word)) {
            violation(cycle, "a burst is not made of whole, aligned bus words");
        }
        if (address % 4096 + (length + 1) * sizeof(Word) > 4096) {
            violation(cycle, "a burst crosses a 4 KiB boundary");
        }
        return {address, length + 1, 0, {}};
    }

    // The cycle at which a word that is asked for now is done. Reads and writes take turns.
    uint64_t reserve(uint64_t cycle) {
        const uint64_t earliest = (cycle + latency) * STALL_SCALE;
        busy_until_ = word_time ? std::max(busy_until_ + word_time, earliest) : earliest;
        return (busy_until_ + STALL_SCALE - 1) / STALL_SCALE;
    }

    uint8_t* word_at(uint32_t address) {
        return address - fault_address < fault_size ? nullptr : at(address, sizeof(Word));
    }

    void offer_read(Vtop& top, const Burst& read) {
        const uint8_t* word = word_at(read.address);
        static constexpr Bytes kZeros{};
        std::memcpy(&top.m_axi_rdata, word ? word : kZeros.data(), sizeof(Word));
        top.m_axi_rresp = word ? kOkay : kSlaveError;
        top.m_axi_rlast = read.beats == 1;
    }

    void finish_write(uint64_t cycle) {
        Burst write = writes_.front();
        writes_.pop_front();
        for (uint32_t beat = 1; beat <= write.beats; beat++) {
            if (write_beats_.front().last != (beat == write.beats)) {
                violation(cycle, "wlast is not on a burst's last beat");
            }
            write.data.push_back(write_beats_.front());
            write_beats_.pop_front();
        }
        write.due = std::max(cycle + latency, write.data.back().due);
        answers_.push_back(std::move(write));
    }

    // Data lands only with the acknowledgement, so that a read that does not wait for it shows.
    uint8_t commit(const Burst& write) {
        uint8_t response = kOkay;
        for (size_t beat = 0; beat < write.data.size(); beat++) {
            uint8_t* word = word_at(write.address + beat * sizeof(Word));
            if (!word) response = kSlaveError;
            for (size_t byte = 0; word && byte < sizeof(Word); byte++) {
                if (write.data[beat].strobes >> byte & 1) word[byte] = write.data[beat].data[byte];
            }
        }
        return response;
    }

    std::mt19937 random_;
    uint32_t base_ = 0;
    std::vector<uint8_t> bytes_;
    std::deque<Burst> reads_, writes_, answers_;
    std::deque<uint64_t> reads_due_;  // one for each beat
    uint64_t busy_until_ = 0;
    std::deque<Beat> write_beats_;
    Held<uint32_t> held_ar_, held_aw_;
    Held<Bytes> held_w_;
    bool r_taken_ = false, b_taken_ = false;
};

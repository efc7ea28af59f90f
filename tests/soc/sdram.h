// An MT48LC16M16A2-75 that ends the run where its data sheet is broken. Times are in ns.
#include <algorithm>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <vector>

class Sdram {
public:
    explicit Sdram(double period) : period(period) {}

    // At a rising edge of its clock.
    template <class Pins>
    void tick(Pins &pins) {
        now += period, edge++;
        // The way to the chip, its access time and the way back are taken as one period together.
        Slot &due = slots[edge % 8];
        pins.reading = due.is_read, pins.read = cells[due.cell];
        due.is_read = false;
        if (pins.cke && !pins.cs_n) command(pins.ras_n << 2 | pins.cas_n << 1 | pins.we_n, pins.ba, pins.a);
        if (words_to_write) {
            require(!pins.reading, "a write meets read data on the bus");
            const uint16_t kept = (pins.dm & 1 ? 0xFF : 0) | (pins.dm & 2 ? 0xFF00 : 0);
            cells[written_cell] = (cells[written_cell] & kept) | (pins.written & ~kept);
            written_cell ^= 1, words_to_write--;
        }
        require(!in_use || now - refresh_due < 8 * REFRESH_INTERVAL, "refreshes are too rare");
    }

private:
    enum { MODE, REFRESH, PRECHARGE, ACTIVATE, WRITE, READ, TERMINATE, NOTHING };
    // LiteDRAM rounds the interval up to whole cycles, which adds up to 0.2%.
    static constexpr double REFRESH_INTERVAL = 1.002 * 64e6 / 8192, LONG_AGO = -1e9;
    struct Bank {
        int row = -1;
        double opened = LONG_AGO, closed = LONG_AGO, written = LONG_AGO;
    };
    struct Slot {
        bool is_read = false;
        uint32_t cell = 0;
    };

    void require(bool holds, const char *fault) const {
        if (holds) return;
        printf("\nSDRAM: %s, at %.0f ns\n", fault, now);
        exit(1);
    }

    void require_idle() const {
        for (const Bank &bank : banks) require(bank.row < 0 && now - bank.closed >= 20, "a bank is open (tRP)");
    }

    void command(int code, int number, uint32_t address) {
        if (code == NOTHING) return;
        require(code != TERMINATE, "a burst is cut short");
        require(now - refreshed >= 66 && now - mode_set > 1.5 * period, "tRFC or tMRD");
        if (code == MODE) {
            require_idle();
            mode = address, mode_set = refresh_due = now;
            is_started = start_refreshes >= 2;
        } else if (code == REFRESH) {
            require_idle();
            refreshed = now, refresh_due += REFRESH_INTERVAL;
            start_refreshes += start_refreshes >= 0;
        } else if (code == PRECHARGE) {
            if (address & 0x400 && now >= 100e3) start_refreshes = std::max(start_refreshes, 0);
            for (Bank &bank : banks) {
                if (bank.row < 0 || !(address & 0x400 || &bank == banks + number)) continue;
                require(now - bank.opened >= 44 && now - bank.written >= 15, "tRAS or tWR");
                bank.row = -1, bank.closed = now;
            }
        } else if (code == ACTIVATE) {
            activate(banks[number], address);
        } else {
            access(code == WRITE, number, address);
        }
    }

    void activate(Bank &bank, int row) {
        require(is_started, "it was not started: 100 us, a precharge, two refreshes and the mode");
        require(mode == 0x21 || mode == 0x31, "the mode is not a burst of 2 with a latency of 2 or 3");
        require(period >= (mode == 0x21 ? 10 : 7.5), "the clock is too fast for the CAS latency");
        require(bank.row < 0 && now - bank.closed >= 20 && now - bank.opened >= 66, "tRP or tRC");
        require(now - activated >= 15, "tRRD");
        bank.row = row, bank.opened = activated = now, in_use = true;
    }

    void access(bool writes, int number, uint32_t address) {
        Bank &bank = banks[number];
        require(bank.row >= 0 && now - bank.opened >= 20, "the bank is not open (tRCD)");
        require(!words_to_write, "a write is cut short");
        const uint32_t cell = (number * 8192 + bank.row) * 512 + address % 512;
        if (writes) {
            for (const Slot &slot : slots) require(!slot.is_read, "a write cuts a read short");
            written_cell = cell, words_to_write = 2, bank.written = now + period;
        } else {
            for (uint32_t n = 0; n < 2; n++) slots[(edge + (mode >> 4) + n) % 8] = {true, cell ^ n};
        }
        if (address & 0x400) {  // it closes the bank by itself
            const double earliest = writes ? bank.written + period + 7.5 : now + 2 * period;
            bank.row = -1, bank.closed = std::max(earliest, bank.opened + 44);
        }
    }

    const double period;
    double now = 0, refreshed = LONG_AGO, mode_set = LONG_AGO, activated = LONG_AGO, refresh_due = 0;
    uint64_t edge = 0;
    uint32_t mode = 0, written_cell = 0;
    int start_refreshes = -1, words_to_write = 0;
    bool is_started = false, in_use = false;
    Bank banks[4];
    Slot slots[8];
    std::vector<uint16_t> cells = std::vector<uint16_t>(1 << 24, 0xA55A);
};

// Clocks ulx3s_board.v with its SDRAM, and talks on its serial line. Prints all that it hears.
// Arguments: MHz and baud. Standard input has pairs of texts: one to wait for, and one to send.
#include <string>

#include "Vtop.h"
#include "sdram.h"

static bool read_text(std::string &text) {
    uint32_t length;
    if (fread(&length, sizeof length, 1, stdin) != 1) return false;
    text.resize(length);
    return fread(text.data(), 1, length, stdin) == length;
}

int main(int, char **arguments) {
    const double mhz = atof(arguments[1]), bit = mhz * 1e6 / atof(arguments[2]);
    Vtop board;
    Sdram sdram(500 / mhz);
    std::string heard;
    uint64_t cycle = 0, heard_at = 0;
    int bits_heard = -1, byte = 0;
    const auto tick = [&] {
        for (int quarter = 0; quarter < 4; quarter++) {
            board.sys = quarter < 2, board.sys2x = quarter % 2 == 0;
            board.eval();
            if (board.clock && cycle > 8) sdram.tick(board);
        }
        board.rst = ++cycle < 16;
        if (bits_heard < 0 && !board.serial_tx && cycle > 32) bits_heard = byte = 0, heard_at = cycle;
        if (bits_heard >= 0 && cycle >= heard_at + (bits_heard + 1.5) * bit) {
            byte |= board.serial_tx << bits_heard;
            if (++bits_heard == 9) heard += char(putchar(byte & 0xFF)), bits_heard = -1, fflush(stdout);
        }
    };

    board.rst = board.serial_rx = 1;
    while (cycle < 100) tick();
    for (std::string awaited, sent; read_text(awaited) && read_text(sent);) {
        for (size_t searched = 0; heard.find(awaited) == std::string::npos; searched = heard.size()) {
            while (heard.size() == searched) {
                tick();
                if (cycle - heard_at > 1e6 * mhz && bits_heard < 0) return puts("\nsilent for a second"), 1;
            }
        }
        heard.clear();
        for (const unsigned char each : sent) {
            for (uint64_t start = cycle; cycle - start < 10 * bit; tick()) {
                board.serial_rx = (each << 1 | 0x200) >> int((cycle - start) / bit) & 1;
            }
        }
    }
}

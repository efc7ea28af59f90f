// In place of Verilator's own handler of fatal errors. That one flushes the trace, and so waits
// for ever if the error is that the trace cannot be written.

#include <cstdio>
#include <cstdlib>
#include <cstring>

#include "verilated.h"

void vl_fatal(const char* file, int line, const char*, const char* message) {
    if (file && *file) std::printf("%%Error: %s:%d: %s\n", file, line, message);
    else std::printf("%%Error: %s\n", message);
    std::fflush(stdout);
    if (std::strstr(message, "VerilatedVcd::")) std::_Exit(1);
    Verilated::threadContextp()->gotError(true);
    Verilated::threadContextp()->gotFinish(true);
    Verilated::runFlushCallbacks();
    Verilated::runExitCallbacks();
    std::exit(1);
}

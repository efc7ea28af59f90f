// cocotb's own main, run once for each case. Starting Python and importing cocotb take longer than
// a case does, so they happen once, and each case has a fork. The design is made after the fork,
// so that its registers start with that case's random bits.

#define main cocotb_main
#define vlog_startup_routines_bootstrap already_started
#include "cocotb_main.h"
#undef main
#undef vlog_startup_routines_bootstrap

#include <dlfcn.h>

#include <cstdlib>
#include <sstream>
#include <vector>

extern "C" void vlog_startup_routines_bootstrap();
extern "C" void already_started() {}

// cocotb loads Python's library, so its functions are not known to the linker.
template <typename Function>
static Function* python(const char* name) {
    return reinterpret_cast<Function*>(dlsym(RTLD_DEFAULT, name));
}

int main(int, char** argv) {
    vlog_startup_routines_bootstrap();
    if (!python<int()>("Py_IsInitialized") || !python<int()>("Py_IsInitialized")()) return 1;
    const int state = python<int()>("PyGILState_Ensure")();
    // This returns only in a fork.
    if (python<int(const char*)>("PyRun_SimpleString")(std::getenv("ZEROPOINT_SERVE"))) return 1;
    python<void(int)>("PyGILState_Release")(state);

    std::vector<std::string> words;
    std::istringstream text(std::getenv("ZEROPOINT_ARGUMENTS"));
    for (std::string word; std::getline(text, word, '\x1f');) words.push_back(word);
    std::vector<char*> arguments{argv[0]};
    for (std::string& word : words) arguments.push_back(&word[0]);
    return cocotb_main(static_cast<int>(arguments.size()), arguments.data());
}

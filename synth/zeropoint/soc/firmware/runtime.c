#include "runtime.h"

#include <stddef.h>

/* By their encoding, because compilers disagree on how to turn the mnemonics on. */
#define WRITE_CPU_CSR(number, value) \
    __asm__ volatile(".insn i 0x73, 1, x0, %0, %1" ::"r"(value), "i"(((number) ^ 0x800) - 0x800))
#define READ_CPU_CSR(number, value) \
    __asm__ volatile(".insn i 0x73, 2, %0, x0, %1" : "=r"(value) : "i"(((number) ^ 0x800) - 0x800))

enum { MSTATUS = 0x300, MTVEC = 0x305, MEPC = 0x341, IRQ_MASK = 0xBC0, IRQ_PENDING = 0xFC0 };

int main(void);

__asm__(".pushsection .text.start, \"ax\"\n"
        ".globl start\n"
        "start: la sp, stack_top\n"
        "       j run\n"
        ".popsection");

__attribute__((aligned(4))) static void trap(void) {
    uint32_t address;
    READ_CPU_CSR(MEPC, address);
    print("\nERROR: the CPU trapped at ");
    print_hex(address);
    print("\n");
    for (;;) {}
}

void run(void) {
    WRITE_CPU_CSR(MSTATUS, 0);
    WRITE_CPU_CSR(MTVEC, trap);
    main();
    for (;;) {}
}

static void put(char character) {
    while (CSR(UART_TXFULL)) {}
    CSR(UART_RXTX) = (uint8_t)character;
}

void print(const char *text) {
    for (; *text; text++) {
        if (*text == '\n') put('\r');
        put(*text);
    }
}

static void print_digits(uint64_t number) {
    const uint64_t tens = number >> 32 ? number / 10 : (uint32_t)number / 10; /* the faster one */
    if (tens) print_digits(tens);
    put((char)('0' + (number - tens * 10)));
}

void print_number(int64_t number) {
    if (number < 0) put('-');
    print_digits(number < 0 ? -(uint64_t)number : (uint64_t)number);
}

void print_hex(uint32_t bits) {
    print("0x");
    for (int shift = 28; shift >= 0; shift -= 4) put("0123456789abcdef"[bits >> shift & 15]);
}

uint64_t uptime(void) {
    CSR(TIMER0_UPTIME_LATCH) = 1;
    return (uint64_t)CSR(TIMER0_UPTIME_CYCLES) << 32 | CSR(TIMER0_UPTIME_CYCLES + 4);
}

void await_interrupt(uint32_t number) {
    uint32_t pending = 0;
    WRITE_CPU_CSR(IRQ_MASK, 1u << number);
    while (!pending) READ_CPU_CSR(IRQ_PENDING, pending);
}

/* The compiler may call these two. `volatile` keeps it from turning them into calls of themselves. */
void *memcpy(void *to, const void *from, size_t bytes) {
    for (size_t n = 0; n < bytes; n++) ((volatile uint8_t *)to)[n] = ((const uint8_t *)from)[n];
    return to;
}

void *memset(void *to, int value, size_t bytes) {
    for (size_t n = 0; n < bytes; n++) ((volatile uint8_t *)to)[n] = (uint8_t)value;
    return to;
}

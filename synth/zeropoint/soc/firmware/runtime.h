/* What firmware needs of a LiteX SoC with a VexRiscv, with no C library. */
#ifndef RUNTIME_H
#define RUNTIME_H

#include <stdint.h>

#include "soc.h"

#define CSR(address) (*(volatile uint32_t *)(address))

void print(const char *text);
void print_number(int64_t number);
void print_hex(uint32_t bits);

uint64_t uptime(void); /* in cycles */

/* Waits in the CPU, so the bus is left to others. No handler runs. */
void await_interrupt(uint32_t number);

/* The data cache is write-through, and can only be dropped as a whole. */
static inline void invalidate_data_cache(void) { __asm__ volatile(".word 0x500F" ::: "memory"); }

#endif

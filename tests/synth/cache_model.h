/* A write-back cache at its worst. It holds every line, fetches a dropped line again at once, and
 * evicts a dirty line only when that overwrites something that the core has written. */
#include <stdlib.h>
#include <string.h>

#include "zeropoint.h"

static struct {
    uint32_t line_bytes, bytes;
    uint8_t *memory;  /* what the core sees */
    uint8_t *lines;   /* what the host sees */
    uint8_t *fetched; /* each line as it last agreed with the memory; one that differs is dirty */
    unsigned cleaned, invalidated; /* bytes */
} model;

static void cache_close(void) {
    free(model.lines);
    free(model.fetched);
}

/* Gives the host's view of the memory, with every line dirty from an earlier use. */
static uint8_t *cache_open(uint8_t *memory, uint32_t bytes) {
    void *lines;
    cache_close();
    if (posix_memalign(&lines, model.line_bytes, bytes)) abort();
    model.memory = memory, model.bytes = bytes, model.lines = lines;
    model.fetched = memcpy(malloc(bytes), memory, bytes);
    return memset(lines, 0x5A, bytes);
}

static int line_differs(const uint8_t *view, size_t at) {
    return memcmp(view + at, model.fetched + at, model.line_bytes) != 0;
}

static void write_back(size_t at) {
    if (!line_differs(model.lines, at)) return;
    memcpy(model.memory + at, model.lines + at, model.line_bytes);
    memcpy(model.fetched + at, model.lines + at, model.line_bytes);
}

static void fetch(size_t at) {
    if (line_differs(model.lines, at)) abort(); /* the host's data would be lost */
    memcpy(model.lines + at, model.memory + at, model.line_bytes);
    memcpy(model.fetched + at, model.memory + at, model.line_bytes);
}

static void cache_evict(void) {
    for (size_t at = 0; at + model.line_bytes <= model.bytes; at += model.line_bytes) {
        if (line_differs(model.memory, at)) write_back(at);
    }
}

static void each_line(void (*act)(size_t), const void *start, uint32_t bytes) {
    const size_t first = (uintptr_t)start - (uintptr_t)model.lines;
    if (bytes == 0 || ((uintptr_t)start | bytes) % model.line_bytes) abort();
    if (first >= model.bytes && act == write_back) return; /* an image that runs in place */
    for (size_t at = first; at < first + bytes; at += model.line_bytes) act(at);
}

static void cache_clean(void *context, const void *start, uint32_t bytes) {
    if (context != &model) abort();
    model.cleaned += bytes;
    each_line(write_back, start, bytes);
}

static void cache_invalidate(void *context, const void *start, uint32_t bytes) {
    if (context != &model) abort();
    model.invalidated += bytes;
    each_line(fetch, start, bytes);
}

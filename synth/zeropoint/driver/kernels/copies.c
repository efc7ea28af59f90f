/* Copies and look-ups. */

/* Writes whole words between the ragged ends, and reads them too if `from` is aligned as `to` is. */
static void zp_copy(void *target, const void *source, uint32_t bytes) {
#ifdef __GNUC__
    typedef uint32_t __attribute__((may_alias)) word;
#else
    typedef uint32_t word;
#endif
    uint8_t *to = (uint8_t *)target;
    const uint8_t *from = (const uint8_t *)source;
    for (; bytes && (uintptr_t)to % 4; bytes--) *to++ = *from++;
    const uint8_t *const end = to + (bytes - bytes % 4);
    if ((uintptr_t)from % 4) {
        for (; to != end; to += 4, from += 4) {
            *(word *)(void *)to = from[0] | (word)from[1] << 8 | (word)from[2] << 16 | (word)from[3] << 24;
        }
    }
    for (; to != end; to += 4, from += 4) *(word *)(void *)to = *(const word *)(const void *)from;
    for (bytes %= 4; bytes; bytes--) *to++ = *from++;
}

/* `run` bytes at each place along `rank` axes, from an offset into each side. An axis is a length
 * and the two strides in bytes, and the outermost comes first. */
static void zp_copy_axes(const int32_t *axes, uint32_t rank, uint32_t run, const void *from,
                         int32_t from_at, void *to, int32_t to_at) {
    const int32_t from_stride = axes[1], to_stride = axes[2];
    for (int32_t n = axes[0]; n; n--, from_at += from_stride, to_at += to_stride) {
        if (rank > 1) {
            zp_copy_axes(axes + 3, rank - 1, run, from, from_at, to, to_at);
        } else if (run == 1) {
            ((uint8_t *)to)[to_at] = ((const uint8_t *)from)[from_at];
        } else {
            zp_copy((uint8_t *)to + to_at, (const uint8_t *)from + from_at, run);
        }
    }
}

/* `table` has `width` bytes for each of the 256 codes. */
static void zp_look_up(const uint8_t *table, const void *from, void *to, uint32_t width,
                       uint32_t count) {
    for (uint32_t byte = 0; byte < width; byte++) {
        for (uint32_t n = 0; n < count; n++) {
            ((uint8_t *)to)[n * width + byte] = table[((const uint8_t *)from)[n] * width + byte];
        }
    }
}

/* Four at a time, so that no load waits for the one before. */
static void zp_look_up_words(const uint32_t *table, const void *from, void *to, uint32_t count) {
    const uint8_t *codes = (const uint8_t *)from;
    uint32_t *words = (uint32_t *)to;
    for (; count >= 4; count -= 4, codes += 4, words += 4) {
        const uint32_t a = table[codes[0]], b = table[codes[1]], c = table[codes[2]], d = table[codes[3]];
        words[0] = a, words[1] = b, words[2] = c, words[3] = d;
    }
    while (count--) *words++ = table[*codes++];
}

/* Kernels that compare, choose and rank. An operand with a walk is broadcast, by zp_place. */

/* `truths` has the result for a < b, a == b, a > b, and a NaN. */
static void zp_compare(int64_t (*read)(const void *, uint32_t), const void *a,
                       const uint32_t *a_walk, const void *b, const uint32_t *b_walk,
                       const uint8_t *truths, uint8_t *to, uint32_t count) {
    for (uint32_t n = 0; n < count; n++) {
        const uint32_t i = zp_place(a_walk, n), j = zp_place(b_walk, n);
        if (read) {
            to[n] = truths[(read(a, i) >= read(b, j)) + (read(a, i) > read(b, j))];
        } else {
            const float x = ((const float *)a)[i], y = ((const float *)b)[j];
            to[n] = truths[x < y ? 0 : x > y ? 2 : x >= y ? 1 : 3];
        }
    }
}

static void zp_select(const uint8_t *condition, const uint32_t *walk, const void *a,
                      const uint32_t *a_walk, const void *b, const uint32_t *b_walk, void *to,
                      uint32_t width, uint32_t count) {
    for (uint32_t n = 0; n < count; n++) {
        const int takes_a = condition[zp_place(walk, n)];
        const uint32_t at = zp_place(takes_a ? a_walk : b_walk, n);
        zp_copy((uint8_t *)to + width * n, (const uint8_t *)(takes_a ? a : b) + width * at, width);
    }
}

/* `table` has a row for each byte of `a`, and a column for each byte of `b`. */
static void zp_pair_table(const uint8_t *table, const void *a, const uint32_t *a_walk,
                          const void *b, const uint32_t *b_walk, void *to, uint32_t count) {
    for (uint32_t n = 0; n < count; n++) {
        const uint8_t row = ((const uint8_t *)a)[zp_place(a_walk, n)];
        ((uint8_t *)to)[n] = table[256 * row + ((const uint8_t *)b)[zp_place(b_walk, n)]];
    }
}

/* Of `size` values, the `k` largest along an axis of this length and stride, or their indices.
 * `sign` is -1 for the smallest. Each is the best that comes after the one before. A NaN ranks as
 * the worst infinity. */
static void zp_top_k(int64_t (*read)(const void *, uint32_t), const void *from, void *to,
                     uint32_t width, uint32_t size, uint32_t length, uint32_t stride, uint32_t k,
                     int sign, int gives_indices) {
    for (uint32_t row = 0; row < size / length; row++) {
        const uint32_t start = row / stride * length * stride + row % stride;
        int64_t last = 0;
        for (uint32_t place = 0, taken = 0; place < k; place++) {
            int64_t best = 0;
            uint32_t found = length;
            for (uint32_t index = 0; index < length; index++) {
                const int64_t rank = zp_rank(read, from, start + index * stride, sign, -0x7F800000);
                const int is_left = place == 0 || rank < last || (rank <= last && index > taken);
                if (is_left && (found == length || rank > best)) {
                    best = rank;
                    found = index;
                }
            }
            const uint32_t at = (row / stride * k + place) * stride + row % stride;
            if (gives_indices) {
                zp_put_integer(to, width, at, found);
            } else {
                zp_copy((uint8_t *)to + width * at,
                        (const uint8_t *)from + width * (start + found * stride), width);
            }
            last = best;
            taken = found;
        }
    }
}

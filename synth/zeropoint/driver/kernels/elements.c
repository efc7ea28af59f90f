/* Kernels that read, write, pick and convert elements of any type.
 * A parameter `read` is one of the zp_TYPE_at, or NULL for floats. A `width` is in bytes. */

static int64_t zp_int8_at(const void *values, uint32_t n) { return ((const int8_t *)values)[n]; }

static int64_t zp_uint8_at(const void *values, uint32_t n) { return ((const uint8_t *)values)[n]; }

static int64_t zp_int16_at(const void *values, uint32_t n) { return ((const int16_t *)values)[n]; }

static int64_t zp_int32_at(const void *values, uint32_t n) { return ((const int32_t *)values)[n]; }

/* The program's memory is aligned only to 4 bytes. */
static int64_t zp_int64_at(const void *values, uint32_t n) {
    const uint32_t *const halves = (const uint32_t *)values + 2 * n;
    return (int64_t)((uint64_t)halves[1] << 32 | halves[0]);
}

/* It keeps the low bytes, so the value wraps. */
static void zp_put_integer(void *values, uint32_t width, uint32_t n, int64_t value) {
    if (width == 1) ((uint8_t *)values)[n] = (uint8_t)value;
    if (width == 2) ((uint16_t *)values)[n] = (uint16_t)value;
    if (width >= 4) ((uint32_t *)values)[width / 4 * n] = (uint32_t)value;
    if (width == 8) ((uint32_t *)values)[2 * n + 1] = (uint32_t)((uint64_t)value >> 32);
}

static uint32_t zp_bits_of(float real) {
    const union {
        float real;
        uint32_t bits;
    } value = {real};
    return value.bits;
}

static uint64_t zp_bits_of_double(double real) {
    const union {
        double real;
        uint64_t bits;
    } value = {real};
    return value.bits;
}

/* Where element `n` lies. `walk` has a length and a stride for each axis, the innermost first,
 * and then a 0. */
static uint32_t zp_place(const uint32_t *walk, uint32_t n) {
    uint32_t place = 0;
    for (; walk[2]; walk += 2) {
        const uint32_t rest = n / walk[0];
        place += n * walk[1] - rest * (walk[0] * walk[1]); /* so that no second division is made */
        n = rest;
    }
    return place + n * walk[1];
}

static void zp_integers_to_floats(int64_t (*read)(const void *, uint32_t), const void *from,
                                  float *to, uint32_t count) {
    for (uint32_t n = 0; n < count; n++) {
        const int64_t value = read(from, n); /* a library converts 32 bits much faster */
        to[n] = value >= INT32_MIN && value <= INT32_MAX ? (float)(int32_t)value : (float)value;
    }
}

/* A float that is not between -limit and limit gives -limit. */
static void zp_floats_to_integers(const float *from, void *to, uint32_t width, uint32_t count,
                                  float limit) {
    for (uint32_t n = 0; n < count; n++) {
        const float real = from[n];
        const int is_small = (zp_bits_of(real) & INT32_MAX) < zp_bits_of(2147483648.0f);
        zp_put_integer(to, width, n,
                       is_small ? (int32_t)real : (int64_t)(real > -limit && real < limit ? real : -limit));
    }
}

static void zp_cast_integers(int64_t (*read)(const void *, uint32_t), const void *from, void *to,
                             uint32_t width, uint32_t count) {
    for (uint32_t n = 0; n < count; n++) zp_put_integer(to, width, n, read(from, n));
}

/* An integer that orders as `sign` times the value does. */
static int64_t zp_rank(int64_t (*read)(const void *, uint32_t), const void *from, uint32_t at,
                       int sign, int64_t of_nan) {
    if (read) return sign < 0 ? -read(from, at) : read(from, at);
    const uint32_t bits = zp_bits_of(((const float *)from)[at]);
    const int64_t magnitude = bits & INT32_MAX;
    return magnitude > 0x7F800000 ? of_nan : (bits >> 31 != 0) != (sign < 0) ? -magnitude : magnitude;
}

/* `count` indices along an axis of this length and stride. `sign` is -1 for the smallest value. */
static void zp_arg_extremum(int64_t (*read)(const void *, uint32_t), const void *from, void *to,
                            uint32_t width, uint32_t count, uint32_t length, uint32_t stride,
                            int sign, int takes_last) {
    for (uint32_t n = 0; n < count; n++) {
        uint32_t at = n / stride * (length - 1) * stride + n, found = 0;
        int64_t best = zp_rank(read, from, at, sign, INT64_MAX);
        for (uint32_t index = 1; index < length; index++) {
            const int64_t rank = zp_rank(read, from, at += stride, sign, INT64_MIN);
            if (takes_last ? rank >= best : rank > best) best = rank, found = index;
        }
        zp_put_integer(to, width, n, found);
    }
}

/* From each of `blocks`, the pieces that `count` indices name. An index has a number for each of
 * the `rank` lengths in `sizes`. If `wraps`, a negative one counts from the end. */
static int zp_gather(const void *from, int64_t (*read)(const void *, uint32_t), const void *indices,
                     int wraps, void *to, uint32_t blocks, uint32_t count, const uint32_t *sizes,
                     uint32_t rank, uint32_t piece_bytes) {
    for (uint32_t block = 0; block < blocks; block++) {
        for (uint32_t n = 0; n < count; n++) {
            uint32_t piece = block;
            for (uint32_t axis = 0; axis < rank; axis++) {
                int64_t index = read(indices, n * rank + axis);
                if (wraps && index < 0) index += sizes[axis];
                if (index < 0 || index >= sizes[axis]) return 1;
                piece = piece * sizes[axis] + (uint32_t)index;
            }
            zp_copy((uint8_t *)to + (block * count + n) * piece_bytes,
                    (const uint8_t *)from + piece * piece_bytes, piece_bytes);
        }
    }
    return 0;
}

/* Kernels that read, write, pick and convert elements of any type.
 * A parameter `read` is one of the zp_TYPE_at, or NULL for floats. A `width` is in bytes. */

static void zp_copy(void *to, const void *from, uint32_t bytes) {
    /* The volatile keeps a compiler from making this a call of memcpy. */
    for (uint32_t n = 0; n < bytes; n++) ((volatile uint8_t *)to)[n] = ((const uint8_t *)from)[n];
}

static int64_t zp_int8_at(const void *values, uint32_t n) { return ((const int8_t *)values)[n]; }

static int64_t zp_uint8_at(const void *values, uint32_t n) { return ((const uint8_t *)values)[n]; }

static int64_t zp_int16_at(const void *values, uint32_t n) { return ((const int16_t *)values)[n]; }

static int64_t zp_int32_at(const void *values, uint32_t n) { return ((const int32_t *)values)[n]; }

/* The program's memory is aligned only to 4 bytes. */
static int64_t zp_int64_at(const void *values, uint32_t n) {
    int64_t value;
    zp_copy(&value, (const uint8_t *)values + sizeof value * n, sizeof value);
    return value;
}

/* It keeps the low bytes, so the value wraps. */
static void zp_put_integer(void *values, uint32_t width, uint32_t n, int64_t value) {
    zp_copy((uint8_t *)values + width * n, &value, width);
}

/* Where element `n` lies. `walk` has a length and a stride for each axis, the innermost first,
 * and then a 0. */
static uint32_t zp_place(const uint32_t *walk, uint32_t n) {
    uint32_t place = 0;
    for (; walk[0]; n /= walk[0], walk += 2) place += n % walk[0] * walk[1];
    return place;
}

static void zp_cast_to_float(int64_t (*read)(const void *, uint32_t), const void *from, float *to,
                             uint32_t count) {
    for (uint32_t n = 0; n < count; n++) {
        to[n] = read ? (float)read(from, n) : ((const float *)from)[n];
    }
}

/* A float that is not between -limit and limit gives -limit. */
static void zp_cast_to_integer(int64_t (*read)(const void *, uint32_t), const void *from, void *to,
                               uint32_t width, uint32_t count, double limit) {
    for (uint32_t n = 0; n < count; n++) {
        const double real = read ? 0 : (double)((const float *)from)[n];
        const int64_t whole = (int64_t)(real > -limit && real < limit ? real : -limit);
        zp_put_integer(to, width, n, read ? read(from, n) : whole);
    }
}

/* `count` indices along an axis of this length and stride. `sign` is -1 for the smallest value. */
static void zp_arg_extremum(int64_t (*read)(const void *, uint32_t), const void *from, void *to,
                            uint32_t width, uint32_t count, uint32_t length, uint32_t stride,
                            int sign, int takes_last) {
    for (uint32_t n = 0; n < count; n++) {
        double best = 0;
        uint32_t found = 0;
        for (uint32_t index = 0; index < length; index++) {
            const uint32_t at = (n / stride * length + index) * stride + n % stride;
            const double value =
                sign * (read ? (double)read(from, at) : (double)((const float *)from)[at]);
            if (index == 0 || (takes_last ? value >= best : value > best)) {
                best = value;
                found = index;
            }
        }
        zp_put_integer(to, width, n, found);
    }
}

/* From each of `blocks`, the pieces that `count` indices name. An index has a number for each of
 * the `rank` lengths in `sizes`. If `wraps`, a negative one counts from the end. */
static int zp_gather(const void *from, int64_t (*read)(const void *, uint32_t), const void *indices,
                     int wraps, void *to, uint32_t blocks, uint32_t count, const uint32_t *sizes,
                     uint32_t rank, uint32_t piece_bytes) {
    for (uint32_t n = 0; n < blocks * count; n++) {
        uint32_t piece = n / count;
        for (uint32_t axis = 0; axis < rank; axis++) {
            int64_t index = read(indices, n % count * rank + axis);
            if (wraps && index < 0) index += sizes[axis];
            if (index < 0 || index >= sizes[axis]) return 1;
            piece = piece * sizes[axis] + (uint32_t)index;
        }
        zp_copy((uint8_t *)to + n * piece_bytes, (const uint8_t *)from + piece * piece_bytes,
                piece_bytes);
    }
    return 0;
}

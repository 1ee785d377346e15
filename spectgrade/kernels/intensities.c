/* The passes over a whole volume that the intensity checks need. */

#include "kernel.h"

#define LANES 32

/* Writes the lowest and the highest value that is not NaN, and 1 if all are finite, or else 0.
   Returns the index of the first voxel that has the highest. */
KERNEL Size find_extremes(const float *voxels, Size count, float *found) {
    float low[LANES], high[LANES], zero[LANES];
    for (int i = 0; i < LANES; i++) low[i] = INFINITY, high[i] = -INFINITY, zero[i] = 0;
    for (Size at = 0; at < count; at += LANES) {
        const Size length = smaller(LANES, count - at);
        for (Size i = 0; i < length; i++) {
            const float value = voxels[at + i];
            low[i] = value < low[i] ? value : low[i];
            high[i] = value > high[i] ? value : high[i];
            zero[i] += value - value; /* NaN for whatever is not finite. */
        }
    }
    found[0] = INFINITY, found[1] = -INFINITY, found[2] = 1;
    for (int i = 0; i < LANES; i++) {
        if (low[i] < found[0]) found[0] = low[i];
        if (high[i] > found[1]) found[1] = high[i];
        if (zero[i] != 0) found[2] = 0;
    }
    Size hottest = count;
    for (int i = 0; i < LANES; i++) {
        if (high[i] != found[1]) continue;
        Size at = i;
        while (at < hottest && voxels[at] != found[1]) at += LANES;
        hottest = smaller(at, hottest);
    }
    return hottest < count ? hottest : 0;
}

/* Divides by `peak`, with nothing left under -1. Returns how many quotients exceed `top`. */
KERNEL Size divide_by_peak(const float *voxels, Size count, float peak, float top,
                           float *restrict scaled) {
    int32_t at_top = 0;
    for (Size i = 0; i < count; i++) {
        scaled[i] = (voxels[i] < -peak ? -peak : voxels[i]) / peak;
        at_top += scaled[i] > top;
    }
    return at_top;
}

/* An erosion (`all`) or a dilation by three voxels along the axis with this stride and size. */
INLINE void join_neighbours(const uint8_t *mask, Size count, Size stride, Size size, int all,
                            uint8_t *restrict joined) {
#define JOIN(a, b) (all ? (a) & (b) : (a) | (b))
    const Size span = stride * size, last = span - stride;
    /* One long loop is fast, and is wrong only on the two faces, which are then done again. */
    for (Size i = stride; i < count - stride; i++)
        joined[i] = JOIN(mask[i], JOIN(mask[i - stride], mask[i + stride]));
    for (Size at = 0; at < count; at += span)
        for (Size i = at; i < at + stride; i++) {
            joined[i] = JOIN(mask[i], mask[i + stride]);
            joined[i + last] = JOIN(mask[i + last], mask[i + last - stride]);
        }
}

/* Copies a volume, with NaN wherever a cube of 3 voxels fits into its zeros.
   `scratch` has two bytes for each voxel. */
KERNEL void mark_gaps(const float *voxels, const Size *shape, uint8_t *scratch,
                      float *restrict marked) {
    const Size row = shape[0], slice = row * shape[1], count = slice * shape[2];
    uint8_t *gaps = scratch, *other = scratch + count;
    for (Size i = 0; i < count; i++) gaps[i] = voxels[i] == 0;
    join_neighbours(gaps, count, 1, shape[0], 1, other);
    join_neighbours(other, count, row, shape[1], 1, gaps);
    join_neighbours(gaps, count, slice, shape[2], 1, other);
    join_neighbours(other, count, 1, shape[0], 0, gaps);
    join_neighbours(gaps, count, row, shape[1], 0, other);
    join_neighbours(other, count, slice, shape[2], 0, gaps);
    for (Size i = 0; i < count; i++) {
        const float value = voxels[i];
        marked[i] = gaps[i] ? NAN : value;
    }
}

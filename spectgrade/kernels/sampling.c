/* Trilinear interpolation. `to_index` is the first three rows of a matrix to voxel indices. */

#include "kernel.h"

/* Rounding must not put a point on the volume's face outside it. */
#define SLACK 1e-3f
#define BLOCK 256

/* For one axis: the voxel below each position, and how far past it the position lies.
   That share is NaN outside the volume, which makes the sample NaN. */
INLINE void locate(const float *row, const float *x, const float *y, const float *z, Size count,
                   Size size, int32_t *below, float *share) {
    const float last = (float)(size - 1), a = row[0], b = row[1], c = row[2], d = row[3];
    for (Size i = 0; i < count; i++) {
        float position = a * x[i] + b * y[i] + c * z[i] + d;
        float clamped = position > 0 ? position : 0;
        clamped = clamped < last - 1 ? clamped : last - 1;
        below[i] = (int32_t)clamped;
        int inside = (position >= -SLACK) & (position <= last + SLACK);
        share[i] = position - (float)below[i] + (inside ? 0 : NAN);
    }
}

INLINE float between(float low, float high, float share) { return low + share * (high - low); }

INLINE void sample_block(const float *voxels, const Size *shape, const float *to_index,
                         const float *x, const float *y, const float *z, Size count,
                         float *restrict samples) {
    int32_t below[3][BLOCK];
    float share[3][BLOCK];
    const Size row = shape[0], slice = shape[0] * shape[1];
    for (int axis = 0; axis < 3; axis++)
        locate(to_index + 4 * axis, x, y, z, count, shape[axis], below[axis], share[axis]);
    /* Fetching and blending are apart, so that the blending is vectorised. */
    float pairs[4][2 * BLOCK];
    for (Size i = 0; i < count; i++) {
        const float *corner = voxels + below[0][i] + below[1][i] * row + below[2][i] * slice;
        memcpy(pairs[0] + 2 * i, corner, 8);
        memcpy(pairs[1] + 2 * i, corner + row, 8);
        memcpy(pairs[2] + 2 * i, corner + slice, 8);
        memcpy(pairs[3] + 2 * i, corner + slice + row, 8);
    }
    for (Size i = 0; i < count; i++) {
        float edges[4];
        for (int n = 0; n < 4; n++)
            edges[n] = between(pairs[n][2 * i], pairs[n][2 * i + 1], share[0][i]);
        samples[i] = between(between(edges[0], edges[1], share[1][i]),
                             between(edges[2], edges[3], share[1][i]), share[2][i]);
    }
}

/* `points` holds all the x, then all the y, then all the z. */
KERNEL void sample_points(const float *voxels, const Size *shape, const float *to_index,
                          const float *points, Size count, float *samples) {
    for (Size at = 0; at < count; at += BLOCK)
        sample_block(voxels, shape, to_index, points + at, points + count + at,
                     points + 2 * count + at, smaller(BLOCK, count - at), samples + at);
}

/* At the whole-numbered points of a lattice, with x running fastest. */
KERNEL void sample_lattice(const float *voxels, const Size *shape, const float *to_index,
                           const Size *lattice, float *samples) {
    float x[BLOCK], y[BLOCK], z[BLOCK];
    Size count = lattice[0] * lattice[1] * lattice[2], i = 0, j = 0, k = 0;
    for (Size at = 0; at < count; at += BLOCK) {
        Size length = smaller(BLOCK, count - at);
        for (Size n = 0; n < length; n++) {
            x[n] = (float)i, y[n] = (float)j, z[n] = (float)k;
            if (++i == lattice[0]) i = 0, j++;
            if (j == lattice[1]) j = 0, k++;
        }
        sample_block(voxels, shape, to_index, x, y, z, length, samples + at);
    }
}

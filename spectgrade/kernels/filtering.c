/* Separable filters: smoothing, and shrinking to coarser voxels. */

#include "kernel.h"

#define BLOCK 64

/* Filters the slowest axis, and makes it the fastest. Three passes restore the axes' order.
   Output slice n is the sum of `taps` input slices from `starts[n]` on, by row n of `weights`. */
KERNEL void filter_slowest_axis(const float *voxels, Size slice, const Size *starts,
                                const float *weights, Size taps, Size outputs,
                                float *restrict filtered) {
    for (Size at = 0; at < slice; at += BLOCK) {
        Size length = smaller(BLOCK, slice - at);
        for (Size n = 0; n < outputs; n++) {
            float sums[BLOCK] = {0};
            for (Size tap = 0; tap < taps; tap++) {
                const float *line = voxels + (starts[n] + tap) * slice + at;
                const float weight = weights[n * taps + tap];
                if (length == BLOCK) /* A constant length keeps the sums in registers. */
                    for (Size i = 0; i < BLOCK; i++) sums[i] += weight * line[i];
                else
                    for (Size i = 0; i < length; i++) sums[i] += weight * line[i];
            }
            for (Size i = 0; i < length; i++) filtered[(at + i) * outputs + n] = sums[i];
        }
    }
}

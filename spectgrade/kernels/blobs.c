/* Connected regions, for finding the head among markers and streaks. */

#include "kernel.h"

/* Turns the voxels that touch `seed` face to face `from` one mark `to` another, and counts them.
   The mask has a border of 0s, and `stack` has room for all of its voxels. */
INLINE Size flood(uint8_t *mask, const Size *shape, Size seed, uint8_t from, uint8_t to,
                  Size *stack) {
    const Size row = shape[0], slice = row * shape[1];
    const Size neighbours[6] = {1, -1, row, -row, slice, -slice};
    Size size = 0, waiting = 0;
    mask[stack[waiting++] = seed] = to;
    for (; waiting; size++) {
        const Size at = stack[--waiting];
        for (int n = 0; n < 6; n++)
            if (mask[at + neighbours[n]] == from) mask[stack[waiting++] = at + neighbours[n]] = to;
    }
    return size;
}

/* Leaves 3 in the largest region of 1s, and 2 in the others. */
KERNEL void mark_largest_blob(uint8_t *mask, const Size *shape, Size *stack) {
    Size largest = 0, its_seed = 0;
    for (Size at = 0; at < shape[0] * shape[1] * shape[2]; at++) {
        const Size size = mask[at] == 1 ? flood(mask, shape, at, 1, 2, stack) : 0;
        if (size > largest) largest = size, its_seed = at;
    }
    if (largest) flood(mask, shape, its_seed, 2, 3, stack);
}

/* What every kernel shares. Volumes are float32, with x running fastest, as in a NIfTI file. */

#include <math.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

/* With GCC on Linux, a processor that has AVX2 gets its own copy of each kernel. No sum is
   reordered or fused, so both copies give the same bits. */
#if defined(_WIN32)
#define KERNEL __declspec(dllexport)
#elif defined(__x86_64__) && defined(__GLIBC__) && !defined(__clang__)
#define KERNEL __attribute__((target_clones("avx2", "default")))
#else
#define KERNEL
#endif

#define INLINE static inline __attribute__((always_inline))

typedef ptrdiff_t Size;
/* Eight floats at any address, for the compiler to treat as the processor allows. */
typedef float Vector __attribute__((vector_size(32), aligned(4), may_alias));

INLINE Size smaller(Size a, Size b) { return a < b ? a : b; }

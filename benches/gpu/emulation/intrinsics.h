// What CubeCL's CUDA source takes from the language, for a host's C++ compiler. It is included before each kernel.
#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <math.h>
#include <string.h>

#include <type_traits>
#include <utility>

extern "C" {
#include "threads.h"
}

#undef __device__
#undef __global__
#undef __grid_constant__
#undef __launch_bounds__
#define __device__
#define __global__
#define __grid_constant__
#define __launch_bounds__(threads)
#define warpSize WARP

// Warps and blocks

// A lane that did not arrive gives NaN, where a GPU's result is undefined.
template <class T> T shuffle(T value, unsigned from, int line) {
    uint64_t bits = 0;
    memcpy(&bits, &value, sizeof value);
    unsigned arrived = meet_warp(bits, line);
    if (from >= WARP) return value;
    bits = arrived >> from & 1 ? lane_values[from] : UINT64_MAX;
    memcpy((void *)&value, &bits, sizeof value);
    return value;
}

inline unsigned ballot(bool vote, int line) {
    unsigned votes = meet_warp(vote, line);
    for (unsigned other = 0; other < WARP; other++) {
        if (!lane_values[other]) votes &= ~(1u << other);
    }
    return votes;
}

// CubeCL always passes the mask of the threads that arrive, so these ignore it.
#define __shfl_sync(mask, value, from) shuffle(value, (from) % WARP, __LINE__)
#define __shfl_xor_sync(mask, value, bits) shuffle(value, lane ^ (bits), __LINE__)
#define __shfl_up_sync(mask, value, distance) shuffle(value, lane - (distance), __LINE__)
#define __shfl_down_sync(mask, value, distance) shuffle(value, lane + (distance), __LINE__)
#define __ballot_sync(mask, vote) ballot(vote, __LINE__)
#define __any_sync(mask, vote) (ballot(vote, __LINE__) != 0)
#define __all_sync(mask, vote) (ballot(!(vote), __LINE__) == 0)
#define __activemask() meet_warp(0, __LINE__)
#define __syncwarp() meet_warp(0, __LINE__)
#define __syncthreads() meet_block()

// Arithmetic

// As on a GPU, these two ignore a NaN.
template <class T> T min(T a, T b) { return b != b || a < b ? a : b; }
template <class T> T max(T a, T b) { return b != b || a > b ? a : b; }
inline float min_or_nan(float a, float b) { return a != a || a < b ? a : b; }
inline float max_or_nan(float a, float b) { return a != a || a > b ? a : b; }
template <class T> T rsqrt(T x) { return 1 / sqrt(x); }
template <class T> T __hfma(T a, T b, T c) { return T(float(a) * float(b) + float(c)); }
template <class T> T atomicAdd(const T *total, T term) { return std::exchange(*const_cast<T *>(total), *total + term); }
inline unsigned __umulhi(unsigned a, unsigned b) { return uint64_t(a) * b >> 32; }
inline int __clz(unsigned x) { return x ? __builtin_clz(x) : 32; }
#define __ffs __builtin_ffs
#define __popc __builtin_popcount

// A function of one half-precision number, and of a pair.
#define IN_HALF(name)                                            \
    template <class T> T h##name(T x) { return T(name(float(x))); } \
    template <class T> T h2##name(T pair) { return T(h##name(pair.x), h##name(pair.y)); }
inline float rcp(float x) { return 1 / x; }
IN_HALF(ceil)
IN_HALF(cos)
IN_HALF(exp)
IN_HALF(floor)
IN_HALF(log)
IN_HALF(rcp)
IN_HALF(rsqrt)
IN_HALF(sin)
IN_HALF(sqrt)
IN_HALF(tanh)

// Calls a kernel with the addresses of its arguments, as `cuLaunchKernel` gets them.
template <class... Types, size_t... At> void call(void (*kernel)(Types...), void **values, std::index_sequence<At...>) {
    kernel(*(Types *)values[At]...);
}

template <class... Types> void call(void (*kernel)(Types...), void **values) {
    call(kernel, values, std::index_sequence_for<Types...>());
}

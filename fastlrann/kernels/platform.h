/* What compilers and operating systems spell differently. */
#pragma once
#include <stdint.h>

#if defined(__x86_64__) || defined(_M_X64)
#define X86 1
#include <immintrin.h>
#else
#define X86 0
#endif

#if defined(_WIN32)
#define WIN32_LEAN_AND_MEAN
#define NOMINMAX
#include <windows.h>
#define yield_core SwitchToThread
#else
#include <sched.h>
#define yield_core sched_yield
#endif

#if defined(_MSC_VER)
#define atomic_swap_if(p, old, value) (InterlockedCompareExchange64(p, value, old) == (old))
#define atomic_get(p) ReadAcquire64(p)
#define atomic_set(p, value) WriteRelease64(p, value)
#define prefetch(p) PreFetchCacheLine(PF_TEMPORAL_LEVEL_1, p)
static inline int lowest_bit(uint64_t bits) {
    unsigned long place;
    _BitScanForward64(&place, bits);
    return (int)place;
}
#else
#define atomic_swap_if __sync_bool_compare_and_swap
#define atomic_get(p) __atomic_load_n(p, __ATOMIC_ACQUIRE)
#define atomic_set(p, value) __atomic_store_n(p, value, __ATOMIC_RELEASE)
#define prefetch __builtin_prefetch
#define lowest_bit __builtin_ctzll
#endif

#if !X86
#define has_avx2() 0
#define has_avx512() 0
#elif defined(_MSC_VER)
#define has_avx2() IsProcessorFeaturePresent(PF_AVX2_INSTRUCTIONS_AVAILABLE)
#define has_avx512() IsProcessorFeaturePresent(PF_AVX512F_INSTRUCTIONS_AVAILABLE)
#else
#define has_avx2() (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma"))
#define has_avx512() (__builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512dq") \
    && __builtin_cpu_supports("avx512vl") && __builtin_cpu_supports("avx512bw"))
#endif

/* Decaying values turn denormal, which x86 computes slowly. Arm has no such penalty. */
static inline unsigned flush_denormals(void) {
#if X86
    unsigned mode = _mm_getcsr();
    _mm_setcsr(mode | 0x8040);
    return mode;
#else
    return 0;
#endif
}

static inline void restore_denormals(unsigned mode) {
#if X86
    _mm_setcsr(mode);
#endif
}

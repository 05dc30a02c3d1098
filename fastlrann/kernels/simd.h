/* One vector of floats, as wide as the instruction set that this build targets. */
#pragma once

#if defined(__x86_64__) || defined(_M_X64)
#include <immintrin.h>

#if defined(__AVX512F__)
#define LANES 16
#define REGISTERS 32
#define OP(name) _mm512_##name
typedef __m512 vec;
typedef __m512d dvec;
#define INTS _mm512_castps_si512
#define FLOATS _mm512_castsi512_ps
#define GREATER(a, b) _mm512_cmp_ps_mask(a, b, _CMP_GT_OQ)
#define greater_bits(a, b) (unsigned)GREATER(a, b)
#define if_greater(a, b, yes, no) _mm512_mask_blend_ps(GREATER(a, b), no, yes)
#define if_bit(a, bit, yes, no) _mm512_mask_blend_ps( \
    _mm512_test_epi32_mask(INTS(a), _mm512_set1_epi32(1u << (bit))), no, yes)
#define ZIP(a, b, n) _mm512_permutex2var_ps(a, _mm512_add_epi32(_mm512_set1_epi32(n), \
    _mm512_set_epi32(23, 7, 22, 6, 21, 5, 20, 4, 19, 3, 18, 2, 17, 1, 16, 0)), b)
#define zip_low(a, b) ZIP(a, b, 0)
#define zip_high(a, b) ZIP(a, b, 8)
#define first_lane(x) _mm512_zextps128_ps512(_mm_set_ss(x))
#define mul_add _mm512_fmadd_ps
#define dmul_add _mm512_fmadd_pd
#elif defined(__AVX2__)
#define LANES 8
#define REGISTERS 16
#define OP(name) _mm256_##name
typedef __m256 vec;
typedef __m256d dvec;
#define INTS _mm256_castps_si256
#define FLOATS _mm256_castsi256_ps
#define GREATER(a, b) _mm256_cmp_ps(a, b, _CMP_GT_OQ)
#define greater_bits(a, b) (unsigned)_mm256_movemask_ps(GREATER(a, b))
#define if_greater(a, b, yes, no) _mm256_blendv_ps(no, yes, GREATER(a, b))
#define if_bit(a, bit, yes, no) _mm256_blendv_ps(no, yes, SHIFTED(a, 31 - (bit)))
#define ZIP(a, b, n) _mm256_permute2f128_ps(_mm256_unpacklo_ps(a, b), _mm256_unpackhi_ps(a, b), n)
#define zip_low(a, b) ZIP(a, b, 0x20)
#define zip_high(a, b) ZIP(a, b, 0x31)
/* A zip crosses the register's halves, which costs extra, so only the first fold does. */
#define fold_pair(a, b, half) ((half) == 4 \
    ? vadd(_mm256_blend_ps(a, b, 0xF0), _mm256_permute2f128_ps(a, b, 0x21)) \
    : vadd(_mm256_unpacklo_ps(a, b), _mm256_unpackhi_ps(a, b)))
#define first_lane(x) _mm256_zextps128_ps256(_mm_set_ss(x))
#define mul_add _mm256_fmadd_ps
#define dmul_add _mm256_fmadd_pd
#else
#define LANES 4
#define REGISTERS 16
#define OP(name) _mm_##name
typedef __m128 vec;
typedef __m128d dvec;
#define INTS _mm_castps_si128
#define FLOATS _mm_castsi128_ps
#define greater_bits(a, b) (unsigned)_mm_movemask_ps(_mm_cmpgt_ps(a, b))
#define BLEND(mask, yes, no) _mm_or_ps(_mm_and_ps(mask, yes), _mm_andnot_ps(mask, no))
#define if_greater(a, b, yes, no) BLEND(_mm_cmpgt_ps(a, b), yes, no)
#define if_bit(a, bit, yes, no) \
    BLEND(FLOATS(_mm_srai_epi32(INTS(SHIFTED(a, 31 - (bit))), 31)), yes, no)
#define zip_low _mm_unpacklo_ps
#define zip_high _mm_unpackhi_ps
#define first_lane _mm_set_ss
#define mul_add(a, b, c) _mm_add_ps(_mm_mul_ps(a, b), c)
#define dmul_add(a, b, c) _mm_add_pd(_mm_mul_pd(a, b), c)
#endif

#define vload OP(loadu_ps)
#define vstore OP(storeu_ps)
#define splat OP(set1_ps)
#define dload OP(loadu_pd)
#define dstore OP(storeu_pd)
#define dsplat OP(set1_pd)
#define vadd OP(add_ps)
#define vsub OP(sub_ps)
#define vmul OP(mul_ps)
#define vdiv OP(div_ps)
#define vmax OP(max_ps)
#define vmin OP(min_ps)
#define SHIFTED(a, bits) FLOATS(OP(slli_epi32)(INTS(a), bits))
#define as_integer(a) OP(cvtepi32_ps)(INTS(a))

#define FAST_BYTES (LANES > 4) /* whether products of bytes beat those of floats */
#if FAST_BYTES
#define BYTE_PAIRS OP(maddubs_epi16)
#else
#define HIGH_BYTES(a, b) _mm_mullo_epi16(_mm_srai_epi16(a, 8), _mm_srai_epi16(b, 8))
#define BYTE_PAIRS(a, b) \
    _mm_add_epi16(HIGH_BYTES(a, b), HIGH_BYTES(_mm_slli_epi16(a, 8), _mm_slli_epi16(b, 8)))
#endif
#define add_byte_pairs(a, b, c) FLOATS(OP(add_epi16)(BYTE_PAIRS(INTS(a), INTS(b)), INTS(c)))

#elif defined(__aarch64__) || defined(_M_ARM64)
#include <arm_neon.h>

#define LANES 4
#define REGISTERS 32
#define FAST_BYTES 0
typedef float32x4_t vec;
typedef float64x2_t dvec;
static const uint32_t LANE_BITS[4] = {1, 2, 4, 8};
#define greater_bits(a, b) vaddvq_u32(vandq_u32(vcgtq_f32(a, b), vld1q_u32(LANE_BITS)))
#define if_greater(a, b, yes, no) vbslq_f32(vcgtq_f32(a, b), yes, no)
#define if_bit(a, bit, yes, no) \
    vbslq_f32(vtstq_u32(vreinterpretq_u32_f32(a), vdupq_n_u32(1u << (bit))), yes, no)
#define zip_low vzip1q_f32
#define zip_high vzip2q_f32
#define mul_add(a, b, c) vfmaq_f32(c, a, b)
#define first_lane(x) vsetq_lane_f32(x, vdupq_n_f32(0), 0)
#define vload vld1q_f32
#define vstore vst1q_f32
#define splat vdupq_n_f32
#define dload vld1q_f64
#define dstore vst1q_f64
#define dsplat vdupq_n_f64
#define dmul_add(a, b, c) vfmaq_f64(c, a, b)
#define vadd vaddq_f32
#define vsub vsubq_f32
#define vmul vmulq_f32
#define vdiv vdivq_f32
#define vmax vmaxq_f32
#define vmin vminq_f32
#define SHIFTED(a, bits) vreinterpretq_f32_u32(vshlq_n_u32(vreinterpretq_u32_f32(a), bits))
#define as_integer(a) vcvtq_f32_s32(vreinterpretq_s32_f32(a))
static inline vec add_byte_pairs(vec a, vec b, vec c) {
    int8x16_t x = vreinterpretq_s8_f32(a), y = vreinterpretq_s8_f32(b);
    int16x8_t low = vmull_s8(vget_low_s8(x), vget_low_s8(y)), high = vmull_high_s8(x, y);
    return vreinterpretq_f32_s16(vaddq_s16(vpaddq_s16(low, high), vreinterpretq_s16_f32(c)));
}

#else
#error "fastlrann needs a 64-bit x86 or Arm processor"
#endif

#define as_exponent(a) SHIFTED(a, 23)
#define low_half_up(a) SHIFTED(a, 16)
#ifndef fold_pair
#define fold_pair(a, b, half) vadd(zip_low(a, b), zip_high(a, b))
#endif

static inline vec in_register(vec a) {
#if defined(__GNUC__) && defined(__x86_64__)
    __asm__("" : "+v"(a));
#endif
    return a;
}

/* The sums of a product must stay in registers, beside the vectors that feed them. */
#define BAND (REGISTERS == 32 ? 8 : 6)   /* users that are scored together, two vectors each */
#define RIVALS (LANES == 16 ? 8 : 4)     /* candidate negatives that 16 samples score together */
#define STRIP (REGISTERS == 32 ? 4 : 3)  /* vectors of items that pass through a network together */

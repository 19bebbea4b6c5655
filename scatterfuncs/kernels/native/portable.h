// Everything that is not standard C++17. Microsoft's compiler takes the plain branch of each macro, and so
// does any compiler if SCATTERFUNCS_PLAIN is defined.
#pragma once

#if defined(__GNUC__) && !defined(SCATTERFUNCS_PLAIN)
#define SF_PREFETCH(address) __builtin_prefetch(address)
#define SF_RESTRICT __restrict
// Without this, a loop of fixed length is unrolled before it can be vectorised.
#define SF_KEEP_LOOP _Pragma("GCC unroll 1")
#define SF_UNROLL _Pragma("GCC unroll 8")
// As SF_KEEP_LOOP, for a loop in which no turn reads what another writes.
#if defined(__clang__)
#define SF_INDEPENDENT SF_KEEP_LOOP
#else
#define SF_INDEPENDENT _Pragma("GCC ivdep") SF_KEEP_LOOP
#endif
#if defined(__x86_64__)
#include <cpuid.h>
#define SF_TARGET(features) __attribute__((target(features), flatten))
#endif
#else
#define SF_PREFETCH(address) static_cast<void>(address)
#define SF_RESTRICT
#define SF_KEEP_LOOP
#define SF_INDEPENDENT
#define SF_UNROLL
#endif

#if defined(_WIN32)
#define SF_EXPORT __declspec(dllexport)
#elif defined(__GNUC__)
#define SF_EXPORT __attribute__((visibility("default")))
#else
#define SF_EXPORT
#endif

namespace scatterfuncs {

enum Vectors { kBaseline, kAvx2, kAvx512 };

#ifdef SF_TARGET
// The widest vectors that both the processor and the operating system support.
inline Vectors widest_vectors() {
  unsigned a, b, c, d, saved;
  if (!__get_cpuid(1, &a, &b, &c, &d) || !(c & bit_OSXSAVE)) return kBaseline;
  __asm__("xgetbv" : "=a"(saved), "=d"(d) : "c"(0));
  if (!__get_cpuid_count(7, 0, &a, &b, &c, &d) || !(b & bit_AVX2) || (saved & 6) != 6) return kBaseline;
  const unsigned avx512 = bit_AVX512F | bit_AVX512DQ | bit_AVX512BW | bit_AVX512VL;
  return (b & avx512) == avx512 && (saved & 0xe0) == 0xe0 ? kAvx512 : kAvx2;
}

template <class Work>
SF_TARGET("avx2")
auto with_avx2(const Work& work) {
  return work();
}

template <class Work>
SF_TARGET("avx512f,avx512dq,avx512bw,avx512vl")
auto with_avx512(const Work& work) {
  return work();
}
#else
inline Vectors widest_vectors() { return kBaseline; }
#endif

// Runs `work()` as compiled for `vectors`. Each level up to kMost is one more copy to compile.
template <Vectors kMost = kAvx512, class Work>
auto vectorised([[maybe_unused]] Vectors vectors, const Work& work) {
#ifdef SF_TARGET
  if constexpr (kMost >= kAvx512) {
    if (vectors >= kAvx512) return with_avx512(work);
  }
  if constexpr (kMost >= kAvx2) {
    if (vectors >= kAvx2) return with_avx2(work);
  }
#endif
  return work();
}

}  // namespace scatterfuncs

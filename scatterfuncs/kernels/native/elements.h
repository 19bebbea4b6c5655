// The element types, what each accumulates in, and the reductions.
#pragma once

#include <cmath>
#include <cstdint>
#include <cstring>
#include <limits>
#include <type_traits>

namespace scatterfuncs {

template <class To, class From>
To bit_cast(From from) {
  To to;
  std::memcpy(&to, &from, sizeof to);
  return to;
}

// Both half types convert without branches, so that loops over them are vectorised. Ties round to even.
struct BFloat16 {
  uint16_t bits;

  explicit BFloat16(float value) {
    const uint32_t wide = bit_cast<uint32_t>(value);
    bits = (value != value ? wide | 0x400000 : wide + 0x7fff + (wide >> 16 & 1)) >> 16;
  }
  operator float() const { return bit_cast<float>(uint32_t{bits} << 16); }
};

struct Float16 {
  uint16_t bits;

  explicit Float16(float value) {
    const uint32_t wide = bit_cast<uint32_t>(value), magnitude = wide & 0x7fffffff;
    // Adding 0.5 leaves a small number's digits, rounded, at the end of the sum.
    const uint32_t subnormal = bit_cast<uint32_t>(bit_cast<float>(magnitude) + 0.5f) & 0x7ff;
    const uint32_t normal = (magnitude - (112 << 23) + 0xfff + (magnitude >> 13 & 1)) >> 13;
    const uint32_t finite = magnitude < 113u << 23 ? subnormal : normal < 0x7c00 ? normal : 0x7c00;
    bits = (wide >> 16 & 0x8000) | (magnitude > 0x7f800000 ? 0x7e00 : finite);
  }
  operator float() const {
    const uint32_t magnitude = bits & 0x7fff;
    const uint32_t subnormal =
        bit_cast<uint32_t>(static_cast<float>(static_cast<int32_t>(magnitude)) * 0x1p-24f);
    const uint32_t normal = (magnitude << 13) + (magnitude >= 0x7c00 ? 224u << 23 : 112u << 23);
    return bit_cast<float>((bits & 0x8000u) << 16 | (magnitude < 0x400 ? subnormal : normal));
  }
};

template <class T>
using Accumulator = std::conditional_t<std::is_class_v<T>, float, T>;

// Holds the sum of any number of 64-bit integers, for a mean.
using WideInteger = __int128;

// Integers wrap. Unsigned 64-bit arithmetic does so by definition, and narrowing keeps the low bits.
template <class A>
using Wrapping = std::conditional_t<std::is_integral_v<A> && sizeof(A) <= 8, uint64_t, A>;

struct Replace {
  template <class A>
  static A identity() {
    return 0;
  }
  template <class A>
  static A apply(A, A update) {
    return update;
  }
};

struct Add {
  template <class A>
  static A identity() {
    return 0;
  }
  template <class A>
  static A apply(A a, A b) {
    return static_cast<A>(Wrapping<A>(a) + Wrapping<A>(b));
  }
};

struct Multiply {
  template <class A>
  static A identity() {
    return 1;
  }
  template <class A>
  static A apply(A a, A b) {
    return static_cast<A>(Wrapping<A>(a) * Wrapping<A>(b));
  }
};

struct Maximum {
  template <class A>
  static A identity() {
    using Limits = std::numeric_limits<A>;
    return Limits::has_infinity ? static_cast<A>(-Limits::infinity()) : Limits::lowest();
  }
  template <class A>
  static A apply(A a, A b) {
    const A larger = b > a ? b : a;
    return b != b ? b : larger;
  }
};

struct Minimum {
  template <class A>
  static A identity() {
    using Limits = std::numeric_limits<A>;
    return Limits::has_infinity ? Limits::infinity() : Limits::max();
  }
  template <class A>
  static A apply(A a, A b) {
    const A smaller = b < a ? b : a;
    return b != b ? b : smaller;
  }
};

// Integers round down.
template <class A>
A average(A sum, int64_t count) {
  if constexpr (std::is_floating_point_v<A>) {
    return sum / static_cast<A>(count);
  } else {
    return static_cast<A>(sum / count - (sum % count < 0));
  }
}

}  // namespace scatterfuncs

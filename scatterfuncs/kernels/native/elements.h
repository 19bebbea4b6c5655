// The element types, and what each accumulates in.
#pragma once

#include <cstdint>
#include <cstring>
#include <stdexcept>
#include <string>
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

// A 128-bit integer, which holds the sum of any number of 64-bit ones, for a mean.
struct WideInteger {
  uint64_t low, high;

  template <class T>
  WideInteger(T value) : low(value), high(std::is_signed_v<T> && low >> 63 ? ~uint64_t{0} : 0) {}
  WideInteger(uint64_t low, uint64_t high) : low(low), high(high) {}

  template <class T>
  explicit operator T() const {
    return static_cast<T>(low);
  }

  WideInteger operator+(WideInteger other) const {
    return {low + other.low, high + other.high + (low + other.low < low)};
  }

  // Rounds down. The quotient must fit in 64 bits, as a mean does.
  WideInteger operator/(WideInteger count) const {
    const uint64_t flip = high >> 63 ? ~uint64_t{0} : 0;  // for x < 0, floor(x / n) is ~(~x / n)
    uint64_t quotient = low ^ flip, rest = high ^ flip;
    if (!rest) return {quotient / count.low ^ flip, flip};
    for (int bit = 0; bit < 64; ++bit) {
      rest = rest << 1 | quotient >> 63;
      quotient = quotient << 1 | (rest >= count.low);
      if (rest >= count.low) rest -= count.low;
    }
    return {quotient ^ flip, flip};
  }
};

// ONNX's numbers for the element types.
enum Type : int {
  kAny = 0,
  kFloat = 1,
  kUint8 = 2,
  kInt8 = 3,
  kUint16 = 4,
  kInt16 = 5,
  kInt32 = 6,
  kInt64 = 7,
  kBool = 9,
  kFloat16 = 10,
  kDouble = 11,
  kUint32 = 12,
  kUint64 = 13,
  kBfloat16 = 16,
};

// Calls visit(T*) with a null pointer of the element type.
template <class Visit>
auto with_type(Type type, Visit visit) {
  switch (type) {
    case kFloat: return visit(static_cast<float*>(nullptr));
    case kDouble: return visit(static_cast<double*>(nullptr));
    case kFloat16: return visit(static_cast<Float16*>(nullptr));
    case kBfloat16: return visit(static_cast<BFloat16*>(nullptr));
    case kBool: return visit(static_cast<bool*>(nullptr));
    case kInt8: return visit(static_cast<int8_t*>(nullptr));
    case kInt16: return visit(static_cast<int16_t*>(nullptr));
    case kInt32: return visit(static_cast<int32_t*>(nullptr));
    case kInt64: return visit(static_cast<int64_t*>(nullptr));
    case kUint8: return visit(static_cast<uint8_t*>(nullptr));
    case kUint16: return visit(static_cast<uint16_t*>(nullptr));
    case kUint32: return visit(static_cast<uint32_t*>(nullptr));
    case kUint64: return visit(static_cast<uint64_t*>(nullptr));
    default:
      throw std::invalid_argument(
          "the values must be bool, integers or floats of 16 to 64 bits; got ONNX type " +
          std::to_string(type));
  }
}

}  // namespace scatterfuncs

// exp and log from additions, products and quotients alone. They give the same bits on every processor,
// which those of a C library do not, and a loop over `exponential` is vectorised.
#pragma once

#include <cmath>

#include "elements.h"

namespace scatterfuncs {

// ln 2 in two parts. The first has so few digits that its product with an exponent is exact.
constexpr double kLn2High = 0.693359375, kLn2Low = -2.1219444005469058e-4;

// 1/kTerm! + x/(kTerm + 1)! + ..., up to the term kLast.
template <int kTerm, int kLast, class A>
inline A exponential_series(A x, double coefficient = 1) {
  if constexpr (kTerm == kLast) {
    return static_cast<A>(coefficient);
  } else {
    return static_cast<A>(coefficient) +
           x * exponential_series<kTerm + 1, kLast>(x, coefficient / (kTerm + 1));
  }
}

// Within two units in the last place.
template <class A>
inline A exponential(A x) {
  constexpr bool kSingle = sizeof(A) == 4;
  using Bits = std::conditional_t<kSingle, uint32_t, uint64_t>;
  constexpr int kDigits = kSingle ? 23 : 52;
  constexpr Bits kBias = kSingle ? 127 : 1023, kSign = Bits{1} << (sizeof(A) * 8 - 1);
  constexpr A kLimit = kSingle ? 110 : 750;  // beyond it the result is 0 or infinite
  constexpr A kRounder = static_cast<A>(Bits{3} << (kDigits - 1));

  // Clamped by masks, since compilers make branches of conditional expressions here.
  const Bits beyond = Bits{0} - (std::fabs(x) > kLimit), bits = bit_cast<Bits>(x);
  x = bit_cast<A>((bits & (~beyond | kSign)) | (bit_cast<Bits>(kLimit) & beyond));
  // x = n ln 2 + rest. Adding kRounder rounds n to an integer, and leaves it in the low bits.
  const A rounded = x * static_cast<A>(1.4426950408889634) + kRounder, n = rounded - kRounder;
  const A rest = x - n * static_cast<A>(kLn2High) - n * static_cast<A>(kLn2Low);
  // 2**n is applied in two halves, so that a subnormal or infinite result needs no special case.
  const Bits exponents = bit_cast<Bits>(rounded) - bit_cast<Bits>(kRounder) + 2 * kBias,
             half = exponents >> 1;
  return exponential_series<0, kSingle ? 7 : 13>(rest) * bit_cast<A>(half << kDigits) *
         bit_cast<A>((exponents - half) << kDigits);
}

// For x > 0 or NaN.
inline double logarithm(double x) {
  if (!std::isfinite(x)) return x;
  int exponent;
  double fraction = std::frexp(x, &exponent);
  if (fraction < 0.7071067811865476) fraction *= 2, --exponent;
  const double s = (fraction - 1) / (fraction + 1);  // log(fraction) = 2 atanh(s)
  double series = 0;
  for (int power = 21; power > 0; power -= 2) series = series * (s * s) + 1.0 / power;
  return exponent * kLn2High + (2 * s * series + exponent * kLn2Low);
}

}  // namespace scatterfuncs

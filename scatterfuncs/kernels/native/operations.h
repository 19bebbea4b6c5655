// The operations that combine two elements. Max and min keep NaN.
#pragma once

#include <cstdint>
#include <limits>
#include <type_traits>

namespace scatterfuncs {

// Integers wrap. Unsigned 64-bit arithmetic does so by definition, and narrowing keeps the low bits.
template <class A>
using Wrapping = std::conditional_t<std::is_integral_v<A>, uint64_t, A>;

struct Replace {
  template <class A>
  static A identity() {
    return A(0);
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

}  // namespace scatterfuncs

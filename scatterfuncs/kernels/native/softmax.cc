// Softmax within segments: the maxima, the exponentials, their sums, and then the quotients.
#include "elementary.h"
#include "primitives.h"
#include "widths.h"

namespace scatterfuncs {
namespace {

template <class T>
class Softmax {
  using A = Accumulator<T>;

 public:
  Softmax(const Layout& layout, const T* values, Machine& machine)
      : layout_(layout),
        values_(values),
        machine_(machine),
        size_(layout.lanes * layout.rows * layout.width),
        shifts_(machine.scratch<T>(size_)),
        sums_(machine.scratch<A>(size_)) {}

  void run(Type type, bool log, T* result) {
    // The exponentials wait in the result, unless its type would round them.
    constexpr bool kRounds = !std::is_same_v<A, T>;
    const Scratch<A> wide = machine_.scratch<A>(kRounds ? layout_.lanes * layout_.count * layout_.width : 0);
    A* terms = kRounds ? wide.get() : reinterpret_cast<A*>(result);
    const T *values = values_, *shifts = shifts_.get();
    const A* sums = sums_.get();
    constexpr A kLowest = -std::numeric_limits<A>::infinity();

    reduce_rows(layout_, type, {"max", values}, shifts_.get(), machine_);
    // An infinity less itself would be NaN.
    change(shifts_.get(), [](A shift) { return std::isfinite(shift) ? shift : 0; });
    map<true>(terms, kLowest, [=](int64_t at, int64_t own) { return A(values[at]) - A(shifts[own]); });
    reduce_rows(layout_, kRounds ? kFloat : type, {"add", terms}, sums_.get(), machine_);
    change(sums_.get(), [](A sum) { return sum == 0 ? 1 : sum; });  // a segment of -inf alone
    if (log) {
      change(sums_.get(), logarithm);
      map(result, kLowest,
          [=](int64_t at, int64_t own) { return A(values[at]) - A(shifts[own]) - sums[own]; });
    } else {
      map(result, 0, [=](int64_t at, int64_t own) { return terms[at] / sums[own]; });
    }
  }

 private:
  template <class Total, class Change>
  void change(Total* totals, const Change& changed) const {
    machine_.run_ranges(size_, size_ * sizeof(Total), [&](Range own) {
      vectorised(machine_.vectors, [=] {
        for (int64_t i = own.begin; i < own.end; ++i) totals[i] = Total(changed(A(totals[i])));
      });
    });
  }

  // Sets each element of `out` to element(its position, its segment's), or to `dropped` if it has no segment.
  // With kExp it gets the exponential of that.
  template <bool kExp = false, class Out, class Element>
  void map(Out* out, A dropped, const Element& element) const {
    const int64_t all = layout_.lanes * layout_.count;
    machine_.run_ranges(all, all * (2 * layout_.width * sizeof(A) + 8), [&](Range own) {
      const auto run = [&](auto width) {
        vectorised(machine_.vectors,
                   [&] { map_range<decltype(width)::value, kExp>(layout_, own, out, dropped, element); });
      };
      if constexpr (std::is_same_v<T, float>) {
        with_width<1, 2, 4, 8>(layout_.width, run);
      } else {
        with_width<>(layout_.width, run);
      }
    });
  }

  // `own` counts rows through all lanes. They go a tile at a time, so that exp fills its vectors at any
  // width.
  template <int64_t kWidth, bool kExp, class Out, class Element>
  static void map_range(const Layout layout, Range own, Out* out, A dropped, const Element element) {
    const int64_t width = kWidth ? kWidth : layout.width, tile = std::max<int64_t>(kTile / width, 1);
    for (int64_t first = own.begin, end; first < own.end; first = end) {
      const int64_t lane = first / layout.count, top = lane * layout.rows * width;
      const int64_t* index = layout.index + first % layout.count;
      end = std::min({first + tile, own.end, (lane + 1) * layout.count});
      const auto map_row = [=](int64_t k, uint64_t row) {
        const int64_t at = (first + k) * width;
        if (row >= uint64_t(layout.rows)) return void(std::fill_n(out + at, width, Out(dropped)));
        SF_INDEPENDENT
        for (int64_t i = 0; i < (kWidth ? kWidth : width); ++i)
          out[at + i] = Out(element(at + i, top + row * width + i));
      };
      for_each_row<kWidth * sizeof(Out)>(index, out + first * width, end - first, map_row);
      if constexpr (kExp) {
        for (int64_t i = first * width; i < end * width; ++i) out[i] = exponential(out[i]);
      }
    }
  }

  const Layout& layout_;
  const T* values_;
  Machine& machine_;
  int64_t size_;
  Scratch<T> shifts_;
  Scratch<A> sums_;
};

}  // namespace

void softmax_rows(const Layout& layout, Type type, bool log, const void* values, void* result,
                  Machine& machine) {
  with_type(type, [&](auto* pointer) {
    using T = std::remove_pointer_t<decltype(pointer)>;
    if constexpr (std::is_integral_v<T>) {
      throw std::invalid_argument("values must have a floating-point type; got ONNX type " +
                                  std::to_string(type));
    } else {
      Softmax<T>(layout, static_cast<const T*>(values), machine).run(type, log, static_cast<T*>(result));
    }
  });
}

}  // namespace scatterfuncs

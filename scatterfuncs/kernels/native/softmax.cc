// Softmax within segments, in three passes: the maxima, the sums of exponentials, and the quotients.
// The exponentials are computed twice, which costs less than storing them.
#include "elementary.h"
#include "operations.h"
#include "primitives.h"
#include "schedule.h"
#include "widths.h"

namespace scatterfuncs {
namespace {

template <class T>
class Softmax final : public Reducer {
  using A = Accumulator<T>;

 public:
  Softmax(const Layout& layout, bool log, const T* values, Machine& machine)
      : layout_(layout),
        log_(log),
        values_(values),
        machine_(machine),
        size_(layout.lanes * layout.rows * layout.width),
        tile_(std::clamp<int64_t>(kTile / layout.width, 1, layout.count)),
        shifts_(machine.scratch<T>(size_)),
        sums_(machine.scratch<A>(size_)) {
    update_bytes = sizeof(T);
    total_bytes = sizeof(A);
    totals = sums_.get();
    merges = true;
  }

  void run(Type type, T* result) {
    T* shifts = shifts_.get();
    reduce_rows(layout_, type, {"max", values_}, shifts, machine_);
    machine_.run_ranges(size_, size_ * sizeof(T), [&](Range own) {
      vectorised(machine_.vectors, [=] {
        // An infinity less itself would be NaN.
        for (int64_t i = own.begin; i < own.end; ++i)
          shifts[i] = std::isfinite(A(shifts[i])) ? shifts[i] : T(0);
      });
    });
    reduce(layout_, *this, machine_);
    const int64_t all = layout_.lanes * layout_.count;
    machine_.run_ranges(all, all * (2 * layout_.width * sizeof(T) + 8), [&](Range own) {
      at_width([&](auto width) { this->template divide<decltype(width)::value>(own, result); });
    });
  }

  void start(void* sums, Range rows, bool) const override {
    std::fill_n(static_cast<A*>(sums), rows.size() * layout_.width, A(0));
  }

  void combine(void* sums, const Block& block) const override {
    at_width([&](auto width) { this->template add<decltype(width)::value>(static_cast<A*>(sums), block); });
  }

  void merge(void* sums, const void* later, int64_t size) const override {
    for (int64_t i = 0; i < size; ++i) static_cast<A*>(sums)[i] += static_cast<const A*>(later)[i];
  }

  void finish(void* sums, Range rows, Tallies) const override {
    A *begin = static_cast<A*>(sums), *end = begin + rows.size() * layout_.width;
    for (A* sum = begin; sum != end; ++sum) *sum = *sum == 0 ? 1 : *sum;  // a segment of -inf alone
    for (A* sum = begin; log_ && sum != end; ++sum) *sum = static_cast<A>(logarithm(*sum));
  }

 private:
  template <class Work>
  void at_width(const Work& work) const {
    constexpr Vectors kMost = std::is_class_v<T> ? kAvx2 : kAvx512;
    const auto run = [&](auto width) { vectorised<kMost>(machine_.vectors, [&] { work(width); }); };
    if constexpr (std::is_same_v<T, float>) {
      with_width<1, 2, 4, 8>(layout_.width, run);
    } else {
      with_width<>(layout_.width, run);
    }
  }

  template <int64_t kWidth>
  static void subtract(const T* SF_RESTRICT value, const T* SF_RESTRICT shift, A* SF_RESTRICT difference,
                       int64_t width) {
    SF_KEEP_LOOP
    for (int64_t i = 0; i < (kWidth ? kWidth : width); ++i) difference[i] = A(value[i]) - A(shift[i]);
  }

  template <int64_t kWidth>
  static void add_row(A* SF_RESTRICT sum, const A* SF_RESTRICT term, int64_t width) {
    SF_KEEP_LOOP
    for (int64_t i = 0; i < (kWidth ? kWidth : width); ++i) sum[i] += term[i];
  }

  // Rows are gathered into a tile, so that exp runs on full vectors however narrow they are.
  template <int64_t kWidth>
  void add(A* sums, const Block block) const {
    const int64_t width = kWidth ? kWidth : layout_.width;
    const T *values = values_ + block.base * width,
            *shifts = shifts_.get() + block.lane * layout_.rows * width;
    const std::unique_ptr<A[]> buffer(new A[tile_ * width]);
    A* tile = buffer.get();
    for (int64_t first = 0; first < block.count; first += tile_) {
      const int64_t count = std::min(tile_, block.count - first);
      const int64_t *rows = block.rows + first, *sources = block.sources + first;
      for (int64_t k = 0; k < count; ++k) {
        subtract<kWidth>(values + sources[k] * width, shifts + rows[k] * width, tile + k * width, width);
      }
      for (int64_t i = 0; i < count * width; ++i) tile[i] = exponential(tile[i]);
      for (int64_t k = 0; k < count; ++k) add_row<kWidth>(sums + rows[k] * width, tile + k * width, width);
    }
  }

  // `own` counts updates through all lanes.
  template <int64_t kWidth>
  void divide(Range own, T* result) const {
    const int64_t width = kWidth ? kWidth : layout_.width;
    const uint64_t rows = layout_.rows;
    const std::unique_ptr<A[]> buffer(new A[2 * tile_ * width]);
    A *shifted = buffer.get(), *divisors = shifted + tile_ * width;
    for (int64_t first = own.begin, count; first < own.end; first += count) {
      const int64_t position = first % layout_.count, top = first / layout_.count * rows * width;
      count = std::min({tile_, own.end - first, layout_.count - position});
      const int64_t* index = layout_.index + position;
      const T *values = values_ + first * width, *shifts = shifts_.get() + top;
      const A* sums = sums_.get() + top;
      for (int64_t k = 0; k < count; ++k) {
        if (const uint64_t row = index[k]; row < rows) {
          subtract<kWidth>(values + k * width, shifts + row * width, shifted + k * width, width);
          std::memcpy(divisors + k * width, sums + row * width, width * sizeof(A));
        } else {
          std::fill_n(shifted + k * width, width, -std::numeric_limits<A>::infinity());
          std::fill_n(divisors + k * width, width, A(1));
        }
      }
      T* SF_RESTRICT out = result + first * width;
      if (log_) {
        for (int64_t i = 0; i < count * width; ++i) out[i] = T(shifted[i] - divisors[i]);
      } else {
        for (int64_t i = 0; i < count * width; ++i) out[i] = T(exponential(shifted[i]) / divisors[i]);
      }
    }
  }

  const Layout& layout_;
  bool log_;
  const T* values_;
  Machine& machine_;
  int64_t size_, tile_;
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
      Softmax<T>(layout, log, static_cast<const T*>(values), machine).run(type, static_cast<T*>(result));
    }
  });
}

}  // namespace scatterfuncs

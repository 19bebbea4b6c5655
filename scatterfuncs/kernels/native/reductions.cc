// The arithmetic of none, add, mul, max, min and mean.
#include "operations.h"
#include "primitives.h"
#include "schedule.h"
#include "widths.h"

namespace scatterfuncs {
namespace {

inline void prefetch(const void* row, int64_t bytes) {
  const char* start = static_cast<const char*>(row);
  for (int64_t at = 0; at < bytes; at += kCacheLine) SF_PREFETCH(start + at);
}

// Updates of the type T are combined by Op into totals of the type A.
template <class Op, class T, class A>
class RowReducer final : public Reducer {
 public:
  RowReducer(const Layout& layout, const Reduction& reduction, void* result, Vectors vectors)
      : reduction_(reduction), result_(static_cast<T*>(result)), width_(layout.width), vectors_(vectors) {
    update_bytes = sizeof(T);
    total_bytes = sizeof(A);
    totals = std::is_same_v<A, T> ? result : nullptr;
    // The last update must win, and a partial product may overflow where the whole is 0.
    merges = !std::is_same_v<Op, Replace> && !std::is_same_v<Op, Multiply>;
    fills_empty_ = reduction.data ? !reduction.include_self : reduction.zero_empty;
    tally = reduction.name == "mean" ? Tally::kCounts : fills_empty_ ? Tally::kNamed : Tally::kNone;
    const int64_t span = std::max(layout.rows * total_bytes, layout.table_rows * update_bytes) * width_;
    ahead_ = span > kCachedBytes
                 ? std::clamp<int64_t>(kBytesAhead / (width_ * update_bytes), 1, kMostRowsAhead)
                 : kBlock;
  }

  void start(void* totals, Range rows, bool first_chunk) const override {
    A* total = static_cast<A*>(totals);
    const int64_t size = rows.size() * width_;
    if (first_chunk && reduction_.data && reduction_.include_self) {
      const T* data = static_cast<const T*>(reduction_.data) + rows.begin * width_;
      if (totals != data) std::copy_n(data, size, total);
    } else if (std::is_same_v<Op, Add> && std::is_floating_point_v<A> && !first_chunk) {
      std::fill_n(total, size, static_cast<A>(-0.0));  // adding 0.0 would change a -0.0 in the data
    } else {
      std::fill_n(total, size, Op::template identity<A>());
    }
  }

  void combine(void* totals, Tallies tallies, const Block& block) const override {
    if (reduction_.weights) {
      combine_at_width<true>(static_cast<A*>(totals), tallies, block);
    } else {
      combine_at_width<false>(static_cast<A*>(totals), tallies, block);
    }
  }

  void merge(void* totals, const void* later, int64_t size) const override {
    A* SF_RESTRICT total = static_cast<A*>(totals);
    const A* SF_RESTRICT partial = static_cast<const A*>(later);
    for (int64_t i = 0; i < size; ++i) total[i] = Op::apply(total[i], partial[i]);
  }

  void finish(void* totals, Range rows, Tallies tallies) const override {
    A* total = static_cast<A*>(totals);
    T* result = result_ + rows.begin * width_;
    const T* data = static_cast<const T*>(reduction_.data);
    const int64_t width = width_, self = data && reduction_.include_self;
    if constexpr (std::is_same_v<Op, Add> && !std::is_integral_v<A>) {
      for (int64_t row = 0; tally == Tally::kCounts && row < rows.size(); ++row) {
        const A count = static_cast<A>(std::max<int64_t>(tallies[row] + self, 1));
        for (int64_t i = row * width; i < (row + 1) * width; ++i) total[i] = total[i] / count;
      }
    }
    if constexpr (!std::is_same_v<A, T>) {
      for (int64_t i = 0; i < rows.size() * width; ++i) result[i] = static_cast<T>(total[i]);
    }
    for (int64_t row = 0; fills_empty_ && row < rows.size(); ++row) {
      if (tallies[row]) continue;
      if (data) {
        std::memcpy(result + row * width, data + (rows.begin + row) * width, width * sizeof(T));
      } else {
        std::memset(static_cast<void*>(result + row * width), 0, width * sizeof(T));
      }
    }
  }

 private:
  // Each width and each level of vectors is one more loop to compile, so only common work gets them all.
  template <bool kWeighted>
  void combine_at_width(A* totals, Tallies tallies, const Block& block) const {
    constexpr bool kCommon = std::is_same_v<Op, Add> || !(kWeighted || std::is_same_v<Op, Multiply>);
    const auto run = [&](auto width) {
      constexpr int64_t kWidth = decltype(width)::value;
      constexpr Vectors kMost = !kCommon || std::is_class_v<A> || kWidth == 1 ? kBaseline
                                : std::is_floating_point_v<T>                 ? kAvx512
                                                                              : kAvx2;
      vectorised<kMost>(vectors_,
                        [&] { this->template combine_rows<kWidth, kWeighted>(totals, tallies, block); });
    };
    const int64_t width = reduction_.weights_per_row > 1 ? 0 : width_;
    if constexpr (kCommon && std::is_same_v<T, float>) {
      with_width<1, 2, 3, 4, 8, 16, 32, 64>(width, run);
    } else if constexpr (kCommon && std::is_same_v<T, double>) {
      with_width<1, 2, 3, 4>(width, run);
    } else if constexpr (kCommon && !kWeighted && sizeof(T) >= 4) {
      with_width<1>(width, run);
    } else {
      with_width<>(width, run);
    }
  }

  template <int64_t kWidth, bool kWeighted>
  void combine_rows(A* totals, Tallies tallies, const Block block) const {
    const int64_t width = kWidth ? kWidth : width_, per_row = reduction_.weights_per_row, ahead = ahead_;
    const int64_t groups = kWidth || !kWeighted ? 1 : std::max<int64_t>(per_row, 1),
                  group_width = width / groups;
    const int64_t near = std::min<int64_t>(width, kBytesAhead / sizeof(T)), prefetched = block.count - ahead;
    const T* table = static_cast<const T*>(reduction_.updates) + block.base * width;
    const T* weights = static_cast<const T*>(reduction_.weights);
    const auto combine_one = [&](int64_t k) {
      A* total = totals + block.rows[k] * width;
      const T* update = table + block.sources[k] * width;
      for (int64_t group = 0; group < groups; ++group, total += group_width, update += group_width) {
        const T* weight =
            kWeighted ? weights + (block.first + block.positions[k]) * per_row + group : nullptr;
        combine_row<kWidth, kWeighted>(total, update, weight, group_width);
      }
      tallies.count(block.rows[k]);
    };
    if constexpr (kWidth && kWidth <= 8 && !kWeighted) {
      if (block.consecutive && prefetched <= 0) {
        return for_each_row<kWidth * sizeof(T)>(block.rows, table, block.count, [=](int64_t k, int64_t row) {
          combine_row<kWidth, false>(totals + row * kWidth, table + k * kWidth, nullptr, kWidth);
          tallies.count(row);
        });
      }
    }
    int64_t k = 0;
    for (; k < prefetched; ++k) {
      prefetch(totals + block.rows[k + ahead] * width, near * sizeof(A));
      prefetch(table + block.sources[k + ahead] * width, near * sizeof(T));
      combine_one(k);
    }
    for (; k < block.count; ++k) combine_one(k);
  }

  template <int64_t kWidth, bool kWeighted>
  static void combine_row(A* SF_RESTRICT total, const T* SF_RESTRICT update, const T* weight, int64_t width) {
    using Factor = Accumulator<T>;
    const Factor factor = kWeighted ? static_cast<Factor>(*weight) : Factor();
    SF_KEEP_LOOP
    for (int64_t i = 0; i < (kWidth ? kWidth : width); ++i) {
      // The product is rounded to T, as it would be by a Mul in front of the scatter.
      const T value = kWeighted ? T(Multiply::apply<Factor>(update[i], factor)) : update[i];
      total[i] = Op::apply(total[i], static_cast<A>(value));
    }
  }

  const Reduction& reduction_;
  T* result_;
  int64_t width_, ahead_;
  Vectors vectors_;
  bool fills_empty_;
};

// Integers wrap, so where order does not matter the signed types can share the loops of the unsigned ones.
template <class T>
using Unsigned = typename std::conditional_t<std::is_integral_v<T> && std::is_signed_v<T>,
                                             std::make_unsigned<T>, std::common_type<T>>::type;

template <class Op, class T, class A = Accumulator<T>>
bool run(const Layout& layout, Reduction reduction, void* result, Machine& machine) {
  // Without include_self, the data is read after the totals have been written.
  const bool overwritten = reduction.data && reduction.data == result && !reduction.include_self;
  const int64_t size = layout.lanes * layout.rows * layout.width;
  const Scratch<T> copy = machine.scratch<T>(overwritten ? size : 0);
  if (overwritten) reduction.data = std::memcpy(copy.get(), result, size * sizeof(T));
  return reduce(layout, RowReducer<Op, T, A>(layout, reduction, result, machine.vectors), machine);
}

}  // namespace

bool reduce_rows(const Layout& layout, Type type, const Reduction& reduction, void* result,
                 Machine& machine) {
  const auto chosen = with_type(type, [&name = reduction.name](auto* pointer) {
    using T = std::remove_pointer_t<decltype(pointer)>;
    if (name == "none") return &run<Replace, Unsigned<T>, Unsigned<T>>;
    if (name == "add") return &run<Add, Unsigned<T>>;
    if (name == "mul") return &run<Multiply, Unsigned<T>>;
    if (name == "max") return &run<Maximum, T>;
    if (name == "min") return &run<Minimum, T>;
    if (name == "mean")
      return &run<Add, T, std::conditional_t<std::is_integral_v<T>, WideInteger, Accumulator<T>>>;
    throw std::invalid_argument("reduce must be none, add, mul, max, min or mean; got " + name);
  });
  return chosen(layout, reduction, result, machine);
}

}  // namespace scatterfuncs

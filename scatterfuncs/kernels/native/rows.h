// Reductions and softmax over rows. Shapes and `source` have been checked; the index is checked as it is
// read.
#pragma once

#include <atomic>

#include "elements.h"
#include "partition.h"

namespace scatterfuncs {

// The update at position e is table[e], or table[source[e]]; times its weights, if there are any.
template <class T>
struct Updates {
  const T* table;
  int64_t table_rows;
  const int64_t* source;
  const T* weights;
  int64_t weights_per_row;  // each scales an equal share of the row; 0 if there is one weight in all

  const T* row(int64_t position, int64_t width) const {
    const int64_t row = source ? source[position] : position;
    return table + (row < 0 ? row + table_rows : row) * width;
  }
};

struct Options {
  bool include_self;  // whether a row that is named keeps its old value as an operand
  bool mean;
  bool zero_empty;  // with no data: whether a row that is not named is 0, and not the identity
};

// `work()`, compiled for the widest vectors that this processor has.
#if defined(__x86_64__)
template <class Work>
__attribute__((target("avx2"), flatten)) auto with_avx2(Work work) {
  return work();
}

template <class Work>
auto vectorised(Work work) {
  static const bool has_avx2 = __builtin_cpu_supports("avx2");
  return has_avx2 ? with_avx2(work) : work();
}
#else
template <class Work>
auto vectorised(Work work) {
  return work();
}
#endif

template <int64_t kWidth>
using Width = std::integral_constant<int64_t, kWidth>;

constexpr int64_t kCacheLine = 64, kBytesAhead = 4096, kMostRowsAhead = 16;

// Combines a part's updates into `totals`, which starts at its first row. Returns whether an index named no
// row.
template <class Op, int64_t kWidth, class T, class A>
bool accumulate(const Layout layout, const Part part, const Updates<T> updates, A* __restrict totals) {
  const int64_t width = kWidth ? kWidth : layout.width, bytes = width * sizeof(T);
  const int64_t ahead = std::clamp<int64_t>(kBytesAhead / bytes, 1, kMostRowsAhead);
  const int64_t groups = std::max<int64_t>(updates.weights_per_row, 1), share = width / groups;
  bool skipped = false;
  for (int64_t k = 0; k < part.count; ++k) {
    // Loops for a fixed width run only where there is no list, source or weight.
    const int64_t position = kWidth ? k : part.position(k);
    const uint64_t row = layout.row_of(position);
    if (row >= static_cast<uint64_t>(layout.rows)) {
      skipped = true;
      continue;
    }
    if (!kWidth && part.positions && k + ahead < part.count) {
      const char* later = reinterpret_cast<const char*>(updates.row(part.positions[k + ahead], width));
      for (int64_t at = 0; at < std::min(bytes, kBytesAhead); at += kCacheLine)
        __builtin_prefetch(later + at);
      __builtin_prefetch(later + bytes - 1);  // a row seldom starts at a cache line
    }
    const T* __restrict update = kWidth ? updates.table + k * width : updates.row(position, width);
    A* total = totals + (row - part.begin) * width;
    if (kWidth || !updates.weights) {
#pragma GCC unroll 1  // or a loop of fixed width is unrolled before it can be vectorised
      for (int64_t i = 0; i < width; ++i) total[i] = Op::apply(total[i], static_cast<A>(update[i]));
      continue;
    }
    for (int64_t group = 0; group < groups; ++group, total += share, update += share) {
      const Accumulator<T> weight = updates.weights[updates.weights_per_row ? position * groups + group : 0];
      for (int64_t i = 0; i < share; ++i) {
        const T product(Multiply::apply<Accumulator<T>>(update[i], weight));
        total[i] = Op::apply(total[i], static_cast<A>(product));
      }
    }
  }
  return skipped;
}

template <class Op, class T, class A>
bool accumulate(const Layout& layout, const Part& part, const Updates<T>& updates, A* totals) {
  const auto at_width = [&](auto width) {
    return vectorised([&] { return accumulate<Op, decltype(width)::value>(layout, part, updates, totals); });
  };
  if constexpr (sizeof(T) == 4) {
    // In a short row, starting the loop costs more than running it.
    switch (part.positions || updates.source ? 0 : layout.width) {
      case 1: return at_width(Width<1>());
      case 2: return at_width(Width<2>());
      case 4: return at_width(Width<4>());
      case 8: return at_width(Width<8>());
    }
  }
  return at_width(Width<0>());
}

inline std::vector<int64_t> count_updates(const Layout& layout, const Part& part) {
  std::vector<int64_t> counts(part.end - part.begin);
  for (int64_t k = 0; k < part.count; ++k) {
    const uint64_t row = layout.row_of(part.position(k));
    if (row < static_cast<uint64_t>(layout.rows)) ++counts[row - part.begin];
  }
  return counts;
}

// `data` and `result` start at the part's first row. With no data, rows start from the identity.
template <class Op, class A, class T>
bool reduce_part(const Layout& layout, const Part& part, const Updates<T>& updates, Options options,
                 const T* data, T* result) {
  const int64_t rows = part.end - part.begin, width = layout.width;
  const std::unique_ptr<A[]> scratch(std::is_same_v<A, T> ? nullptr : new A[rows * width]);
  A* totals = scratch ? scratch.get() : reinterpret_cast<A*>(result);
  const A identity = Op::template identity<A>();
  if (data) {
    std::copy_n(data, rows * width, totals);
  } else {
    std::fill_n(totals, rows * width, options.zero_empty ? A(0) : identity);
  }
  const bool clears = data ? !options.include_self : options.zero_empty;
  const std::vector<int64_t> counts =
      clears || options.mean ? count_updates(layout, part) : std::vector<int64_t>();
  for (int64_t row = 0; clears && row < rows; ++row) {
    if (counts[row]) std::fill_n(totals + row * width, width, identity);
  }

  const bool skipped = accumulate<Op>(layout, part, updates, totals);

  for (int64_t row = 0; options.mean && row < rows; ++row) {
    const int64_t count = counts[row] + (data && options.include_self);
    A* total = totals + row * width;
    for (int64_t i = 0; count > 1 && i < width; ++i) total[i] = average(total[i], count);
  }
  for (int64_t i = 0; scratch && i < rows * width; ++i) result[i] = static_cast<T>(totals[i]);
  return skipped;
}

// Returns whether an index named no row. There must be at least one lane, and rows must not be empty.
template <class Op, class A, class T>
bool reduce_rows(const Layout& layout, const Updates<T>& updates, Options options, const T* data, T* result,
                 const ParallelFor& parallel_for) {
  const Partition partition(layout, layout.width * sizeof(T), parallel_for);
  std::atomic<bool> skipped = partition.skipped();
  partition.run(parallel_for, [&](int64_t lane, const Part& part) {
    const int64_t start = (lane * layout.rows + part.begin) * layout.width;
    Updates<T> own = updates;
    own.table += lane * layout.count * layout.width;
    if (reduce_part<Op, A>(layout, part, own, options, data ? data + start : nullptr, result + start))
      skipped = true;
  });
  return skipped;
}

// `values` and `result` start at the lane. Updates that name no row are left alone.
template <class T>
void softmax_part(const Layout& layout, const Part& part, bool log, const T* values, T* result) {
  using A = Accumulator<T>;
  const int64_t width = layout.width, size = (part.end - part.begin) * width;
  std::vector<A> shifts(size, Maximum::identity<A>()), sums(size);
  const auto for_each = [&](auto&& visit) {
    for (int64_t k = 0; k < part.count; ++k) {
      const int64_t position = part.position(k);
      const uint64_t row = layout.row_of(position);
      if (row >= static_cast<uint64_t>(layout.rows)) continue;
      for (int64_t i = 0; i < width; ++i) visit(position * width + i, (row - part.begin) * width + i);
    }
  };
  for_each(
      [&](int64_t own, int64_t shared) { shifts[shared] = Maximum::apply<A>(shifts[shared], values[own]); });
  for (A& shift : shifts) shift = std::isfinite(shift) ? shift : 0;  // an infinity less itself would be NaN
  const bool stores = std::is_same_v<A, T> && !log;
  for_each([&](int64_t own, int64_t shared) {
    const A exponential = std::exp(values[own] - shifts[shared]);
    sums[shared] += exponential;
    if (stores) result[own] = T(exponential);
  });
  for (A& sum : sums) sum = sum == 0 ? !log : log ? std::log(sum) : sum;  // 0 is a segment of -inf alone
  for_each([&](int64_t own, int64_t shared) {
    const A shifted = values[own] - shifts[shared];
    result[own] =
        T(log ? shifted - sums[shared] : (stores ? A(result[own]) : std::exp(shifted)) / sums[shared]);
  });
}

template <class T>
void softmax_rows(const Layout& layout, bool log, const T* values, T* result,
                  const ParallelFor& parallel_for) {
  constexpr int64_t kCostOfExp = 64;
  const int64_t lane_size = layout.count * layout.width;
  for (int64_t position = 0; position < layout.count; ++position) {
    for (int64_t lane = 0;
         layout.row_of(position) >= static_cast<uint64_t>(layout.rows) && lane < layout.lanes; ++lane) {
      std::fill_n(result + lane * lane_size + position * layout.width, layout.width, T(log ? -INFINITY : 0));
    }
  }
  Partition(layout, layout.width * kCostOfExp, parallel_for)
      .run(parallel_for, [&](int64_t lane, const Part& part) {
        softmax_part(layout, part, log, values + lane * lane_size, result + lane * lane_size);
      });
}

}  // namespace scatterfuncs

// Reading an index: blocks of updates with checked rows, so that the arithmetic needs no checks of its own.
#pragma once

#include <vector>

#include "machine.h"

namespace scatterfuncs {

// For an index that names single elements, as in ScatterElements: where each of its entries points.
struct Grid {
  std::vector<int64_t> sizes;    // of the index, within one lane
  std::vector<int64_t> strides;  // of the data; 0 along the axis
  int64_t axis_size, axis_stride;
};

// The result is [lanes, rows, width], and the updates are [lanes, count, width].
struct Layout {
  int64_t lanes, rows, count, width;
  const int64_t* index;
  bool wraps = false;           // whether a negative index counts from the end
  bool index_per_lane = false;  // whether the index is [lanes, count]
  bool sorted = false;          // a hint, which may be false
  const Grid* grid = nullptr;
  const int64_t* source = nullptr;  // if given, update e is row source[e] of a table
  int64_t table_rows = 0;
};

// Update k is at `first + positions[k]` in its lane. It goes from row `base + sources[k]` of the updates or
// the table to row `rows[k]` of the lane's result.
struct Block {
  int64_t lane, count, first, base;
  const int64_t *rows, *sources, *positions;
  bool consecutive = false;  // whether sources[k] is k
};

// The address may be past the end of the array, where pointer arithmetic is not defined.
inline void prefetch_at(const void* array, int64_t bytes) {
  SF_PREFETCH(reinterpret_cast<void*>(reinterpret_cast<uintptr_t>(array) + bytes));
}

// Calls visit(k, rows[k]) in order, for a short `visit` that reads kBytes of `updates` and writes to that
// row. Several rows are loaded at once: where speculative store bypass is off, as on many cloud hosts, each
// load would otherwise wait for the address of the store before it.
template <int64_t kBytes, class Visit>
inline void for_each_row(const int64_t* rows, const void* updates, int64_t count, const Visit& visit) {
  int64_t k = 0;
  for (int64_t loaded[kBatch]; k + kBatch <= count; k += kBatch) {
    SF_UNROLL
    for (int64_t i = 0; i < kBatch; ++i) loaded[i] = rows[k + i];
    prefetch_at(rows, (k + kBlock) * sizeof *rows);
    prefetch_at(updates, k * kBytes + kBytesAhead);
    SF_UNROLL
    for (int64_t i = 0; i < kBatch; ++i) visit(k + i, loaded[i]);
  }
  for (; k < count; ++k) visit(k, rows[k]);
}

bool all_within(const int64_t* ids, int64_t count, Range range, Vectors vectors);

// Visits, in order, those of a lane's `updates` that go to `rows`. Returns false if an index or a source was
// out of range; such updates are left out.
bool for_each_block(const Layout& layout, int64_t lane, Range updates, Range rows, Vectors vectors,
                    const std::function<void(const Block&)>& visit);

// `parts + 1` bounds that cut the rows into ranges with about equal numbers of updates.
std::vector<int64_t> balanced_bounds(const Layout& layout, int64_t parts);

}  // namespace scatterfuncs

#include "blocks.h"

#include <array>

namespace scatterfuncs {
namespace {

constexpr auto kCounting = [] {
  std::array<int64_t, kBlock> numbers{};
  for (int64_t i = 0; i < kBlock; ++i) numbers[i] = i;
  return numbers;
}();

// The flat positions that `count` entries of the index name, from the entry `first`. A bad entry names no
// row.
void flatten(const Layout& layout, const int64_t* SF_RESTRICT index, int64_t first, int64_t count,
             int64_t* SF_RESTRICT ids) {
  const Grid& grid = *layout.grid;
  const int64_t last = grid.sizes.size() - 1, length = grid.sizes[last], step = grid.strides[last];
  const uint64_t size = grid.axis_size, stride = grid.axis_stride, wrap = layout.wraps ? size : 0,
                 bad = layout.rows;
  for (int64_t line = first / length, column = first % length; count; ++line, column = 0) {
    int64_t offset = column * step, rest = line;
    for (int64_t axis = last - 1; axis > 0; rest /= grid.sizes[axis--]) {
      offset += rest % grid.sizes[axis] * grid.strides[axis];
    }
    offset += rest * grid.strides[0];
    const int64_t run = std::min(count, length - column);
    for (int64_t i = 0; i < run; ++i, offset += step) {
      const uint64_t at = index[i] + (index[i] < 0 ? wrap : 0);
      ids[i] = at < size ? at * stride + offset : bad;
    }
    index += run, ids += run, count -= run;
  }
}

// The rows that `count` updates name, unchecked. They are in the index itself, or else in `buffer`.
const int64_t* read_ids(const Layout& layout, int64_t lane, int64_t first, int64_t count, Vectors vectors,
                        int64_t* buffer) {
  const int64_t* index = layout.index + (layout.index_per_lane ? lane * layout.count : 0) + first;
  if (!layout.grid) return index;
  vectorised(vectors, [&] { flatten(layout, index, first, count, buffer); });
  return buffer;
}

}  // namespace

bool all_within(const int64_t* ids, int64_t count, Range range, Vectors vectors) {
  if (!count) return true;
  if (std::min(ids[0], ids[count - 1]) < range.begin || std::max(ids[0], ids[count - 1]) >= range.end) {
    return false;
  }
  const uint64_t low = range.begin, high = range.end - 1;
  return vectorised(vectors, [=] {
    uint64_t signs = 0;
    for (int64_t i = 0; i < count; ++i) signs |= (ids[i] - low) | (high - ids[i]);
    return signs >> 63 == 0;
  });
}

bool for_each_block(const Layout& layout, int64_t lane, Range updates, Range rows, Vectors vectors,
                    const std::function<void(const Block&)>& visit) {
  int64_t flat[kBlock], kept_rows[kBlock], kept_sources[kBlock], kept_positions[kBlock];
  const uint64_t all = layout.rows, wrap = layout.wraps ? all : 0, begin = rows.begin, size = rows.size();
  bool good = true;
  for (int64_t first = updates.begin; first < updates.end; first += kBlock) {
    const int64_t count = std::min(kBlock, updates.end - first), table_rows = layout.table_rows;
    const int64_t* ids = read_ids(layout, lane, first, count, vectors, flat);
    // A sorted index leaves most blocks to other tasks.
    if (all_within(ids, count, {0, rows.begin}, vectors)) continue;
    if (all_within(ids, count, {rows.end, layout.rows}, vectors)) continue;
    const int64_t* source = layout.source ? layout.source + first : nullptr;
    const bool source_wraps = source && !all_within(source, count, {0, table_rows}, vectors);
    if (source_wraps && !all_within(source, count, {-table_rows, table_rows}, vectors)) {
      good = false;
      continue;
    }
    const int64_t base = source ? 0 : lane * layout.count + first;
    if (!source_wraps && all_within(ids, count, rows, vectors)) {
      visit({lane, count, first, base, ids, source ? source : kCounting.data(), kCounting.data(), !source});
      continue;
    }
    int64_t kept = 0;
    uint64_t highest = 0;
    for (int64_t k = 0; k < count; ++k) {  // no branch, since none could be predicted
      const uint64_t row = ids[k] + (wrap & (0 - uint64_t{ids[k] < 0}));
      kept_rows[kept] = row;
      kept_positions[kept] = k;
      kept += row - begin < size;
      highest = std::max(highest, row);
    }
    good &= highest < all;
    for (int64_t k = 0; source && k < kept; ++k) {
      const int64_t row = source[kept_positions[k]];
      kept_sources[k] = row < 0 ? row + table_rows : row;
    }
    visit({lane, kept, first, base, kept_rows, source ? kept_sources : kept_positions, kept_positions});
  }
  return good;
}

std::vector<int64_t> balanced_bounds(const Layout& layout, int64_t parts) {
  // With fewer updates than rows, most of the work is to write the rows, so those are shared equally.
  const int64_t samples =
      parts == 1 || layout.count < layout.rows ? 0 : std::clamp<int64_t>(layout.count / 128, 1, 1024);
  std::vector<int64_t> sample, bounds{0};
  for (int64_t i = 0, buffer; i < samples; ++i) {
    int64_t row = *read_ids(layout, 0, share(layout.count, i, samples).begin, 1, kBaseline, &buffer);
    row += row < 0 && layout.wraps ? layout.rows : 0;
    if (row >= 0 && row < layout.rows) sample.push_back(row);
  }
  auto done = sample.begin();
  for (int64_t part = 1; part < parts; ++part) {
    const auto next = sample.begin() + sample.size() * part / parts;
    std::nth_element(done, next, sample.end());
    bounds.push_back(sample.empty() ? share(layout.rows, part, parts).begin : *next);
    done = next;
  }
  bounds.push_back(layout.rows);
  return bounds;
}

}  // namespace scatterfuncs

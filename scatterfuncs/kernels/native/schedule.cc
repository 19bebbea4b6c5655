#include "schedule.h"

#include <atomic>

namespace scatterfuncs {
namespace {

int64_t chunk_count(const Layout& layout, const Reducer& reducer) {
  const int64_t row_bytes = layout.width * reducer.update_bytes;
  // Parts cost nothing if the index is sorted, and little if wide rows are read out of order anyway.
  if (!reducer.merges || layout.sorted || (layout.source && row_bytes >= kCacheLine)) return 1;
  const int64_t tally_bytes = reducer.tally == Tally::kCounts ? 8 : reducer.tally == Tally::kNamed;
  const int64_t partial = layout.rows * (layout.width * reducer.total_bytes + tally_bytes);
  const int64_t updates = layout.count * row_bytes, inputs = updates + layout.count * 8;
  int64_t chunks = 1;
  for (int64_t more = 2; more * layout.lanes <= kMostChunks; chunks = more, more *= 2) {
    if (inputs / more < kLeastTaskBytes || (more - 1) * partial > updates / kUpdatesPerPartial) break;
    if (more > 2 && (more - 1) * partial > inputs / kInputsPerPartial) break;
  }
  return chunks;
}

// The totals and tallies of every chunk. The first chunk's totals are in the result, if they can be.
class Partials {
 public:
  Partials(const Layout& layout, const Reducer& reducer, int64_t chunks, Machine& machine)
      : row_bytes_(layout.width * reducer.total_bytes),
        rows_(padded(layout.lanes * layout.rows)),
        bytes_(padded(layout.lanes * layout.rows * row_bytes_)),
        result_(static_cast<char*>(reducer.totals)),
        totals_(machine.scratch<char>((chunks - !!result_) * bytes_)),
        named_(machine.scratch<uint8_t>(reducer.tally == Tally::kNamed ? chunks * rows_ : 0)),
        counts_(machine.scratch<int64_t>(reducer.tally == Tally::kCounts ? chunks * rows_ : 0)) {}

  char* totals(int64_t chunk, int64_t row) const {
    return (result_ && !chunk ? result_ : totals_.get() + (chunk - !!result_) * bytes_) + row * row_bytes_;
  }

  Tallies tallies(int64_t chunk, int64_t row) const {
    return Tallies{named_.get(), counts_.get()}.from(chunk * rows_ + row);
  }

 private:
  // Two chunks must not write to one cache line.
  static int64_t padded(int64_t size) { return (size + kCacheLine - 1) / kCacheLine * kCacheLine; }

  int64_t row_bytes_, rows_, bytes_;
  char* result_;
  Scratch<char> totals_;
  Scratch<uint8_t> named_;
  Scratch<int64_t> counts_;
};

void clear(Tallies tallies, int64_t rows) {
  if (tallies.named) std::fill_n(tallies.named, rows, uint8_t{0});
  if (tallies.counts) std::fill_n(tallies.counts, rows, 0);
}

void add(Tallies tallies, Tallies later, int64_t rows) {
  for (int64_t row = 0; tallies.named && row < rows; ++row) tallies.named[row] |= later.named[row];
  for (int64_t row = 0; tallies.counts && row < rows; ++row) tallies.counts[row] += later.counts[row];
}

}  // namespace

bool reduce(const Layout& layout, const Reducer& reducer, Machine& machine) {
  const int64_t chunks = chunk_count(layout, reducer), all_rows = layout.lanes * layout.rows;
  const int64_t result_bytes = all_rows * layout.width * reducer.total_bytes;
  const int64_t tasks = machine.tasks_for(
      layout.lanes * layout.count * (layout.width * reducer.update_bytes + 8) + result_bytes);
  const int64_t parts = std::max<int64_t>(tasks / (layout.lanes * chunks), 1);
  const std::vector<int64_t> bounds = balanced_bounds(layout, parts);
  const Partials partials(layout, reducer, chunks, machine);
  std::atomic<bool> good = true;

  const auto reduce_part = [&](int64_t lane, int64_t chunk, Range own) {
    const int64_t top = lane * layout.rows;
    const Range rows{top + own.begin, top + own.end};
    reducer.start(partials.totals(chunk, rows.begin), rows, chunk == 0);
    clear(partials.tallies(chunk, rows.begin), rows.size());
    const auto combine = [&](const Block& block) {
      reducer.combine(partials.totals(chunk, top), partials.tallies(chunk, top), block);
    };
    const Range updates = share(layout.count, chunk, chunks);
    if (!for_each_block(layout, lane, updates, own, machine.vectors, std::cref(combine))) good = false;
    if (chunks == 1) reducer.finish(partials.totals(0, rows.begin), rows, partials.tallies(0, rows.begin));
  };
  // Several batches for each thread, so that a slow thread takes fewer.
  const int64_t units = layout.lanes * chunks * parts, batches = tasks == 1 ? 1 : std::min(units, 8 * tasks);
  machine.run(batches, [&](int64_t batch) {
    const Range own = share(units, batch, batches);
    for (int64_t unit = own.begin; unit < own.end; ++unit) {
      const int64_t part = unit % parts;
      reduce_part(unit / parts / chunks, unit / parts % chunks, {bounds[part], bounds[part + 1]});
    }
  });
  if (chunks == 1) return good;

  machine.run_ranges(all_rows, chunks * result_bytes, [&](Range own) {
    const int64_t tile = std::max<int64_t>(kTile / layout.width, 1);
    for (int64_t row = own.begin; row < own.end; row += tile) {
      const int64_t rows = std::min(tile, own.end - row);
      for (int64_t chunk = 1; chunk < chunks; ++chunk) {
        reducer.merge(partials.totals(0, row), partials.totals(chunk, row), rows * layout.width);
        add(partials.tallies(0, row), partials.tallies(chunk, row), rows);
      }
      reducer.finish(partials.totals(0, row), {row, row + rows}, partials.tallies(0, row));
    }
  });
  return good;
}

}  // namespace scatterfuncs

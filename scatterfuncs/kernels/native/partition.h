// Divide the work so that each row of the result belongs to one task, which takes that row's updates in
// their order. No two writes meet, and the bits are a serial loop's on any number of threads.
#pragma once

#include <algorithm>
#include <cstdint>
#include <functional>
#include <memory>
#include <thread>
#include <utility>
#include <vector>

namespace scatterfuncs {

// Runs task(0) to task(count - 1) on the session's threads.
using ParallelFor = std::function<void(int64_t count, const std::function<void(int64_t)>& task)>;

// The tensors as [lanes, rows or count, width], with `index` along the middle.
struct Layout {
  int64_t lanes, rows, count, width;
  const int64_t* index;
  bool wraps;  // whether a negative index counts from the end

  // At least `rows` for an index that names no row.
  uint64_t row_of(int64_t position) const {
    const int64_t row = index[position];
    if (__builtin_expect(static_cast<uint64_t>(row) < static_cast<uint64_t>(rows), 1)) return row;
    return row < 0 && wraps ? row + rows : rows;
  }
};

// The rows from `begin` to `end`, and the positions of their updates. Without a list, that is all positions.
struct Part {
  int64_t begin, end, count;
  const uint32_t* positions;

  int64_t position(int64_t k) const { return positions ? positions[k] : k; }
};

class Partition {
 public:
  // `cost` is that of one update, in bytes read.
  Partition(const Layout& layout, int64_t cost, const ParallelFor& parallel_for) : layout_(layout) {
    static const int64_t cores = std::max(1u, std::thread::hardware_concurrency());
    const double work = static_cast<double>(layout.lanes) * (layout.count + layout.rows) * cost;
    // No more parts than cores: the fewer there are, the longer are the runs of updates that each one reads.
    tasks_ = static_cast<int64_t>(std::clamp<double>(work / kLeastWork, 1, std::min(cores, kMostTasks)));
    const int64_t parts = tasks_ / std::max<int64_t>(layout.lanes, 1);
    if (parts > 1 && cost >= kLeastCost && layout.rows > 1 && layout.count <= UINT32_MAX) {
      split(parts, parallel_for);
    } else {
      parts_.push_back({0, layout.rows, layout.count, nullptr});
    }
  }

  // Calls work(lane, part) for every lane and part.
  void run(const ParallelFor& parallel_for, const std::function<void(int64_t, const Part&)>& work) const {
    const int64_t parts = parts_.size(), units = layout_.lanes * parts, tasks = std::min(tasks_, units);
    parallel_for(tasks, [&](int64_t task) {
      for (int64_t unit = units * task / tasks; unit < units * (task + 1) / tasks; ++unit) {
        work(unit / parts, parts_[unit % parts]);
      }
    });
  }

  // Whether the lists leave out an index that names no row.
  bool skipped() const { return skipped_; }

 private:
  static constexpr int64_t kLeastWork = 1 << 18, kMostTasks = 128, kBins = 1024;
  // For cheaper updates, listing their positions would cost about as much as doing them.
  static constexpr int64_t kLeastCost = 64;

  // A stable counting sort of the positions. Parts are cut between bins of rows, to equal amounts of work.
  void split(int64_t parts, const ParallelFor& parallel_for) {
    const Layout layout = layout_;
    const uint64_t rows = layout.rows;
    int shift = 0;
    while ((rows - 1) >> shift >= kBins) ++shift;
    const auto for_chunk = [=](int64_t chunk, auto&& visit) {
      const int64_t end = layout.count * (chunk + 1) / parts;
      for (int64_t position = layout.count * chunk / parts; position < end; ++position) {
        if (const uint64_t row = layout.row_of(position); row < rows) visit(position, row >> shift);
      }
    };
    std::vector<uint32_t> counts(parts * kBins);
    parallel_for(parts, [&](int64_t chunk) {
      for_chunk(chunk, [own = &counts[chunk * kBins]](int64_t, uint64_t bin) { ++own[bin]; });
    });

    positions_.reset(new uint32_t[layout.count]);
    uint8_t owners[kBins];
    std::vector<uint32_t> starts(parts * kMostTasks);  // by chunk and part; at first, the counts
    Part part{0, 0, 0, positions_.get()};
    for (int64_t bin = 0, listed = 0; part.end < layout.rows; ++bin) {
      const int64_t owner = owners[bin] = parts_.size();
      for (int64_t chunk = 0; chunk < parts; ++chunk) {
        starts[chunk * kMostTasks + owner] += counts[chunk * kBins + bin];
        part.count += counts[chunk * kBins + bin];
      }
      part.end = std::min((bin + 1) << shift, layout.rows);
      if (part.end == layout.rows ||
          (listed + part.count + part.end) * parts >= (owner + 1) * (layout.count + layout.rows)) {
        for (int64_t chunk = 0; chunk < parts; ++chunk)
          listed += std::exchange(starts[chunk * kMostTasks + owner], listed);
        parts_.push_back(part);
        part = {part.end, part.end, 0, positions_.get() + listed};
        skipped_ = listed < layout.count;
      }
    }
    parallel_for(parts, [&](int64_t chunk) {
      for_chunk(chunk, [&owners, next = &starts[chunk * kMostTasks], list = positions_.get()](
                           int64_t position, uint64_t bin) { list[next[owners[bin]]++] = position; });
    });
  }

  Layout layout_;
  int64_t tasks_;
  bool skipped_ = false;
  std::vector<Part> parts_;
  std::unique_ptr<uint32_t[]> positions_;
};

}  // namespace scatterfuncs

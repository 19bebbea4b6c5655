// Every tunable constant. `python -m benchmarks speed kernels` shows their effect.
#pragma once

#include <cstdint>

namespace scatterfuncs {

// These four decide how updates are cut into chunks, so changing one changes the last bits of large sums.
constexpr int64_t kLeastTaskBytes = 1 << 18;  // less work than this does not pay for waking a thread
constexpr int64_t kMostChunks = 16;
constexpr int64_t kUpdatesPerPartial = 6;  // partial results take at most 1/6 of the updates' bytes,
constexpr int64_t kInputsPerPartial = 16;  // and for more than two chunks, 1/16 of the updates' and index's

// The others change only the speed.
constexpr int64_t kBlock = 1024;  // updates whose index is checked together
constexpr int64_t kBatch = 4;     // narrow updates whose rows are loaded together
constexpr int64_t kCacheLine = 64;
constexpr int64_t kCachedBytes = 1 << 19;  // rows are prefetched if they come from an array larger than this
constexpr int64_t kBytesAhead = 4096;      // how far ahead they are prefetched,
constexpr int64_t kMostRowsAhead = 32;     // unless that is more rows than this
constexpr int64_t kTile = 2048;            // elements that stay in the L1 cache from one loop to the next
constexpr int kRadixBits = 11;             // the most that one pass of a sort takes
constexpr int64_t kInsertionSort = 24;     // the longest run of keys that is sorted by insertion

}  // namespace scatterfuncs

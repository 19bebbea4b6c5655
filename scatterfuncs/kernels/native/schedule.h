// How a reduction is divided among threads, whatever its arithmetic.
//
// The updates are cut into *chunks*, each reduced into a partial result, and those are merged in order. The
// number of chunks follows from the sizes alone. Any further threads share a chunk by *parts*, which are
// ranges of rows. A row still gets its updates in order, so the bits do not depend on the number of parts.
#pragma once

#include "blocks.h"

namespace scatterfuncs {

// What a reduction needs to know of each row: nothing, whether an update named it, or how many did.
enum class Tally { kNone, kNamed, kCounts };

// A tally for consecutive rows. At most one pointer is set.
struct Tallies {
  uint8_t* named;
  int64_t* counts;

  int64_t operator[](int64_t row) const { return counts ? counts[row] : named[row]; }
  void count(int64_t row) const {
    if (named) named[row] = 1;
    if (counts) ++counts[row];
  }
  Tallies from(int64_t row) const { return {named ? named + row : nullptr, counts ? counts + row : nullptr}; }
};

// The arithmetic of a reduction. `rows` are counted through all lanes, and `totals` starts at the first of
// them; for `combine`, which also counts the block's rows, it starts at the block's lane.
class Reducer {
 public:
  virtual ~Reducer() = default;
  virtual void start(void* totals, Range rows, bool first_chunk) const = 0;
  virtual void combine(void* totals, Tallies tallies, const Block& block) const = 0;
  virtual void merge(void* totals, const void* later, int64_t size) const = 0;
  virtual void finish(void* totals, Range rows, Tallies tallies) const = 0;

  int64_t update_bytes = 0, total_bytes = 0;  // of one element
  void* totals = nullptr;                     // the result, if totals can be kept in it
  bool merges = false;                        // whether the updates may be cut into chunks
  Tally tally = Tally::kNone;
};

// Returns false if an index or a source was out of range. `lanes` and `width` must not be 0.
bool reduce(const Layout& layout, const Reducer& reducer, Machine& machine);

}  // namespace scatterfuncs

// Index tuples, as ScatterND takes them, become row numbers.
#include <atomic>

#include "primitives.h"
#include "widths.h"

namespace scatterfuncs {

bool number_rows(const int64_t* tuples, int64_t count, const int64_t* sizes, int64_t depth, int64_t* numbers,
                 Machine& machine) {
  std::atomic<bool> good = true;
  machine.run_ranges(count, count * (depth + 1) * 8, [&](Range own) {
    with_width<2, 3>(depth, [=, &good](auto fixed) {
      const int64_t length = fixed ? fixed : depth;
      bool inside = true;
      for (int64_t e = own.begin; e < own.end; ++e) {
        uint64_t number = 0;
        for (int64_t d = 0; d < length; ++d) {
          const int64_t given = tuples[e * length + d];
          const uint64_t size = sizes[d], at = given + (given < 0 ? size : 0);
          inside &= at < size;
          number = number * size + at;
        }
        numbers[e] = number;
      }
      if (!inside) good = false;
    });
  });
  return good;
}

}  // namespace scatterfuncs

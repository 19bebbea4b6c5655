// argmax and argmin within segments: one pass finds the extremes, and a second the first value equal to each.
#include "primitives.h"
#include "schedule.h"
#include "widths.h"

namespace scatterfuncs {
namespace {

template <class T>
class FirstMatch final : public Reducer {
 public:
  FirstMatch(const Layout& layout, const T* values, const T* extremes, int64_t* result, Vectors vectors)
      : layout_(layout), values_(values), extremes_(extremes), vectors_(vectors) {
    update_bytes = sizeof(T);
    total_bytes = sizeof(int64_t);
    totals = result;
    merges = true;
  }

  void start(void* firsts, Range rows, bool) const override {
    std::fill_n(static_cast<int64_t*>(firsts), rows.size() * layout_.width, layout_.count);
  }

  void combine(void* firsts, Tallies, const Block& block) const override {
    with_width<1>(layout_.width, [&](auto width) {
      constexpr int64_t kWidth = decltype(width)::value;
      constexpr Vectors kMost = !kWidth && std::is_floating_point_v<T> ? kAvx512 : kBaseline;
      vectorised<kMost>(vectors_,
                        [&] { this->template match<kWidth>(static_cast<int64_t*>(firsts), block); });
    });
  }

  void merge(void* firsts, const void* later, int64_t size) const override {
    int64_t* first = static_cast<int64_t*>(firsts);
    for (int64_t i = 0; i < size; ++i) first[i] = std::min(first[i], static_cast<const int64_t*>(later)[i]);
  }

  void finish(void*, Range, Tallies) const override {}

 private:
  template <int64_t kWidth>
  void match(int64_t* firsts, const Block block) const {
    const int64_t width = kWidth ? kWidth : layout_.width;
    const T *values = values_ + block.base * width, *extremes = extremes_ + block.lane * layout_.rows * width;
    for (int64_t k = 0; k < block.count; ++k) {
      const T *value = values + block.sources[k] * width, *extreme = extremes + block.rows[k] * width;
      int64_t* SF_RESTRICT first = firsts + block.rows[k] * width;
      const int64_t position = block.first + block.positions[k];
      for (int64_t i = 0; i < width; ++i) {
        // Where a segment holds a NaN, that is its extreme.
        const Accumulator<T> own = value[i], best = extreme[i];
        const int64_t misses = (own != best) & (own == own);
        if (kWidth == 1 && misses) continue;  // a wide row is faster without the branch
        const int64_t candidate = position | misses << 62, earlier = first[i];
        first[i] = candidate < earlier ? candidate : earlier;
      }
    }
  }

  const Layout& layout_;
  const T *values_, *extremes_;
  Vectors vectors_;
};

}  // namespace

void extreme_positions(const Layout& layout, Type type, const std::string& extreme, const void* values,
                       int64_t* result, Machine& machine) {
  if (extreme != "max" && extreme != "min")
    throw std::invalid_argument("reduce must be max or min; got " + extreme);
  with_type(type, [&](auto* pointer) {
    using T = std::remove_pointer_t<decltype(pointer)>;
    const Scratch<T> extremes = machine.scratch<T>(layout.lanes * layout.rows * layout.width);
    reduce_rows(layout, type, {extreme, values}, extremes.get(), machine);
    reduce(layout,
           FirstMatch<T>(layout, static_cast<const T*>(values), extremes.get(), result, machine.vectors),
           machine);
  });
}

}  // namespace scatterfuncs

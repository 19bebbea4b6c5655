// Loops for the common widths of a row. In a short row, starting a loop costs more than running it.
#pragma once

#include <cstdint>
#include <type_traits>

namespace scatterfuncs {

// Calls work(std::integral_constant) with `width` if it is one of kWidths, and with 0 if not.
template <int64_t... kWidths, class Work>
void with_width([[maybe_unused]] int64_t width, const Work& work) {
  const bool listed = ((width == kWidths && (work(std::integral_constant<int64_t, kWidths>()), true)) || ...);
  if (!listed) work(std::integral_constant<int64_t, 0>());
}

}  // namespace scatterfuncs

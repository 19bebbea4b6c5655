// What the kernels compute, on arrays whose shapes have been checked. Indices are checked as they are read.
#pragma once

#include <string>

#include "blocks.h"
#include "elements.h"

namespace scatterfuncs {

struct Reduction {
  std::string name;            // none, add, mul, max, min or mean
  const void* updates;         // or the table, if the layout has a source
  const void* data = nullptr;  // may be the result; without it, rows start from the identity
  bool include_self = false;   // whether a row that is named keeps its data as an operand
  bool zero_empty = false;     // without data: whether a row that is not named is 0
  const void* weights = nullptr;
  int64_t weights_per_row = 0;  // each scales an equal share of the row; 0 if there is one weight in all
};

// Returns false if an index or a source was out of range.
bool reduce_rows(const Layout& layout, Type type, const Reduction& reduction, void* result, Machine& machine);

void softmax_rows(const Layout& layout, Type type, bool log, const void* values, void* result,
                  Machine& machine);

// The first position of each segment's "max" or "min", or `layout.count` if the segment is empty.
void extreme_positions(const Layout& layout, Type type, const std::string& extreme, const void* values,
                       int64_t* result, Machine& machine);

// The flat position among `sizes` of each of `count` tuples. Returns false if an entry was out of range.
bool number_rows(const int64_t* tuples, int64_t count, const int64_t* sizes, int64_t depth, int64_t* numbers,
                 Machine& machine);

// The stable order along the middle of [before, count, after]. NaN is last. `starts`, if given, is set to
// whether each place in the order holds another value than the place before.
void sort_order(Type type, const void* values, int64_t before, int64_t count, int64_t after, int64_t* order,
                bool* starts, Machine& machine);

struct Groups {
  int64_t *firsts, *sizes;
};

// Groups equal values, in rising order. `allocate` is called once, with the number of groups.
void group_elements(Type type, const void* values, int64_t count, int64_t* inverse,
                    const std::function<Groups(int64_t)>& allocate, Machine& machine);

}  // namespace scatterfuncs

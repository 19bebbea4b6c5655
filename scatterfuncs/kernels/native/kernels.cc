// Check each primitive's inputs, and lay them out for the arithmetic.
#include "kernels.h"

#include "primitives.h"

namespace scatterfuncs::kernels {
namespace {

enum Input { kIndex = 1, kSource = 3, kWeights = 4 };

size_t axis_of(const Call& call, const Shape& shape) {
  const int64_t rank = shape.size(), axis = call.attributes.axis;
  if (axis < -rank || axis >= rank)
    refuse("axis must be a dimension of " + text(shape), std::to_string(axis));
  return axis < 0 ? axis + rank : axis;
}

// Checks every `step`th entry of `index`, from `first`.
void check_range(const char* name, const Tensor& index, int64_t size, bool wraps = true, int64_t first = 0,
                 int64_t step = 1) {
  const int64_t lowest = wraps ? -size : 0;
  for (int64_t at = first, end = index.size(); at < end; at += step) {
    if (const int64_t entry = index.integers()[at]; entry < lowest || entry >= size) {
      refuse(std::string(name) + " must be in [" + std::to_string(lowest) + ", " + std::to_string(size) + ")",
             std::to_string(entry));
    }
  }
}

void check_type(const char* name, const Tensor& tensor, Type type) {
  if (!tensor.given || tensor.type == type) return;
  refuse(std::string(name) + " must have ONNX type " + std::to_string(type), std::to_string(tensor.type));
}

int64_t segment_count(const Call& call) {
  const Tensor size = call.input(2);
  if (size.size() == 1 && *size.integers() >= 0) return *size.integers();
  refuse("size must be one number, 0 or more",
         size.size() == 1 ? std::to_string(*size.integers()) : text(size.shape));
}

// onnxruntime may give a result the memory of the data even if that tensor is another operand too.
bool reduce_safely(Call& call, const Layout& layout, Type type, const Reduction& reduction, void* result) {
  bool is_read = false;
  for (size_t at = 1; at <= kWeights; ++at) is_read |= call.input(at).data == result;
  if (!is_read) return reduce_rows(layout, type, reduction, result, call);
  const size_t bytes = call.input(0).size() * with_type(type, [](auto* element) { return sizeof *element; });
  const Scratch<char> apart = call.scratch<char>(bytes);
  if (!reduce_rows(layout, type, reduction, apart.get(), call)) return false;
  std::copy_n(apart.get(), bytes, static_cast<char*>(result));
  return true;
}

// The inputs of a primitive with a vector index. `like` has the result's sizes, except along the axis.
struct Rows {
  Rows(const Call& call, const Tensor& like, const Tensor& table, int64_t rows)
      : table(table),
        index(call.input(kIndex)),
        source(call.input(kSource)),
        weights(call.input(kWeights)),
        axis(axis_of(call, like.shape)),
        updates_shape(like.shape),
        totals_shape(like.shape),
        sorted(call.attributes.sorted_indices) {
    if (index.shape.size() != 1) refuse("index must be a vector", text(index.shape));
    check_type("updates", table, like.type);
    check_type("weights", weights, like.type);
    updates_shape[axis] = index.size();
    totals_shape[axis] = rows;
    Shape shape = table.shape;
    if (source.given) {
      if (axis != 0 || shape.empty() || source.shape.size() != 1) {
        refuse("source must be a vector that picks rows to reduce along axis 0", text(source.shape));
      }
      shape[0] = source.size();
    }
    if (shape != updates_shape) refuse("updates must have the shape " + text(updates_shape), text(shape));
    if (!weights.given) return;
    Shape own = weights.shape;
    while (!own.empty() && own.back() == 1) own.pop_back();
    const bool fits = own.empty() || (weights.shape.size() == shape.size() &&
                                      std::equal(own.begin(), own.end(), shape.begin()));
    if (!source.given || !fits) {
      refuse("weights must have the first sizes of " + text(shape) + ", then ones", text(weights.shape));
    }
  }

  // For a result that is not empty.
  Layout layout() const {
    product(totals_shape), product(updates_shape);  // these refuse sizes that could overflow
    Layout layout{product(updates_shape, 0, axis), totals_shape[axis], index.size(),
                  product(updates_shape, axis + 1), index.integers()};
    layout.sorted = sorted;
    layout.source = source.integers();
    layout.table_rows = source.given ? table.shape[0] : 0;
    return layout;
  }

  void reduce(Call& call, Reduction reduction, bool drops) const {
    const bool is_empty = !product(totals_shape);
    void* result = call.output(0, totals_shape);
    if (!is_empty) {
      Layout own = layout();
      own.wraps = !drops && call.attributes.wrap;
      reduction.weights = weights.data;
      reduction.weights_per_row = weights.size() == 1 || !own.count ? 0 : weights.size() / own.count;
      if (reduce_safely(call, own, table.type, reduction, result)) return;
    }
    if (source.given) check_range("source", source, table.shape[0]);
    if (!drops) check_range("index", index, totals_shape[axis], call.attributes.wrap);
  }

  const Tensor table, index, source, weights;
  const size_t axis;
  Shape updates_shape, totals_shape;
  const bool sorted;
};

// The inputs of a primitive that reads its values in place.
Rows unfused_rows(const Call& call) {
  const Tensor values = call.input(0);
  Rows rows(call, values, values, segment_count(call));
  if (rows.source.given) refuse("source must be omitted", text(rows.source.shape));
  return rows;
}

Reduction into_data(const Call& call, const Tensor& data, const Tensor& updates) {
  const Attributes& given = call.attributes;
  return {given.reduce, updates.data, data.data, given.include_self || given.reduce == "none"};
}

// Where the dimensions of `index` from `first` on lead in `data`. Neighbours are joined where they can be.
Grid grid_of(const Shape& data, const Shape& index, size_t axis, size_t first) {
  Grid grid{{}, {}, data[axis], product(data, axis + 1)};
  for (size_t at = first; at < index.size(); ++at) {
    const int64_t stride = at == axis ? 0 : product(data, at + 1);
    if (at > first && at != axis && at != axis + 1 && index[at] == data[at]) {
      grid.sizes.back() *= index[at];
      grid.strides.back() = stride;
    } else {
      grid.sizes.push_back(index[at]);
      grid.strides.push_back(stride);
    }
  }
  return grid;
}

}  // namespace

void scatter_rows(Call& call) {
  const Tensor data = call.input(0), updates = call.input(2);
  Rows(call, data, updates, data.shape[axis_of(call, data.shape)])
      .reduce(call, into_data(call, data, updates), call.attributes.drop);
}

void segment_rows(Call& call) {
  const Tensor values = call.input(0);
  Reduction reduction{call.attributes.reduce, values.data};
  reduction.zero_empty =
      call.attributes.empty == "zero" && (reduction.name == "max" || reduction.name == "min");
  Rows(call, values, values, segment_count(call)).reduce(call, reduction, true);
}

void softmax_rows(Call& call) {
  const Rows rows = unfused_rows(call);
  void* result = call.output(0, rows.updates_shape);
  if (!product(rows.updates_shape)) return;
  scatterfuncs::softmax_rows(rows.layout(), rows.table.type, call.attributes.log, rows.table.data, result,
                             call);
}

void segment_position(Call& call) {
  const Rows rows = unfused_rows(call);
  const bool is_empty = !product(rows.totals_shape);
  int64_t* result = static_cast<int64_t*>(call.output(0, rows.totals_shape));
  if (is_empty) return;
  extreme_positions(rows.layout(), rows.table.type, call.attributes.reduce, rows.table.data, result, call);
}

// Single elements are rows of width 1, in data that is flattened from the axis on.
void merge_at(Call& call) {
  const Tensor data = call.input(0), index = call.input(kIndex), updates = call.input(2);
  const size_t axis = axis_of(call, data.shape);
  check_type("updates", updates, data.type);
  if (updates.shape != index.shape)
    refuse("updates must have the shape " + text(index.shape), text(updates.shape));
  bool fits = index.shape.size() == data.shape.size();
  for (size_t at = 0; fits && at < data.shape.size(); ++at)
    fits = at == axis || index.shape[at] <= data.shape[at];
  if (!fits) {
    refuse("indices must have the rank of " + text(data.shape) + " and be no larger, except along the axis",
           text(index.shape));
  }
  void* result = call.output(0, data.shape);
  if (data.size()) {
    const bool has_lanes = std::equal(data.shape.begin(), data.shape.begin() + axis, index.shape.begin());
    const size_t first = has_lanes ? axis : 0;
    const Grid grid = grid_of(data.shape, index.shape, axis, first);
    Layout layout{product(data.shape, 0, first), product(data.shape, first), product(index.shape, first), 1,
                  index.integers()};
    layout.wraps = call.attributes.wrap;
    layout.index_per_lane = true;
    layout.grid = has_lanes && grid.axis_stride == 1 ? nullptr : &grid;
    if (reduce_safely(call, layout, data.type, into_data(call, data, updates), result)) return;
  }
  check_range("indices", index, data.shape[axis], call.attributes.wrap);
}

void number_rows(Call& call) {
  const Tensor indices = call.input(0), given = call.input(1);
  const Shape sizes(given.integers(), given.integers() + given.size());
  const int64_t depth = sizes.size();
  if (std::any_of(sizes.begin(), sizes.end(), [](int64_t size) { return size < 0; })) {
    refuse("sizes must be 0 or more", text(sizes));
  }
  if (indices.shape.empty() || indices.shape.back() != depth) {
    refuse("the last dimension of indices must be " + std::to_string(depth), text(indices.shape));
  }
  const int64_t count = product(indices.shape, 0, indices.shape.size() - 1);
  int64_t* numbers = static_cast<int64_t*>(call.output(0, {count}));
  if (scatterfuncs::number_rows(indices.integers(), count, sizes.data(), depth, numbers, call)) return;
  for (int64_t at = 0; at < depth; ++at) check_range("indices", indices, sizes[at], true, at, depth);
}

void sort_order(Call& call) {
  const Tensor values = call.input(0);
  const size_t axis = axis_of(call, values.shape);
  int64_t* order = static_cast<int64_t*>(call.output(0, values.shape));
  if (!values.size()) return;
  scatterfuncs::sort_order(values.type, values.data, product(values.shape, 0, axis), values.shape[axis],
                           product(values.shape, axis + 1), order, nullptr, call);
}

void group_elements(Call& call) {
  const Tensor values = call.input(0);
  if (values.shape.size() != 1) refuse("values must be a vector", text(values.shape));
  const auto vector = [&](size_t position, int64_t size) {
    return static_cast<int64_t*>(call.output(position, {size}));
  };
  const auto allocate = [&](int64_t groups) { return Groups{vector(0, groups), vector(2, groups)}; };
  scatterfuncs::group_elements(values.type, values.data, values.size(), vector(1, values.size()), allocate,
                               call);
}

// The sort that standard bodies share. No kernel needs its order, and a body does without one.
void sort_rows(Call& call) { call.output(0, {0}); }

}  // namespace scatterfuncs::kernels

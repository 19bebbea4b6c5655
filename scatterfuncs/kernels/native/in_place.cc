// Writes to an array that a Loop keeps in one place, its home. lowering/loops/in_place.py has the protocol.
#include "kernels.h"
#include "operations.h"

namespace scatterfuncs::kernels {
namespace {

size_t element_bytes(Type type) {
  return with_type(type, [](auto* element) { return sizeof *element; });
}

void give(Call& call, const Tensor& tensor) {
  void* result = call.output(0, tensor.shape);
  if (result != tensor.data && tensor.size())
    std::memcpy(result, tensor.data, tensor.size() * element_bytes(tensor.type));
}

// A version with elements comes from a function's body, so the home has missed a write.
void check_version(const Tensor& version) {
  if (version.shape != Shape{0})
    refuse("all calls that write in place must be run by the kernels, or none", text(version.shape));
}

void write(const Call& call, const Tensor& home, const Tensor& index, const Tensor& updates) {
  if (!home.given || !index.given || !updates.given || updates.type != home.type)
    refuse("a write must have a home, an index, and updates of the home's type", "other inputs");
  const size_t depth = call.attributes.axis ? 1 : index.shape.empty() ? 0 : index.shape.back();
  if (!depth || depth > home.shape.size())
    refuse("index must have tuples of positions in " + text(home.shape), text(index.shape));
  const int64_t count = index.size() / depth, width = product(home.shape, depth);
  if (updates.size() != product({count, width}))
    refuse("updates must have " + std::to_string(count) + " rows of " + std::to_string(width),
           text(updates.shape));
  const bool adds = call.attributes.reduce == "add";
  with_type(home.type, [&](auto* element) {
    using T = std::remove_pointer_t<decltype(element)>;
    const T* update = static_cast<const T*>(updates.data);
    for (const int64_t *at = index.integers(), *end = at + index.size(); at != end; update += width) {
      int64_t row = 0;
      for (size_t axis = 0; axis < depth; ++axis, ++at) {
        const int64_t size = home.shape[axis];
        if (*at < -size || *at >= size)
          refuse("index must be in [" + std::to_string(-size) + ", " + std::to_string(size) + ")",
                 std::to_string(*at));
        row = row * size + (*at < 0 ? *at + size : *at);
      }
      T* place = static_cast<T*>(home.data) + row * width;
      for (int64_t i = 0; i < width; ++i)
        place[i] = adds ? T(Add::apply<Accumulator<T>>(place[i], update[i])) : update[i];
    }
    return 0;
  });
}

}  // namespace

void edit_in_place(Call& call) {
  const std::string& step = call.attributes.reduce;
  if (step == "copy") return give(call, call.input(0));
  if (step == "none" || step == "add") {
    check_version(call.input(0));
    write(call, call.input(1), call.input(2), call.input(3));
  } else if (step != "wait") {
    refuse("reduce must be copy, wait, none or add", step);
  }
  call.output(0, {0});
}

// onnxruntime gives the result the home's memory, unless it is a graph's output.
void view_in_place(Call& call) {
  check_version(call.input(1));
  give(call, call.input(0));
}

}  // namespace scatterfuncs::kernels

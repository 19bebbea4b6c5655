// The primitives of scatterfuncs as onnxruntime operators: their inputs, attributes and checks.
// functions/primitives.py says what each computes, and lowering/calls.py how it is called.
#include <optional>
#include <stdexcept>
#include <string>

#include "ort_api.h"
#include "rows.h"

namespace scatterfuncs {
namespace {

// A model numbers the copies of a primitive. Any beyond these run their standard bodies.
constexpr int kCopies = 32;

enum Primitive { kScatter, kSegment, kSoftmax, kSort };
enum Input { kIndex = 1, kSource = 3, kWeights = 4, kOrder = 5, kInputs };

std::optional<ort::Api> api;

struct Failure {
  ort::Status* status;
};

void check(ort::Status* status) {
  if (status) throw Failure{status};
}

// No exception may reach onnxruntime through its C API.
template <class Work>
ort::Status* status_of(Work work) {
  try {
    work();
    return nullptr;
  } catch (const Failure& failure) {
    return failure.status;
  } catch (const std::exception& error) {
    return api->CreateStatus(ort::kInvalidArgument, error.what());
  }
}

using Shape = std::vector<int64_t>;

std::string text(const Shape& shape) {
  std::string sizes;
  for (int64_t size : shape) sizes += (sizes.empty() ? "" : ", ") + std::to_string(size);
  return "[" + sizes + "]";
}

[[noreturn]] void refuse(const std::string& requirement, const std::string& got) {
  throw std::invalid_argument(requirement + "; got " + got);
}

// No array, with up to 16 bytes for each element, may be larger. Then no size or offset can overflow.
constexpr int64_t kMostElements = int64_t{1} << 48;

int64_t product(Shape::const_iterator begin, Shape::const_iterator end) {
  if (std::find(begin, end, 0) != end) return 0;
  int64_t count = 1;
  for (auto size = begin; size != end; ++size) {
    if (__builtin_mul_overflow(count, *size, &count) || count > kMostElements)
      refuse("a tensor must have at most 2**48 elements", "the shape " + text(Shape(begin, end)));
  }
  return count;
}

int64_t product(const Shape& shape) { return product(shape.begin(), shape.end()); }

void check_size(const Shape& shape) { product(shape); }

struct Tensor {
  bool given = false;
  ort::Type type = ort::kAny;
  Shape shape;
  void* data = nullptr;

  Tensor(ort::Context* context, size_t position) {
    size_t count, rank;
    const ort::Value* value = nullptr;
    check(api->KernelContext_GetInputCount(context, &count));
    if (position < count) check(api->KernelContext_GetInput(context, position, &value));
    if (!(given = value)) return;
    ort::ShapeInfo* info;
    check(api->GetTensorTypeAndShape(value, &info));
    const std::unique_ptr<ort::ShapeInfo, void (*)(ort::ShapeInfo*)> owner(
        info, api->ReleaseTensorTypeAndShapeInfo);
    check(api->GetTensorElementType(info, &type));
    check(api->GetDimensionsCount(info, &rank));
    shape.resize(rank);
    check(api->GetDimensions(info, shape.data(), rank));
    check(api->GetTensorMutableData(value, &data));
  }

  int64_t size() const { return product(shape); }
  const int64_t* integers() const { return static_cast<const int64_t*>(data); }
};

void* allocate_output(ort::Context* context, const Shape& shape) {
  ort::Value* value;
  void* data;
  check(api->KernelContext_GetOutput(context, 0, shape.data(), shape.size(), &value));
  check(api->GetTensorMutableData(value, &data));
  return data;
}

ParallelFor on_threads_of(ort::Context* context) {
  return [context](int64_t count, const std::function<void(int64_t)>& task) {
    if (count == 1) return task(0);
    std::atomic<bool> failed = false;
    auto guarded = [&](size_t number) {
      try {
        task(number);
      } catch (const std::exception&) {  // a task can only fail to allocate
        failed = true;
      }
    };
    const auto run = [](void* work, size_t number) { (*static_cast<decltype(guarded)*>(work))(number); };
    check(api->KernelContext_ParallelFor(context, run, count, 0, &guarded));
    if (failed) throw std::bad_alloc();
  };
}

void check_range(const char* name, const Tensor& index, int64_t size) {
  const int64_t *begin = index.integers(), *end = begin + index.size();
  const int64_t* bad = std::find_if(begin, end, [size](int64_t at) { return at < -size || at >= size; });
  if (bad == end) return;
  refuse(std::string(name) + " must be in [" + std::to_string(-size) + ", " + std::to_string(size) + ")",
         std::to_string(*bad));
}

// Calls visit(T*) with a null pointer of the element type.
template <class Visit>
void with_type(ort::Type type, Visit visit) {
  switch (type) {
    case ort::kFloat: return visit(static_cast<float*>(nullptr));
    case ort::kDouble: return visit(static_cast<double*>(nullptr));
    case ort::kFloat16: return visit(static_cast<Float16*>(nullptr));
    case ort::kBfloat16: return visit(static_cast<BFloat16*>(nullptr));
    case ort::kBool: return visit(static_cast<bool*>(nullptr));
    case ort::kInt8: return visit(static_cast<int8_t*>(nullptr));
    case ort::kInt16: return visit(static_cast<int16_t*>(nullptr));
    case ort::kInt32: return visit(static_cast<int32_t*>(nullptr));
    case ort::kInt64: return visit(static_cast<int64_t*>(nullptr));
    case ort::kUint8: return visit(static_cast<uint8_t*>(nullptr));
    case ort::kUint16: return visit(static_cast<uint16_t*>(nullptr));
    case ort::kUint32: return visit(static_cast<uint32_t*>(nullptr));
    case ort::kUint64: return visit(static_cast<uint64_t*>(nullptr));
    default:
      refuse("the rows must be bool, integers or floats of 16 to 64 bits",
             "ONNX type " + std::to_string(type));
  }
}

class Kernel {
 public:
  Kernel(Primitive primitive, const ort::KernelInfo* info) : primitive_(primitive) {
    const auto number = [info](const char* name) {
      int64_t value;
      check(api->KernelInfoGetAttribute_int64(info, name, &value));
      return value;
    };
    const auto word = [info](const char* name) {
      char value[16];
      size_t size = sizeof value;
      check(api->KernelInfoGetAttribute_string(info, name, value, &size));
      return std::string(value);
    };
    if (primitive == kSort) return;
    axis_ = number("axis");
    log_ = primitive == kSoftmax && number("log");
    reduction_ = primitive == kSoftmax ? "" : word("reduce");
    drops_ = primitive != kScatter || number("drop");
    options_.mean = reduction_ == "mean";
    options_.include_self = primitive == kScatter && (number("include_self") || reduction_ == "none");
    options_.zero_empty =
        primitive == kSegment && word("empty") == "zero" && (reduction_ == "max" || reduction_ == "min");
  }

  void compute(ort::Context* context) const {
    if (primitive_ == kSort) {
      allocate_output(context, {0});  // no kernel needs an order, and a body does without one
      return;
    }
    const Tensor first(context, 0), index(context, kIndex), third(context, 2);
    const Tensor source(context, kSource), weights(context, kWeights);
    const Tensor& table = primitive_ == kScatter ? third : first;
    const int64_t rank = first.shape.size(), axis = axis_ < 0 ? axis_ + rank : axis_;
    if (axis < 0 || axis >= rank)
      refuse("axis must be a dimension of " + text(first.shape), std::to_string(axis_));
    if (index.shape.size() != 1) refuse("index must be a vector", text(index.shape));
    if (primitive_ != kScatter && (third.size() != 1 || *third.integers() < 0)) {
      refuse("size must be one number, 0 or more",
             third.size() == 1 ? std::to_string(*third.integers()) : text(third.shape));
    }
    Shape rows_shape = first.shape, result_shape = first.shape;
    rows_shape[axis] = index.size();
    const int64_t rows = primitive_ == kScatter ? first.shape[axis] : *third.integers();
    result_shape[axis] = primitive_ == kSoftmax ? index.size() : rows;
    check_updates(table, source, weights, rows_shape, first.type, axis);

    Shape totals_shape = first.shape;  // a softmax holds these too, though it does not return them
    totals_shape[axis] = rows;
    const bool is_empty = !product(result_shape);
    if (!is_empty) {
      check_size(totals_shape);
      check_size(rows_shape);
    }
    void* result = allocate_output(context, result_shape);
    bool suspect = true;
    if (!is_empty) {
      const Layout layout{product(rows_shape.begin(), rows_shape.begin() + axis),
                          rows,
                          index.size(),
                          product(rows_shape.begin() + axis + 1, rows_shape.end()),
                          index.integers(),
                          !drops_};
      with_type(first.type, [&](auto* type) {
        using T = std::remove_pointer_t<decltype(type)>;
        const Updates<T> updates{static_cast<const T*>(table.data), table.shape[0], source.integers(),
                                 static_cast<const T*>(weights.data),
                                 weights.size() == 1 || !layout.count ? 0 : weights.size() / layout.count};
        const T* data = primitive_ == kScatter ? static_cast<const T*>(first.data) : nullptr;
        suspect = run(layout, updates, data, static_cast<T*>(result), on_threads_of(context));
      });
    }
    if (suspect && !drops_) check_range("index", index, rows);
  }

 private:
  void check_updates(const Tensor& table, const Tensor& source, const Tensor& weights, const Shape& expected,
                     ort::Type type, int64_t axis) const {
    if (table.type != type || (weights.given && weights.type != type))
      refuse("all rows must have one element type", "two");
    Shape shape = table.shape;
    if (source.given) {
      if (axis != 0 || primitive_ == kSoftmax || shape.empty() || source.shape.size() != 1) {
        refuse("source must be a vector that picks rows to reduce along axis 0", text(source.shape));
      }
      check_range("source", source, shape[0]);
      shape[0] = source.size();
    }
    if (shape != expected) refuse("updates must have the shape " + text(expected), text(shape));
    if (!weights.given) return;
    Shape own = weights.shape;
    while (!own.empty() && own.back() == 1) own.pop_back();
    const bool fits = own.empty() || (weights.shape.size() == shape.size() &&
                                      std::equal(own.begin(), own.end(), shape.begin()));
    if (!source.given || !fits)
      refuse("weights must have the first sizes of " + text(shape) + ", then ones", text(weights.shape));
  }

  // Returns whether an index may have named no row.
  template <class T>
  bool run(const Layout& layout, const Updates<T>& updates, const T* data, T* result,
           const ParallelFor& threads) const {
    using A = Accumulator<T>;
    const auto reduce = [&](auto op, auto total) {
      return reduce_rows<decltype(op), decltype(total)>(layout, updates, options_, data, result, threads);
    };
    if (primitive_ == kSoftmax) {
      if constexpr (std::is_floating_point_v<A>) {
        softmax_rows(layout, log_, updates.table, result, threads);
        return false;
      }
      refuse("values must have a floating-point type", "another");
    }
    if (reduction_ == "none") return reduce(Replace(), A());
    if (reduction_ == "add") return reduce(Add(), A());
    if (reduction_ == "mul") return reduce(Multiply(), A());
    if (reduction_ == "max") return reduce(Maximum(), A());
    if (reduction_ == "min") return reduce(Minimum(), A());
    if (reduction_ == "mean")
      return reduce(Add(), std::conditional_t<std::is_integral_v<T>, WideInteger, A>());
    refuse("reduce must be none, add, mul, max, min or mean", reduction_);
  }

  Primitive primitive_;
  int64_t axis_ = 0;
  std::string reduction_;
  bool log_ = false, drops_ = false;
  Options options_{};
};

struct Operator : ort::CustomOp {
  Primitive primitive;
  std::string name;

  static const Operator& of(const CustomOp* op) { return *static_cast<const Operator*>(op); }

  Operator(Primitive primitive, std::string name) : CustomOp{}, primitive(primitive), name(std::move(name)) {
    version = ort::kApiVersion;
    GetName = [](const CustomOp* op) { return of(op).name.c_str(); };
    GetExecutionProviderType = [](const CustomOp*) { return "CPUExecutionProvider"; };
    GetInputTypeCount = [](const CustomOp* op) -> size_t { return of(op).primitive == kSort ? 2 : kInputs; };
    GetInputType = [](const CustomOp* op, size_t at) {
      if (of(op).primitive == kSort) return at == 0 ? ort::kInt64 : ort::kAny;
      return at == 0 || at == kWeights || (at == 2 && of(op).primitive == kScatter) ? ort::kAny : ort::kInt64;
    };
    GetInputCharacteristic = [](const CustomOp* op, size_t at) {
      return at < (of(op).primitive == kSort ? 1 : kSource) ? ort::kRequired : ort::kOptional;
    };
    GetInputMemoryType = [](const CustomOp*, size_t) { return 0; };
    GetOutputTypeCount = [](const CustomOp*) -> size_t { return 1; };
    GetOutputType = [](const CustomOp* op, size_t) {
      return of(op).primitive == kSort ? ort::kInt64 : ort::kAny;
    };
    // With several inputs of any type, a required output would need a shape function, and onnxruntime 1.23
    // crashes before calling one if an input is omitted. It gives the output its type by itself.
    GetOutputCharacteristic = [](const CustomOp*, size_t) { return ort::kOptional; };
    CreateKernelV2 = [](const CustomOp* op, const void*, const ort::KernelInfo* info, void** kernel) {
      return status_of([&] { *kernel = new Kernel(of(op).primitive, info); });
    };
    KernelComputeV2 = [](void* kernel, ort::Context* context) {
      return status_of([&] { static_cast<const Kernel*>(kernel)->compute(context); });
    };
    KernelDestroy = [](void* kernel) { delete static_cast<Kernel*>(kernel); };
  }
};

// Sessions refer to the domain and its operators for as long as they live, so neither is ever freed.
ort::Domain* make_domain() {
  ort::Domain* domain;
  check(api->CreateCustomOpDomain("scatterfuncs", &domain));
  const std::string names[] = {"scatter_rows", "segment_rows", "softmax_rows", "sort_rows"};
  for (Primitive primitive : {kScatter, kSegment, kSoftmax, kSort}) {
    for (int copy = 1; copy <= kCopies; ++copy) {
      const std::string suffix = copy == 1 ? "" : "_" + std::to_string(copy);
      check(api->CustomOpDomain_Add(domain, new Operator(primitive, names[primitive] + suffix)));
    }
  }
  return domain;
}

}  // namespace
}  // namespace scatterfuncs

extern "C" __attribute__((visibility("default"))) ort::Status* RegisterCustomOps(ort::SessionOptions* options,
                                                                                 const ort::ApiBase* base) {
  using namespace scatterfuncs;
  void* const* table = base->GetApi(ort::kApiVersion);
  if (!table) {
    const auto create_status = reinterpret_cast<decltype(ort::Api::CreateStatus)>(base->GetApi(1)[0]);
    return create_status(ort::kInvalidArgument, "the kernels of scatterfuncs need onnxruntime 1.23 or later");
  }
  return status_of([&] {
    static ort::Domain* const domain = (api.emplace(table), make_domain());
    check(api->AddCustomOpDomain(options, domain));
  });
}

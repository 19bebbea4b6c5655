// The library's entry point, which registers each kernel with onnxruntime under its primitive's name.
#include "kernels.h"

namespace scatterfuncs {
namespace {

// A model numbers the bodies of a primitive: `segment_rows`, `segment_rows_2` and so on.
// lowering/kernel_calls.py has this number too.
constexpr int kCopies = 32;

struct Signature {
  const char* name;
  void (*compute)(Call&);
  size_t required;
  std::vector<Type> inputs, outputs;
};

// The optional inputs of a primitive on rows are `source`, `weights` and `order`.
const Signature kSignatures[] = {
    {"scatter_rows", kernels::scatter_rows, 3, {kAny, kInt64, kAny, kInt64, kAny, kInt64}, {kAny}},
    {"segment_rows", kernels::segment_rows, 3, {kAny, kInt64, kInt64, kInt64, kAny, kInt64}, {kAny}},
    {"softmax_rows", kernels::softmax_rows, 3, {kAny, kInt64, kInt64, kInt64, kAny, kInt64}, {kAny}},
    {"segment_position",
     kernels::segment_position,
     3,
     {kAny, kInt64, kInt64, kInt64, kAny, kInt64},
     {kInt64}},
    {"merge_at", kernels::merge_at, 3, {kAny, kInt64, kAny}, {kAny}},
    {"number_rows", kernels::number_rows, 2, {kInt64, kInt64}, {kInt64}},
    {"sort_order", kernels::sort_order, 1, {kAny}, {kInt64}},
    {"group_elements", kernels::group_elements, 1, {kAny}, {kInt64, kInt64, kInt64}},
    {"sort_rows", kernels::sort_rows, 1, {kInt64, kAny}, {kInt64}},
    {"edit_in_place", kernels::edit_in_place, 1, {kAny, kAny, kInt64, kAny}, {kAny}},
    {"view_in_place", kernels::view_in_place, 2, {kAny, kAny}, {kAny}},
};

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

struct Kernel {
  const Signature& signature;
  Node node;
};

struct Operator : ort::CustomOp {
  const Signature& signature;
  std::string name;

  static const Signature& of(const CustomOp* op) { return static_cast<const Operator*>(op)->signature; }

  Operator(const Signature& signature, std::string name)
      : CustomOp{}, signature(signature), name(std::move(name)) {
    version = ort::kApiVersion;
    GetName = [](const CustomOp* op) { return static_cast<const Operator*>(op)->name.c_str(); };
    GetExecutionProviderType = [](const CustomOp*) { return "CPUExecutionProvider"; };
    GetInputTypeCount = [](const CustomOp* op) { return of(op).inputs.size(); };
    GetInputType = [](const CustomOp* op, size_t at) { return of(op).inputs[at]; };
    GetInputCharacteristic = [](const CustomOp* op, size_t at) {
      return at < of(op).required ? ort::kRequired : ort::kOptional;
    };
    GetInputMemoryType = [](const CustomOp*, size_t) { return 0; };
    GetOutputTypeCount = [](const CustomOp* op) { return of(op).outputs.size(); };
    GetOutputType = [](const CustomOp* op, size_t at) { return of(op).outputs[at]; };
    // With several inputs of any type, a required output would need a shape function, and onnxruntime 1.23
    // crashes before calling one if an input is omitted. It gives the output its type by itself.
    GetOutputCharacteristic = [](const CustomOp*, size_t) { return ort::kOptional; };
    CreateKernelV2 = [](const CustomOp* op, const void*, const ort::KernelInfo* info, void** kernel) {
      return status_of([&] { *kernel = new Kernel{of(op), Node(info)}; });
    };
    KernelComputeV2 = [](void* state, ort::Context* context) {
      return status_of([&] {
        Kernel& kernel = *static_cast<Kernel*>(state);
        Call call(kernel.node, context);
        kernel.signature.compute(call);
      });
    };
    KernelDestroy = [](void* kernel) { delete static_cast<Kernel*>(kernel); };
    const auto first_with_first = [](int** inputs, int** outputs) -> size_t {
      static int first = 0;
      *inputs = *outputs = &first;
      return 1;
    };
    const auto keep = [](int*, int*) {};
    // These may write into their data, if nothing else reads it and the result's shape is declared.
    if (signature.compute == kernels::scatter_rows || signature.compute == kernels::merge_at) {
      GetMayInplace = first_with_first;
      ReleaseMayInplace = keep;
    }
    if (signature.compute == kernels::view_in_place) {
      GetAliasMap = first_with_first;
      ReleaseAliasMap = keep;
    }
  }
};

// Sessions refer to the domain and its operators for as long as they live, so neither is ever freed.
ort::Domain* make_domain(int copies) {
  ort::Domain* domain;
  check(api->CreateCustomOpDomain("scatterfuncs", &domain));
  for (const Signature& signature : kSignatures) {
    for (int copy = 1; copy <= copies; ++copy) {
      const std::string suffix = copy == 1 ? "" : "_" + std::to_string(copy);
      check(api->CustomOpDomain_Add(domain, new Operator(signature, signature.name + suffix)));
    }
  }
  return domain;
}

}  // namespace
}  // namespace scatterfuncs

extern "C" SF_EXPORT ort::Status* RegisterCustomOps(ort::SessionOptions* options, const ort::ApiBase* base) {
  using namespace scatterfuncs;
  void* const* table = base->GetApi(ort::kApiVersion);
  if (!table) {
    const auto create_status = reinterpret_cast<decltype(ort::Api::CreateStatus)>(base->GetApi(1)[0]);
    return create_status(ort::kInvalidArgument, "the kernels of scatterfuncs need onnxruntime 1.23 or later");
  }
  return status_of([&] {
    static ort::Domain* const numbered = (api.emplace(table), make_domain(kCopies));
    // Each name adds to the time that a session takes to load, so a host may decline the numbered ones.
    static ort::Domain* const bare = make_domain(1);
    int wants_bare;
    check(api->HasSessionConfigEntry(options, "scatterfuncs.bare_names", &wants_bare));
    check(api->AddCustomOpDomain(options, wants_bare ? bare : numbered));
  });
}

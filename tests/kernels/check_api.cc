// Compiles only if our declarations of onnxruntime's C API agree with its own header. `.ci/run` compiles it.
#include <onnxruntime_c_api.h>

#include "../../scatterfuncs/kernels/native/ort_api.h"

template <class Result, class... Parameters>
struct Sizes {
  static constexpr size_t value[] = {sizeof(Parameters)..., 0};
};

template <class Result, class... Parameters>
constexpr size_t signature(Result (*)(Parameters...)) {
  size_t digest = 0;
  for (size_t size : Sizes<Result, Parameters...>::value) digest = digest * 16 + size;
  return digest;
}

#define X(place, Result, name, parameters)                        \
  static_assert(offsetof(OrtApi, name) == place * sizeof(void*)); \
  static_assert(signature(decltype(OrtApi::name){}) == signature(decltype(ort::Api::name){}));
ORT_FUNCTIONS(X)

#define FIELD(name) static_assert(offsetof(OrtCustomOp, name) == offsetof(ort::CustomOp, name))
FIELD(GetName);
FIELD(GetExecutionProviderType);
FIELD(GetInputType);
FIELD(GetInputTypeCount);
FIELD(GetOutputType);
FIELD(GetOutputTypeCount);
FIELD(KernelDestroy);
FIELD(GetInputCharacteristic);
FIELD(GetOutputCharacteristic);
FIELD(GetInputMemoryType);
FIELD(CreateKernelV2);
FIELD(KernelComputeV2);
FIELD(GetMayInplace);
FIELD(ReleaseMayInplace);
FIELD(GetAliasMap);
FIELD(ReleaseAliasMap);
static_assert(offsetof(OrtCustomOp, ReleaseAliasMap) + sizeof(void*) == sizeof(ort::CustomOp));
static_assert(offsetof(OrtApiBase, GetApi) == offsetof(ort::ApiBase, GetApi));

#define SAME(ours, theirs) static_assert(int{ours} == int{theirs})
SAME(ort::kInvalidArgument, ORT_INVALID_ARGUMENT);
SAME(ort::kRequired, INPUT_OUTPUT_REQUIRED);
SAME(ort::kOptional, INPUT_OUTPUT_OPTIONAL);
SAME(scatterfuncs::kAny, ONNX_TENSOR_ELEMENT_DATA_TYPE_UNDEFINED);
SAME(scatterfuncs::kBool, ONNX_TENSOR_ELEMENT_DATA_TYPE_BOOL);
SAME(scatterfuncs::kBfloat16, ONNX_TENSOR_ELEMENT_DATA_TYPE_BFLOAT16);

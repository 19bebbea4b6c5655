// The few parts of onnxruntime's C API that the kernels use, as of API version 18 (onnxruntime 1.18).
// The API is a table of function pointers that only grows. tests/kernels/check_api.cc holds these
// declarations to the real header.
#pragma once

#include <cstddef>
#include <cstdint>

#include "elements.h"

namespace ort {

constexpr uint32_t kApiVersion = 18;
constexpr int kInvalidArgument = 2;

using scatterfuncs::Type;
enum Presence : int { kRequired = 0, kOptional = 1 };

struct Status;
struct Allocator;
struct Value;
struct ShapeInfo;
struct KernelInfo;
struct Context;
struct Domain;
struct SessionOptions;
struct CustomOp;

// Each function's place in the table, name and parameters. All but ReleaseX give a status, null for success.
#define ORT_FUNCTIONS(X)                                                                          \
  X(0, Status*, CreateStatus, (int code, const char* message))                                    \
  X(26, Status*, CreateCustomOpDomain, (const char* name, Domain** domain))                       \
  X(27, Status*, CustomOpDomain_Add, (Domain*, const CustomOp*))                                  \
  X(28, Status*, AddCustomOpDomain, (SessionOptions*, Domain*))                                   \
  X(51, Status*, GetTensorMutableData, (const Value*, void** data))                               \
  X(60, Status*, GetTensorElementType, (const ShapeInfo*, Type* type))                            \
  X(61, Status*, GetDimensionsCount, (const ShapeInfo*, size_t* rank))                            \
  X(62, Status*, GetDimensions, (const ShapeInfo*, int64_t* sizes, size_t rank))                  \
  X(65, Status*, GetTensorTypeAndShape, (const Value*, ShapeInfo** info))                         \
  X(75, Status*, AllocatorAlloc, (Allocator*, size_t bytes, void** memory))                       \
  X(76, Status*, AllocatorFree, (Allocator*, void* memory))                                       \
  X(86, Status*, KernelInfoGetAttribute_int64, (const KernelInfo*, const char*, int64_t*))        \
  X(87, Status*, KernelInfoGetAttribute_string, (const KernelInfo*, const char*, char*, size_t*)) \
  X(88, Status*, KernelContext_GetInputCount, (const Context*, size_t* count))                    \
  X(90, Status*, KernelContext_GetInput, (const Context*, size_t position, const Value**))        \
  X(91, Status*, KernelContext_GetOutput,                                                         \
    (Context*, size_t position, const int64_t* sizes, size_t rank, Value**))                      \
  X(93, void, ReleaseStatus, (Status*))                                                           \
  X(99, void, ReleaseTensorTypeAndShapeInfo, (ShapeInfo*))                                        \
  X(132, void, ReleaseAllocator, (Allocator*))                                                    \
  X(237, Status*, HasSessionConfigEntry, (const SessionOptions*, const char* key, int* found))    \
  X(274, Status*, KernelContext_ParallelFor,                                                      \
    (const Context*, void (*)(void*, size_t), size_t count, size_t batches, void*))               \
  X(278, Status*, KernelInfoGetAllocator, (const KernelInfo*, int memory_type, Allocator**))

struct Api {
#define X(place, Result, name, parameters) Result(*name) parameters;
  ORT_FUNCTIONS(X)
#undef X

  explicit Api(void* const* table) {
#define X(place, Result, name, parameters) name = reinterpret_cast<decltype(name)>(table[place]);
    ORT_FUNCTIONS(X)
#undef X
  }
};

struct ApiBase {
  void* const* (*GetApi)(uint32_t version);
};

struct CustomOp {
  uint32_t version;
  void* CreateKernel;
  const char* (*GetName)(const CustomOp*);
  const char* (*GetExecutionProviderType)(const CustomOp*);
  Type (*GetInputType)(const CustomOp*, size_t position);
  size_t (*GetInputTypeCount)(const CustomOp*);
  Type (*GetOutputType)(const CustomOp*, size_t position);
  size_t (*GetOutputTypeCount)(const CustomOp*);
  void* KernelCompute;
  void (*KernelDestroy)(void* kernel);
  Presence (*GetInputCharacteristic)(const CustomOp*, size_t position);
  Presence (*GetOutputCharacteristic)(const CustomOp*, size_t position);
  int (*GetInputMemoryType)(const CustomOp*, size_t position);
  void* for_variadic_operands[4];
  Status* (*CreateKernelV2)(const CustomOp*, const void* api, const KernelInfo*, void** kernel);
  Status* (*KernelComputeV2)(void* kernel, Context*);
  void* InferOutputShapeFn;
  void* GetStartVersion;
  void* GetEndVersion;
  size_t (*GetMayInplace)(int** inputs, int** outputs);
  void (*ReleaseMayInplace)(int* inputs, int* outputs);
  size_t (*GetAliasMap)(int** inputs, int** outputs);
  void (*ReleaseAliasMap)(int* inputs, int* outputs);
};

}  // namespace ort

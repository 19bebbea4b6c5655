// onnxruntime's side of a call: its errors, attributes, tensors, threads and allocator.
#pragma once

#include <atomic>
#include <optional>
#include <string>
#include <vector>

#include "machine.h"
#include "ort_api.h"

namespace scatterfuncs {

extern std::optional<ort::Api> api;

struct Failure {
  ort::Status* status;
};

inline void check(ort::Status* status) {
  if (status) throw Failure{status};
}

[[noreturn]] void refuse(const std::string& requirement, const std::string& got);

using Shape = std::vector<int64_t>;

std::string text(const Shape& shape);

// The product of the sizes from `begin` to `end`. One above 2**48 is refused, so no offset can overflow.
int64_t product(const Shape& shape, size_t begin = 0, size_t end = SIZE_MAX);

struct Tensor {
  bool given = false;
  Type type = kAny;
  Shape shape;
  void* data = nullptr;

  int64_t size() const { return product(shape); }
  const int64_t* integers() const { return static_cast<const int64_t*>(data); }
};

// A node's attributes. Those that it lacks have these values.
struct Attributes {
  explicit Attributes(const ort::KernelInfo* info);

  int64_t axis = 0, log = 0, drop = 0, wrap = 1, include_self = 1, sorted_indices = 0;
  std::string reduce, empty;
  // For tests, which must reach on one machine what others would run: a number of threads, and a `Vectors`.
  int64_t assume_threads = 0, most_vectors = kAvx512;
};

// What one node of a session keeps between runs.
struct Node {
  explicit Node(const ort::KernelInfo* info);

  const Attributes attributes;
  std::unique_ptr<ort::Allocator, void (*)(ort::Allocator*)> allocator;
  // onnxruntime does not say how many threads a session has, so this is the most that were seen at work.
  std::atomic<int64_t> threads_seen = 0;
};

// One run of a node.
class Call final : public Machine {
 public:
  Call(Node& node, ort::Context* context);

  Tensor input(size_t position) const;
  void* output(size_t position, const Shape& shape) const;
  int64_t tasks_for(int64_t bytes) override;
  void run(int64_t count, const Task& task) override;

  const Attributes& attributes;

 private:
  void* allocate(size_t bytes) override;
  void release(void* memory) override;

  Node& node_;
  ort::Context* context_;
  int64_t threads_;
  bool large_ = false;  // whether the last work that was divided had enough for more threads
};

}  // namespace scatterfuncs

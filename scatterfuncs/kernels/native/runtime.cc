#include "runtime.h"

#include <thread>

namespace scatterfuncs {
namespace {

constexpr int64_t kMostElements = int64_t{1} << 48;

bool succeeded(ort::Status* status) {
  if (status) api->ReleaseStatus(status);
  return !status;
}

ort::Allocator* allocator_of(const ort::KernelInfo* info) {
  ort::Allocator* allocator;
  check(api->KernelInfoGetAllocator(info, 0, &allocator));
  return allocator;
}

}  // namespace

std::optional<ort::Api> api;

void refuse(const std::string& requirement, const std::string& got) {
  throw std::invalid_argument(requirement + "; got " + got);
}

std::string text(const Shape& shape) {
  std::string sizes;
  for (int64_t size : shape) sizes += (sizes.empty() ? "" : ", ") + std::to_string(size);
  return "[" + sizes + "]";
}

int64_t product(const Shape& shape, size_t begin, size_t end) {
  const auto first = shape.begin() + begin, last = shape.begin() + std::min(end, shape.size());
  if (std::find(first, last, 0) != last) return 0;
  int64_t count = 1;
  for (auto size = first; size != last; count *= *size++) {
    if (*size > kMostElements / count)
      refuse("a tensor must have at most 2**48 elements", "the shape " + text(shape));
  }
  return count;
}

Attributes::Attributes(const ort::KernelInfo* info) {
  const auto number = [info](const char* name, int64_t& value) {
    if (int64_t given; succeeded(api->KernelInfoGetAttribute_int64(info, name, &given))) value = given;
  };
  const auto word = [info](const char* name, std::string& value) {
    char given[64];
    size_t size = sizeof given;
    if (succeeded(api->KernelInfoGetAttribute_string(info, name, given, &size))) value = given;
  };
  number("axis", axis);
  number("log", log);
  number("drop", drop);
  number("wrap", wrap);
  number("include_self", include_self);
  number("sorted_indices", sorted_indices);
  number("assume_threads", assume_threads);
  number("most_vectors", most_vectors);
  word("reduce", reduce);
  word("empty", empty);
}

Node::Node(const ort::KernelInfo* info)
    : attributes(info), allocator(allocator_of(info), api->ReleaseAllocator) {}

static Vectors vectors_for(const Attributes& attributes) {
  static const Vectors widest = widest_vectors();
  return static_cast<Vectors>(std::clamp<int64_t>(attributes.most_vectors, kBaseline, widest));
}

Call::Call(Node& node, ort::Context* context)
    : Machine(vectors_for(node.attributes)), attributes(node.attributes), node_(node), context_(context) {
  static const int64_t cores = std::max(1u, std::thread::hardware_concurrency());
  const int64_t seen = node.threads_seen;
  threads_ = attributes.assume_threads > 0 ? std::min<int64_t>(attributes.assume_threads, 256)
             : seen                        ? seen
                                           : cores;
}

Tensor Call::input(size_t position) const {
  Tensor tensor;
  size_t count, rank;
  const ort::Value* value = nullptr;
  check(api->KernelContext_GetInputCount(context_, &count));
  if (position < count) check(api->KernelContext_GetInput(context_, position, &value));
  if (!value) return tensor;
  tensor.given = true;
  ort::ShapeInfo* info;
  check(api->GetTensorTypeAndShape(value, &info));
  const std::unique_ptr<ort::ShapeInfo, void (*)(ort::ShapeInfo*)> owner(info,
                                                                         api->ReleaseTensorTypeAndShapeInfo);
  check(api->GetTensorElementType(info, &tensor.type));
  check(api->GetDimensionsCount(info, &rank));
  tensor.shape.resize(rank);
  check(api->GetDimensions(info, tensor.shape.data(), rank));
  check(api->GetTensorMutableData(value, &tensor.data));
  return tensor;
}

void* Call::output(size_t position, const Shape& shape) const {
  ort::Value* value;
  void* data;
  check(api->KernelContext_GetOutput(context_, position, shape.data(), shape.size(), &value));
  if (!value) refuse("every output must have a name", "none for output " + std::to_string(position));
  check(api->GetTensorMutableData(value, &data));
  return data;
}

int64_t Call::tasks_for(int64_t bytes) {
  large_ = bytes / kLeastTaskBytes > threads_;
  return std::clamp<int64_t>(bytes / kLeastTaskBytes, 1, threads_);
}

void Call::run(int64_t count, const Task& task) {
  // Large work calls on one thread more than is known, so that one which was late before is found now.
  const int64_t workers = large_ ? threads_ + 1 : std::min(count, threads_);
  if (workers <= 1) {
    for (int64_t number = 0; number < count; ++number) task(number);
    return;
  }
  std::vector<std::thread::id> ids(workers);
  std::atomic<int64_t> next = 0;
  std::atomic<bool> failed = false;
  auto work = [&](size_t worker) {
    ids[worker] = std::this_thread::get_id();
    try {
      for (int64_t number; (number = next++) < count;) task(number);
    } catch (const std::exception&) {  // a task can only fail to allocate
      failed = true;
    }
  };
  const auto enter = [](void* closure, size_t worker) { (*static_cast<decltype(work)*>(closure))(worker); };
  check(api->KernelContext_ParallelFor(context_, enter, workers, 0, &work));
  if (failed) throw std::bad_alloc();
  std::sort(ids.begin(), ids.end());
  const int64_t seen = std::unique(ids.begin(), ids.end()) - ids.begin();
  if (seen > node_.threads_seen) node_.threads_seen = seen;
}

void* Call::allocate(size_t bytes) {
  void* memory;
  check(api->AllocatorAlloc(node_.allocator.get(), bytes, &memory));
  if (!memory) throw std::bad_alloc();
  return memory;
}

void Call::release(void* memory) { succeeded(api->AllocatorFree(node_.allocator.get(), memory)); }

}  // namespace scatterfuncs

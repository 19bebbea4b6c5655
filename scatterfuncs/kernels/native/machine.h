// What a kernel runs on: threads, scratch memory and vector instructions.
#pragma once

#include <algorithm>
#include <cstdint>
#include <functional>
#include <memory>

#include "portable.h"
#include "tuning.h"

namespace scatterfuncs {

using Task = std::function<void(int64_t)>;

template <class T>
using Scratch = std::unique_ptr<T[], std::function<void(void*)>>;

struct Range {
  int64_t begin, end;

  int64_t size() const { return end - begin; }
};

// One of `parts` nearly equal pieces of [0, size).
inline Range share(int64_t size, int64_t part, int64_t parts) {
  const auto start = [=](int64_t at) { return size / parts * at + std::min(at, size % parts); };
  return {start(part), start(part + 1)};
}

class Machine {
 public:
  explicit Machine(Vectors vectors) : vectors(vectors) {}
  virtual ~Machine() = default;

  // How many tasks to make of work that moves this many bytes. No result may depend on the answer.
  virtual int64_t tasks_for(int64_t bytes) = 0;

  // Runs task(0) to task(count - 1), in any order. A task must not call `run`.
  virtual void run(int64_t count, const Task& task) = 0;

  // Runs work(range) for pieces of [0, size).
  void run_ranges(int64_t size, int64_t bytes, const std::function<void(Range)>& work) {
    const int64_t tasks = std::min(tasks_for(bytes), size);
    run(tasks, [&](int64_t task) { work(share(size, task, tasks)); });
  }

  // Uninitialised memory that starts at a cache line.
  template <class T>
  Scratch<T> scratch(int64_t count) {
    return {count ? static_cast<T*>(allocate(count * sizeof(T))) : nullptr,
            [this](void* at) { release(at); }};
  }

  const Vectors vectors;

 private:
  virtual void* allocate(size_t bytes) = 0;
  virtual void release(void* memory) = 0;
};

}  // namespace scatterfuncs

// A stable radix sort from the most significant digit. Each pass looks at the range of its own keys, so
// unused high bits cost nothing, and after one pass a bucket is usually small enough to stay in the cache.
#include <array>
#include <limits>
#include <utility>

#include "primitives.h"

namespace scatterfuncs {
namespace {

struct Entry {
  uint64_t key;
  int64_t position;
};

// An unsigned number in the order of the values. Both zeros get one key, and every NaN the last.
template <class T>
uint64_t key_of(T value) {
  if constexpr (std::is_integral_v<T>) {
    return static_cast<uint64_t>(value) ^ uint64_t { std::is_signed_v<T> } << 63;
  } else {
    using A = Accumulator<T>;
    using Bits = std::conditional_t<sizeof(A) == 4, uint32_t, uint64_t>;
    constexpr Bits kSign = Bits{1} << (sizeof(A) * 8 - 1);
    const A number = value;
    const Bits bits = bit_cast<Bits>(number), magnitude = bits & ~kSign;
    return number != number ? ~Bits{0} : bits & kSign ? kSign - magnitude : kSign + magnitude;
  }
}

int bit_length(uint64_t number) {
  int length = 0;
  for (int step = 32; step; step /= 2) {
    if (number >> step) number >>= step, length += step;
  }
  return length + static_cast<int>(number);
}

struct Extremes {
  uint64_t low = std::numeric_limits<uint64_t>::max(), high = 0;

  void include(uint64_t key) { low = std::min(low, key), high = std::max(high, key); }
};

Extremes extremes_of(const Entry* entries, Range range) {
  Extremes extremes;
  for (int64_t i = range.begin; i < range.end; ++i) extremes.include(entries[i].key);
  return extremes;
}

// The leading digit of keys within known extremes. It has about as many values as there are keys.
struct Digit {
  uint64_t low;
  int shift;
  int64_t buckets;

  Digit(Extremes keys, int64_t count)
      : low(keys.low),
        shift(std::max(bit_length(keys.high - low) - std::min(bit_length(count), kRadixBits), 0)),
        buckets(((keys.high - low) >> shift) + 1) {}

  int64_t operator()(const Entry& entry) const { return (entry.key - low) >> shift; }
};

using Counts = std::array<int64_t, 1 << kRadixBits>;

void count_digits(const Entry* entries, Range range, Digit digit, Counts& counts) {
  std::fill_n(counts.begin(), digit.buckets, 0);
  for (int64_t i = range.begin; i < range.end; ++i) ++counts[digit(entries[i])];
}

void distribute(const Entry* from, Range range, Digit digit, Counts& next, Entry* to) {
  for (int64_t i = range.begin; i < range.end; ++i) to[next[digit(from[i])]++] = from[i];
}

// Sorts ranges of `entries`, with the same ranges of `spare` to work in, and writes their part of the order.
struct Sorter {
  int64_t* order;
  int64_t stride;
  bool* starts;

  void by_insertion(Entry* entries, Range range) const {
    for (int64_t i = range.begin + 1; i < range.end; ++i) {
      const Entry entry = entries[i];
      int64_t at = i;
      for (; at > range.begin && entries[at - 1].key > entry.key; --at) entries[at] = entries[at - 1];
      entries[at] = entry;
    }
    write(entries, range, range.begin);
  }

  // `first` is the start of the bucket, whose key differs from all earlier ones.
  void write(const Entry* entries, Range range, int64_t first) const {
    for (int64_t i = range.begin; i < range.end; ++i) order[i * stride] = entries[i].position;
    for (int64_t i = range.begin; starts && i < range.end; ++i) {
      starts[i] = i == first || entries[i].key != entries[i - 1].key;
    }
  }

  void serially(Entry* entries, Entry* spare, Range range) const {
    if (range.size() <= kInsertionSort) return by_insertion(entries, range);
    const Extremes keys = extremes_of(entries, range);
    if (keys.low == keys.high) return write(entries, range, range.begin);
    const Digit digit(keys, range.size());
    const std::unique_ptr<Counts> counts(new Counts);  // a pool's threads may have small stacks
    Counts& next = *counts;
    count_digits(entries, range, digit, next);
    for (int64_t bucket = 0, at = range.begin; bucket < digit.buckets; ++bucket) {
      at += std::exchange(next[bucket], at);
    }
    distribute(entries, range, digit, next, spare);
    if (!digit.shift) return write(spare, range, range.begin);
    // Neighbouring short buckets are finished by one insertion sort.
    int64_t done = range.begin;
    for (int64_t bucket = 0, begin = done; bucket < digit.buckets; begin = next[bucket++]) {
      if (next[bucket] - begin <= kInsertionSort) continue;
      by_insertion(spare, {done, begin});
      serially(spare, entries, {begin, next[bucket]});
      done = next[bucket];
    }
    by_insertion(spare, {done, range.end});
  }

  void in_parallel(Entry* entries, Entry* spare, Range range, Machine& machine) const {
    const int64_t tasks = machine.tasks_for(range.size() * sizeof(Entry));
    if (tasks == 1) return machine.run(1, [&](int64_t) { serially(entries, spare, range); });
    const auto piece = [&](int64_t task) {
      const Range own = share(range.size(), task, tasks);
      return Range{range.begin + own.begin, range.begin + own.end};
    };
    std::vector<Extremes> each(tasks);
    machine.run(tasks, [&](int64_t task) { each[task] = extremes_of(entries, piece(task)); });
    Extremes keys;
    for (const Extremes& own : each) keys.include(own.low), keys.include(own.high);
    if (keys.low == keys.high) {
      return machine.run(tasks, [&](int64_t task) { write(entries, piece(task), range.begin); });
    }
    const Digit digit(keys, range.size());
    std::vector<Counts> next(tasks);
    machine.run(tasks, [&](int64_t task) { count_digits(entries, piece(task), digit, next[task]); });
    std::vector<Range> small, large;  // a large bucket would keep the other threads waiting
    for (int64_t bucket = 0, at = range.begin; bucket < digit.buckets; ++bucket) {
      const int64_t begin = at;
      for (Counts& own : next) at += std::exchange(own[bucket], at);
      ((at - begin) * 2 * tasks > range.size() ? large : small).push_back({begin, at});
    }
    machine.run(tasks, [&](int64_t task) { distribute(entries, piece(task), digit, next[task], spare); });
    const int64_t batches = 16 * tasks;
    machine.run(batches, [&](int64_t batch) {
      const Range own = share(small.size(), batch, batches);
      for (int64_t i = own.begin; i < own.end; ++i) serially(spare, entries, small[i]);
    });
    for (const Range& bucket : large) in_parallel(spare, entries, bucket, machine);
  }
};

template <class T>
void read_keys(const void* values, int64_t start, int64_t stride, Range range, Entry* entries) {
  const T* own = static_cast<const T*>(values) + start;
  for (int64_t i = range.begin; i < range.end; ++i) entries[i] = {key_of(own[i * stride]), i};
}

}  // namespace

void sort_order(Type type, const void* values, int64_t before, int64_t count, int64_t after, int64_t* order,
                bool* starts, Machine& machine) {
  const auto read =
      with_type(type, [](auto* pointer) { return &read_keys<std::remove_pointer_t<decltype(pointer)>>; });
  const int64_t lanes = before * after, bytes = count * sizeof(Entry),
                tasks = machine.tasks_for(lanes * bytes);
  const auto start_of = [=](int64_t lane) { return lane / after * count * after + lane % after; };
  const bool by_lanes = lanes >= tasks;
  const Scratch<Entry> memory = machine.scratch<Entry>(2 * count * (by_lanes ? tasks : 1));
  if (by_lanes) {
    return machine.run(tasks, [&](int64_t task) {
      Entry* entries = memory.get() + 2 * count * task;
      const Range own = share(lanes, task, tasks);
      for (int64_t lane = own.begin; lane < own.end; ++lane) {
        read(values, start_of(lane), after, {0, count}, entries);
        Sorter{order + start_of(lane), after, starts}.serially(entries, entries + count, {0, count});
      }
    });
  }
  for (int64_t lane = 0; lane < lanes; ++lane) {
    Entry* entries = memory.get();
    machine.run_ranges(count, bytes, [&](Range own) { read(values, start_of(lane), after, own, entries); });
    Sorter{order + start_of(lane), after, starts}.in_parallel(entries, entries + count, {0, count}, machine);
  }
}

}  // namespace scatterfuncs

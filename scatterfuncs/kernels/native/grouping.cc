// `unique`: number the runs of equal values in sorted order.
#include <numeric>

#include "primitives.h"

namespace scatterfuncs {

void group_elements(Type type, const void* values, int64_t count, int64_t* inverse,
                    const std::function<Groups(int64_t)>& allocate, Machine& machine) {
  const Scratch<int64_t> order = machine.scratch<int64_t>(count);
  const Scratch<bool> starts = machine.scratch<bool>(count);
  if (count) sort_order(type, values, 1, count, 1, order.get(), starts.get(), machine);

  const int64_t tasks = machine.tasks_for(count * 16);
  std::vector<int64_t> earlier(tasks + 1);  // the number of groups that start before each task's share
  machine.run(tasks, [&](int64_t task) {
    const Range own = share(count, task, tasks);
    earlier[task + 1] = std::count(starts.get() + own.begin, starts.get() + own.end, true);
  });
  std::partial_sum(earlier.begin(), earlier.end(), earlier.begin());
  const Groups groups = allocate(earlier.back());

  // A task takes the groups that start in its share, to their ends.
  machine.run(tasks, [&](int64_t task) {
    int64_t at = share(count, task, tasks).begin;
    for (int64_t group = earlier[task]; group < earlier[task + 1]; ++group) {
      while (!starts[at]) ++at;
      const int64_t begin = at;
      do {
        inverse[order[at++]] = group;
      } while (at < count && !starts[at]);
      groups.firsts[group] = order[begin];
      groups.sizes[group] = at - begin;
    }
  });
}

}  // namespace scatterfuncs

#include <algorithm>

#include "core/kernel.h"
#include "core/thread_pool.h"
#include "tables/shards.h"

namespace din::cpu {
namespace {

constexpr Index kKeysPerTask = 4096;

void renumber(const RenumberKeys& args, ThreadPool& pool) {
  pool.run_ranges(args.key_count, kKeysPerTask, [&](Index begin, Index end, int) {
    for (Index at = begin; at < end; ++at) args.write(at);
  });
}

void locate(const LocateKeys& args, ThreadPool& pool) {
  const KeyGroups groups = args.groups;
  std::fill_n(args.places, args.key_count, LocateKeys::kNowhere);
  pool.run_ranges(*groups.count, kKeysPerTask, [&](Index begin, Index end, int) {
    for (Index row = begin; row < end; ++row) {
      for (Index at = groups.starts[row]; at < groups.starts[row + 1]; ++at)
        args.places[groups.order[at]] = static_cast<std::uint32_t>(row);
    }
  });
  for (std::uint32_t rank = 0; rank < args.shards.ranks; ++rank) args.count_rows_of(rank);
}

}  // namespace

void add_key_kernels(KernelSet<ThreadPool>& kernels) {
  kernels.add(renumber);
  kernels.add(locate);
}

}  // namespace din::cpu

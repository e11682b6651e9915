// Each bucket costs a recording, so a run must need few.
#include "batch/buckets.h"

#include <set>

#include "support/backends.h"
#include "support/training.h"

namespace din::test {
namespace {

TEST(Buckets, ShortListsBesideALongHistoryAddNoneAndAtMostDouble) {
  const TinyProject project;
  Device device = cpu_device();
  const Job job(project.config(tiny_lists_and_numbers()), device);
  const std::vector<std::uint32_t> order = job.epoch_order(1);
  const auto capacities = [&](const std::vector<std::int32_t>& counts) {
    std::vector<std::vector<std::int32_t>> offsets;
    offsets.reserve(counts.size());
    for (const std::int32_t count : counts) offsets.push_back({0, count});
    return bucket_of(job.network, job.batch(order, 0), offsets, {}, {}).positions;
  };

  std::set<std::vector<Index>> buckets;
  for (std::int32_t spread = 0; spread <= 400; spread += 20)
    buckets.insert(capacities({21'000 + spread, 520 + spread, 3400 - 2 * spread, 25'000 + spread, 0}));

  EXPECT_THAT(buckets, testing::ElementsAre(std::vector<Index>{22'528, 1024, 4096, 28'672, 64}));
  EXPECT_THAT(capacities({600, 2600}), testing::ElementsAre(640, 3072));
}

}  // namespace
}  // namespace din::test

// The columns of a head's input that all of a request's rows share.
#include "layers/dense.h"
#include "support/backends.h"
#include "support/training.h"

namespace din::test {
namespace {

TEST(UserColumns, AreTheUsersFeaturesAndTheHistorysSumAndChangeNoScore) {
  const TinyProject project;
  const Settings wide{"tables.user.dim=16", "tables.item.dim=12", "tables.category.dim=8"};
  Device cpu = cpu_device();
  const std::vector<HostTensor> weights = project.train(cpu, wide).weights;
  const Job job(project.config(wide), cpu);

  std::vector<std::pair<Index, Index>> ranges;
  for (const Node& node : job.network.graph().nodes()) {
    const ColumnRanges columns = node.as<DenseOp>() != nullptr ? node.as<DenseOp>()->user_columns : ColumnRanges();
    for (const auto& [begin, end] : std::span(columns.ranges, columns.count)) ranges.emplace_back(begin, end);
  }
  EXPECT_EQ(ranges, (decltype(ranges){{0, 16}, {36, 56}}));

  // A batch of one row adds those columns apart, and one of many different rows adds them in place.
  const std::vector<float> alone = score_saved(job, project.folder().path() / "run", 1);
  EXPECT_EQ(alone, score_saved(job, project.folder().path() / "run"));
  expect_twins_predictions(job, weights, alone);
}

TEST(UserColumns, OnlyTheWidestRangesAreKept) {
  std::vector<bool> is_chosen;
  for (const Index width : {20, 15, 17, 30, 16, 18}) {
    is_chosen.insert(is_chosen.end(), width, true);
    is_chosen.push_back(false);
  }
  const ColumnRanges columns = widest_ranges(is_chosen);

  std::vector<Index> widths;
  for (const auto& [begin, end] : std::span(columns.ranges, columns.count)) widths.push_back(end - begin);
  EXPECT_EQ(widths, (std::vector<Index>{20, 17, 30, 18}));
}

}  // namespace
}  // namespace din::test

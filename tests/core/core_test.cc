#include <gmock/gmock.h>

#include <cmath>
#include <numeric>

#include "core/arena.h"
#include "core/kernel.h"
#include "core/log.h"
#include "core/random.h"
#include "core/schedule.h"
#include "core/thread_pool.h"
#include "metrics/metrics.h"

namespace din::test {
namespace {

TEST(Arena, BlocksInUseTogetherNeverOverlap) {
  Random random(1, "blocks");
  std::vector<Block> blocks(200);
  for (Block& block : blocks) {
    const auto first = static_cast<int>(random.below(50));
    block = {static_cast<std::size_t>(random.below(5000)), first, first + static_cast<int>(random.below(8))};
  }

  const std::size_t total = plan_arena(blocks);

  for (const Block& a : blocks) {
    EXPECT_EQ(a.offset % kAlignment, 0);
    EXPECT_LE(a.offset + a.bytes + kAlignment, total);
    for (const Block& b : blocks) {
      if (&a == &b || a.last_stage < b.first_stage || b.last_stage < a.first_stage) continue;
      ASSERT_TRUE(a.offset + a.bytes + kAlignment <= b.offset || b.offset + b.bytes + kAlignment <= a.offset);
    }
  }
}

TEST(Arena, ChainNeedsRoomForTwoLinks) {
  std::vector<Block> blocks;
  for (int stage = 0; stage < 10; ++stage) blocks.push_back({1000, stage, stage + 1});

  EXPECT_EQ(plan_arena(blocks), 2 * footprint(1000));
}

TEST(ThreadPool, RunsEveryTaskOnceThroughManyShortJobs) {
  ThreadPool pool(5);
  for (Index job = 0; job < 5000; ++job) {
    std::vector<int> runs(job % 23);
    pool.run(std::ssize(runs), [&](Index task, int worker) { runs[task] += worker < 5 ? 1 : 2; });
    ASSERT_THAT(runs, testing::Each(1));
  }
}

TEST(ThreadPool, RethrowsTheErrorOfTheLowestTask) {
  ThreadPool pool(4);
  const auto fail = [](Index task, int) {
    if (task >= 17) throw std::runtime_error(std::to_string(task));
  };

  EXPECT_THAT([&] { pool.run(100, fail); }, testing::ThrowsMessage<std::runtime_error>(testing::StrEq("17")));
  EXPECT_NO_THROW(pool.run(17, fail));
}

TEST(Random, HashIsXxh3) { EXPECT_EQ(stable_hash(""), 0x2D06800538D394C2); }

TEST(Random, StreamDependsOnSeedPurposeAndIndexAlone) {
  Random used(1, "a");
  used.bits();

  EXPECT_EQ(used.stream(4).bits(), Random(1, "a").stream(4).bits());
  EXPECT_NE(used.stream(4).bits(), Random(2, "a").stream(4).bits());
  EXPECT_NE(used.stream(4).bits(), Random(1, "b").stream(4).bits());
  EXPECT_NE(used.stream(4).bits(), used.stream(5).bits());
}

TEST(Random, NormalPairsHaveUnitVarianceAndNoCorrelation) {
  Random random(1, "normal");
  constexpr int kDraws = 100'000;
  double sum = 0;
  double squares = 0;
  double products = 0;
  for (int draw = 0; draw < kDraws; ++draw) {
    const auto [a, b] = random.normal_pair();
    sum += a + b;
    squares += a * a + b * b;
    products += a * b;
  }

  EXPECT_NEAR(sum / (2 * kDraws), 0, 0.01);
  EXPECT_NEAR(squares / (2 * kDraws), 1, 0.01);
  EXPECT_NEAR(products / kDraws, 0, 0.01);
}

TEST(Schedule, WarmsUpAndThenFollowsTheCosineToItsFloor) {
  const Schedule schedule({.schedule = {ScheduleType::kCosine, 4, 0.5, 1, 0.2}}, 104);

  EXPECT_FLOAT_EQ(schedule.at(1, 1).share, 0.25F);
  EXPECT_FLOAT_EQ(schedule.at(4, 1).share, 1);
  EXPECT_FLOAT_EQ(schedule.at(55, 1).share, 0.6F);
  EXPECT_NEAR(schedule.at(104, 1).share, 0.2, 5e-4);
}

TEST(Schedule, HalvesAfterEachEpochDownToItsFloor) {
  const Schedule schedule({.lr = 1, .schedule = {.type = ScheduleType::kEpoch, .floor = 0.2}}, 100);

  EXPECT_EQ(schedule.at(9, 1).share, 1);
  EXPECT_EQ(schedule.at(9, 3).share, 0.25F);
  EXPECT_EQ(schedule.at(9, 4).share, 0.2F);
}

TEST(Messages, QuoteEscapesAndShortens) {
  EXPECT_EQ(quote("a\tb\x02"), R"("a\tb\x02")");
  EXPECT_EQ(quote(std::string(100, 'x')), '"' + std::string(60, 'x') + "\"...");
}

TEST(Metrics, AucAndGaucCountEveryPairWithHalfCreditForTies) {
  Random random(1, "metrics");
  std::vector<float> logits;
  std::vector<float> labels;
  std::vector<std::uint64_t> groups;
  for (int row = 0; row < 300; ++row) {
    labels.push_back(static_cast<float>(random.below(2)));
    logits.push_back(static_cast<float>(random.below(6)) + labels.back());
    groups.push_back(random.below(80));
  }
  const auto by_pairs = [&](std::optional<std::uint64_t> group) {
    double wins = 0;
    double pairs = 0;
    for (std::size_t a = 0; a < logits.size(); ++a) {
      for (std::size_t b = 0; b < logits.size(); ++b) {
        if (labels[a] <= labels[b] || (group && (groups[a] != group || groups[b] != group))) continue;
        wins += ((logits[a] > logits[b] ? 1 : 0) + (logits[a] >= logits[b] ? 1 : 0)) / 2.0;
        ++pairs;
      }
    }
    return wins / pairs;
  };
  std::vector<double> of_rows;
  for (const std::uint64_t group : groups) {
    if (const double area = by_pairs(group); !std::isnan(area)) of_rows.push_back(area);
  }
  ASSERT_LT(of_rows.size(), groups.size()) << "some groups should have one class";

  const Metrics metrics = compute_metrics(logits, labels, groups);

  EXPECT_NEAR(*metrics.auc, by_pairs({}), 1e-12);
  EXPECT_NEAR(*metrics.gauc, std::accumulate(of_rows.begin(), of_rows.end(), 0.0) / std::ssize(of_rows), 1e-12);
}

TEST(Metrics, AucOrdersAnyNumbersAndTiesTheTwoZeros) {
  const std::vector<float> scores{-INFINITY, -2, -1, -0.0F, 0, 1e-40F, INFINITY};

  EXPECT_EQ(auc_of(scores, std::vector<float>{0, 1, 0, 1, 0, 0, 1}), (1 + 2.5 + 4) / 12);
}

TEST(Metrics, LossAccuracyAndCalibrationByHand) {
  const float odds = std::log(3.0F);  // scores of 0.75 and 0.25

  const Metrics metrics = compute_metrics(std::vector{odds, odds, -odds, -odds}, std::vector<float>{1, 1, 1, 0}, {});

  EXPECT_NEAR(*metrics.logloss, -(3 * std::log(0.75) + std::log(0.25)) / 4, 1e-7);
  EXPECT_EQ(metrics.accuracy, 0.75);
  EXPECT_NEAR(*metrics.calibration, 2.0 / 3, 1e-7);
  EXPECT_NEAR(*metrics.ece, 0.25, 1e-7);
  EXPECT_FALSE(metrics.gauc);
}

TEST(Metrics, OneClassHasNoAucAndAFiniteLoss) {
  const Metrics metrics =
      compute_metrics(std::vector<float>{500, 300}, std::vector<float>{0, 0}, std::vector<std::uint64_t>{1, 1});

  EXPECT_FALSE(metrics.auc || metrics.gauc || metrics.calibration);
  EXPECT_EQ(metrics.logloss, 400);
}

}  // namespace
}  // namespace din::test

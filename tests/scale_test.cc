// Whole runs at their real sizes: what is learned, and in how much memory. The sanitizer build leaves them out.
#include <fmt/core.h>
#include <sys/resource.h>

#include <cmath>
#include <nlohmann/json.hpp>

#include "core/random.h"
#include "metrics/comparison.h"
#include "metrics/metrics.h"
#include "score/scorer.h"
#include "support/backends.h"
#include "support/files.h"
#include "support/stepping.h"
#include "train/hard_negatives.h"
#include "train/run.h"

namespace din::test {
namespace {

class AtScale : public testing::Test {
 protected:
  /// Tests run side by side, and threads that share a core mostly wait for each other. No result depends on them.
  nlohmann::json train(const std::string& flags, int threads = 1) const {
    const Finished done = run_command(
        folder_, fmt::format("din_train --device cpu --threads {} --output run --force {}", threads, flags));
    EXPECT_EQ(done.status, 0) << done.err;
    return nlohmann::json::parse(read_file(folder_ / "run/metrics.json"));
  }
  double test_auc(const std::string& flags) const { return train(flags).at("test").at("auc"); }

  Scratch folder_;
};

TEST_F(AtScale, SyntheticSignalNeedsAttention) {
  const double din = test_auc("--config synthetic.json");

  EXPECT_GT(din, 0.7);
  EXPECT_GE(din - test_auc("--config synthetic.json --set model.type=dnn"), 0.05);
}

TEST_F(AtScale, LshFindsASignalThatTheNewestHundredEventsLack) {
  const std::string flags = "--config synthetic_long.json --set data.synthetic.max_length=2048";

  EXPECT_GT(test_auc(flags), 0.935) << "the noise allows 0.95";
  EXPECT_NEAR(test_auc(flags + " --set histories.0.retrieve=null --set histories.0.max_length=100"), 0.5, 0.03);
}

TEST_F(AtScale, DienLearnsFromOrderAndDinCannot) {
  ASSERT_EQ(run_command(folder_, "din_synth --config synthetic_dien.json --output rows").status, 0);
  const double din = test_auc("--config rows/config.json --set model.type=din");
  EXPECT_NEAR(din, 0.5, 0.03);
  EXPECT_GE(test_auc("--config rows/config.json") - din, 0.05);

  folder_.write("shuffle.py", R"(
import pathlib, random
random.seed(1)
for path in sorted(pathlib.Path("rows").glob("*.tsv")):
    rows = [line.split("\t") for line in path.read_text().split("\n")[:-1]]
    for row in rows:
        events = list(zip(row[4].split("\2"), row[5].split("\2")))
        random.shuffle(events)
        row[4:] = map("\2".join, zip(*events))
    path.write_text("".join("\t".join(row) + "\n" for row in rows))
)");
  ASSERT_EQ(run_command(folder_, "python3 shuffle.py").status, 0);
  EXPECT_NEAR(test_auc("--config rows/config.json"), din, 0.03);
}

/// Users differ in their number of rows, their click rate and how well each model knows them, so rows are not
/// independent.
struct SimulatedUsers {
  SimulatedUsers(Index count, Random random) {
    for (Index user = 0; user < count; ++user) {
      const auto [lean, edge] = random.normal_pair();
      const std::array bias = random.normal_pair();
      for (Index row = 2 + random.below(9); row > 0; --row) {
        const float signal = random.normal_pair()[0];
        const std::array noise = random.normal_pair();
        labels.push_back(random.uniform() < click_probability(lean + signal) ? 1 : 0);
        logits[0].push_back(lean + signal + 0.7F * bias[0] + noise[0]);
        logits[1].push_back(lean + (1 + edge) * signal + 0.7F * bias[1] + 0.5F * noise[1]);
        groups.push_back(user);
      }
    }
  }

  std::array<std::vector<float>, 2> logits;
  std::vector<float> labels;
  std::vector<std::uint64_t> groups;
};

TEST_F(AtScale, IntervalsCoverTheTrueDifferenceNineteenTimesInTwenty) {
  constexpr Index kTrials = 1500;
  const Random random(1, "coverage");
  const SimulatedUsers all(1'000'000, random.stream(kTrials));
  const Metrics first = compute_metrics(all.logits[0], all.labels, all.groups);
  const Metrics second = compute_metrics(all.logits[1], all.labels, all.groups);
  const auto change = [&](std::optional<double> Metrics::*figure) {
    return (second.*figure).value_or(0) - (first.*figure).value_or(0);
  };
  const std::array truth{change(&Metrics::auc), change(&Metrics::gauc), change(&Metrics::logloss)};

  std::array<double, 3> covered{};
  ThreadPool pool(1);
  for (Index trial = 0; trial < kTrials; ++trial) {
    const SimulatedUsers some(200, random.stream(trial));
    const Comparison comparison = compare_logits(some.logits[0], some.logits[1], some.labels, some.groups, pool);
    for (std::size_t figure = 0; figure < 3; ++figure) {
      const Difference own = comparison.figures[figure].value_or(Difference{});
      if (own.low <= truth[figure] && truth[figure] <= own.high) covered[figure] += 1.0 / kTrials;
    }
  }

  fmt::print("coverage of auc, gauc and logloss: {:.3f} {:.3f} {:.3f}\n", covered[0], covered[1], covered[2]);
  EXPECT_THAT(covered, testing::Each(testing::DoubleNear(0.95, 0.02)));
}

TEST_F(AtScale, ScoringFourTimesTheRowsTakesNoMoreMemory) {
  train("--config synthetic.json --set train.steps=1");
  const auto peak = [&](int rows) {  // every row has ids of its own
    const Finished done = run_command(
        folder_,
        fmt::format(
            R"(seq {} | awk 'BEGIN {{print "user,item,category,item_history,category_history"}} {{print $1 "," $1 "," $1 "," $1 "," $1}}' | din_score --format csv --device cpu --model run --input - --output - --keep user | wc -l)",
            rows));
    EXPECT_EQ(done.out, fmt::format("{}\n", rows + 1)) << done.err;
    rusage usage{};
    getrusage(RUSAGE_CHILDREN, &usage);
    return usage.ru_maxrss;
  };

  const long few = peak(800'000);

  EXPECT_LT(peak(3'200'000), few + few / 5);
}

TEST_F(AtScale, BooksShapedEpochStaysUnderOneGibibyte) {
  const nlohmann::json metrics = train("--config synthetic_books.json --set train.batch_size=1024", available_cores());

  rusage usage{};
  getrusage(RUSAGE_CHILDREN, &usage);
  EXPECT_EQ(metrics.at("steps"), 1061);
  EXPECT_LT(usage.ru_maxrss, 1 << 20) << "KiB";
}

TEST_F(AtScale, PeakMemoryOfALargeTableIsWhatTheDryRunSaid) {
  const std::string flags =
      R"(--config synthetic.json --set train.steps=20 --set 'tables.item={"type": "hash", "rows": 3000000}')";
  const std::string said = run_command(folder_, "din_train --device cpu --dry-run " + flags).out;
  ASSERT_THAT(said.substr(said.find("  total")), says({"MiB  (cpu"}));
  const double mebibytes = std::stod(said.substr(said.find("  total") + 7));

  train(flags, available_cores());

  rusage usage{};
  getrusage(RUSAGE_CHILDREN, &usage);
  EXPECT_NEAR(static_cast<double>(usage.ru_maxrss) / 1024, mebibytes, 0.25 * mebibytes);
}

std::string init_for_kuairand(const Path& data) {
  return fmt::format(
      "din_init --events '{0}/events.csv.gz' --items '{0}/items.csv' --users '{0}/users.csv' --earlier "
      "'{0}/earlier.csv.gz' "
      "--label click --label long_view --label like --label profile --value play_ms --keep tab "
      "--valid-from 2022-05-03 --test-from 2022-05-05 --output config.json",
      data.string());
}

TEST_F(AtScale, TheRecipeBeatsBoostedTreesOnKuaiRand) {
  const Path data = outside_folder("DIN_KUAIRAND", "data/kuairand");
  if (!std::filesystem::exists(data)) GTEST_SKIP() << "the KuaiRand log is not at " << data;
  ASSERT_EQ(run_command(folder_, init_for_kuairand(data)).status, 0);

  const nlohmann::json tasks = train("--config config.json", available_cores()).at("test").at("tasks");

  double mean = 0;
  for (const auto& [label, of_trees] :
       {std::pair("click", 0.7564), {"long_view", 0.7571}, {"like", 0.8904}, {"profile", 0.7554}}) {
    EXPECT_GE(tasks.at(label).at("auc").get<double>(), of_trees - 0.002) << label;
    mean += tasks.at(label).at("auc").get<double>() / 4;
  }
  EXPECT_GE(mean, 0.793);
}

/// The Amazon Beauty reviews are not part of the repository. DIN_BEAUTY names the folder with events.csv and items.csv.
class AtScaleOnBeauty : public AtScale {
 protected:
  void SetUp() override {
    const Path data = outside_folder("DIN_BEAUTY", "data/amazon-beauty");
    if (!std::filesystem::exists(data)) GTEST_SKIP() << "the Beauty reviews are not at " << data;
    const Path script = source_folder() / "benchmarks/make_samples.py";
    ASSERT_EQ(run_command(folder_, fmt::format("python3 '{}' '{}' .", script.string(), data.string())).status, 0);
  }
};

/// The parameters are a tuned config's name and a precision.
class AtScaleOnBeautyInTheEmulator : public AtScaleOnBeauty,
                                     public testing::WithParamInterface<std::tuple<std::string, std::string>> {
 protected:
  /// Trains as din_train does, and returns the scores that the CPU then gives the test rows.
  std::vector<float> scores_after(Index steps, Device& device, const std::string& precision) const {
    const std::vector<std::string> settings{fmt::format("train.steps={}", steps), "train.precision=" + precision,
                                            "data.valid=null", "data.test=null"};
    RunOptions options;
    options.output = folder_ / "run";
    options.force = true;
    run_training(load_config({std::get<0>(GetParam()) + ".json", folder_.path().string(), settings}), options, device);
    const Finished scored = run_command(
        folder_, "din_score --device cpu --threads 1 --model run/model --input test.tsv --output scores.csv");
    EXPECT_EQ(scored.status, 0) << scored.err;
    return read_scores(folder_ / "scores.csv");
  }
};

double euclidean_distance(const std::vector<float>& first, const std::vector<float>& second) {
  double sum = 0;
  for (std::size_t row = 0; row < first.size(); ++row) sum += std::pow(first[row] - second.at(row), 2);
  return std::sqrt(sum);
}

// The error is held against how far the steps have moved the scores. Adam magnifies the rounding of small gradients
// from step to step, so float32 does not keep all of its digits either.
TEST_P(AtScaleOnBeautyInTheEmulator, FiftyStepsMatchTheCpusWithinTheirRounding) {
  std::optional<Device> emulator = open_backend("Emulated");
  if (!emulator) GTEST_SKIP() << "this build has no emulator";
  const std::string precision = std::get<1>(GetParam());
  Device cpu = cpu_device(1);
  const std::vector<float> exact = scores_after(50, cpu, "fp32");
  const double moved = euclidean_distance(exact, scores_after(0, cpu, "fp32"));

  const double error = euclidean_distance(scores_after(50, *emulator, precision), exact) / moved;

  fmt::print("the scores differ by {:.2g} of their change\n", error);
  EXPECT_LT(error, precision == "bf16" ? 12 * 0x1p-8 : 1e-3);
}

INSTANTIATE_TEST_SUITE_P(, AtScaleOnBeautyInTheEmulator,
                         testing::Combine(testing::Values("amz_beauty", "amz_beauty_dien"),
                                          testing::Values("fp32", "bf16")),
                         [](const auto& test) { return std::get<0>(test.param) + "_" + std::get<1>(test.param); });

/// The parameter says whether the log is KuaiRand, or else the Beauty reviews.
class AtScaleFromARawLogInTheEmulator : public AtScale, public testing::WithParamInterface<bool> {
 protected:
  struct Trained {
    std::vector<float> results;  // for the first training rows, from the same device
    double loss;
    double ranker_loss;
  };

  /// Trains as din_train does. A ranker learns from the negatives that the first run drew, since a rounding would now
  /// and then draw another item.
  ///
  /// The results are the tasks' predictions, or a shortlist's vectors of the users. Its ranker is held to its loss, and
  /// not to its predictions: at the start it learns from a hundredth of the clicks, and its first twenty steps
  /// magnify even the rounding between two of the CPU's instruction sets some hundred times.
  Trained train_for(Index steps, Device& device) {
    const Config config = load_config({folder_ / "config.json", "", {}});
    Stepping run(config, device);
    const std::vector<std::uint32_t> order = run.job.epoch_order(1);
    EXPECT_EQ(run.stepper.losses().rows, 0);  // It waits for the start values.
    const Schedule schedule(config.optimizer, run.job.total_steps(), 0);
    const long kernels = emulator_controls().kernels;
    std::optional<HardNegatives> negatives;
    if (config.model.has_two_stages()) negatives.emplace(run.job, run.state.weights);
    for (Index step = 0; step < steps; ++step) {
      BatchRows batch = run.job.batch(order, step);
      if (negatives) {
        const std::span<const std::uint32_t> drawn = negatives->draw(batch);
        batch.row_features = first_draws_.try_emplace(step, drawn.begin(), drawn.end()).first->second;
      }
      run.stepper.step(batch, schedule.at(step + 1, 1));
    }
    if (run.stepper.losses().rows > 0 && !device.backends().are_one()) {
      const double mean = static_cast<double>(emulator_controls().kernels - kernels) / static_cast<double>(steps);
      fmt::print("a step has {} kernels\n", mean);
      EXPECT_LE(mean, GetParam() ? 60 : 80);
    }
    const Network& network = run.job.network;
    Scorer scorer(run.state.weights, device.backends(), *device.pool,
                  negatives ? network.graph().outputs(GraphOutput::kUserVector)[0] : network.task_outputs());
    const LossFigures losses = steps > 0 ? run.stepper.loss_list().figures(run.stepper.losses()) : LossFigures();
    return {scorer.predict({run.job.splits.train(), run.job.tables.maps, std::span(order).first(1000)}), losses.total,
            losses.helpers.empty() ? 0 : losses.helpers[0].second};
  }

 private:
  std::map<Index, std::vector<std::uint32_t>> first_draws_;  // by step
};

TEST_P(AtScaleFromARawLogInTheEmulator, TwentyStepsOfTheFirstConfigMatchTheCpusWithinTheirRounding) {
  const Path data =
      GetParam() ? outside_folder("DIN_KUAIRAND", "data/kuairand") : outside_folder("DIN_BEAUTY", "data/amazon-beauty");
  if (!std::filesystem::exists(data)) GTEST_SKIP() << "the log is not at " << data;
  std::optional<Device> emulator = open_backend("Emulated");
  if (!emulator) GTEST_SKIP() << "this build has no emulator";
  const std::string of_clicks =
      fmt::format("din_init --events '{0}/events.csv' --items '{0}/items.csv' --output config.json", data.string());
  ASSERT_EQ(run_command(folder_, GetParam() ? init_for_kuairand(data) : of_clicks).status, 0);
  Device cpu = cpu_device(1);
  const Trained exact = train_for(20, cpu);
  const double moved = euclidean_distance(exact.results, train_for(0, cpu).results);

  const Trained rounded = train_for(20, *emulator);

  const double error = euclidean_distance(rounded.results, exact.results) / moved;
  fmt::print("the results differ by {:.2g} of their change; the losses are {} and {}, and the CPU's {} and {}\n", error,
             rounded.loss, rounded.ranker_loss, exact.loss, exact.ranker_loss);
  EXPECT_LT(error, 12 * 0x1p-8);
  EXPECT_NEAR(rounded.loss, exact.loss, 0x1p-8 * exact.loss);
  EXPECT_NEAR(rounded.ranker_loss, exact.ranker_loss, 0x1p-8 * exact.ranker_loss);
}

INSTANTIATE_TEST_SUITE_P(, AtScaleFromARawLogInTheEmulator, testing::Bool(),
                         [](const auto& test) { return test.param ? "KuaiRand" : "Beauty"; });

TEST_F(AtScale, BeautyGoesFromLogToModelInTwoCommands) {
  const Path data = outside_folder("DIN_BEAUTY", "data/amazon-beauty");
  if (!std::filesystem::exists(data)) GTEST_SKIP() << "the Beauty reviews are not at " << data;
  const std::string prepare =
      fmt::format("din_prepare --events '{0}/events.csv' --items '{0}/items.csv' --output rows", data.string());
  ASSERT_EQ(run_command(folder_, prepare).status, 0);

  EXPECT_GT(test_auc("--config rows/config.json --set train.epochs=4"), 0.81);
}

TEST_F(AtScale, MovieLensTrainsWithItsGenres) {
  const Path data = outside_folder("DIN_MOVIELENS", "data/movielens-small");
  if (!std::filesystem::exists(data)) GTEST_SKIP() << "MovieLens is not at " << data;
  const Path script = source_folder() / "examples/movielens.sh";
  const Finished prepared = run_command(folder_, fmt::format("'{}' '{}' rows", script.string(), data.string()));
  ASSERT_THAT(prepared.out, says({"a list of ids of the item, in the target and in histories"})) << prepared.err;

  const nlohmann::json metrics = train("--config rows/config.json --set train.epochs=1");

  EXPECT_EQ(metrics["tables"]["genres"]["rows"], 21);
  EXPECT_GT(metrics["test"]["auc"], metrics["popularity_auc"]["test"]);
}

TEST_F(AtScaleOnBeauty, DinWithTheDefaultsAndAUserFeatureReachesTheReference) {
  EXPECT_GE(
      test_auc(
          R"(--config amz_beauty_textbook.json --set tables.user={} --set 'features=[{"column": "user", "table": "user"}]')"),
      0.790);
}

TEST_F(AtScaleOnBeauty, MultihashAtAQuarterOfTheParametersStaysNearTheFullTableAndBeatsHashing) {
  const nlohmann::json full = train("--config amz_beauty_textbook.json");
  const nlohmann::json multihash = train("--config amz_beauty_textbook.json --set tables.item.type=multihash");
  const Index rows = multihash["tables"]["item"]["rows"];

  EXPECT_LE(4 * rows, full["tables"]["item"]["rows"].get<Index>());
  EXPECT_GE(multihash["test"]["auc"], full["test"]["auc"].get<double>() - 0.008);
  EXPECT_GT(multihash["test"]["auc"],
            test_auc(fmt::format(
                "--config amz_beauty_textbook.json --set tables.item.type=hash --set tables.item.rows={}", rows)));
}

TEST_F(AtScaleOnBeauty, BooksConfigRunsOnFilesSplitByUser) {
  const std::string split =
      R"(awk -F'\t' '{print > ($2 % 10 ? "local_train_splitByUser" : "local_test_splitByUser")}' test.tsv valid.tsv)";
  ASSERT_EQ(run_command(folder_, split).status, 0);

  const nlohmann::json metrics = train("--config amz_book.json --data .");

  EXPECT_GT(metrics.at("validations").size(), 3);
  EXPECT_GT(metrics.at("test").at("auc"), 0.7);
  EXPECT_EQ(metrics["epochs"][2]["lr"].get<float>(), 0.00025F);
}

}  // namespace
}  // namespace din::test

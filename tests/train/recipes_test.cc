// The options that make training faster or better: groups, precision, the running average, and half-lives.
#include <fmt/format.h>

#include <set>

#include "support/backends.h"
#include "support/operation.h"
#include "support/ranks.h"
#include "support/tensors.h"

namespace din::test {
namespace {

/// The distance between two runs' changes to each tensor, over the size of the second's; the largest of them.
double largest_error(const std::vector<HostTensor>& got, const std::vector<HostTensor>& want,
                     const std::vector<HostTensor>& start) {
  double largest = 0;
  for (std::size_t tensor = 0; tensor < want.size(); ++tensor) {
    double error = 0;
    double change = 1e-8;  // a bias before a softmax has none
    for (std::size_t at = 0; at < want[tensor].values.size(); ++at) {
      error += std::pow(got[tensor].values[at] - want[tensor].values[at], 2);
      change += std::pow(want[tensor].values[at] - start[tensor].values[at], 2);
    }
    if (!(std::sqrt(error / change) <= largest)) largest = std::sqrt(error / change);
  }
  return largest;
}

using Grouped = CaseOnBackend<ModelCase>;

// Each history comes twice, so the auxiliary loss has the same mean over the groups as over the rows.
TEST_P(Grouped, StepsAreThoseOfUngroupedRows) {
  const TinyProject project(23);
  ASSERT_EQ(run_command(project.folder(), R"sh(
    awk -F'\t' -v OFS='\t' '{print; $1 = 1 - $1; $3 = "i" NR; print}' train.tsv >a && mv a train.tsv)sh")
                .status,
            0);
  expand_json_rows(project.folder() / "train.jsonl", [](const nlohmann::json& row, int) {
    std::vector<nlohmann::json> rows(2, row);
    rows[1]["label"] = 1 - row["label"].get<int>();
    rows[1]["item"] = row["item"].get<int>() + 1;
    return rows;
  });
  const Settings settings = given().settings + Settings{"optimizer.type=sgd", "optimizer.lr=0.1"};
  const auto weights = [&](const std::string& more) {
    return project.train(device_, settings + Settings{more}).weights;
  };

  EXPECT_LT(largest_error(weights("train.grouped=true"), weights("train.grouped=false"), weights("train.steps=0")),
            2e-3);
}

std::vector<ModelCase> cases_with_whole_histories() {
  std::vector<ModelCase> cases = model_cases();
  std::erase_if(cases, [](const ModelCase& one) { return one.name == "dien_exact_and_category"; });
  return cases;
}

DIN_RUN_CASES_ON(Grouped, main_backends(), cases_with_whole_histories());

using SharedPrefixes = CaseOnBackend<ModelCase>;

// One batch has all rows, so their order cannot matter. The auxiliary loss is off, since it counts a group once.
TEST_P(SharedPrefixes, StepsAreThoseOfUnsharedRowsWithFewerEvents) {
  const TinyProject project(9);
  expand_json_rows(project.folder() / "train.jsonl", [](const nlohmann::json& whole, int line) {
    std::vector<nlohmann::json> rows;
    for (const std::size_t length : {0, 1, 1, 3, 5, 12}) {
      nlohmann::json& row = rows.emplace_back(whole);
      row.update({{"user", line}, {"label", rows.size() % 2}, {"item", length}});
      for (const char* list : {"items", "all_genres", "actions", "ages", "tags"}) {
        while (row[list].size() > length) row[list].erase(length);
      }
    }
    return rows;
  });
  const Settings settings = tiny_lists_and_numbers() + given().settings +
                            Settings{"optimizer.type=sgd", "optimizer.lr=0.1", "train.batch_size=54", "train.epochs=2"};
  const auto weights = [&](const std::string& more) {
    return project.train(device_, settings + Settings{more}).weights;
  };
  const Job job(project.config(settings + Settings{"train.shared_prefixes=4"}), device_);
  const std::vector<std::uint32_t> order = job.epoch_order(1);
  const BatchRows batch = job.batch(order, 0);
  BatchPlan plan(job.network);
  plan.make(batch, *device_.pool);

  EXPECT_LE(job.prefix_groups.starts.size(), 2 * 9 + 1);
  EXPECT_LT(2 * plan.offsets(0).back(), job.splits.train().lists[0].offsets.back());
  EXPECT_LT(
      largest_error(weights("train.shared_prefixes=4"), weights("train.shared_prefixes=0"), weights("train.steps=0")),
      2e-3);
}

DIN_RUN_CASES_ON(SharedPrefixes, main_backends(),
                 (std::vector<ModelCase>{{"din", {}},
                                         {"dien", {"model.type=dien", "model.hidden=7", "model.auxiliary_weight=0"}}}));

TEST(SharedPrefixesKey, IsRefusedWhereAnEventDependsOnItsRow) {
  EXPECT_THAT(refusal([] {
                TinyProject().config({"train.shared_prefixes=4", "histories.0.positions=true"});
              }),
              says({"train.shared_prefixes", "positions"}));
}

class Recipes : public TrainingCommand {};

TEST_F(Recipes, GroupsStayTogetherInAShuffleAndHoldTheirEventsOnce) {
  succeed(R"(awk '{for (n = 0; n <= NR % 3; n++) print}' train.tsv >a && mv a train.tsv)");
  Device cpu = cpu_device();
  const Job job(project_.config({"train.grouped=true", "train.shuffle=true"}), cpu);

  const std::vector<std::uint32_t> order = job.epoch_order(1);

  EXPECT_NE(order, job.epoch_order(2));
  EXPECT_EQ(std::set(order.begin(), order.end()).size(), 197U);
  for (std::size_t at = 0; at < order.size(); ++at) {
    if (std::binary_search(job.group_starts.begin(), job.group_starts.end(), order[at])) continue;
    EXPECT_EQ(order.at(at - 1), order[at] - 1);
  }
  const nlohmann::json batch =
      nlohmann::json::parse(succeed(din_train() + flags({"train.grouped=true"}) + "--show-batch").out);
  EXPECT_EQ(batch.at("groups").size(), 24U);
  EXPECT_EQ(batch.at("inputs").back().at("offsets").size(), batch["groups"].back().get<std::size_t>() + 2);
}

TEST_F(Recipes, HalfLivesAreSavedAsSharesOfAStep) {
  succeed(din_train() + flags({"tables.item.half_life=2", "optimizer.average_half_life=0.4"}));

  const nlohmann::json saved = nlohmann::json::parse(read_file(folder_ / "run/model/config.json"));

  EXPECT_NEAR(std::pow(1 - saved.at("tables").at("item").at("decay").get<double>(), 10), 0.5, 1e-12);
  EXPECT_NEAR(std::pow(saved.at("optimizer").at("average").get<double>(), 2), 0.5, 1e-12);
  succeed(din_train() + " --config run/model/config.json --output again");
  EXPECT_EQ(weights("again"), weights("run"));
}

TEST_F(Recipes, AnAveragedGroupedRunResumesExactlyAndValidatesWhatItSaves) {
  const Settings settings{
      "optimizer.average=0.9", "tables.item.decay=0.05", "train.grouped=true",  "train.epochs=3",
      "optimizer.lr=0.1",      "data.valid=train.tsv",   "data.test=train.tsv", "tables.item.placement=sharded"};
  for (const std::string& program : {din_train(), din_train("Mpi", 2)}) {
    if (program.empty()) continue;
    succeed("rm -rf run again;" + program + flags(settings));

    succeed("mkdir -p again/checkpoints && cp run/checkpoints/$(ls run/checkpoints | head -1) again/checkpoints");
    succeed(program + flags(settings, "again") + "--resume");
    succeed("din_score --device cpu --model run --input train.tsv --output - --metrics figures.json");

    EXPECT_EQ(weights("again"), weights("run"));
    const nlohmann::json scored = nlohmann::json::parse(read_file(folder_ / "figures.json")).at("logloss");
    EXPECT_EQ(metrics("run").at("valid").at("logloss"), scored);
    EXPECT_EQ(metrics("run").at("test").at("logloss"), scored);
  }
}

TEST_F(Recipes, TheCpuSaysThatItStaysInFloat32) {
  succeed(din_train() + flags({}, "plain"));

  EXPECT_THAT(succeed(din_train() + flags({"train.precision=bf16"})).err, says({"train.precision", "float32"}));
  EXPECT_EQ(weights("run"), weights("plain"));
}

TEST_F(Recipes, TheProfileAccountsForTheWholeStep) {
  const nlohmann::json profile =
      nlohmann::json::parse(succeed("din_bench --device cpu --config config.json --profile --json --seconds 0.1").out);

  std::map<std::string, nlohmann::json> rows;
  double shares = 0;
  for (const nlohmann::json& row : profile.at("operations"))
    shares += (rows[row.at("name")] = row).at("share_of_step").get<double>();
  EXPECT_NEAR(shares, 2, 1e-9) << "the step, and its parts";
  EXPECT_EQ(rows.at("DenseForward").at("calls"), 4);
  EXPECT_GT(rows.at("AttentionBackward").at("share_of_peak"), 0);
  EXPECT_EQ(rows.at("host").at("calls"), 0);
}

class Averaging : public OnBackend {};

TEST_P(Averaging, TheLazyAverageIsThatOfEveryStepsWeights) {
  constexpr int kSteps = 12;
  constexpr double kRemembered = 0.8;
  const TinyProject project(24);
  const Settings settings{"train.batch_size=2", "optimizer.lr=0.05", "tables.item.decay=0.2",
                          "tables.item.placement=host", "tables.user.decay=0.03"};
  plain::Tensors expected;
  for (int step = 1; step <= kSteps; ++step) {
    const double share = (1 - kRemembered) * std::pow(kRemembered, kSteps - step) / (1 - std::pow(kRemembered, kSteps));
    for (const auto& [name, own] :
         plain::tensors_of(project.train(device_, settings + Settings{fmt::format("train.steps={}", step)}).weights)) {
      plain::Mat& sum = expected.try_emplace(name, plain::Mat{own.rows, own.width}).first->second;
      for (std::size_t at = 0; at < own.values.size(); ++at) sum.values[at] += share * own.values[at];
    }
  }

  const plain::Tensors averaged =
      plain::tensors_of(project.train(device_, settings + Settings{"optimizer.average=0.8"}).weights);

  for (const auto& [name, sum] : expected) {
    SCOPED_TRACE(name);
    expect_close(averaged.at(name), sum, 1e-5);
  }
}

DIN_RUN_ON(Averaging, main_backends());

class TensorCores : public OnBackend {};

// A factor is rounded by up to 2^-11 or 2^-8 of its size, and a gradient passes some twenty products.
TEST_P(TensorCores, StepsMatchFloat32WithinTheirRounding) {
  const TinyProject project(24);
  const Settings settings = tiny_dien(true) + Settings{"optimizer.type=sgd", "optimizer.lr=4",
                                                       "model.attention=[19, 4]", "model.auxiliary=[5, 17]"};
  const auto weights = [&](const std::string& more) {
    return project.train(device_, settings + Settings{more}).weights;
  };
  const std::vector<HostTensor> start = weights("train.steps=0");
  const std::vector<HostTensor> exact = weights("train.precision=fp32");

  for (const auto& [name, rounding] : {std::pair("tf32", 0x1p-11), std::pair("bf16", 0x1p-8)}) {
    const double error = largest_error(weights(fmt::format("train.precision={}", name)), exact, start);

    fmt::print("{}: {:.1f} roundings\n", name, error / rounding);
    EXPECT_THAT(error, testing::AllOf(testing::Gt(rounding / 8), testing::Lt(20 * rounding)));
  }
}

DIN_RUN_ON(TensorCores, cuda_backends());

}  // namespace
}  // namespace din::test

// One model of tasks that also has a shortlist, through the commands.
#include <fmt/format.h>

#include <set>

#include "core/random.h"
#include "support/ranks.h"

namespace din::test {
namespace {

/// Each of 60 users is shown any of 64 items, and mostly clicks those of one genre.
class TwoStages : public TrainingCommand {
 protected:
  static constexpr Index kFirstTime = 1'709'251'200;
  static constexpr const char* kFiles = " --events events.csv --items items.csv ";
  const Settings kNarrow{"tables.shortlist_item.dim=12", "tables.shortlist_genre.dim=12", "model.shortlist.sample=40",
                         "model.shortlist.candidates=12", "report.importance_rows=0"};

  TwoStages() {
    std::string items = "item,genre,price\n";
    for (int item = 0; item < 64; ++item) items += fmt::format("i{},g{},{}.5\n", item, item % 8, item % 7);
    folder_.write("items.csv", items);
    Random random(1, "impressions");
    std::string events = "user,item,time,click,like\n";
    for (Index at = 0; at < 3000; ++at) {
      const Index user = random.below(60);
      const Index item = random.below(3) == 0 ? user % 8 + 8 * random.below(8) : random.below(64);
      const bool is_click = random.uniform() < (item % 8 == user % 8 ? 0.8 : 0.05);
      events += fmt::format("u{},i{},{},{:d},{:d}\n", user, item, kFirstTime + 60 * at, is_click,
                            is_click && random.below(2) == 0);
    }
    folder_.write("events.csv", events);
    init("--shortlist");
  }

  void init(const std::string& more) const {
    succeed(fmt::format("din_init {} --label click --label like {} --output config.json --force", kFiles, more));
  }
  void train(const Settings& settings = {}, const std::string& run = "run") const {
    succeed(din_train() + flags(kNarrow + settings, run) + "--force");
  }
  std::string score(const std::string& more) const {
    return succeed(fmt::format("din_score --device cpu --model run {} --output - {}", kFiles, more)).out;
  }
};

TEST_F(TwoStages, TheTasksLearnAsWithoutAShortlistAndItsHitsAreReportedBesideThem) {
  train();
  init("");
  succeed(din_train() + flags({"report.importance_rows=0"}, "plain"));

  const nlohmann::json both = metrics("run");
  EXPECT_EQ(both["test"]["tasks"], metrics("plain")["test"]["tasks"]);
  EXPECT_GT(both["test"]["hr@10"], 0.7);
  EXPECT_LT(both["ranking"]["popularity"]["hr@10"], 0.3);
  EXPECT_LT(both["epochs"].back()["shortlist_loss"], both["epochs"][0]["shortlist_loss"]);
}

TEST_F(TwoStages, TheTopItemsAreTheShortlistsBestByTheScoresOfPairs) {
  train({"train.epochs=1"});
  folder_.write("for.csv", "user\nu3\nnewcomer\nu4\n");

  const std::string candidates = score("--top 12 --for for.csv --shortlist 0");
  folder_.write("candidates.csv", candidates);
  const std::string top = score("--top 5 --for for.csv");

  EXPECT_THAT(candidates, testing::StartsWith("user,rank,item,score\n"));
  EXPECT_EQ(top, score("--top 5 --candidates candidates.csv"));
  folder_.write("top.csv", top);
  EXPECT_EQ(succeed("cut -d, -f4- top.csv").out, score("--pairs top.csv"));
  EXPECT_THAT(top, says({"score,score_click,score_like\n", "newcomer,5,"}));
  EXPECT_EQ(csv_cells(score("--vectors items")).size(), 65);
}

TEST_F(TwoStages, TheyMayShareTheirHistoriesAndFeatures) {
  init("");
  const Settings shared{"model.shortlist={}", "train.epochs=2", "report.importance_rows=0"};

  succeed(din_train() + flags(shared));

  EXPECT_LT(metrics("run")["epochs"][1]["shortlist_loss"], metrics("run")["epochs"][0]["shortlist_loss"]);
  folder_.write("top.csv", score("--top 3"));
  EXPECT_EQ(succeed("cut -d, -f4- top.csv").out, score("--pairs top.csv"));
}

TEST_F(TwoStages, ResumingWarmStartsExplanationsAndWrittenRowsWork) {
  const Settings settings{"train.epochs=2", "train.checkpoint_steps=20", "train.keep_checkpoints=100"};
  train(settings);
  succeed("mkdir -p halves/checkpoints && cp $(ls run/checkpoints/step* | head -1) halves/checkpoints");

  succeed(din_train() + flags(kNarrow + settings, "halves") + "--resume --threads 3");

  EXPECT_TRUE(weights("halves") == weights("run"));
  EXPECT_EQ(metrics("halves")["epochs"][0]["shortlist_loss"], metrics("run")["epochs"][0]["shortlist_loss"]);
  train({"train.warm_start=run", "train.steps=1"}, "next");
  const std::string since = fmt::format("--since {}", kFirstTime + 60 * 2700);
  EXPECT_THAT(score(since + " --explain"), testing::Not(says({"shortlist"})));
  succeed("din_prepare --config config.json --output rows");
  EXPECT_EQ(succeed("din_score --device cpu --model run --input rows/test.jsonl --output -").out, score(since));
  EXPECT_THAT(succeed("din_train --device cpu --config rows/config.json --output of_rows --set train.steps=1").err,
              testing::Not(says({"warning"})));
}

TEST_F(TwoStages, WhatCannotWorkIsRefusedByName) {
  const auto training = [&](const std::string& setting) { return din_train() + flags({setting}, "other"); };
  const std::vector<std::pair<std::string, std::vector<std::string>>> cases{
      {fmt::format("din_init {} --value like --shortlist --output other.json", kFiles), {"--shortlist", "--label"}},
      {training(R"(model.shortlist.histories=["events"])"), {"model.shortlist.histories", "the last"}},
      {training(R"(model.shortlist.features=["prize"])"), {"model.shortlist.features", "\"price\""}},
      {training(R"sh(model.shortlist.features=["counters(item)"])sh"), {"no feature that a shortlist can read"}},
      {training("model.type=shortlist"), {"model.type", "beside another type"}}};
  for (const auto& [line, words] : cases) {
    const Finished done = run(line);
    EXPECT_EQ(done.status, 2) << line;
    EXPECT_THAT(done.err, says(words));
  }
}

class TwoStageSteps : public TwoStages, public testing::WithParamInterface<std::string> {};

TEST_P(TwoStageSteps, MoveTheWeightsAsOnOneCpu) {
  const std::string start = din_train(GetParam(), GetParam() == "Mpi" ? 2 : 1);
  if (start.empty()) GTEST_SKIP() << GetParam() << " is not available here";
  succeed("head -400 events.csv >few.csv");
  const Settings settings{"data.events=few.csv",      "optimizer.type=sgd", "optimizer.lr=0.01",
                          "optimizer.table_lr=0.001", "train.steps=2",      "train.precision=fp32",
                          "report.ranking_rows=9"};
  train(settings + Settings{"train.steps=0"}, "start");
  train(settings, "cpu");

  succeed(start + flags(kNarrow + settings));

  expect_same_changes("run", "cpu", "start", "sgd");
  EXPECT_NEAR(metrics("run")["test"]["mrr"], metrics("cpu")["test"]["mrr"], 1e-3);
}

INSTANTIATE_TEST_SUITE_P(, TwoStageSteps, testing::Values("Mpi", "Emulated", "Gpu"),
                         [](const auto& test) { return test.param; });

}  // namespace
}  // namespace din::test

// Rows that share a history: as neighbours in a file, and as one row against many candidates.
#include <fmt/format.h>

#include <nlohmann/json.hpp>

#include "batch/plan.h"
#include "metrics/metrics.h"
#include "score/score_file.h"
#include "support/backends.h"
#include "support/ranks.h"

namespace din::test {
namespace {

/// Makes the project's rows come in runs of one to six, with one history and different targets.
void repeat_histories(const Scratch& folder) {
  ASSERT_EQ(run_command(folder, R"sh(
    awk -F'\t' -v OFS='\t' '{for (n = 0; n <= NR % 6; n++) {$3 = "i" (NR + 7 * n) % 40; $4 = "c" n; print}}' train.tsv >a
    mv a train.tsv)sh")
                .status,
            0);
  expand_json_rows(folder / "train.jsonl", [](const nlohmann::json& row, int line) {
    std::vector<nlohmann::json> rows(line % 6 + 1, row);
    for (int copy = 0; copy < std::ssize(rows); ++copy) {
      rows[copy]["item"] = (row["item"].get<int>() + 7 * copy) % 40;
      rows[copy]["price"] = copy;
      rows[copy]["genres"].push_back(fmt::format("g{}", copy));
    }
    return rows;
  });
}

bool shares_histories(const Job& job) {
  std::vector<std::uint32_t> rows(job.splits.train().rows());
  std::iota(rows.begin(), rows.end(), 0U);
  const BatchRows source{job.splits.train(), job.tables.maps, rows};
  BatchPlan plan(job.network);
  plan.make(source, *job.device.pool);
  return !plan.groups().empty();
}

using SharedHistories = CaseOnBackend<ModelCase>;

TEST_P(SharedHistories, ScoreAsUnrelatedRowsDo) {
  const TinyProject project(16);
  const Settings settings = given().settings + Settings{"optimizer.lr=0.05"};
  repeat_histories(project.folder());
  Device cpu = cpu_device();
  const std::vector<HostTensor> tensors = project.train(cpu, settings).weights;
  const Config trained = project.config(settings);
  Config config = trained;
  config.schema = config.schema.for_scoring();  // without the negatives' columns
  const Job job(config, device_);
  if (!config.schema.histories.empty() && !config.schema.histories[0].retrieval) {
    ASSERT_TRUE(shares_histories(job));
  }

  const std::vector<float> apart = score_saved(job, project.folder() / "run", 1);

  for (const Index batch_size : {1000, 9}) {
    const std::vector<float> shared = score_saved(job, project.folder() / "run", batch_size);
    expect_twins_predictions(Job(trained, cpu), tensors, shared);
    if (backend().name() == "cpu") {
      EXPECT_EQ(shared, apart);
    }
    for (std::size_t row = 0; row < apart.size(); ++row)
      EXPECT_NEAR(click_probability(shared[row]), click_probability(apart[row]), 1e-6);
  }
}

DIN_RUN_CASES_ON(SharedHistories, every_backend(), model_cases());

class Ranking : public TrainingCommand {
 protected:
  static constexpr int kItems = 43;  // the last three are new to the model

  Ranking() {
    std::string catalogue = "category,title,item\n";
    for (int item = 0; item < kItems; ++item) catalogue += fmt::format("c{},\"A, B\",i{}\n", item % 10, item);
    folder_.write("items.csv", catalogue);
    folder_.write("users.csv", "user,item_history,category_history\nu1,i3|i41|i5,c3|c1|c5\nnew,,\nu2,i7,c7\n");
  }

  void train(const Settings& settings = {}) const {
    succeed(din_train() + flags(settings + Settings{"optimizer.lr=0.05"}));
  }
  static std::string rank(const std::string& more, const std::string& program = "din_score") {
    return program + " --model run --input users.csv --candidates items.csv --output - " + more;
  }

  /// What ranking must write, from the scores of every pair as a row of its own.
  std::string by_scoring_pairs(std::size_t top, const std::vector<std::vector<int>>& left_out = {{}, {}, {}}) const {
    const auto users = csv_cells(read_file(folder_ / "users.csv"));
    std::string pairs = "item,category,user,item_history,category_history\n";
    for (int item = 0; item < kItems; ++item) {
      for (std::size_t user = 1; user < users.size(); ++user)
        pairs += fmt::format("i{},c{},{}\n", item, item % 10, fmt::join(users[user], ","));
    }
    folder_.write("pairs.csv", pairs);
    const auto scores = csv_cells(succeed("din_score --model run --input pairs.csv --output -").out);
    std::string text = "row,rank,item,score\n";
    for (std::size_t user = 0; user < 3; ++user) {
      const auto score = [&](int item) { return scores.at(1 + 3 * item + user).at(0); };
      std::vector<int> items(kItems);
      std::iota(items.begin(), items.end(), 0);
      for (const int item : left_out[user]) std::erase(items, item);
      std::stable_sort(items.begin(), items.end(),
                       [&](int a, int b) { return std::stof(score(a)) > std::stof(score(b)); });
      for (std::size_t at = 0; at < std::min(top, items.size()); ++at)
        text += fmt::format("{},{},i{},{}\n", user + 1, at + 1, items[at], score(items[at]));
    }
    return text;
  }
};

TEST_F(Ranking, GivesTheBestOfScoringEveryPair) {
  for (const Settings& model : {Settings{}, tiny_dien(true), Settings{R"(histories.0.retrieve={"top": 2})"}}) {
    succeed("rm -rf run");
    train(model);

    EXPECT_EQ(succeed(rank("--top 5")).out, by_scoring_pairs(5));
    EXPECT_EQ(succeed(rank("--top 1000 --batch-size 10")).out, by_scoring_pairs(1000));
  }
}

TEST_F(Ranking, ExcludesSeenItemsAlsoIfUnknownOrBeyondTheCut) {
  train({"histories.0.max_length=2"});

  EXPECT_EQ(succeed(rank("--top 1000 --exclude-seen")).out, by_scoring_pairs(1000, {{3, 41, 5}, {}, {7}}));
}

TEST_F(Ranking, KeepsColumnsOfTheRowAndIgnoresItsOwnTarget) {
  train();
  const std::string plain = succeed(rank("--top 1")).out;
  succeed("sed -i '1s/$/,item,label/; 2,$s/$/,i9,maybe/' users.csv");

  const auto kept = csv_cells(succeed(rank("--top 1 --keep user")).out);

  EXPECT_EQ(succeed(rank("--top 1")).out, plain);
  ASSERT_EQ(kept.size(), 4U);
  EXPECT_THAT(kept[0], testing::ElementsAre("row", "rank", "item", "score", "user"));
  EXPECT_EQ(kept[2].back(), "new");
}

TEST_F(Ranking, TakesListsAndNumbersFromWhicheverFileHasThem) {
  train(tiny_lists_and_numbers());
  succeed(R"(head -1 train.jsonl | jq -c 'del(.item, .genres, .price)' >user.jsonl
             jq -c '{item, genres, price}' train.jsonl >items.jsonl
             jq -c --slurpfile user user.jsonl '$user[0] + .' items.jsonl >pairs.jsonl
             din_score --model run --input pairs.jsonl --output pairs.csv)");
  std::vector<float> scores = read_scores(folder_ / "pairs.csv");
  std::sort(scores.rbegin(), scores.rend());

  succeed(
      "din_score --model run --input user.jsonl --candidates items.jsonl --top 98 --output - | cut -d, -f4 >best.csv");

  EXPECT_EQ(read_scores(folder_ / "best.csv"), scores);
}

TEST_F(Ranking, IsTheSameOnSeveralRanks) {
  const std::string program = launch("din_score", "Mpi", 2);
  if (program.empty()) GTEST_SKIP() << "this build has no MPI";
  train();

  EXPECT_EQ(succeed(rank("--top 4", program)).out, by_scoring_pairs(4));
}

TEST_F(Ranking, RefusesWhatCannotWork) {
  train();
  const auto refused = [&](const std::string& line) {
    const Finished done = run(line);
    EXPECT_EQ(done.status, 2) << line;
    EXPECT_EQ(done.out, "");
    return done.err;
  };

  EXPECT_THAT(refused(rank("")), says({"--candidates and --top go together"}));
  EXPECT_THAT(refused(rank("--top 1 --explain")), says({"--explain"}));
  EXPECT_THAT(refused("din_score --model run --input train.tsv --output - --exclude-seen"), says({"Add --candidates"}));
  folder_.write("items.csv", "item,categroy\ni1,c1\n");
  EXPECT_THAT(refused(rank("--top 1")), says({"items.csv", "\"category\"", "categroy"}));
  folder_.write("items.csv", "item,category\n");
  EXPECT_THAT(refused(rank("--top 1")), says({"items.csv", "no rows"}));
  folder_.write("items.csv", "item,category\ni1,c1\n");
  folder_.write("users.csv", "item_history,category_history\ni1,c1\n");
  EXPECT_THAT(refused(rank("--top 1")), says({"users.csv", "\"user\"", "candidates"}));
}

}  // namespace
}  // namespace din::test

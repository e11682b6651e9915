// Small inputs of kinds that break click models. They are invented, and lie in tests/cases/.
#include <fmt/core.h>

#include <nlohmann/json.hpp>

#include "support/files.h"

namespace din::test {
namespace {

class Cases : public testing::Test {
 protected:
  Finished train(const std::string& flags) const {
    return run_command(
        folder_,
        fmt::format("rm -rf run && din_train --device cpu --config '{0}/config.json' --data '{0}' --output run {1}",
                    (cases_ / case_).string(), flags));
  }
  nlohmann::json metrics(const std::string& flags = "") const {
    const Finished done = train(flags);
    EXPECT_EQ(done.status, 0) << done.err;
    return nlohmann::json::parse(read_file(folder_ / "run/metrics.json"));
  }
  std::string weights(const std::string& flags = "") const {
    metrics(flags);
    return read_file(folder_ / "run/model/weights.safetensors");
  }
  Finished try_to_score(const std::string& file, const std::string& flags) const {
    return run_command(folder_, fmt::format("din_score --device cpu --model run/model --input '{}' {}",
                                            (cases_ / case_ / file).string(), flags));
  }
  std::string scores(const std::string& file, const std::string& flags = "") const {
    const Finished done = try_to_score(file, "--output - " + flags);
    EXPECT_EQ(done.status, 0) << done.err;
    return done.out;
  }

  const Path cases_ = source_folder() / "tests/cases";
  std::string case_;
  Scratch folder_;
};

TEST_F(Cases, OtherFormsOfTheRowsGiveTheSameWeights) {
  const std::map<std::string, std::vector<std::string>> forms{
      {"short-histories", {"train.jsonl"}},
      {"ids-are-text", {"train.jsonl"}},
      {"same-rows", {"train.tsv", "train.jsonl", "reordered.csv", "parts"}},
      {"dataframe-export", {"brackets.csv", "floats.csv"}},
      {"numbers", {"nan.csv", "null.jsonl", "semicolons.csv"}}};
  for (const auto& [name, files] : forms) {
    case_ = name;
    const std::string want = weights();
    for (const std::string& file : files) EXPECT_TRUE(weights("--set data.train=" + file) == want) << name << file;
  }
}

TEST_F(Cases, DamagedFilesAreRefusedAndLeaveNothing) {
  const std::vector<std::vector<std::string>> refusals{
      {"dataframe-export", "rounded.csv", "rounded.csv:2:", "shop", "rounded to a float"},
      {"dataframe-export", "elided.csv", "elided.csv:2:", "item_history", "..."},
      {"numbers", "infinite.csv", "infinite.csv:6:", "price"},
      {"numbers", "unit.csv", "unit.csv:8:", "price"},
      {"one-class", "clicks-only.csv", "no row has label 0"},
      {"bad-labels", "ratings.csv", "ratings.csv:4: label"},
      {"bad-labels", "signed.csv", "signed.csv:3: label", "-1"},
      {"bad-labels", "missing.csv", "missing.csv:7: label"},
      {"bad-labels", "rate.csv", "rate.csv:13: label"},
      {"broken-rows", "unequal.csv", "unequal.csv:5:", "3 ids in item_history but 2 in category_history"},
      {"broken-rows", "short-row.tsv", "short-row.tsv:6:", "5 columns", "needs 6"},
      {"broken-rows", "cut-off.jsonl", "cut-off.jsonl:12:"},
      {"broken-rows", "renamed.csv", "\"item_history\" is missing", "\"item_hist\""},
      {"broken-rows", "header-only.csv", "no rows"}};
  for (const std::vector<std::string>& given : refusals) {
    case_ = given[0];
    std::vector<Finished> attempts{train("--set data.train=" + given[1])};
    EXPECT_FALSE(std::filesystem::exists(folder_ / "run/model"));
    if (case_ == "broken-rows" && given[1] != "header-only.csv") {
      metrics();
      attempts.push_back(try_to_score(given[1], "--output scores.csv"));
      EXPECT_FALSE(std::filesystem::exists(folder_ / "scores.csv"));
    }
    for (const Finished& done : attempts) {
      EXPECT_EQ(done.status, 2);
      EXPECT_THAT(done.err, says({given.begin() + 1, given.end()}));
    }
  }
}

TEST_F(Cases, ScoresDependOnTheRowAlone) {
  for (const std::string model : {"--set model.type=din", "--set model.type=dien"}) {
    case_ = "newest-kept";
    metrics(model);
    EXPECT_EQ(scores("long.tsv"), scores("newest.tsv"));
    EXPECT_NE(scores("long.tsv"), scores("oldest.tsv"));
    case_ = "unknown-ids";
    metrics(model);
    for (const char* file : {"empty.csv", "null.jsonl"}) EXPECT_EQ(scores(file), scores("unseen.csv"));
    case_ = "scoring-input";
    metrics(model);
    for (const char* size : {"1", "3", "100"})
      EXPECT_EQ(scores("unlabelled.csv", std::string("--batch-size ") + size), scores("labelled.csv"));
    EXPECT_EQ(scores("header-only.csv"), "score\n");
  }
}

TEST_F(Cases, MetricsAndVocabulariesAreAsStated) {
  case_ = "tied-scores";
  const nlohmann::json tied = metrics()["test"];
  EXPECT_NEAR(tied["auc"], 49.0 / 80, 1e-6);
  EXPECT_NEAR(tied["gauc"], 64.0 / 105, 1e-6);
  EXPECT_NEAR(tied["accuracy"], 11.0 / 18, 1e-6);
  case_ = "one-class";
  EXPECT_TRUE(metrics()["test"]["auc"].is_null());
  EXPECT_TRUE(metrics("--set data.test=pure-groups.csv")["test"]["gauc"].is_null());
  case_ = "short-histories";
  EXPECT_EQ(metrics()["steps"], 6);
  case_ = "ids-are-text";
  metrics();
  EXPECT_EQ(run_command(folder_, "sort run/model/vocab/item.txt").out,
            run_command(folder_, fmt::format("sort '{}'", (cases_ / case_ / "ids.txt").string())).out);
}

TEST_F(Cases, SuspiciousHistoriesAreRefused) {
  case_ = "suspicious-histories";
  for (const auto& [file, cause] : {std::pair("leaked.csv", "item ends item_history in 100%"),
                                    {"padded.csv", "item_history seems to be padded with 0"}}) {
    const Finished done = train(fmt::format("--dry-run --set data.train={}", file));
    EXPECT_EQ(done.status, 2);
    EXPECT_THAT(done.err, says({file, cause}));
  }
  EXPECT_EQ(weights("--set data.train=padded.csv --set data.padding.item_history='\"0\"'"), weights());
  EXPECT_THAT(train("").err, testing::Not(says({"warning"})));
}

}  // namespace
}  // namespace din::test

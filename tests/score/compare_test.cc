// Which model is better: din_compare, and what a run shows of itself.
#include <fmt/format.h>

#include "metrics/comparison.h"
#include "support/backends.h"
#include "support/ranks.h"

namespace din::test {
namespace {

class Comparing : public TrainingCommand {
 protected:
  Comparing() {
    succeed(din_train() + flags({"train.epochs=40", "optimizer.lr=0.02", "data.test=train.tsv"}, "good"));
    succeed(din_train() + flags(tiny_dien(true) + Settings{"data.test=train.tsv"}, "poor"));
  }

  static std::string compare(const std::string& more) { return "din_compare --input train.tsv " + more; }
};

TEST_F(Comparing, StatusThreeSaysThatTheSecondIsClearlyWorse) {
  const Finished worse = run(compare("good poor"));
  const Finished better = run(compare("poor/model good/model"));
  const Finished same = run(compare("good good"));

  EXPECT_EQ(worse.status, 3);
  EXPECT_THAT(worse.out, says({"98 rows, resampled by user (14 of them)", "gauc", "clearly worse, by auc"}));
  EXPECT_EQ(better.status, 0);
  EXPECT_THAT(better.out, says({"clearly better"}));
  EXPECT_EQ(same.status, 0);
  EXPECT_THAT(same.out, says({"+0.0000 to +0.0000", "neither"}));
}

TEST_F(Comparing, JsonHoldsEachModelsOwnFiguresAndRepeats) {
  const Finished done = run(compare("good poor --json --metric logloss --threads 2"));

  const nlohmann::json json = nlohmann::json::parse(done.out);
  EXPECT_EQ(json.at("decided_by"), "logloss");
  for (const char* name : {"auc", "gauc", "logloss"}) {
    const nlohmann::json& own = json.at(name);
    EXPECT_NEAR(own.at("first").get<double>(), metrics("good").at("test").at(name).get<double>(), 1e-9);
    EXPECT_NEAR(own.at("second").get<double>(), metrics("poor").at("test").at(name).get<double>(), 1e-9);
    EXPECT_LT(own.at("low"), own.at("difference"));
    EXPECT_LT(own.at("difference"), own.at("high"));
  }
  EXPECT_EQ(run(compare("good poor --json --metric logloss --threads 1")).out, done.out);
  EXPECT_THAT(run(compare("good poor --group item")).out, says({"resampled by item"}));
}

TEST_F(Comparing, RefusesWhatCannotDecide) {
  succeed(
      "grep ^1 train.tsv >clicks.tsv; grep -P '\\tu3\\t' train.tsv >one.tsv; echo "
      "'user,item,category,item_history,category_history\nu,i,c,,' >bare.csv");
  const std::vector<std::pair<std::string, std::string>> cases{
      {"--input train.tsv --metric acu", "\"auc\""}, {"--input clicks.tsv --metric auc", "undefined"},
      {"--input one.tsv", "nothing to resample"},    {"--input bare.csv", "\"label\""},
      {"--input train.tsv --group usr", "\"usr\""},  {"--input -", "cannot be a pipe"}};

  for (const auto& [given, cause] : cases) {
    const Finished done = run("din_compare good poor " + given);

    EXPECT_EQ(done.status, 2) << given;
    EXPECT_THAT(done.err, says({cause}));
  }
}

class SeeingARun : public TrainingCommand {
 protected:
  std::string page() const { return read_file(folder_ / "run/report.html"); }
  nlohmann::json page_data() const {
    const std::string text = page();
    const std::size_t start = text.find('>', text.find("id=\"data\"")) + 1;
    return nlohmann::json::parse(text.substr(start, text.find("</script>", start) - start));
  }
};

TEST_F(SeeingARun, ThePageHoldsCurvesAndSlicesOfAllHeldOutRows) {
  succeed(din_train() + flags({"data.valid=train.tsv", "train.epochs=3"}));

  nlohmann::json data = page_data();
  nlohmann::json& diagnosis = data.at("diagnosis");
  EXPECT_EQ(data.at("metrics"), metrics("run"));
  EXPECT_EQ(data.at("losses").back().at(0), 15);
  double area = 0;
  const auto roc = diagnosis.at("curves").at(0).at("roc").get<std::vector<std::array<double, 2>>>();
  for (std::size_t at = 1; at < roc.size(); ++at)
    area += (roc[at][0] - roc[at - 1][0]) * (roc[at][1] + roc[at - 1][1]) / 2;
  EXPECT_NEAR(area, metrics("run").at("valid").at("auc").get<double>(), 0.005);
  EXPECT_EQ(diagnosis.at("curves").at(0).at("calibration").size(), 20U);
  for (const nlohmann::json& slices : {diagnosis.at("by_frequency"), diagnosis.at("by_length").at(0).at("slices")}) {
    int rows = 0;
    for (const nlohmann::json& slice : slices) rows += slice.at("rows").get<int>();
    EXPECT_EQ(rows, 98);
  }
  EXPECT_EQ(diagnosis["by_length"][0]["slices"][0].at("rows"), std::stoi(run("cut -f5 train.tsv | grep -c ^$").out));
  EXPECT_THAT(page(), testing::Not(testing::ContainsRegex("<(script|link|img)[^>]* (src|href)=")));
}

TEST_F(SeeingARun, UsersTextStaysText) {
  const std::string name = "<!--<script>alert(1)<b>é&amp;";
  std::filesystem::create_directories(folder_.path() / "*DATA*" / "<");
  std::filesystem::copy_file(folder_ / "train.tsv", folder_ / "*DATA*/</script>.tsv");
  std::filesystem::rename(folder_ / "config.json", folder_ / name);

  succeed(din_train() + " --output run --config '" + name + "' --set 'data.test=./*DATA*/</script>.tsv'");

  EXPECT_EQ(page_data().at("name"), name);
  EXPECT_EQ(page_data().at("metrics").at("config").at("data").at("test"), "./*DATA*/</script>.tsv");
  EXPECT_THAT(page(), testing::Not(says({"<script>alert"})));
}

TEST_F(SeeingARun, TheJournalGrowsDuringTheRunAndGoesOnAfterAResume) {
  const std::string line =
      din_train() + flags({"data.valid=train.tsv", "data.test=train.tsv", "train.epochs=150", "train.patience=1000"});
  interrupt(line, "grep -qs valid run/progress.jsonl", "kill -TERM $job");
  ASSERT_FALSE(std::filesystem::exists(folder_ / "run/metrics.json"));

  succeed(line + "--resume");

  nlohmann::json events =
      nlohmann::json::parse(succeed("jq -s 'group_by(.event) | INDEX(.[0].event)' run/progress.jsonl").out);
  EXPECT_EQ(events.at("start").size(), 2U);
  EXPECT_EQ(events.at("epoch").size(), 150U);
  EXPECT_EQ(events.at("valid").back().at("auc"), metrics("run").at("epochs").back().at("valid").at("auc"));
  EXPECT_EQ(events.at("test").back().at("auc"), metrics("run").at("test").at("auc"));
  EXPECT_EQ(events.at("train").back().at("step"), 750);
}

}  // namespace
}  // namespace din::test

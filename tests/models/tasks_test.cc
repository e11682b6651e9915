// Several tasks, from a config to scores. The cases of model_cases() hold their arithmetic against the twin.
#include <fmt/format.h>

#include <cmath>

#include "core/random.h"
#include "support/ranks.h"

namespace din::test {
namespace {

using Columns = std::map<std::string, std::vector<double>>;
using testing::DoubleNear;
using testing::Pointwise;

class SeveralTasks : public TrainingCommand {
 protected:
  void train(const Settings& more = {}, const std::string& run = "run") const {
    succeed(din_train() + flags(settings_ + more, run) + "--force");
  }

  Columns score(const std::string& more = "", const std::string& run = "run") const {
    const auto cells =
        csv_cells(succeed("din_score --device cpu --output - --input train.jsonl --model " + run + " " + more).out);
    Columns columns;
    for (std::size_t row = 1; row < cells.size(); ++row) {
      for (std::size_t at = 0; at < cells[0].size(); ++at) columns[cells[0][at]].push_back(std::stod(cells[row][at]));
    }
    return columns;
  }

  std::string refused(const std::string& line) const {
    const Finished done = run(line);
    EXPECT_EQ(done.status, 2) << line;
    return done.err;
  }

  /// Writes rows whose `page`, 0 or 1, alone decides the labels. Of the unclicked rows it keeps that share.
  void write_pages(const std::string& name, Index count, double kept) const {
    Random random(1, name);
    std::string text = "page,noise,click,buy,share,seconds\n";
    for (Index row = 0; row < count; ++row) {
      const bool page = row % 2 == 1;
      const bool click = random.uniform() < (page ? 0.3 : 0.1);
      const bool buy = click && random.uniform() < 0.5;
      const bool share = random.uniform() < (click ? 0.6 : 0.1);
      if (click || random.uniform() < kept)
        text += fmt::format("{:d},{},{:d},{:d},{:d},{}\n", page, random.below(2), click, buy, share, click ? 50 : 10);
    }
    folder_.write(name, text);
    folder_.write("config.json", R"({"version": 1, "data": {"train": "train.csv", "valid": "valid.csv"},
        "tables": {"page": {"dim": 2, "init_std": 1}, "noise": {"dim": 2}},
        "features": [{"column": "page", "table": "page"}, {"column": "noise", "table": "noise"}],
        "tasks": [{"name": "click"}, {"name": "buy", "given": "click"}, {"name": "share"},
                  {"name": "seconds", "loss": "squared"}],
        "model": {"type": "dnn", "head": []}, "optimizer": {"lr": 0.03, "schedule": {"type": "cosine"}},
        "train": {"epochs": 1, "batch_size": 64}})");
  }

  Settings settings_ = tiny_tasks() + Settings{"data.valid=train.jsonl", "data.group=user", "optimizer.lr=0.02",
                                               "train.shuffle=true", "model.experts.widths=[6]"};
};

TEST_F(SeveralTasks, TheScoreIsTheBlendWhichAFlagChanges) {
  train();

  Columns own = score();
  Columns other = score("--blend click=0 --blend like=0,watch=2");

  EXPECT_THAT(succeed("din_score --model run --input train.jsonl --output - | head -1").out,
              "score,score_click,score_like,score_buy,score_watch,score_length,score_order\n");
  ASSERT_EQ(own["score"].size(), 98U);
  for (std::size_t row = 0; row < 98; ++row) {
    EXPECT_NEAR(own["score"][row],
                own["score_click"][row] + 4 * own["score_like"][row] + 0.01 * own["score_watch"][row], 1e-6);
    EXPECT_NEAR(other["score"][row], 2 * own["score_watch"][row], 1e-5);
    EXPECT_LT(own["score_buy"][row], own["score_click"][row]);
  }
  const std::string line = "din_score --model run --input train.jsonl --output - --blend ";
  EXPECT_THAT(refused(line + "lkie=1"), says({"lkie", "like"}));
  EXPECT_THAT(refused(line + "like"), says({"NAME=WEIGHT"}));
}

TEST_F(SeveralTasks, FiguresLeaveOutNullLabelsAndAgreeWithDinScore) {
  train();

  Columns scores = score("--metrics scored.json");

  const nlohmann::json valid = metrics("run").at("valid");
  const auto labels = nlohmann::json::parse(succeed("jq -s 'map(.watch)' train.jsonl").out);
  double errors = 0;
  for (std::size_t row = 0; row < labels.size(); ++row)
    errors += labels[row].is_null() ? 0 : std::abs(scores["score_watch"][row] - labels[row].get<double>());
  EXPECT_NEAR(valid.at("tasks").at("watch").at("mae"), errors / 84, 1e-5);
  EXPECT_EQ(valid.at("auc"), valid.at("tasks").at("click").at("auc"));
  EXPECT_EQ(nlohmann::json::parse(read_file(folder_ / "scored.json")).at("tasks"), valid.at("tasks"));
  double total = 0;
  for (const nlohmann::json& task : metrics("run").at("config").at("tasks").get<std::vector<nlohmann::json>>())
    total += task.at("weight").get<double>() *
             valid.at("tasks").at(task.at("name").get<std::string>()).at("loss").get<double>();
  EXPECT_NEAR(valid.at("loss"), total, 1e-12);
}

TEST_F(SeveralTasks, TheBestModelIsThatOfTheMonitoredFigure) {
  succeed("tail -n 48 train.jsonl >valid.jsonl && sed -i 51,98d train.jsonl");
  std::set<int> best_steps;
  for (const auto& [monitor, figure] :
       {std::pair("loss", "/loss"), {"watch.mae", "/tasks/watch/mae"}, {"like.logloss", "/tasks/like/logloss"}}) {
    train({"data.valid=valid.jsonl", "train.epochs=12", "train.patience=99", fmt::format("train.monitor={}", monitor)});

    const nlohmann::json all = metrics("run");
    const nlohmann::json::json_pointer path(figure);
    for (const nlohmann::json& validation : all.at("validations"))
      EXPECT_LE(all.at("valid").at(path), validation.at("valid").at(path));
    best_steps.insert(all.at("best_step").get<int>());
  }
  EXPECT_GT(best_steps.size(), 1U);
}

TEST_F(SeveralTasks, RunsRepeatOnAnyNumberOfThreads) {
  const Settings more{"model.cross.layers=1", "histories.0.positions=true", "model.dropout=0.1", "train.epochs=2"};
  train(more);

  succeed("din_train --device cpu --threads 3" + flags(settings_ + more, "again"));

  EXPECT_TRUE(weights("again") == weights("run"));
}

TEST_F(SeveralTasks, DownSamplingLeavesEveryTaskCalibrated) {
  write_pages("train.csv", 80'000, 0.2);
  write_pages("valid.csv", 400, 1);
  folder_.write("train.jsonl", "{\"page\": 0, \"noise\": 0}\n{\"page\": 1, \"noise\": 0}\n");
  succeed(din_train() + flags({"data.negative_rate=0.2"}));

  Columns scores = score();

  EXPECT_THAT(scores["score_click"], Pointwise(DoubleNear(0.015), {0.1, 0.3}));
  EXPECT_THAT(scores["score_buy"], Pointwise(DoubleNear(0.01), {0.05, 0.15}));
  EXPECT_THAT(scores["score_share"], Pointwise(DoubleNear(0.015), {0.15, 0.25}));
  EXPECT_THAT(scores["score_seconds"], Pointwise(DoubleNear(0.6), {14.0, 22.0}));
}

TEST_F(SeveralTasks, TheReportSaysWhichInputMattersAndHowEachPageDoes) {
  write_pages("train.csv", 8000, 1);
  write_pages("valid.csv", 6000, 1);

  succeed(din_train() + flags({R"(report.by=["page"])"}));

  const nlohmann::json all = metrics("run");
  std::map<std::string, double> drops;
  for (const nlohmann::json& input : all.at("importance").at("inputs"))
    drops[input.at("column")] = input.at("tasks").at("click").at("auc_drop");
  EXPECT_GT(drops.at("page"), 0.1);
  EXPECT_NEAR(drops.at("noise"), 0, 0.02);
  succeed("grep -v ^0 valid.csv >page.csv && din_score --model run --input page.csv --output - --metrics page.json");
  const nlohmann::json& second = all.at("by").at("page").at(1);
  EXPECT_EQ(second.at("value"), "1");
  EXPECT_EQ(second.at("rows"), 3000);
  EXPECT_EQ(second.at("tasks"), nlohmann::json::parse(read_file(folder_ / "page.json")).at("tasks"));
  EXPECT_THAT(refused(din_train() + flags({R"(report.by=["pages"])"}, "other")), says({"valid.csv:1", "pages"}));
}

TEST_F(SeveralTasks, AComparisonJudgesEachTask) {
  write_pages("train.csv", 8000, 1);
  write_pages("valid.csv", 6000, 1);
  succeed(din_train() + flags({}) + "&&" + din_train() + flags({"tasks.3.weight=0"}, "blind"));
  const std::string line = "din_compare run blind --input valid.csv ";

  const Finished by_seconds = run(line + "--json --task seconds --metric rmse");

  EXPECT_EQ(by_seconds.status, 3) << by_seconds.err;
  const nlohmann::json verdict = nlohmann::json::parse(by_seconds.out);
  EXPECT_EQ(verdict.at("decided_by"), "seconds.rmse");
  EXPECT_NEAR(verdict.at("tasks").at("seconds").at("rmse").at("first"),
              metrics("run").at("valid").at("tasks").at("seconds").at("rmse"), 1e-6);
  EXPECT_EQ(run(line + "--strict").status, 3);
  EXPECT_THAT(refused(line + "--task second"), says({"--task", "seconds"}));
}

TEST_F(SeveralTasks, CandidatesAreRankedByTheBlend) {
  const std::string fixture = source_folder() / "tests/fixtures/model-v1-tasks";
  folder_.write("items.csv", "item,category\ni0,c0\ni1,c1\ni2,c2\ni3,c0\ni4,c1\n");
  const auto ranking = [&](const std::string& blend) {
    return csv_cells(succeed(fmt::format("head -2 '{0}/rows.csv' >user.csv && din_score --model '{0}' --input user.csv "
                                         "--candidates items.csv --top 5 --output - --blend click=0,like=0,{1}",
                                         fixture, blend))
                         .out);
  };

  const auto longest = ranking("watch=1");
  const auto shortest = ranking("watch=-1");

  EXPECT_THAT(longest.at(0),
              testing::ElementsAre("row", "rank", "item", "score", "score_click", "score_like", "score_watch"));
  for (std::size_t rank = 1; rank <= 5; ++rank) {
    EXPECT_EQ(longest.at(rank).at(3), longest[rank].at(6));
    EXPECT_EQ(longest[rank].at(2), shortest.at(6 - rank).at(2));
  }
  EXPECT_GT(std::stod(longest[1][3]), std::stod(longest[5][3]));
}

TEST_F(SeveralTasks, AWarmStartThatAddsFeaturesAndTasksKeepsTheOldScoresAndLearns) {
  const Settings features{R"(features=[{"column": "price"}, {"column": "user", "table": "user"}])"};
  const Settings added{"train.warm_start=old", "tables.tag={}",
                       R"(features=[{"column": "genres", "table": "tag", "pool": "sum"}, {"column": "price"},
                                    {"column": "request", "transform": "bucket", "buckets": 3}, {"column": "user", "table": "user"}])"};
  for (const Settings& blocks : std::vector<Settings>{
           {"model.experts=null"}, {"model.experts.own=1", "model.cross.layers=2"}, {"model.cross.rank=2"}}) {
    for (const std::string tasks : {"null", R"([{"name": "like"}, {"name": "click", "label": "label"}])"}) {
      SCOPED_TRACE(blocks.back() + " " + tasks);
      train(blocks + features + Settings{"tasks=" + tasks}, "old");
      Columns before = score("", "old");

      train(blocks + added + Settings{"train.steps=0"});

      EXPECT_THAT(score()["score_click"],
                  Pointwise(DoubleNear(1e-6), before[tasks == "null" ? "score" : "score_click"]));
    }
  }
  const double untrained = metrics("run").at("valid").at("loss");
  train(added + Settings{"model.cross.rank=2", "train.epochs=3"});
  EXPECT_LT(metrics("run").at("valid").at("loss"), untrained);
  EXPECT_THAT(refused(din_train() + flags(settings_ + added +
                                              Settings{"model.cross.rank=2", "tasks.1.name=love", "tasks.1.label=like"},
                                          "other")),
              says({"tasks", "love", "warm start"}));
}

TEST_F(SeveralTasks, MistakesAreNamed) {
  const std::vector<std::pair<Settings, std::vector<std::string>>> cases{
      {{"tasks=[]"}, {"tasks", "from 1 to 64"}},
      {{"tasks.1.name=click"}, {"tasks[1].name", "earlier task"}},
      {{"tasks.2.given=clik"}, {"tasks[2].given", "click"}},
      {{"tasks.0.given=buy"}, {"given", "leads back"}},
      {{"tasks.2.given=watch"}, {"tasks[2].given", "logistic"}},
      {{"tasks.0.transform=log"}, {"tasks[0].transform", "squared"}},
      {{"data.request=null"}, {"tasks[5].loss", "data.request"}},
      {{"train.batch_size=3"}, {"request", "train.batch_size"}},
      {{"train.monitor=watch.auc"}, {"train.monitor", "watch.mae"}},
      {{"tasks.1.label=watch"}, {"train.jsonl:2", "watch"}},
      {{"tasks.3.label=price"}, {"train.jsonl:", "price", "log"}},
      {{"tasks.1.label=likes"}, {"likes", "like"}},
      {{"tasks=null", "data.label=like"}, {"train.jsonl:1", "like"}},
      {{R"(model.experts={"shared": 0})"}, {"model.experts.shared", "no expert"}}};
  for (const auto& [mistake, words] : cases)
    EXPECT_THAT(refused(din_train() + flags(settings_ + mistake)), says(words));
  EXPECT_THAT(succeed(din_train() + flags(settings_ + Settings{"tasks.1.given=click"}) + "--dry-run").err,
              says({"have like 1 and label 0", "given"}));
}

}  // namespace
}  // namespace din::test

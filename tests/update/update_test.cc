// din_update's folder, its flags and its gate.
#include <fmt/format.h>

#include "io/drafts.h"
#include "support/days.h"
#include "train/update_order.h"

namespace din::test {
namespace {

class Updates : public OnDailyLog {
 protected:
  Updates() { rows_a_day_ = 300; }

  static constexpr const char* kQuick = "--set train.epochs=1";
};

TEST_F(Updates, TheFirstCallTrainsAndALaterOneLearnsWhatIsNew) {
  begin_log(5, "--label click --valid-from 2024-03-02 --test-from 2024-03-03 --as-of 2024-03-04");
  EXPECT_THAT(update(4).at("reason"), says({"first model"}));
  const double expected = auc("shop/current", 4, 5);

  const nlohmann::json line = update(5);

  EXPECT_EQ(line.at("decision"), "promoted");
  EXPECT_EQ(line.at("as_of"), "2024-03-06T00:00:00Z");
  EXPECT_EQ(line.at("new_rows"), 300);
  EXPECT_DOUBLE_EQ(line.at("served").at("tasks").at("click").at("auc"), expected);
  EXPECT_GT(line.at("baseline").at("tasks").at("click").at("auc"), 0.5);
  EXPECT_GT(line.at("drift").at("counters(item)"), 1) << "an item's age grows";
  EXPECT_NE(weights("shop/models/000001"), weights("shop/current"));
  EXPECT_EQ(update(5).at("decision"), "unchanged");
  EXPECT_EQ(update(3).at("decision"), "unchanged");
  EXPECT_EQ(history().size(), 4U);
  EXPECT_THAT(read_file(folder_ / "shop/report.html"), says({"<title>din updates</title>", "2024-03-06T00:00:00Z"}));
}

TEST_F(Updates, ARunOfTrainingCanBeTheFirstModel) {
  begin_log(5, "--label click --as-of 2024-03-05");
  succeed(fmt::format("din_train --config log.json --output run --set train.learn_held_out=true {}", kQuick));
  const std::string start = fmt::format("--start-from run {} ", kQuick);

  const Finished other = run(update_line(5, start + "--set model.head=[48,16]"));
  EXPECT_EQ(other.status, 2);
  EXPECT_THAT(other.err, says({"run: it was trained with another config", "model.head", "leave --start-from out"}));
  succeed("cp -r run old && sed -i /learned_until/d old/metrics.json");
  const Finished old = run(update_line(5, fmt::format("--start-from old {}", kQuick)));
  EXPECT_EQ(old.status, 2);
  EXPECT_THAT(old.err, says({"old/metrics.json", "up to when"}));

  EXPECT_EQ(update(5, start).at("new_rows"), 300);
  EXPECT_EQ(weights("shop/models/000001"), weights("run"));
  EXPECT_NE(weights("shop/current"), weights("run"));
}

TEST_F(Updates, RowsThatArriveBeforeAnEarlierAsOfAreStillNew) {
  begin_log(3);
  update(9, kQuick);
  write_day(3, invent_day(3));

  EXPECT_EQ(update(9, kQuick).at("new_rows"), 300);
}

TEST_F(Updates, RollbackGoesBackAndOldModelsArePruned) {
  begin_log(7);
  for (const double day : {3, 4, 5, 6}) update(day, fmt::format("{} --keep 3", kQuick));
  EXPECT_EQ(run("ls -A shop shop/models").out,
            "shop:\ncurrent\nhistory.jsonl\nmodels\nreport.html\n\nshop/models:\n000002\n000003\n000004\n");

  EXPECT_THAT(succeed("din_update --output shop --rollback").out, says({"rolled back to models/000003"}));
  EXPECT_EQ(history().back().at("decision"), "rolled_back");
  EXPECT_THAT(update(6, kQuick).at("reason"), says({"rolled back"}));
  const nlohmann::json line = update(7, kQuick);
  EXPECT_EQ(line.at("model"), "models/000005");
  EXPECT_EQ(line.at("new_rows"), 600);
  succeed("din_update --output shop --rollback && din_update --output shop --rollback");
  EXPECT_EQ(history().back().at("model"), "models/000002");
  const Finished refused = run("din_update --output shop --rollback");
  EXPECT_EQ(refused.status, 2);
  EXPECT_THAT(refused.err, says({"no model before models/000002", "--keep"}));
}

TEST_F(Updates, AChangedConfigStartsFromScratchAndAMovedLogDoesNot) {
  begin_log(6);
  update(4);
  succeed("cp -r log moved");

  EXPECT_THAT(update(5, "--set data.events=moved").at("reason"), says({"300 new rows"}));
  succeed("rm -r moved");
  const nlohmann::json line = update(6, "--set model.head=[48,16]");
  EXPECT_THAT(line.at("reason"), says({"from scratch", "the config has changed", "model.head"}));
  EXPECT_EQ(line.at("compared_rows"), 300);
  EXPECT_THAT(update(6, "--set model.head=[48,16] --from-scratch").at("reason"), says({"--from-scratch"}));
}

TEST_F(Updates, AWorseOrADivergedModelIsTurnedDownUnlessItIsForced) {
  rows_a_day_ = 1500;
  begin_log(7);
  update(5);

  const nlohmann::json line = update(7, "--set optimizer.lr=1e-9");
  EXPECT_EQ(line.at("decision"), "kept");
  EXPECT_THAT(line.at("reason"), says({"turned down", "worse by click."}));
  EXPECT_THAT(update(7, "--set optimizer.lr=1e25").at("reason"), says({"turned down", "not finite"}));
  EXPECT_EQ(update(7, "--set optimizer.lr=1e-9 --force").at("decision"), "promoted");
}

TEST_F(Updates, ASecondCallAndOthersFilesAreRefused) {
  begin_log(2);
  const auto refusal_of = [&](const std::string& line) {
    const Finished done = run(line);
    EXPECT_EQ(done.status, 2) << line;
    return done.err;
  };
  {
    const FolderLock first_call(folder_ / "shop");
    EXPECT_THAT(refusal_of(update_line(2)), says({"another run is using the folder"}));
  }
  for (const std::string name : {"current", "history.jsonl", "report.html"}) {
    succeed(fmt::format("rm -rf shop && mkdir shop && echo mine >shop/{}", name));
    EXPECT_THAT(refusal_of(update_line(2)), says({name, "will not delete"}));
    EXPECT_EQ(read_file(folder_ / ("shop/" + name)), "mine\n");
  }
  EXPECT_THAT(refusal_of("din_update --config config.json --output rows"), says({"data.events", "warm_start"}));
  EXPECT_THAT(refusal_of("din_update --output other"), says({"--config is required"}));
  EXPECT_THAT(refusal_of("din_update --output other --rollback --from-scratch"), says({"does not go with"}));
}

TEST_F(Updates, ACallThatWasKilledAfterItsPromotionIsFinishedByTheNext) {
  begin_log(4);
  update(3, kQuick);
  const nlohmann::json promoted = update(4, kQuick);
  succeed("truncate -s -20 shop/history.jsonl && rm shop/report.html");

  EXPECT_EQ(update(4, kQuick).at("decision"), "unchanged");

  ASSERT_EQ(history().size(), 3U);
  EXPECT_EQ(history()[1], promoted);
  succeed("ln -sfn models/000001 shop/current && din_update --output shop --rollback");
  EXPECT_EQ(history().back().at("decision"), "rolled_back");
  EXPECT_EQ(history().back().at("model"), "models/000001") << "the rollback that was cut short counts";
}

TEST_F(Updates, ARecommenderIsComparedByNdcgOnItsSecondNight) {
  has_only_clicks_ = true;
  for (const std::string flags : {"", "--no-ranker", "--encoder=sequence"}) {
    begin_log(4, flags);
    update(3, kQuick, "shop" + flags);

    const nlohmann::json line = update(4, kQuick, "shop" + flags);

    EXPECT_EQ(line.at("decision"), "promoted");
    EXPECT_TRUE(line.at("differences").contains("ndcg@10"));
    for (const char* model : {"served", "candidate", "baseline"})
      EXPECT_GT(line.at(model).at("ranking").at("ndcg@10"), 0);
  }
}

TEST_F(Updates, TasksAndAShortlistAreBothCompared) {
  begin_log(4, "--label click --shortlist --negative-rate 0.5");
  update(3, kQuick);

  const nlohmann::json line = update(4, kQuick);

  EXPECT_EQ(line.at("new_rows"), 300) << "no new row is thinned out before it is scored";
  for (const char* figure : {"click.auc", "click.logloss", "ndcg@10"})
    EXPECT_TRUE(line.at("differences").contains(figure)) << figure;
}

TEST_F(Updates, ASlowOutcomeIsLearnedWhenItsWindowHasClosed) {
  std::filesystem::create_directory(folder_ / "log");
  std::string text = "user,item,time,click,buy,buy_time\n";
  for (Index day = 0; day < 7; ++day) {
    for (const auto& [user, item, time, click] : invent_day(day))
      text += fmt::format("{},{},{},{},{},{}\n", user, item, time, click, click,
                          click == 1 ? std::to_string(time + 100'000) : "");
  }
  folder_.write("log/all.csv", text);
  succeed(
      "din_init --events log --label click --label buy --window buy=2d --max-length 5 --as-of 2024-03-07 --output "
      "log.json");
  update(6, kQuick);

  const nlohmann::json line = update(7, kQuick);

  EXPECT_NEAR(line.at("new_rows"), 600, 2) << "the new day, and the one whose purchases have settled";
  EXPECT_GT(line.at("served").at("tasks").at("buy").at("auc"), 0.5);
}

TEST_F(Updates, SeveralRanksAndAnEmulatedGpuGiveTheFiguresOfOneProcess) {
  rows_a_day_ = 100;
  begin_log(4);
  const std::string flags = fmt::format("{} --set train.precision=fp32 --set model.head=[8]", kQuick);
  update(3, flags);
  succeed("cp -a shop start");
  const double expected = update(4, flags).at("candidate").at("tasks").at("click").at("logloss");

  for (const std::string how : {"Mpi", "Emulated"}) {
    program_ = launch("din_update", how, 2);
    if (program_.empty()) continue;
    succeed("cp -a start " + how);
    EXPECT_NEAR(update(4, flags, how).at("candidate").at("tasks").at("click").at("logloss"), expected, 0.002) << how;
    EXPECT_EQ(update(4, flags + " --set optimizer.lr=0.005 --force", how).at("decision"), "promoted") << how;
  }
}

TEST_F(Updates, EveryStoredFolderStillUpdates) {
  succeed(fmt::format("cp -a '{}'/. .", (source_folder() / "tests/fixtures/update-v1").string()));

  const nlohmann::json line = update(9);

  EXPECT_THAT(line.at("reason"), says({"has learned", "new rows"}));
  EXPECT_EQ(line.at("model"), "models/000002");
}

TEST_F(Updates, TrainingCanLearnTheHeldOutRowsAfterItHasChosenItsEpoch) {
  begin_log(4);
  write_day(4, invent_day(4, false, 100));
  const std::string train =
      din_train() +
      " --config log.json --set train.epochs=2 --set data.valid_from=2024-03-04 --set data.test_from=2024-03-05";

  succeed(train + " --output chosen && " + train + " --set train.learn_held_out=true --output whole");

  EXPECT_EQ(metrics("whole").at("test"), metrics("chosen").at("test"));
  EXPECT_THAT(read_file(folder_ / "chosen/model/vocab/item.txt"), testing::Not(says({"i100"})));
  EXPECT_THAT(read_file(folder_ / "whole/model/vocab/item.txt"), says({"i100"}));
  EXPECT_LT(figures("whole", 4, 5).at("logloss"), figures("chosen", 4, 5).at("logloss"));
  EXPECT_THAT(succeed(train + " --set train.learn_held_out=true --output whole --resume").out, says({"is finished"}));
  EXPECT_THAT(run(din_train() + flags({"train.learn_held_out=true"})).err, says({"learn_held_out", "needs a log"}));
}

TEST(UpdateOrder, NoNewRowIsLearnedBeforeItsPartIsScoredAndGroupsStayWhole) {
  constexpr Index kRows = 1000;
  constexpr Index kFirstNew = 700;
  constexpr Index kBatch = 64;
  std::vector<std::uint32_t> groups;
  std::vector<std::int32_t> new_rows;
  std::vector<std::uint32_t> shuffled;
  for (Index row = 0; row < kRows; ++row) {
    groups.push_back(static_cast<std::uint32_t>(row / 4));
    new_rows.push_back(static_cast<std::int32_t>(std::max<Index>(row - kFirstNew, -1)));
    shuffled.push_back(static_cast<std::uint32_t>(row / 4 * 77 % (kRows / 4) * 4 + row % 4));
  }

  const UpdateOrder order = order_of_update(shuffled, groups, new_rows, {50, 101, 300}, kBatch);

  ASSERT_EQ(order.rows.size(), 960U) << "whole batches";
  Index learned = 0;
  for (Index at = 0; at < std::ssize(order.rows); ++at) {
    const std::uint32_t row = order.rows[at];
    EXPECT_EQ(row % 4, at % 4);
    if (new_rows[row] < 0) continue;
    ++learned;
    EXPECT_GE(at / kBatch,
              std::ranges::upper_bound(order.parts, new_rows[row], {}, &UpdateOrder::Part::end)->first_step);
  }
  EXPECT_EQ(learned, kRows - kFirstNew);
}

}  // namespace
}  // namespace din::test

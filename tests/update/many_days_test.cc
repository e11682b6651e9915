// What becomes of a model over weeks of updates, with good days and bad ones.
#include <fmt/format.h>

#include <chrono>
#include <set>

#include "core/random.h"
#include "support/days.h"

namespace din::test {
namespace {

class OverManyDays : public OnDailyLog {
 protected:
  /// Most users are seen once, so the items' embeddings hold what there is to know.
  void use_sparse_log() {
    rows_a_day_ = 2000;
    users_ = 20'000;
    items_ = 1200;
  }

  Index count_kept(const std::string& output = "shop") const {
    return std::ranges::count_if(history(output),
                                 [](const nlohmann::json& line) { return line.at("decision") == "kept"; });
  }

  /// Returns the day spoiled in each of three ways, with a word of the cause that is to be given.
  std::vector<std::pair<Day, std::string>> spoiled_days(Index day) const {
    const Day sound = invent_day(day);
    std::vector<std::pair<Day, std::string>> days{
        {sound, "shuffled"}, {sound, "all labels in click are 0"}, {sound, "spelt another way"}};
    const std::vector<std::uint32_t> order = permutation(rows_a_day_, Random(1, "spoiled"));
    for (Index row = 0; row < rows_a_day_; ++row) {
      days[0].first[row].click = sound[order[row]].click;
      days[1].first[row].click = 0;
      days[2].first[row].item = "ITEM-" + sound[row].item;
    }
    return days;
  }
};

TEST_F(OverManyDays, ThirtyUpdatesOnALogThatNeverChangesEndNoWorse) {
  use_sparse_log();
  begin_log(70);

  for (Index day = 30; day <= 60; ++day) update(static_cast<double>(day), "--keep 40");

  EXPECT_GE(auc("shop/current", 60, 70), auc("shop/models/000001", 60, 70));
  EXPECT_LE(count_kept(), 1);
}

TEST_F(OverManyDays, HourlyUpdatesEndWhereDailyOnesDo) {
  use_sparse_log();
  begin_log(42);
  update(30);
  succeed("cp -a shop hourly");

  for (const double day : {31, 32}) update(day);
  for (int hour = 1; hour <= 48; ++hour) update(30 + hour / 24.0, "", "hourly");

  EXPECT_NEAR(auc("hourly/current", 32, 42), auc("shop/current", 32, 42), 0.004);
  EXPECT_LE(count_kept("hourly"), 2);
}

TEST_F(OverManyDays, APlainWarmStartOnADaysRowsKeepsTheTables) {
  use_sparse_log();
  begin_log(44);
  const auto train = [&](Index day, const std::string& more) {
    const Index end = kFirstSecond + (day + 1) * kSecondsADay;
    succeed(fmt::format("{} --config log.json --set 'data.valid_from=\"{}\"' --set 'data.as_of=\"{}\"' --output {} {}",
                        din_train(), end - 14'400, end, day, more));
  };
  train(29, "");

  for (Index day = 30; day < 33; ++day)
    train(day, fmt::format("--set train.warm_start={} --set 'data.since=\"{}\"'", fmt::format("./{}", day - 1),
                           kFirstSecond + day * kSecondsADay));

  EXPECT_GT(auc("32", 34, 44), auc("29", 34, 44) - 0.005);
}

TEST_F(OverManyDays, ThreeUpdatesRecoverFromAChangeOfPattern) {
  use_sparse_log();
  begin_log(35);
  update(30);
  const double before = auc("shop/current", 30, 35);
  for (Index day = 30; day < 38; ++day) write_day(day, invent_day(day, true));

  EXPECT_EQ(update(31).at("decision"), "kept");
  EXPECT_THAT(update(32).at("reason"), says({"the log has changed", "real change"}));
  EXPECT_EQ(update(33).at("decision"), "promoted");

  EXPECT_GT(auc("shop/current", 33, 38), before - 0.03);
}

TEST_F(OverManyDays, ASpoiledDayIsKeptOutAndNeverLearned) {
  begin_log(9);
  update(6, "", "start");
  std::set<std::string> models;
  for (const auto& [lines, cause] : spoiled_days(6)) {
    SCOPED_TRACE(cause);
    write_day(6, lines);
    succeed("rm -rf shop && cp -a start shop");

    for (int call = 0; call < 2; ++call) {
      const nlohmann::json line = update(7);
      EXPECT_EQ(line.at("decision"), "kept");
      EXPECT_THAT(line.at("reason"), says({"look spoiled", cause}));
    }
    EXPECT_THAT(update(8).at("reason"), says({"600 new rows", "without a period"}));
    EXPECT_EQ(update(9).at("decision"), "promoted");
    models.insert(weights("shop/current"));
    EXPECT_EQ(update(9, "--from-scratch").at("decision"), "promoted");
    models.insert(weights("shop/current"));
  }
  EXPECT_EQ(models.size(), 2U) << "nothing of that day has left a trace";
}

TEST_F(OverManyDays, ASpoiledDayIsFoundWithinAWeekAndAMendedOneIsLearned) {
  begin_log(17);
  update(10);
  succeed("cp -a shop weekly");
  write_day(10, spoiled_days(10)[1].first);
  write_day(13, spoiled_days(13)[0].first);

  const nlohmann::json line = update(17, "", "weekly");
  EXPECT_EQ(line.at("decision"), "promoted");
  EXPECT_EQ(line.at("spoiled").size(), 2U);
  EXPECT_EQ(update(11).at("decision"), "kept");
  write_day(10, invent_day(10));
  EXPECT_THAT(update(11).at("reason"), testing::EndsWith("it has learned 600 new rows"));
}

TEST_F(OverManyDays, LastingNoiseIsNeverLearnedButALastingSpellingIs) {
  begin_log(6);
  update(6, "", "start");
  for (std::size_t kind = 0; kind < 3; ++kind) {
    succeed("rm -rf shop && cp -a start shop");
    std::string decisions;
    for (Index day = 6; day < 10; ++day) {
      write_day(day, spoiled_days(day)[kind].first);
      decisions += update(static_cast<double>(day + 1)).at("decision").get<std::string>()[0];
    }
    EXPECT_EQ(decisions, kind < 2 ? "kkkk" : "kppp");
  }
}

TEST_F(OverManyDays, SpoiledRowsShowAtShortIntervalsToo) {
  begin_log(8);
  write_day(6, spoiled_days(6)[1].first);
  update(6);

  std::string decisions;
  for (int hour = 1; hour <= 40; ++hour) decisions += update(6 + hour / 24.0).at("decision").get<std::string>()[0];

  EXPECT_THAT(decisions, testing::MatchesRegex("p{0,3}k{21,36}p+"));
}

TEST_F(OverManyDays, NewIdsGetRowsAndDeadOnesGiveTheirsUp) {
  begin_log(1);
  for (Index day = 0; day < 12; ++day) write_day(day, invent_day(day, false, 18 * day));
  succeed("din_init --events log --users users.csv --label click --max-length 5 --force --output log.json");

  for (Index day = 6; day <= 12; ++day) update(static_cast<double>(day));

  const std::string items = read_file(folder_ / "shop/current/model/vocab/item.txt");
  EXPECT_THAT(items, says({"i237\n", "i180\n"}));
  EXPECT_THAT(items, testing::Not(says({"i100\n"})));
  EXPECT_LT(std::ranges::count(items, '\n'), 100);
  EXPECT_EQ(count_kept(), 0);
}

TEST_F(OverManyDays, AfterThirtyKillsTheNextCallGivesTheSameBits) {
  begin_log(5);
  update(4, "", "start");
  succeed("cp -a start whole");
  const auto began = std::chrono::steady_clock::now();
  const nlohmann::json promoted = update(5, "--keep 1", "whole");
  const double seconds = std::chrono::duration<double>(std::chrono::steady_clock::now() - began).count();
  Random random(1, "kills");

  for (int kill = 0; kill < 30; ++kill) {
    succeed("rm -rf shop && cp -a start shop");
    // Without --foreground, timeout kills itself too, and so ends before the call has let go of its lock.
    run(fmt::format("timeout --foreground --signal KILL {:.4f} {}", 0.001 + 1.2 * seconds * random.uniform(),
                    update_line(5, "--keep 1")));
    ASSERT_THAT(weights("shop/current"), testing::AnyOf(weights("start/current"), weights("whole/current")));

    update(5, "--keep 1");

    EXPECT_EQ(run("diff -r -x history.jsonl -x report.html shop whole").out, "");
    EXPECT_EQ(history().at(1), promoted);
  }
}

TEST_F(OverManyDays, TuningWritesSettingsThatDoBetterOnTheValidationRows) {
  begin_log(3);
  succeed("mv log.json usual.json");
  const std::string init =
      "din_init --events log --users users.csv --max-length 5 --label click --force --output log.json --tune ";

  EXPECT_THAT(succeed(init + "5m").out, says({"trials in", " times "}));

  succeed(din_train() + " --config usual.json --output usual && " + din_train() + " --config log.json --output tuned");
  EXPECT_GT(metrics("tuned").at("valid").at("auc"), metrics("usual").at("valid").at("auc"));
  EXPECT_THAT(run(init + "soon").err, says({"--tune", "90s"}));
  EXPECT_EQ(run("ls -A | grep draft").out, "");
}

}  // namespace
}  // namespace din::test

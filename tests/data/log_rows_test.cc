// Rows from a log: what they hold, and what they must not know.
#include <fmt/format.h>

#include <cmath>
#include <sstream>

#include "core/random.h"
#include "support/log.h"

namespace din::test {
namespace {

class RowsFromALog : public OnALog {
 protected:
  /// Returns the rows that din_prepare writes for config.json.
  std::vector<nlohmann::json> written_rows() const {
    std::istringstream lines(
        succeed("din_prepare --config config.json --output rows --force >&2 && cat rows/*.jsonl").out);
    std::vector<nlohmann::json> rows;
    for (std::string line; std::getline(lines, line);) rows.push_back(nlohmann::json::parse(line));
    return rows;
  }
  static Index time_of(const nlohmann::json& row) { return std::stoll(row.at("time").get<std::string>()); }
};

TEST_F(RowsFromALog, CountersAndHistoriesAreThoseOfALoopOverTheKnownEvents) {
  constexpr Index kGap = 1200;
  init("--gap 20m");
  succeed(
      R"(jq '.features += [{"column": "@hour"}, {"column": "@weekday"}]' config.json >more.json && mv more.json config.json)");

  const std::vector<nlohmann::json> rows = written_rows();

  ASSERT_EQ(rows.size(), events_.size());
  for (const nlohmann::json& row : rows) {
    const Index now = time_of(row);
    std::array<double, 2> all{};  // The next two hold the events with a known like, and the likes.
    std::array<double, 2> of_item{};
    double decayed_count = 0;
    double pairs = 0;
    std::multiset<Index> ages;
    for (const Impression& event : events_) {
      if (event.time + kGap >= now) continue;
      const double left =
          row["item"] == fmt::format("i{}", event.item) ? std::exp2(static_cast<double>(event.time - now) / 3600) : 0;
      if (event.like) all = {all[0] + 1, all[1] + *event.like};
      if (event.like) of_item = {of_item[0] + left, of_item[1] + left * *event.like};
      decayed_count += left;
      if (row["user"] == event.user) ages.insert(now - event.time);
      if (row["user"] == event.user && row["tab"] == fmt::format("t{}", event.tab)) ++pairs;
    }
    const double usual = all[1] / std::max(all[0], 1.0);
    const double lift = std::log((of_item[1] + 2) / (of_item[0] * usual + 2)) -
                        std::log((of_item[0] - of_item[1] + 2) / (of_item[0] * (1 - usual) + 2));
    ASSERT_NEAR(row.at("counters(item).count.1h"), std::log1p(decayed_count), 1e-6);
    ASSERT_NEAR(row.at("counters(item).like.1h"), lift, 1e-6);
    ASSERT_NEAR(row.at("counters(user+tab).count.forever"), std::log1p(pairs), 1e-6);
    ASSERT_EQ(row.at("counters(user).since_last").is_null(), ages.empty());
    if (ages.empty()) continue;
    ASSERT_NEAR(row.at("counters(user).since_first"), std::log1p(*ages.rbegin()), 1e-5);
    std::vector<Index> newest(ages.rbegin(), ages.rend());
    newest.erase(newest.begin(), newest.end() - std::min<Index>(std::ssize(newest), 9));
    ASSERT_EQ(row.at("events.@age").get<std::vector<Index>>(), newest);
    ASSERT_EQ(row.at("@hour"), now / 3600 % 24);
    ASSERT_EQ(row.at("@weekday"), 4 + (now - kStart) / 86400) << "the log starts on a Friday";
  }
}

TEST_F(RowsFromALog, NoOutcomeAtOrAfterATimeMovesAScoreUpToThatTime) {
  init();
  train();
  for (std::uint64_t seed = 1; seed <= 4; ++seed) {
    Random random(seed, "changes");
    std::vector<Impression> events = invent_impressions(seed);
    const Index cut = events[random.below(std::ssize(events))].time;
    write_events(events);
    const auto before = csv_cells(score("--since 2024-03-01"));
    for (Impression& event : events) {
      if (event.time >= cut)
        event = {event.user, event.item, event.time, event.tab, 1 - event.click, random.below(2), random.below(99)};
    }
    write_events(events);

    const auto after = csv_cells(score("--since 2024-03-01"));

    ASSERT_EQ(after.size(), events.size() + 1);
    for (std::size_t at = 0; at < events.size(); ++at)
      EXPECT_EQ(after[at + 1] == before[at + 1], events[at].time <= cut) << seed << ", line " << at;
  }
}

TEST_F(RowsFromALog, ScoringTheLogOrItsWrittenRowsGivesTheRunsTestFigures) {
  for (const Settings& model :
       {Settings{},
        {"model.type=dien", "model.hidden=5", R"(histories.0.retrieve={"top": 4})", "histories.0.positions=true"}}) {
    init("--request @moment --gap 1h");
    train(model);
    const nlohmann::json wanted = metrics("run").at("test").flatten();

    score("--since 2024-03-02T15:00 --metrics of_log.json");
    succeed(
        "din_prepare --config config.json --output rows --force && "
        "din_score --device cpu --model run --input rows/test.jsonl --output - --metrics of_rows.json");

    for (const char* file : {"of_log.json", "of_rows.json"}) {
      const nlohmann::json got = nlohmann::json::parse(read_file(folder_ / file)).flatten();
      for (const auto& [figure, value] : wanted.items())
        EXPECT_TRUE(value.is_null() ? got.at(figure).is_null()
                                    : std::abs(got.at(figure).get<double>() - value.get<double>()) < 1e-9)
            << file << figure;
    }
  }
  succeed(din_train() + " --config rows/config.json --output again --set train.epochs=1");
}

TEST_F(RowsFromALog, PairsAreScoredAsOfTheirTimeOrAfterTheLog) {
  init();
  train();
  const std::string last = std::to_string(kStart + 143 * 1200);
  folder_.write("pairs.csv", "item,user,tab,note\ni3,u1,t0,=a\nnew,nobody,t9,b\n");
  succeed("cut -d, -f1-4 events.csv >timed.csv && sed -E '1s/$/,time/; 2,$s/$/," + last +
          ".000000001/' pairs.csv >late.csv");

  EXPECT_EQ(score("--pairs timed.csv"), score("--since 2024-03-01"));
  EXPECT_EQ(score("--pairs pairs.csv"), score("--pairs late.csv"));
  EXPECT_THAT(score("--pairs pairs.csv --keep note,author"), says({",note,author\n", ",'=a,a3\n", ",b,\n"}));
  EXPECT_THAT(score("--since 2024-03-01 --keep click,time | sed -n 2p"),
              says({fmt::format(",{},{}\n", events_[0].click, events_[0].time)}));
}

TEST_F(RowsFromALog, NeitherTheLinesOrderNorThreadsNorRanksChangeTheModel) {
  std::erase_if(events_, [seen = std::set<std::string>()](const Impression& event) mutable {
    return !seen.insert(fmt::format("{} {} {}", event.user, event.item, event.time)).second;
  });
  write_events(events_);
  init();
  train();
  std::reverse(events_.begin(), events_.end());
  write_events(events_);

  succeed("din_train --device cpu --threads 3" + flags({"train.epochs=1"}, "again"));

  EXPECT_TRUE(weights("again") == weights("run"));
  for (const std::string& ranks : {din_train("Mpi", 2), din_train("Emulated", 2)}) {
    if (ranks.empty()) continue;
    succeed(ranks + flags({"train.epochs=1", "data.cache=true", "report.importance_rows=0"}, "shared") + "--force");
    EXPECT_NEAR(metrics("shared").at("test").at("loss"), metrics("run").at("test").at("loss"), 1e-3);
  }
}

TEST_F(RowsFromALog, AHistoryMayHoldOneKindOfEvent) {
  succeed("din_init --events earlier.csv --action action --split time --output config.json --force");

  for (const nlohmann::json& row : written_rows()) {
    const nlohmann::json& all = row.at("events.action");
    ASSERT_EQ(row.at("events_buy.action"), std::vector<std::string>(std::count(all.begin(), all.end(), "buy"), "buy"));
  }
}

TEST_F(RowsFromALog, NegativesExistedByThenAndAreNoneOfTheUsersClicks) {
  for (Impression& event : events_) event.item += (event.time - kStart) / 2000;  // New items keep coming.
  write_events(events_);
  succeed("din_init --events events.csv --negatives 2 --drop click --drop like --output config.json --force");
  // With that key, a user's past items are negatives too.
  succeed("jq 'del(.data.repeat_clicks)' config.json >other.json && mv other.json config.json");

  Index negatives = 0;
  for (const nlohmann::json& row : written_rows()) {
    if (row.at("label") == 1) continue;
    bool existed = false;
    for (const Impression& event : events_) {
      if (row["item"] != fmt::format("i{}", event.item)) continue;
      existed |= event.time < time_of(row);
      ASSERT_FALSE(event.time <= time_of(row) && row["user"] == event.user);
    }
    ASSERT_TRUE(existed);
    ++negatives;
  }
  EXPECT_GT(negatives, 1100);
  train();
}

TEST_F(RowsFromALog, OnlyANewChangedOrDamagedPartIsParsedAgain) {
  succeed("mkdir log");
  write_events(events_, "log/a.csv");
  write_events(invent_impressions(2), "log/b.csv");
  succeed("din_init --events log --label click --output config.json --force");
  const auto parsed = [&](const std::string& run) {
    return succeed(din_train() + flags({"train.steps=3", "data.cache=store"}, run) +
                   "--force 2>&1 | sed -n 's|^parsing .*/||p'")
        .out;
  };
  EXPECT_EQ(parsed("first"), "a.csv\nb.csv\n");
  EXPECT_LT(std::stol(succeed("cat store/.din-events-* | wc -c").out), 3 * std::stol(succeed("cat log/* | wc -c").out));

  EXPECT_EQ(parsed("run"), "");
  EXPECT_TRUE(weights("run") == weights("first"));
  succeed("for file in store/.din-events-*; do printf x | dd of=$file bs=1 seek=99 conv=notrunc; done");
  EXPECT_EQ(parsed("run"), "a.csv\nb.csv\n");
  EXPECT_TRUE(weights("run") == weights("first"));
  write_events(invent_impressions(3), "log/c.csv");
  EXPECT_EQ(parsed("run"), "c.csv\n");
  write_events(invent_impressions(4), "log/a.csv");
  EXPECT_EQ(parsed("run"), "a.csv\n");
  train({"train.steps=3", "data.cache=false"}, "plain");
  EXPECT_TRUE(weights("run") == weights("plain"));
}

}  // namespace
}  // namespace din::test

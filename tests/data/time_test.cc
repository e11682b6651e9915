// Nothing before a time depends on what came after it, and each event counts once, for the right user.
#include <fmt/format.h>

#include <set>

#include "core/random.h"
#include "support/ranks.h"

namespace din::test {
namespace {

class InTime : public TrainingCommand {
 protected:
  static constexpr Index kFirstTime = 1'709'251'200;
  static constexpr const char* kScore = "din_score --device cpu --model run --output - ";

  void write_log(const std::string& name, const std::string& header, const std::vector<std::string>& lines) const {
    folder_.write(name, fmt::format("{}\n{}\n", header, fmt::join(lines, "\n")));
  }

  /// Each of 30 users has an event every half hour, on one of 50 items.
  static std::vector<std::string> clicks(Index first_time) {
    std::vector<std::string> lines;
    for (Index at = 0; at < 600; ++at)
      lines.push_back(fmt::format("u{},i{},{}", at % 30, (at % 30 + at / 30 * 7) % 50, first_time + 60 * at));
    return lines;
  }
};

class CutLog : public InTime, public testing::WithParamInterface<int> {
 protected:
  static constexpr Index kEvents = 900;
  static constexpr Index kSeconds = 300'000;

  /// Items and users keep arriving, prices change, and many events share their time.
  void invent_log() {
    for (Index at = 0; at < kEvents; ++at) {
      const Index item = random_.below(20 + at / 25);
      const Index time = kFirstTime + at / 3 * 3 * kSeconds / kEvents;
      events_.emplace_back(
          time, fmt::format("u{},i{},{},t{},{},{}.5,b{},{:d},{}", random_.below(15 + at / 60), item, time,
                            random_.below(3), random_.below(4) == 0 ? "buy" : "view", item % 9 + at / 100 * (item % 3),
                            (item + at / 400) % 4, random_.uniform() < (item % 2 == 0 ? 0.6 : 0.2), random_.below(90)));
    }
    std::vector<std::string> items;
    for (Index item = 0; item < 60; ++item) items.push_back(fmt::format("i{},g{}|g{}", item, item % 3, 3 + item % 4));
    write_log("items.csv", "item,genres", items);
  }

  void write_events_before(Index end, const std::string& name) const {
    std::vector<std::string> lines;
    for (const auto& [time, line] : events_) {
      if (time < end) lines.push_back(line);
    }
    write_log(name, "user,item,time,tab,action,price,brand,hit,watch", lines);
  }

  std::string perhaps(const std::string& flags) { return random_.below(2) == 0 ? flags + " " : ""; }

  Random random_{static_cast<std::uint64_t>(GetParam()), "cut logs"};
  std::vector<std::pair<Index, std::string>> events_;
};

TEST_P(CutLog, ChangesNoScoreAndNoValidationFigureBeforeTheCut) {
  invent_log();
  const std::string files = perhaps("--items items.csv");
  std::string recipe = std::array{"--label hit ", "--action action --no-ranker ", "--action action "}[GetParam() % 3];
  recipe += GetParam() % 3 == 0 ? perhaps("--value watch") : "--drop hit ";
  for (const char* flags : {"--item-field price", "--item-field brand", "--keep tab", "--gap 20m", "--max-length 4"})
    recipe += perhaps(flags);
  const Index test_from = kFirstTime + kSeconds * 8 / 10;
  SCOPED_TRACE(files + recipe);
  write_events_before(kFirstTime + kSeconds, "events.csv");
  succeed(fmt::format("din_init --events events.csv {}{}--valid-from {} --test-from {} --output log.json", files,
                      recipe, kFirstTime + kSeconds * 6 / 10, test_from));
  const std::string train = din_train() + " --config log.json --set train.epochs=1 --set report.importance_rows=0 ";

  succeed(train + "--output run");
  write_events_before(test_from, "cut.csv");
  succeed(train + "--output cut --set data.events=cut.csv --set data.test_from=null");

  EXPECT_TRUE(weights("cut") == weights("run"));
  for (const char* figure : {"logloss", "hr@10", "mrr"})
    EXPECT_EQ(metrics("cut")["valid"][figure], metrics("run")["valid"][figure]) << figure;
  for (int turn = 0; turn < 2; ++turn) {
    const Index cut = kFirstTime + kSeconds / 10 + random_.below(kSeconds * 8 / 10);
    write_events_before(cut, "cut.csv");
    std::vector<std::string> asked;
    for (int at = 0; at < 25; ++at)
      asked.push_back(fmt::format("u{},i{},{},t1", random_.below(30), random_.below(60), cut - random_.below(25'000)));
    write_log("asked.csv", "user,item,time,tab", asked);
    const auto scores = [&](const std::string& log, const std::string& rows) {
      return succeed(fmt::format("{}--events {} {}{}", kScore, log, files, rows)).out;
    };

    for (const char* rows : {"--pairs asked.csv", "--top 7 --for asked.csv", "--top 70 --exclude-seen --for asked.csv"})
      EXPECT_EQ(scores("events.csv", rows), scores("cut.csv", rows)) << rows;
    const std::string since = fmt::format("--since {}", kFirstTime);
    EXPECT_THAT(scores("events.csv", since), testing::StartsWith(scores("cut.csv", since)));
    EXPECT_EQ(scores("events.csv", fmt::format("--top 7 --as-of {}", cut)), scores("cut.csv", "--top 7"));
  }
}

INSTANTIATE_TEST_SUITE_P(Seeds, CutLog, testing::Range(0, 9));

/// The same for a log as a tracker writes it, with a catalogue whose items change.
class CutTrackerLog : public CutLog {
 protected:
  /// A flat line has the times of its outcomes, and is written as it stood at the cut.
  void write_files_before(Index cut, const std::string& prefix, bool is_flat) const {
    Random random(GetParam(), "tracker");
    std::vector<std::string> lines;
    for (Index at = 0; at < kEvents; ++at) {
      const Index item = random.below(50);
      const Index time = kFirstTime + at / 3 * 3 * kSeconds / kEvents;
      const std::string keys = fmt::format("u{},i{},t{},e{},r{}", at / 3 * 7 % 29, item, random.below(3), at, at / 3);
      const Index click = random.uniform() < (item % 2 == 0 ? 0.6 : 0.2) ? time + random.below(4) * 20 : kEndOfLog;
      const Index buy = click < kEndOfLog && random.below(2) == 0 ? click + random.below(kSeconds / 8) : kEndOfLog;
      const auto cells = [&](Index when) { return when < cut ? fmt::format("1,{}", when) : "0,"; };
      if (is_flat && time < cut) lines.push_back(fmt::format("{},{},{},{}", keys, time, cells(click), cells(buy)));
      for (const auto& [when, flags] : {std::pair(time, "0,0"), {click, "1,0"}, {buy, "0,1"}}) {
        if (!is_flat && when < cut) lines.push_back(fmt::format("{},{},{}", keys, when, flags));
      }
    }
    write_log(prefix + "events.csv",
              is_flat ? "user,item,tab,id,ranking,time,click,click_time,buy,buy_time"
                      : "user,item,tab,id,ranking,time,click,buy",
              lines);
    lines.clear();
    for (Index at = 0; at < 300; ++at) {
      const Index time = kFirstTime + (at < 40 ? -1 : at * kSeconds / 300);
      const std::string line = fmt::format("i{},{},g{},{}.5", at % 50, time, random.below(4), random.below(30));
      if (time < cut) lines.push_back(line);
    }
    write_log(prefix + "items.csv", "item,changed,genre,price", lines);
  }

  static constexpr Index kEndOfLog = 2 * kFirstTime;
};

TEST_P(CutTrackerLog, ChangesNoScoreBeforeTheCut) {
  const bool is_flat = GetParam() % 4 == 0;
  std::string recipe = std::array{"", "--event-id id ", "--request ranking ", ""}[GetParam() % 4];
  for (const char* flags : {"--shortlist", "--keep tab", "--gap 20m", "--max-length 4"}) recipe += perhaps(flags);
  SCOPED_TRACE(recipe);
  write_files_before(kEndOfLog, "", is_flat);
  const Finished init = succeed(
      "din_init --events events.csv --items items.csv --items-time changed --label click --label buy --output "
      "log.json " +
      recipe);
  EXPECT_THAT(init.out, says({is_flat ? "buy is known from buy_time" : "lines were joined", "buy may take"}));
  succeed(din_train() + " --config log.json --set train.epochs=1 --set report.importance_rows=0 --output run");

  for (int turn = 0; turn < 2; ++turn) {
    const Index cut = kFirstTime + kSeconds / 10 + random_.below(kSeconds * 8 / 10);
    write_files_before(cut, "cut_", is_flat);
    std::vector<std::string> asked;
    for (int at = 0; at < 25; ++at)
      asked.push_back(
          fmt::format("u{},i{},{},t1", random_.below(30), random_.below(50), cut - 1 - random_.below(25'000)));
    write_log("asked.csv", "user,item,time,tab", asked);
    const auto scores = [&](const std::string& prefix, const std::string& rows) {
      return succeed(fmt::format("{0}--events {1}events.csv --items {1}items.csv {2}", kScore, prefix, rows)).out;
    };

    for (const char* rows : {"--pairs asked.csv", "--top 7 --for asked.csv"})
      EXPECT_EQ(scores("", rows), scores("cut_", rows)) << rows;
    const std::string since = fmt::format("--since {}", kFirstTime);
    EXPECT_THAT(scores("", since), testing::StartsWith(scores("cut_", since)));
    EXPECT_EQ(scores("", fmt::format("--top 7 --as-of {}", cut)), scores("cut_", "--top 7"));
  }
}

INSTANTIATE_TEST_SUITE_P(Seeds, CutTrackerLog, testing::Range(0, 8));

TEST_F(InTime, ClicksWithDatesAreSplitByTimeAndOthersByUser) {
  for (const std::string command : {"din_init --output log.json", "din_prepare --output rows"}) {
    write_log("events.csv", "user,item,time", clicks(kFirstTime));
    EXPECT_THAT(succeed(command + " --events events.csv --force").out, says({"valid starts at 2024-03-01T08:00"}));
    EXPECT_THAT(succeed(command + " --events events.csv --force --split last").out, says({"each user's last"}));
    write_log("events.csv", "user,item,time", clicks(0));
    EXPECT_THAT(succeed(command + " --events events.csv --force").out, says({"each user's last"}));
  }
}

TEST_F(InTime, ARunThatNamesNoSplitResumesWithThatOfItsCheckpoint) {
  write_log("events.csv", "user,item,time", clicks(kFirstTime));
  succeed("din_init --events events.csv --no-ranker --output log.json");
  succeed("jq 'del(.data.split)' log.json >bare.json");
  const std::string train = din_train() + " --config bare.json --set train.epochs=2 --set tables.item.dim=4 ";
  succeed(train + "--set data.split=last --output whole");
  succeed("mkdir -p run/checkpoints; cp $(ls whole/checkpoints/step* | head -1) run/checkpoints");

  succeed(train + "--output run --resume");
  succeed(train + "--output fresh");

  EXPECT_TRUE(weights("run") == weights("whole"));
  EXPECT_THAT(succeed(train + "--output whole --resume").out, says({"is finished"}));
  EXPECT_EQ(metrics("run")["ranking"]["clicks"], 30);
  EXPECT_EQ(metrics("fresh")["ranking"]["clicks"], 60);
}

TEST_F(InTime, CopiesOfAnEventStayInOneSplit) {
  std::vector<std::string> lines = clicks(0);
  for (int copy = 0; copy < 2; ++copy) lines.push_back(lines[599]);
  write_log("events.csv", "user,item,time", lines);

  EXPECT_THAT(succeed("din_init --events events.csv --output log.json").out, says({"2 lines repeat another"}));
  succeed(
      "sed -i 's/\"shortlist\": {}, //' log.json; din_prepare --config log.json --output own --output-format jsonl");
  succeed("din_prepare --events events.csv --output plain");

  for (const std::string rows : {"own", "plain"}) {
    const std::string count = "jq -s 'map(select(.label | tonumber == 1)) | length' " + rows;
    EXPECT_EQ(succeed(count + "/valid.jsonl").out, "30\n") << rows;
    EXPECT_EQ(succeed(count + "/test.jsonl").out, "32\n") << rows;
  }
}

TEST_F(InTime, AnonymousVisitorsShareNoHistory) {
  std::vector<std::string> lines = clicks(kFirstTime);
  for (const char* user : {"NA", "\\N", "null", "(not set)", "00000000-0000-0000-0000-000000000000"})
    lines.push_back(fmt::format("{},i1,{}", user, kFirstTime));
  write_log("events.csv", "user,item,time", lines);
  EXPECT_THAT(succeed("din_init --events events.csv --no-ranker --output log.json").out,
              says({"5 events without a user were dropped"}));
  succeed(din_train() + " --config log.json --output run --set train.steps=1");
  const auto list_of = [&](const std::string& user) {
    folder_.write("for.csv", "user\n" + user + "\n");
    return succeed(std::string(kScore) + "--events events.csv --top 3 --for for.csv | cut -d, -f2-").out;
  };

  EXPECT_EQ(list_of("NA"), list_of("nobody"));
}

TEST_F(InTime, AnIdWithMuchOfTheLogIsNamedWithItsShare) {
  std::vector<std::string> lines = clicks(kFirstTime);
  for (Index at = 0; at < 900; ++at) lines.push_back(fmt::format("a99f214a,i{},{}", at % 50, kFirstTime + 40 * at));
  write_log("events.csv", "user,item,time", lines);
  const std::string init = "din_init --events events.csv --output log.json --force";

  EXPECT_THAT(succeed(init).err, says({"\"a99f214a\" has 60% of the events", "--null \"a99f214a\""}));
  EXPECT_THAT(succeed(init + " --null a99f214a").err, testing::Not(says({"warning"})));
}

TEST_F(InTime, AClickThatItsSlateDoesNotListIsKept) {
  std::vector<std::string> lines;
  for (Index at = 0; at < 100; ++at)
    lines.push_back(fmt::format("u{},{},a|b|c,{}", at % 9, kFirstTime + at, at < 99 ? "b" : "z|a|z"));
  write_log("events.csv", "user,time,item,clicked", lines);
  succeed("din_init --events events.csv --clicked clicked --output log.json");

  succeed("din_prepare --config log.json --output rows --output-format jsonl");

  EXPECT_EQ(succeed("tail -4 rows/test.jsonl | jq -r '\"\\(.item)\\(.click)\"' | sort | xargs").out, "a1 b0 c0 z1\n");
}

TEST_F(InTime, PairsWithoutAnItemFieldGetItsLastKnownValue) {
  std::vector<std::string> lines;
  for (Index at = 0; at < 600; ++at)
    lines.push_back(
        fmt::format("u{},i{},{},{}.5,b{},{:d}", at % 13, at % 10, kFirstTime + at, at / 100, at / 200, at % 3 == 0));
  write_log("events.csv", "user,item,time,price,brand,click", lines);
  succeed("din_init --events events.csv --label click --item-field price --item-field brand --output log.json");
  succeed(din_train() + " --config log.json --output run --set train.epochs=1");
  write_log("bare.csv", "user,item,time", {fmt::format("u1,i1,{}", kFirstTime + 250), "u1,i1,", "u1,new,"});
  write_log("full.csv", "user,item,time,price,brand",
            {fmt::format("u1,i1,{},2.5,b1", kFirstTime + 250), "u1,i1,,5.5,b2", "u1,new,,,"});

  EXPECT_EQ(succeed(std::string(kScore) + "--events events.csv --pairs bare.csv").out,
            succeed(std::string(kScore) + "--events events.csv --pairs full.csv").out);
}

TEST_F(InTime, AnEventInTheLogAndInItsJournalCountsOnce) {
  std::vector<std::string> lines;
  for (Index at = 0; at < 300; ++at)
    lines.push_back(fmt::format("u{},i{},{},{:d}", at % 7, at % 10, kFirstTime + at, at % 3 == 0));
  std::filesystem::create_directory(folder_ / "log");
  write_log("log/export.csv", "user,item,time,click", lines);
  // The journal has the first event twice, once without its label, and the second with another label.
  const auto posted = [](Index at, const char* click) {
    return fmt::format("{{\"user\": \"u{0}\", \"item\": \"i{0}\", \"time\": {1}, \"click\": {2}}}\n", at,
                       kFirstTime + at, click);
  };
  folder_.write("log/journal-00000001.jsonl", posted(0, "null") + posted(0, "1") + posted(1, "1") + posted(2, "0"));
  succeed("din_init --events log --label click --output log.json");

  for (const std::string cache : {"false", "true", "true"}) {
    EXPECT_THAT(
        succeed(din_train() + " --config log.json --output run --force --set train.steps=1 --set data.cache=" + cache)
            .err,
        says({"read 302 events", "2 events of the journal are in the log too"}));
  }
}

}  // namespace
}  // namespace din::test

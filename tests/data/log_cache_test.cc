// A log that is parsed, sorted and counted on several threads, in several walks or through the cache gives the same
// rows.
#include <fmt/format.h>

#include <cmath>
#include <cstring>
#include <set>

#include "config/config.h"
#include "core/random.h"
#include "core/raw_bytes.h"
#include "data/events/counters.h"
#include "data/events/rows.h"
#include "data/events/training_rows.h"
#include "io/checksum.h"
#include "support/log.h"

namespace din::test {
namespace {

/// It fills several blocks of the parser, buckets of the sort, and steps of the counters.
class OnALongLog : public OnALog {
 protected:
  static constexpr Index kEvents = 50'000;

  /// Pairs of a user and an item are rare, and about five events share each time.
  OnALongLog() {
    events_ = invent_impressions(5, kEvents);
    Random random(1, "long log");
    for (Impression& event : events_) {
      event.user = fmt::format("u{}", random.below(3000));
      if (random.below(2) == 0) event.item = random.below(500);
      event.time = kStart + 17 * random.below(10'000);
    }
    write_events(events_);
    succeed(fmt::format("din_init {} --label click --label like --value watch --keep tab --output config.json --force",
                        kFiles));
  }

  Config config_with(const Settings& settings = {}) const {
    return load_config({.file = folder_ / "config.json", .sets = settings});
  }

  struct Rows {
    std::string checksum;  // of all rows, histories and vocabularies
    Index reused = 0;      // the rows whose counters came from the cache
    std::string log;
  };

  Rows rows_with(const Settings& settings, int threads = 1) const {
    const Config config = config_with(settings);
    ThreadPool pool(threads);
    testing::internal::CaptureStderr();
    HeldOutLog held_out;
    const Splits splits = splits_of_log(*config.log, config.schema, config.tables.size(), pool, held_out);
    Rows rows{.log = testing::internal::GetCapturedStderr()};
    Checksum sum;
    for (const std::optional<Splits::Part>& part : splits.parts) {
      if (!part) continue;
      for_arrays([&](const auto& array) { sum.add(raw_bytes(array)); }, part->rows);
      for (const Dataset::List& list : part->rows.lists) sum.add(raw_bytes(list.firsts));
      for (const std::vector<Index>& counts : part->counts) sum.add(raw_bytes(counts));
    }
    for (const Vocabulary& dictionary : splits.dictionaries) sum.add(dictionary.to_text());
    rows.checksum = sum.digits();
    if (const std::size_t at = rows.log.find("counters: "); at != rows.log.npos)
      rows.reused = std::stoll(rows.log.substr(at + std::strlen("counters: ")));
    return rows;
  }

  /// Checks the rows that come through the cache against those made without it, and returns the first.
  Rows cached_rows(const Settings& settings = {}) const {
    Rows rows = rows_with(settings + Settings{"data.cache=true"}, 2);
    EXPECT_EQ(rows.checksum, rows_with(settings + Settings{"data.cache=false"}).checksum);
    return rows;
  }

  /// Returns how many rows a cache can serve after a change to the events at that time: whole blocks of earlier ones.
  testing::Matcher<Index> are_those_until(Time seconds) const {
    const Index earlier =
        std::ranges::count_if(events_, [&](const Impression& event) { return event.time <= seconds; });
    return testing::AllOf(testing::Le(earlier), testing::Gt(earlier - 4096 - 20));
  }

  std::string counter_files() const { return succeed("ls .din-counters-* | wc -l").out; }
};

TEST_F(OnALongLog, RowsAreTheSameOnOneAndFiveThreads) {
  for (const Settings& settings : {Settings{}, {"data.split=last", "data.gap=1h"}})
    EXPECT_EQ(rows_with(settings, 1).checksum, rows_with(settings, 5).checksum);
  succeed("din_init --events events.csv --drop click --drop like --output config.json --force");
  EXPECT_EQ(rows_with({}, 1).checksum, rows_with({}, 5).checksum) << "with drawn negatives";
}

TEST_F(OnALongLog, EventsStandInOrderOfTimeWithoutTheirRepeats) {
  const std::vector<Impression> again(events_.begin(), events_.begin() + 700);
  std::set<std::string> distinct;
  for (const auto& [user, item, time, tab, click, like, watch] : events_)
    distinct.insert(fmt::format("{} {} {} {} {} {} {}", user, item, time, tab, click, like.value_or(-1), watch));
  events_.insert(events_.end(), again.begin(), again.end());
  write_events(events_);
  ThreadPool pool(3);

  const EventStore store(*config_with({"data.drop_repeats=true"}).log, pool);

  const EventTable& log = store.log(kMainLog);
  ASSERT_EQ(log.size(), std::ssize(distinct));
  std::set<Index> lines;
  for (Index event = 0; event < log.size(); ++event) {
    const Impression& line = events_.at(store.file_order(event));
    ASSERT_EQ(log.time(event), line.time * kSecond);
    ASSERT_EQ(store.users().id(log.user(event)), line.user);
    ASSERT_TRUE(event == 0 || log.time(event - 1) <= log.time(event));
    ASSERT_TRUE(lines.insert(store.file_order(event)).second);
  }
  EXPECT_LT(*lines.rbegin(), kEvents) << "the first of two equal lines stays";
}

TEST_F(OnALongLog, TheFirstFaultOfTheFileIsReportedWhicheverBlockItIsIn) {
  const auto fault_after = [&](const std::string& edit) {
    write_events(events_);
    succeed(fmt::format("sed -i -E '{}' events.csv", edit));
    return refused(din_train() + " --threads 4 --config config.json --dry-run");
  };
  EXPECT_THAT(fault_after("30000s/,t.,./,t0,yes/; 49000s/,t.,./,t0,no/"), says({"events.csv:30000", "yes"}));
  EXPECT_THAT(fault_after("49000s/,t/000,t/"), says({"events.csv:49000", "has the size of milliseconds"}));
  // The first block has only dates, so two later ones each find a unit of their own.
  EXPECT_THAT(
      fault_after("2,18000s/,17[0-9]{8},/,2024-03-01,/; 18001,$s/,t/000,t/; 30000,$s/,17[0-9]{11},/,2024-03-01,/; "
                  "49000s/2024-03-01/1709251200/"),
      says({"events.csv:49000", "has the size of seconds"}));
}

TEST_F(OnALongLog, CountersAreTheSameInSeveralWalksAndFromAnyRowOn) {
  const Config config = config_with();
  ThreadPool pool(2);
  const EventStore store(*config.log, pool);
  const LogRows rows(store, config.schema, store.log(kMainLog), {}, pool);
  const Counting counting(store, rows.in_time(), pool);
  const auto count = [&](Index first, std::optional<Index> most_bytes) {
    std::vector<float> all((kEvents - first) * counting.width());
    const auto keep = [&](Index begin, Index end, const float* numbers) {
      std::copy_n(numbers, (end - begin) * counting.width(), &all[(begin - first) * counting.width()]);
    };
    counting.run(first, keep, most_bytes);
    return all;
  };

  const std::vector<float> whole = count(0, {});

  EXPECT_TRUE(raw_bytes(count(0, 100'000)) == raw_bytes(whole));
  EXPECT_TRUE(raw_bytes(count(45'001, 100'000)) == raw_bytes(std::span(whole).subspan(45'001 * counting.width())));
  // The third counter is by the user and the item, whose keys are listed.
  ASSERT_EQ(counting.counters()[2].keys.size(), 2);
  std::map<std::pair<std::uint32_t, std::uint32_t>, std::vector<Time>> times;
  for (Index row = 0; row < kEvents; ++row) {
    std::vector<Time>& own = times[{rows.table.user(row), rows.table.item(row)}];
    const Index earlier = std::ranges::lower_bound(own, rows.table.time(row)) - own.begin();
    ASSERT_EQ(whole[row * counting.width() + counting.start_of(2)], static_cast<float>(std::log1p(earlier))) << row;
    own.push_back(rows.table.time(row));
  }
}

TEST_F(OnALongLog, ASecondRunCountsNothingAndWritesNothing) {
  EXPECT_EQ(cached_rows().reused, 0);
  const std::string inode = succeed("ln .din-counters-* first && stat -c %i first").out;

  EXPECT_EQ(cached_rows().reused, kEvents);

  EXPECT_EQ(succeed("stat -c %i .din-counters-*").out, inode);
}

TEST_F(OnALongLog, AGrownLogIsCountedFromWhereItChanged) {
  for (const Settings& split : {Settings{}, {"data.split=last"}}) {
    cached_rows(split);
    const Time last = std::ranges::max(events_, {}, &Impression::time).time;
    for (Impression event : invent_impressions(6, 3000)) {
      event.time += last + 1 - kStart;
      events_.push_back(event);
    }
    write_events(events_);

    EXPECT_THAT(cached_rows(split).reused, are_those_until(last));
    EXPECT_EQ(cached_rows(split).reused, std::ssize(events_));
  }
}

TEST_F(OnALongLog, ALateOrCorrectedEventIsCountedFromItsTime) {
  cached_rows();
  constexpr Time kLate = kStart + 100'000;
  events_.insert(events_.begin(), {"newcomer", 3, kLate, 0, 1, 1, 7});  // All users' codes move.
  write_events(events_);
  EXPECT_THAT(cached_rows().reused, are_those_until(kLate));

  events_[0].like = 0;
  write_events(events_);
  EXPECT_THAT(cached_rows().reused, are_those_until(kLate));

  succeed(fmt::format("echo u1,i1,{},buy >>earlier.csv", kStart + 50'000));
  EXPECT_THAT(cached_rows().reused, are_those_until(kStart + 50'000));
}

TEST_F(OnALongLog, ChangedAttributesOrSettingsNeverGetStaleRows) {
  cached_rows();
  succeed("sed -i 's/^u3,c0/u3,c9/' users.csv");
  EXPECT_EQ(cached_rows().reused, kEvents) << "no counter goes by the country";
  EXPECT_EQ(cached_rows({"data.split=user"}).reused, kEvents);
  succeed("sed -i 's/^i3,a3/i3,a0/' items.csv");
  EXPECT_EQ(cached_rows().reused, 0);
  EXPECT_EQ(counter_files(), "1\n");

  for (const char* setting : {"data.gap=1h", R"(features.3.half_lives=["11m", "1d", "forever"])",
                              R"(data.outcomes=["click", "like", "mean:watch"])"})
    EXPECT_EQ(cached_rows({setting}).reused, 0) << setting;
  EXPECT_EQ(counter_files(), "3\n");
}

TEST_F(OnALongLog, DamagedCountersOrThoseOfAnotherVersionAreCountedAgain) {
  cached_rows();
  for (const auto& [damage, reason] :
       {std::pair("printf xy | dd of=$file bs=1 seek=99999 conv=notrunc", "it is damaged"),
        {"truncate -s -4 $file", "it is damaged"},
        {": >$file", "it is damaged"},
        {"printf x | dd of=$file conv=notrunc", "another version of din wrote it"}}) {
    succeed(fmt::format("file=$(ls .din-counters-*) && {}", damage));

    const Rows rows = cached_rows();

    EXPECT_EQ(rows.reused, 0);
    EXPECT_THAT(rows.log, says({reason})) << damage;
  }
}

TEST_F(OnALongLog, CacheFilesThatHaveLongBeenOutOfUseAreRemoved) {
  cached_rows();
  succeed(
      "cp events.csv .din-events-0123456789abcdef && cp events.csv .din-counters-0123456789abcdef && "
      "touch -d '31 days ago' .din-* events.csv");

  cached_rows({"data.split=user"});

  EXPECT_EQ(succeed("ls .din-events-* | wc -l").out, "2\n");
  EXPECT_EQ(counter_files(), "1\n");
}

TEST_F(OnALongLog, StoredNumbersServeAsAmountsOnlyIfNoneIsNegative) {
  const Settings as_numbers{"tasks.2.transform=none", R"(data.outcomes=["click"])", "data.cache=true"};
  rows_with(as_numbers);
  EXPECT_THAT(cached_rows().log, testing::Not(says({"parsing"})));

  events_[9].watch = -1;
  write_events(events_);
  rows_with(as_numbers);
  EXPECT_THAT(refused(din_train() + flags({"data.cache=true"})), says({"events.csv:11", "must be 0 or more"}));
}

}  // namespace
}  // namespace din::test

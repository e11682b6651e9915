#include <fmt/format.h>

#include <nlohmann/json.hpp>
#include <set>
#include <sstream>

#include "core/random.h"
#include "data/events/times.h"
#include "data/rows/splits.h"
#include "support/files.h"

namespace din::test {
namespace {

using Row = nlohmann::json;

class Prepare : public testing::Test {
 protected:
  Finished succeed(const std::string& line) const {
    Finished done = run_command(folder_, line);
    EXPECT_EQ(done.status, 0) << line << "\n" << done.err;
    return done;
  }
  Finished prepare(const std::string& flags) const {
    return succeed("din_prepare --events events.csv --output rows --force " + flags);
  }
  std::string refused(const std::string& flags) const {
    const Finished done = run_command(folder_, "din_prepare --events events.csv --output none " + flags);
    EXPECT_EQ(done.status, 2) << flags;
    EXPECT_FALSE(std::filesystem::exists(folder_ / "none/train.jsonl"));
    return done.err;
  }
  std::vector<Row> rows_of(const std::string& name) const {
    std::istringstream lines(read_file(folder_ / ("rows/" + name + ".jsonl")));
    std::vector<Row> rows;
    for (std::string line; std::getline(lines, line);) rows.push_back(Row::parse(line));
    return rows;
  }
  std::string all_rows() const { return succeed("cd rows && cat train.jsonl valid.jsonl test.jsonl").out; }
  static Time seconds_of(const Row& row) { return *TimeParser().parse(row["time"].get<std::string>()) / 1'000'000'000; }

  struct Impression {
    Index user;
    Index item;
    Time time;
    bool clicked;
  };
  /// With many ties and repeats. Each event's number stands in the column `event`.
  std::vector<Impression> write_random_log(Index seed) const {
    Random random(seed, "log");
    std::vector<Impression> log;
    std::string text = "user,item,time,clicked,event\n";
    while (log.size() < 400) {
      log.push_back({random.below(20), random.below(60), random.below(50), random.below(2) == 0});
      text += fmt::format("{},{},{},{:d},{}\n", log.back().user, log.back().item, log.back().time, log.back().clicked,
                          log.size() - 1);
    }
    folder_.write("events.csv", text);
    return log;
  }

  Scratch folder_;
};

TEST_F(Prepare, AHistoryIsTheNewestClicksStrictlyBeforeItsTargetLessTheGap) {
  for (Index seed = 0; seed < 12; ++seed) {
    const std::vector<Impression> log = write_random_log(seed);
    const bool labelled = seed % 2 == 1;
    const Time gap = seed % 3;
    prepare(fmt::format("--drop clicked --history-field event --max-length 6 --gap {} --split {} --seed {} {}", gap,
                        std::array{"last", "time", "user"}[seed / 4], seed, labelled ? "--label clicked" : ""));
    std::size_t checked = 0;
    for (const char* split : kSplitNames) {
      for (const Row& row : rows_of(split)) {
        std::vector<Time> want;
        for (const Impression& event : log) {
          if (row["user"] != std::to_string(event.user) || (labelled && !event.clicked)) continue;
          if (event.time + gap < seconds_of(row)) want.push_back(event.time);
          ASSERT_FALSE(!labelled && row["label"] == 0 && row["item"] == std::to_string(event.item)) << row;
        }
        std::sort(want.begin(), want.end());
        want.erase(want.begin(), want.end() - std::min<Index>(6, std::ssize(want)));
        std::vector<Time> times;
        for (const Row& number : row["event_history"]) {
          const Impression& event = log.at(std::stoi(number.get<std::string>()));
          ASSERT_EQ(row["user"], std::to_string(event.user));
          ASSERT_EQ(row["item_history"][times.size()], std::to_string(event.item));
          times.push_back(event.time);
        }
        ASSERT_EQ(times, want) << row;
        ++checked;
      }
    }
    EXPECT_THAT(checked, labelled ? testing::Matcher<std::size_t>(400) : testing::Gt(650));
  }
}

TEST_F(Prepare, SplitsKeepTheirPromises) {
  write_random_log(1);
  const auto times_of = [&](const char* split, const Row& user) {
    std::multiset<Time> times;
    for (const Row& row : rows_of(split)) {
      if (user.is_null() || row["user"] == user) times.insert(seconds_of(row));
    }
    return times;
  };

  prepare("--drop clicked --negatives 3");
  EXPECT_EQ(rows_of("test").size(), 80);
  EXPECT_LE(*times_of("train", "7").rbegin(), *times_of("valid", "7").begin());
  EXPECT_LE(*times_of("valid", "7").rbegin(), *times_of("test", "7").begin());
  prepare("--label clicked --since 10 --valid-from 30 --test-from '1970-01-01 00:00:40' --as-of 45");
  for (const auto& [split, first, last] :
       {std::tuple("train", 10, 29), std::tuple("valid", 30, 39), std::tuple("test", 40, 44)}) {
    EXPECT_EQ(*times_of(split, {}).begin(), first);
    EXPECT_EQ(*times_of(split, {}).rbegin(), last);
  }
  const auto reaches_back = [](const Row& row) { return seconds_of(row) == 10 && !row["item_history"].empty(); };
  EXPECT_THAT(rows_of("train"), testing::Contains(testing::Truly(reaches_back)));
  prepare("--drop clicked --split user");
  EXPECT_TRUE(times_of("train", rows_of("test").at(0)["user"]).empty());
}

TEST_F(Prepare, NeitherTheFilesOrderNorTheWayOfWritingTimesChangesARow) {
  write_random_log(2);
  prepare("--drop clicked");
  const std::string want = all_rows();

  succeed("(head -n 1 events.csv && tail -n +2 events.csv | sort -r) >sorted && mv sorted events.csv");
  prepare("--drop clicked");
  EXPECT_TRUE(all_rows() == want);
  succeed(
      R"(awk -F, -v OFS=, 'NR > 1 {$3 = sprintf("1970-01-01T02:00:%02d+02:00", $3)} 1' events.csv >iso && mv iso events.csv)");
  prepare("--drop clicked");
  EXPECT_TRUE(all_rows() == want);
  prepare("--drop clicked --seed 2");
  EXPECT_FALSE(all_rows() == want);
}

TEST(Times, AreReadInTheirUsualFormsAndNeverGuessed) {
  for (const char* text :
       {"1709287200", "1709287200000", "1709287200.0", "1709287200000000000", "2024-03-01T10:00:00Z",
        "2024-03-01 10:00:00", "2024/03/01 10:00", "2024-03-01 11:00:00+01:00", "2024-03-01 10:00:00 UTC"}) {
    EXPECT_EQ(TimeParser().parse(text), 1'709'287'200'000'000'000) << text;
  }
  for (const char* text : {"03/01/2024", "03/01/24", "2024-02-30", "", "1.709E+09", "yesterday"})
    EXPECT_EQ(TimeParser().parse(text), std::nullopt) << text;
  EXPECT_EQ(TimeParser("%d/%m/%Y").parse("01/03/2024"), TimeParser().parse("2024/03/01"));
}

TEST_F(Prepare, RolesAreShownAndMistakesNamed) {
  write_random_log(3);
  folder_.write("items.csv", "item,tags,price\n1,a|b,0.5\n2,?,?\n");
  const Finished done = prepare("--drop clicked --items items.csv --partial-items --null '?' --number price");
  EXPECT_THAT(refused(""), says({"\"clicked\" holds only 0 and 1", "--label clicked"}));
  EXPECT_THAT(done.out,
              says({"a list of ids of the item", "a number of the item", "not asked for", "are not in --items"}));
  EXPECT_THAT(all_rows(),
              says({R"("item":"1","tags":["a","b"],"price":0.5)", R"("item":"2","tags":null,"price":null)"}));

  EXPECT_THAT(refused("--user usr"), says({"events.csv", "\"usr\"", "\"user\""}));
  EXPECT_THAT(refused("--label event"), says({"events.csv:4: event is \"2\""}));
  EXPECT_THAT(refused("--drop clicked --number event"), says({"--number event", "--keep"}));
  EXPECT_THAT(refused("--valid-from 03/01/2024"), says({"--valid-from", "2024-03-01"}));
  EXPECT_THAT(refused("--drop clicked --output rows"), says({"exists already", "--force"}));
  folder_.write("events.csv", "user,item,time\na,x,03/01/2024\n");
  EXPECT_THAT(refused(""), says({"events.csv:2:", "--time-format"}));
  folder_.write("events.csv", "user,item,time\na,x,1\na,y,2\nb,y,1\nb,x,2\n");
  EXPECT_THAT(refused(""), says({"events.csv", "no negative can be drawn"}));
}

TEST_F(Prepare, FourFilesOfTaobaosShapePrepareTrainAndScore) {
  Random random(1, "taobao");
  std::string impressions = "user,time_stamp,adgroup_id,pid,nonclk,clk\n";
  std::string ads = "adgroup_id,cate_id,campaign_id,brand,price\n";
  std::string profiles = "userid,final_gender_code,age_level,new_user_class_level \n";
  std::string behaviour = "user,time_stamp,btag,cate,brand\n";
  for (Index ad = 0; ad < 60; ++ad)
    ads += fmt::format("{},{},{},{},{}.5\n", ad, ad % 6, ad % 11, ad % 5 == 0 ? "NULL" : std::to_string(ad % 5), ad);
  for (Index user = 0; user < 200; ++user) {
    const Index liked = random.below(6);
    if (user % 10 > 0) profiles += fmt::format("{},{},{},\n", user, user % 2, user % 7);
    for (Index event = 0; event < 10; ++event) {
      const Index ad = random.below(60);
      behaviour += fmt::format("{},{},{},{},{}\n", user, 1494000000 + 100 * event, event % 3 == 0 ? "buy" : "pv", liked,
                               event % 5);
      impressions += fmt::format("{},{},{},430548_100{},{:d},{:d}\n", user, 1494000150 + random.below(2000), ad, ad % 2,
                                 ad % 6 != liked, ad % 6 == liked);
    }
  }
  folder_.write("events.csv", impressions);
  folder_.write("ads.csv", ads);
  folder_.write("profiles.csv", profiles);
  folder_.write("behaviour.csv", behaviour);
  const std::string files = "--items ads.csv --users profiles.csv --history-log behaviour.csv ";

  prepare(files +
          "--item adgroup_id --time time_stamp --label clk --keep pid --users-key userid --null NULL --number price "
          "--history-field cate=cate_id --history-field brand --history-field btag --age --negative-rate 0.5");
  succeed(
      "din_train --device cpu --config rows/config.json --output run --set train.epochs=8 --set train.batch_size=32 "
      "--set 'model.head=[32]' --set optimizer.lr=0.01");
  EXPECT_GT(Row::parse(read_file(folder_ / "run/metrics.json"))["test"]["auc"], 0.9);

  // Requests that repeat the test rows get those rows' scores.
  std::string requests = "user,adgroup_id,pid,time_stamp\n";
  for (const Row& row : rows_of("test"))
    requests += fmt::format("{},{},{},{}\n", row["user"].dump(), row["adgroup_id"].dump(), row["pid"].dump(),
                            row["time_stamp"].dump());
  folder_.write("requests.csv", requests);
  succeed("din_prepare --recipe run/model --score requests.csv --output rows " + files);
  const std::string score = "din_score --device cpu --model run --output - --input ";
  EXPECT_EQ(succeed(score + "rows/score.jsonl").out, succeed(score + "rows/test.jsonl").out);

  const std::string before = all_rows();
  prepare(files + "--recipe run");
  EXPECT_TRUE(all_rows() == before);
  succeed(
      "din_train --device cpu --config rows/config.json --output next --set train.warm_start=run --set train.steps=1");
  EXPECT_THAT(refused(files + "--recipe run --max-length 5"), says({"--max-length", "model's inputs"}));
  EXPECT_THAT(refused("--recipe run"), says({"prepared with --items"}));
}

TEST_F(Prepare, TheConfigIsTheTunedOneUnlessTheRowsAreAWindowForWarmStarts) {
  const Path fixture = source_folder() / "tests/fixtures/model-v1-prepared";
  const auto config = [&](const std::string& flags) {
    succeed(fmt::format("din_prepare --events '{}/events.csv' --output rows --force --drop action {}", fixture.string(),
                        flags));
    return nlohmann::json::parse(read_file(folder_ / "rows/config.json"));
  };
  const nlohmann::json shipped = nlohmann::json::parse(read_file(source_folder() / "configs/amz_beauty.json"));

  const nlohmann::json tuned = config("");

  for (const char* key : {"model", "optimizer"}) EXPECT_EQ(tuned.at(key), shipped.at(key));
  EXPECT_EQ(tuned.at("tables").at("item"), shipped.at("tables").at("item"));
  EXPECT_EQ(tuned.at("train").at("batch_size"), 32);
  EXPECT_FALSE(config("--since 1970-01-02").at("tables").at("item").contains("half_life"));
}

TEST_F(Prepare, AStoredRecipeStillGivesItsRows) {
  const std::string fixture = (source_folder() / "tests/fixtures/model-v1-prepared").string();

  succeed(fmt::format("din_prepare --recipe '{0}' --events '{0}/events.csv' --items '{0}/items.csv' --output rows",
                      fixture));

  // The negatives are drawn anew, and the rows' order is free.
  const auto clicks_in = [&](const std::string& file) {
    return succeed("jq -cS 'select(.label == 1)' " + file + " | sort").out;
  };
  EXPECT_EQ(clicks_in("rows/train.jsonl"), clicks_in(fixture + "/rows.jsonl"));
  EXPECT_EQ(rows_of("train").size(), std::ranges::count(read_file(fixture + "/rows.jsonl"), '\n'));
}

TEST_F(Prepare, ExamplesReadTheRawFilesOfThePapers) {
  std::string ratings;
  std::string reviews;
  for (Index event = 0; event < 60; ++event) {
    ratings += fmt::format("{}::{}::{}::{}\n", event % 12, event % 7, 1 + event % 5, 978300000 + event);
    reviews += fmt::format(R"({{"reviewerID": "A{}", "asin": "00{}", "helpful": [0, 0], "unixReviewTime": {}}})"
                           "\n",
                           event % 12, event % 7, 1393632000 + event);
  }
  folder_.write("ml/ratings.dat", ratings);
  folder_.write("ml/movies.dat", "1::Mis\xE9rables, Les: \"Two\" (1995)::Drama|Musical\n2::B (1995)::Drama\n");
  folder_.write("reviews.json", reviews);
  folder_.write("meta.json",
                "{'asin': '001', 'title': \"It's 'categories': [['No']]\", 'categories': [['Books', \"Children's, "
                "Art\"], ['Toys']]}\n"
                "{'categories': [['Books']], 'asin': '002'}\n{'asin': '003'}\n");
  const Path examples = source_folder() / "examples";

  succeed(fmt::format("'{}' ml rows --split last", (examples / "movielens.sh").string()));
  EXPECT_THAT(all_rows(), says({R"("movieId":"1","genres":["Drama","Musical"])"}));
  succeed(fmt::format("gzip reviews.json && '{}' reviews.json.gz meta.json rows --force",
                      (examples / "amazon.sh").string()));
  EXPECT_THAT(all_rows(), says({R"("asin":"001","category":"Children's, Art")", R"("asin":"002","category":"Books")"}));
}

}  // namespace
}  // namespace din::test

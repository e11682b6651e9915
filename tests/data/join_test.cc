// Outcomes on lines of their own, outcomes that come late, items that change, and logs without times.
#include <fmt/ranges.h>

#include <nlohmann/json.hpp>
#include <sstream>

#include "core/random.h"
#include "support/faults.h"

namespace din::test {
namespace {

class Joining : public InScratch {
 protected:
  static constexpr Index kStart = 1'709'251'200;

  /// Writes one log as flat.csv, as own.csv with each click on a line of its own, and as shown.csv and clicks.jsonl.
  Joining() {
    Random random(1, "joining");
    std::string flat = "user,item,time,tab,click,click_time\n";
    std::string own = "user,item,time,tab,event,id,ranking\n";
    std::string shown = "user,item,time,tab,event_id\n";
    std::string clicks;
    for (Index at = 0; at < 600; ++at) {
      const Index time = kStart + at / 3 * 600;
      const std::string pair = fmt::format("u{},i{}", at / 3 % 17, at * 7 % 41);
      const bool is_clicked = random.uniform() < (at * 7 % 41 % 2 == 0 ? 0.6 : 0.1);
      const Index clicked_at = time + at % 4 * 300;
      flat += fmt::format("{},{},t{},{:d},{}\n", pair, time, at % 2, is_clicked,
                          is_clicked ? std::to_string(clicked_at) : "");
      if (is_clicked) own += fmt::format("{},{},other,click,e{},r{}\n", pair, clicked_at, at, at / 3);
      own += fmt::format("{},{},t{},impression,e{},r{}\n", pair, time, at % 2, at, at / 3);
      shown += fmt::format("{},{},t{},e{}\n", pair, time, at % 2, at);
      if (is_clicked)
        clicks += fmt::format("{{\"event_id\": \"e{}\", \"time\": {}, \"click\": true}}\n", at, 1000 * clicked_at);
    }
    for (const auto& [name, text] :
         {std::pair("flat.csv", flat), {"own.csv", own}, {"shown.csv", shown}, {"clicks.jsonl", clicks}})
      folder_.write(name, text);
  }

  /// Returns all that a model would read of each row.
  std::vector<nlohmann::json> rows_of(const std::string& flags) {
    said_ = succeed("din_init --output log.json --force " + flags).out;
    succeed("din_prepare --config log.json --output rows --output-format jsonl --force");
    std::istringstream lines(succeed("cat rows/train.jsonl rows/valid.jsonl rows/test.jsonl").out);
    std::vector<nlohmann::json> rows;
    for (std::string line; std::getline(lines, line);) rows.emplace_back(nlohmann::json::parse(line)).erase("ranking");
    return rows;
  }

  const std::string own_lines_ = "--events own.csv --derive \"click=event = 'click'\" --label click --keep tab ";
  std::string said_;
};

TEST_F(Joining, EveryLayoutGivesTheRowsOfTheFlatLog) {
  const std::vector<nlohmann::json> flat = rows_of("--events flat.csv --label click --keep tab");
  EXPECT_THAT(said_, says({"click is known from click_time", "click may take 15m",
                           "of the newest rows do not count for click"}));

  succeed("sed '1s/click_time/Click Time/; 2,$s/[0-9]$/&000/' flat.csv >typed.csv");
  EXPECT_TRUE(rows_of("--events typed.csv --label click --keep tab") == flat);
  EXPECT_TRUE(rows_of(own_lines_ + "--event-id id") == flat);
  EXPECT_THAT(said_, says({"lines with the same id are one impression", "lines were joined"}));
  EXPECT_TRUE(rows_of(own_lines_ + "--request ranking") == flat);
  EXPECT_TRUE(rows_of(own_lines_) == flat);
  EXPECT_THAT(said_, says({"joins the last impression of its user and item"}));
  EXPECT_TRUE(rows_of("--events shown.csv --events clicks.jsonl --label click --keep tab") == flat);
  EXPECT_THAT(said_, says({"same event_id", "click is 0 wherever no line sets it"}));
  EXPECT_GT(rows_of(own_lines_ + "--no-join --known-before tab").size(), flat.size() + 100);
}

TEST_F(Joining, CountersHaveAnOutcomeFromItsOwnTimeAsIfItHadComeWithItsImpression) {
  succeed("cut -d, -f1-5 flat.csv >untimed.csv");
  const std::vector<nlohmann::json> untimed = rows_of("--events untimed.csv --label click");
  // Requests are ten minutes apart.
  const std::vector<nlohmann::json> soon =
      rows_of("--events untimed.csv --label click --derive seen=time+590 --known-at click=seen");
  const std::vector<nlohmann::json> late =
      rows_of("--events untimed.csv --label click --derive seen=time+30000 --known-at click=seen");

  Index rates_that_lag = 0;
  for (std::size_t row = 0; row < late.size(); ++row) {
    for (const auto& [name, value] : untimed[row].items()) {
      if (!name.starts_with("counters(") || value.is_null()) continue;
      const auto differs = [&, &key = name, &own = value](const auto& rows) {
        return std::abs(rows[row].at(key).template get<double>() - own.template get<double>()) > 1e-6;
      };
      ASSERT_FALSE(differs(soon)) << name << row;
      ASSERT_TRUE(name.find(".click.") != name.npos || !differs(late)) << name << row;
      rates_that_lag += differs(late) ? 1 : 0;
    }
  }
  EXPECT_GT(rates_that_lag, 1000);
}

TEST_F(Joining, AClickWithoutAnImpressionIsKeptAndReported) {
  const std::size_t rows = rows_of(own_lines_ + "--event-id id").size();
  succeed(fmt::format("echo u1,lone,{},t0,click,x,r >>own.csv", kStart + 5));

  EXPECT_EQ(rows_of(own_lines_ + "--event-id id").size(), rows + 1);
  succeed("din_train --device cpu --config log.json --output run --set train.steps=1");
  EXPECT_EQ(nlohmann::json::parse(
                text_of("run/metrics.json"))["log"]["outcomes have no impression, and are kept as rows of their own"],
            1);
}

TEST_F(Joining, AnEventIdThatUsersShareJoinsNothing) {
  const std::vector<nlohmann::json> flat = rows_of("--events flat.csv --label click");
  succeed("sed '1s/$/,event_id/; 2,$s/$/,7/' flat.csv >typed.csv");

  EXPECT_TRUE(rows_of("--events typed.csv --label click") == flat);
  EXPECT_THAT(refused("din_init --events typed.csv --label click --event-id event_id --output a.json"),
              says({"names no impression"}));
  EXPECT_THAT(refused("din_init --events flat.csv --label click --window clik=1h --output a.json"),
              says({"clik", "click"}));
  EXPECT_THAT(refused("din_init --events flat.csv --label click --known-at click=when --output a.json"),
              says({"\"when\" is missing"}));
}

TEST_F(Joining, NoRowCountsForATaskWhileItsWindowIsOpenWhetherItIsAHitOrNot) {
  const std::vector<nlohmann::json> rows = rows_of(
      "--events own.csv --derive \"click=event = 'click'\" --derive \"odd=tab = 't1'\" --label odd --label click "
      "--event-id id --window click=5h");

  ASSERT_EQ(rows.size(), 600);
  for (std::size_t row = 0; row < rows.size(); ++row) {
    EXPECT_FALSE(rows[row]["odd"].is_null());
    if (row < 500 || row > 520) {
      EXPECT_EQ(rows[row]["click"].is_null(), row > 520) << row;
    }
  }
}

TEST_F(Joining, PurchasesThatTakeDaysArePredictedAtTheirTrueRate) {
  constexpr Index kDay = 86'400;
  constexpr Index kRows = 30'000;
  constexpr Index kEnd = kStart + 20 * kDay;
  Random random(2, "purchases");
  std::string log = "user,item,time,buy,buy_time\n";
  std::string pairs = "user,item,time\n";
  double chances = 0;
  for (Index at = 0; at < kRows + 2000; ++at) {
    const Index user = random.below(300);
    const Index item = random.below(100);
    const double chance = 0.03 + 0.05 * static_cast<double>(user % 3 + item % 4);
    const Index time = std::min(kStart + at * 20 * kDay / kRows, kEnd);
    const Index bought = random.uniform() < chance ? time + 2 * kDay + random.below(3 * kDay) : kEnd;
    if (at < kRows)
      log += fmt::format("u{},i{},{},{}\n", user, item, time, bought < kEnd ? fmt::format("1,{}", bought) : "0,");
    if (at >= kRows) pairs += fmt::format("u{},i{},{}\n", user, item, time);
    chances += at >= kRows ? chance : 0;
  }
  folder_.write("log.csv", log);
  folder_.write("pairs.csv", pairs);

  succeed("din_init --events log.csv --label buy --max-length 2 --output log.json");
  succeed("din_train --device cpu --config log.json --output run --set train.epochs=1 --set report.importance_rows=0");

  const std::string total =
      succeed(score_ + "--events log.csv --pairs pairs.csv --output - | awk -F, '{s += $1} END {print s}'").out;
  EXPECT_NEAR(std::stod(total) / chances, 1, 0.05);
}

TEST_F(Joining, ARowSeesTheItemAndTheUserAsTheyWereAtItsTime) {
  std::string items = "item,since,price\n";
  for (const Index later : {60'000, 0}) {
    for (Index item = 0; item < 41; ++item)
      items += fmt::format("i{},{},{}.5\n", item, kStart + later + 600, later > 0 ? 9 : 2);
  }
  folder_.write("items.csv", items);
  folder_.write("users.csv", fmt::format("user,since,plan\nu0,,free\nu0,{},paid\n", kStart + 30'000));
  const std::string flags = "--events flat.csv --label click --items items.csv --users users.csv --users-time since ";

  EXPECT_THAT(refused("din_init --output a.json " + flags), says({"items.csv", "--items-time"}));
  for (const nlohmann::json& row : rows_of(flags + "--items-time since")) {
    const Index time = std::stoll(row["time"].get<std::string>()) - kStart;
    EXPECT_EQ(row["price"], time < 600 ? nlohmann::json() : nlohmann::json(time < 60'600 ? 2.5 : 9.5)) << time;
    EXPECT_EQ(row["plan"], row["user"] != "u0" ? nlohmann::json() : nlohmann::json(time < 30'000 ? "free" : "paid"));
  }
  succeed("din_train --device cpu --config log.json --output run --set train.steps=1");
  const std::string cheap =
      score_ +
      "--events flat.csv --items items.csv --users users.csv --top 1 --output - --catalogue-where 'price < 5' ";
  EXPECT_THAT(refused(cheap), says({"no item of the catalogue is left"}));
  succeed(cheap + fmt::format("--as-of {}", kStart + 60'000));
}

TEST_F(Joining, WithoutTimesATrainingRowsHistoryIsAllOtherTrainingEvents) {
  succeed("cut -d, -f1,2,5 flat.csv | sort -t, -k1,2 -u -r >owned.csv");
  const std::vector<nlohmann::json> rows = rows_of("--events owned.csv --label click");
  EXPECT_THAT(said_, says({"the log has no times"}));

  const auto training = std::span(rows).first(std::stoi(succeed("wc -l <rows/train.jsonl").out));
  for (const nlohmann::json& row : training) {
    std::vector<nlohmann::json> others;
    for (const nlohmann::json& other : training) {
      if (other["user"] == row["user"] && other["item"] != row["item"]) others.push_back(other["item"]);
    }
    ASSERT_THAT(row["events.item"].get<std::vector<nlohmann::json>>(), testing::UnorderedElementsAreArray(others));
  }
}

TEST_F(Joining, AColumnThatLooksLikeTimesIsNamed) {
  for (const char* cells : {"x|1709251200", "x|2024-03-01 10:00", "x|01/03/2024", "created_at|3"}) {
    succeed(fmt::format(R"(c='{}'; cut -d, -f1,2 flat.csv | sed "1s/$/,${{c%|*}}/; 2,\$s#\$#,${{c#*|}}#" >odd.csv)",
                        cells));
    EXPECT_THAT(refused("din_init --events odd.csv --output a.json"), says({"may hold the times", "--time none"}))
        << cells;
  }
  succeed("din_init --events odd.csv --time none --output a.json");
}

}  // namespace
}  // namespace din::test

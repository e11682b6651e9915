// What a cell or a number is taken to mean: it has its one sensible reading, or din stops and names both.
#include <fmt/format.h>

#include "data/events/lines.h"
#include "data/events/times.h"
#include "support/ranks.h"
#include "support/write_lines.h"

namespace din::test {
namespace {

class Readings : public TrainingCommand {
 protected:
  /// The log has the users 1000 to 1006, and the items i0 to i11.
  void write_events() const {
    write_lines(folder_, "events.csv", "user,item,time,click", 120, [](Index at) {
      return fmt::format("{},i{},{},{:d}", 1000 + at % 7, at % 12, 1'709'251'200 + 60 * at, at % 5 < 2);
    });
  }

  /// Returns the numbers of the column x, with a space after each.
  std::string numbers_in(const std::string& text, const TableFlags& flags = {}) const {
    folder_.write("rows.csv", text);
    ReadOptions options;
    flags.apply_to(options);
    std::string numbers;
    for_records(*open_records(folder_ / "rows.csv", options, {{"x", true, true}}),
                [&](Record& row) { numbers += fmt::format("{} ", row.number(0, row.cells[0])); });
    return numbers;
  }

  std::string stop_of(const std::string& line) const {
    const Finished done = run(line);
    EXPECT_EQ(done.status, 2) << line;
    return done.err;
  }

  const std::string init_ = "din_init --events events.csv --label click --output log.json --force ";
};

TEST_F(Readings, OutliersKeepTheirOrderButAModelThatRecordsNoRuleClipsThem) {
  write_lines(folder_, "rows.csv", "x,label", 200,
              [](Index at) { return fmt::format("{},{:d}", at % 10, at % 10 >= 5); });
  folder_.write("far.csv", "x\n50\n60\n70\n");
  folder_.write("c.json", R"({"version": 1, "data": {"train": "rows.csv", "group": null, "known_before": ["x"]},
      "tables": {}, "features": [{"column": "x"}],
      "model": {"type": "dnn", "head": [4], "activation": "prelu"}, "train": {"steps": 2}})");
  const std::string train = din_train() + " --config c.json --output ";
  const auto distinct_scores = [&](const std::string& run) {
    return succeed("din_score --device cpu --input far.csv --output - --model " + run + " | tail -3 | uniq | wc -l")
        .out;
  };

  succeed(train + "run");
  EXPECT_EQ(distinct_scores("run"), "3\n");

  succeed("jq 'del(.data.outliers, .checksum)' run/model/config.json >old && mv old run/model/config.json");
  EXPECT_EQ(distinct_scores("run"), "1\n");
  succeed(train + "next --set train.warm_start=run");
  EXPECT_EQ(distinct_scores("next"), "1\n");
  EXPECT_THAT(stop_of(train + "other --set train.warm_start=run --set data.outliers=compress"),
              says({"data.outliers"}));
}

TEST_F(Readings, APointThatMayGroupThousandsIsNeverGuessed) {
  for (const char* rows : {"x;y\n6.245;a\n1,5;b\n", "x;y\n6.245;1,5\n", "x;y\n6.245;a\n", "x\ty\n6.245\ta\n1,5\tb\n",
                           "x,y\n6.245,a\n\"1,5\",b\n"}) {
    EXPECT_THAT(refusal([&] { numbers_in(rows); }),
                says({"rows.csv:2: x", "--decimal point reads it as 6.245", "--decimal comma reads it as 6245"}));
  }
  EXPECT_EQ(numbers_in("x;y\n6.245;1.5\n"), "6.245 ");
  EXPECT_EQ(numbers_in("x,y\n6.245,\"1,5\"\n"), "6.245 ");
  EXPECT_EQ(numbers_in("x;y\n6,245;a\n1,5;b\n"), "6.245 1.5 ");
}

TEST_F(Readings, ANamedDecimalMarkLetsOtherMarksGroupThousands) {
  EXPECT_EQ(numbers_in("x;y\n6.245;a\n6,245;a\n-1.234.567,5;a\n1\u00A0234;a\n", {.decimal = "comma"}),
            "6245 6.245 -1234567.5 1234 ");
  EXPECT_EQ(numbers_in("x;y\n6.245;a\n6,245;a\n1'234.5;a\n", {.decimal = "point"}), "6.245 6245 1234.5 ");
  EXPECT_THAT(refusal([&] { numbers_in("x;y\n1.23.456;a\n", {.decimal = "comma"}); }), says({"rows.csv:2: x"}));
}

TEST_F(Readings, ExpressionsReadMarksAsTheFileDoes) {
  const std::string rows = "a;b\n6.245;1,5\n12,5;2\n";

  EXPECT_THAT(refusal([&] { numbers_in(rows, {.where = "a > 100", .derive = {"x=b"}}); }),
              says({"rows.csv:2: a", "--decimal comma"}));
  EXPECT_EQ(numbers_in(rows, {.where = "a > 100", .derive = {"x=b"}, .decimal = "comma"}), "1.5 ");
  EXPECT_EQ(numbers_in(rows, {.derive = {"y=a / 1000.0", "x=y"}, .decimal = "comma"}), "6.245 0.0125 ");
}

TEST_F(Readings, NumbersWithMarksForThousandsNeverBecomeIdsUnasked) {
  write_events();
  write_lines(folder_, "items.csv", "item;cost", 12,
              [](Index item) { return fmt::format("i{0};{1}.000,5", item, item + 1); });

  EXPECT_THAT(stop_of(init_ + "--items items.csv"),
              says({"items.csv:2: cost", "--items-decimal comma reads it as 1000.5", "--id cost"}));
  succeed(init_ + "--items items.csv --items-decimal comma && din_prepare --config log.json --output rows");
  EXPECT_THAT(read_file(folder_ / "rows/train.jsonl"), says({R"("cost":12000.5)"}));
}

TEST_F(Readings, AFormatGivesTheTimeThatPythonGivesOrNone) {
  const auto read = [](const char* text, const char* format) {
    const std::optional<Time> time = TimeParser(format).parse(text);
    return time ? time_text(*time) : "none";
  };

  EXPECT_EQ(read("2024-03 061", "%Y-%m %j"), "2024-03-01T00:00:00Z");
  EXPECT_EQ(read("2024-07-09 061", "%Y-%m-%d %j"), "2024-03-01T00:00:00Z");
  EXPECT_EQ(read("2024-03-01 930", "%Y-%m-%d %H%M"), "2024-03-01T09:30:00Z");
  EXPECT_EQ(read("3/ 1/2024 utc", "%m/%d/%Y %Z"), "2024-03-01T00:00:00Z");
  EXPECT_EQ(read("1 mar 24 12:05:06.123456789 AM", "%d %b %y %I:%M:%S.%f %p"), "2024-03-01T00:05:06.123456789Z");
  EXPECT_EQ(read("Fri Mar 01 01:00:00 -0130 CET 2024", "%a %b %d %H:%M:%S %z %Z %Y"), "2024-03-01T02:30:00Z");
  EXPECT_EQ(read("2024-03-01T01:00:00Z", "%Y-%m-%dT%H:%M:%S%z"), "2024-03-01T01:00:00Z");
  EXPECT_EQ(read("03/01 10:00", "%m/%d %H:%M"), "1970-03-01T10:00:00Z");
  EXPECT_THAT(refusal([] { require_year("%m/%d %H:%M"); }), says({"has no year"}));
  EXPECT_EQ(read("30/02/2024", "%d/%m/%Y"), "none");
  EXPECT_EQ(read("01/02/24", "%d/%m/%Y"), "none");
  EXPECT_EQ(read("01/02/2024 10:00", "%d/%m/%Y"), "none");
  EXPECT_EQ(read("2023 366", "%Y %j"), "none");
  for (const char* format : {"%Y %W", "%G-%V-%u", "%Y-%m-%d %H %p", "%Y-%m-%d %I", "%Y %Q", "%Y%"})
    EXPECT_THAT(refusal([&] { TimeParser{format}.parse("1"); }), says({"--time-format", format}));
}

TEST_F(Readings, ExpressionsCompareLongIdsExactly) {
  const std::string rows =
      "x,id,other\n1,18000000000000000001,18000000000000000002\n2,18000000000000000002,18000000000000000002\n3,7,7\n"
      "4,-180000000000000000000001,a\n5,-180000000000000000000002,1.5\n";
  const auto kept = [&](const std::string& where) { return numbers_in(rows, {.where = where}); };

  EXPECT_EQ(kept("id = 18000000000000000001"), "1 ");
  EXPECT_EQ(kept("id = '18000000000000000002'"), "2 ");
  EXPECT_EQ(kept("id NOT IN (7, 18000000000000000002, -180000000000000000000001)"), "1 5 ");
  EXPECT_EQ(kept("id = other"), "2 3 ");
  EXPECT_EQ(kept("id > 18000000000000000001"), "2 ");
  EXPECT_EQ(kept("id < -180000000000000000000001"), "5 ");
  EXPECT_EQ(kept("id BETWEEN 5 AND 1e20"), "1 2 3 ");
  EXPECT_EQ(kept("id LIKE '%01' AND substr(id, -2) % 10 = 1"), "1 4 ");
}

TEST_F(Readings, ATypeInTheHeaderOutweighsTheLookOfTheCells) {
  write_lines(folder_, "events.csv", "user,item,time,click,app:token,tags:token_seq,slot:float", 120, [](Index at) {
    return fmt::format("u{0},i{1},{2},{3:d},1.{0},0.5 1.5,{4}", at % 7, at % 12, 1'709'251'200 + 60 * at, at % 5 < 2,
                       at % 2);
  });
  write_lines(folder_, "items.csv", "item:token,size:token,price:float,genres:token_seq,look:float_seq", 12,
              [](Index item) { return fmt::format("i{0},{0}.5,{1},a b,1 0 {0}", item, item % 2); });
  write_lines(folder_, "users.csv", "user:token,tongue:token,age:float", 7,
              [](Index user) { return fmt::format("u{},en|de,20", user); });
  const std::string files = "--items items.csv --users users.csv --keep app --keep tags --keep slot ";

  for (const std::string& command :
       {init_, std::string("din_prepare --events events.csv --label click --output rows ")}) {
    const Finished done = succeed(command + files);
    for (const char* role :
         {"app +an id", "tags +a list", "slot +a number", "size:token +an id", "price:float +a number",
          "genres:token_seq +a list", "tongue:token +an id", "age:float +a number"})
      EXPECT_THAT(done.out, testing::ContainsRegex(role)) << command;
    EXPECT_THAT(done.err, testing::Not(says({"taken as ids"})));
  }
  const std::string told = succeed(init_ + files + "--id price").out;
  EXPECT_THAT(told, testing::ContainsRegex("price:float +an id"));
  EXPECT_THAT(told, testing::ContainsRegex("look:float_seq +a vector of 3"));
}

TEST_F(Readings, SpacesAroundIdsChangeNoRow) {
  const auto rows_with = [&](const std::string& space) {
    write_events();
    succeed(fmt::format("sed -i '5s/,i3,/,{0}i3{0},/' events.csv", space));
    write_lines(folder_, "items.csv", "item,shelf", 12,
                [&](Index item) { return fmt::format("i{0}{1},s{2}{1}", item, item == 4 ? space : "", item % 3); });
    succeed(init_ + "--items items.csv && din_prepare --config log.json --output rows --force");
    return read_file(folder_ / "rows/train.jsonl");
  };

  EXPECT_EQ(rows_with(" "), rows_with(""));
}

TEST_F(Readings, TrimmingKeepsTheSpellingOfAnId) {
  const TableFlags flags{.derive = {"id=trim(id)"}};
  folder_.write("rows.csv", "id,x\n 007 ,1\n1.10 ,1\n 18000000000000000001,1\n");
  ReadOptions options;
  flags.apply_to(options);
  std::string ids;

  for_records(*open_records(folder_ / "rows.csv", options, {{"id"}}),
              [&](Record& row) { ids += fmt::format("<{}>", row.cells[0].text()); });

  EXPECT_EQ(ids, "<007><1.10><18000000000000000001>");
}

TEST_F(Readings, ATableThatSpellsTheLogsIdsOtherwiseIsRefused) {
  write_events();
  for (const char* start : {"1,00", "1.00", "1 00", "0100"}) {
    write_lines(folder_, "users.csv", "user;plan", 7, [&](Index user) { return fmt::format("{}{};a", start, user); });
    EXPECT_THAT(stop_of(init_ + "--users users.csv"), says({"users.csv", start, "events.csv has \"1000\""}));
  }
}

TEST_F(Readings, IdsThatMayBeOneWordAreNamed) {
  write_events();
  const auto said_of = [&](const std::string& shelf) {
    write_lines(folder_, "items.csv", "item,shelf", 12,
                [&](Index item) { return fmt::format("i{},{}", item, item == 5 ? shelf : "caf\u00E9"); });
    return succeed(init_ + "--items items.csv").err;
  };

  for (const char* twin : {"Caf\u00E9", "caf\u00E9.", "\uFF43af\u00E9", "cafe\u0301"})
    EXPECT_THAT(said_of(twin), says({"items.csv: shelf has both", "two ids"})) << twin;
  EXPECT_THAT(said_of("caf\u00E8"), testing::Not(says({"two ids"})));
}

}  // namespace
}  // namespace din::test

// Columns within objects and lists, and several inputs as one.
#include <fmt/ranges.h>

#include "data/events/lines.h"
#include "data/formats/read_options.h"
#include "support/faults.h"

namespace din::test {
namespace {

using testing::ElementsAre;

class Nested : public InScratch {
 protected:
  /// Returns each event's cells. The first column is the item's.
  Names events_in(const std::string& path, const Names& columns, const TableFlags& flags = {}) const {
    std::vector<WantedColumn> wanted;
    for (const std::string& name : columns) wanted.push_back({.name = name, .is_item = wanted.empty()});
    ReadOptions options{.usual_format = "csv"};
    flags.apply_to(options);
    Names events;
    for_records(*open_records(path, options, wanted), [&](Record& record) {
      Names cells;
      for (const Cell& cell : record.cells)
        cells.push_back(cell.is_list() ? fmt::format("[{}]", cell.items().size()) : std::string(cell.text()));
      events.push_back(fmt::to_string(fmt::join(cells, ",")));
    });
    return events;
  }

  Names events_of(const std::string& lines, const Names& columns, const TableFlags& flags = {}) const {
    folder_.write("log.jsonl", lines + "\n");
    return events_in(folder_ / "log.jsonl", columns, flags);
  }
};

TEST_F(Nested, DotsReachIntoObjectsAndARealNameWins) {
  EXPECT_THAT(events_of(R"({"a": {"b": {"c": 12345678901234567890123}, "tags": [1, 2]}, "x": {"y": "in"}, "x.y": "own"}
{"a": {"b.c": "dotted", "b": {"c": "deep"}, "tags": []}, "x": {"y": "in"}}
{"a": null, "x": 3})",
                        {"a.b.c", "x.y", "a.tags"}),
              ElementsAre("12345678901234567890123,own,[2]", "dotted,in,[0]", ",,"));
}

TEST_F(Nested, EachObjectOfAListIsAnEventAndOnlyTheItemsEmptyListGivesNone) {
  EXPECT_THAT(events_of(R"({"items": [{"id": 1, "at": 0}, {"at": 1, "id": 2}], "page": [{"name": "home"}], "u": "a"}
{"items": [ ], "page": [{"name": "help"}], "u": "b"}
{"items": [{"id": 3}], "page": [], "u": "c"})",
                        {"items.id", "items.at", "page.name", "u"}),
              ElementsAre("1,0,home,a", "2,1,home,a", "3,,,c"));
  EXPECT_THAT(events_of(R"({"rows": [{"n": 1, "items": [{"id": 7}, {"id": 8}]}, {"n": 2, "items": [{"id": 9}]}]})",
                        {"rows.items.id", "rows.n"}),
              ElementsAre("7,1", "8,1", "9,2"));
}

TEST_F(Nested, AListOfKeysAndValuesIsReadByItsKeys) {
  EXPECT_THAT(
      events_of(
          R"({"i": 1, "p": [{"key": "page", "value": {"int": null, "text": "shop"}}, {"value": {"int": 5}, "key": "n"}]}
{"i": 2, "p": []})",
          {"i", "p.page", "p.n", "p.n.int", "p.rare"}),
      ElementsAre("1,shop,5,5,", "2,,,,"));
}

TEST_F(Nested, ExpressionsReadPaths) {
  EXPECT_THAT(events_of(R"({"items": [{"id": 1, "price": 2.5}, {"id": 2, "price": 9}], "d": {"os": "a.b"}})",
                        {"items.id", "mine"}, {.where = "items.price < 3.5", .derive = {"mine=d.os = 'a.b'"}}),
              ElementsAre("1,1"));
}

TEST_F(Nested, WhatCannotBeReadIsRefusedWithItsCause) {
  const std::string line = R"({"a": [{"id": 1}, {"id": 2}], "b": [{"id": 1}, {"id": 2}], "c": {"d": {"e": 1}}})";
  EXPECT_THAT(refusal([&] { events_of(line, {"a.idd"}); }), says({"\"a.idd\" is missing", "a.id, b.id, c.d.e"}));
  EXPECT_THAT(refusal([&] { events_of(line, {"a.id", "b.id"}); }), says({"log.jsonl:1", "b.id lies in a second list"}));
  const std::string wide = fmt::format(R"({{"a": [{}]}})", fmt::join(Names(60'000, R"({"id": 1})"), ","));
  EXPECT_THAT(refusal([&] { events_of(wide, {"a.id"}); }), says({"log.jsonl:1", "more than 100000 nested values"}));
  std::string deep;
  for (int depth = 0; depth < 100'000; ++depth) deep += "{\"a\":";
  EXPECT_THAT(refusal([&] { events_of(deep + "1" + std::string(100'000, '}'), {"a.a"}); }),
              says({"log.jsonl:1", "more than 32 deep"}));
}

TEST_F(Nested, InputsMayDifferInFormatAndColumnsAndPartsNeedNoExtension) {
  folder_.write("shown.csv", "item,tab\n1,home\n");
  succeed(R"(mkdir clicks empty; echo '{"item": 2, "d": {"os": "x"}}' | gzip >clicks/000000_0.gz)");
  const std::string both = join_inputs({folder_ / "shown.csv", folder_ / "empty", folder_ / "clicks/"});

  EXPECT_THAT(events_in(both, {"item", "tab", "d.os", "click"}, {.derive = {"click=[@input] = 'clicks'"}}),
              ElementsAre("1,home,,0", "2,,x,1"));
  EXPECT_THAT(refusal([&] { events_in(both, {"item", "click"}); }), says({"\"click\" is missing", "@input"}));
  EXPECT_THAT(refusal([&] {
                events_in(join_inputs({both, folder_ / "shown.csv"}), {"item"});
              }),
              says({"shown.csv", "two of the inputs"}));
  EXPECT_THAT(refusal([&] {
                events_in(join_inputs({both, folder_ / "typo.csv"}), {"item"});
              }),
              says({"typo.csv", "No such file"}));
}

}  // namespace
}  // namespace din::test

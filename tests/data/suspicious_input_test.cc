// Valid input that would train a wrong model. din reads it rightly, or stops and names the flag for each reading.
#include <fmt/format.h>

#include <nlohmann/json.hpp>

#include "core/random.h"
#include "support/faults.h"
#include "support/tensors.h"
#include "support/write_lines.h"

namespace din::test {
namespace {

class SuspiciousInput : public InScratch {
 protected:
  static constexpr int kFirstTime = 1'709'251'200;

  /// Writes log.csv, in which `cells(line)` follows the user, the item and the time. It has 30 users and 40 items.
  void write_events(const std::string& columns, const std::function<std::string(int)>& cells) const {
    Random random(1, "events");
    write_lines(folder_, "log.csv", "user,item,time," + columns, 600, [&](int at) {
      const auto user = random.below(30);
      return fmt::format("u{},i{},{},{}", user, random.below(40), kFirstTime + 60 * at, cells(at));
    });
  }

  /// Writes log.csv with clicks, and items.csv, in which `cell(item)` is each item's `column`.
  void write_catalogue(const std::string& column, const std::function<std::string(int)>& cell) const {
    write_events("click", [](int at) { return std::to_string(at % 2); });
    write_lines(folder_, "items.csv", "item," + column, 40,
                [&](int item) { return fmt::format("i{},\"{}\"", item, cell(item)); });
  }

  /// Writes the tiny project, in which `history(row)` is each row's history.
  void write_histories(const std::function<std::string(int)>& history, int rows = 200) const {
    write_tiny_project();
    write_lines(folder_, "train.csv", "label,user,item,hist", rows,
                [&](int row) { return fmt::format("{},u{},i{},{}", row % 2, row % 7, row % 13, history(row)); });
  }

  std::string weights(const std::string& run) const { return text_of(run + "/model/weights.safetensors"); }

  std::vector<float> item_table(const std::string& run) const {
    for (const HostTensor& tensor : read_tensors(folder_.path() / run / "model/weights.safetensors")) {
      if (tensor.name == "tables.item.weight") return tensor.values;
    }
    return {};
  }

  /// Leaves `run` as if it had been stopped after its last checkpoint.
  void make_unfinished() const { succeed("rm -r run/model run/metrics.json"); }

  const std::string init_ = "din_init --events log.csv --output c.json --force ";
  const std::string prepare_ = "din_prepare --events log.csv --output rows --force ";
  const std::string with_items_ = "--label click --items items.csv ";
};

TEST_F(SuspiciousInput, AColumnThatGivesTheLabelAwayStopsUnlessItIsKnownBefore) {
  write_events("click,dwell", [](int at) { return fmt::format("{},{}", at % 2, at % 2 * (at + 0.5)); });
  for (const std::string& command : {init_, prepare_}) {
    EXPECT_THAT(refused(command + "--label click --keep dwell"),
                says({"log.csv", "dwell alone gives", "--known-before dwell"}));
    succeed(command + "--label click --keep dwell --known-before dwell");
  }
  succeed("din_prepare --config c.json --output written");
  for (const std::string config : {"c.json", "rows/config.json", "written/config.json"}) {
    EXPECT_THAT(succeed("din_train --dry-run --config " + config).err, testing::Not(says({"warning"})));
    EXPECT_THAT(refused("din_train --dry-run --set data.known_before=null --config " + config),
                says({"dwell alone gives", "data.known_before"}));
  }
}

TEST_F(SuspiciousInput, AnIdThatGivesALaterTaskAwayStops) {
  write_events("click,like,button",
               [](int at) { return fmt::format("{},{:d},{}", at % 2, at % 5 == 0, at % 5 == 0 ? "heart" : ""); });
  const std::string line = init_ + "--label click --label like --keep button ";

  EXPECT_THAT(refused(line), says({"button alone gives like away"}));
  succeed(line + "--known-before button");
  EXPECT_THAT(refused(train_ + "--dry-run --set data.known_before=null"), says({"button alone gives like away"}));
}

TEST_F(SuspiciousInput, InOwnRowsACategoryMayDecideTheLabelButANumberMayNot) {
  write_lines(folder_, "rows.csv", "member,dwell,label", 200,
              [](int at) { return fmt::format("{},{},{}", at % 2 == 1, at % 2 * at, at % 2); });
  folder_.write("c.json", R"({"version": 1, "data": {"train": "rows.csv"}, "tables": {"member": {"dim": 4}},
      "features": [{"column": "member", "table": "member"}], "model": {"type": "dnn"}})");
  const std::string check = "din_train --dry-run --config c.json ";

  EXPECT_THAT(succeed(check).err, says({"warning", "member alone gives label away"}));
  EXPECT_THAT(refused(check + "--set features.0.column=dwell"), says({"dwell alone gives label away"}));
}

TEST_F(SuspiciousInput, TheIdsOfUsersAndItemsAndTheirCountersAreNoGiveaways) {
  for (const bool by_user : {true, false}) {
    write_lines(folder_, "log.csv", "visitor,sku,time,click", 900, [&](int at) {
      return fmt::format("u{},i{},{},{}", at % 11, at % 13, kFirstTime + 60 * at, (by_user ? at % 11 : at % 13) % 2);
    });
    succeed(init_ + "--user visitor --item sku --label click");
    succeed("din_prepare --config c.json --output rows --force && din_train --dry-run --config rows/config.json");
    succeed(train_ + R"(--dry-run --set tables.u={} --set 'features.0={"column": "visitor", "table": "u"}')");
  }
}

TEST_F(SuspiciousInput, AFewRowsAreNoProofOfALeak) {
  write_tiny_project();
  write_lines(folder_, "train.csv", "label,item,hist,dwell", 18,
              [](int row) { return fmt::format("{0},i{1},a|i{2},{0}", row % 2, row, row % 2 == 1 ? row : 99); });

  EXPECT_THAT(succeed(train_ + R"(--dry-run --set 'features=[{"column": "dwell"}]')").err,
              says({"dwell alone gives label away", "seems to have leaked"}));
}

TEST_F(SuspiciousInput, ATargetInItsOwnHistoryStopsAndARunMayGainTheKeyWhenItResumes) {
  write_histories([](int row) { return fmt::format("a|i{}", row % 2 == 1 ? row % 13 : 99); });

  EXPECT_THAT(refused(train_ + "--output run"), says({"train.csv: item ends hist in 100%", "data.known_before"}));
  succeed(train_ + R"(--output run --set train.epochs=2 --set 'data.known_before=["hist"]')");
  make_unfinished();
  succeed(train_ + R"(--output run --set train.epochs=2 --resume --set 'data.known_before=["item", "hist"]')");
}

TEST_F(SuspiciousInput, PaddedHistoriesGiveTheScoresOfPlainOnes) {
  const auto plain = [](int row) { return row % 9 == 0 ? "" : fmt::format("i{}|i{}", row % 5, row % 11); };
  const std::string training = train_ + "--force --set histories.0.max_length=3 ";
  const std::string scoring = score_ + "--input train.csv --output -";
  write_histories(plain);
  succeed(training + "--output run");
  const std::string scores = succeed(scoring).out;

  for (const std::string filler : {"0", "-1"}) {
    write_histories([&](int row) {
      if (plain(row).empty()) return fmt::format("{0}|{0}|{0}|{0}", filler);
      return fmt::format(fmt::runtime(filler == "0" ? "{1}|{0}|{0}" : "{0}|{0}|{1}"), filler, plain(row));
    });
    EXPECT_THAT(refused(training + "--dry-run"),
                says({"hist seems to be padded with " + filler, "data.padding", "none"}));
    succeed(training + "--dry-run --set data.padding.hist=none");
    succeed(training + fmt::format(R"(--output run --set 'data.padding={{"hist": "{}"}}')", filler));
    EXPECT_EQ(item_table("run").size(), 4 * 14);
    EXPECT_EQ(succeed(scoring).out, scores);
  }
}

TEST_F(SuspiciousInput, AFrequentItemWithTheIdZeroIsNoPadding) {
  Random random(1, "histories");
  write_histories([&](int) {
    std::vector<Index> ids(12);
    for (Index& id : ids) id = random.below(3) == 0 ? 0 : random.below(13);
    return fmt::format("{}", fmt::join(ids, "|"));
  });
  succeed(train_ + "--dry-run");
}

TEST_F(SuspiciousInput, PaddedListsOfACatalogueGiveTheModelOfPlainOnes) {
  const auto scores_after = [&](const std::string& flags) {
    succeed(init_ + with_items_ + flags + " && " + train_ + "--set train.epochs=1 --force --output run");
    const std::string of_log = succeed(score_ + "--events log.csv --items items.csv --since 2024-01-01 --output -").out;
    succeed(prepare_ + with_items_ + flags);
    succeed("din_train --device cpu --config rows/config.json --set train.epochs=1 --force --output run");
    return of_log + succeed(score_ + "--input rows/test.jsonl --output -").out;
  };
  write_catalogue("tags", [](int item) { return fmt::format("{}|{}", 1 + item % 3, 4 + item % 5); });
  const std::string want = scores_after("");

  write_catalogue("tags", [](int item) { return fmt::format("{}|{}|0|0", 1 + item % 3, 4 + item % 5); });
  for (const std::string& command : {init_, prepare_})
    EXPECT_THAT(refused(command + with_items_), says({"items.csv", "--padding 'tags=0'", "--padding 'tags=none'"}));
  EXPECT_EQ(scores_after("--padding tags=0"), want);
  EXPECT_NE(scores_after("--padding tags=none"), want);
}

TEST_F(SuspiciousInput, RowsWithAnotherSeparatorStop) {
  write_histories([](int row) { return fmt::format("a{};b{}", row % 5, row % 11); });
  const std::string as_bag =
      R"(--set histories=[] --set 'features=[{"column": "hist", "table": "item", "pool": "sum"}]' )";

  for (const std::string& line : {train_ + "--dry-run ", train_ + "--dry-run " + as_bag}) {
    EXPECT_THAT(refused(line), says({"train.csv", R"({"hist": ";"})", R"({"hist": "|"})"}));
    EXPECT_THAT(succeed(line + "--set 'data.list.hist=;'").out, testing::Not(says({"55 ids"})));
    succeed(line + "--set 'data.list.hist=|'");
  }
}

TEST_F(SuspiciousInput, ColumnsWithAnotherSeparatorStopAndNamesOfTwoWordsDoNot) {
  for (const std::string& command : {init_ + with_items_, prepare_ + with_items_}) {
    for (const char separator : {';', ' '}) {
      write_catalogue("tags", [&](int item) { return fmt::format("t{}{}t{}", item % 5, separator, item % 7); });
      const std::string list = fmt::format("--list 'tags={}'", separator);
      EXPECT_THAT(refused(command), says({"items.csv", list, "--id tags"}));
      EXPECT_THAT(succeed(command + list).out, says({"a list of ids of the item"}));
      EXPECT_THAT(succeed(command + "--id tags").out, testing::Not(says({"a list of ids"})));
    }
    write_catalogue("name", [](int item) { return fmt::format("colour{} shirt{}", item % 5, item % 7); });
    succeed(command);
    write_events("click,tags", [](int at) { return fmt::format("{},t{}|t{}", at % 2, at % 3, at % 5); });
    EXPECT_THAT(refused(command + "--keep tags"), says({"log.csv", "--list tags", "--id tags"}));
  }
}

TEST_F(SuspiciousInput, PreparingTakesFractionsForNumbers) {
  write_catalogue("cost", [](int item) { return fmt::format("{}.5", item % 20); });
  EXPECT_THAT(prepared("--events log.csv " + with_items_), says({R"("cost":7.5)"}));
  EXPECT_THAT(prepared("--events log.csv --id cost " + with_items_), says({R"("cost":"7.5")"}));

  write_catalogue("cost", [](int item) { return item == 3 ? "call us" : fmt::format("{}.5", item % 20); });
  EXPECT_THAT(refused(prepare_ + with_items_), says({"items.csv:5", "--null \"call us\"", "--id cost"}));
}

TEST_F(SuspiciousInput, AColumnThatMayBeTheLabelStopsALogWithoutOne) {
  for (const std::string& command : {init_, prepare_}) {
    write_events("clicked", [](int at) { return std::to_string(at % 2); });
    EXPECT_THAT(refused(command), says({"log.csv", "--label clicked", "--drop clicked"}));
    for (const char* flag : {"--drop clicked", "--keep clicked", "--where 'clicked = 1'"}) succeed(command + flag);

    write_events("event", [](int at) { return at % 2 == 0 ? "impression" : "click"; });
    EXPECT_THAT(refused(command), says({"log.csv", "--where \"event = 'click'\"", "--label", "--drop event"}));
    succeed(command + "--drop event");
  }
  EXPECT_THAT(refused(init_ + "--action event"), says({"names kinds of event"}));
  write_events("event", [](int at) { return at % 2 == 0 ? "view" : "cart"; });
  succeed(init_ + "--action event");
}

TEST_F(SuspiciousInput, ACatalogueWithoutTheLogsItemsStopsTrainingButNotScoring) {
  write_catalogue("brand", [](int item) { return fmt::format("b{}", item % 3); });
  succeed(init_ + with_items_ + "&& " + train_ +
          "--set train.epochs=1 --output run && sed -i 's/^i[0-9]/sku&/' items.csv");

  EXPECT_THAT(succeed(score_ + "--events log.csv --items items.csv --since 2024-01-01 --output -").err,
              says({"warning", "the catalogue lacks"}));
  EXPECT_THAT(refused(train_ + "--dry-run"), says({"600 of these 600", "\"skui0\"", "data.items.partial"}));
  for (const std::string& command : {init_, prepare_}) {
    EXPECT_THAT(refused(command + with_items_), says({"--items-key", "--partial-items"}));
    succeed(command + with_items_ + "--partial-items");
  }
  succeed(train_ + "--dry-run");
}

TEST_F(SuspiciousInput, AModelOfDrawnNegativesIsCorrectedUnlessItsCheckpointIsNot) {
  write_tiny_project();
  const std::string training = train_ + "--output run --set train.epochs=2 --set train.fresh_negatives=true ";
  const auto correction = [&] {
    return nlohmann::json::parse(text_of("run/model/config.json"))["model"].value("sampling_correction", 0.0);
  };
  succeed(training);
  EXPECT_EQ(correction(), 0.5);
  make_unfinished();
  succeed(training + "--resume");
  EXPECT_EQ(correction(), 0.5);
  succeed(training + "--force --set tables.item.type=multihash");
  EXPECT_EQ(correction(), 0);
  succeed(train_ + "--output run --force");
  EXPECT_EQ(correction(), 0);

  // A release without this default has written the fixture's checkpoint.
  const std::string fixture = (source_folder() / "tests/fixtures/checkpoint-v1-drawn").string();
  succeed(fmt::format("rm -r run && mkdir run && cp -r '{}/checkpoints' run", fixture));
  for (int time = 0; time < 2; ++time)  // The second time, the run is finished.
    succeed(
        fmt::format("din_train --device cpu --config '{0}/config.json' --data '{0}' --output run --resume", fixture));
  EXPECT_EQ(correction(), 0);
}

TEST_F(SuspiciousInput, RowsOfNewIdsAreZeroUnlessTrainingUsesThem) {
  write_tiny_project();
  const auto zero_rows = [&](const std::string& settings) {
    succeed(train_ + "--force --output run " + settings);
    const std::vector<float> values = item_table("run");
    std::vector<std::size_t> rows;
    for (std::size_t at = 0; at < values.size(); at += 4) {
      if (std::ranges::count(std::span(values).subspan(at, 4), 0.0F) == 4) rows.push_back(at / 4);
    }
    return rows;
  };

  EXPECT_THAT(zero_rows(""), testing::ElementsAre(0));
  EXPECT_THAT(zero_rows("--set train.steps=0 --set tables.item.id_dropout=0.1"), testing::IsEmpty());
  EXPECT_THAT(zero_rows("--set train.steps=0 --set tables.item.max_size=5"), testing::IsEmpty());
  // The 13 ids have the numbers 1 to 13, so in a first part of 14 rows only the unknown id has row 0.
  EXPECT_THAT(zero_rows("--set tables.item.type=multihash --set 'tables.item.sizes=[14, 1]'"), testing::ElementsAre(0));
  EXPECT_THAT(zero_rows("--set tables.item.type=multihash --set 'tables.item.sizes=[4, 4]'"), testing::IsEmpty());
  EXPECT_EQ(zero_rows("--set tables.item.type=hash --set tables.item.rows=10000").size(), 10'000 - 13);
}

TEST_F(SuspiciousInput, TheWeightsGrowInStepWithTheLabels) {
  std::vector<std::string> labels;
  for (int label = 0; label < 60; ++label) labels.push_back(fmt::format("l{}", label));
  Random random(1, "labels");
  write_events(fmt::format("{}", fmt::join(labels, ",")), [&](int) {
    std::vector<Index> cells(labels.size());
    for (Index& cell : cells) cell = random.below(2);
    return fmt::format("{}", fmt::join(cells, ","));
  });
  const auto weight_bytes = [&](std::size_t count) {
    succeed(init_ + fmt::format("--label {}", fmt::join(std::span(labels).first(count), " --label ")));
    succeed(train_ + "--set train.steps=0 --force --output run");
    return weights("run").size();
  };

  EXPECT_LT(weight_bytes(60), 6 * weight_bytes(10));
}

}  // namespace
}  // namespace din::test

// din_init, and the mistakes that a log or its config can have.
#include <fmt/format.h>

#include "support/log.h"

namespace din::test {
namespace {

using FirstConfig = OnALog;

TEST_F(FirstConfig, TellsNumbersFromIdsAndSaysWhatItAssumed) {
  std::string items = "item,shop,view_count,weight,tags,embedding,title\n";
  for (int item = 0; item < 60; ++item)
    items += fmt::format("i{0},{1},{2},{0}.5,a|t{1},\"[0.5, -{0}.25, 1e-3]\",Title {0}\n", item, 100 + item % 9,
                         item * item);
  folder_.write("items.csv", items);

  EXPECT_THAT(init(), says({"shop                    an id of the item (assumed",
                            "view_count              a number of the item (assumed",
                            "weight                  a number of the item\n", "tags                    a list of ids",
                            "embedding               a vector of 3 numbers", "title                   left out"}));
  EXPECT_THAT(init("--number shop"), says({"shop                    a number of the item\n"}));
  train();
  EXPECT_LT(std::stoi(succeed("wc -l <config.json").out), 130);
}

TEST_F(FirstConfig, NamesItsFilesRelativeToItselfAndTrainsWithAnHonestBaseline) {
  succeed(fmt::format(
      "din_init {} --label click --output shop/configs/first.json && mkdir moved && mv shop *.csv moved", kFiles));

  const Finished done = succeed(din_train() + " --config moved/shop/configs/first.json --output run");

  EXPECT_THAT(done.out, says({"the item's rate so far alone: test auc"}));
  EXPECT_GT(metrics("run").at("item_rate_auc").at("test"), 0.65);
  EXPECT_GT(metrics("run").at("test").at("auc"), 0.6);
}

TEST_F(FirstConfig, TrainsForUnknownItemsWhereItemsLiveBriefly) {
  const auto dropout = [&] {
    init("--partial-items");
    return succeed("jq .tables.item.id_dropout config.json").out;
  };
  EXPECT_EQ(dropout(), "null\n");

  for (Impression& event : events_) event.item += 30 * ((event.time - kStart) / 3600);
  write_events(events_);

  EXPECT_EQ(dropout(), "0.9\n");
}

TEST_F(FirstConfig, SlatesInEitherLayoutGiveTheSameRows) {
  std::string mind = "user\ttime\titem\n";
  std::string lists;
  for (int slate = 0; slate < 40; ++slate) {
    const int first = slate % 7;
    mind += fmt::format("u{}\t{}\tN{}-0 N{}-1 N{}-0\n", slate % 5, kStart + slate, first, first + 1, first + 2);
    lists += fmt::format(R"({{"user": "u{}", "time": {}, "item": ["N{}", "N{}", "N{}"], "hit": ["N{}"]}})"
                         "\n",
                         slate % 5, kStart + slate, first, first + 1, first + 2, first + 1);
  }
  folder_.write("mind.csv", mind);
  folder_.write("lists.jsonl", lists);
  const auto rows = [&](const std::string& flags) {
    return succeed("din_init --output config.json --force --events " + flags +
                   " >&2 && din_prepare --config config.json --output rows --force >&2 && cat rows/*.jsonl")
        .out;
  };

  EXPECT_THAT(refused("din_init --events mind.csv --output other.json"), says({"mind.csv:2", "--slates"}));
  EXPECT_TRUE(rows("mind.csv --slates") == rows("lists.jsonl --clicked hit"));
  EXPECT_EQ(succeed("jq -s -c '[length, (map(.click) | add), (map(.\"@moment\") | unique | length)]' rows/*.jsonl").out,
            "[120,40,40]\n");
  rows("mind.csv --slates");
  train({"tasks.0.loss=softmax"});
  EXPECT_EQ(metrics("run").at("test").at("gauc"), metrics("run").at("test").at("request_auc"));
  succeed("din_score --model run --events mind.csv --since 2024-03-01 --keep item,click --output scores.csv");
  EXPECT_THAT(succeed("cut -d, -f3- scores.csv").out, testing::StartsWith("item,click\nN0,0\nN1,1\nN2,0\n"));
}

TEST_F(FirstConfig, ABadLogGetsTheErrorsOfDinPrepare) {
  init();
  const std::string good = read_file(folder_ / "events.csv");
  for (const std::string line : {"u1,i1,yesterday,t1,1,0,0", "u1,i1,1709251200,t1,2,0,0", "u1,i1,1709251200",
                                 "u1,1.23457E+17,1709251200,t1,1,0,0"}) {
    folder_.write("events.csv", good + line + "\n");
    const auto first_line = [&](const std::string& command) {
      const std::string text = refused(command);
      return text.substr(text.find("events.csv:602"),
                         text.find('\n', text.find("events.csv:602")) - text.find("events.csv:602"));
    };
    const std::string wanted = first_line("din_prepare --events events.csv --label click --output rows");

    EXPECT_EQ(first_line("din_init --events events.csv --label click --output other.json"), wanted);
    EXPECT_EQ(first_line(din_train() + flags({})), wanted);
  }
}

TEST_F(FirstConfig, WrongFlagsAndKeysAreNamed) {
  init();
  train();
  const std::string start = "din_init --events events.csv --output other.json ";
  const std::string scoring = "din_score --model run --output - ";
  const std::vector<std::pair<std::string, std::vector<std::string>>> cases{
      {"din_init --events events.csv --output config.json", {"config.json", "--force"}},
      {"din_init --events events.csv --label click --output events.csv --force", {"events.csv", "input"}},
      {start + "--label clicks", {"clicks", "\"click\""}},
      {start + "--label click --label like --keep like", {"--keep like", "give the label away"}},
      {start + "--label click --valid-from 2030-01-01", {"no row is left to validate on"}},
      {start + "--label click --number tab", {"--number tab", "--keep"}},
      {start + "--items-separator ::", {"--items-separator needs --items"}},
      {din_train() + flags({"data.train=rows.csv"}, "other"), {"data.train", "data.events"}},
      {din_train() + flags({"data.gap=soon"}, "other"), {"data.gap", "no duration"}},
      {din_train() + flags({R"(features.0={"counters": ["shop"]})"}, "other"), {"events.csv", "shop"}},
      {din_train() + flags({R"(features.0={"column": "@age"})"}, "other"), {"features[0].column", "history"}},
      {din_train() + flags({"train.fresh_negatives=true"}, "other"), {"fresh_negatives", "data.negatives"}},
      {scoring + "--events events.csv --since 2024-03-02", {"trained with --items"}},
      {scoring + "--input events.csv --format csv", {"is missing", "--events"}},
      {"din_init --events earlier.csv --where \"item = 'i0'\" --drop action --split last --output other.json",
       {"no row is left", "clicks get no row"}},
      {scoring + kFiles, {"--since or --pairs"}},
      {scoring + kFiles + "--since 2025-01-01", {"no event is as late", "2024-03-02"}},
      {scoring + kFiles + "--pairs users.csv", {"users.csv", "item"}},
      {"din_prepare --config config.json --output rows --age", {"--age", "--config"}},
      {"din_prepare --config config.json --output . --force", {"train.jsonl", "no file of din's"}}};
  for (const auto& [line, words] : cases) EXPECT_THAT(refused(line), says(words));
  succeed("sed -i 's/\"0s\"/\"1s\"/' run/model/config.json");
  EXPECT_THAT(refused(scoring + kFiles + "--since 2024-03-02"), says({"config.json", "checksum"}));
}

TEST_F(FirstConfig, TheStoredModelOfALogStillGivesItsScores) {
  const std::string fixture = source_folder() / "tests/fixtures/log-model-v1";

  succeed(fmt::format("cp -r '{}'/* . && mkdir run && mv model run", fixture));
  folder_.write("now.csv", score("--since 2024-03-02T20:00"));

  EXPECT_THAT(read_scores(folder_ / "now.csv"),
              testing::Pointwise(testing::FloatNear(1e-4F), read_scores(folder_ / "scores.csv")));
}

}  // namespace
}  // namespace din::test

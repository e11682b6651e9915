// Growth across runs.
#include <fmt/format.h>

#include "core/random.h"
#include "score/score_file.h"
#include "support/backends.h"
#include "support/training.h"

namespace din::test {
namespace {

/// Day d shows the 300 items from 60 d on, so a fifth are new each day. An item's number decides if it is liked.
std::string rows_of_day(Index day, Index count, const char* purpose) {
  std::string text;
  Random random = Random(1, purpose).stream(day);
  for (Index row = 0; row < count; ++row) {
    const Index item = 60 * day + random.below(300);
    const bool clicked = (stable_hash(std::to_string(item)) % 2 == 1) != (random.uniform() < 0.1);
    text += fmt::format("{:d} u i{} c i{} c\n", clicked, item, 60 * day + random.below(300));
  }
  return dien_rows(text);
}

class WarmStarts : public testing::Test {
 protected:
  WarmStarts() {
    for (Index day = 1; day <= 3; ++day)
      folder_.write(fmt::format("{}.tsv", day), rows_of_day(day, day < 3 ? 2400 : 480, "train"));
    folder_.write("test.tsv", rows_of_day(3, 1000, "test"));
  }

  Report train_day(Index day, const Settings& settings, const std::string& run = "") {
    Settings daily{fmt::format("data.train={}.tsv", day), "data.test=test.tsv", "optimizer.lr=0.02",
                   "tables.item.init_std=0.05"};
    if (day > 1) daily.push_back("train.warm_start=" + folder_ / fmt::format("day{}", day - 1));
    return project_.train(cpu_, daily + settings, run.empty() ? fmt::format("day{}", day) : run).report;
  }

  /// Each id's weights and optimizer state, in all its parts.
  std::map<std::string, std::vector<double>> by_id(const std::string& run) const {
    const SavedModel model(folder_ / run);
    const TableIndex& table = model.tables[1];
    std::map<std::string, std::vector<double>> values;
    for (const plain::Mat& tensor :
         {plain::tensors_of(read_tensors(model.file.path())).at("tables.item.weight"),
          plain::tensors_of(read_tensors(folder_ / (run + "/state/optimizer.safetensors"))).at("tables.item.state")}) {
      for (Index item = 0; item < 500; ++item) {
        const std::string id = item > 0 ? fmt::format("i{}", item) : "";
        if (item > 0 && !table.spec.hashed() && table.vocabulary.find(id) == 0) continue;
        std::vector<std::uint32_t> rows(table.spec.parts);
        table.find_rows(id, rows.data());
        const std::vector<double> picked = plain::pick_rows(tensor, {rows.begin(), rows.end()}).values;
        values[id].insert(values[id].end(), picked.begin(), picked.end());
      }
    }
    return values;
  }

  std::string scores(const std::string& run, const std::string& input) {
    score_file({folder_ / run, input, {folder_ / "scores.csv"}}, cpu_);
    return read_file(folder_ / "scores.csv");
  }
  std::string items_of(const std::string& run) const { return read_file(folder_ / (run + "/model/vocab/item.txt")); }

  TinyProject project_;
  const Scratch& folder_ = project_.folder();
  Device cpu_ = cpu_device();
};

TEST_F(WarmStarts, SurvivorsKeepTheirRowsAndScoresThroughThreeDaysAndBeatAColdStart) {
  for (const std::string keys :
       {R"("evict_after": 1, "decay": 0.001)", R"("evict_after": 1, "optimizer": "rowwise_adagrad", "lr": 0.1)",
        R"("type": "multihash", "compression": 1.5, "evict_after": 1)",
        R"("type": "multihash", "combine": "concat", "compression": 2)",
        R"("type": "multihash", "combine": "add", "rows": 900)", R"("type": "hash", "rows": 900)"}) {
    SCOPED_TRACE(keys);
    const Settings table{R"(tables.item={"dim": 4, "init_std": 0.05, )" + keys + "}"};
    Report latest = train_day(1, table);
    for (Index day = 2; day <= 3; ++day) {
      const std::string yesterday = fmt::format("day{}", day - 1);
      const auto before = by_id(yesterday);

      const Report::Table grown = train_day(day, table + Settings{"train.steps=0"}, "grown").tables[1];

      std::string survivors;
      Index evicted = std::ssize(before);
      for (const auto& [id, values] : by_id("grown")) {
        if (!before.contains(id)) continue;
        ASSERT_EQ(values, before.at(id)) << id;
        survivors += dien_rows(fmt::format("1 u {0} c {0}|unseen c|c\n", id));
        --evicted;
      }
      const std::string input = folder_.write("survivors.tsv", survivors);
      EXPECT_TRUE(scores("grown", input) == scores(yesterday, input));
      EXPECT_EQ(grown.evicted, evicted);
      EXPECT_EQ(evicted >= 60, keys.find("evict_after") != keys.npos);
      EXPECT_EQ(grown.admitted >= 50, keys.find("\"rows\"") == keys.npos);
      latest = train_day(day, table);
    }
    EXPECT_GT(*latest.test->auc, *train_day(3, table + Settings{"train.warm_start=null"}, "cold").test->auc + 0.03);
  }
}

TEST_F(WarmStarts, TwoRunsOfOneEpochEqualOneRunOfTwo) {
  const std::string whole = bytes_of(project_.train(cpu_, {"train.epochs=2"}).weights);

  project_.train(cpu_, {}, "first");

  EXPECT_TRUE(bytes_of(project_.train(cpu_, {"train.warm_start=" + folder_ / "first"}, "first").weights) == whole);
}

TEST_F(WarmStarts, StateIsThatOfTheBestStepAndTheScheduleBeginsAgain) {
  const Settings halving{"optimizer.schedule.type=epoch", "train.epochs=4", "data.valid=test.tsv",
                         "train.monitor=logloss"};
  const Report first = train_day(1, halving);
  ASSERT_LT(first.best_step, first.steps);
  train_day(1, halving + Settings{"data.valid=null", fmt::format("train.steps={}", first.best_step)}, "cut");

  EXPECT_TRUE(read_file(folder_ / "day1/state/optimizer.safetensors") ==
              read_file(folder_ / "cut/state/optimizer.safetensors"));
  EXPECT_EQ(train_day(2, halving).epochs[0].lr, 0.02);
}

TEST_F(WarmStarts, CountsAddUpOverRunsAndIdsLapseAfterTheirRuns) {
  folder_.write("1.tsv", dien_rows("1 u a c a|b|d|d c|c|c|c\n0 u  c  \n"));
  folder_.write("2.tsv", dien_rows("1 u b c e c\n0 u d c  \n"));
  folder_.write("3.tsv", dien_rows("1 u e c f c\n0 u  c  \n"));
  const Settings counted{"tables.item.min_count=2", "tables.item.evict_after=2"};
  for (Index day = 1; day <= 3; ++day) train_day(day, counted);
  EXPECT_EQ(items_of("day1") + "," + items_of("day2") + "," + items_of("day3"), "a\nd\n,a\nd\nb\n,d\nb\ne\n");

  const Settings quotients =
      counted + Settings{"tables.item.evict_after=1", "tables.item.type=multihash", "tables.item.sizes=[3, 1]"};
  for (Index day = 1; day <= 3; ++day) train_day(day, quotients);
  EXPECT_EQ(items_of("day2") + "," + items_of("day3"), "b\nd\n,e\n\n");
}

TEST_F(WarmStarts, OnlyTheQuotientPartGrows) {
  const Settings table{"tables.item.type=multihash", "tables.item.compression=max"};
  train_day(1, table);
  train_day(2, table);

  EXPECT_THAT(SavedModel(folder_ / "day1").tables[1].sizes, testing::ElementsAre(18, 17));
  EXPECT_THAT(SavedModel(folder_ / "day2").tables[1].sizes, testing::ElementsAre(18, 21));
  EXPECT_THAT(refusal([&] { train_day(2, table + Settings{"tables.item.sizes=[20, 20]"}); }),
              says({"[20, 20]", "[18, 17]"}));
}

TEST_F(WarmStarts, AnotherModelOrADamagedStateIsRefused) {
  const auto refusal_of = [&](const Settings& settings) { return refusal([&] { train_day(2, settings); }); };
  EXPECT_THAT(refusal_of({}), says({"day1/model/weights.safetensors", "train.warm_start"}));
  train_day(1, {});

  EXPECT_THAT(refusal_of({"tables.item.dim=5"}),
              says({"\"tables.item.dim\" is 5, but 3 in", "day1/model/config.json"}));
  EXPECT_THAT(refusal_of({"optimizer.type=sgd"}), says({"optimizer.type", "sgd", "adam"}));
  EXPECT_THAT(refusal_of({"model.head=[9]"}), says({"model.head"}));
  folder_.write("day1/state/ids/item.tsv", "1\t0\tx\n");
  EXPECT_THAT(refusal_of({}), says({"ids/item.tsv", "damaged"}));
  train_day(1, {"train.seed=2"}, "other");
  folder_.write("day1/state/optimizer.safetensors", read_file(folder_ / "other/state/optimizer.safetensors"));
  EXPECT_THAT(refusal_of({}), says({"optimizer.safetensors", "other weights"}));
}

TEST_F(WarmStarts, EveryStoredStateStillContinues) {
  int states = 0;
  for (const auto& entry : std::filesystem::directory_iterator(source_folder() / "tests/fixtures")) {
    const Path& fixture = entry.path();
    if (!std::filesystem::exists(fixture / "state")) continue;
    const Finished done = run_command(
        folder_, fmt::format("din_train --config '{0}/model/config.json' --data '{0}' --set train.warm_start='{0}' "
                             "--set train.steps=0 --device cpu --output again --force",
                             fixture.string()));

    ASSERT_EQ(done.status, 0) << done.err;
    for (const std::string file : {"model/weights.safetensors", "state/optimizer.safetensors"}) {
      EXPECT_TRUE(bytes_of(read_tensors(folder_.path() / "again" / file)) == bytes_of(read_tensors(fixture / file)));
    }
    ++states;
  }
  EXPECT_GT(states, 0);
}

}  // namespace
}  // namespace din::test

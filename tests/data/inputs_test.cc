// Numbers, weights, fresh negatives, and the checks on users' rows.
#include <fmt/format.h>

#include <cmath>
#include <nlohmann/json.hpp>

#include "support/backends.h"
#include "support/training.h"

namespace din::test {
namespace {

using Parsed = nlohmann::json;

class Inputs : public testing::Test {
 protected:
  /// `row(n)` gives the cells under `header`.
  template <class Row>
  void write_rows(const std::string& header, int count, const Row& row) {
    std::string text = header + "\n";
    for (int number = 0; number < count; ++number) text += row(number) + "\n";
    folder_.write("train.csv", text);
  }
  Settings only(const std::string& features) const {
    return {"data.train=train.csv", "histories=[]", "features=" + features, R"(tables={"item": {}})",
            R"(model={"type": "dnn", "head": []})"};
  }
  Finished train(const Settings& settings, const std::string& flags = "") const {
    return run_command(
        folder_, fmt::format("din_train --device cpu --config config.json --output run --force {} --set '{}'", flags,
                             fmt::join(settings, "' --set '")));
  }
  Finished score(const std::string& rows) const {
    folder_.write("new.csv", rows);
    return run_command(folder_, "din_score --device cpu --model run --input new.csv --output -");
  }
  double first_score(const std::string& rows) const { return std::stod(score(rows).out.substr(6)); }

  TinyProject project_;
  const Scratch& folder_ = project_.folder();
  Device cpu_ = cpu_device();
};

TEST_F(Inputs, StatisticsComeFromTheTrainingRowsThatHaveAValue) {
  write_rows("label,x", 9, [](int n) { return fmt::format("{},{}", n % 2, n < 8 ? std::to_string(n) : ""); });
  folder_.write("test.csv", "label,x\n1,1000\n0,-1e38\n");
  const Settings settings = only(R"([{"column": "x"}, {"column": "x", "transform": "bucket", "buckets": 4}])");

  const auto trained = project_.train(cpu_, settings + Settings{"data.test=test.csv"});

  const plain::Tensors tensors = plain::tensors_of(trained.weights);
  EXPECT_EQ(tensors.at("features.0.mean").values[0], 3.5);
  EXPECT_NEAR(tensors.at("features.0.deviation").values[0], std::sqrt(5.25), 1e-6);
  EXPECT_THAT(tensors.at("features.1.edges").values, testing::ElementsAre(2, 4, 6));
  EXPECT_LT(*trained.report.test->logloss, 50);  // outliers are cut off
}

TEST_F(Inputs, WeightsAndTheNegativeRateMoveTheScoreAsTheirOddsSay) {
  write_rows("label,item,w", 64, [](int n) { return fmt::format("{},a,{}", n % 2, n % 2 == 1 ? 3 : 1); });
  const Settings settings = only(R"([{"column": "item", "table": "item"}])") +
                            Settings{"optimizer.type=sgd", "optimizer.lr=1", "train.epochs=100", "train.batch_size=64"};

  train(settings + Settings{"data.weight=w"});
  EXPECT_NEAR(first_score("item\na\n"), 0.75, 1e-3);
  train(settings + Settings{"data.negative_rate=0.25"});
  EXPECT_NEAR(first_score("item\na\n"), 0.2, 1e-3);
}

TEST_F(Inputs, ShowBatchPrintsValuesAndOffsets) {
  folder_.write("train.csv", "label,item,genres,price,items,all\n1,a,x|y,2.5,b|a,\"[[y], [x, y]]\"\n0,b,,,,\n");

  const Finished done = train({"data.train=train.csv", R"(features=[{"column": "price"}])",
                               R"(histories.0.fields=[{"target": "item", "history": "items", "table": "item"},
                                  {"target": "genres", "history": "all", "table": "category", "pool": "mean"}])"},
                              "--show-batch");

  const Parsed batch = Parsed::parse(done.out);
  EXPECT_EQ(batch["labels"], Parsed({1, 0}));
  EXPECT_THAT(batch["inputs"].get<std::vector<Parsed>>(),
              testing::UnorderedElementsAreArray(Parsed::parse(R"([
    {"column": "price", "values": [2.5, null]},
    {"column": "item", "table": "item", "values": [1, 2], "ids": ["a", "b"]},
    {"column": "genres", "table": "category", "offsets": [0, 2, 2], "values": [1, 2], "ids": ["x", "y"]},
    {"column": "items", "history": "clicks", "offsets": [0, 2, 2], "table": "item", "values": [2, 1], "ids": ["b", "a"]},
    {"column": "all", "history": "clicks", "offsets": [0, 2, 2], "table": "category", "event_offsets": [0, 1, 3],
     "values": [2, 1, 2], "ids": ["y", "x", "y"]}])")
                                                     .get<std::vector<Parsed>>()));
  EXPECT_FALSE(std::filesystem::exists(folder_ / "run"));
}

TEST_F(Inputs, FreshNegativesAreWholeItemsThatTheUserNeverClicked) {
  write_rows("label,user,item,category,item_history,category_history", 200, [](int n) {
    return fmt::format("{0},u{1},i{2},c{2},i{3},c{3}", 1 - n % 2, n / 4, n / 2 % 20, (n / 2 + 7) % 20);
  });
  const Config config = project_.config({"data.train=train.csv", "train.fresh_negatives=true"});
  const Job job(config, cpu_);
  const Dataset& rows = job.splits.train();
  const auto name = [&](Index column, std::uint32_t code) {
    return std::stoi(
        std::string(job.tables.indexes[config.schema.row_features()[column].table].vocabulary.id(code).substr(1)));
  };

  Index changed = 0;
  for (Index row = 0; row < rows.rows(); ++row) {
    std::array<std::vector<std::uint32_t>, 2> row_features;
    for (const Index epoch : {0, 1}) {
      row_features[epoch].assign(rows.row_features_of(row), rows.row_features_of(row + 1));
      job.draws.targets->replace(epoch + 1, row, row_features[epoch].data());
      const int item = name(1, row_features[epoch][1]);
      EXPECT_EQ(name(2, row_features[epoch][2]), item);
      EXPECT_EQ(item / 2 == row / 4 % 10, row % 2 == 0) << row;
      EXPECT_NE(item, (row / 2 + 7) % 20);
    }
    changed += row_features[0] != row_features[1] ? 1 : 0;
  }
  EXPECT_GT(changed, 80);
}

TEST_F(Inputs, PopularityIsReportedAndUnknownIdsInScoringGetAWarning) {
  write_rows("label,item", 12, [](int n) { return fmt::format("{},{}", n < 6 ? 1 : 0, "aaabbcabcabc"[n]); });
  folder_.write("test.csv", "label,item\n1,a\n1,c\n0,b\n0,new\n");

  const Finished done =
      train(only(R"([{"column": "item", "table": "item", "of_item": true}])") + Settings{"data.test=test.csv"});

  EXPECT_THAT(done.out, says({"item popularity alone: test auc 0.7500"}));
  EXPECT_THAT(score("item\nA\nb\n").err, says({"50% of the ids for table \"item\" are unknown"}));
  EXPECT_THAT(score("item\na\nb\n").err, testing::Not(says({"warning"})));
}

TEST_F(Inputs, SkippedRowsAreCountedAndLeaveNoTrace) {
  const Settings settings =
      only(R"([{"column": "item", "table": "item"}, {"column": "x"}])") + Settings{"data.skip_bad_rows=true"};
  folder_.write("train.csv", "label,item,x\n1,a,1\n0,b,2\n");
  const std::string want = bytes_of(project_.train(cpu_, settings).weights);
  folder_.write("train.csv", "label,item,x\n1,lost,3 kg\n1,a,1\n5,gone,1\n0,short\n0,b,2\n");

  const auto trained = project_.train(cpu_, settings);

  EXPECT_TRUE(bytes_of(trained.weights) == want);
  EXPECT_EQ(trained.report.skipped_rows[kTrain], 3);
  EXPECT_THAT(train(settings).err, says({"skipped 3 of the 5 rows", "train.csv:2: x", "train.csv:4: label"}));
}

}  // namespace
}  // namespace din::test

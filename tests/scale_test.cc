// Whole runs at their real sizes: what is learned, and in how much memory. The sanitizer build leaves them out.
#include <fmt/core.h>
#include <sys/resource.h>

#include <nlohmann/json.hpp>

#include "support/files.h"

namespace din::test {
namespace {

class AtScale : public testing::Test {
 protected:
  nlohmann::json train(const std::string& flags) const {
    const Finished done = run_command(folder_, "din_train --device cpu --output run --force " + flags);
    EXPECT_EQ(done.status, 0) << done.err;
    return nlohmann::json::parse(read_file(folder_ / "run/metrics.json"));
  }
  double test_auc(const std::string& flags) const { return train(flags).at("test").at("auc"); }

  Scratch folder_;
};

TEST_F(AtScale, SyntheticSignalNeedsAttention) {
  const double din = test_auc("--config synthetic.json");

  EXPECT_GT(din, 0.7);
  EXPECT_GE(din - test_auc("--config synthetic.json --set model.type=dnn"), 0.05);
}

TEST_F(AtScale, DienLearnsFromOrderAndDinCannot) {
  ASSERT_EQ(run_command(folder_, "din_synth --config synthetic_dien.json --output rows").status, 0);
  const double din = test_auc("--config rows/config.json --set model.type=din");
  EXPECT_NEAR(din, 0.5, 0.03);
  EXPECT_GE(test_auc("--config rows/config.json") - din, 0.05);

  folder_.write("shuffle.py", R"(
import pathlib, random
random.seed(1)
for path in sorted(pathlib.Path("rows").glob("*.tsv")):
    rows = [line.split("\t") for line in path.read_text().split("\n")[:-1]]
    for row in rows:
        events = list(zip(row[4].split("\2"), row[5].split("\2")))
        random.shuffle(events)
        row[4:] = map("\2".join, zip(*events))
    path.write_text("".join("\t".join(row) + "\n" for row in rows))
)");
  ASSERT_EQ(run_command(folder_, "python3 shuffle.py").status, 0);
  EXPECT_NEAR(test_auc("--config rows/config.json"), din, 0.03);
}

TEST_F(AtScale, BooksShapedEpochStaysUnderOneGibibyte) {
  const nlohmann::json metrics = train("--config synthetic_books.json --set train.batch_size=1024");

  rusage usage{};
  getrusage(RUSAGE_CHILDREN, &usage);
  EXPECT_EQ(metrics.at("steps"), 1061);
  EXPECT_LT(usage.ru_maxrss, 1 << 20) << "KiB";
}

/// The Amazon Beauty reviews are not part of the repository. DIN_BEAUTY names the folder with events.csv and items.csv.
class AtScaleOnBeauty : public AtScale {
 protected:
  void SetUp() override {
    const char* named = std::getenv("DIN_BEAUTY");
    const Path data = named != nullptr ? Path(named) : source_folder() / "../shared/data/amazon-beauty";
    if (!std::filesystem::exists(data)) GTEST_SKIP() << "the Beauty reviews are not at " << data;
    const Path script = source_folder() / "benchmarks/make_samples.py";
    ASSERT_EQ(run_command(folder_, fmt::format("python3 '{}' '{}' .", script.string(), data.string())).status, 0);
  }
};

TEST_F(AtScaleOnBeauty, DinWithTheDefaultsAndAUserFeatureReachesTheReference) {
  EXPECT_GE(
      test_auc(
          R"(--config amz_beauty.json --set tables.user={} --set 'features=[{"column": "user", "table": "user"}]')"),
      0.790);
}

TEST_F(AtScaleOnBeauty, BooksConfigRunsOnFilesSplitByUser) {
  const std::string split =
      R"(awk -F'\t' '{print > ($2 % 10 ? "local_train_splitByUser" : "local_test_splitByUser")}' test.tsv valid.tsv)";
  ASSERT_EQ(run_command(folder_, split).status, 0);

  const nlohmann::json metrics = train("--config amz_book.json --data .");

  EXPECT_GT(metrics.at("validations").size(), 3);
  EXPECT_GT(metrics.at("test").at("auc"), 0.7);
  EXPECT_EQ(metrics["epochs"][2]["lr"].get<float>(), 0.00025F);
}

}  // namespace
}  // namespace din::test

// The programs, as a user runs them.
#include <nlohmann/json.hpp>

#include "support/training.h"

namespace din::test {
namespace {

using std::filesystem::exists;

class Commands : public testing::Test {
 protected:
  Finished run(const std::string& line) const { return run_command(folder_, line); }
  Finished train(const std::string& flags = "") const {
    return run("din_train --config config.json --output run " + flags);
  }
  std::string weights() const { return read_file(folder_ / "run/model/weights.safetensors"); }

  TinyProject project_;
  const Scratch& folder_ = project_.folder();
};

TEST_F(Commands, AllAnswerHelpAndVersionAndRefuseBadUsage) {
  for (const std::string program :
       {"din_train", "din_score", "din_bench", "din_prepare", "din_compare", "din_export", "din_synth"}) {
    EXPECT_THAT(run(program + " --help").out, says({program, "--version"}));
    EXPECT_THAT(run(program + " --version").out, testing::StartsWith(program + " 0."));
    EXPECT_EQ(run(program).status, 2);
  }
  for (const std::string flags : {"--threads 0", "--device tpu", "--wrong", "stray", "--set optimizer.lrr=1"}) {
    EXPECT_EQ(train(flags).status, 2) << flags;
  }
  EXPECT_FALSE(exists(folder_ / "run"));
}

TEST_F(Commands, TrainingLeavesAModelAndMetricsAndLogsOnlyToStandardError) {
  const Finished done = train("--device cpu --set data.valid=train.tsv --set train.epochs=2");

  ASSERT_EQ(done.status, 0) << done.err;
  EXPECT_THAT(done.out, testing::StartsWith("model: run/model"));
  EXPECT_THAT(done.err, testing::AllOf(says({"device: cpu", "epoch 2: loss"}), testing::Not(says({"\r"}))));
  const nlohmann::json metrics = nlohmann::json::parse(read_file(folder_ / "run/metrics.json"));
  EXPECT_EQ(metrics.at("device"), "cpu");
  EXPECT_EQ(metrics.at("steps"), 10);
  EXPECT_GT(metrics.at("samples_per_second"), 0);
  EXPECT_EQ(metrics.at("valid"), metrics.at("epochs").at(metrics.at("best_epoch").get<int>() - 1).at("valid"));
  for (const char* figure : {"auc", "gauc", "logloss", "accuracy", "calibration"})
    EXPECT_GT(metrics["valid"].at(figure), 0);
  EXPECT_TRUE(metrics.at("test").is_null());
}

TEST_F(Commands, TerminalGetsAProgressBar) {
  const Finished done = run("TERM=xterm script -qec 'din_train --config config.json' /dev/null");

  EXPECT_THAT(done.out, says({"\r[", "%  epoch 1  loss ", " samples/s ", " left"}));
}

TEST_F(Commands, OutputDefaultsToANewFolderUnderRuns) {
  ASSERT_EQ(run("din_train --config config.json && din_train --config config.json").status, 0);

  EXPECT_EQ(run("ls runs/*/model/config.json | wc -l").out, "2\n");
}

TEST_F(Commands, DryRunPrintsShapesAndMemoryAndWritesNothing) {
  const Finished done = train("--dry-run");

  EXPECT_EQ(done.status, 0);
  EXPECT_THAT(done.out,
              says({"100 rows", "tables.item.weight", "[41, 3]", "attention.layers.0.weight", "[7, 24]", "total"}));
  EXPECT_FALSE(exists(folder_ / "run"));
}

TEST_F(Commands, ModelTooLargeForMemoryIsRefusedBeforeAnyWork) {
  const Finished done =
      train("--set tables.item.dim=65536 --set model.head=[65536,65536,65536] --set model.attention=[65536,65536]");

  EXPECT_EQ(done.status, 2);
  EXPECT_THAT(done.err, says({"training needs", "free"}));
}

TEST_F(Commands, ModelIsReplacedOnlyByForceAndOnlyByAGoodOne) {
  ASSERT_EQ(train().status, 0);
  const std::string good = weights();

  const Finished unforced = train("--set train.seed=2");
  const Finished diverged = train("--force --set optimizer.type=sgd --set optimizer.lr=1e30");

  EXPECT_EQ(unforced.status, 2);
  EXPECT_THAT(unforced.err, says({"--force"}));
  EXPECT_EQ(diverged.status, 1);
  EXPECT_THAT(diverged.err, says({"not finite at step 2", "optimizer.lr"}));
  EXPECT_TRUE(weights() == good);
  EXPECT_EQ(train("--force --set train.seed=2").status, 0);
  EXPECT_FALSE(weights() == good);
  EXPECT_EQ(run("ls -A run").out, "checkpoints\nmetrics.json\nmodel\nprogress.jsonl\nreport.html\nstate\n");
}

TEST_F(Commands, ForceNeverDeletesAFolderThatIsNoModel) {
  folder_.write("run/model/notes.txt", "mine");

  EXPECT_EQ(train("--force").status, 2);
  EXPECT_TRUE(exists(folder_ / "run/model/notes.txt"));
}

TEST_F(Commands, MissingBooksFilesSayWhereTheyComeFromAndWhatToTryInstead) {
  const Finished done = run("din_train --config amz_book.json");

  EXPECT_EQ(done.status, 2);
  EXPECT_THAT(done.err, says({"local_train_splitByUser", "github.com/mouna99/dien", "--config synthetic.json"}));
  EXPECT_FALSE(exists(folder_ / "runs"));
}

TEST_F(Commands, CudaWithoutAGpuIsAnErrorAndAutoSaysWhatItChose) {
  const std::string hidden = "CUDA_VISIBLE_DEVICES= din_train --config config.json --dry-run";

  const Finished forced = run(hidden + " --device cuda");

  EXPECT_EQ(forced.status, 1);
  EXPECT_THAT(forced.err, says({"no usable GPU", "--device cpu"}));
  EXPECT_THAT(run(hidden).err, says({"device: cpu", "no GPU is used because"}));
}

TEST_F(Commands, ScoringTakesPipesAndLeavesNoFileAfterABadRow) {
  ASSERT_EQ(train().status, 0);
  folder_.write("bad.tsv", read_file(folder_ / "train.tsv") + "1\tshort\n");
  const std::string score = "din_score --model run/model ";

  const Finished piped = run("cat train.tsv | " + score + "--input - --output - --batch-size 3 --device cpu");
  const Finished bad = run(score + "--input bad.tsv --output bad.csv");

  ASSERT_EQ(run(score + "--input train.tsv --output scores.csv --device cpu").status, 0);
  EXPECT_EQ(piped.out, read_file(folder_ / "scores.csv"));
  EXPECT_EQ(bad.status, 2);
  EXPECT_THAT(bad.err, says({"bad.tsv:101:"}));
  EXPECT_EQ(run("ls -A | grep bad.csv").out, "");
  EXPECT_EQ(run(score + "--input train.tsv --output ./train.tsv").status, 2);
  EXPECT_EQ(run(score + "--input - --output -").status, 2);
  EXPECT_EQ(run(score + "--input train.tsv --output /dev/full").status, 1);
  EXPECT_EQ(run("din_score --model nowhere --input train.tsv --output -").status, 2);
}

TEST_F(Commands, BenchPrintsItsFiguresAsJson) {
  const Finished done = run("din_bench --config config.json --seconds 0.05 --json");

  ASSERT_EQ(done.status, 0) << done.err;
  const nlohmann::json figures = nlohmann::json::parse(done.out);
  EXPECT_GT(figures.at("samples_per_second"), 0);
  EXPECT_GT(figures.at("scoring_samples_per_second"), 0);
  EXPECT_EQ(figures.at("batch_size"), 24);
}

TEST_F(Commands, WrittenSyntheticRowsTrainTheSameModel) {
  const std::string config =
      R"( --config config.json --set 'data={"format": "synthetic"}' --set data.synthetic.train_rows=500 )";

  const Finished done = run("din_synth" + config + "--output rows && din_train" + config +
                            "--output run && din_train --config rows/config.json --output again");

  ASSERT_EQ(done.status, 0) << done.err;
  EXPECT_TRUE(weights() == read_file(folder_ / "again/model/weights.safetensors"));
  EXPECT_EQ(run("din_synth" + config + "--output rows").status, 2);
}

}  // namespace
}  // namespace din::test

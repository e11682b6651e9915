// din_score from file to file: its formats, its metrics, its ranks and its mapped tables.
#include <fmt/format.h>

#include "metrics/sample.h"
#include "score/saved_model.h"
#include "support/backends.h"
#include "support/ranks.h"

namespace din::test {
namespace {

class Scoring : public TrainingCommand {
 protected:
  static constexpr const char* kNotes = R"(user,item,category,item_history,category_history,"note, free",id
u1,i1,c1,i2|i3,c2|c3,=1+1,007
u2,i2,c2,,,"two
lines, ""quoted""",-5
u3,i3,c3,i4,c4,@é,
)";

  Scoring() {
    succeed(din_train() + flags({"data.test=train.tsv", "optimizer.lr=0.05"}));
    folder_.write("notes.csv", kNotes);
  }

  static std::string score(const std::string& more) { return "din_score --model run " + more; }
  /// More than one chunk of the reader's.
  void write_many_rows() const {
    succeed(
        "for n in $(seq 40); do cat train.tsv; done >a; for n in $(seq 20); do cat a; done | awk -F'\\t' -v OFS='\\t' "
        "'{$2 = \"u\" NR % 97; print}' >many.tsv");
  }
};

TEST_F(Scoring, CsvKeepsTextAsTextAndRawKeepsItExactly) {
  const std::string line = score("--input notes.csv --output - --keep 'note, free' --keep id,item_history");
  const std::string without_scores = " | sed -E 's/^0\\.[0-9]+/S/'";

  EXPECT_EQ(
      succeed(line + without_scores).out,
      "score,\"note, free\",id,item_history\nS,'=1+1,007,i2|i3\nS,\"two\nlines, \"\"quoted\"\"\",-5,\nS,'@é,,i4\n");
  EXPECT_THAT(succeed(line + " --raw" + without_scores).out, says({"S,=1+1,007", "S,@é,"}));
}

TEST_F(Scoring, JsonLinesAndParquetHoldTheSameScoresAndTheExactText) {
  succeed(score("--input notes.csv --output plain.csv"));
  const std::vector<float> scores = read_scores(folder_ / "plain.csv");

  succeed(score("--input notes.csv --output out.jsonl --keep 'note, free'"));

  const nlohmann::json rows = nlohmann::json::parse(succeed("jq -s . out.jsonl").out);
  ASSERT_EQ(rows.size(), 3U);
  for (std::size_t row = 0; row < 3; ++row) EXPECT_EQ(rows[row].at("score").get<float>(), scores[row]);
  EXPECT_EQ(rows[0].at("note, free"), "=1+1");
  EXPECT_EQ(rows[1].at("note, free"), "two\nlines, \"quoted\"");
  EXPECT_EQ(succeed(score("--input notes.csv --output - --output-format jsonl --keep 'note, free'")).out,
            read_file(folder_ / "out.jsonl"));
  if (!std::filesystem::exists(module_path("libdin_parquet.so"))) GTEST_SKIP() << "this build has no Parquet";
  succeed(
      score("--input notes.csv --output out.parquet --keep user,item,category,item_history,category_history --keep "
            "'note, free'"));
  EXPECT_EQ(succeed(score("--input out.parquet --output - --output-format jsonl --keep 'note, free'")).out,
            read_file(folder_ / "out.jsonl"));
}

TEST_F(Scoring, MetricsAreThoseOfTraining) {
  const Finished done = succeed(score("--input train.tsv --output out.csv --metrics figures.json"));

  const nlohmann::json figures = nlohmann::json::parse(read_file(folder_ / "figures.json"));
  EXPECT_THAT(done.err, says({"98 labelled rows", "auc"}));
  EXPECT_EQ(figures.at("labelled_rows"), 98);
  for (const char* name : {"auc", "gauc", "logloss", "accuracy", "calibration", "ece"})
    EXPECT_NEAR(figures.at(name).get<double>(), metrics("run").at("test").at(name).get<double>(), 1e-12) << name;
}

TEST_F(Scoring, RefusalsLeaveTheEarlierOutputAndNothingElse) {
  write_many_rows();
  succeed("mkdir out && echo earlier >out/scores.csv && cp many.tsv late.tsv && echo 1 >>late.tsv");
  const std::vector<std::pair<std::string, std::vector<std::string>>> cases{
      {"--input late.tsv", {"late.tsv:78401"}},
      {"--input notes.csv --keep idd", {"notes.csv", "\"idd\"", "\"id\""}},
      {"--input notes.csv --keep id,id", {"\"id\"", "Keep it once"}},
      {"--input notes.csv --metrics out/figures.json", {"notes.csv", "--metrics needs labels"}},

      {"--input notes.csv --output-format xml", {"xml", "jsonl"}}};

  for (const auto& [given, parts] : cases) {
    const Finished done = run(score("--output out/scores.csv " + given));

    EXPECT_EQ(done.status, 2) << given;
    EXPECT_THAT(done.err, says(parts));
    EXPECT_EQ(run("ls -A out; cat out/*").out, "scores.csv\nearlier\n") << given;
  }
  EXPECT_EQ(run(score("--output out/scores.csv --input train.tsv --metrics nowhere/figures.json")).status, 1);
  EXPECT_EQ(read_file(folder_ / "out/scores.csv"), "earlier\n");
}

TEST_F(Scoring, RanksWriteWhatOneProcessDoes) {
  const std::string program = launch("din_score", "Mpi", 3);
  if (program.empty()) GTEST_SKIP() << "this build has no MPI";
  write_many_rows();
  succeed(score("--input many.tsv --output one.csv --keep user --metrics one.json"));

  succeed(program + " --model run --input many.tsv --output three.csv --keep user --metrics three.json");

  succeed("cmp one.csv three.csv && cmp one.json three.json");
  succeed("cut -f2 many.tsv >users && tail -n +2 three.csv | cut -d, -f2 | cmp - users");
  const Finished failed = run("echo 1 >>many.tsv; " + program + " --model run --input many.tsv --output bad.csv");
  EXPECT_THAT(failed.err, says({"many.tsv:78401"}));
  EXPECT_NE(failed.status, 0);
  EXPECT_FALSE(std::filesystem::exists(folder_ / "bad.csv"));
}

TEST_F(Scoring, SeveralGpusScoreAsTheCpuDoes) {
  const std::string real = launch("din_score", "Gpu", 2);
  const std::string program = real.empty() ? launch("din_score", "Emulated", 2) : real;
  if (program.empty()) GTEST_SKIP() << "this build has no emulator";
  succeed(score("--input train.tsv --output cpu.csv --device cpu"));

  succeed(program + " --model run --input train.tsv --output gpus.csv");

  EXPECT_THAT(read_scores(folder_ / "gpus.csv"),
              testing::Pointwise(testing::FloatNear(1e-6F), read_scores(folder_ / "cpu.csv")));
}

TEST_F(Scoring, ALargeTableIsMappedAndStillCheckedForDamage) {
  succeed(din_train() + flags({R"(tables.user={"type": "hash", "rows": 3000000, "dim": 3})", "optimizer.type=sgd",
                               "data.test=train.tsv"},
                              "large"));
  const std::string line = "din_score --device cpu --model large --input train.tsv --metrics figures.json --output ";
  Device cpu = cpu_device();
  EXPECT_TRUE(LoadedModel(folder_ / "large", cpu.backends()).mapping.has_value());
  EXPECT_FALSE(LoadedModel(folder_ / "run", cpu.backends()).mapping.has_value());
  succeed(line + "sound.csv");
  EXPECT_NEAR(nlohmann::json::parse(read_file(folder_ / "figures.json")).at("logloss").get<double>(),
              metrics("large").at("test").at("logloss").get<double>(), 1e-12);

  succeed("printf x | dd of=large/model/weights.safetensors bs=1 seek=20000000 conv=notrunc");

  const Finished done = run(line + "damaged.csv");
  EXPECT_EQ(done.status, 2);
  EXPECT_THAT(done.err, says({"weights.safetensors", "checksum"}));
  EXPECT_FALSE(std::filesystem::exists(folder_ / "damaged.csv"));
  succeed(line + "unchecked.csv --no-verify");
}

TEST(MetricSamples, KeepWholeGroupsWithinTheirLimit) {
  MetricSample sample(true, 1000);
  for (int row = 0; row < 20000; ++row) {  // each group ranks its own rows rightly, and all have different offsets
    const int group = row % 2000;
    const auto label = static_cast<float>(row / 2000 % 2);
    sample.add({(static_cast<float>(group) + label) / 1000, label, stable_hash(std::to_string(group), 0)});
  }

  EXPECT_EQ(sample.seen(), 20000);
  EXPECT_THAT(sample.kept(), testing::AllOf(testing::Gt(400), testing::Le(1000)));
  EXPECT_EQ(sample.kept() % 10, 0);
  EXPECT_EQ(metrics_of_task({}, 1, sample.rows()).gauc, 1);
  EXPECT_NEAR(metrics_of_task({}, 1, sample.rows()).auc.value_or(0), 0.5, 0.02);
}

}  // namespace
}  // namespace din::test

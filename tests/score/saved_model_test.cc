#include "score/saved_model.h"

#include <cmath>

#include "score/score_file.h"
#include "score/smaller_tables.h"
#include "support/backends.h"
#include "support/training.h"
#include "train/run.h"

namespace din::test {
namespace {

class SavedModels : public testing::Test {
 protected:
  SavedModels() { run_training(project_.config({"optimizer.lr=0.05"}), {{folder_ / "run"}}, cpu_); }

  std::string refusal_to_load() {
    return refusal([&] { LoadedModel(folder_ / "run/model", cpu_.backends()); });
  }
  std::vector<float> score(const std::string& input) {
    score_file({folder_ / "run/model", input, {folder_ / "scores.csv"}}, cpu_);
    return read_scores(folder_ / "scores.csv");
  }
  std::vector<HostTensor> tensors() {
    return copy_of(LoadedModel(folder_ / "run/model", cpu_.backends()).weights.model_tensors());
  }

  TinyProject project_;
  const Scratch& folder_ = project_.folder();
  const std::string weights_file_ = "run/model/weights.safetensors";
  Device cpu_ = cpu_device();
};

TEST_F(SavedModels, LoadsTheWeightsThatWereTrained) {
  EXPECT_TRUE(bytes_of(tensors()) == bytes_of(project_.train(cpu_, {"optimizer.lr=0.05"}, "again").weights));
}

TEST_F(SavedModels, ItsConfigTrainsTheSameModelAgain) {
  run_training(load_config({folder_ / "run/model/config.json", "", {}}), {{folder_ / "again"}}, cpu_);

  EXPECT_TRUE(read_file(folder_ / "again/model/weights.safetensors") == read_file(folder_ / weights_file_));
}

TEST_F(SavedModels, WrittenScoresReadBackAsTheSameFloats) {
  const Config config = project_.config();
  std::vector<float> want = score_saved(Job(config, cpu_), folder_ / "run");
  for (float& value : want) value = click_probability(value);

  EXPECT_EQ(score(folder_ / "train.tsv"), want);
}

TEST_F(SavedModels, UnseenAndEmptyIdsScoreAlikeAndNeedNoLabel) {
  const std::vector<float> scores =
      score(folder_.write("new.tsv", dien_rows("1 new new c1 i1|new new|c2\n   c1 i1| |c2\n")));

  ASSERT_EQ(scores.size(), 2);
  EXPECT_EQ(scores[0], scores[1]);
}

TEST_F(SavedModels, LongInputIsStreamedInOrder) {
  const std::vector<float> once = score(folder_ / "train.tsv");
  const std::string rows = read_file(folder_ / "train.tsv");
  std::string text;
  for (int copy = 0; copy < 1500; ++copy) text += rows;

  const std::vector<float> scores = score(folder_.write("long.tsv", text));

  ASSERT_EQ(scores.size(), 150'000);
  for (std::size_t row = 0; row < scores.size(); ++row) ASSERT_EQ(scores[row], once[row % 100]);
}

TEST_F(SavedModels, AnyCutOrFlippedBitInTheWeightsIsRefused) {
  const std::string sound = read_file(folder_ / weights_file_);
  for (std::size_t at = 0; at < sound.size(); at += 7) {
    std::string flipped = sound;
    flipped[at] = static_cast<char>(flipped[at] ^ (1 << at % 8));
    for (const std::string& damaged : {flipped, sound.substr(0, at)}) {
      folder_.write(weights_file_, damaged);
      ASSERT_THAT(refusal([&] { SafetensorsFile{folder_ / weights_file_}; }), says({"weights.safetensors: "})) << at;
    }
  }
}

TEST_F(SavedModels, ChangedOrMissingVocabularyIsRefused) {
  folder_.write("run/model/vocab/item.txt", "x" + read_file(folder_ / "run/model/vocab/item.txt"));
  EXPECT_THAT(refusal_to_load(), says({"vocab/item.txt", "not the one"}));
  std::filesystem::remove(folder_ / "run/model/vocab/item.txt");
  EXPECT_THAT(refusal_to_load(), says({"vocab/item.txt", "No such file"}));
}

TEST_F(SavedModels, TensorsThatDoNotFitTheConfigAreNamed) {
  const std::vector<HostTensor> sound = tensors();
  const auto refusal_after = [&](const auto& change) {
    std::vector<HostTensor> changed = sound;
    change(changed);
    write_tensors(folder_ / weights_file_, changed);
    return refusal_to_load();
  };

  EXPECT_THAT(refusal_after([](auto& all) { all.pop_back(); }), says({"head.layers.2.bias", "missing"}));
  EXPECT_THAT(refusal_after([](auto& all) { all.push_back({"extra", {1}, {0}}); }), says({"\"extra\""}));
  EXPECT_THAT(refusal_after([](auto& all) { all.back().shape = {1, 1}; }), says({"head.layers.2.bias", "[1, 1]"}));
  EXPECT_THAT(refusal_after([](auto& all) { all[0].values[2] = NAN; }), says({"tables.category.weight", "NaN"}));
}

TEST_F(SavedModels, WeightsWithoutMetadataLoad) {
  const std::string want = bytes_of(tensors());
  std::string bytes = read_file(folder_ / weights_file_);
  const std::size_t begin = bytes.find("\"__metadata__\"");
  const std::size_t length = bytes.find("},", begin) + 2 - begin;
  folder_.write(weights_file_, bytes.replace(begin, length, length, ' '));

  EXPECT_TRUE(bytes_of(tensors()) == want);
}

using SmallerTables = OnBackend;

TEST_P(SmallerTables, HoldEachWeightWithinHalfAStepAndScoreAsTheirValuesDo) {
  const TinyProject project;
  const Scratch& folder = project.folder();
  const Settings wide{"tables.item.dim=32", "tables.category.dim=5", "tables.user.dim=1",
                      "tables.category.placement=host"};
  const std::vector<HostTensor> exact = project.train(device_, wide).weights;
  const Job job(project.config(wide), device_);
  for (const Index bits : {8, 16}) {
    const Path small = folder / std::to_string(bits);
    write_with_smaller_tables(folder / "run", bits, small / "model");

    const std::vector<HostTensor> rounded = read_tensors(small / "model" / kWeightsFile);
    ASSERT_EQ(rounded.size(), exact.size());
    for (std::size_t at = 0; at < exact.size(); ++at) {
      const bool is_packed = exact[at].name.starts_with("tables.") && exact[at].shape[1] > 1;
      const auto width = static_cast<std::size_t>(exact[at].shape.back());
      for (std::size_t cell = 0; cell < exact[at].values.size(); ++cell) {
        const auto [least, most] =
            std::ranges::minmax(std::span(exact[at].values).subspan(cell / width * width, width));
        const double half_step = 0.51 * std::max(most, -least) / ((1 << (bits - 1)) - 1);
        ASSERT_NEAR(rounded[at].values[cell], exact[at].values[cell], is_packed ? half_step : 0) << exact[at].name;
      }
    }
    expect_twins_predictions(job, rounded, score_saved(job, small));
    const LoadedModel model(small, device_.backends());
    EXPECT_EQ(model.weights.tables().rows_of(1).stride(), 1 + bits) << "in memory, a row of 32 weights stays packed";
  }
}

DIN_RUN_ON(SmallerTables, main_backends());

TEST_F(SavedModels, ExportingSmallerTablesReportsTheChangeInAucAndReplacesNothing) {
  const std::string line = "din_export --device cpu --model run --input train.tsv --table-bits ";

  const Finished done = run_command(folder_, line + "8 --output small/");

  EXPECT_EQ(done.status, 0) << done.err;
  EXPECT_THAT(done.out, says({"67% of", "auc"}));
  EXPECT_EQ(run_command(folder_, "din_export --model small --output small.onnx").status, 0);
  EXPECT_THAT(run_command(folder_, line + "8 --output run").err, says({"run: it exists already"}));
  EXPECT_THAT(run_command(folder_, line + "4 --output four").err, says({"8 or 16"}));
  EXPECT_THAT(run_command(folder_, line + "16 --model small --output wider").err, says({"only 8 bits"}));
}

TEST_F(SavedModels, AnyFlippedBitInPackedTablesIsRefused) {
  write_with_smaller_tables(folder_ / "run", 8, folder_ / "small");
  const std::string sound = read_file(folder_ / "small/weights.safetensors");
  for (std::size_t at = 0; at < sound.size(); at += 3) {
    std::string flipped = sound;
    flipped[at] = static_cast<char>(flipped[at] ^ (1 << at % 8));
    const std::string damaged = folder_.write("damaged.safetensors", flipped);
    ASSERT_THAT(refusal([&] { SafetensorsFile{damaged}; }), says({"damaged.safetensors: "})) << at;
  }
}

// Each folder holds a model as that format version saved it, and the scores of an independent pass in float64.
TEST(StoredFormats, EveryVersionStillGivesItsScores) {
  const Scratch scratch;
  Device cpu = cpu_device();
  int fixtures = 0;
  for (const auto& entry : std::filesystem::directory_iterator(source_folder() / "tests/fixtures")) {
    const Path& fixture = entry.path();
    if (!fixture.filename().string().starts_with("model-")) continue;
    score_file({fixture / "model", fixture / "rows.*", {scratch / "scores.csv"}}, cpu);

    EXPECT_THAT(read_scores(scratch / "scores.csv"),
                testing::Pointwise(testing::FloatNear(1e-6F), read_scores(fixture / "scores.csv")));
    ++fixtures;
  }
  EXPECT_GT(fixtures, 0);
}

}  // namespace
}  // namespace din::test

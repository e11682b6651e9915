// Whole models and whole training steps, on every back end.
#include <fmt/core.h>

#include <cmath>
#include <cstdlib>

#include "score/scorer.h"
#include "support/backends.h"
#include "support/operation.h"
#include "support/stepping.h"
#include "support/training.h"
#include "train/bench.h"
#include "train/job.h"

namespace din::test {
namespace {

double distance(const std::vector<float>& a, const std::vector<float>& b) {
  double squares = 0;
  for (std::size_t at = 0; at < a.size(); ++at) squares += std::pow(static_cast<double>(a[at]) - b[at], 2);
  return std::sqrt(squares);
}

using EveryModel = CaseOnBackend<ModelCase>;

TEST_P(EveryModel, OneSgdStepFollowsTheTwinsFiniteDifferences) { expect_twins_gradients(device_, given().settings); }

TEST_P(EveryModel, ScoresMatchTheTwinWhateverTheBatchAndTheNeighbours) {
  const TinyProject project(40);
  const Settings settings = given().settings + Settings{"optimizer.lr=0.05"};
  const std::vector<HostTensor> tensors = project.train(device_, settings).weights;
  const Config config = project.config(settings);
  const Job job(config, device_);

  const std::vector<float> together = score_saved(job, project.folder() / "run");

  expect_twins_predictions(job, tensors, together);
  for (const Index batch_size : {1, 7}) {
    const std::vector<float> apart = score_saved(job, project.folder() / "run", batch_size);
    if (backend().name() == "cpu") {
      EXPECT_EQ(apart, together);
    }
    for (std::size_t row = 0; row < apart.size(); ++row) {
      EXPECT_NEAR(click_probability(apart[row]), click_probability(together[row]), 1e-6);
    }
  }
}

DIN_RUN_CASES_ON(EveryModel, main_backends(), model_cases());

/// Each model under one optimizer, in turn; with DIN_FULL_TESTS set, under all.
std::vector<ModelCase> training_cases() {
  const std::vector<ModelCase> optimizers{{"sgd", {"optimizer.type=sgd", "optimizer.lr=0.1"}},
                                          {"adam", {"optimizer.lr=0.002", "optimizer.schedule.type=cosine"}},
                                          {"adagrad_clipped",
                                           {"optimizer.type=adagrad", "optimizer.lr=0.01", "optimizer.table_lr=0.03",
                                            "optimizer.clip_norm=0.05", "optimizer.weight_decay=0.1"}}};
  std::vector<ModelCase> cases;
  for (const ModelCase& model : model_cases()) {
    const bool all = std::getenv("DIN_FULL_TESTS") != nullptr || cases.empty();
    for (std::size_t turn = 0; turn < (all ? optimizers.size() : 1); ++turn) {
      const ModelCase& optimizer = optimizers[cases.size() % optimizers.size()];
      cases.push_back({model.name + "_" + optimizer.name, model.settings + optimizer.settings});
    }
  }
  cases.push_back(
      {"default_widths",
       Settings{R"(model={"type": "din"})", "tables.item.dim=18", "tables.category.dim=18"} + optimizers[0].settings});
  // Every cell, on the chip and in steps, with sampled negatives. A batch has lengths 0, 1 and the maximum.
  for (const std::string cell : {"augru", "alibaba", "agru", "aigru", "gru"}) {
    for (const std::string hidden : {"36", "256"}) {
      const Settings shape{"model.cell=" + cell, "model.hidden=" + hidden, "histories.0.max_length=5",
                           "train.batch_size=12", "train.steps=2"};
      cases.push_back({"dien_" + cell + hidden, tiny_dien(false) + shape + optimizers[0].settings});
    }
  }
  return cases;
}

using CudaTraining = CaseOnBackend<ModelCase>;

// At the default start values attention is almost uniform, and a comparison of weights cannot see it. So the tables
// start wide, and each tensor's error is held against that tensor's own change.
TEST_P(CudaTraining, ChangesEveryTensorAsTheCpuDoes) {
  const TinyProject project;
  const Settings settings = given().settings + Settings{"train.epochs=2", "train.shuffle=true"};
  Device cpu = cpu_device();
  const std::vector<HostTensor> start = project.train(cpu, settings + Settings{"train.steps=0"}).weights;
  const TinyProject::Trained want = project.train(cpu, settings);

  const TinyProject::Trained got = project.train(device_, settings);

  const Config config = project.config(settings);
  const double tolerance = config.optimizer.type == OptimizerType::kSgd ? 0.005 : 0.05;
  const std::string shift = "attention.layers.2.bias";  // softmax ignores it, so its gradient is rounding noise
  for (std::size_t at = 0; at < start.size(); ++at) {
    if (plain::model_key(config, "softmax", true) && start[at].name.ends_with(shift)) continue;
    if (is_shift_of_softmax_task(config, start[at].name)) continue;
    const std::vector<float>& wanted = want.weights[at].values;
    const double rounding = 5e-7 * distance(wanted, std::vector<float>(wanted.size())) + 3e-8;
    const double allowed = start[at].name.starts_with("tables.") ? 2.5e-4 : tolerance;
    EXPECT_LE(distance(got.weights[at].values, wanted), allowed * distance(wanted, start[at].values) + rounding)
        << start[at].name;
  }
  EXPECT_NEAR(got.report.epochs.back().losses.total, want.report.epochs.back().losses.total, 1e-5);
  for (std::size_t at = 0; at < want.report.epochs.back().losses.helpers.size(); ++at)
    EXPECT_NEAR(got.report.epochs.back().losses.helpers.at(at).second,
                want.report.epochs.back().losses.helpers[at].second, 1e-5);
  EXPECT_EQ(got.report.device, "cuda");
}

DIN_RUN_CASES_ON(CudaTraining, cuda_backends(), training_cases());

using Repeating = OnBackend;

TEST_P(Repeating, TwoRunsAreByteIdenticalWhenOneIdFillsHalfOfEachBatch) {
  const TinyProject project;
  const Index batch = GetParam() == "Gpu" ? 8192 : 300;  // the emulator is slow; a GPU needs many blocks to race
  const Settings settings{
      R"(data={"format": "synthetic", "synthetic": {"skew": 2.2, "valid_rows": 0, "test_rows": 0}})",
      "data.synthetic.train_rows=" + std::to_string(3 * batch), "train.batch_size=" + std::to_string(batch)};
  const Config config = project.config(settings);
  const Job job(config, device_);
  const std::span<const std::uint32_t> ids = job.splits.train().lists[0].ids;
  std::map<std::uint32_t, std::size_t> categories;
  for (std::size_t at = 1; at < ids.size(); at += 2) ++categories[ids[at]];
  ASSERT_TRUE(std::any_of(categories.begin(), categories.end(), [&](auto id) { return 4 * id.second > ids.size(); }));

  for (const Settings& model : {Settings{}, tiny_dien(false)}) {
    if (GetParam() == "Emulated") emulator_controls().reversed = false;
    const std::string first = bytes_of(project.train(device_, settings + model).weights);
    if (GetParam() == "Emulated") emulator_controls().reversed = true;

    EXPECT_TRUE(first == bytes_of(project.train(device_, settings + model).weights));
  }
}

TEST_P(Repeating, DivergenceNamesTheFirstBadStep) {
  const TinyProject project;
  const auto diverge = [&] { project.train(device_, {"optimizer.type=sgd", "optimizer.lr=1e30"}); };

  EXPECT_THAT(refusal<RunError>(diverge), says({"the loss is not finite at step 2.", "optimizer.lr"}));
}

DIN_RUN_ON(Repeating, main_backends());

using Profiling = OnBackend;

// The profiler captures no graph, and cuDNN's calls are made between graphs.
TEST_P(Profiling, TimesAGruThatRunsOnCudnn) {
  const TinyProject project(24);
  const Config config = project.config(tiny_dien(false) + Settings{"train.cudnn=true"});
  BenchOptions options;
  options.seconds = 0.001;
  options.profiles = true;

  EXPECT_THAT(run_bench(config, options, device_), says({"GruForward", "GruBackward"}));
}

DIN_RUN_ON(Profiling, (std::vector<std::string>{"Emulated", "Gpu"}));

using EmulatedSteps = WithBackend;

TEST_F(EmulatedSteps, EachIsOneGraphLaunchWithNoAllocationAndNoSynchronisation) {
  open("Emulated");
  if (IsSkipped()) return;
  const TinyProject project(24);
  Stepping run(project.config(), device_);
  run.step();
  const emulator::Controls before = emulator_controls();

  for (Index number = 2; number <= 11; ++number) run.step();

  EXPECT_EQ(emulator_controls().graph_launches, before.graph_launches + 10);
  EXPECT_EQ(emulator_controls().allocations, before.allocations);
  EXPECT_EQ(emulator_controls().synchronisations, before.synchronisations);
  EXPECT_EQ(run.stepper.losses().rows, 11 * 24);
}

// It prints the figures of docs/performance.md.
TEST_F(EmulatedSteps, NothingButTheBatchCrossesTheBus) {
  open("Emulated");
  if (IsSkipped()) return;
  for (const std::string model : {"din", "dien"}) {
    Stepping run(load_config({"synthetic_books.json",
                              "",
                              {"model.type=" + model, "train.batch_size=32", "tables.user.dim=18",
                               R"(data.synthetic={"train_rows": 32, "mean_length": 14})"}}),
                 device_);
    const auto counts_after_a_step = [&] {
      run.step();
      EXPECT_GT(run.stepper.losses().rows, 0);  // it waits for the step
      return emulator_controls();
    };
    const emulator::Controls before = counts_after_a_step();

    const emulator::Controls after = counts_after_a_step();

    const Index events = run.job.splits.train().lists[0].offsets.back();
    const Index bytes = after.bytes_copied - before.bytes_copied;
    fmt::print("{}: {} kernels, {} bytes, {} events\n", model, after.kernels - before.kernels, bytes, events);
    EXPECT_EQ(after.graph_launches, before.graph_launches + 1);
    EXPECT_GT(after.kernels, before.kernels);
    EXPECT_LT(bytes, 1024 + 64 * 32) << "a few words for each row, and none for its events";
  }
}

}  // namespace
}  // namespace din::test

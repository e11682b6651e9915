// The CUDA back end joins independent work into few launches. These tests hold that to changing no bit, and hold the
// products that it fuses to the CPU's results.
#include <fmt/core.h>

#include "layers/combine.h"
#include "layers/dense.h"
#include "layers/mlp.h"
#include "models/network/kernel_choices.h"
#include "score/saved_model.h"
#include "support/backends.h"
#include "support/operation_cases.h"
#include "support/stepping.h"
#include "support/tensors.h"
#include "support/training.h"
#include "train/hard_negatives.h"
#include "train/profile.h"
#include "train/run.h"

namespace din::test {
namespace {

constexpr double kTf32Rounding = 0x1p-11;

/// Some MLPs read one input, as heads and experts do.
OperationCase heads_case(const std::string& name, Index rows, Index inputs, Index heads, const MlpSpec& spec) {
  const auto build = [=](const Scope& scope, NamedValues& in) {
    Values outputs;
    for (Index head = 0; head < heads; ++head) outputs.push_back(mlp(scope / head, in["x"], spec));
    return concat(outputs);
  };
  return {name, plain::Lengths(rows), {{"x", Axis::rows(), inputs}}, build};
}

OperationCase dense_on_positions_case() {
  const auto build = [](const Scope& scope, NamedValues& in) {
    return dense(in["x"], dense_weights(scope, 13, 6, false));
  };
  return {"positions_in_slices", {300, 0, 470}, {{"x", Axis::positions(0), 13}}, build};
}

// A rectifier's gradient jumps at zero, so only the smooth activations are held to the CPU's gradients.
std::vector<OperationCase> tf32_cases() {
  return {heads_case("dice", 150, 131, 2, {{70, 9}, Activation::kDice}),
          heads_case("dice_in_slices", 530, 5, 1, {{8}, Activation::kDice}),
          heads_case("more_heads_than_terms", 7, 3, 11, {{4}, Activation::kSigmoid}),
          dense_on_positions_case(),
          fused_dense_case(Prelude::kNorm, {70, 0, 9}, 70, 67),
          fused_dense_case(Prelude::kGate, {70, 0, 9}, 67, 70),
          causal_attention_case({130, 0, 3}, 2, 35),
          catalogue_loss_case(10, 1, 5, 3),
          catalogue_loss_case(70, 1, 67, 5, true),
          catalogue_loss_case(210, 3, 131, 140),
          catalogue_loss_case(1030, 1, 1030, 4)};
}

using Tf32Products = CaseOnBackend<OperationCase>;

void expect_cpus_results_in_tf32(Backend& backend, const OperationCase& op, std::optional<float> earlier) {
  OperationRun exact(op);
  OperationRun rounded(op);
  rounded.precision = Precision::kTf32;

  exact.run(*cpu_device(1).backend, Mode::kTraining, earlier);
  rounded.run(backend, Mode::kTraining, earlier);

  expect_close(rounded.result, exact.result, 6 * kTf32Rounding);
  for (const auto& [name, gradient] : exact.gradients) {
    SCOPED_TRACE(name);
    expect_close(rounded.gradients.at(name), gradient, 12 * kTf32Rounding);
  }
}

TEST_P(Tf32Products, MatchTheCpuWithinAFewRoundings) { expect_cpus_results_in_tf32(backend(), given(), {}); }

TEST_P(Tf32Products, AddToEarlierGradients) { expect_cpus_results_in_tf32(backend(), given(), 0x1p-6F); }

DIN_RUN_CASES_ON(Tf32Products, cuda_backends(), tf32_cases());

/// Launches each kernel as it comes, so nothing is reordered or fused.
class OneByOne : public ProfilingBackend {
 public:
  using ProfilingBackend::ProfilingBackend;
  Launch observe(std::type_index, const Work&, Launch call) override { return call; }
};

/// Shares the arena's bytes wherever it can, as a batch of gigabytes has to.
class TightArena : public OneByOne {
 public:
  explicit TightArena(const std::shared_ptr<Backend>& real) : OneByOne(real), real_(*real) {}
  std::size_t unshared_arena_bytes() const override { return 0; }
  Launch compile(std::vector<Launch> launches) override { return real_.compile(std::move(launches)); }

 private:
  Backend& real_;
};

std::string weights_after_steps(const Config& config, Device& device, Index steps) {
  Stepping run(config, device);
  for (Index step = 0; step < steps; ++step) run.stepper.step(run.job.batch(run.job.epoch_order(1), 0), {.share = 1});
  run.stepper.settle();
  return bytes_of(copy_of(run.state.weights.exact_tensors())) + std::to_string(run.stepper.losses().sum(0));
}

void expect_bits_of_one_by_one(const Config& config, Device& device) {
  Device one_by_one(1, std::make_unique<OneByOne>(device.backend));
  Device tight(1, std::make_unique<TightArena>(device.backend));
  const std::string want = weights_after_steps(config, one_by_one, 2);

  EXPECT_TRUE(weights_after_steps(config, device, 2) == want);
  EXPECT_TRUE(weights_after_steps(config, tight, 2) == want);
}

std::vector<ModelCase> joined_cases() {
  const Settings clipped{"optimizer.clip_norm=0.1", "optimizer.average_half_life=1"};
  return {{"tasks", tiny_tasks() + clipped +
                        Settings{"model.dropout=0.2", R"(model.experts={"own": 1, "widths": [5]})", "model.cross={}"}},
          {"heads", tiny_tasks()},
          {"prelu", {"model.activation=prelu", "histories.0.positions=true"}},
          {"dien", tiny_dien(false) + clipped + Settings{"model.cell=aigru"}}};
}

using JoinedLaunches = CaseOnBackend<ModelCase>;

TEST_P(JoinedLaunches, GiveTheBitsOfKernelsLaunchedOneByOne) {
  const TinyProject project(24);
  expect_bits_of_one_by_one(project.config(given().settings + Settings{"train.precision=auto"}), device_);
}

DIN_RUN_CASES_ON(JoinedLaunches, cuda_backends(), joined_cases());

/// Invented logs with the columns of KuaiRand and of the Beauty reviews, and din_init's configs for them.
class FirstConfigs : public OnBackend {
 protected:
  Config of_impressions(Index vector_width) const {
    write_table("events.csv", "user,item,time,tab,click,long_view,like,profile,play_ms", 600, [](Index line) {
      return fmt::format("u{},i{},{},t{},{:d},{:d},{:d},{:d},{}", line % 97, line * 7 % 61, 1'650'000'000 + 2000 * line,
                         line % 3, line % 2 == 0, line % 5 == 0, line % 7 == 0, line % 11 == 0, line * line % 9973);
    });
    write_table("earlier.csv", "user,item,time,action", 300, [](Index line) {
      return fmt::format("u{},i{},{},a{}", line % 97, line % 61, 1'640'000'000 + line, line % 4);
    });
    write_table("items.csv", "item,author,upload_type,duration_ms,tags", 61, [](Index item) {
      return fmt::format("i{},a{},k{},{}.5,t{}|s{}", item, item % 41, item % 3, 1000 + item * item, item % 13,
                         item % 5);
    });
    write_table("users.csv", "user,activity,is_author,follows,fans,days", 97, [](Index user) {
      return fmt::format("u{},a{},b{},c{},d{},e{}", user, user % 3, user % 2, user % 7, user % 5, user % 4);
    });
    write_table("vectors.csv", "item,vector", 61, [&](Index item) {
      std::string line = fmt::format("i{},0.5", item);
      for (Index at = 1; at < vector_width; ++at) line += fmt::format("|0.{}", item * at % 89);
      return line;
    });
    return first_config(
        fmt::format("--users users.csv --earlier earlier.csv --label click --label long_view --label like "
                    "--label profile --value play_ms --keep tab {}",
                    vector_width > 0 ? "--item-vectors vectors.csv" : ""));
  }

  Config of_clicks(const std::string& flags = "") const {
    write_table("events.csv", "user,item,time", 300,
                [](Index line) { return fmt::format("u{},i{},{}", line / 6, line * 7 % 43, line % 6); });
    write_table("items.csv", "item,category,attributes", 43,
                [](Index item) { return fmt::format("i{},c{},a{}|b{}", item, item % 5, item % 7, item % 3); });
    return first_config(flags, {"train.batch_size=20"});
  }

  /// They include those that draw a ranker's negatives. It prints the figures of docs/performance.md.
  Index kernels_of_a_step(const Config& config) {
    Stepping run(config, device_);
    const std::vector<std::uint32_t> order = run.job.epoch_order(1);
    std::optional<HardNegatives> negatives;
    if (config.model.has_two_stages()) negatives.emplace(run.job, run.state.weights);
    EXPECT_EQ(run.stepper.losses().rows, 0);  // It waits for the start values.
    const long before = emulator_controls().kernels;
    BatchRows batch = run.job.batch(order, 0);
    if (negatives) batch.row_features = negatives->draw(batch);
    run.stepper.step(batch, {});
    EXPECT_GT(run.stepper.losses().rows, 0);
    fmt::print("a step has {} kernels\n", emulator_controls().kernels - before);
    return emulator_controls().kernels - before;
  }

 private:
  void write_table(const std::string& file, std::string text, Index lines,
                   const std::function<std::string(Index)>& line_of) const {
    for (Index line = 0; line < lines; ++line) text += "\n" + line_of(line);
    folder_.write(file, text + "\n");
  }

  Config first_config(const std::string& flags, const Settings& settings = {}) const {
    const Finished done =
        run_command(folder_, "din_init --events events.csv --items items.csv --force --output log.json " + flags);
    EXPECT_EQ(done.status, 0) << done.err;
    return load_config({folder_ / "log.json", "", settings});
  }

  Scratch folder_;
};

TEST_P(FirstConfigs, GiveTheBitsOfKernelsLaunchedOneByOne) {
  expect_bits_of_one_by_one(of_clicks(), device_);
  expect_bits_of_one_by_one(of_clicks("--encoder sequence"), device_);
}

TEST_P(FirstConfigs, TrainAndScoreOnTensorCoresWithNoFlag) {
  Config config = of_clicks();
  config.train.steps = 1;
  config.report.ranking_rows = 4;
  const Scratch folder;
  RunOptions options;
  options.output = folder / "run";

  testing::internal::CaptureStderr();
  run_training(config, options, device_);
  log_scoring_kernels(load_model(options.output, device_.backends())->weights);
  const std::string log = testing::internal::GetCapturedStderr();

  EXPECT_THAT(log, says({"attention (keys of 128, layers [32]) runs on tensor cores",
                         "the dense layers run on tensor cores", "vectors of 128) runs on tensor cores"}));
  EXPECT_THAT(log, testing::Not(says({"general"})));
}

DIN_RUN_ON(FirstConfigs, cuda_backends());

using KernelCounts = FirstConfigs;

TEST_P(KernelCounts, OfAStepStayWithinTheirLimits) {
  EXPECT_LE(kernels_of_a_step(of_impressions(0)), 60);
  EXPECT_LE(kernels_of_a_step(of_impressions(384)), 64);
  EXPECT_LE(kernels_of_a_step(of_clicks()), 80);
  Config sequence = of_clicks("--encoder sequence");
  sequence.model.shortlist->sequence->layers = 2;
  EXPECT_LE(kernels_of_a_step(sequence), 80);
}

DIN_RUN_ON(KernelCounts, std::vector<std::string>{"Emulated"});

using FastScoring = OnBackend;

TEST_P(FastScoring, IsTheDefaultOfAnAutoModelAndStaysCloseToTheCpu) {
  const TinyProject project(24);
  Device cpu = cpu_device(1);
  const Settings settings = tiny_dien(false) + Settings{"train.precision=auto"};
  testing::internal::CaptureStderr();
  project.train(cpu, settings);
  EXPECT_THAT(testing::internal::GetCapturedStderr(), testing::Not(says({"precision"})));
  const auto score_on = [&](Device& device) {
    return score_saved(Job(project.config(settings), device), project.folder() / "run");
  };
  const std::vector<float> exact = score_on(cpu);

  const std::vector<float> fast = score_on(device_);
  device_.scoring_precision = Precision::kFp32;
  const std::vector<float> in_fp32 = score_on(device_);

  // These are logits, which move four times as far as a probability at most does.
  EXPECT_THAT(fast, testing::Pointwise(testing::FloatNear(0.04F), exact));
  EXPECT_THAT(in_fp32, testing::Pointwise(testing::FloatNear(1e-4F), exact));
  EXPECT_NE(fast, in_fp32);
}

DIN_RUN_ON(FastScoring, cuda_backends());

}  // namespace
}  // namespace din::test

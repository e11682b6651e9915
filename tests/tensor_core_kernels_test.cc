// The bf16 kernels of compile-time shape. The CPU's float32 results, which the operations' own tests hold to the plain
// twins, are the truth here.
#include <fmt/format.h>

#include <cmath>

#include "config/shipped.h"
#include "layers/compiled_shapes.h"
#include "support/backends.h"
#include "support/operation_cases.h"
#include "support/training.h"

namespace din::test {
namespace {

/// Rounding to bfloat16 changes a number by up to this share of its size.
constexpr double kBf16Rounding = 0x1p-8;

std::vector<Index> hidden_widths(const MlpShape& shape) {
  if (shape.second == 0) return {shape.first};
  return {shape.first, shape.second};
}

/// A softmax is left out, because the bias before it has a gradient of zero, which has no relative error.
OperationCase compiled_attention(const std::string& name, const plain::Lengths& lengths, const MlpShape& shape) {
  return attention_case(fmt::format("{}_{}_{}", shape.left, fmt::join(hidden_widths(shape), "_"), name), lengths,
                        shape.left, {hidden_widths(shape), false});
}

OperationCase compiled_auxiliary(const std::string& name, const plain::Lengths& lengths, const MlpShape& shape) {
  return auxiliary_case(fmt::format("{}_{}_{}", shape.right, fmt::join(hidden_widths(shape), "_"), name), lengths,
                        shape.left, shape.right, hidden_widths(shape));
}

std::vector<OperationCase> compiled_cases() {
  // Empty histories come first, last and in between. One ends exactly with a warp's rows, and one spans two tiles.
  const plain::Lengths mixed{0, 1, 63, 0, 0, 100, 2, 33, 7, 0};
  const plain::Lengths short_ones = many_short(150, 4);
  std::vector<OperationCase> cases;
  for (const MlpShape& shape : kAttentionShapes) cases.push_back(compiled_attention("mixed", mixed, shape));
  for (const MlpShape& shape : kAuxiliaryShapes) cases.push_back(compiled_auxiliary("mixed", mixed, shape));
  for (const auto& [inputs, hidden] : kGruShapes) {
    const std::string name = fmt::format("of_{}", inputs);
    cases.push_back(gru_case(name, mixed, inputs, {hidden}, false));
    cases.push_back(gru_case(name, short_ones, inputs, {hidden, GruCell::kAugru}, true));
  }
  cases.push_back(compiled_attention("short", short_ones, kAttentionShapes[0]));
  cases.push_back(compiled_auxiliary("short", short_ones, kAuxiliaryShapes[0]));
  cases.push_back(gru_case("last", {0, 1, 20, 3}, 32, {32}, true));
  cases.push_back(gru_case("states", {0, 1, 20, 3}, 32, {32, GruCell::kAugru}, false));
  cases.push_back(gru_case("last", {0, 1, 20, 3}, 32, {32, GruCell::kAgru}, true));
  return cases;
}

/// Blocks take several tiles in these, and carry their sums from one to the next.
std::vector<OperationCase> cases_with_more_tiles_than_blocks() {
  return {compiled_attention("long", many_short(360, 200), kAttentionShapes[3]),
          compiled_auxiliary("long", many_short(100, 200), kAuxiliaryShapes[0]),
          gru_case("long", plain::Lengths(1100, 16), 32, {32, GruCell::kAugru}, true)};
}

/// Returns the root of the mean squared error, over the root of the mean square of `want`.
double relative_error(const plain::Mat& got, const plain::Mat& want) {
  double error = 0;
  double size = 0;
  for (std::size_t at = 0; at < want.values.size(); ++at) {
    error += std::pow(got.values.at(at) - want.values[at], 2);
    size += std::pow(want.values[at], 2);
  }
  return std::sqrt(error / size);
}

/// The first bound sees a small error in many elements, and the second a large error in a few.
void expect_within_roundings(const std::string& name, const plain::Mat& got, const plain::Mat& want) {
  SCOPED_TRACE(name);
  EXPECT_LT(relative_error(got, want), 3 * kBf16Rounding);
  expect_close(got, want, 8 * kBf16Rounding);
}

/// Runs a case in bf16 and on the CPU.
void expect_cpus_results(Backend& backend, const OperationCase& op) {
  OperationRun exact(op);
  OperationRun rounded(op);
  rounded.precision = Precision::kBf16;

  exact.run(*cpu_device(1).backend, Mode::kTraining);
  rounded.run(backend, Mode::kTraining);

  expect_within_roundings("the result", rounded.result, exact.result);
  for (const auto& [name, gradient] : exact.gradients)
    expect_within_roundings(name, rounded.gradients.at(name), gradient);
}

using TensorCoreKernels = CaseOnBackend<OperationCase>;

TEST_P(TensorCoreKernels, MatchTheCpuWithinAFewRoundings) { expect_cpus_results(backend(), given()); }

TEST_P(TensorCoreKernels, RepeatTheirBitsAndAddToEarlierGradients) {
  OperationRun first(given());
  OperationRun recomputed(given());
  OperationRun added(given());
  first.precision = recomputed.precision = added.precision = Precision::kBf16;

  first.run(backend(), Mode::kTraining);
  recomputed.run(backend(), Mode::kRecomputing);
  added.run(backend(), Mode::kTraining, 2.0F);

  EXPECT_TRUE(recomputed.result.values == first.result.values);
  for (auto& [name, gradient] : first.gradients) {
    SCOPED_TRACE(name);
    EXPECT_TRUE(recomputed.gradients.at(name).values == gradient.values);
    for (double& value : gradient.values) value += 2;
    expect_close(added.gradients.at(name), gradient, 1e-5);
  }
}

DIN_RUN_CASES_ON(TensorCoreKernels, cuda_backends(), compiled_cases());

using TensorCoreKernelsOnManyTiles = CaseOnBackend<OperationCase>;

TEST_P(TensorCoreKernelsOnManyTiles, MatchTheCpuWithinAFewRoundings) { expect_cpus_results(backend(), given()); }

DIN_RUN_CASES_ON(TensorCoreKernelsOnManyTiles, cuda_backends(), cases_with_more_tiles_than_blocks());

using TensorCoreKernelsInTheEmulator = CaseOnBackend<OperationCase>;

// Only these kernels make the requests that the emulator counts, so this also shows that they ran.
TEST_P(TensorCoreKernelsInTheEmulator, HaveNoBankConflictsAndNoOrderOfThreadsChangesABit) {
  OperationRun forwards(given());
  OperationRun backwards(given());
  forwards.precision = backwards.precision = Precision::kBf16;
  const emulator::Controls before = emulator_controls();

  forwards.run(backend(), Mode::kTraining);
  emulator_controls().reversed = true;
  backwards.run(backend(), Mode::kTraining);

  EXPECT_GT(emulator_controls().shared_requests, before.shared_requests);
  EXPECT_EQ(emulator_controls().bank_conflicts, before.bank_conflicts);
  EXPECT_TRUE(backwards.result.values == forwards.result.values);
  for (const auto& [name, gradient] : forwards.gradients)
    EXPECT_TRUE(backwards.gradients.at(name).values == gradient.values) << name;
}

DIN_RUN_CASES_ON(TensorCoreKernelsInTheEmulator, std::vector<std::string>{"Emulated"}, compiled_cases());

using TensorCoreKernelEdges = OnBackend;

TEST_P(TensorCoreKernelEdges, BatchWithoutPositionsGivesZeros) {
  for (const OperationCase& op : {compiled_attention("empty", {0, 0}, kAttentionShapes[0]),
                                  compiled_auxiliary("without_pairs", {1, 0, 1}, kAuxiliaryShapes[0]),
                                  gru_case("empty", {0, 0}, 36, {36, GruCell::kAugru}, true)}) {
    OperationRun run(op);
    run.precision = Precision::kBf16;

    run.run(backend(), Mode::kTraining);

    EXPECT_THAT(run.result.values, testing::Each(0.0)) << op.name;
    for (const auto& [name, gradient] : run.gradients) EXPECT_THAT(gradient.values, testing::Each(0.0)) << name;
  }
}

// Training starts with tables near zero, where a sigmoid in bfloat16 would be 0.5 whatever the input.
TEST_P(TensorCoreKernelEdges, TinyInputsStillTellPositionsApart) {
  const OperationCase op = attention_case("tiny", {40}, 36, {{80, 40}, false});
  OperationRun exact(op);
  for (auto& [name, tensor] : exact.tensors) {
    const double factor = name == "query" || name == "keys" ? 0x1p-10 : name.ends_with("bias") ? 0x1p-8 : 1;
    for (double& value : tensor.values) value *= factor;
  }
  OperationRun rounded(op);
  rounded.tensors = exact.tensors;
  rounded.precision = Precision::kBf16;

  exact.run(*cpu_device(1).backend, Mode::kTraining);
  rounded.run(backend(), Mode::kTraining);

  EXPECT_LT(relative_error(rounded.gradients.at("keys"), exact.gradients.at("keys")), 3 * kBf16Rounding);
  EXPECT_LT(relative_error(rounded.gradients.at("layers.1.weight"), exact.gradients.at("layers.1.weight")),
            3 * kBf16Rounding);
}

TEST_P(TensorCoreKernelEdges, LogSaysWhichKernelEachOperationRunsOn) {
  const TinyProject project(24);
  const auto log_of = [&](const std::string& precision) {
    testing::internal::CaptureStderr();
    project.train(device_, {"model.type=dien", "tables.item.dim=18", "tables.category.dim=18", "model.hidden=36",
                            "train.precision=" + precision});
    return testing::internal::GetCapturedStderr();
  };

  EXPECT_THAT(log_of("bf16"), says({"extractor (inputs of 36, state of 36) runs on the tensor-core kernel",
                                    "attention (keys of 36, layers [7, 4]) runs on the general kernel"}));
  EXPECT_THAT(log_of("fp32"), says({"the general ones run in fp32; train.precision=bf16 has faster ones for"}));
}

DIN_RUN_ON(TensorCoreKernelEdges, cuda_backends());

TEST(CompiledShapes, CoverEveryShippedConfigAndTheDefaultModels) {
  Device device = cpu_device(1);
  const auto expect_compiled = [&](const std::string& file, const Settings& settings) {
    const Settings few_rows{R"(data={"format": "synthetic", "synthetic": {"train_rows": 100, "test_rows": 0}})"};
    const Job job(load_config({file, "", few_rows + settings}), device);
    const std::vector<KernelChoice>& choices = job.network.graph().kernel_choices();
    EXPECT_THAT(choices, testing::Not(testing::IsEmpty())) << file;
    for (const KernelChoice& choice : choices)
      EXPECT_TRUE(choice.has_compiled_shape) << file << ": " << choice.operation;
  };

  for (const auto& shipped : shipped_configs()) expect_compiled(shipped.first, {});
  for (const char* type : {"din", "dien"}) {
    expect_compiled("synthetic.json",
                    {R"(tables={"item": {}, "category": {}})", fmt::format(R"(model={{"type": "{}"}})", type)});
  }
}

}  // namespace
}  // namespace din::test

// The bf16 kernels: those of compile-time shape, and those that loop over fragments. The CPU's float32 results, which
// the operations' own tests hold to the plain twins, are the truth here.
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

OperationCase fragment_attention(const plain::Lengths& lengths, Index width, const std::vector<Index>& widths) {
  return attention_case(fmt::format("{}_{}_fragments", width, fmt::join(widths, "_")), lengths, width, {widths, false});
}

OperationCase fragment_auxiliary(const plain::Lengths& lengths, Index hidden, Index width,
                                 const std::vector<Index>& widths) {
  return auxiliary_case(fmt::format("{}_{}_{}_fragments", hidden, width, fmt::join(widths, "_")), lengths, hidden,
                        width, widths);
}

std::vector<OperationCase> tensor_core_cases() {
  const plain::Lengths mixed{0, 1, 63, 0, 0, 100, 2, 33, 7, 0};
  const plain::Lengths few{0, 19, 1, 0, 50, 3};
  std::vector<OperationCase> cases = compiled_cases();
  cases.push_back(fragment_attention(mixed, 1, {16}));
  cases.push_back(fragment_attention(many_short(60, 4), 40, {32}));
  cases.push_back(fragment_attention(mixed, 19, {36, 17, 9}));
  cases.push_back(fragment_auxiliary(mixed, 7, 5, {9}));
  // In these a tile has fewer than eight bands, so several warps share each.
  cases.push_back(fragment_attention(few, 72, {100, 50}));
  cases.push_back(fragment_attention(few, 256, {32}));
  cases.push_back(fragment_auxiliary(few, 64, 50, {100, 50}));
  // In these the weights lie in global memory.
  cases.push_back(fragment_attention({13, 0, 8}, 255, {200, 80}));
  cases.push_back(fragment_auxiliary({9, 1, 14}, 128, 256, {128, 64}));
  cases.push_back(gru_case("states_fragments", {3, 0, 2}, 1, {130, GruCell::kAugru}, false));
  // In these some warps only load x.
  cases.push_back(gru_case("states_fragments", {0, 1, 30, 3}, 70, {16}, false));
  cases.push_back(gru_case("states_fragments", {4, 0, 9}, 100, {36, GruCell::kAlibaba}, false));

  for (const GruCell cell : {GruCell::kGru, GruCell::kAugru, GruCell::kAgru, GruCell::kAlibaba})
    cases.push_back(gru_case("last_fragments", many_short(20, 5), 9, {21, cell}, true));
  return cases;
}

/// In the first five, blocks take several tiles and carry their sums from one to the next. The others lie at the
/// kernels' limits of width and of histories.
std::vector<OperationCase> large_cases() {
  plain::Lengths sparse(17'000);
  for (std::size_t row = 0; row < sparse.size(); row += 97) sparse[row] = 1 + static_cast<Index>(row % 3);
  return {compiled_attention("long", many_short(360, 200), kAttentionShapes[3]),
          compiled_auxiliary("long", many_short(100, 200), kAuxiliaryShapes[0]),
          gru_case("long", plain::Lengths(1100, 16), 32, {32, GruCell::kAugru}, true),
          fragment_attention(many_short(360, 200), 3, {5, 4}),
          fragment_auxiliary(many_short(190, 200), 2, 3, {5}),
          fragment_attention({3}, 1, {1504}),
          attention_case("general", {9, 70}, 7, {{}, false}),
          gru_case("widest_fragments", {2, 3}, kWidestGruInput, {kWidestGruState, GruCell::kAlibaba}, true),
          gru_case("three_samples_fragments", many_short(2050, 3), 2, {3}, true),
          gru_case("more_blocks_than_fit", sparse, 32, {32}, true)};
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

DIN_RUN_CASES_ON(TensorCoreKernels, cuda_backends(), tensor_core_cases());

using TensorCoreKernelsOnManyTiles = CaseOnBackend<OperationCase>;

TEST_P(TensorCoreKernelsOnManyTiles, MatchTheCpuWithinAFewRoundings) { expect_cpus_results(backend(), given()); }

DIN_RUN_CASES_ON(TensorCoreKernelsOnManyTiles, cuda_backends(), large_cases());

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

DIN_RUN_CASES_ON(TensorCoreKernelsInTheEmulator, std::vector<std::string>{"Emulated"}, tensor_core_cases());

using TensorCoreKernelEdges = OnBackend;

TEST_P(TensorCoreKernelEdges, BatchWithoutPositionsGivesZeros) {
  for (const OperationCase& op :
       {compiled_attention("empty", {0, 0}, kAttentionShapes[0]),
        compiled_auxiliary("without_pairs", {1, 0, 1}, kAuxiliaryShapes[0]), fragment_attention({0, 0}, 5, {7, 3}),
        fragment_auxiliary({0, 0}, 5, 4, {7}), fragment_auxiliary({1, 0, 1}, 5, 4, {7}),
        gru_case("empty", {0, 0}, 5, {7, GruCell::kAlibaba}, true),
        gru_case("empty", {0, 0}, 36, {36, GruCell::kAugru}, true)}) {
    OperationRun run(op);
    run.precision = Precision::kBf16;

    run.run(backend(), Mode::kTraining);

    EXPECT_THAT(run.result.values, testing::Each(0.0)) << op.name;
    for (const auto& [name, gradient] : run.gradients) EXPECT_THAT(gradient.values, testing::Each(0.0)) << name;
  }
}

/// Scores three rows in bf16, of which the first and the last have one history, which is stored once. `run` has the
/// tensors of all three, and `shared` names the history's.
std::vector<double> score_with_shared_history(Backend& backend, const OperationCase& op, const OperationRun& run,
                                              const std::string& shared) {
  constexpr Index kCapacity = Extents::kPositionUnit;
  const auto first = static_cast<std::int32_t>(op.lengths[0]);
  const auto both = static_cast<std::int32_t>(first + op.lengths[1]);
  std::vector<std::int32_t> positions(both + first);
  for (std::int32_t at = 0; at < both + first; ++at) positions[at] = at % both;
  const Guarded<std::int32_t> sources(backend, positions);
  const Guarded<std::int32_t> stored_offsets(backend, {0, first, both});
  const Guarded<std::int32_t> offsets(backend, {0, first, both, both + first});
  const Guarded<std::int32_t> groups(backend, {0, 1, 0});

  Graph graph;
  NamedValues inputs;
  std::vector<std::pair<Value, Guarded<float>>> bound;
  for (const OperationInput& input : op.inputs) {
    const bool is_shared = input.name == shared;
    const Value value = graph.value(is_shared ? Axis::positions(0, Axis::groups()) : input.axis, input.width);
    const std::vector<double>& values = run.tensors.at(input.name).values;
    std::vector<float> stored(values.begin(), is_shared ? values.begin() + both * input.width : values.end());
    stored.resize(kCapacity * input.width, std::nanf(""));
    bound.emplace_back(value, Guarded(backend, stored));
    inputs[input.name] = is_shared ? spread(value) : value;
  }
  const Value output = op.build(Scope(graph), inputs);
  std::vector<float> flat(graph.flat_size(Variable::kParameter));
  for (const Variable& variable : graph.variables())
    std::ranges::copy(run.tensors.at(variable.name).values, flat.begin() + variable.offset);
  const Guarded parameters(backend, flat);
  const Guarded<float> result(backend, kCapacity * output.width);

  run_script(backend, [&](Recorder& recorder) {
    const Extents extents{3, {kCapacity}, {first}, 0, false, 2, {kCapacity}};
    Pass pass(graph, recorder, Mode::kScoring, extents, {stored_offsets.data()}, {parameters.data()}, nullptr,
              {groups.data(), {{offsets.data(), sources.data()}}});
    for (const auto& [value, memory] : bound) pass.bind(value, Place::outside(memory.data()));
    pass.bind(output, Place::outside(result.data()));
    pass.use_precision(Precision::kBf16);
    pass.forward({output});
    pass.use_precision(Precision::kFp32);
  });
  const std::vector<float> scores = result.read();
  return {scores.begin(), scores.begin() + std::ssize(run.result.values)};
}

TEST_P(TensorCoreKernelEdges, ScoresDependNeitherOnNeighboursNorOnSharingAHistory) {
  const plain::Lengths lengths{21, 6, 21};
  for (const OperationCase& op :
       {compiled_attention("shared", lengths, kAttentionShapes[0]), fragment_attention(lengths, 21, {36, 17}),
        fragment_attention(lengths, 256, {100}), gru_case("shared", lengths, 36, {36}, false),
        gru_case("shared", lengths, 21, {20}, true)}) {
    SCOPED_TRACE(op.name);
    OperationRun run(op);
    run.precision = Precision::kBf16;
    const auto first_row_size = [&](const plain::Mat& matrix) {
      return (matrix.rows == 3 ? 1 : lengths[0]) * matrix.width;
    };
    for (const OperationInput& input : op.inputs) {
      plain::Mat& matrix = run.tensors.at(input.name);
      std::copy_n(matrix.values.begin(), first_row_size(matrix), matrix.values.end() - first_row_size(matrix));
    }
    run.run(backend(), Mode::kTraining);
    const std::vector<double> trained = run.result.values;

    run.run(backend(), Mode::kScoring);

    EXPECT_TRUE(run.result.values == trained);
    EXPECT_TRUE(std::equal(trained.end() - first_row_size(run.result), trained.end(), trained.begin()));
    EXPECT_TRUE(score_with_shared_history(backend(), op, run, op.inputs[0].name == "x" ? "x" : "keys") == trained);
  }
}

// Training starts with tables near zero, where a sigmoid in bfloat16 would be 0.5 whatever the input.
TEST_P(TensorCoreKernelEdges, TinyInputsStillTellPositionsApart) {
  for (const Index width : {36, 21}) {
    const OperationCase op = attention_case("tiny", {40}, width, {{80, 40}, false});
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
}

TEST_P(TensorCoreKernelEdges, LogSaysWhichKernelEachOperationRunsOn) {
  const TinyProject project(24);
  const auto log_of = [&](const std::string& precision) {
    testing::internal::CaptureStderr();
    project.train(device_, {"model.type=dien", "tables.item.dim=18", "tables.category.dim=18", "model.hidden=36",
                            "train.precision=" + precision});
    return testing::internal::GetCapturedStderr();
  };

  EXPECT_THAT(log_of("bf16"), says({"extractor (inputs of 36, state of 36) runs on tensor cores, in bf16",
                                    "attention (keys of 36, layers [7, 4]) runs on tensor cores, in bf16",
                                    "the dense layers run on tensor cores"}));
  EXPECT_THAT(log_of("fp32"), says({"4]) runs on the general kernels, in fp32; the precision bf16 has faster ones"}));
}

DIN_RUN_ON(TensorCoreKernelEdges, cuda_backends());

using TensorCoreKernelWork = OnBackend;

// Each step of 16 histories makes the same requests to shared memory, so those count the steps.
TEST_P(TensorCoreKernelWork, GruTakesHistoriesOfLikeLengthTogetherInWhateverOrderTheyCome) {
  plain::Lengths mixed(32, 1);
  for (std::size_t row = 0; row < mixed.size(); row += 2) mixed[row] = 6;
  plain::Lengths sorted = mixed;
  std::ranges::sort(sorted);
  for (const Index hidden : {32, 5}) {
    const auto requests = [&](const plain::Lengths& lengths) {
      const OperationCase op = gru_case("order", lengths, 32, {hidden}, true);
      OperationRun run(op);
      run.precision = Precision::kBf16;
      const auto before = emulator_controls().shared_requests;
      run.run(backend(), Mode::kTraining);
      return emulator_controls().shared_requests - before;
    };

    EXPECT_EQ(requests(mixed), requests(sorted));
    EXPECT_LT(requests(mixed), requests(plain::Lengths(32, 6)));
  }
}

DIN_RUN_ON(TensorCoreKernelWork, std::vector<std::string>{"Emulated"});

TEST(KernelChoices, SayWhichShapesAreBeyondTheTensorCoreKernels) {
  const auto on_tensor_cores = [](const OperationCase& op) {
    Graph graph;
    NamedValues inputs;
    for (const OperationInput& input : op.inputs) inputs[input.name] = graph.value(input.axis, input.width);
    op.build(Scope(graph), inputs);
    return graph.kernel_choices().at(0).has_bf16_kernel;
  };

  EXPECT_TRUE(on_tensor_cores(fragment_attention({1}, 256, {200, 80})));
  EXPECT_TRUE(on_tensor_cores(fragment_auxiliary({1}, 256, 256, {200, 80, 40})));
  EXPECT_TRUE(on_tensor_cores(gru_case("widest", {1}, 512, {256, GruCell::kAlibaba}, true)));
  EXPECT_FALSE(on_tensor_cores(fragment_attention({1}, 32, {})));
  EXPECT_FALSE(on_tensor_cores(fragment_attention({1}, 753, {16})));
  EXPECT_FALSE(on_tensor_cores(fragment_auxiliary({1}, 32, 32, {1500})));
  EXPECT_FALSE(on_tensor_cores(gru_case("wide_state", {1}, 8, {257}, true)));
  EXPECT_FALSE(on_tensor_cores(gru_case("wide_input", {1}, 513, {8}, true)));
}

TEST(TensorCoreShapes, CoverEveryShippedConfigAndTheDefaultModels) {
  Device device = cpu_device(1);
  const auto expect_compiled = [&](const std::string& file, const Settings& settings) {
    const Settings few_rows{R"(data={"format": "synthetic", "synthetic": {"train_rows": 100, "test_rows": 0}})"};
    const Job job(load_config({file, "", few_rows + settings}), device);
    const std::vector<KernelChoice>& choices = job.network.graph().kernel_choices();
    EXPECT_THAT(choices, testing::Not(testing::IsEmpty())) << file;
    for (const KernelChoice& choice : choices) EXPECT_TRUE(choice.has_bf16_kernel) << file << ": " << choice.operation;
  };

  for (const auto& shipped : shipped_configs()) expect_compiled(shipped.first, {});
  for (const char* type : {"din", "dien"}) {
    expect_compiled("synthetic.json",
                    {R"(tables={"item": {}, "category": {}})", fmt::format(R"(model={{"type": "{}"}})", type)});
  }
}

}  // namespace
}  // namespace din::test

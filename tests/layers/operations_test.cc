#include <cmath>
#include <numeric>

#include "core/errors.h"
#include "layers/combine.h"
#include "support/backends.h"
#include "support/operation_cases.h"

namespace din::test {
namespace {

using plain::Mat;
using testing::DoubleNear;
using testing::ElementsAre;

constexpr double kTolerance = 1e-5;

using EveryOperation = CaseOnBackend<OperationCase>;

TEST_P(EveryOperation, MatchesItsTwinAndFiniteDifferences) {
  const OperationCase& op = given();
  OperationRun scoring(op);
  const plain::Tensors start = scoring.tensors;
  if (op.scores) {
    scoring.run(backend(), Mode::kScoring);
    expect_close(scoring.result, op.twin(start, op.lengths, false), kTolerance);
    for (const auto& [name, tensor] : start) EXPECT_EQ(scoring.tensors.at(name).values, tensor.values) << name;
  }

  OperationRun training(op);
  training.run(backend(), Mode::kTraining);
  expect_close(training.result, op.twin(start, op.lengths, true), kTolerance);
  const std::vector<double>& dy = training.dresult.values;
  const auto loss = [&](const plain::Tensors& tensors) {
    return std::inner_product(dy.begin(), dy.end(), op.twin(tensors, op.lengths, true).values.begin(), 0.0);
  };
  for (const auto& [name, gradient] : training.gradients) {
    expect_gradient(name, gradient, start, loss, 1e-6 * std::sqrt(dy.size()));
  }
}

TEST_P(EveryOperation, RecomputesToTheSameBitsAndAddsToEarlierGradients) {
  OperationRun first(given());
  first.run(backend(), Mode::kTraining);
  OperationRun recomputed(given());
  recomputed.run(backend(), Mode::kRecomputing);
  OperationRun second(given());
  second.run(backend(), Mode::kTraining, 2.0F);

  for (auto& [name, gradient] : first.gradients) {
    SCOPED_TRACE(name);
    EXPECT_TRUE(recomputed.gradients.at(name).values == gradient.values);
    for (double& value : gradient.values) value += 2;
    expect_close(second.gradients.at(name), gradient, kTolerance);
  }
}

DIN_RUN_CASES_ON(EveryOperation, every_backend(), operation_cases());

using Edges = OnBackend;

TEST_P(Edges, DiceAddsExactlyItsEpsilonToTheVariance) {
  const OperationCase op = dice_case(2, 1);
  OperationRun run(op);
  run.tensors["x"].values = {-1e-4, 1e-4};  // a variance of 1e-8, so the gates are sigmoid(-+1 / sqrt(2))
  run.tensors["alpha"].values = {0};

  run.run(backend(), Mode::kTraining);

  EXPECT_THAT(run.result.values, ElementsAre(DoubleNear(-0.33023845e-4, 1e-10), DoubleNear(0.66976155e-4, 1e-10)));
}

TEST_P(Edges, DiceMovesItsStatisticsATenthTowardsTheMeanAndTheUnbiasedVariance) {
  const OperationCase op = dice_case(3, 1);
  OperationRun run(op);
  run.tensors["x"].values = {100'001, 100'002,
                             100'006};  // far from zero, where float32 squares would lose the variance
  run.tensors["mean"].values = {0};
  run.tensors["variance"].values = {1};

  run.run(backend(), Mode::kTraining);

  EXPECT_NEAR(run.tensors["mean"](0, 0), 10'000.3, 1e-3);
  EXPECT_NEAR(run.tensors["variance"](0, 0), 0.9 + 0.1 * 7, 1e-6);
}

TEST_P(Edges, DiceLearnsNoStatisticsFromOneRow) {
  const OperationCase op = dice_case(1, 4);
  OperationRun run(op);
  const plain::Tensors before = run.tensors;

  run.run(backend(), Mode::kTraining);

  EXPECT_EQ(run.tensors["mean"].values, before.at("mean").values);
  EXPECT_EQ(run.tensors["variance"].values, before.at("variance").values);
}

TEST_P(Edges, SoftmaxSurvivesHugeLogits) {
  const OperationCase op = softmax_case({3, 2, 2});
  OperationRun run(op);
  run.tensors["x"].values = {3e38, -3e38, 3e38, -1e30, -2e30, 10'000, 10'001};

  run.run(backend(), Mode::kTraining);

  expect_close(run.result, {7, 1, {0.5, 0, 0.5, 1, 0, 0.26894142, 0.73105858}}, 1e-6);
  for (const double value : run.gradients["x"].values) EXPECT_TRUE(std::isfinite(value));
}

TEST_P(Edges, SigmoidSaturatesAndKeepsNan) {
  const OperationCase op = sigmoid_case(1, 5);
  OperationRun run(op);
  run.tensors["x"].values = {-200, 200, std::nan(""), -INFINITY, INFINITY};

  run.run(backend(), Mode::kScoring);

  EXPECT_THAT(run.result.values, ElementsAre(DoubleNear(0, 1e-37), 1, testing::IsNan(), DoubleNear(0, 1e-37), 1));
}

TEST_P(Edges, SigmoidIsExactToAFewUnitsInTheLastPlace) {
  const OperationCase op = sigmoid_case(1, 4000);
  OperationRun run(op);
  Mat& x = run.tensors["x"];
  for (Index at = 0; at < x.width; ++at) x(0, at) = static_cast<float>(static_cast<double>(at) / 25 - 80);

  run.run(backend(), Mode::kScoring);

  for (Index at = 0; at < x.width; ++at) ASSERT_NEAR(run.result(0, at) / plain::sigmoid(x(0, at)), 1, 5e-7) << x(0, at);
}

TEST_P(Edges, LossIsExactForLogitsThatSaturate) {
  const OperationCase op = loss_case(2);
  OperationRun run(op);
  run.tensors["x"].values = {1000, -3000};
  run.tensors["labels"].values = {0, 1};
  run.dresult.values = {1};

  run.run(backend(), Mode::kTraining);

  EXPECT_EQ(run.result(0, 0), 2000);
  EXPECT_THAT(run.gradients["x"].values, ElementsAre(0.5, -0.5));
}

DIN_RUN_ON(Edges, every_backend());

TEST(Shapes, MismatchNamesTheOperationTheRuleAndTheShapes) {
  Graph graph;
  const Value query = graph.value(Axis::rows(), 4);
  const Value keys = graph.value(Axis::positions(0), 6);

  EXPECT_THAT(
      [&] { attend(Scope(graph), query, keys, {}); },
      testing::ThrowsMessage<ShapeError>("attend: needs a query [B, E] and keys [N, E], but found [B, 4] [N0, 6]"));
  EXPECT_THROW(concat({query, query}), ShapeError);
  EXPECT_THROW(query * keys, ShapeError);
}

}  // namespace
}  // namespace din::test

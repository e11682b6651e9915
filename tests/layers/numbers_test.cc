// One operation encodes all of a row's numbers, whatever their transforms.
#include "layers/numbers.h"

#include <fmt/format.h>

#include <cmath>

#include "layers/combine.h"
#include "layers/dense.h"
#include "support/backends.h"
#include "support/operation.h"
#include "support/training.h"

namespace din::test {
namespace {

using NumberRuns = std::vector<std::vector<NumberSpec>>;

constexpr NumberSpec kPlainNumber{NumberTransform::kStandardise};
constexpr NumberSpec kLogNumber{NumberTransform::kLog};

/// The number in column I of `x` has the scope `I`. The result has all runs side by side.
OperationCase numbers_case(const plain::Lengths& lengths, Axis axis, const NumberRuns& runs,
                           Outliers outliers = Outliers::kCompress) {
  std::vector<NumberSpec> specs;
  for (const std::vector<NumberSpec>& run : runs) specs.insert(specs.end(), run.begin(), run.end());
  const auto build = [=](const Scope& scope, NamedValues& in) {
    std::vector<std::vector<NumberColumn>> columns;
    std::size_t count = 0;
    for (const std::vector<NumberSpec>& run : runs) {
      columns.emplace_back();
      for (const NumberSpec& spec : run) columns.back().push_back({scope / count++, spec});
    }
    return concat(encode_numbers(in["x"], columns, outliers));
  };
  const auto twin = [=](const plain::Tensors& tensors, const plain::Lengths&, bool) {
    const plain::Mat& x = tensors.at("x");
    std::vector<plain::Mat> parts;
    for (Index column = 0; column < x.width; ++column) {
      plain::Mat own{x.rows, 1};
      for (Index row = 0; row < x.rows; ++row) own(row, 0) = x(row, column);
      parts.push_back(plain::encode_number(tensors, fmt::format("{}.", column), own,
                                           specs[column].transform == NumberTransform::kLog,
                                           outliers == Outliers::kClip));
    }
    return plain::concat(parts);
  };
  return {"numbers", lengths, {{"x", axis, std::ssize(specs), false}}, build, twin};
}

using WideNumbers = OnBackend;

TEST_P(WideNumbers, MatchTheirTwinInAnyMixAndInMoreRunsThanOneCallTakes) {
  NumberRuns runs{{kLogNumber, {NumberTransform::kBucket, 5}, kPlainNumber}, {{NumberTransform::kBucket, 2}}};
  runs.resize(EncodeNumbers::kMostRuns + 2, {kPlainNumber, kLogNumber});
  for (const Axis axis : {Axis::rows(), Axis::positions(0)}) {
    const OperationCase op = numbers_case({0, 37, 1, 0, 33}, axis, runs);
    OperationRun run(op);
    std::vector<double>& x = run.tensors["x"].values;
    for (std::size_t at = 0; at < x.size(); at += 5) x[at] = std::nan("");
    std::ranges::sort(run.tensors["1.edges"].values);
    run.tensors["x"](1, 1) = run.tensors["1.edges"].values[2];
    run.tensors["4.deviation"].values = {0};

    run.run(backend(), Mode::kScoring);

    expect_close(run.result, op.twin(run.tensors, op.lengths, false), 1e-5);
  }
}

TEST_P(WideNumbers, TakeLogarithmsToTheLastBitOverTheWholeRangeOfFloats) {
  const OperationCase op = numbers_case(plain::Lengths(2001), Axis::rows(), {{kLogNumber}});
  OperationRun run(op);
  plain::Mat& x = run.tensors["x"];
  for (Index row = 1; row < x.rows; ++row)
    x(row, 0) = static_cast<float>((row % 2 == 0 ? 1 : -1) * std::pow(10, static_cast<double>(row) / 30 - 29));
  x(0, 0) = 0;
  run.tensors["0.mean"].values = {0};
  run.tensors["0.deviation"].values = {16};

  run.run(backend(), Mode::kScoring);

  for (Index row = 0; row < x.rows; ++row)
    ASSERT_EQ(16 * run.result(row, 0), signed_log(static_cast<float>(x(row, 0)))) << x(row, 0);
}

TEST_P(WideNumbers, BeyondTenDeviationsKeepTheirOrderUnlessTheyAreClipped) {
  for (const Outliers outliers : {Outliers::kCompress, Outliers::kClip}) {
    const OperationCase op = numbers_case(plain::Lengths(7), Axis::rows(), {{kPlainNumber}}, outliers);
    OperationRun run(op);
    run.tensors["x"].values = {-1e30, -6, 4, 5, 5.25, 500, 3e38};
    run.tensors["0.mean"].values = {0};
    run.tensors["0.deviation"].values = {0.5};

    run.run(backend(), Mode::kScoring);

    // The last value overflows a float when it is standardised, and counts as the largest float.
    const std::vector<double> compressed{-79.7707, -11.09861, 8, 10, 10.40547, 16.89871, 98.72284};
    for (Index row = 0; row < 7; ++row) {
      const double clipped = std::clamp(compressed[row], -10.0, 10.0);
      EXPECT_NEAR(run.result(row, 0), outliers == Outliers::kClip ? clipped : compressed[row], 1e-4) << row;
    }
  }
}

DIN_RUN_ON(WideNumbers, every_backend());

TEST(FixedValues, ADenseLayerLeavesOutTheGradientOfWideNumbersAlone) {
  Graph graph;
  const Scope scope(graph);
  const auto ids = [&](Index width) { return graph.input("ids", Axis::rows(), width, GraphInput::kEmbeddings); };
  const auto numbers = [&](Index width) { return graph.input("numbers", Axis::rows(), width, GraphInput::kNumbers); };
  const auto ranges_of = [](Value x) {
    const ColumnRanges columns = columns_with_gradient(x);
    std::vector<Index> bounds;
    for (const auto& [begin, end] : std::span(columns.ranges, columns.count)) bounds.insert(bounds.end(), {begin, end});
    return bounds;
  };

  EXPECT_THAT(ranges_of(concat({numbers(2), ids(8), numbers(4), ids(8), numbers(100), ids(16), numbers(3)})),
              testing::ElementsAre(2, 22, 122, 138));
  EXPECT_THAT(ranges_of(numbers(3) * numbers(3)), testing::IsEmpty());
  EXPECT_THAT(ranges_of(dense(numbers(3), dense_weights(scope, 3, 5))), testing::ElementsAre(0, 5));
}

using NumbersAmongIds = OnBackend;

TEST_P(NumbersAmongIds, LeaveEveryGradientAsTheTwinHasIt) {
  expect_twins_gradients(device_,
                         tiny_lists_and_numbers() + Settings{"features.2.transform=bucket", "features.2.buckets=30"});
}

DIN_RUN_ON(NumbersAmongIds, main_backends());

TEST(WideInputs, ARowAndAnEventEachHaveOneInputAndNeighboursShareAResult) {
  const TinyProject project;
  Device device = cpu_device();
  const Job job(project.config(tiny_lists_and_numbers() + Settings{R"(features.3={"column": "price"})"}), device);

  std::vector<Index> input_widths;
  std::vector<Index> result_widths;
  for (const Node& node : job.network.graph().nodes()) {
    if (node.as<EncodeNumbersOp>() == nullptr) continue;
    input_widths.push_back(node.inputs[0].width);
    for (const Value& result : node.results) result_widths.push_back(result.width);
  }

  EXPECT_THAT(input_widths, testing::ElementsAre(4, 1));
  EXPECT_THAT(result_widths, testing::ElementsAre(2, 2 + 2 + 5, 2));
}

}  // namespace
}  // namespace din::test

// The stages after the graph: grouping keys, summing their gradients, clipping and updating.
#include <algorithm>
#include <cmath>
#include <map>
#include <numeric>

#include "core/pass.h"
#include "core/schedule.h"
#include "layers/dropout.h"
#include "support/backends.h"
#include "support/operation.h"
#include "tables/rows.h"

namespace din::test {
namespace {

using plain::Mat;

std::vector<float> floats(const Mat& matrix) { return {matrix.values.begin(), matrix.values.end()}; }

Mat matrix(const std::vector<float>& values, Index rows, Index width) {
  return {rows, width, {values.begin(), values.begin() + rows * width}};
}

struct KeysCase {
  std::string name;
  Index keys;
  std::uint32_t bank_rows;
  Index width;
  double hot_share;
  double slack_share;

  std::vector<std::uint32_t> draw() const {
    Random random(1, name);
    std::vector<std::uint32_t> drawn(keys);
    for (std::uint32_t& key : drawn) {
      key = static_cast<std::uint32_t>(random.below(bank_rows));
      if (random.uniform() < hot_share) key = bank_rows / 2;
      if (random.uniform() < slack_share) key = bank_rows;
    }
    return drawn;
  }
  friend void PrintTo(const KeysCase& given, std::ostream* out) { *out << given.name; }
};

using Keys = CaseOnBackend<KeysCase>;

TEST_P(Keys, AreGroupedInOrderAndTheirGradientsSummed) {
  const Index count = given().keys;
  const Index width = given().width;
  const std::vector<std::uint32_t> keys = given().draw();
  Mat gradients = random_matrix(count, width, Random(1, "gradients"));
  std::map<std::uint32_t, std::vector<std::int32_t>> users;
  for (std::int32_t at = 0; at < count; ++at) {
    if (keys[at] < given().bank_rows) users[keys[at]].push_back(at);
    if (keys[at] == given().bank_rows) gradients(at, 0) = std::nan("");
  }
  const Index capacity = std::min<Index>(count, given().bank_rows);
  const Guarded on_keys(backend(), keys);
  const Guarded on_gradients(backend(), floats(gradients));
  const Guarded<std::int32_t> distinct(backend(), 1);
  const Guarded<std::int32_t> starts(backend(), count + 1);
  const Guarded<std::int32_t> order(backend(), count + 1);
  const Guarded<std::uint32_t> rows(backend(), count + 1);
  const Guarded<float> sums(backend(), capacity * width);

  run_script(backend(), [&](Recorder& recorder) {
    const KeyGroups groups{distinct.data(), rows.data(), starts.data(), order.data()};
    recorder.launch(GroupKeys{on_keys.data(), count, given().bank_rows, groups});
    recorder.launch(
        SumRowGradients{groups, {on_gradients.data(), count, width}, {sums.data(), capacity, width, groups.count}});
  });

  std::vector<std::uint32_t> want_rows;
  std::vector<std::int32_t> want_starts{0};
  std::vector<std::int32_t> want_order;
  plain::Lengths lengths;
  for (const auto& [row, indices] : users) {
    want_rows.push_back(row);
    want_order.insert(want_order.end(), indices.begin(), indices.end());
    want_starts.push_back(static_cast<std::int32_t>(want_order.size()));
    lengths.push_back(std::ssize(indices));
  }
  ASSERT_EQ(distinct.read()[0], users.size());
  EXPECT_TRUE(std::equal(want_rows.begin(), want_rows.end(), rows.read().begin()));
  EXPECT_TRUE(std::equal(want_starts.begin(), want_starts.end(), starts.read().begin()));
  EXPECT_TRUE(std::equal(want_order.begin(), want_order.end(), order.read().begin()));
  expect_close(matrix(sums.read(), std::ssize(users), width),
               plain::sum_pool(plain::pick_rows(gradients, {want_order.begin(), want_order.end()}), lengths), 1e-5);
}

DIN_RUN_CASES_ON(Keys, every_backend(),
                 (std::vector<KeysCase>{{"one", 1, 1, 1, 0, 0},
                                        {"all_slack", 64, 9, 3, 0, 1},
                                        {"power_of_two_rows", 500, 256, 18, 0, 0.2},
                                        {"one_id_fills_half", 7000, 3000, 5, 0.5, 0.1},
                                        {"one_id_fills_all", 2048, 5, 33, 1, 0},
                                        {"wide_rows", 1100, 70'000, 12, 0.2, 0.1},
                                        {"huge_bank", 900, 2'000'000'000, 2, 0.1, 0.1}}));

using Rows = OnBackend;

TEST_P(Rows, GatherCopiesEachKeysRowAndSkipsTheSlack) {
  const Mat table = random_matrix(5, 19, Random(1, "table"));
  const Guarded weights(backend(), floats(table));
  const Guarded<std::uint32_t> keys(backend(), {4, 0, 4, 2, 5});
  const Guarded<float> embedded(backend(), Index{5} * 19);
  const Guarded step(backend(), std::vector<Index>{1});

  run_script(backend(), [&](Recorder& recorder) {
    recorder.launch(GatherRows{{weights.data(), 5, 0, 19}, step.data(), keys.data(), {embedded.data(), 5, 19}});
  });

  EXPECT_EQ(matrix(embedded.read(), 4, 19).values, plain::pick_rows(table, {4, 0, 4, 2}).values);
  EXPECT_TRUE(std::isnan(embedded.read().back()));
}

/// One weight under the textbook rules.
struct PlainWeight {
  double value;
  double first = 0;
  double second = 0;

  void step(const OptimizerSpec& spec, double gradient, double row_mean_square, Index number) {
    value *= 1 - spec.lr * spec.weight_decay;
    if (spec.type == OptimizerType::kSgd) value -= spec.lr * gradient;
    if (spec.type == OptimizerType::kAdagrad || spec.type == OptimizerType::kRowwiseAdagrad) {
      second += spec.type == OptimizerType::kAdagrad ? gradient * gradient : row_mean_square;
      value -= spec.lr * gradient / (std::sqrt(second) + spec.epsilon);
    }
    if (spec.type == OptimizerType::kAdam) {
      first = spec.beta1 * first + (1 - spec.beta1) * gradient;
      second = spec.beta2 * second + (1 - spec.beta2) * gradient * gradient;
      value -= spec.lr * first / (1 - std::pow(spec.beta1, number)) /
               (std::sqrt(second / (1 - std::pow(spec.beta2, number))) + spec.epsilon);
    }
  }
};

constexpr Index kTextbookRows = 4;
constexpr Index kTextbookWidth = 35;

/// Three steps of `launch(recorder, gradient, keys, rates, step)` from `start`, in which row 1 is never named and row 3
/// first at the third, where Adam must correct by the global step. Returns the weights that the textbook gives.
template <class LaunchStep>
Mat take_textbook_steps(Backend& backend, const OptimizerSpec& spec, const Mat& start, const TableRows* table,
                        const LaunchStep& launch) {
  std::vector<PlainWeight> want;
  for (const double value : start.values) want.push_back({value});
  const std::vector<std::vector<std::uint32_t>> named{{0, 2}, {2}, {0, 3}};
  for (Index number = 1; number <= 3; ++number) {
    const std::vector<std::uint32_t> rows =
        table != nullptr ? named[number - 1] : std::vector<std::uint32_t>{0, 1, 2, 3};
    Mat gradient = random_matrix(kTextbookRows, kTextbookWidth, Random(1, "gradient").stream(number));
    const Guarded on_gradient(backend, floats(gradient));
    const Guarded on_rows(backend, rows);
    const Guarded count(backend, std::vector{static_cast<std::int32_t>(rows.size())});
    const Guarded rates(backend, std::vector{Schedule(spec, 3).at(number, 1)});
    const Guarded step(backend, std::vector{number});
    run_script(backend, [&](Recorder& recorder) {
      launch(recorder, Input{on_gradient.data(), kTextbookRows, kTextbookWidth, count.data()}, on_rows.data(),
             rates.data(), step.data());
    });

    const auto weight_of = [&](Index at) -> auto& {
      return want[rows[at / kTextbookWidth] * kTextbookWidth + at % kTextbookWidth];
    };
    std::vector<double> mean_squares(rows.size());
    for (Index at = 0; at < std::ssize(rows) * kTextbookWidth; ++at) {
      gradient.values[at] =
          0.5 * gradient.values[at] + (table != nullptr && table->penalised ? 0.25 * weight_of(at).value : 0);
      mean_squares[at / kTextbookWidth] += std::pow(gradient.values[at], 2) / kTextbookWidth;
    }
    for (PlainWeight& weight : want) weight.value *= table != nullptr ? table->kept_a_step : 1;
    for (Index at = 0; at < std::ssize(rows) * kTextbookWidth; ++at)
      weight_of(at).step(spec, gradient.values[at], mean_squares[at / kTextbookWidth], number);
  }
  Mat result = start;
  for (std::size_t at = 0; at < want.size(); ++at) result.values[at] = want[at].value;
  return result;
}

OptimizerSpec textbook_spec(OptimizerType type) {
  return {.type = type, .lr = 0.1, .beta1 = 0.8, .epsilon = 0.01, .weight_decay = 0.2};
}

TEST_P(Rows, EveryOptimizerFollowsTheTextbookOnDenseParameters) {
  for (const OptimizerType type : {OptimizerType::kAdam, OptimizerType::kAdagrad, OptimizerType::kSgd}) {
    const OptimizerSpec spec = textbook_spec(type);
    const Mat start = random_matrix(kTextbookRows, kTextbookWidth, Random(1, "start"));
    const Guarded weights(backend(), floats(start));
    const Guarded state(backend(), std::vector<float>(spec.rule().state_floats(std::ssize(start.values))));
    const Guarded scale(backend(), std::vector{0.5F});

    const Mat want = take_textbook_steps(backend(), spec, start, nullptr,
                                         [&](Recorder& recorder, Input gradient, auto*, auto* rates, auto*) {
                                           recorder.launch(Update{spec.rule(),
                                                                  rates,
                                                                  scale.data(),
                                                                  gradient,
                                                                  {weights.data(), kTextbookRows, kTextbookWidth},
                                                                  state.data()});
                                         });

    EXPECT_THAT(weights.read(), testing::Pointwise(testing::FloatNear(1e-6F), floats(want)));
    state.read();
  }
}

TEST_P(Rows, EveryOptimizerMovesOnlyTheNamedRowsAndLazyDecayEqualsEagerDecay) {
  for (const OptimizerType type :
       {OptimizerType::kAdam, OptimizerType::kAdagrad, OptimizerType::kSgd, OptimizerType::kRowwiseAdagrad}) {
    for (const int options : {0, 1, 2, 3}) {
      SCOPED_TRACE(testing::Message() << "optimizer " << static_cast<int>(type) << ", options " << options);
      const OptimizerSpec spec = textbook_spec(type);
      const Mat start = random_matrix(kTextbookRows, kTextbookWidth, Random(1, "start"));
      TableRows table{nullptr,
                      kTextbookRows,
                      0,
                      kTextbookWidth,
                      options % 2 == 1 ? 0.9 : 1,
                      options >= 2,
                      spec.rule().state_floats(kTextbookWidth)};
      std::vector<float> values(table.rows * table.stride());
      for (Index row = 0; row < table.rows; ++row) {
        std::copy_n(&start.values[row * table.width], table.width, &values[row * table.stride()]);
        if (table.penalised) values[row * table.stride() + table.penalty_column()] = 0.25F;
      }
      const Guarded rows(backend(), values);
      const Guarded scale(backend(), std::vector{0.5F});
      table.data = rows.data();

      const Mat want = take_textbook_steps(
          backend(), spec, start, &table, [&](Recorder& recorder, Input gradient, auto* keys, auto* rates, auto* step) {
            recorder.launch(UpdateRows{spec.rule(), rates, scale.data(), gradient, keys, table, step});
          });

      const Guarded<std::uint32_t> keys(backend(), {0, 1, 2, 3});
      const Guarded next_step(backend(), std::vector<Index>{4});
      const Guarded<float> got(backend(), kTextbookRows * kTextbookWidth);
      run_script(backend(), [&](Recorder& recorder) {
        recorder.launch(GatherRows{table, next_step.data(), keys.data(), {got.data(), kTextbookRows, kTextbookWidth}});
      });
      EXPECT_THAT(got.read(), testing::Pointwise(testing::FloatNear(1e-6F), floats(want)));
      rows.read();
    }
  }
}

TEST_P(Rows, DropoutZeroesItsShareAndItsGradientPassesTheSameMask) {
  constexpr Index kCount = 200;
  constexpr Index kColumns = 51;
  std::vector<std::uint32_t> bits(kCount);
  std::iota(bits.begin(), bits.end(), 0U);
  const Guarded seeds(backend(), bits);
  const Guarded ones(backend(), std::vector<float>(kCount * kColumns, 1));
  const Guarded<float> result(backend(), kCount * kColumns);
  const Guarded<float> gradient(backend(), kCount * kColumns);
  Graph graph;
  const Value x = graph.value(Axis::rows(), kColumns);
  const Value of_rows = graph.value(Axis::rows(), 1);
  const Value y = dropout(x, of_rows, 0.2);
  const auto run = [&](Mode mode) {
    run_script(backend(), [&](Recorder& recorder) {
      Pass pass(graph, recorder, mode, {kCount}, {}, {});
      pass.bind(x, Place::outside(ones.data()), Place::outside(gradient.data()));
      pass.bind(of_rows, Place::outside(seeds.data()));
      pass.bind(y, Place::outside(result.data()));
      pass.forward({y});
      pass.seed(y, 1);
      pass.backward();
    });
    return result.read();
  };

  EXPECT_THAT(run(Mode::kScoring), testing::Each(1));
  const std::vector<float> masked = run(Mode::kTraining);

  EXPECT_THAT(masked, testing::Each(testing::AnyOf(0, 1.25F)));
  EXPECT_NEAR(std::count(masked.begin(), masked.end(), 0), 0.2 * kCount * kColumns, 120);
  EXPECT_EQ(gradient.read(), masked);
}

TEST_P(Rows, ClippingMeasuresAllPartsAndOnlyTheirLiveRows) {
  std::vector<float> values(10'000, 0.03F);
  values.resize(12'000, std::nanf(""));
  const Guarded first(backend(), values);
  const Guarded second(backend(), std::vector{-4.0F});
  const Guarded live(backend(), std::vector{1000});
  const Guarded<double> norms(backend(), 2);
  const Guarded<float> scales(backend(), 2);

  run_script(backend(), [&](Recorder& recorder) {
    recorder.launch(SquaredNorm{{first.data(), 1200, 10, live.data()}, norms.data()});
    recorder.launch(SquaredNorm{{second.data(), 1, 1}, norms.data() + 1});
    recorder.launch(ClipScale{norms.data(), 2, 1, scales.data()});
    recorder.launch(ClipScale{norms.data(), 2, 6, scales.data() + 1});
  });

  EXPECT_THAT(scales.read(), testing::ElementsAre(testing::FloatNear(0.2F, 1e-5F), 1));
}

DIN_RUN_ON(Rows, every_backend());

}  // namespace
}  // namespace din::test

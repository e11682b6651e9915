// The stages after the graph: grouping keys, summing their gradients, clipping and updating.
#include <algorithm>
#include <cmath>
#include <map>

#include "core/schedule.h"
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
                                        {"huge_bank", 900, 2'000'000'000, 2, 0.1, 0.1}}));

using Rows = OnBackend;

TEST_P(Rows, GatherCopiesEachKeysRowAndSkipsTheSlack) {
  const Mat table = random_matrix(5, 19, Random(1, "table"));
  const Guarded weights(backend(), floats(table));
  const Guarded<std::uint32_t> keys(backend(), {4, 0, 4, 2, 5});
  const Guarded<float> embedded(backend(), Index{5} * 19);

  run_script(backend(), [&](Recorder& recorder) {
    recorder.launch(GatherRows{{weights.data(), 5, 19}, keys.data(), {embedded.data(), 5, 19}});
  });

  EXPECT_EQ(matrix(embedded.read(), 4, 19).values, plain::pick_rows(table, {4, 0, 4, 2}).values);
  EXPECT_TRUE(std::isnan(embedded.read().back()));
}

/// One weight under the textbook rules.
struct PlainWeight {
  double value;
  double first = 0;
  double second = 0;

  void step(const OptimizerSpec& spec, double gradient, Index number) {
    value *= 1 - spec.lr * spec.weight_decay;
    if (spec.type == OptimizerType::kSgd) value -= spec.lr * gradient;
    if (spec.type == OptimizerType::kAdagrad) {
      second += gradient * gradient;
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

void expect_textbook_steps(Backend& backend, const OptimizerSpec& spec, bool sparse) {
  constexpr Index kRows = 4;
  constexpr Index kWidth = 11;
  const Mat start = random_matrix(kRows, kWidth, Random(1, "start"));
  std::vector<PlainWeight> want;
  for (const double value : start.values) want.push_back({value});
  const Index state_width = spec.rule().slots() * kWidth;
  const Guarded weights(backend, floats(start));
  const Guarded state(backend, std::vector<float>(kRows * state_width));
  const Guarded scale(backend, std::vector{0.5F});
  // Row 1 is never named, and row 3 first at the third step, where Adam must correct by the global step.
  const std::vector<std::vector<std::uint32_t>> named{{0, 2}, {2}, {0, 3}};

  for (Index number = 1; number <= 3; ++number) {
    const std::vector<std::uint32_t> rows = sparse ? named[number - 1] : std::vector<std::uint32_t>{0, 1, 2, 3};
    const Mat gradient = random_matrix(kRows, kWidth, Random(1, "gradient").stream(number));
    const Guarded on_gradient(backend, floats(gradient));
    const Guarded on_rows(backend, rows);
    const Guarded count(backend, std::vector{static_cast<std::int32_t>(rows.size())});
    const Guarded rates(backend, std::vector{Schedule(spec, 3).at(number, 1).dense});
    run_script(backend, [&](Recorder& recorder) {
      recorder.launch(Update{spec.rule(),
                             rates.data(),
                             scale.data(),
                             {on_gradient.data(), kRows, kWidth, count.data()},
                             sparse ? on_rows.data() : nullptr,
                             {weights.data(), kRows, kWidth},
                             {state.data(), kRows, state_width}});
    });
    for (Index at = 0; at < std::ssize(rows) * kWidth; ++at) {
      want[rows[at / kWidth] * kWidth + at % kWidth].step(spec, 0.5 * gradient.values[at], number);
    }
  }

  const std::vector<float> got = weights.read();
  for (std::size_t at = 0; at < want.size(); ++at) ASSERT_NEAR(got[at], want[at].value, 1e-6) << at;
  state.read();
}

TEST_P(Rows, EveryOptimizerFollowsTheTextbookAndMovesOnlyTheNamedRows) {
  for (const OptimizerType type : {OptimizerType::kAdam, OptimizerType::kAdagrad, OptimizerType::kSgd}) {
    for (const bool sparse : {false, true}) {
      SCOPED_TRACE(testing::Message() << "optimizer " << static_cast<int>(type) << ", sparse " << sparse);
      expect_textbook_steps(backend(), {.type = type, .lr = 0.1, .beta1 = 0.8, .epsilon = 0.01, .weight_decay = 0.2},
                            sparse);
    }
  }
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

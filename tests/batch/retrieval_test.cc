// Long histories. The model cases hold whole steps to a twin that chooses its own positions.
#include "layers/retrieval.h"

#include <fmt/format.h>

#include <bit>
#include <numeric>

#include "core/random.h"
#include "support/backends.h"
#include "support/ranks.h"
#include "support/tensors.h"

namespace din::test {
namespace {

class Searching : public OnBackend {
 protected:
  template <class Args>
  void launch(const Args& args) {
    EagerRunner(backend()).run([&](Recorder& recorder) { recorder.launch(args); });
  }

  static std::vector<float> normal_values(Index count, Random random) {
    std::vector<float> values(count);
    for (float& value : values) value = random.normal_pair()[0];
    return values;
  }
};

TEST_P(Searching, KeepsTheNearestInTimeOrderAndTiesGoToTheNewer) {
  constexpr Index kSlots = 50;  // so few that ties abound
  constexpr Index kWidth = 19;
  constexpr Index kTop = 40;
  Random random(1, "searching");
  const std::vector<float> embeddings = normal_values(kSlots * kWidth, random.stream(1));
  std::vector<Query> queries;
  std::vector<std::int32_t> slots;
  for (const std::int32_t length : {41, 48, 64, 65, 333, 1000}) {
    const auto first = static_cast<std::int32_t>(slots.size());
    queries.push_back({length % 50, first, length, first});
    while (std::ssize(slots) < first + length) slots.push_back(static_cast<std::int32_t>(random.below(kSlots)));
  }

  for (const Index bits : {0, 1, 64, 70}) {  // 0 stands for the cosine
    const std::vector<float> planes = normal_values(kWidth * bits, random.stream(2));
    const auto product = [&](Index slot, const float* other, Index stride) {
      double sum = 0;
      for (Index at = 0; at < kWidth; ++at)
        sum += static_cast<double>(embeddings[slot * kWidth + at]) * other[at * stride];
      return sum;
    };
    const auto distance = [&](Index slot, Index target) {
      double sum = bits > 0 ? 0
                            : -product(slot, &embeddings[target * kWidth], 1) /
                                  std::sqrt(product(slot, &embeddings[slot * kWidth], 1));
      for (Index bit = 0; bit < bits; ++bit)
        sum += (product(slot, &planes[bit], bits) > 0) != (product(target, &planes[bit], bits) > 0) ? 1 : 0;
      return sum;
    };
    std::vector<std::int32_t> expected;
    for (const Query& query : queries) {
      std::vector<std::pair<double, std::int32_t>> order;
      for (std::int32_t at = 0; at < query.length; ++at)
        order.emplace_back(distance(slots[query.first + at], query.target), -at);
      std::sort(order.begin(), order.end());
      for (Index at = 0; at < kTop; ++at) expected.push_back(-order[at].second);
      std::sort(expected.end() - kTop, expected.end());
    }
    const Index words = bits > 0 ? ceil_div(bits, 32) : kWidth;
    const Guarded<float> x(backend(), embeddings);
    const Guarded<float> projections(backend(), planes);
    const Guarded<Index> first_row(backend(), std::vector<Index>{0});
    const Guarded<Query> asked(backend(), queries);
    const Guarded<std::int32_t> named(backend(), slots);
    const Guarded<std::uint32_t> codes(backend(), kSlots * words);
    const Guarded<std::int32_t> kept(backend(), std::ssize(expected));

    launch(EncodeEvents{{x.data(), kSlots, kWidth},
                        bits > 0 ? Input{projections.data(), kWidth, bits} : Input{},
                        {codes.data(), kSlots, words},
                        first_row.data()});
    launch(FindNearest{bits == 0,
                       {codes.data(), kSlots, words},
                       asked.data(),
                       named.data(),
                       1000,
                       std::ssize(slots),
                       {kept.data(), std::ssize(queries), kTop}});

    EXPECT_EQ(kept.read(), expected) << bits << " bits";
  }
}

TEST_P(Searching, AWideTopChangesNothing) {
  const TinyProject project(48);
  const Settings dien = tiny_dien(false) + Settings{"train.fresh_negatives=true"};
  const std::string plain = bytes_of(project.train(device_, dien).weights);

  for (const char* type : {"lsh", "exact", "category"}) {
    std::vector<HostTensor> weights =
        project
            .train(device_, dien + Settings{fmt::format(R"(histories.0.retrieve={{"type": "{}", "top": 12}})", type)})
            .weights;

    std::erase_if(weights, [](const HostTensor& tensor) { return tensor.name.ends_with("projections"); });
    EXPECT_EQ(bytes_of(weights), plain) << type;
  }
}

TEST_P(Searching, TablesOnTheHostGiveTheSameModel) {
  const TinyProject project(72);
  const Settings settings{R"(histories.0.retrieve={"top": 2})", "optimizer.lr=0.3", "tables.item.decay=0.1",
                          "tables.user.dim=2"};

  EXPECT_EQ(
      bytes_of(project.train(device_, settings + Settings{"tables.item.placement=host", "tables.user.placement=host"})
                   .weights),
      bytes_of(project.train(device_, settings).weights));
}

DIN_RUN_ON(Searching, every_backend());

class Retrieving : public TrainingCommand {};

TEST_F(Retrieving, ValidationAndScoringUseTheLatestWeights) {
  succeed(din_train() + flags({R"(histories.0.retrieve={"top": 2})", "optimizer.lr=0.1", "train.epochs=4",
                               "data.valid=train.tsv", "data.test=train.tsv"}));

  succeed("din_score --device cpu --model run --input train.tsv --output - --metrics figures.json --batch-size 3");

  const double fresh = nlohmann::json::parse(read_file(folder_ / "figures.json")).at("logloss");
  EXPECT_NEAR(metrics("run").at("valid").at("logloss").get<double>(), fresh, 1e-12);
  EXPECT_NEAR(metrics("run").at("test").at("logloss").get<double>(), fresh, 1e-12);
}

TEST_F(Retrieving, ExplanationsNameKeptEventsByTheirPlaceInTheWholeHistory) {
  succeed(din_train() + flags({R"(histories.0.retrieve={"type": "category", "top": 2})"}));
  folder_.write("rows.tsv", dien_rows("1 u1 i1 c1 i11|i21|i2|i31|i3 c1|c1|c2|c1|c3\n1 u1 i1 c1 i2|i3|i4 c2|c3|c4\n"));

  const auto rows = csv_cells(succeed("din_score --model run --input rows.tsv --output - --explain").out);

  EXPECT_THAT((std::array{rows.at(1)[1] + "@" + rows[1][2], rows[1][4] + "@" + rows[1][5]}),
              testing::UnorderedElementsAre("i21@4", "i31@2"));
  EXPECT_EQ(rows[1][7] + rows.at(2)[1], "");
}

TEST_F(Retrieving, BadKeysAreRefused) {
  const auto refused = [&](const Settings& settings) { return refusal([&] { project_.config(settings); }); };

  EXPECT_THAT(refused({R"(histories.0.retrieve={"type": "lhs"})"}), says({"histories[0].retrieve.type", "\"lsh\""}));
  EXPECT_THAT(refused({R"(histories.0.retrieve={"top": 0})"}), says({"histories[0].retrieve.top"}));
  EXPECT_THAT(refused(tiny_lists_and_numbers() + Settings{R"(histories.0.retrieve={"type": "category"})"}),
              says({"genres", "one id"}));
}

/// Both features at once, with all that draws at random.
class ForestsAndRetrieval : public TrainingCommand, public testing::WithParamInterface<std::string> {
 protected:
  const Settings both_ =
      tiny_lists_and_numbers() + tiny_forests() + tiny_dien(false) +
      Settings{R"(histories.0.retrieve={"top": 3})", "train.fresh_negatives=true", "tables.user.dim=2",
               R"(histories.1={"retrieve": {"type": "category", "top": 2, "field": "item"},
                               "fields": [{"target": "item", "history": "items", "table": "item"}]})"};
};

TEST_P(ForestsAndRetrieval, TwoRanksMatchOneAndResumeExactly) {
  const std::string two = din_train(GetParam(), 2);
  if (two.empty()) GTEST_SKIP() << GetParam() << " is not available here";
  const Settings settings =
      both_ + as_in_check("sgd") + Settings{"train.checkpoint_steps=2", "tables.item.placement=sharded"};
  succeed(din_train() + flags(settings + Settings{"train.steps=0"}, "start"));
  succeed(din_train() + flags(settings, "one"));

  succeed(two + flags(settings, "two"));
  succeed("mkdir -p again/checkpoints && cp two/checkpoints/$(ls two/checkpoints | head -1) again/checkpoints");
  const Finished resumed = succeed(two + flags(settings, "again") + "--resume");

  expect_same_changes("two", "one", "start", "sgd");
  EXPECT_THAT(resumed.err, says({"resuming from"}));
  EXPECT_EQ(weights("again"), weights("two"));
}

DIN_RUN_ON(ForestsAndRetrieval, (std::vector<std::string>{"Mpi", "Emulated", "Gpu"}));

}  // namespace
}  // namespace din::test

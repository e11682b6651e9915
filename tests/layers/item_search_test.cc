// The exact search, the sample of a shortlist's softmax, and the figures of a ranking.
#include <numeric>

#include "core/random.h"
#include "metrics/ranking.h"
#include "score/shortlister.h"
#include "support/backends.h"

namespace din::test {
namespace {

using ItemSearch = OnBackend;

// Small whole numbers give exact products on every back end, and many ties.
TEST_P(ItemSearch, GivesTheBestItemsAndTheRanksOfAFullSort) {
  constexpr Index kWidth = 5;
  Random random(1, "item search");
  for (const auto [users, items, top] : {std::array<Index, 3>{1, 1, 1}, {3, 7, 7}, {70, 250, 10}}) {
    std::vector<float> vectors((users + items) * kWidth);
    for (float& value : vectors) value = static_cast<float>(random.below(5) - 2);
    PlaceLists excluded;
    std::vector<std::int32_t> targets;
    for (Index user = 0; user < users; ++user) {
      targets.push_back(static_cast<std::int32_t>(random.below(items)));
      for (std::int32_t place = 0; place < items; ++place) {
        if (place != targets.back() && random.below(4) == 0) excluded.places.push_back(place);
      }
      excluded.end_list();
    }
    std::vector<std::uint8_t> allowed;
    for (Index place = 0; place < items; ++place) allowed.push_back(items < 250 || random.below(3) > 0 ? 1 : 0);
    const Guarded<std::uint8_t> mask(backend(), allowed);
    const Guarded<float> values(backend(), vectors);
    const Guarded<std::int32_t> offsets(backend(), excluded.offsets);
    const Guarded<std::int32_t> places(backend(), excluded.places);
    const Guarded<std::int32_t> own(backend(), targets);
    const Guarded<FoundItem> best(backend(), users * top);
    const Guarded<std::int32_t> ranks(backend(), users);

    run_script(backend(), [&, u = users, v = items, k = top](Recorder& recorder) {
      recorder.launch(SearchItems{{values.data(), u, kWidth},
                                  {values.data() + u * kWidth, v, kWidth},
                                  {offsets.data(), u},
                                  places.data(),
                                  {best.data(), u, k},
                                  own.data(),
                                  ranks.data(),
                                  v < 250 ? nullptr : mask.data()});
    });

    const std::vector<FoundItem> found = best.read();
    for (Index user = 0; user < users; ++user) {
      const auto score = [&, first = users](Index place) {
        return std::inner_product(&vectors[user * kWidth], &vectors[(user + 1) * kWidth],
                                  &vectors[(first + place) * kWidth], 0.0F);
      };
      std::vector<std::int32_t> order;
      for (std::int32_t place = 0; place < items; ++place) {
        if (!excluded.holds(user, place) && allowed[place] != 0) order.push_back(place);
      }
      std::ranges::stable_sort(order, std::greater(), score);
      EXPECT_EQ(ranks.read()[user],
                std::ranges::count_if(order, [&](Index place) { return score(place) >= score(targets[user]); }));
      order.resize(top, -1);
      std::vector<std::int32_t> got;
      for (const FoundItem& item : std::span(found).subspan(user * top, top)) got.push_back(item.place);
      EXPECT_THAT(got, testing::UnorderedElementsAreArray(order));
    }
  }
}

DIN_RUN_ON(ItemSearch, every_backend());

TEST(ItemSample, HoldsDistinctClickedItemsAsOftenAsItsChancesSay) {
  const std::vector<std::uint32_t> codes{9, 3, 4, 8, 1, 2, 7};
  Catalogue catalogue{Dataset({.features = {{"item"}}}, 1), 0, 0, 0, {0}, {10'000, 0, 1, 4, 9, 1, 1}};
  catalogue.items.row_features = codes;
  const ItemSampler sampler(catalogue, 3, 1);
  std::vector<double> weighted(codes.size());
  ItemSample sample;

  for (Index step = 0; step < 4000; ++step) {
    sampler.draw(step, sample);
    ASSERT_TRUE(sample.codes.size() == 3 && sample.codes[0] < sample.codes[1] && sample.codes[1] < sample.codes[2]);
    ASSERT_EQ(sample.chances[sample.slot_of(9)], 1);
    for (std::size_t slot = 0; slot < 3; ++slot) weighted[sample.places[slot]] += 1 / sample.chances[slot] / 4000;
  }

  EXPECT_THAT(weighted, testing::Pointwise(testing::DoubleNear(0.08), {1, 0, 1, 1, 1, 1, 1}));
  ItemSampler(catalogue, 100, 1).draw(0, sample);
  EXPECT_EQ(sample.chances, std::vector(6, 1.0F));
}

TEST(RankingFigures, FollowTheirDefinitionsAndTiesCountAgainstTheModel) {
  const NamedFigures figures = rank_figures({1, 3, 4, 0}, {3});
  const std::vector<float> scores{3, 3, 1, 5, 4, 2, 9};
  const std::vector<float> labels{1, 0, 0, 1, 0, 1, 1};
  const std::vector<std::uint64_t> requests{1, 1, 1, 2, 2, 2, 3};

  EXPECT_THAT(figures, testing::ElementsAre(testing::Pair("hr@3", 0.5), testing::Pair("ndcg@3", 0.375),
                                            testing::Pair("mrr", testing::DoubleNear((1 + 1 / 3.0 + 0.25) / 4, 1e-7))));
  const double second = 1 / std::log2(3);
  EXPECT_NEAR(mean_request_ndcg(scores, labels, requests).value_or(0), (second + 1.5 / (1 + second)) / 2, 1e-7);
}

}  // namespace
}  // namespace din::test

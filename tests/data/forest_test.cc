// Forests' files and keys. tests/python holds the margins to each library's own, and the model cases to a twin.
#include "data/forests/forest.h"

#include "support/ranks.h"

namespace din::test {
namespace {

constexpr const char* kXgboost = R"({"learner": {
  "feature_names": ["price", "item"], "objective": {"name": "binary:logistic"},
  "learner_model_param": {"base_score": "2.5E-1", "num_class": "0", "num_feature": "2"},
  "gradient_booster": {"name": "gbtree", "model": {"trees": [{
    "left_children": [1, 3, -1, -1, -1], "right_children": [2, 4, -1, -1, -1], "split_indices": [0, 1, 0, 0, 0],
    "split_conditions": [1E-1, NaN, 1, 2, 3], "default_left": [0, 1, 0, 0, 0],
    "categories_nodes": [1], "categories_segments": [0], "categories_sizes": [2], "categories": [1, 4]}]}}}})";

std::string with(std::string text, const std::string& from, const std::string& to) {
  return text.replace(text.find(from), from.size(), to);
}

TEST(ForestFiles, OlderXgboostFilesAreReadByItsRules) {
  const Forest forest = parse_forest(kXgboost, "old.json");

  const Forest::Tree& tree = forest.trees.at(0);
  EXPECT_NEAR(forest.base, -std::log(3), 1e-12);
  EXPECT_LT(static_cast<float>(tree[0].number), 0.1F);
  EXPECT_EQ(static_cast<float>(std::nextafter(tree[0].number, 1)), 0.1F);
  EXPECT_TRUE(tree[0].missing_goes_right);
  EXPECT_EQ(tree[1].set, (std::vector<Index>{1, 4}));
  EXPECT_EQ(forest_text(parse_forest(forest_text(forest), "own.json")), forest_text(forest));
}

TEST(ForestFiles, DamageIsRefusedWithItsPlace) {
  const std::vector<std::array<std::string, 3>> cases{
      {"[1, 3, -1", "[1, 0, -1", "tree 0, node 0: it is reached twice, so the tree has a cycle"},
      {"[2, 4, -1", "[2, 2, -1", "node 2: it is reached twice"},
      {"[2, 4, -1", "[2, 5, -1", "node 1: a child's index is out of range"},
      {"[2, 4, -1", "[2, -1, -1", "node 1: a child's index is out of range"},
      {"[0, 1, 0, 0, 0]", "[0, 2, 0, 0, 0]", "node 1: its column is out of range"},
      {"[0, 1, 0, 0, 0]", "[-1, 1, 0, 0, 0]", "node 0: its column is out of range"},
      {"[1, 4]}", "[1, -4]}", "a category is out of range"},
      {"\"categories_nodes\": [1]", "\"categories_nodes\": [9]", "an index is out of range"},
      {"\"categories_sizes\": [2]", "\"categories_sizes\": [2000000000]", "out of range"},
      {"NaN, 1,", "NaN, NaN,", "node 2: its value is not finite"},
      {"2.5E-1", "1", "no finite base score"},
      {"\"num_feature\": \"2\"", "\"num_feature\": \"1E12\"", "The limit is 65,536"},
      {"binary:logistic", "multi:softprob", "\"multi:softprob\" is not supported"},
      {"}}}}", "", "no whole forest in JSON"},
      {"learner", "other", "din-forest"},
      {"{\"learner\"", "{\"din_forest\": 2, \"learner\"", "Upgrade din"}};

  for (const auto& change : cases)
    EXPECT_THAT(refusal([&] { parse_forest(with(kXgboost, change[0], change[1]), "f.json"); }),
                says({"f.json: ", change[2]}));
}

class Forests : public TrainingCommand {
 protected:
  const Settings settings_ = tiny_lists_and_numbers() + tiny_forests();
};

TEST_F(Forests, TheSavedModelNeedsNoOtherFileAndNoticesAChange) {
  succeed(din_train() + flags(settings_));
  const std::string score = "din_score --model run --input train.jsonl --output -";
  const std::string before = succeed(score).out;

  succeed("rm forest.json");

  EXPECT_EQ(succeed(score).out, before);
  EXPECT_THAT(run("sed -i 's/-0.25/0.25/' run/model/forests/features.2.json;" + score).err,
              says({"features.2.json", "has changed", "Copy the model again"}));
}

TEST_F(Forests, AWarmStartRefusesOtherTreesAndTheCacheFollowsThem) {
  const Settings cached = settings_ + Settings{"data.cache=true"};
  succeed(din_train() + flags(cached));
  succeed(din_train() + flags(cached + Settings{"train.warm_start=run"}, "next"));
  succeed(R"(sed -i 's/"5":1/"6":1/' forest.json)");

  EXPECT_THAT(run(din_train() + flags(cached + Settings{"train.warm_start=run"}, "bad")).err,
              says({"features.0.checksum", "A warm start"}));
  succeed(din_train() + flags(cached, "cached"));
  succeed(din_train() + flags(settings_, "parsed"));
  EXPECT_EQ(weights("cached"), weights("parsed"));
}

TEST_F(Forests, BadKeysAndCellsAreRefused) {
  const auto refused = [&](const std::string& setting) {
    return run(din_train() + flags(settings_ + Settings{setting})).err;
  };

  EXPECT_THAT(refused(R"(features.0.columns=["price"])"),
              says({"features[0].columns", "the forest has 3", "price, user, item"}));
  EXPECT_THAT(refused(R"(features.0.columns=["item", "user", "price"])"), says({"another order"}));
  EXPECT_THAT(refused(R"(features.0.columns=["cost", "user", "item"])"), says({"train.jsonl", "\"cost\""}));
  EXPECT_THAT(refused(R"(features.0.columns=["genres", "user", "item"])"), says({"train.jsonl:1", "genres"}));
  EXPECT_THAT(refused(R"(features.0.of_item=["prize"])"), says({"features[0].of_item", "\"price\""}));
  EXPECT_THAT(refused("features.2.residual=true"), says({"features[2].residual", "two features"}));
  EXPECT_THAT(refused("features.0.table=user"), says({"features[0].table"}));
  EXPECT_THAT(refused("features.0.forest=nowhere.json"), says({"nowhere.json"}));
}

}  // namespace
}  // namespace din::test

#include <limits>

#include "core/log.h"
#include "data/forests/libraries.h"

namespace din {
namespace {

/// XGBoost rounds a value to float32, and goes left if that is below `split`.
double largest_going_left(float split) {
  const float below = std::nextafter(split, -HUGE_VALF);
  const double middle = (static_cast<double>(below) + split) / 2;
  if (!std::isfinite(middle)) return std::copysign(std::numeric_limits<double>::max(), middle);
  return static_cast<float>(middle) == below ? middle : std::nextafter(middle, -HUGE_VAL);
}

/// Parameters are stored as text: "5E-1", or "[5E-1]" from version 3.1 on.
double parameter(const nlohmann::json& parameters, const char* name, const char* otherwise = "") {
  const nlohmann::json value = nlohmann::json::parse(parameters.value(name, otherwise));
  return value.is_array() ? value.at(0) : value;
}

/// The base score is on the scale of the predictions.
double base_margin(const std::string& objective, double score) {
  const auto is_one_of = [&](std::initializer_list<std::string_view> names) {
    return std::find(names.begin(), names.end(), objective) != names.end();
  };
  if (is_one_of({"binary:logistic", "reg:logistic"})) return std::log(score / (1 - score));
  if (is_one_of({"count:poisson", "reg:gamma", "reg:tweedie", "survival:cox", "survival:aft"})) return std::log(score);
  if (is_one_of({"binary:logitraw", "binary:hinge", "reg:squarederror", "reg:squaredlogerror", "reg:pseudohubererror",
                 "reg:absoluteerror", "reg:quantileerror", "rank:pairwise", "rank:ndcg", "rank:map"}))
    return score;
  refuse_unsupported("XGBoost's objective " + quote(objective), "Train with another, such as binary:logistic.");
}

Forest::Tree read_xgboost_tree(const nlohmann::json& json, double weight) {
  Forest::Tree tree(json.at("left_children").size());
  for (std::size_t at = 0; at < tree.size(); ++at) {
    const auto field = [&](const char* name) -> const nlohmann::json& { return json.at(name).at(at); };
    const float number = field("split_conditions").is_null() ? NAN : field("split_conditions").get<float>();
    if (field("left_children") == -1) {
      tree[at].number = weight * number;
      continue;
    }
    const nlohmann::json& way = field("default_left");
    const bool missing_goes_left = way.is_boolean() ? way.get<bool>() : way == 1;
    tree[at] = {field("split_indices").get<std::uint32_t>(), std::isnan(number) ? NAN : largest_going_left(number),
                field("left_children"), field("right_children"), !missing_goes_left};
  }
  const nlohmann::json with_sets = json.value("categories_nodes", nlohmann::json::array());
  for (std::size_t at = 0; at < with_sets.size(); ++at) {
    Forest::Node& node = tree.at(with_sets[at]);
    const std::size_t first = json.at("categories_segments").at(at);
    node.number = 0;
    node.set.emplace();
    while (node.set->size() < json.at("categories_sizes").at(at))
      node.set->push_back(json.at("categories").at(first + node.set->size()));
  }
  return tree;
}

/// From version 3.1 on, a model that was trained on a data frame has its categories' names.
void read_names(const nlohmann::json& encoding, Forest::Column& column) {
  if (!encoding.contains("offsets")) return set_categories(encoding.at("values"), column);
  std::string letters;
  for (const int letter : encoding.at("values")) {
    if (letter < 0 || letter > 127)  // its offsets count characters, and cut the bytes short
      refuse_unsupported(
          fmt::format("a category of {} whose name is not ASCII, which XGBoost stores wrongly,", quote(column.name)),
          "Rename it, or train on the categories' numbers.");
    letters += static_cast<char>(letter);
  }
  nlohmann::json names = nlohmann::json::array();
  const std::vector<std::size_t> offsets = encoding.at("offsets");
  for (std::size_t at = 1; at < offsets.size(); ++at)
    names.push_back(letters.substr(offsets[at - 1], offsets[at] - offsets[at - 1]));
  set_categories(names, column);
}

void warn_of_unnamed_categories(const nlohmann::json& types, const Forest& forest) {
  for (std::size_t at = 0; at < types.size(); ++at) {
    const Forest::Column& column = forest.columns.at(at);
    if (types[at] != "c" || !column.categories.empty()) continue;
    log_warning(
        "the forest has no names for the categories of {}, so the rows must hold their codes: 0, 1, 2 and so on.\n  "
        "For a data frame's column those are its cat.codes, not its values. XGBoost saves the names from version 3.1 "
        "on.",
        column.name.empty() ? fmt::format("column {}", at) : quote(column.name));
  }
}

}  // namespace

Forest read_xgboost(const nlohmann::json& learner) {
  const nlohmann::json& parameters = learner.at("learner_model_param");
  const nlohmann::json& booster = learner.at("gradient_booster");
  if (booster.at("name") != "gbtree" && booster.at("name") != "dart")
    refuse_unsupported("XGBoost's booster " + booster.at("name").dump(), "Train with gbtree or dart.");
  if (parameter(parameters, "num_class", "0") > 1 || parameter(parameters, "num_target", "1") > 1)
    refuse_unsupported("a multi-class or multi-target model", "Train one with a single output.");
  const nlohmann::json& model = (booster.contains("gbtree") ? booster.at("gbtree") : booster).at("model");

  Forest forest{
      base_margin(learner.at("objective").at("name"), static_cast<float>(parameter(parameters, "base_score")))};
  resize_columns(parameter(parameters, "num_feature"), forest);
  const nlohmann::json names = learner.value("feature_names", nlohmann::json::array());
  for (std::size_t at = 0; at < names.size(); ++at) forest.columns.at(at).name = names[at];
  const nlohmann::json encodings = model.value("/cats/enc"_json_pointer, nlohmann::json::array());
  for (std::size_t at = 0; at < encodings.size(); ++at) read_names(encodings[at], forest.columns.at(at));
  warn_of_unnamed_categories(learner.value("feature_types", nlohmann::json::array()), forest);
  const nlohmann::json& dropped = booster.contains("weight_drop") ? booster : model;  // It has moved in version 3.4.
  const nlohmann::json weights = dropped.value("weight_drop", nlohmann::json::array());
  for (const nlohmann::json& tree : model.at("trees"))
    forest.trees.push_back(read_xgboost_tree(tree, weights.empty() ? 1 : weights.at(forest.trees.size()).get<float>()));
  return forest;
}

}  // namespace din

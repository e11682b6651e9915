#include <limits>

#include "core/log.h"
#include "data/forests/libraries.h"

namespace din {
namespace {

/// Such as "1||4||7".
std::vector<Index> parse_set(std::string text) {
  for (std::size_t at = 0; (at = text.find("||", at)) != std::string::npos;) std::copy_n(", ", 2, &text[at]);
  return nlohmann::json::parse(fmt::format("[{}]", text));
}

/// Its children are still to be numbered.
Forest::Node read_split(const nlohmann::json& json) {
  Forest::Node node{json.at("split_feature").get<std::uint32_t>()};
  if (json.at("decision_type") == "==") {
    node.set = parse_set(json.at("threshold"));
    return node;
  }
  if (json.at("decision_type") != "<=")
    refuse_unsupported("LightGBM's decision " + json.at("decision_type").dump(), "Train without it.");
  // LightGBM reads a value within kZero of zero as zero and, if training met no missing value, a missing one too.
  node.number = json.at("threshold");
  if (node.number >= -ForestSlot::kZero && node.number < ForestSlot::kZero)
    node.number = node.number >= 0 ? ForestSlot::kZero : std::nextafter(-ForestSlot::kZero, -1);
  node.missing_goes_right = json.at("missing_type") == "None" ? node.number < 0 : !json.at("default_left").get<bool>();
  node.zero_is_missing = json.at("missing_type") == "Zero";
  return node;
}

Forest::Tree read_lightgbm_tree(const nlohmann::json& root) {
  Forest::Tree tree;
  std::vector<const nlohmann::json*> queue{&root};
  while (tree.size() < queue.size()) {
    const nlohmann::json& json = *queue[tree.size()];
    if (json.contains("leaf_coeff")) refuse_unsupported("LightGBM's linear_tree", "Train without it.");
    if (!json.contains("split_feature")) {
      tree.push_back({.number = json.at("leaf_value")});
      continue;
    }
    Forest::Node& node = tree.emplace_back(read_split(json));
    node.left = std::ssize(queue);
    node.right = node.left + 1;
    if (node.set) std::swap(node.left, node.right);  // there the set goes left, and all else right
    queue.insert(queue.end(), {&json.at("left_child"), &json.at("right_child")});
  }
  return tree;
}

/// The file lists the names of a data frame's categorical columns in order, but not which columns those were.
void read_frame_categories(const nlohmann::json& model, Forest& forest) {
  const nlohmann::json lists = model.value("pandas_categorical", nlohmann::json());
  if (lists.empty()) return;
  const nlohmann::json& infos = model.at("feature_infos");
  std::vector<Forest::Column*> known;
  std::vector<Forest::Column*> possible;  // a constant column has no entry
  for (Forest::Column& column : forest.columns) {
    const bool is_constant = !infos.contains(column.name);
    if (!is_constant && infos[column.name].at("values").empty()) continue;
    possible.push_back(&column);
    if (!is_constant) known.push_back(&column);
  }
  // LightGBM lists an ordered category too, but trains on its codes as on numbers, so it could be any such column.
  const auto may_hold_codes = [&](const nlohmann::json& info) {
    const double most = info.at("max_value");
    const auto has_that_code = [&](const nlohmann::json& names) { return most < static_cast<double>(names.size()); };
    return info.at("values").empty() && info.at("min_value") >= 0 && most == std::floor(most) &&
           std::any_of(lists.begin(), lists.end(), has_that_code);
  };
  if (known.size() < lists.size() && std::any_of(infos.begin(), infos.end(), may_hold_codes))
    refuse_unsupported(
        "a model with an ordered category, or with a constant one beside a column that could be ordered,",
        "Give ordered categories as their codes or with ordered=False, and train without constant columns.");
  const std::vector<Forest::Column*>& columns = possible.size() == lists.size() ? possible : known;
  if (columns.size() != lists.size())
    refuse_unsupported("a model whose pandas_categorical does not fit its categorical columns",
                       "Train without constant columns, and with the dtype category for exactly the categorical ones.");
  for (std::size_t at = 0; at < lists.size(); ++at) set_categories(lists[at], *columns[at]);
}

}  // namespace

Forest read_lightgbm(const nlohmann::json& model) {
  if (model.at("num_tree_per_iteration") != 1)
    refuse_unsupported("a multi-class model", "Train one with a single output.");
  Forest forest;
  resize_columns(model.at("max_feature_idx").get<double>() + 1, forest);
  for (std::size_t at = 0; at < forest.columns.size(); ++at) forest.columns[at].name = model.at("feature_names").at(at);
  read_frame_categories(model, forest);
  for (std::size_t at = 0; at < forest.columns.size(); ++at) {
    if (forest.columns[at].name == fmt::format("Column_{}", at)) forest.columns[at].name.clear();
  }
  // With average_output too, LightGBM's raw score is the sum.
  for (const nlohmann::json& tree : model.at("tree_info"))
    forest.trees.push_back(read_lightgbm_tree(tree.at("tree_structure")));
  return forest;
}

}  // namespace din

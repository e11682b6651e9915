// din's own format, and the choice among the formats.
#include "core/errors.h"
#include "core/log.h"
#include "data/forests/libraries.h"
#include "io/json_depth.h"

namespace din {
namespace {

constexpr int kForestVersion = 1;
constexpr const char* kWhichFiles =
    "Give the file of XGBoost's save_model(\"NAME.json\") or the JSON of LightGBM's dump_model(). Convert any other "
    "with din-forest.";

/// LightGBM nests a tree's nodes.
constexpr int kDeepestForest = 4096;

/// XGBoost writes thresholds that JSON does not allow: infinities and, before 2.1, NaN for a categorical split.
std::string as_strict_json(std::string_view text) {
  std::string result;
  bool is_quoted = false;
  for (std::size_t at = 0; at < text.size(); ++at) {
    if (!is_quoted && text.substr(at).starts_with("NaN")) {
      result += "null";
      at += 2;
      continue;
    }
    if (!is_quoted && text.substr(at).starts_with("Infinity")) {
      result += "1e39";  // That is infinite in float32.
      at += 7;
      continue;
    }
    result += text[at];
    if (text[at] == '"') is_quoted = !is_quoted;
    if (text[at] == '\\') result += text.substr(++at, 1);
  }
  return result;
}

Forest read_own(const nlohmann::json& json) {
  if (json.at("din_forest") != kForestVersion)
    throw InputError(fmt::format("the forest has format version {}, and this din reads version {}.\n  Upgrade din.",
                                 json["din_forest"].dump(), kForestVersion));
  Forest forest{json.at("base")};
  for (const nlohmann::json& given : json.at("columns")) {
    Forest::Column& column = forest.columns.emplace_back(Forest::Column{given.at("name")});
    if (given.contains("categories")) given["categories"].get_to(column.categories);
    if (given.contains("unknown")) column.unknown = given["unknown"];
  }
  for (const nlohmann::json& nodes : json.at("trees")) {
    Forest::Tree& tree = forest.trees.emplace_back();
    for (const nlohmann::json& given : nodes) {
      if (given.is_number()) {
        tree.push_back({.number = given});
        continue;
      }
      Forest::Node& node = tree.emplace_back(
          Forest::Node{given.at(0).get<std::uint32_t>(), 0, given.at(2), given.at(3), given.at(4), given.at(5)});
      given[1].is_array() ? void(node.set = given[1].get<std::vector<Index>>()) : void(node.number = given[1]);
    }
  }
  return forest;
}

Forest read_any(std::string_view text) {
  const nlohmann::json json = nlohmann::json::parse(as_strict_json(text));
  if (json.contains("din_forest")) return read_own(json);
  if (json.contains("learner")) return read_xgboost(json["learner"]);
  if (json.contains("tree_info")) return read_lightgbm(json);
  throw InputError(std::string("this is no forest that din reads.\n  ") + kWhichFiles);
}

}  // namespace

void refuse_unsupported(std::string_view what, std::string_view way_out) {
  throw InputError(fmt::format("{} is not supported.\n  {}", what, way_out));
}

void resize_columns(double count, Forest& forest) {
  if (!(count >= 1 && count <= 65536))
    refuse_unsupported(fmt::format("a model of {} columns", count), "The limit is 65,536.");
  forest.columns.resize(static_cast<std::size_t>(count));
}

void set_categories(const nlohmann::json& names, Forest::Column& column) {
  for (std::size_t code = 0; code < names.size(); ++code) {
    std::string name = names.at(code).is_string() ? names[code].get<std::string>() : names[code].dump();
    if (names[code].is_number() && name.ends_with(".0")) name.resize(name.size() - 2);
    if (name.empty())
      refuse_unsupported(
          fmt::format("a category of {} whose name is empty, which din reads as missing,", quote(column.name)),
          "Rename it.");
    column.categories[name] = static_cast<Index>(code);
  }
}

Forest parse_forest(std::string_view text, const std::string& file) try {
  Forest forest = read_any(shallow_json(text, "the forest", kDeepestForest));
  pack_forest(forest);
  return forest;
} catch (const InputError& error) {
  throw InputError(file + ": " + error.what());
} catch (const nlohmann::json::exception& error) {
  const std::string_view cause = error.what();
  throw InputError(fmt::format("{}: this is no whole forest in JSON: {}.\n  {}", file,
                               quote(cause.substr(cause.find(' ') + 1)), kWhichFiles));
} catch (const std::out_of_range&) {
  throw InputError(file + ": an index is out of range.\n  The file is damaged. Save the model again.");
}

// A leaf is its value. A split is [column, threshold or set, left, right, missing goes right, zero is missing].
std::string forest_text(const Forest& forest) {
  nlohmann::ordered_json json{{"din_forest", kForestVersion}, {"base", forest.base}};
  for (const Forest::Column& column : forest.columns) {
    nlohmann::ordered_json own{{"name", column.name}};
    if (!column.categories.empty()) own["categories"] = column.categories;
    if (!std::isnan(column.unknown)) own["unknown"] = column.unknown;
    json["columns"].push_back(own);
  }
  for (const Forest::Tree& tree : forest.trees) {
    nlohmann::ordered_json& nodes = json["trees"].emplace_back();
    for (const Forest::Node& node : tree) {
      if (node.column < 0) {
        nodes.push_back(node.number);
      } else {
        nodes.push_back({node.column,
                         node.set ? nlohmann::ordered_json(*node.set) : nlohmann::ordered_json(node.number), node.left,
                         node.right, node.missing_goes_right, node.zero_is_missing});
      }
    }
  }
  return json.dump() + "\n";
}

}  // namespace din

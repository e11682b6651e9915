#include "config/forests.h"

#include <fmt/format.h>

#include "core/log.h"
#include "io/checksum.h"

namespace din {
namespace {

void read_use(const Section& feature, ForestFeature& spec) {
  if (feature.one_of("output", {"score", "leaves"}, 0) == 0) {
    spec.use = feature.boolean("residual", false) ? ForestFeature::kResidual : ForestFeature::kScore;
    return feature.unused({"dim", "pool"}, "the output is not \"leaves\"");
  }
  if (feature.has("residual") && feature.boolean("residual", false))
    feature.refuse("residual", "is for the output \"score\".\n  For both, name the forest in two features.");
  spec.use = ForestFeature::kLeaves;
  spec.dim = feature.integer("dim", spec.dim, {1, 65536});
  spec.takes_mean = feature.one_of("pool", {"sum", "mean"}, 1) == 1;
}

void read_trees(const Section& feature, const DataSpec& data, const Path& stored, ForestFeature& spec) {
  const Path given = data.folder / feature.text("forest");
  feature.resolve("forest", std::filesystem::absolute(given).lexically_normal().string());
  const Path file = stored.empty() ? given : stored / spec.file_name();
  spec.forest = parse_forest(read_file(file), file.string());
  spec.stored = forest_text(spec.forest);
  // In the resolved config it also holds resumed runs, warm starts and other ranks to the same trees.
  if (const std::string own = checksum(spec.stored); feature.text("checksum", own) != own) {
    feature.refuse("checksum", fmt::format("is not that of {}, so the forest has changed.\n  {}", file.string(),
                                           stored.empty() ? "Leave the key out to train with the new one."
                                                          : "Copy the model again from its source."));
  }
}

}  // namespace

std::vector<std::string> forest_column_names(const Forest& forest, const std::vector<std::string>& given) {
  std::vector<std::string> own;
  for (const Forest::Column& column : forest.columns) own.push_back(column.name);
  const bool has_names = std::find(own.begin(), own.end(), "") == own.end();
  if (given.empty() && has_names) return own;
  const std::string order = has_names ? fmt::format(": {}", fmt::join(own, ", ")) : "";
  if (given.size() != own.size())
    throw InputError(
        fmt::format("names {} columns, and the forest has {}.\n  Name each, in the order of its training{}.",
                    given.size(), own.size(), order));
  if (given != own && std::is_permutation(given.begin(), given.end(), own.begin()))
    throw InputError(
        fmt::format("has the forest's columns in another order.\n  Keep the order of its training{}.", order));
  return given;
}

InputColumns forest_columns(const std::shared_ptr<const ForestFeature>& feature,
                            const std::vector<std::string>& names) {
  InputColumns columns;
  for (Index word = 0; word < 2 * std::ssize(names); ++word)
    columns.push_back({.name = names[word / 2], .kind = InputColumn::kForest, .forest = feature, .forest_word = word});
  return columns;
}

InputColumns read_forest_feature(const Section& feature, const std::string& scope, const DataSpec& data,
                                 const Path& stored, const Tasks& tasks) {
  for (const char* key : {"column", "table", "size", "vocabulary", "transform", "buckets"}) {
    if (feature.has(key))
      feature.refuse(key, "cannot stand beside \"forest\".\n  A forest reads its \"columns\" as they are.");
  }
  const auto spec = std::make_shared<ForestFeature>();
  spec->scope = scope;
  read_trees(feature, data, stored, *spec);
  read_use(feature, *spec);
  if (spec->use == ForestFeature::kResidual && are_named(tasks)) {
    spec->task = static_cast<Index>(feature.one_of("task", names_of(tasks), 0));
  } else {
    feature.unused({"task"}, "only a residual is added to one of several tasks");
  }
  std::vector<std::string> names = feature.texts("columns");
  try {
    names = forest_column_names(spec->forest, names);
  } catch (const InputError& error) {
    feature.refuse("columns", error.what());
  }
  feature.resolve("columns", names);

  const bool is_flag = !feature.has("of_item") || feature.given("of_item").is_boolean();
  const std::vector<std::string> of_item = !is_flag                            ? feature.texts("of_item")
                                           : feature.boolean("of_item", false) ? names
                                                                               : std::vector<std::string>();
  feature.resolve("of_item", of_item);
  for (const std::string& name : of_item) {
    if (std::find(names.begin(), names.end(), name) == names.end())
      feature.refuse("of_item",
                     fmt::format("has {}, which is none of the columns.{}", quote(name), suggest(name, names)));
  }
  InputColumns columns = forest_columns(spec, names);
  for (InputColumn& column : columns)
    column.of_item = std::find(of_item.begin(), of_item.end(), column.name) != of_item.end();
  return columns;
}

}  // namespace din

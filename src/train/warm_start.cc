#include "train/warm_start.h"

#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "config/difference.h"
#include "core/log.h"
#include "io/section.h"

namespace din {

namespace {

/// One entry of a config's `features`. A forest has several columns.
struct Feature {
  InputColumns columns;
  std::string scope;
  Index width;  // among the joined inputs
};

Index width_of(const InputColumn& column, const Config& config) {
  if (column.forest) {
    if (column.forest->use == ForestFeature::kResidual) return 0;
    return column.forest->use == ForestFeature::kLeaves ? column.forest->dim : 1;
  }
  if (column.kind != InputColumn::kNumber) return config.tables[column.table].dim;
  return column.number.transform == NumberTransform::kBucket ? column.number.buckets + 1 : 2;
}

std::vector<Feature> features_of(const Config& config) {
  std::vector<Feature> features;
  for (const InputColumn& column : config.schema.features) {
    if (column.forest_word == 0)
      features.push_back({{}, column.forest ? column.forest->scope : column.scope, width_of(column, config)});
    features.back().columns.push_back(column);
  }
  return features;
}

std::set<std::string> input_names(const Schema& schema) {
  std::set<std::string> names;
  for (const InputColumn& column : schema.row_features()) names.insert(column.name);
  for (const HistorySpec& history : schema.histories) {
    for (const InputColumn& column : history.context) names.insert(column.name);
  }
  return names;
}

[[noreturn]] void refuse_change(const Config& config, const Config& earlier, const std::vector<KeyDifference>& keys) {
  constexpr std::size_t kMostShown = 6;
  std::vector<std::string> causes;
  for (const auto& [key, ours, theirs] : std::span(keys).first(std::min(keys.size(), kMostShown)))
    causes.push_back(fmt::format("{} is {}, but {}", quote(key), ours, theirs));
  throw InputError(fmt::format(
      "{}: {} in {}.\n  A warm start keeps the model and its optimizer. It may add tasks, and features other than a "
      "residual forest or a shortlist's. Change the rest back, or leave train.warm_start out.",
      config.file, fmt::join(causes, "; "), earlier.file));
}

/// The graphs have decided. The configs only explain it, by a column's name if they can.
[[noreturn]] void refuse_other_model(const Config& config, const Config& earlier) {
  const std::set<std::string> ours = input_names(config.schema);
  const std::set<std::string> theirs = input_names(earlier.schema);
  for (const std::string& name : theirs) {
    if (ours.size() >= theirs.size() || ours.contains(name)) continue;
    throw InputError(
        fmt::format("{}: the column {} is no input here, but is one in {}.\n  A warm start keeps the model's inputs. "
                    "Add it again, or "
                    "leave train.warm_start out.",
                    config.file, quote(name), earlier.file));
  }
  std::vector<KeyDifference> keys;
  for (const char* section : {"/model/*", "/histories/*", "/tasks/*", "/features/*", "/data/outliers"}) {
    for (KeyDifference& key : differences(config.resolved, earlier.resolved, {section})) keys.push_back(std::move(key));
  }
  refuse_change(config, earlier, keys);
}

/// Tables and the optimizer lie outside the graph. A table that only one of the two has shows in the graph.
void require_same_tables_and_optimizer(const Config& config, const Config& earlier) {
  std::array sides{Json::parse(config.resolved), Json::parse(earlier.resolved)};
  for (const TableSpec& table : config.tables) {
    if (!sides[1]["tables"].contains(table.name)) sides[0]["tables"].erase(table.name);
  }
  for (const TableSpec& table : earlier.tables) {
    if (!sides[0]["tables"].contains(table.name)) sides[1]["tables"].erase(table.name);
  }
  const std::vector<KeyDifference> keys =
      differences(sides[0].dump(), sides[1].dump(),
                  {"/optimizer/type", "/tables/*/type", "/tables/*/dim", "/tables/*/rows", "/tables/*/parts",
                   "/tables/*/combine", "/tables/*/optimizer"});
  if (!keys.empty()) refuse_change(config, earlier, {keys[0]});
}

/// Dropout and the auxiliary loss change no score, so they may come and go. A sampling correction is counted anew.
std::vector<std::string> describe_model(const Schema& schema, const TableIndexes& tables, ModelSpec spec,
                                        std::map<std::string, std::vector<Index>>& shapes) {
  spec.head.dropout = 0;
  spec.sampling_correction = 0;
  spec.shares_prefixes = false;
  if (spec.shortlist) spec.shortlist->dropout = 0;
  const Network network(schema, tables, spec);
  for (const Variable& variable : network.graph().variables()) shapes[variable.name] = variable.shape;
  Values results{network.task_outputs()};
  for (const GraphOutput::Role tower : {GraphOutput::kUserVector, GraphOutput::kItemVector})
    std::ranges::copy(network.graph().outputs(tower), std::back_inserter(results));
  return describe_graph(network.graph(), results);
}

/// Returns for each earlier task its place among `tasks`, or nothing if one is gone or its scores mean something else.
std::optional<std::vector<Index>> match_tasks(const Schema& schema, const Tasks& earlier) {
  const Tasks& tasks = schema.tasks;
  const auto name_of_given = [](const Tasks& all, const Task& task) {
    return task.given < 0 ? "" : all[task.given].name;
  };
  std::vector<Index> places;
  for (const Task& before : earlier) {
    const auto is_it = [&](const Task& task) {
      return are_named(earlier) ? task.name == before.name : task.label == before.label;
    };
    auto found = std::find_if(tasks.begin(), tasks.end(), is_it);
    if (found == tasks.end() && !are_named(earlier)) found = tasks.begin() + schema.click_task;
    if (found == tasks.end() || found->predicts_number() != before.predicts_number() ||
        found->takes_log != before.takes_log || name_of_given(tasks, *found) != name_of_given(earlier, before))
      return std::nullopt;
    places.push_back(found - tasks.begin());
  }
  return places;
}

}  // namespace

WarmStart::WarmStart(const Config& config, const SavedModel& earlier) {
  require_same_tables_and_optimizer(config, earlier.config);
  std::map<std::string, std::vector<Index>> shapes;
  const std::vector<std::string> ours =
      describe_model(without_additions(config, earlier), earlier.tables, config.model, shapes);
  const std::vector<std::string> theirs =
      describe_model(earlier.config.schema, earlier.tables, earlier.config.model, earlier_shapes_);
  if (ours != theirs || shapes != earlier_shapes_) refuse_other_model(config, earlier.config);
}

Schema WarmStart::without_additions(const Config& config, const SavedModel& earlier) {
  const Config& before = earlier.config;
  const std::optional<std::vector<Index>> places_of_tasks = match_tasks(config.schema, before.schema.tasks);
  if (!places_of_tasks) refuse_other_model(config, before);
  if (!are_named(before.schema.tasks)) scope_of_unnamed_task_ = config.schema.tasks[places_of_tasks->front()].scope();
  const auto use_earlier_table = [&](InputColumn& column) {
    if (column.kind == InputColumn::kNumber || column.forest) return;
    const TableIndex* table = earlier.table_named(config.tables[column.table].name);
    if (table == nullptr) refuse_other_model(config, before);
    column.table = table - earlier.tables.data();
  };

  Schema schema = config.schema;
  schema.tasks = before.schema.tasks;
  schema.features.clear();
  for (HistorySpec& history : schema.histories) {
    for (InputColumns* columns : {&history.targets, &history.events, &history.negatives, &history.context})
      std::for_each(columns->begin(), columns->end(), use_earlier_table);
  }

  // Columns may be renamed, unless features are added too: then the names tell the old ones from the new.
  const std::vector<Feature> features = features_of(config);
  const std::vector<Feature> earlier_features = features_of(before);
  auto next = earlier_features.begin();
  Index first_column = 0;
  for (const Feature& feature : features) {
    const InputColumn& first = feature.columns[0];
    const bool is_old =
        next != earlier_features.end() &&
        (features.size() == earlier_features.size() ||
         (next->columns[0].name == first.name && next->columns[0].kind == first.kind && next->width == feature.width));
    const bool is_residual = first.forest && first.forest->use == ForestFeature::kResidual;
    const auto task = std::find(places_of_tasks->begin(), places_of_tasks->end(), is_residual ? first.forest->task : 0);
    const bool moves_a_score = is_residual && task != places_of_tasks->end();
    if (is_old ? is_residual && !moves_a_score : moves_a_score) refuse_other_model(config, before);
    feature_scopes_[feature.scope] = is_old ? next->scope : "";
    for (Index column = 0; column < feature.width && is_old; ++column)
      feature_columns_.push_back(first_column + column);
    first_column += feature.width;
    if (!is_old) continue;

    const auto forest = first.forest ? std::make_shared<ForestFeature>(*first.forest) : nullptr;
    if (forest) forest->scope = next->scope;
    if (is_residual) forest->task = task - places_of_tasks->begin();
    for (InputColumn column : feature.columns) {
      use_earlier_table(column);
      column.scope = next->scope;
      column.forest = forest;
      schema.features.push_back(std::move(column));
    }
    ++next;
  }
  if (next != earlier_features.end()) refuse_other_model(config, before);
  added_width_ = first_column - std::ssize(feature_columns_);
  if (added_width_ > 0 && config.model.shortlist) refuse_other_model(config, before);
  return schema;
}

std::string WarmStart::earlier_name(const std::string& name) const {
  const std::string scope = name.substr(0, name.find('.', name.find('.') + 1) + 1);
  if (const auto feature = feature_scopes_.find(scope); feature != feature_scopes_.end())
    return feature->second.empty() ? "" : feature->second + name.substr(scope.size());
  return scope == scope_of_unnamed_task_ ? name.substr(scope.size()) : name;
}

Index WarmStart::moved(Index index) const {
  return index < std::ssize(feature_columns_) ? feature_columns_[index] : index + added_width_;
}

std::optional<std::vector<float>> WarmStart::inherited(const Variable& variable, const std::string& suffix,
                                                       const SafetensorsFile& file) const {
  const auto found = earlier_shapes_.find(earlier_name(variable.name));
  if (found == earlier_shapes_.end()) return std::nullopt;
  const auto& [name, shape] = *found;
  const TensorSource& source = checked_tensor(file, name + suffix, shape);
  std::vector<float> before(source.size());
  source.read(0, before);

  const Index rows = source.size() / shape.back();
  const Index width = variable.value.width;
  const bool has_more_rows = variable.value.axis.number > rows;
  const bool has_more_columns = width > shape.back();
  std::vector<float> values(variable.value.axis.number * width);
  for (Index row = 0; row < rows; ++row) {
    for (Index column = 0; column < shape.back(); ++column)
      values[(has_more_rows ? moved(row) : row) * width + (has_more_columns ? moved(column) : column)] =
          before[row * shape.back() + column];
  }
  return values;
}

}  // namespace din

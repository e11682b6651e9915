#include "config/inputs.h"

#include <fmt/format.h>
#include <algorithm>
#include <set>

#include "config/forests.h"
#include "config/log.h"
#include "config/table_flags.h"
#include "config/tables.h"
#include "config/tasks.h"
#include "core/log.h"
#include "data/formats/readers.h"
#include "data/rows/padding.h"

namespace din {
namespace {

constexpr Index kMostRows = (Index{1} << 32) - 1;
constexpr Index kLongestHistory = 1'000'000;

SyntheticSpec read_synthetic(const Section& data) {
  const Section section = data.section("synthetic");
  SyntheticSpec spec;
  spec.train_rows = section.integer("train_rows", spec.train_rows, {1, kMostRows});
  spec.valid_rows = section.integer("valid_rows", spec.valid_rows, {0, kMostRows});
  spec.test_rows = section.integer("test_rows", spec.test_rows, {0, kMostRows});
  spec.users = section.integer("users", spec.users);
  spec.categories = section.integer("categories", spec.categories);
  spec.items = section.integer("items", spec.items);
  if (spec.items < 2 * spec.categories) {
    section.refuse("items", fmt::format("is {}, but must be at least twice the {} categories.\n  Each category needs a "
                                        "liked item and a disliked one.",
                                        spec.items, spec.categories));
  }
  if (section.has("signal") && section.given("signal") == "far") {
    section.unused({"mean_length"}, "every history of the signal \"far\" has max_length events");
  } else {
    spec.mean_length = section.number("mean_length", spec.mean_length, {1, kLongestHistory});
  }
  spec.max_length = section.integer("max_length", spec.max_length, {1, kLongestHistory});
  spec.skew = section.number("skew", spec.skew, {0, 10});
  spec.noise = section.number("noise", spec.noise, {0, 0.5});
  spec.seed = section.integer("seed", 1, {0, Index{1} << 53});
  spec.signal = section.choice("signal", {"match", "order", "far"}, spec.signal);
  if (spec.signal == SyntheticSignal::kOrder && (spec.categories < 2 || spec.max_length < 2)) {
    section.refuse("signal", "\"order\" needs at least two categories and a max_length of two.");
  }
  if (spec.signal == SyntheticSignal::kFar && (spec.max_length < SyntheticSpec::kNear + SyntheticSpec::kPlanted ||
                                               spec.categories < 2 || spec.items < 4 * spec.categories))
    section.refuse("signal", "\"far\" needs a max_length of 1,040 or more, two categories, and four items for each.");
  return spec;
}

void read_files(const Section& data, const Path& base, const ConfigOptions& options, DataSpec& spec) {
  const std::string own = data.optional_text("dir");
  const bool is_log = data.has("events");
  Path folder = own.empty() ? Path(is_log && !base.empty() ? base : ".") : base / own;
  if (!options.data_dir.empty()) folder = options.data_dir;
  data.resolve("dir", std::filesystem::weakly_canonical(std::filesystem::absolute(folder)).string());
  spec.folder = folder;
  if (!is_log) data.require("train");
  for (const Split split : kSplits) {
    if (is_log && data.has(kSplitNames[split]))
      data.refuse(kSplitNames[split], "names rows, and data.events a log to make them from.\n  Keep one of the two.");
    const std::string name = is_log ? "" : data.optional_text(kSplitNames[split]);
    if (!name.empty()) spec.files[split] = folder / name;
  }
  spec.read.encoding = data.text("encoding", spec.read.encoding);
  if (spec.read.format == "dien") {
    data.unused({"list_separator"}, "the dien layout joins lists by the byte 0x02");
  } else {
    spec.read.list_separator = data.text("list_separator", spec.read.list_separator);
  }
  read_table_flags(data, "data.", spec.read);
  spec.skips_bad_rows = !is_log && data.boolean("skip_bad_rows", false);
  spec.cache.folder = folder;
  data.resolve("cache", nullptr);
  if (data.is_text("cache")) {
    spec.cache = {CacheSpec::kAlways, folder / data.text("cache")};
  } else if (data.has("cache")) {
    spec.cache.use = data.boolean("cache", true) ? CacheSpec::kAlways : CacheSpec::kNever;
  }
  spec.source = data.optional_text("source");
}

bool has_dien_columns(const DataSpec& data) { return data.is_synthetic() || data.read.format == "dien"; }

/// Any name, unless the format has columns of its own.
std::string read_name(const Section& section, const std::string& key, const DataSpec& data,
                      const Section::Names& dien_names, const std::optional<std::string>& otherwise = {}) {
  if (section.has(key) && has_dien_columns(data)) section.one_of(key, dien_names);
  return section.text(key, otherwise);
}

/// `user` is a feature or a field. Without a table its column holds numbers.
InputColumn read_column(const Section& user, const std::string& key, const DataSpec& data, const TableReader& tables) {
  const std::string name =
      read_name(user, key, data, key == "column" || key == "target" ? kDienRowFeatures : kDienLists);
  if (user.has("table")) {
    InputColumn column = tables.column_for(user, name);
    if (user.has("pool"))
      column.kind = user.one_of("pool", {"sum", "mean"}) == 0 ? InputColumn::kSumOfIds : InputColumn::kMeanOfIds;
    column.of_item = key != "column" && user.has("target");
    user.unused({"transform", "buckets"}, "a column with a table holds ids, not numbers");
    return column;
  }
  if (has_dien_columns(data)) user.require("table");
  for (const char* of_ids : {"target", "pool", "size", "vocabulary", "dim"}) {
    if (user.has(of_ids))
      user.refuse(
          "table",
          fmt::format("is missing, and \"{}\" needs it.\n  Without a table, a column holds one number.", of_ids));
  }
  InputColumn column{.name = name, .kind = InputColumn::kNumber};
  column.number = read_number_spec(user);
  return column;
}

void read_fields(const std::vector<Section>& fields, const TableReader& tables, const Config& config,
                 HistorySpec& history) {
  const auto names_negatives = [](const Section& field) { return field.has("target") && field.has("negative"); };
  const bool any_negatives = std::any_of(fields.begin(), fields.end(), names_negatives);
  for (const Section& field : fields) {
    InputColumn column = read_column(field, "history", config.data, tables);
    if (!field.has("target")) {
      column.scope = fmt::format("histories.{}.fields.{}.", history.name, &field - fields.data());
      history.context.push_back(column);
      field.unused({"negative"}, "the field has no target");
      continue;
    }
    history.events.push_back(column);
    column.name = read_name(field, "target", config.data, kDienRowFeatures);
    history.targets.push_back(column);
    if (!config.model.has_ranker() || !encoder_types().at(config.model.type).reads_negatives) {
      field.unused({"negative"}, fmt::format("the type {} reads no negatives", quote(config.model.type)));
    } else if (names_negatives(field)) {
      column.name = read_name(field, "negative", config.data, kDienLists);
      history.negatives.push_back(column);
    } else if (any_negatives) {
      field.refuse("negative",
                   "is missing, but another field of the history has one.\n  A negative is a whole item: name a column "
                   "in every field, or in none to have them sampled.");
    }
  }
}

void require_one_width(const Section& section, const HistorySpec& history, const std::vector<TableSpec>& tables) {
  if (section.has("retrieve"))
    section.refuse("combine", "\"add\" does not go with \"retrieve\".\n  Leave one of the two out.");
  const TableSpec& first = tables[history.events[0].table];
  for (const InputColumn& field : history.events) {
    const TableSpec& table = tables[field.table];
    if (table.dim == first.dim) continue;
    section.refuse("combine",
                   fmt::format("is \"add\", but table {} has the dim {}, and {} has {}.\n  Give them one width.",
                               quote(first.name), first.dim, quote(table.name), table.dim));
  }
}

Index read_category_field(const Section& retrieve, const HistorySpec& history) {
  Section::Names targets;
  for (const InputColumn& target : history.targets) targets.push_back(target.name);
  if (!retrieve.has("field") && targets.size() != 2)
    retrieve.refuse("field", fmt::format("is missing.\n  Name the target's column that holds its category, among {}.",
                                         fmt::join(targets, ", ")));
  const std::size_t field = retrieve.one_of("field", targets, targets.size() - 1);
  if (history.targets[field].is_bag())
    retrieve.refuse("field",
                    fmt::format("is {}, a list, and must have one id.\n  Name another, or use the type \"lsh\".",
                                quote(targets[field])));
  return static_cast<Index>(field);
}

RetrievalSpec read_retrieval(const Section& section, const HistorySpec& history) {
  const Section retrieve = section.section("retrieve");
  RetrievalSpec spec;
  spec.type = retrieve.choice("type", {"lsh", "category", "exact"}, spec.type);
  spec.top = retrieve.integer("top", spec.top, {1, kLongestHistory});
  if (spec.type == RetrievalSpec::kLsh) {
    spec.bits = retrieve.integer("bits", spec.bits, {1, 4096});
  } else {
    retrieve.unused({"bits"}, "only lsh hashes");
  }
  if (spec.type == RetrievalSpec::kCategory) {
    spec.field = read_category_field(retrieve, history);
  } else {
    retrieve.unused({"field"}, "only the type \"category\" uses it");
  }
  return spec;
}

/// Warns if no input reads a column that a key of `data` names.
void warn_if_no_input(const Section& data, const std::string& key, const std::string& name, const Config& config) {
  InputColumns inputs = config.schema.row_features();
  for (const HistorySpec& history : config.schema.histories)
    std::ranges::copy(history.lists(), std::back_inserter(inputs));
  if (std::ranges::none_of(inputs, [&](const InputColumn& input) { return names_one_column(input.name, name); }))
    log_warning("{}: {} in {} has no effect: no input reads that column.", config.file, quote(name),
                data.describe(key));
}

void read_known_before(const Section& data, Config& config) {
  Names& names = config.data.known_before;
  names = data.texts("known_before");
  for (const std::string& name : names) warn_if_no_input(data, "known_before", name, config);
  if (!config.log) return;
  for (const auto key : {EventLines::kUser, EventLines::kItem}) names.push_back(config.log->logs[kMainLog].keys[key]);
}

/// Has every list that the column gives lose that filler, in rows and in a log.
void set_padding(const ColumnSetting& padding, Config& config) {
  const auto set_in = [&](auto& columns) {
    for (auto& column : columns) {
      if (names_one_column(column.name, padding.column)) column.padding = padding.value;
    }
  };
  set_in(config.schema.features);
  for (HistorySpec& history : config.schema.histories) {
    for (InputColumns* columns : {&history.targets, &history.events, &history.context}) set_in(*columns);
  }
  if (!config.log) return;
  for (LogFile& file : config.log->logs) set_in(file.columns);
  for (AttributeFile* file : {&config.log->items, &config.log->users}) set_in(file->columns);
}

void read_paddings(const Section& data, Config& config) {
  for (const std::string& setting : read_column_settings(data, "padding")) {
    const std::size_t equals = setting.find('=');
    if (equals == setting.npos || equals + 1 == setting.size())
      data.refuse("padding", "must give each column's filler.\n  Write it as in {\"tags\": \"0\"}.");
    const ColumnSetting padding{setting.substr(0, equals), setting.substr(equals + 1)};
    warn_if_no_input(data, "padding", padding.column, config);
    if (padding.value != kNoPadding) set_padding(padding, config);
    config.data.paddings.push_back(padding);
  }
}

}  // namespace

NumberSpec read_number_spec(const Section& input) {
  NumberSpec spec;
  spec.transform = input.choice("transform", {"standardise", "log", "bucket"}, spec.transform);
  if (spec.transform == NumberTransform::kBucket) {
    spec.buckets = input.integer("buckets", spec.buckets, {2, 1024});
  } else {
    input.unused({"buckets"}, "\"transform\" is not \"bucket\"");
  }
  return spec;
}

void read_data(const Section& root, const Section& data, const Path& base, const ConfigOptions& options,
               Config& config) {
  DataSpec& spec = config.data;
  spec.read.format = data.optional_text("format");
  if (!spec.read.format.empty()) data.one_of("format", {"dien", "csv", "jsonl", "parquet", "synthetic"});
  if (spec.is_synthetic()) {
    spec.synthetic = read_synthetic(data);
    data.unused({"dir", "train", "valid", "test", "encoding", "source", "list_separator", "skip_bad_rows", "cache",
                 "columns", "separator", "quotes", "decimal", "list", "where", "derive"},
                "synthetic data comes from no file");
    if (!options.data_dir.empty()) log_warning("--data has no effect: synthetic data comes from no file.");
  } else {
    read_files(data, base, options, spec);
    data.unused({"synthetic"}, "data.format is not \"synthetic\"");
  }
  spec.read.ids =
      data.choice("ids", {"by_value", "as_written"}, options.is_stored ? IdRule::kAsWritten : IdRule::kByValue);
  spec.names_id_rule = data.has("ids");

  Schema& schema = config.schema;
  schema.outliers =
      data.choice("outliers", {"compress", "clip"}, options.is_stored ? Outliers::kClip : Outliers::kCompress);
  spec.names_outlier_rule = data.has("outliers");
  read_tasks(root, data, has_dien_columns(spec), schema);
  if (!spec.is_synthetic() && data.has("events")) config.log = read_log(data, schema, spec);
  if (config.log && options.is_stored && config.log->items.if_mostly_unknown == AttributeFile::kRefuse)
    config.log->items.if_mostly_unknown = AttributeFile::kWarn;
  data.resolve("group", nullptr);
  if (!data.is_null("group"))
    schema.group = read_name(data, "group", spec, kDienRowFeatures,
                             config.log ? config.log->logs[kMainLog].keys[EventLines::kUser] : "user");
  schema.requires_group = schema.group != "user";
  schema.weight = data.optional_text("weight");
  if (!schema.weight.empty() && has_dien_columns(spec))
    data.refuse("weight",
                "names a column, and the dien layout has none for weights.\n  Use CSV, JSON Lines or Parquet.");
  if (spec.has(kValid)) {
    return data.unused({"valid_fraction"}, "there are validation rows already");
  }
  spec.valid_fraction = data.number("valid_fraction", 0, {.most = 1, .without_most = true});
  if (spec.valid_fraction > 0 && config.schema.group.empty()) {
    data.refuse("valid_fraction", "holds out whole groups, but data.group is null.\n  Name the users' column there.");
  }
}

void read_inputs(const Section& root, const Section& data, const ConfigOptions& options, Config& config) {
  TableReader tables(root, config);
  const std::vector<Section> features = root.sections("features");
  const std::vector<Section> histories = root.sections("histories");
  if (features.empty() && histories.empty()) {
    root.refuse("features", "and \"histories\" are both empty, so the model has no input.\n  Add at least one.");
  }
  std::vector<std::vector<Section>> fields;
  for (const Section& feature : features) {
    if (!feature.has("forest") && !is_counter(feature, config)) tables.note_user(feature, "column");
  }
  for (const Section& history : histories) {
    fields.push_back(history.sections("fields"));
    if (fields.back().empty()) history.refuse("fields", "needs at least one field.");
    for (const Section& field : fields.back()) tables.note_user(field, "history");
  }
  config.tables = tables.read_used();
  std::optional<LogInputs> of_log;
  if (config.log) of_log.emplace(*config.log, features, fields);

  for (const Section& feature : features) {
    const std::string scope = fmt::format("features.{}.", &feature - features.data());
    if (is_counter(feature, config)) {
      of_log->add_counter(feature, scope, config.schema.features);
      continue;
    }
    if (feature.has("forest")) {
      for (const InputColumn& column :
           read_forest_feature(feature, scope, config.data, options.forests, config.schema.tasks)) {
        config.schema.features.push_back(column);
        if (of_log) of_log->bind_last_forest_word(feature, config.schema.features);
      }
      continue;
    }
    feature.unused({"columns", "output", "residual", "task", "checksum"}, "the feature has no \"forest\"");
    InputColumn& column = config.schema.features.emplace_back(read_column(feature, "column", config.data, tables));
    column.of_item = feature.boolean("of_item", false);
    column.scope = scope;
    if (of_log) of_log->bind_last_feature(feature, config.schema.features);
  }
  const auto is_residual = [](const InputColumn& column) {
    return column.forest && column.forest->use == ForestFeature::kResidual;
  };
  if (histories.empty() && std::all_of(config.schema.features.begin(), config.schema.features.end(), is_residual))
    root.refuse("features", "has only residual forests, so the head has no input.\n  Add a feature or a history.");
  std::set<std::string> names;
  for (std::size_t index = 0; index < histories.size(); ++index) {
    const Section& history = histories[index];
    HistorySpec& spec = config.schema.histories.emplace_back();
    spec.name = history.text("name", index == 0 ? "clicks" : fmt::format("clicks{}", index + 1));
    require_plain_name(history, "name", spec.name);
    if (!names.insert(spec.name).second) history.refuse("name", "is that of an earlier history.\n  Give each its own.");
    spec.max_length = history.integer("max_length", spec.max_length, {1, kLongestHistory});
    read_fields(fields[index], tables, config, spec);
    if (spec.targets.empty()) history.refuse("fields", "needs a field with a \"target\", to set the events against.");
    spec.learns_positions = history.has("positions") && history.boolean("positions", false);
    spec.adds_fields = history.has("combine") && history.one_of("combine", {"concat", "add"}) == 1;
    if (spec.adds_fields) require_one_width(history, spec, config.tables);
    if (history.has("retrieve")) spec.retrieval = read_retrieval(history, spec);
    if (of_log) of_log->bind_history(history, spec);
  }
  if (of_log) mark_counters_by_item(config);
  read_known_before(data, config);
  read_paddings(data, config);
}

}  // namespace din

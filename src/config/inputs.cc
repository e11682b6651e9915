#include "config/inputs.h"

#include <algorithm>
#include <set>

#include "core/log.h"
#include "data/dien_layout.h"

namespace din {
namespace {

constexpr Index kMostRows = (Index{1} << 32) - 1;
constexpr Index kLongestHistory = 1'000'000;

SyntheticSpec read_synthetic(const Section& data) {
  const Section section =
      data.section("synthetic", {"train_rows", "valid_rows", "test_rows", "users", "items", "categories", "mean_length",
                                 "max_length", "skew", "noise", "seed", "signal"});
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
  spec.mean_length = section.number("mean_length", spec.mean_length, {1, kLongestHistory});
  spec.max_length = section.integer("max_length", spec.max_length, {1, kLongestHistory});
  spec.skew = section.number("skew", spec.skew, {0, 10});
  spec.noise = section.number("noise", spec.noise, {0, 0.5});
  spec.seed = section.integer("seed", 1, {0, Index{1} << 53});
  spec.signal = section.choice("signal", {"match", "order"}, spec.signal);
  if (spec.signal == SyntheticSignal::kOrder && (spec.categories < 2 || spec.max_length < 2)) {
    section.refuse("signal", "\"order\" needs at least two categories and a max_length of two.");
  }
  return spec;
}

void read_files(const Section& data, const Path& base, const ConfigOptions& options, DataSpec& spec) {
  const std::string own = data.optional_text("dir");
  Path folder = own.empty() ? Path(".") : base / own;
  if (!options.data_dir.empty()) folder = options.data_dir;
  data.resolve("dir", std::filesystem::weakly_canonical(std::filesystem::absolute(folder)).string());
  data.require("train");
  for (const Split split : {kTrain, kValid, kTest}) {
    const std::string name = data.optional_text(kSplitNames[split]);
    if (!name.empty()) spec.files[split] = folder / name;
  }
  spec.encoding = data.text("encoding", spec.encoding);
  spec.source = data.optional_text("source");
}

void read_data(const Section& root, const Path& base, const ConfigOptions& options, Config& config) {
  root.require("data");
  const Section data = root.section("data", {"format", "dir", "train", "valid", "test", "valid_fraction", "label",
                                             "group", "encoding", "source", "synthetic"});
  DataSpec& spec = config.data;
  spec.format = data.optional_text("format");
  if (!spec.format.empty()) data.one_of("format", {"dien", "synthetic"});
  if (spec.format == "synthetic") {
    spec.synthetic = read_synthetic(data);
    data.unused({"dir", "train", "valid", "test", "encoding", "source"}, "synthetic data comes from no file");
    if (!options.data_dir.empty()) log_warning("--data has no effect: synthetic data comes from no file.");
  } else {
    read_files(data, base, options, spec);
    data.unused({"synthetic"}, "data.format is not \"synthetic\"");
  }

  data.one_of("label", {config.schema.label}, 0);
  data.resolve("group", nullptr);
  const Section::Names& columns = DienLayout::single_columns();
  if (!data.is_null("group")) config.schema.group = columns[data.one_of("group", columns, 0)];

  if (spec.has(kValid)) {
    return data.unused({"valid_fraction"}, "there are validation rows already");
  }
  spec.valid_fraction = data.number("valid_fraction", 0, {.most = 1, .without_most = true});
  if (spec.valid_fraction > 0 && config.schema.group.empty()) {
    data.refuse("valid_fraction", "holds out whole groups, but data.group is null.\n  Name the users' column there.");
  }
}

/// Tables and histories lend their names to files and tensors.
void require_plain_name(const Section& section, const std::string& key, const std::string& name) {
  const auto plain = [](unsigned char letter) {
    return letter >= ' ' && letter != '/' && letter != '\\' && letter != '.';
  };
  if (name.empty() || name.size() > 100 || !std::all_of(name.begin(), name.end(), plain)) {
    section.refuse(
        key, fmt::format("cannot be named {}.\n  Use 1 to 100 characters, without dots or slashes.", quote(name)));
  }
}

/// Hands out the tables' indices. They follow the names' order, so the order of a config's keys changes no result.
class TableReader {
 public:
  explicit TableReader(const Section& root) : tables_(root.free_section("tables")), names_(tables_.keys()) {
    root.require("tables");
    std::sort(names_.begin(), names_.end());
    for (const std::string& name : names_) {
      require_plain_name(tables_, name, name);
      const Section table = tables_.section(name, {"type", "dim", "init_std"});
      TableSpec& spec = specs_.emplace_back();
      spec.name = name;
      table.one_of("type", {"vocab"}, 0);
      spec.dim = table.integer("dim", spec.dim, {1, 65536});
      spec.init_std = table.number("init_std", spec.init_std);
    }
  }

  void note_user(const Section& user) { used_.insert(user.one_of("table", names_)); }

  /// Call this once every user is noted.
  std::vector<TableSpec> keep_used() const {
    std::vector<TableSpec> kept;
    for (std::size_t index = 0; index < specs_.size(); ++index) {
      if (used_.contains(index)) {
        kept.push_back(specs_[index]);
      } else {
        tables_.unused({names_[index]}, "no feature or history uses this table");
        tables_.leave_out(names_[index]);
      }
    }
    return kept;
  }

  std::size_t index_for(const Section& user) const {
    return std::distance(used_.begin(), used_.find(user.one_of("table", names_)));
  }

 private:
  Section tables_;
  Section::Names names_;
  std::vector<TableSpec> specs_;
  std::set<std::size_t> used_;
};

IdColumn read_column(const Section& section, const std::string& key, const Section::Names& columns,
                     const TableReader& tables) {
  return {columns[section.one_of(key, columns)], tables.index_for(section)};
}

void read_negatives(const std::vector<Section>& fields, const TableReader& tables, ModelType type,
                    HistorySpec& history) {
  const auto names_one = [](const Section& field) { return field.has("negative"); };
  const bool any = std::any_of(fields.begin(), fields.end(), names_one);
  for (const Section& field : fields) {
    if (type != ModelType::kDien) {
      field.unused({"negative"}, "only dien has an auxiliary loss");
    } else if (names_one(field)) {
      history.negatives.push_back(read_column(field, "negative", DienLayout::list_columns(), tables));
    } else if (any) {
      field.refuse("negative",
                   "is missing, but another field of the history has one.\n  A negative is a whole item: name a column "
                   "in every field, or in none to have them sampled.");
    }
  }
}

}  // namespace

void read_inputs(const Section& root, const Path& base, const ConfigOptions& options, Config& config) {
  read_data(root, base, options, config);
  TableReader tables(root);
  const std::vector<Section> features = root.sections("features", {"column", "table"});
  const std::vector<Section> histories = root.sections("histories", {"name", "max_length", "fields"});
  if (features.empty() && histories.empty()) {
    root.refuse("features", "and \"histories\" are both empty, so the model has no input.\n  Add at least one.");
  }
  std::vector<std::vector<Section>> fields;
  for (const Section& feature : features) tables.note_user(feature);
  for (const Section& history : histories) {
    fields.push_back(history.sections("fields", {"target", "history", "table", "negative"}));
    if (fields.back().empty()) history.refuse("fields", "needs at least one field.");
    for (const Section& field : fields.back()) tables.note_user(field);
  }
  config.tables = tables.keep_used();

  for (const Section& feature : features) {
    config.schema.features.push_back(read_column(feature, "column", DienLayout::single_columns(), tables));
  }
  std::set<std::string> names;
  for (std::size_t index = 0; index < histories.size(); ++index) {
    const Section& history = histories[index];
    HistorySpec& spec = config.schema.histories.emplace_back();
    spec.name = history.text("name", index == 0 ? "clicks" : fmt::format("clicks{}", index + 1));
    require_plain_name(history, "name", spec.name);
    if (!names.insert(spec.name).second) history.refuse("name", "is that of an earlier history.\n  Give each its own.");
    spec.max_length = history.integer("max_length", spec.max_length, {1, kLongestHistory});
    for (const Section& field : fields[index]) {
      spec.targets.push_back(read_column(field, "target", DienLayout::single_columns(), tables));
      spec.events.push_back(read_column(field, "history", DienLayout::list_columns(), tables));
    }
    read_negatives(fields[index], tables, config.model.type, spec);
  }
}

}  // namespace din

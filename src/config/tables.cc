#include "config/tables.h"

#include <algorithm>
#include <limits>

#include "core/log.h"
#include "tables/layout.h"

namespace din {
namespace {

constexpr IntegerRange kDims{1, 65536};
constexpr Index kMostParts = 8;
const Section::Names kCountKeys{"min_count", "max_size", "evict_after"};

std::string declared_value(const Section& section, const std::string& key) {
  if (key == "vocabulary") return quote(Path(section.text(key)).lexically_normal().string());
  return std::to_string(section.integer(key, {}, key == "dim" ? kDims : IntegerRange{}));
}

void read_quotient_sizes(const Section& table, TableSpec& spec) {
  if (table.is_text("compression")) {
    table.one_of("compression", {"max"});
    spec.compression = std::numeric_limits<double>::infinity();
  } else if (table.has("compression") || spec.sizes.empty()) {
    spec.compression = table.number("compression", 4, {.least = 1});
  }
}

void read_parts(const Section& table, TableSpec& spec) {
  spec.combine = table.choice("combine", {"add", "mul", "concat"}, Combine::kMul);
  if (table.has("sizes")) {
    spec.sizes = table.integers("sizes", {}, {1, TableLayout::kMostRows});
    if (table.has("rows"))
      table.refuse("sizes", "is for a table with a vocabulary, and \"rows\" for one without.\n  Keep one.");
  }
  spec.parts = table.integer("parts", std::clamp<Index>(std::ssize(spec.sizes), 2, kMostParts), {2, kMostParts});
  if (table.has("sizes") && std::ssize(spec.sizes) != spec.parts) {
    table.refuse("sizes", fmt::format("has {} entries for {} parts.\n  Give one size for each of 2 to {} parts.",
                                      spec.sizes.size(), spec.parts, kMostParts));
  }
  if (spec.combine == Combine::kConcat && spec.dim % spec.parts != 0) {
    table.refuse(
        "dim",
        fmt::format("is {}, which \"concat\" cannot share equally among {} parts.\n  Use {}, or another \"combine\".",
                    spec.dim, spec.parts, round_up(spec.dim, spec.parts)));
  }
  if (table.has("rows")) {
    spec.rows = table.integer("rows", {}, {.least = spec.parts});
    table.unused({"compression"}, "\"rows\" gives the size");
  } else {
    read_quotient_sizes(table, spec);
  }
}

void read_row_training(const Section& table, const OptimizerSpec& optimizer, TableSpec& spec) {
  RowTraining& training = spec.training = {table.boolean("frozen", false)};
  // Left as null when they are not given, so that they go on following the optimizer in a saved config.
  table.resolve("optimizer", nullptr);
  OptimizerSpec own = optimizer;
  if (table.has("optimizer"))
    own.type = table.choice("optimizer", {"adam", "adagrad", "sgd", "rowwise_adagrad"}, own.type);
  if (training.frozen) {
    return table.unused({"optimizer", "lr", "l2", "decay", "half_life"}, "the table is frozen");
  }
  table.resolve("lr", nullptr);
  own.lr = table.has("lr") ? table.number("lr", 0) : optimizer.table_lr;
  training.rule = own.rule();
  training.l2 = table.number("l2", 0);
  std::tie(training.decay, spec.half_life) = read_share_or_half_life(table, "decay", "half_life");
}

}  // namespace

std::pair<double, double> read_share_or_half_life(const Section& section, const std::string& share,
                                                  const std::string& half_life) {
  if (section.has(half_life) && !section.has(share))
    return {0, section.number(half_life, 0, {.most = 1e6, .without_least = true})};
  if (section.has(half_life)) section.unused({half_life}, fmt::format("{} is given", quote(share)));
  return {section.number(share, 0, kBelowOne), 0};
}

void require_plain_name(const Section& section, const std::string& key, const std::string& name) {
  const auto plain = [](unsigned char letter) {
    return letter >= ' ' && letter != '/' && letter != '\\' && letter != '.';
  };
  if (name.empty() || name.size() > 100 || !std::all_of(name.begin(), name.end(), plain)) {
    section.refuse(
        key, fmt::format("cannot be named {}.\n  Use 1 to 100 characters, without dots or slashes.", quote(name)));
  }
}

TableReader::TableReader(const Section& root, const Config& config)
    : config_(config), tables_(root.free_section("tables")), names_(tables_.keys()) {
  root.require("tables");
  std::sort(names_.begin(), names_.end());
  for (const std::string& name : names_) {
    require_plain_name(tables_, name, name);
    declarers_[name].push_back({tables_.section(name)});
  }
}

void TableReader::note_user(const Section& user, const std::string& column_key) {
  const std::string column = user.text(column_key);
  if (user.has("table")) declarers_[names_[user.one_of("table", names_)]].push_back({user, column});
}

const Section& TableReader::declarer_of(const std::string& table, const std::string& key) const {
  const auto describe = [](const Declarer& declarer, const std::string& what) {
    const std::string column = declarer.column.empty() ? "" : fmt::format(" of feature {}", quote(declarer.column));
    return fmt::format("{}{} is {}", declarer.section.describe(what), column, declared_value(declarer.section, what));
  };
  // A size and a vocabulary file each list all the ids, so one rules out the other.
  const Section::Names rivals = key == "dim" ? Section::Names{key} : Section::Names{"size", "vocabulary"};
  const std::vector<Declarer>& declarers = declarers_.at(table);
  const auto first =
      std::find_if(declarers.begin(), declarers.end(), [&](const Declarer& one) { return one.section.has(key); });
  if (first == declarers.end()) return declarers[0].section;
  for (const Declarer& other : declarers) {
    for (const std::string& rival : rivals) {
      if (!other.section.has(rival) || declared_value(other.section, rival) == declared_value(first->section, key))
        continue;
      tables_.refuse(
          table,
          fmt::format("is declared in two ways: {}, but {}.\n  Features that share a table share its ids and its "
                      "width. Declare the same for both, or give each a table of its own.",
                      describe(*first, key), describe(other, rival)));
    }
  }
  return first->section;
}

void TableReader::read_vocabulary(TableSpec& spec) const {
  const Section& table = declarers_.at(spec.name)[0].section;
  if (spec.type != TableType::kVocab && table.has("vectors")) {
    table.refuse("vectors",
                 "needs a row for each id, and this table's ids share their rows.\n  Use the type \"vocab\".");
  }
  if (spec.hashed()) {
    const char* reason = "a hashed table has no vocabulary";
    for (const Declarer& declarer : declarers_.at(spec.name)) declarer.section.unused({"size", "vocabulary"}, reason);
    table.unused({"id_dropout"}, reason);
    return table.unused(kCountKeys, reason);
  }
  spec.size = declarer_of(spec.name, "size").optional_integer("size").value_or(0);
  const std::string file = declarer_of(spec.name, "vocabulary").optional_text("vocabulary");
  if (!file.empty()) spec.vocabulary = config_.data.folder / file;
  if (spec.lists_its_ids()) {
    table.unused(kCountKeys, "\"size\" or \"vocabulary\" lists the table's ids");
  } else {
    spec.min_count = table.integer("min_count", spec.min_count);
    spec.max_size = table.optional_integer("max_size");
    spec.evict_after = table.optional_integer("evict_after");
  }
  if (spec.type == TableType::kVocab && !table.optional_text("vectors").empty())
    spec.vectors = config_.data.folder / table.text("vectors");
  spec.id_dropout = table.number("id_dropout", 0, kBelowOne);
}

TableSpec TableReader::read_table(const std::string& name) const {
  const Section& table = declarers_.at(name)[0].section;
  TableSpec spec{name, table.choice("type", kTableTypeNames, TableType::kVocab)};
  spec.dim = declarer_of(name, "dim").integer("dim", spec.dim, kDims);
  table.resolve("dim", spec.dim);
  spec.init_std = table.number("init_std", spec.init_std);
  spec.placement = table.choice("placement", {"auto", "device", "host", "sharded"}, spec.placement);
  if (spec.type == TableType::kMultihash) {
    read_parts(table, spec);
  } else {
    table.unused({"combine", "parts", "compression", "sizes"}, "only a multihash table has parts");
  }
  if (spec.type == TableType::kHash) spec.rows = table.integer("rows", {});
  if (spec.type == TableType::kVocab)
    table.unused({"rows"}, "a vocab table has a row for each id; max_size limits them");
  read_vocabulary(spec);
  read_row_training(table, config_.optimizer, spec);
  return spec;
}

const std::vector<TableSpec>& TableReader::read_used() {
  for (const std::string& name : names_) {
    TableSpec spec = read_table(name);
    if (declarers_.at(name).size() > 1) {
      used_.push_back(std::move(spec));
    } else {
      tables_.unused({name}, "no feature or history uses this table");
      tables_.leave_out(name);
    }
  }
  return used_;
}

InputColumn TableReader::column_for(const Section& user, std::string column) const {
  const auto table = std::lower_bound(used_.begin(), used_.end(), user.text("table"),
                                      [](const TableSpec& spec, const std::string& name) { return spec.name < name; });
  return {std::move(column), static_cast<std::size_t>(table - used_.begin()), table->size};
}

}  // namespace din

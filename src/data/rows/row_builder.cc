#include "data/rows/row_builder.h"
#include "data/rows/forest_input.h"

#include <fmt/format.h>

#include <algorithm>
#include <charconv>
#include <cmath>
#include <nlohmann/json.hpp>

#include "core/log.h"
#include "core/random.h"
#include "data/formats/encoders.h"
#include "data/formats/numbers.h"
#include "data/rows/padding.h"

namespace din {
namespace {

constexpr std::uint32_t kProvisional = 1U << 31;

nlohmann::json json_of_cell(Cell cell) {
  if (!cell.is_list()) return cell.is_null() ? nlohmann::json() : nlohmann::json(cell.text());
  nlohmann::json items = nlohmann::json::array();
  for (const Cell item : cell.items()) items.push_back(json_of_cell(item));
  return items;
}

std::string packed(std::span<const Cell> cells) {
  std::string bytes;
  for (const Cell cell : cells) {
    if (cell.is_list()) {
      PackedCell{json_of_cell(cell).dump(), true}.append_to(bytes);
    } else {
      PackedCell{cell.text()}.append_to(bytes);
    }
  }
  return bytes;
}

double forest_input(const Record& record, const Forest::Column& column, std::size_t cell, Cell value) {
  if (value.is_number()) return value.number();
  const std::string_view text = record.text(cell, value);
  if (!column.categories.empty()) return category_number(column, text, record.id(cell, value));
  return flag_or_number(record, cell, value);
}

bool is_integer_below(std::string_view id, Index size) {
  Index value = -1;
  std::from_chars(id.data(), id.data() + id.size(), value);
  return value >= 0 && value < size && std::to_string(value) == id;
}

}  // namespace

void SkippedRows::add(const SkippedRows& later) {
  count += later.count;
  first.insert(first.end(), later.first.begin(), later.first.end());
  first.resize(std::min(first.size(), kShown));
}

RowPlan::RowPlan(Schema read, const RowOptions& how)
    : schema(std::move(read)), options(how), row_features(schema.row_features()) {
  const auto want = [&](WantedColumn column) {
    wanted.push_back(std::move(column));
    return wanted.size() - 1;
  };
  const auto want_numbers = [&](WantedColumn column, int depth) {
    column.depth_of_typed_numbers = depth;
    return want(std::move(column));
  };
  if (options.reads_labels) {
    for (const Task& task : schema.tasks)
      labels.push_back(want_numbers({task.label, options.needs_labels, task.predicts_number()}, 0));
    if (!schema.request.empty()) request = want({schema.request, options.needs_labels});
  }
  if (!schema.group.empty() && (options.keeps_groups || options.holdout.fraction > 0))
    group = want({schema.group, schema.requires_group || options.holdout.fraction > 0});
  if (!schema.weight.empty()) weight = want_numbers({schema.weight, true, true}, 0);
  first_feature = wanted.size();
  for (const InputColumn& column : row_features) {
    const bool holds_numbers = column.holds_numbers();
    want_numbers({column.name, true, holds_numbers, holds_numbers && column.forest}, holds_numbers ? 0 : -1);
  }
  for (const HistorySpec& history : schema.histories) {
    for (const InputColumn& column : lists.emplace_back(history.lists())) {
      const bool holds_numbers = column.kind == InputColumn::kNumber;
      want_numbers({column.name, true, holds_numbers}, holds_numbers ? 1 : -1);
    }
  }
  for (const std::string& name : options.kept) want({name});
}

RowBuilder::RowBuilder(const RowPlan& plan, const Vocabularies& known)
    : plan_(plan),
      known_(known),
      fresh_(known.size()),
      rows_(plan.schema, known.size()),
      texts_before_(plan.wanted.size()) {}

void RowBuilder::add(Record& record) {
  if (plan_.options.skips_bad_rows) {
    if (!trial_) trial_ = std::make_unique<RowBuilder>(plan_, known_);
    trial_->build(record);
  }
  build(record);
}

void RowBuilder::reject(const InputError& error) {
  if (!plan_.options.skips_bad_rows) throw error;
  skipped_.add({1, {error.what()}});
  trial_.reset();
}

bool RowBuilder::keeps(Record& record) {
  if (!plan_.group) return true;
  const std::uint64_t hash = stable_hash(record.respelt(record.id(*plan_.group, record.cells[*plan_.group])));
  const bool held_out = static_cast<double>(hash >> 11) * 0x1p-53 < plan_.options.holdout.fraction;
  if (held_out != plan_.options.holdout.keep_held_out) return false;
  if (plan_.options.keeps_groups) rows_.groups.push_back(hash);
  return true;
}

[[gnu::always_inline]] inline void RowBuilder::add_id(const Record& record, const InputColumn& column, std::size_t cell,
                                                      Cell value, OwnedArray<std::uint32_t>& words) {
  if (const std::string_view id = record.id(cell, value); !id.empty()) {
    const IdKey key(id);
    known_[column.table].prefetch(key);
    pending_.push_back({id, key, &column, cell, &words, words.size()});
  }
  words.push_back(0);
}

[[gnu::always_inline]] inline void RowBuilder::add_value(Record& record, const InputColumn& column, std::size_t cell,
                                                         Cell value, OwnedArray<std::uint32_t>& words) {
  if (column.kind == InputColumn::kId) return add_id(record, column, cell, value, words);
  if (column.kind == InputColumn::kNumber)
    return words.push_back(std::bit_cast<std::uint32_t>(static_cast<float>(record.number(cell, value))));
  if (column.kind == InputColumn::kForest) {
    if (column.forest_word % 2 == 1) return;
    const double number = forest_input(record, column.forest->forest.columns[column.forest_word / 2], cell, value);
    for (const std::uint32_t word : std::bit_cast<std::array<std::uint32_t, 2>>(number)) words.push_back(word);
    return;
  }
  RowBuffer::List& bags = rows_.bags[column.table];
  words.push_back(static_cast<std::uint32_t>(bags.offsets.size() - 1));
  for (const Cell item : without_padding(record, cell, record.items(cell, value, bag_storage_), column.padding))
    add_id(record, column, cell, item, bags.ids);
  bags.offsets.push_back(std::ssize(bags.ids));
}

void RowBuilder::add_labels(Record& record) {
  const Tasks& tasks = plan_.schema.tasks;
  if (plan_.labels.empty()) rows_.labels.resize(rows_.labels.size() + tasks.size(), NAN);
  for (std::size_t task = 0; task < plan_.labels.size(); ++task) {
    const std::size_t cell = plan_.labels[task];
    if (!tasks[task].predicts_number()) {
      rows_.labels.push_back(record.label(cell, !plan_.options.needs_labels || are_named(tasks)));
      continue;
    }
    const double number = record.number(cell, record.cells[cell]);
    if (tasks[task].takes_log && number < 0) {
      record.refuse(fmt::format("{} is {}, and the transform \"log\" needs 0 or more", record.name(cell), number),
                    "Leave the cell empty where the value is unknown, or leave the transform out.");
    }
    rows_.labels.push_back(static_cast<float>(number));
  }
  if (!plan_.request) return;
  const std::string_view request =
      record.exact_id(*plan_.request, record.id(*plan_.request, record.cells[*plan_.request]));
  if (request.empty() && plan_.options.needs_labels)
    record.refuse(fmt::format("{} is empty", record.name(*plan_.request)), "Give every row the id of its request.");
  rows_.requests.push_back(stable_hash(request));
}

void RowBuilder::build(Record& record) {
  if (!keeps(record)) return;
  add_labels(record);
  if (plan_.weight) rows_.weights.push_back(record.weight(*plan_.weight));
  pending_.clear();
  std::size_t cell = plan_.first_feature;
  for (const InputColumn& column : plan_.row_features) {
    add_value(record, column, cell, record.cells[cell], rows_.row_features);
    ++cell;
  }
  for (std::size_t history = 0; history < plan_.lists.size(); cell += plan_.lists[history++].size()) {
    if (!repeat_history(record, history, cell)) add_history(record, history, cell);
  }
  line_before_ = record.line();
  if (!plan_.options.kept.empty()) kept_.push_back(packed(std::span(record.cells).subspan(cell)));
  // Dictionaries outgrow the caches, so all of a row's slots were asked for before any is waited for.
  for (const Pending& id : pending_) {
    const std::uint32_t code = known_[id.column->table].find(id.id, id.key);
    (*id.words)[id.at] = code != 0 ? code : new_code(record, id);
  }
}

std::uint32_t RowBuilder::new_code(Record& record, Pending id) {
  const InputColumn& column = *id.column;
  if (const std::string_view exact = record.exact_id(id.cell, id.id); exact != id.id) {
    id.id = exact;
    id.key = IdKey(exact);
    if (const std::uint32_t code = known_[column.table].find(id.id, id.key)) return code;
  }
  if (column.size > 0 && !is_integer_below(id.id, column.size)) {
    record.refuse(fmt::format("{} has the id {}, and the size declared for it, {}, allows the integers from 0 to {}",
                              column.name, quote(id.id), column.size, column.size - 1),
                  "Raise \"size\", or leave it out to have the ids taken from the data.");
  }
  return kProvisional | fresh_[column.table].add(id.id, id.key);
}

// The rows of one request or one click follow each other, and the same text or list gives the same words. Bags are the
// exception: each has a number of its own.
bool RowBuilder::repeat_history(const Record& record, std::size_t history, std::size_t first_cell) {
  const InputColumns& columns = plan_.lists[history];
  bool repeats = true;
  for (std::size_t field = 0; field < columns.size(); ++field) {
    const Cell cell = record.cells[first_cell + field];
    std::optional<std::string>& before = texts_before_[first_cell + field];
    if (cell.is_list() || columns[field].is_bag()) {
      repeats = repeats && cell.repeats() && !columns[field].is_bag() && !before && record.line() == line_before_ + 1;
      before.reset();
    } else if (before != cell.text()) {
      before = cell.text();
      repeats = false;
    }
  }
  if (!repeats) return false;
  RowBuffer::List& list = rows_.lists[history];
  const Index events = list.length(std::ssize(list.offsets) - 2);
  const Index words = events * list.fields;
  list.ids.resize(list.ids.size() + words);
  std::copy_n(list.ids.end() - 2 * words, words, list.ids.end() - words);
  list.offsets.push_back(list.offsets.back() + events);
  return true;
}

void RowBuilder::add_history(Record& record, std::size_t history, std::size_t first_cell) {
  const HistorySpec& spec = plan_.schema.histories[history];
  const InputColumns& columns = plan_.lists[history];
  field_storage_.resize(std::max(field_storage_.size(), columns.size()));
  fields_.clear();
  std::size_t longest = 0;
  for (std::size_t field = 0, cell = first_cell; field < columns.size(); ++field, ++cell) {
    const auto split = columns[field].is_bag() ? &Record::lists : &Record::items;
    longest = std::max(longest,
                       fields_.emplace_back((record.*split)(cell, record.cells[cell], field_storage_[field])).size());
  }
  for (std::size_t field = 0; field < columns.size(); ++field) {
    // An empty cell is an empty list, unless another field shows that there is one event: then it is one empty value.
    const Cell& cell = record.cells[first_cell + field];
    if (longest == 1 && cell.is_null()) fields_[field] = {&cell, 1};
    if (fields_[field].size() == fields_[0].size()) continue;
    record.refuse(
        fmt::format("history {} has {} id{} in {} but {} in {}", quote(spec.name), fields_[0].size(),
                    fields_[0].size() == 1 ? "" : "s", columns[0].name, fields_[field].size(), columns[field].name),
        columns[field].is_bag() || columns[0].is_bag()
            ? "A pooled field needs one list per event: [[a, b], [c]], or a|b and c joined by the byte 0x02."
            : "A history's fields need one id per event. Write an empty id where one is unknown.");
  }
  RowBuffer::List& list = rows_.lists[history];
  const auto is_padding = [&](Index event) {
    for (std::size_t field = 0; field < spec.events.size(); ++field) {
      const InputColumn& column = columns[field];
      if (!column.is_bag() && is_filler(record, first_cell + field, fields_[field][event], column.padding)) return true;
    }
    return false;
  };
  const auto [first, end] = unpadded_range(static_cast<Index>(longest), is_padding);
  const Index kept = std::min(end - first, spec.max_length);
  for (Index event = end - kept; event < end; ++event) {
    for (std::size_t field = 0; field < columns.size(); ++field)
      add_value(record, columns[field], first_cell + field, fields_[field][event], list.ids);
  }
  list.offsets.push_back(list.offsets.back() + kept);
}

void RowBuilder::admit(Vocabularies& vocabularies) {
  std::vector<std::vector<std::uint32_t>> real_codes;
  for (std::size_t table = 0; table < fresh_.size(); ++table)
    real_codes.push_back(vocabularies[table].add_all(fresh_[table]));
  rows_.for_each_id(plan_.schema, [&](std::size_t table, std::uint32_t& id) {
    if (id >= kProvisional) id = real_codes[table][id - kProvisional - 1];
  });
}

}  // namespace din

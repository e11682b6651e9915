#include "data/row_builder.h"

#include <algorithm>
#include <charconv>

#include "core/errors.h"
#include "core/log.h"
#include "core/random.h"

namespace din {
namespace {

constexpr std::uint32_t kProvisional = 1U << 31;

/// A data frame writes the integer 7 as "7.0" once its column has a gap. "007.0" was never an integer.
std::string_view canonical_id(std::string_view id) {
  if (!id.ends_with(".0")) return id;
  const std::string_view whole = id.substr(0, id.size() - 2);
  const std::string_view digits = whole.substr(whole.starts_with('-') ? 1 : 0);
  const bool integer = !digits.empty() && digits.find_first_not_of("0123456789") == digits.npos;
  return integer && (digits[0] != '0' || whole == "0") ? whole : id;
}

}  // namespace

RowBuilder::RowBuilder(const Schema& schema, const RowOptions& options, std::string file, const Vocabularies& known,
                       bool admits_new_ids)
    : schema_(schema),
      singles_(schema.singles()),
      options_(options),
      file_(std::move(file)),
      known_(known),
      fresh_(admits_new_ids ? known.size() : 0),
      rows_(schema) {
  for (const HistorySpec& history : schema.histories) lists_.push_back(history.lists());
}

void RowBuilder::refuse(std::string_view cause, std::string_view way_out) const {
  throw InputError(fmt::format("{}:{}: {}.\n  {}", file_, line_, cause, way_out));
}

float RowBuilder::parse_label(std::string_view text) const {
  if (text == "0" || text == "False" || text == "false" || text == "FALSE") return 0;
  if (text == "1" || text == "True" || text == "true" || text == "TRUE") return 1;
  if (text.empty() && !options_.needs_labels) return 0;
  double value = -1;
  const char* end = text.data() + text.size();
  if (std::from_chars(text.data(), end, value).ptr == end && (value == 0 || value == 1)) return value == 1 ? 1 : 0;
  std::string_view way_out = "Write 1 for a click and 0 for none.";
  if (!options_.needs_labels) way_out = "Write 0 or 1, or leave it empty: scoring does not use it.";
  if (line_ == 1 && text.size() > 3) way_out = "If this line is a header or a title, remove it.";
  if (text.starts_with('"')) way_out = "Save the file without quotes around its cells.";
  refuse(fmt::format("{} is {}, and must be 0 or 1", schema_.label, quote(text)), way_out);
}

bool RowBuilder::begin_row(std::string_view label, std::string_view group) {
  const float clicked = parse_label(label);
  if (options_.keeps_groups || options_.holdout.fraction > 0) {
    const std::uint64_t hash = stable_hash(canonical_id(group));
    const bool held_out = static_cast<double>(hash >> 11) * 0x1p-53 < options_.holdout.fraction;
    if (held_out != options_.holdout.keep_held_out) return false;
    if (options_.keeps_groups) rows_.groups.push_back(hash);
  }
  rows_.labels.push_back(clicked);
  return true;
}

std::uint32_t RowBuilder::row_of(std::size_t table, std::string_view id) {
  if (id.empty()) return 0;
  id = canonical_id(id);
  const std::uint32_t row = known_[table].find(id);
  return row != 0 || fresh_.empty() ? row : kProvisional | fresh_[table].add(id);
}

void RowBuilder::add_singles(const Cells& ids) {
  for (std::size_t column = 0; column < ids.size(); ++column) {
    rows_.singles.push_back(row_of(singles_[column].table, ids[column]));
  }
}

void RowBuilder::add_history(std::size_t history, std::span<const Cells> fields) {
  const HistorySpec& spec = schema_.histories[history];
  const std::vector<IdColumn>& columns = lists_[history];
  const Index length = std::ssize(fields[0]);
  for (std::size_t field = 1; field < fields.size(); ++field) {
    if (std::ssize(fields[field]) == length) continue;
    refuse(fmt::format("history {} has {} id{} in {} but {} in {}", quote(spec.name), length, length == 1 ? "" : "s",
                       columns[0].name, fields[field].size(), columns[field].name),
           "A history's fields need one id per event. Write an empty id where one is unknown.");
  }
  Dataset::List& list = rows_.lists[history];
  const Index kept = std::min(length, spec.max_length);
  for (Index event = length - kept; event < length; ++event) {
    for (std::size_t field = 0; field < fields.size(); ++field) {
      list.ids.push_back(row_of(columns[field].table, fields[field][event]));
    }
  }
  list.offsets.push_back(list.offsets.back() + kept);
}

void RowBuilder::admit(Vocabularies& vocabularies) {
  std::vector<std::vector<std::uint32_t>> real_rows(fresh_.size());
  for (std::size_t table = 0; table < fresh_.size(); ++table) {
    for (Index row = 1; row <= fresh_[table].size(); ++row) {
      real_rows[table].push_back(vocabularies[table].add(fresh_[table].id(row)));
    }
  }
  rows_.for_each_id(schema_, [&](std::size_t table, std::uint32_t& id) {
    if (id >= kProvisional) id = real_rows[table][id - kProvisional - 1];
  });
}

}  // namespace din

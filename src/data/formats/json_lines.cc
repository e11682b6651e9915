#include <simdjson.h>

#include <algorithm>
#include <charconv>
#include <set>
#include <unordered_map>

#include "core/log.h"
#include "data/formats/nested.h"
#include "data/formats/readers.h"

namespace din {
namespace {

namespace ondemand = simdjson::ondemand;

/// Numbers keep their own text, so that ids of any size stay exact.
class JsonRows {
 public:
  JsonRows(Record& record, TextBlock& block) : record_(record), block_(block) {
    block.text.reserve(block.text.size() + simdjson::SIMDJSON_PADDING);
  }

  /// Calls `visit(key, value)` for each member of the object on `line`, which lies in the block.
  template <class Visit>
  void for_members(std::string_view line, const Visit& visit) {
    if (trimmed(line).starts_with("{'")) {
      record_.refuse(
          "the line has single quotes, so it is a Python literal and not JSON",
          "Convert it with Python's ast.literal_eval. For Amazon's catalogues, examples/amazon.sh does that.");
    }
    const std::size_t room = block_.text.data() + block_.text.capacity() - line.data();
    ondemand::document document = checked(parser_.iterate(line.data(), line.size(), room));
    for (auto member : checked(document.get_object())) {
      ondemand::field field = checked(std::move(member));
      const std::string_view key = checked(field.unescaped_key());
      visit(key, field.value());
    }
    if (document.current_location().error() != simdjson::OUT_OF_BOUNDS) refuse(simdjson::TRAILING_CONTENT);
  }

  Cell cell_of(ondemand::value value, std::size_t column, int depth = 0) {
    const std::string_view token = trimmed(value.raw_json_token());
    if (token.starts_with('"')) return Cell(checked(value.get_string()));
    if (token.starts_with('[')) {
      record_.require_within_limits(column, 0, depth + 1);
      Cells& items = items_[depth];
      items.clear();
      for (auto item : checked(value.get_array())) {
        items.push_back(cell_of(checked(simdjson::simdjson_result<ondemand::value>(item)), column, depth + 1));
        if (items.size() > kLongestList) break;
      }
      return record_.keep_list(items, column);
    }
    if (token.starts_with('{'))
      record_.refuse(fmt::format("{} holds an object", record_.name(column)), "Name one of its members, after a dot.");
    if (token == "null" || token == "NaN") return {};  // as Python writes a missing number
    double number = 0;
    const bool is_number = !token.empty() && std::from_chars(token.data(), token.data() + token.size(), number).ptr ==
                                                 token.data() + token.size();
    if (!is_number && token != "true" && token != "false") refuse(simdjson::TAPE_ERROR);
    return Cell(token);
  }

  /// Returns whether a value is an object, or a list that is empty or starts with one.
  static bool is_nested(ondemand::value value) {
    const std::string_view token = value.raw_json_token();  // It runs up to the next token, in a padded buffer.
    return token.starts_with('{') || (token.starts_with('[') && (*token.end() == '{' || *token.end() == ']'));
  }

  /// Adds what the wanted columns may need of a value, or with `is_outline` all of its members, without their cells.
  void add_to(NestedRow& row, std::string_view key, ondemand::value value, bool is_outline, int depth = 0,
              bool is_of_pair = false) {
    if (!is_nested(value)) return row.add_value(key, is_outline ? Cell() : cell_of(value, 0));
    if (depth == kDeepestNesting)
      record_.refuse(fmt::format("the line nests objects and lists more than {} deep", kDeepestNesting), "Flatten it.");
    const bool is_list = value.raw_json_token().starts_with('[');
    row.add(key, is_list ? NestedRow::kList : NestedRow::kObject, [&] {
      if (is_list) {
        for (auto item : checked(value.get_array()))
          add_to(row, "", checked(simdjson::simdjson_result<ondemand::value>(item)), is_outline, depth + 1);
        return;
      }
      for (auto member : checked(value.get_object())) {
        ondemand::field field = checked(std::move(member));
        const std::string_view name = checked(field.unescaped_key());
        if (is_outline || is_of_pair || row.may_be_wanted(name))
          add_to(row, name, field.value(), is_outline, depth + 1, name == "value");
      }
    });
  }

 private:
  template <class Value>
  Value checked(simdjson::simdjson_result<Value>&& result) const {
    if (result.error() != simdjson::SUCCESS) refuse(result.error());
    return std::move(result).value_unsafe();
  }

  [[noreturn]] void refuse(simdjson::error_code error) const {
    std::string_view reason = simdjson::error_message(error);
    if (reason.ends_with('.')) reason.remove_suffix(1);
    record_.refuse(fmt::format("the line is not one whole JSON object ({})", reason),
                   "JSON Lines has one object on each line, no commas or brackets around them, and LF or CRLF line "
                   "ends. If the file was cut short, copy or write it again.");
  }

  Record& record_;
  const TextBlock& block_;
  ondemand::parser parser_;
  std::array<Cells, kDeepestList> items_;  // by depth
};

void parse_json_lines(const FileSyntax& syntax, TextBlock& block, RecordSink& sink) {
  Record record(syntax);
  JsonRows rows(record, block);
  std::unordered_map<std::string_view, std::vector<std::size_t>> columns_by_key;
  for (std::size_t column = 0; column < syntax.columns.size(); ++column)
    columns_by_key[syntax.columns[column].name].push_back(column);
  std::vector<bool> seen;
  NestedRow nested(syntax);
  for_lines(block, [&](std::string_view line, Index number) {
    sink.offer_events(record, number, [&] {
      nested.clear();
      seen.assign(syntax.columns.size(), false);
      rows.for_members(line, [&](std::string_view key, ondemand::value value) {
        const auto wanted = columns_by_key.find(key);
        if (nested.is_wanted(key) && JsonRows::is_nested(value) && wanted == columns_by_key.end())
          return rows.add_to(nested, key, value, false);
        if (wanted == columns_by_key.end()) return;
        const std::size_t first = wanted->second.front();
        if (seen[first]) record.refuse(fmt::format("the key {} occurs twice", quote(key)), "Remove one.");
        seen[first] = true;
        const Cell cell = rows.cell_of(value, first);
        for (const std::size_t column : wanted->second) record.cells[column] = cell;
      });
      nested.give_events(record, sink);
    });
  });
}

class JsonLinesSource : public TextRecords {
 public:
  JsonLinesSource(std::unique_ptr<TextSource> text, FileSyntax syntax)
      : TextRecords(syntax.name, std::move(text)), syntax_(std::make_shared<const FileSyntax>(std::move(syntax))) {
    while (text_->next(first_) && trimmed(first_.text).empty()) {
    }
    if (first_.text.empty()) return;
    find_keys();
    const std::vector<std::string>& names = header_.names;
    std::unordered_map<std::string_view, int> places;
    for (const std::string& name : names) places.emplace(name, static_cast<int>(places.size()));
    for (const WantedColumn& column : syntax_->columns) {
      const auto found = places.find(column.name);
      header_.places.push_back(found == places.end() ? place_of_path(header_, column.name) : found->second);
      if (header_.places.back() >= 0 || !column.required) continue;
      refuse_missing_path(
          name_, column.name, header_,
          "None of the first rows has that key. If it is only rare, write it as null in the first row.");
    }
  }

  std::unique_ptr<RecordBlock> next() override {
    TextBlock block;
    if (!next_text(block)) return nullptr;
    return make_block([syntax = syntax_, block = std::move(block)](RecordSink& sink) mutable {
      parse_json_lines(*syntax, block, sink);
    });
  }

 private:
  /// Writers leave out keys whose value is null, so the keys of all the first block's rows stand for a header.
  void find_keys() {
    constexpr std::size_t kMostKeys = 10'000;
    Record record(*syntax_);
    JsonRows rows(record, first_);
    std::set<std::string, std::less<>> seen;
    NestedRow nested(*syntax_);
    std::exception_ptr first_error;
    for_lines(first_, [&](std::string_view line, Index number) {
      try {
        record.start(number);
        nested.clear();
        rows.for_members(line, [&](std::string_view key, ondemand::value value) {
          if (!seen.contains(key) && seen.size() < kMostKeys) header_.names.push_back(*seen.emplace(key).first);
          if (JsonRows::is_nested(value)) rows.add_to(nested, key, value, true);
        });
        nested.list_paths(header_.paths);
      } catch (const InputError&) {
        if (!first_error) first_error = std::current_exception();
      }
    });
    // A line that could not be read may have had the path.
    const auto lacks_path = [&](const WantedColumn& column) {
      return column.required && column.name.find('.') != std::string::npos && !seen.contains(column.name) &&
             place_of_path(header_, column.name) < 0;
    };
    if (first_error && (seen.empty() || std::ranges::any_of(syntax_->columns, lacks_path)))
      std::rethrow_exception(first_error);
  }

  std::shared_ptr<const FileSyntax> syntax_;
};

}  // namespace

std::unique_ptr<RecordSource> open_json_lines(std::unique_ptr<TextSource> text, FileSyntax syntax) {
  return std::make_unique<JsonLinesSource>(std::move(text), std::move(syntax));
}

}  // namespace din

#include "data/formats/expressions.h"

#include <absl/strings/str_replace.h>
#include <fmt/format.h>
#include <sqlite3.h>

#include <algorithm>
#include <charconv>
#include <cmath>
#include <map>
#include <optional>
#include <regex>

#include "core/log.h"
#include "data/formats/nested.h"
#include "data/formats/numbers.h"
#include "data/formats/readers.h"

namespace din {
namespace {

using Connection = std::unique_ptr<sqlite3, int (*)(sqlite3*)>;
using Query = std::unique_ptr<sqlite3_stmt, int (*)(sqlite3_stmt*)>;

/// Returns whether `text` is a whole number that 64 bits cannot hold. SQLite would round it to a float.
bool is_long_integer(std::string_view text) {
  if (text.size() < 19) return false;
  std::int64_t value = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  return error == std::errc::result_out_of_range && end == text.data() + text.size();
}

/// A collation that compares long integers exactly, and otherwise as SQLite does: numbers come first, by value.
int compare_as_numbers(void*, int first_size, const void* first, int second_size, const void* second) {
  const auto key = [](const void* data, int size) {
    std::string_view text(static_cast<const char*>(data), size);
    long double value = 0;  // It holds every integer of 64 bits.
    const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
    const bool is_number = error == std::errc() && end == text.data() + text.size() && std::isfinite(value);
    if (is_number) text = is_long_integer(text) ? text.substr(text.find_first_not_of("-0")) : "";
    return std::tuple(!is_number, is_number ? value : 0, is_number ? text.size() : 0, text);
  };
  const auto left = key(first, first_size);
  const auto right = key(second, second_size);
  if (left == right) return 0;
  const bool digits_decide_below_zero = std::get<1>(left) == std::get<1>(right) && std::get<1>(left) < 0;
  return (left < right) != digits_decide_below_zero ? -1 : 1;
}

Connection open_connection() {
  sqlite3* handle = nullptr;
  const int status = sqlite3_open_v2(":memory:", &handle, SQLITE_OPEN_READWRITE | SQLITE_OPEN_NOMUTEX, nullptr);
  Connection connection(handle, sqlite3_close);
  if (status != SQLITE_OK) throw std::bad_alloc();
  // Otherwise a misspelt name in double quotes would be taken for text.
  sqlite3_db_config(handle, SQLITE_DBCONFIG_DQS_DML, 0, nullptr);
  sqlite3_create_collation(handle, "din_numbers", SQLITE_UTF8, nullptr, compare_as_numbers);
  return connection;
}

/// Returns null unless `sql` is one valid statement.
Query prepare_query(const Connection& connection, const std::string& sql) {
  sqlite3_stmt* handle = nullptr;
  const char* rest = nullptr;
  sqlite3_prepare_v2(connection.get(), sql.c_str(), -1, &handle, &rest);
  Query query(handle, sqlite3_finalize);
  if (query && *rest != '\0') query.reset();
  return query;
}

bool is_flag_text(std::string_view text) { return lower_case(text) == "true" || lower_case(text) == "false"; }

/// Puts the long integers of an expression into quotes, so that they keep their digits.
std::string with_long_integers_quoted(const std::string& sql) {
  static const std::regex kToken(R"('[^']*'|"[^"]*"|-?[\w.]+|[\s\S])");
  std::string quoted;
  for (std::sregex_iterator match(sql.begin(), sql.end(), kToken), end; match != end; ++match) {
    const std::string token = match->str();
    // A minus after an operand subtracts, and is no sign.
    const std::size_t last = quoted.find_last_not_of(' ');
    const bool subtracts = token[0] == '-' && last != quoted.npos &&
                           std::string_view("(,=<>").find(quoted[last]) == std::string_view::npos;
    const std::size_t sign = subtracts ? 1 : 0;
    quoted += is_long_integer(token) ? fmt::format("{}'{}'", token.substr(0, sign), token.substr(sign)) : token;
  }
  return quoted;
}

/// Puts the names that have dots into quotes, since SQLite would take what is before a dot for a table.
std::string with_paths_quoted(const std::string& sql) {
  static const std::regex kToken(R"('[^']*'|"[^"]*"|([A-Za-z_]\w*(?:\.[A-Za-z_]\w*)+)|\w+|[\s\S])");
  std::string quoted;
  for (std::sregex_iterator match(sql.begin(), sql.end(), kToken), end; match != end; ++match)
    quoted += (*match)[1].matched ? sql_name(match->str()) : match->str();
  return quoted;
}

/// One expression: a derived column's, or without a name the filter.
struct Expression {
  std::string name;
  std::string setting;  // for messages
  std::string sql;
  std::vector<std::string> reads;
  bool is_optional = false;

  Expression(std::string column, const std::string& given_as, const std::string& text)
      : name(std::move(column)),
        setting(fmt::format("{} {}", given_as, quote(name.empty() ? text : name + "=" + text))) {
    // A cell that says true or false is 1 or 0 here, as in SQLite. So the same text in the expression must be too.
    sql = "(" + (text.find('.') != text.npos ? with_paths_quoted(text) : text) + "\n)";
    for (const std::string flag : {"true", "True", "TRUE", "false", "False", "FALSE"}) {
      for (std::size_t at = 0; (at = sql.find("'" + flag + "'", at)) != sql.npos;)
        sql.replace(at, flag.size() + 2, " " + flag + " ");
    }
    find_columns();
  }

  /// SQLite names the first column that an expression lacks, so they are added one by one until none is missing.
  void find_columns() {
    const Connection connection = open_connection();
    for (std::string row = "SELECT NULL";
         !prepare_query(connection, fmt::format("SELECT 1 FROM ({}) WHERE {}", row, sql));) {
      constexpr std::string_view kMissing = "no such column: ";
      const std::string message = sqlite3_errcode(connection.get()) == SQLITE_OK ? "there is more than one statement"
                                                                                 : sqlite3_errmsg(connection.get());
      std::string column = message.starts_with(kMissing) ? message.substr(kMissing.size()) : "";
      if (const std::size_t advice = column.find("\" - should this"); advice != column.npos)
        column = column.substr(1, advice - 1);
      if (column.empty() || std::find(reads.begin(), reads.end(), column) != reads.end()) {
        throw InputError(
            fmt::format("{}: {}.\n  Write an SQLite expression, with text in single quotes and any odd name of a "
                        "column in double quotes.",
                        setting, message));
      }
      row += ", NULL AS " + sql_name(reads.emplace_back(column));
    }
  }
};

std::vector<Expression> expressions_of(const ReadOptions& options) {
  std::vector<Expression> expressions;
  for (const auto& [name, sql, is_inherited] : options.derived)
    expressions.emplace_back(name, options.setting("derive"), sql).is_optional = is_inherited;
  if (!options.where.empty()) expressions.emplace_back("", options.setting("where"), options.where);
  return expressions;
}

/// What all blocks share. The file is asked for the wanted columns, and then for each slot.
struct ExpressionPlan {
  std::size_t wanted = 0;
  std::optional<std::size_t> filtered;  // where kFilteredColumn is among those
  std::vector<std::string> slots;       // the columns that any expression reads
  std::vector<Expression> expressions;
  std::vector<std::vector<std::size_t>> targets;  // by expression: the wanted columns that it gives

  std::size_t slot_of(const std::string& name) const {
    const auto is_it = [&](const std::string& slot) { return lower_case(slot) == lower_case(name); };
    return std::find_if(slots.begin(), slots.end(), is_it) - slots.begin();
  }
};

std::string json_text(Cell cell) {
  if (!cell.is_list()) return cell.is_null() ? "null" : lenient_json_string(cell.text());
  std::vector<std::string> items;
  for (const Cell item : cell.items()) items.push_back(json_text(item));
  return fmt::format("[{}]", fmt::join(items, ","));
}

/// Returns false for text that SQLite surely prints as it was written, or as the same id.
bool may_be_respelt(std::string_view text) {
  if (text.empty() || text.find_first_not_of("0123456789+-.eE ") != text.npos) return false;
  text = canonical_id(text);
  return text.size() > 18 || (text.size() > 1 && text[0] == '0') || text.find_first_not_of("0123456789") != text.npos;
}

std::string_view text_of_result(const Query& query) {
  const auto* text = reinterpret_cast<const char*>(sqlite3_column_text(query.get(), 0));
  return {text, static_cast<std::size_t>(sqlite3_column_bytes(query.get(), 0))};
}

/// Puts each row into a table of one row. Its columns are NUMERIC, so a cell that spells a number is one, and equals
/// both 7 and '7'. Each has a twin that holds the cell as text, which stands in for it where that is a long integer.
class Evaluator : public RecordSink {
 public:
  Evaluator(const ExpressionPlan& plan, RecordSink& sink) : plan_(plan), sink_(sink) {
    std::string columns = "din_row";
    std::string assignments = "din_row = 0";
    for (const std::string& slot : plan.slots) {
      const std::size_t place = &slot - plan.slots.data() + 1;
      columns += fmt::format(", {} NUMERIC, din_text_{} TEXT COLLATE din_numbers", sql_name(slot), place);
      assignments += fmt::format(", {0} = ?{1}, din_text_{1} = ?{1}", sql_name(slot), place);
    }
    const std::string setup =
        fmt::format("CREATE TABLE row({}); INSERT INTO row DEFAULT VALUES; PRAGMA journal_mode = OFF; BEGIN", columns);
    sqlite3_exec(connection_.get(), setup.c_str(), nullptr, nullptr, nullptr);
    load_ = checked_query("UPDATE row SET " + assignments);
    for (const Expression& expression : plan.expressions) {
      queries_.push_back(query_over("row", expression, expression.sql));
      std::vector<std::size_t>& slots = slots_read_.emplace_back();
      for (const std::string& name : expression.reads) slots.push_back(plan.slot_of(name));
    }
    for (const std::string& slot : plan.slots)
      slot_queries_.push_back(checked_query(fmt::format("SELECT {} FROM row", sql_name(slot))));
    respelt_.resize(plan.slots.size());
    is_long_.resize(plan.slots.size());
  }

  void add(Record& read) override {
    if (!record_) {
      syntax_ = read.syntax();
      syntax_.columns.resize(plan_.wanted);
      record_.emplace(syntax_);
    }
    record_->start(read.line());
    std::copy_n(read.cells.begin(), plan_.wanted, record_->cells.begin());
    for (std::size_t slot = 0; slot < plan_.slots.size(); ++slot) bind(slot, read.cells[plan_.wanted + slot]);
    bool is_loaded = false;
    for (std::size_t index = 0; index < queries_.size(); ++index) {
      const Expression& expression = plan_.expressions[index];
      if (!std::exchange(is_loaded, true)) step(load_, expression);
      const Query& query = query_for_row(index);
      const bool has_result = step(query, expression);
      Cell result = has_result ? result_of(query) : Cell();
      const bool may_have_lost_text =
          !expression.name.empty() && !result.is_null() &&
          std::ranges::any_of(slots_read_[index], [&](std::size_t slot) { return !respelt_[slot].empty(); });
      const std::string printed(may_have_lost_text ? text_of_result(query) : "");
      sqlite3_reset(query.get());
      if (may_have_lost_text) is_loaded = !restore_written_text(index, printed, result);
      if (expression.name.empty() && plan_.filtered) {
        record_->cells[*plan_.filtered] = has_result ? Cell() : Cell("1");
      } else if (expression.name.empty() && !has_result) {
        return;
      }
      for (const std::size_t column : plan_.targets[index]) record_->cells[column] = result;
      if (const std::size_t slot = plan_.slot_of(expression.name); slot < plan_.slots.size()) {
        bind(slot, result);
        is_loaded = false;
      }
    }
    sink_.add(*record_);
  }

  void reject(const InputError& error) override { sink_.reject(error); }

 private:
  Query checked_query(const std::string& sql) const {
    Query query = prepare_query(connection_, sql);
    if (!query)
      throw InputError(fmt::format("{}: {}.", plan_.expressions[0].setting, sqlite3_errmsg(connection_.get())));
    return query;
  }

  Query query_over(const std::string& table, const Expression& expression, const std::string& sql) const {
    return checked_query(expression.name.empty() ? fmt::format("SELECT 1 FROM {} WHERE {}", table, sql)
                                                 : fmt::format("SELECT {} FROM {}", sql, table));
  }

  /// Returns an expression's query, in the form that reads this row's long integers as text.
  const Query& query_for_row(std::size_t index) {
    const std::vector<std::size_t>& slots = slots_read_[index];
    if (std::ranges::none_of(slots, [&](std::size_t slot) { return is_long_[slot]; })) return queries_[index];
    if (const auto found = long_queries_.find({index, is_long_}); found != long_queries_.end()) return found->second;
    std::vector<std::string> columns;
    for (const std::size_t slot : slots) {
      const std::string name = sql_name(plan_.slots[slot]);
      columns.push_back(is_long_[slot] ? fmt::format("din_text_{} AS {}", slot + 1, name) : name);
    }
    const Expression& expression = plan_.expressions[index];
    Query query = query_over(fmt::format("(SELECT {} FROM row)", fmt::join(columns, ", ")), expression,
                             with_long_integers_quoted(expression.sql));
    return long_queries_.emplace(std::pair(index, is_long_), std::move(query)).first->second;
  }

  void bind(std::size_t slot, Cell cell) {
    const auto place = static_cast<int>(slot + 1);
    const std::string_view text = cell.is_list() ? record_->keep(json_text(cell)) : cell.text();
    respelt_[slot] = {};
    is_long_[slot] = is_long_integer(text);
    if (text.empty() || record_->is_null_text(text)) {
      sqlite3_bind_null(load_.get(), place);
    } else if (const std::optional<double> number = number_unknown_to_sqlite(slot, text)) {
      sqlite3_bind_double(load_.get(), place, *number);
    } else {
      sqlite3_bind_text64(load_.get(), place, text.data(), text.size(), SQLITE_STATIC, SQLITE_UTF8);
      if (!is_long_[slot] && may_be_respelt(text)) respelt_[slot] = text;
    }
  }

  /// Returns the value of a flag, or of a number with a decimal comma or with marks for thousands. Refuses a number
  /// whose point SQLite would take for decimal, though it may group thousands.
  std::optional<double> number_unknown_to_sqlite(std::size_t slot, std::string_view text) const {
    const DecimalMark mark = syntax_.decimal_mark;
    const bool is_flag = text.size() <= 5 && is_flag_text(text);
    if (!is_flag && mark == DecimalMark::kUsuallyPoint) return std::nullopt;
    const ParsedNumber number = parse_number(text, mark);
    const bool has_comma = text.find(',') != text.npos;
    if (number.fault == ParsedNumber::kAmbiguous && !has_comma) {
      record_->refuse(
          fmt::format("{} is {}, where the mark may be decimal or may group thousands", plan_.slots[slot], quote(text)),
          syntax_.advice_on_marks(text));
    }
    if (number.fault != ParsedNumber::kNone) return std::nullopt;
    const bool is_grouped = without_thousands(text, mark == DecimalMark::kComma ? ',' : '.').has_value();
    return is_flag || is_grouped || (has_comma && mark != DecimalMark::kUnclear) ? std::optional(number.value)
                                                                                 : std::nullopt;
  }

  /// As a number, 007 loses its zeros and 1.10 its last digit. So where SQLite's spelling of such a cell shows in
  /// the `printed` result, the expression runs again with the cell as a blob, which is never converted. If that changes
  /// nothing but the spelling, the cell was only passed on or joined to others, and the result takes its text.
  /// Returns whether the row must be loaded again.
  bool restore_written_text(std::size_t index, std::string printed, Cell& result) {
    const Expression& expression = plan_.expressions[index];
    std::vector<std::pair<std::size_t, std::string>> suspects;  // a slot, and SQLite's spelling of it
    for (const std::size_t slot : slots_read_[index]) {
      if (respelt_[slot].empty()) continue;
      step(slot_queries_[slot], expression);
      const std::string_view spelling = text_of_result(slot_queries_[slot]);
      if (spelling != respelt_[slot] && printed.find(spelling) != printed.npos) suspects.emplace_back(slot, spelling);
      sqlite3_reset(slot_queries_[slot].get());
    }
    for (const auto& [slot, spelling] : suspects) {
      const std::string_view written = respelt_[slot];
      sqlite3_bind_blob64(load_.get(), static_cast<int>(slot + 1), written.data(), written.size(), SQLITE_STATIC);
      step(load_, expression);
      const Query& query = query_for_row(index);
      const std::string again(sqlite3_step(query.get()) == SQLITE_ROW ? text_of_result(query) : "");
      sqlite3_reset(query.get());
      if (again != printed && absl::StrReplaceAll(again, {{std::string(written), spelling},
                                                          {std::string(trimmed(written)), spelling}}) == printed) {
        printed = again;
        result = Cell(record_->keep(again));
      } else {
        bind(slot, Cell(written));
      }
    }
    for (const auto& suspect : suspects) bind(suspect.first, Cell(respelt_[suspect.first]));
    return !suspects.empty();
  }

  /// Returns whether the query has a row.
  bool step(const Query& query, const Expression& expression) {
    const int status = sqlite3_step(query.get());
    if (status == SQLITE_ROW) return true;
    const std::string message = sqlite3_errmsg(connection_.get());
    sqlite3_reset(query.get());
    if (status != SQLITE_DONE)
      record_->refuse(fmt::format("{} fails: {}", expression.setting, message), "Mend the row or the expression.");
    return false;
  }

  Cell result_of(const Query& query) {
    if (sqlite3_column_type(query.get(), 0) == SQLITE_FLOAT) {
      const Cell cell = float_cell(sqlite3_column_double(query.get(), 0), *record_);
      const bool takes_points =
          syntax_.decimal_mark == DecimalMark::kUsuallyPoint || syntax_.decimal_mark == DecimalMark::kPoint;
      if (takes_points || parse_number(cell.text(), true).fault != ParsedNumber::kAmbiguous) return cell;
      // The result is read by the file's rules. A fourth decimal shows that its point groups no thousands.
      return Cell(record_->keep(std::string(cell.text()) + "0"));
    }
    const std::string_view result = text_of_result(query);
    if (!is_text(result))
      record_->refuse("a derived column holds bytes that are not UTF-8 text", "Turn them into text with hex().");
    return Cell(record_->keep(result));
  }

  const ExpressionPlan& plan_;
  RecordSink& sink_;
  Connection connection_ = open_connection();
  Query load_{nullptr, sqlite3_finalize};
  std::vector<Query> queries_;
  std::vector<std::vector<std::size_t>> slots_read_;  // by expression
  std::vector<Query> slot_queries_;
  std::vector<std::string_view> respelt_;  // by slot: its text, if SQLite may print that otherwise
  std::vector<bool> is_long_;              // by slot
  std::map<std::pair<std::size_t, std::vector<bool>>, Query> long_queries_;  // by expression and `is_long_`
  FileSyntax syntax_;
  std::optional<Record> record_;
};

class ExpressionSource : public RecordSource {
 public:
  ExpressionSource(const OpenRecords& open, const ReadOptions& options, const std::vector<WantedColumn>& columns)
      : RecordSource("") {
    const std::vector<Expression> expressions = expressions_of(options);
    plan_->wanted = columns.size();
    if (const auto found = std::ranges::find(columns, kFilteredColumn, &WantedColumn::name); found != columns.end())
      plan_->filtered = found - columns.begin();
    std::vector<WantedColumn> asked = columns;
    for (const Expression& expression : expressions) {
      for (const std::size_t column : targets_of(expression, columns)) asked[column].required = false;
      for (const std::string& name : expression.reads) {
        if (plan_->slot_of(name) < plan_->slots.size()) continue;
        plan_->slots.push_back(name);
        asked.push_back({name, false, true});
      }
    }
    rows_ = open(asked);
    name_ = rows_->name();
    header_ = rows_->header();
    if (header_.names.empty()) return;
    choose(expressions, columns);
    header_.places.resize(columns.size());
    for (std::size_t column = 0; column < columns.size(); ++column) {
      if (columns[column].required && !header_.has(column))
        refuse_missing_column(name_, columns[column].name, header_.names,
                              "Add it, or the columns that the model derives it from.");
    }
  }

  std::unique_ptr<RecordBlock> next() override {
    std::unique_ptr<RecordBlock> block = rows_->next();
    if (!block) return nullptr;
    return make_block([plan = plan_, block = std::move(block)](RecordSink& sink) {
      Evaluator evaluator(*plan, sink);
      block->parse(evaluator);
    });
  }

  bool decodes_in_next() const override { return rows_->decodes_in_next(); }

 private:
  static std::vector<std::size_t> targets_of(const Expression& expression, const std::vector<WantedColumn>& columns) {
    std::vector<std::size_t> targets;
    for (std::size_t column = 0; column < columns.size() && !expression.name.empty(); ++column) {
      if (names_one_column(columns[column].name, expression.name)) targets.push_back(column);
    }
    return targets;
  }

  /// Takes the expressions into the plan and their columns into the header. Each may read those before it.
  void choose(const std::vector<Expression>& expressions, const std::vector<WantedColumn>& columns) {
    std::vector<bool> is_filled(plan_->slots.size() + 1);
    for (std::size_t slot = 0; slot < plan_->slots.size(); ++slot) is_filled[slot] = header_.has(plan_->wanted + slot);
    for (const Expression& expression : expressions) {
      const auto missing = std::find_if(expression.reads.begin(), expression.reads.end(),
                                        [&](const std::string& name) { return !is_filled[plan_->slot_of(name)]; });
      if (missing != expression.reads.end()) {
        if (expression.is_optional) continue;
        refuse_missing_path(
            name_, *missing, header_,
            fmt::format("{} reads it. If it is meant as text, put it in single quotes.", expression.setting));
      }
      plan_->expressions.push_back(expression);
      plan_->targets.push_back(targets_of(expression, columns));
      if (expression.name.empty()) continue;
      is_filled[plan_->slot_of(expression.name)] = true;
      const auto is_replaced = [&](const std::string& name) { return names_one_column(name, expression.name); };
      const auto place = std::find_if(header_.names.begin(), header_.names.end(), is_replaced) - header_.names.begin();
      if (place == std::ssize(header_.names)) header_.names.push_back(expression.name);
      for (const std::size_t column : plan_->targets.back()) header_.places[column] = static_cast<int>(place);
    }
  }

  std::shared_ptr<ExpressionPlan> plan_ = std::make_shared<ExpressionPlan>();
  std::unique_ptr<RecordSource> rows_;
};

}  // namespace

std::unique_ptr<RecordSource> open_with_expressions(const OpenRecords& open, const ReadOptions& options,
                                                    const std::vector<WantedColumn>& columns) {
  if (options.where.empty() && options.derived.empty()) return open(columns);
  return std::make_unique<ExpressionSource>(open, options, columns);
}

std::string sql_name(const std::string& name) {
  const std::unique_ptr<char, void (*)(void*)> text(sqlite3_mprintf("\"%w\"", name.c_str()), sqlite3_free);
  return text.get();
}

std::vector<std::string> columns_in_expressions(const ReadOptions& options) {
  std::vector<std::string> names;
  for (const Expression& expression : expressions_of(options))
    names.insert(names.end(), expression.reads.begin(), expression.reads.end());
  return names;
}

}  // namespace din

#include "api/table_source.h"

#include <fmt/format.h>

#include "core/log.h"
#include "data/formats/readers.h"

namespace din {
namespace {

void check_column(const din_column& column, Index rows, const std::string& table) {
  const auto refuse = [&](const std::string& cause) {
    throw InputError(fmt::format("{}: the column {} {}.", table, quote(column.name), cause));
  };
  if (column.type != DIN_TEXT && column.type != DIN_INT64 && column.type != DIN_DOUBLE)
    refuse(fmt::format("has the type {}, which is none of DIN_TEXT, DIN_INT64 and DIN_DOUBLE", column.type));
  if (column.offsets == nullptr && column.inner_offsets != nullptr) refuse("has inner_offsets without offsets");
  Index count = rows;
  for (const std::int64_t* offsets : {column.offsets, column.inner_offsets}) {
    if (offsets == nullptr) continue;
    if (offsets[0] != 0 || !std::is_sorted(offsets, offsets + count + 1))
      refuse(fmt::format("needs {} offsets that start at 0 and never fall", count + 1));
    count = offsets[count];
  }
  if (count != column.value_count || (count > 0 && column.values == nullptr))
    refuse(fmt::format("has {} values, and its {} call for {}", column.values != nullptr ? column.value_count : 0,
                       column.offsets != nullptr ? "offsets" : "rows", count));
}

Cell value_cell(const din_column& column, Index at, bool may_be_typed, Record& record) {
  if (may_be_typed && column.type == DIN_DOUBLE)
    return number_cell(static_cast<const double*>(column.values)[at], record);
  if (may_be_typed && column.type == DIN_INT64)
    return Cell::typed_number(static_cast<double>(static_cast<const std::int64_t*>(column.values)[at]));
  if (column.type == DIN_DOUBLE) return float_cell(static_cast<const double*>(column.values)[at], record);
  if (column.type == DIN_INT64) {
    const fmt::format_int digits(static_cast<const std::int64_t*>(column.values)[at]);
    return Cell(record.keep({digits.data(), digits.size()}));
  }
  const char* text = static_cast<const char* const*>(column.values)[at];
  return text != nullptr ? Cell(text) : Cell();
}

Cell table_cell(const din_column& column, std::size_t wanted, Index at, Record& record, int depth = 0) {
  const std::int64_t* offsets =
      std::array<const std::int64_t*, 3>{column.offsets, column.inner_offsets, nullptr}[depth];
  if (offsets == nullptr) return value_cell(column, at, record.syntax().takes_typed_numbers(wanted, depth), record);
  const std::span<Cell> items = record.new_list(offsets[at + 1] - offsets[at], wanted);
  for (Index item = 0; item < std::ssize(items); ++item)
    items[item] = table_cell(column, wanted, offsets[at] + item, record, depth + 1);
  return Cell::list(items);
}

class TableSource : public RecordSource {
 public:
  TableSource(const din_table& table, FileSyntax syntax)
      : RecordSource(syntax.name), table_(table), syntax_(std::make_shared<FileSyntax>(std::move(syntax))) {
    std::vector<std::string> names;
    for (const din_column& column : std::span(table.columns, table.column_count)) {
      if (column.name == nullptr) throw InputError(fmt::format("{}: column {} has no name.", name_, names.size()));
      check_column(column, table.rows, name_);
      names.emplace_back(column.name);
    }
    header_ = match_columns(std::move(names), syntax_->columns, name_);
  }

  std::unique_ptr<RecordBlock> next() override {
    constexpr Index kBlockRows = 2048;
    if (row_ == table_.rows) return nullptr;
    const Index first = std::exchange(row_, std::min(row_ + kBlockRows, table_.rows));
    return make_block(
        [first, end = row_, columns = table_.columns, syntax = syntax_, places = header_.places](RecordSink& sink) {
          Record record(*syntax);
          for (Index row = first; row < end; ++row) {
            sink.offer(record, row + 1, [&] {
              for (std::size_t wanted = 0; wanted < places.size(); ++wanted) {
                if (places[wanted] >= 0)
                  record.cells[wanted] = table_cell(columns[places[wanted]], wanted, row, record);
              }
            });
          }
        });
  }

 private:
  din_table table_;
  std::shared_ptr<const FileSyntax> syntax_;
  Index row_ = 0;
};

}  // namespace

std::unique_ptr<RecordSource> open_table(const din_table* table, FileSyntax syntax) {
  if (table == nullptr || table->rows < 0 || table->column_count < 1 || table->columns == nullptr)
    throw InputError(fmt::format("{}: a table needs one column or more, and 0 rows or more.", syntax.name));
  return std::make_unique<TableSource>(*table, std::move(syntax));
}

}  // namespace din

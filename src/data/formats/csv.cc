#include <absl/strings/str_split.h>

#include <algorithm>
#include <optional>

#include "core/log.h"
#include "data/formats/numbers.h"
#include "data/formats/readers.h"

namespace din {
namespace {

using Fields = std::vector<std::string_view>;

bool is_blank(std::string_view text) { return trimmed(text).empty(); }

Index line_ends_in(std::string_view text) { return std::count(text.begin(), text.end(), '\n'); }

struct CsvLayout {
  FileSyntax syntax;
  Header header;
  CsvDialect dialect;
  ReadOptions options;

  void fill(Record& record, const Fields& fields) const {
    const std::vector<std::string>& names = header.names;
    const std::size_t shared = std::min(fields.size(), names.size());  // spreadsheets pad some lines and not others
    if (!std::all_of(fields.begin() + shared, fields.end(), is_blank) ||
        !std::all_of(names.begin() + shared, names.end(), is_blank)) {
      record.refuse(fmt::format("the row has {} column{}, and {} has {}", fields.size(), fields.size() == 1 ? "" : "s",
                                options.columns.empty() ? "the header" : options.setting("columns"), names.size()),
                    fmt::format("Give every row all its cells, and put a cell that holds {} in double quotes.",
                                quote(dialect.separator)));
    }
    for (std::size_t column = 0; column < header.places.size(); ++column) {
      if (header.has(column) && header.places[column] < std::ssize(fields))
        record.cells[column] = Cell(fields[header.places[column]]);
    }
    const auto is_name = [](std::string_view name, std::string_view field) { return trimmed(name) == trimmed(field); };
    if (names.size() < 2 || !std::equal(names.begin(), names.end(), fields.begin(), fields.end(), is_name)) return;
    if (!options.columns.empty())
      record.refuse("the line is a header",
                    fmt::format("{} is for a file without one. Leave it out.", options.setting("columns")));
    record.refuse("the header occurs again",
                  "To read several files as one, name their folder or a glob instead of joining them.");
  }

  [[noreturn]] void refuse(const Record& record, CsvSplitter::Outcome outcome) const {
    if (outcome == CsvSplitter::kTooManyCells)
      record.refuse(fmt::format("the line has more cells than the limit of {}", kMostCells), "Check its line ends.");
    if (outcome == CsvSplitter::kEscapedQuote) {
      record.refuse(
          "a quote stands in the middle of a cell, after a backslash",
          fmt::format("If the file escapes its quotes that way, set {} to backslash.", options.setting("quotes")));
    }
    record.refuse(outcome == CsvSplitter::kStrayQuote  ? "a quote stands in the middle of a cell"
                  : outcome == CsvSplitter::kOpenQuote ? "a quote that opens here is never closed"
                                                       : "a quote that opens here is never closed properly",
                  fmt::format("A cell that holds a quote must stand in double quotes, with its own quotes doubled. If "
                              "the file quotes no cell, set {} to none.",
                              options.setting("quotes")));
  }

  void parse(const TextBlock& block, RecordSink& sink) const {
    Record record(syntax);
    CsvSplitter splitter(dialect);
    std::string_view rest = block.text;
    for (Index line = block.first_line; !rest.empty();) {
      const std::string_view before = rest;
      if (const CsvSplitter::Outcome outcome = splitter.take_row(rest); outcome != CsvSplitter::kRow) {
        record.start(line);
        refuse(record, outcome);
      }
      const Fields& fields = splitter.cells();
      const bool is_empty_row = options.keeps_empty_rows && fields.size() > 1 && fields.size() == header.names.size();
      if (is_empty_row || !std::all_of(fields.begin(), fields.end(), is_blank))
        sink.offer(record, line, [&] { fill(record, fields); });
      line += line_ends_in(before.substr(0, before.size() - rest.size()));
    }
  }
};

struct FirstRow {
  std::vector<std::string> cells;
  CsvDialect dialect;
  std::size_t begin = 0;  // in the text
  std::size_t end = 0;
  bool has_too_many_cells = false;
};

/// Leaves the cells empty if the row cannot be read in that dialect.
FirstRow read_first_row(std::string_view text, std::size_t begin, const CsvDialect& dialect) {
  FirstRow row{{}, dialect, begin};
  std::string_view rest = text.substr(begin);
  CsvSplitter splitter(dialect);
  const CsvSplitter::Outcome outcome = splitter.take_row(rest);
  row.has_too_many_cells = outcome == CsvSplitter::kTooManyCells;
  if (outcome == CsvSplitter::kRow) row.cells.assign(splitter.cells().begin(), splitter.cells().end());
  row.end = text.size() - rest.size();
  if (outcome == CsvSplitter::kStrayQuote && !dialect.spaced) {
    FirstRow spaced = read_first_row(text, begin, {dialect.separator, dialect.quotes, true});
    if (!spaced.cells.empty()) return spaced;
  }
  return row;
}

std::vector<CsvDialect> possible_dialects(const ReadOptions& options) {
  if (!options.separator.empty()) return {{options.separator, options.quotes}};
  return {{",", options.quotes}, {";", options.quotes}, {"\t", options.quotes}};
}

/// The first of the first lines that has the most of the wanted columns, under the separator that gives it most cells.
FirstRow find_header(std::string_view text, const std::vector<WantedColumn>& columns, const ReadOptions& options) {
  constexpr int kMostLines = 20;
  FirstRow best;
  std::size_t most = 0;
  std::string_view rest = text;
  for (int tried = 0; tried < kMostLines && !rest.empty() && (best.cells.empty() || most < columns.size());) {
    const std::size_t begin = text.size() - rest.size();
    const std::string_view line = take_line(rest, "\r\n");
    if (line.find_first_not_of(" \t,;") == text.npos) continue;
    ++tried;
    for (const CsvDialect& dialect : possible_dialects(options)) {
      FirstRow candidate = read_first_row(text, begin, dialect);
      if (candidate.has_too_many_cells && tried == 1) return candidate;
      const std::size_t matches = count_matches(candidate.cells, columns);
      const bool wider = (best.cells.empty() || best.begin == begin) && candidate.cells.size() > best.cells.size();
      if (matches < most || (matches == most && !wider)) continue;
      best = std::move(candidate);
      most = matches;
    }
    if (best.cells.empty() && tried == 1)
      best = {{std::string(line)}, possible_dialects(options)[0], begin, text.size() - rest.size()};
  }
  return best;
}

/// Returns the given columns as a header of no length, with the separator that comes nearest to their number.
FirstRow given_header(std::string_view text, const ReadOptions& options) {
  const std::size_t begin = text.find_first_not_of("\r\n");
  const auto misfit = [&](const CsvDialect& dialect) {
    return std::abs(std::ssize(read_first_row(text, begin, dialect).cells) - std::ssize(options.columns));
  };
  const std::vector<CsvDialect> dialects = possible_dialects(options);
  const auto fits_better = [&](const CsvDialect& first, const CsvDialect& second) {
    return misfit(first) < misfit(second);
  };
  return {options.columns, *std::min_element(dialects.begin(), dialects.end(), fits_better)};
}

/// Returns what to do about a missing column, if the line that was taken for the header shows why it is missing.
std::string way_out_for(const std::vector<std::string>& cells, const ReadOptions& options) {
  if (!options.columns.empty())
    return fmt::format("Name it in {}, or name one of those columns instead.", options.setting("columns"));
  const auto is_value = [](std::string_view cell) {
    return !is_blank(cell) && trimmed(cell).find_first_not_of("0123456789.-:/ TZ") == cell.npos &&
           cell.find_first_of("0123456789") != cell.npos;
  };
  const std::string no_header =
      fmt::format("The line holds data, and is no header: name the file's columns in {}.", options.setting("columns"));
  for (const std::string separator : {"::", "|", "^", "\x01", " "}) {
    if (cells.size() != 1 || cells[0].find(separator) == std::string::npos) continue;
    return fmt::format("The cells seem to be parted by {}: set {} to that.{}", quote(separator),
                       options.setting("separator"),
                       is_value(std::string_view(cells[0]).substr(0, cells[0].find(separator))) ? " " + no_header : "");
  }
  return std::any_of(cells.begin(), cells.end(), is_value) ? no_header : std::string(kRenameColumn);
}

/// Which decimal marks some cells show. A number such as 1.234 shows none, since its mark may group thousands.
struct MarksSeen {
  bool point = false;
  bool comma = false;

  void add(std::string_view cell) {
    const auto is_number = [](std::string_view text) {
      return parse_number(text, DecimalMark::kUnclear).fault == ParsedNumber::kNone;
    };
    comma = comma || (cell.find(',') != cell.npos && is_number(cell));
    if (point || cell.find('.') == cell.npos) return;
    for (const absl::string_view piece : absl::StrSplit(std::string(cell), absl::ByAnyChar("|[], "))) {
      const std::string_view item(piece.data(), piece.size());
      point |= item.find('.') != item.npos && is_number(item);
    }
  }
};

/// The columns that are read as numbers decide. Semicolons are the separator where the comma is decimal, so a file
/// that has them must show its mark, if only in its other columns.
DecimalMark find_decimal_mark(std::string_view rows, const CsvLayout& layout) {
  const bool has_semicolons = layout.dialect.separator == ";";
  const bool may_have_commas = rows.find(layout.dialect.separator == "," ? '"' : ',') != rows.npos;
  if (!has_semicolons && !may_have_commas) return DecimalMark::kUsuallyPoint;
  MarksSeen in_numbers;
  MarksSeen anywhere;
  for (CsvSplitter splitter(layout.dialect); !rows.empty() && splitter.take_row(rows) == CsvSplitter::kRow;) {
    const Fields& fields = splitter.cells();
    for (std::size_t column = 0; column < layout.header.places.size(); ++column) {
      const int place = layout.header.places[column];
      if (layout.syntax.columns[column].holds_numbers && place >= 0 && place < std::ssize(fields))
        in_numbers.add(fields[place]);
    }
    if (!has_semicolons) continue;
    for (const std::string_view cell : fields) anywhere.add(cell);
  }
  if (!has_semicolons)
    return in_numbers.comma && !in_numbers.point ? DecimalMark::kUnclear : DecimalMark::kUsuallyPoint;
  if (in_numbers.comma || (anywhere.comma && !in_numbers.point)) return DecimalMark::kUsuallyComma;
  return anywhere.point ? DecimalMark::kUsuallyPoint : DecimalMark::kUnclear;
}

class CsvSource : public TextRecords {
 public:
  CsvSource(std::unique_ptr<TextSource> text, FileSyntax syntax, const ReadOptions& options)
      : TextRecords(syntax.name, std::move(text)) {
    while (text_->next(first_) && first_.text.find_first_not_of(kBlankLetters) == first_.text.npos) {
    }
    if (first_.text.empty()) return;
    const std::string& start = first_.text;
    FirstRow found =
        options.columns.empty() ? find_header(start, syntax.columns, options) : given_header(start, options);
    const auto line_at = [&](std::size_t at) {
      return first_.first_line + line_ends_in(std::string_view(start).substr(0, at));
    };
    const std::string place = fmt::format("{}:{}", name_, line_at(found.begin));
    if (found.has_too_many_cells)
      throw InputError(
          fmt::format("{}: the line has more cells than the limit of {}.\n  Check its line ends.", place, kMostCells));
    header_ = match_columns(found.cells, syntax.columns, place, way_out_for(found.cells, options));
    first_ = {start.substr(found.end), line_at(found.end)};
    found.dialect.spaced |=
        found.cells.size() > 1 && std::all_of(found.cells.begin() + 1, found.cells.end(),
                                              [](const std::string& name) { return name.starts_with(' '); });
    layout_ = std::make_shared<CsvLayout>(CsvLayout{std::move(syntax), header_, found.dialect, options});
    layout_->syntax.decimal_setting = options.setting("decimal");
    layout_->syntax.decimal_mark =
        options.decimal_mark ? *options.decimal_mark : find_decimal_mark(first_.text, *layout_);
  }

  std::unique_ptr<RecordBlock> next() override {
    TextBlock block;
    if (!layout_ || !next_text(block)) return nullptr;
    complete_last_row(block);
    if (layout_->options.keeps_empty_rows) drop_empty_rows_at_the_end(block);
    return make_block([layout = layout_, block = std::move(block)](RecordSink& sink) { layout->parse(block, sink); });
  }

 private:
  static constexpr std::string_view kBlankLetters = " \t,;\r\n";

  bool append_next(TextBlock& block) {
    TextBlock more;
    if (block.text.size() > TextSource::kLongestLine || !text_->next(more)) return false;
    block.text += more.text;
    return true;
  }

  /// A block may not end within quotes. One that never leaves them is left for its parser to refuse.
  void complete_last_row(TextBlock& block) {
    const CsvDialect& dialect = layout_->dialect;
    if (dialect.quotes == Quotes::kNone || block.text.find('"') == block.text.npos) return;
    if (dialect.quotes == Quotes::kDouble && !dialect.allows_bare_quotes()) {  // Counting is quicker than splitting.
      Index quotes = 0;
      for (std::size_t counted = 0;;) {
        quotes += std::count(block.text.begin() + static_cast<Index>(counted), block.text.end(), '"');
        counted = block.text.size();
        if (quotes % 2 == 0 || !append_next(block)) return;
      }
    }
    CsvSplitter splitter(dialect, true);
    for (std::size_t done = 0; done < block.text.size();) {
      std::string_view rest = std::string_view(block.text).substr(done);
      const CsvSplitter::Outcome outcome = splitter.take_row(rest);
      done = block.text.size() - rest.size();
      if (outcome != CsvSplitter::kRow && (outcome != CsvSplitter::kOpenQuote || !append_next(block))) return;
    }
  }

  /// Spreadsheets leave lines of separators after the last row, and those are no rows.
  void drop_empty_rows_at_the_end(TextBlock& block) {
    for (;;) {
      const std::size_t last = block.text.find_last_not_of(kBlankLetters);
      const std::size_t end = last == block.text.npos ? 0 : block.text.find('\n', last) + 1;
      if (end == block.text.size()) return;
      if (!append_next(block)) return block.text.resize(end);
      complete_last_row(block);
    }
  }

  std::shared_ptr<CsvLayout> layout_;
};

}  // namespace

std::unique_ptr<RecordSource> open_csv(std::unique_ptr<TextSource> text, FileSyntax syntax,
                                       const ReadOptions& options) {
  return std::make_unique<CsvSource>(std::move(text), std::move(syntax), options);
}

}  // namespace din

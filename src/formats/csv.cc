#include <csv.h>

#include <algorithm>

#include "core/log.h"
#include "formats/numbers.h"
#include "formats/readers.h"

namespace din {
namespace {

using Fields = std::vector<std::string_view>;

/// libcsv, strict and without trimming. It calls back from C, so rows are collected first and visited afterwards.
class CsvParser {
 public:
  explicit CsvParser(char separator) {
    csv_init(&parser_, CSV_STRICT | CSV_STRICT_FINI);
    csv_set_delim(&parser_, separator);
    csv_set_space_func(&parser_, [](unsigned char) { return 0; });
    csv_set_blk_size(&parser_, 1 << 16);
  }
  ~CsvParser() { csv_free(&parser_); }
  CsvParser(const CsvParser&) = delete;
  CsvParser& operator=(const CsvParser&) = delete;

  /// Takes a line without its line end, and calls `visit(fields)` for each row that ends in it and is not blank.
  /// False for a misplaced quote.
  template <class Visit>
  bool feed(std::string_view line, const Visit& visit) {
    if (!parse(line) || !parse("\n")) return false;
    within_row_ ^= std::count(line.begin(), line.end(), '"') % 2 == 1;
    if (within_row_) return true;
    std::size_t field = 0;
    for (const std::size_t row_end : row_ends_) {
      fields_.clear();
      for (; field < row_end; ++field)
        fields_.emplace_back(&bytes_[field_ends_[field]], field_ends_[field + 1] - field_ends_[field]);
      if (std::any_of(fields_.begin(), fields_.end(), [](std::string_view text) { return !trimmed(text).empty(); }))
        visit(fields_);
    }
    bytes_.clear();
    field_ends_.resize(1);
    row_ends_.clear();
    return true;
  }

  bool within_row() const { return within_row_; }

 private:
  bool parse(std::string_view text) {
    const auto end_field = [](void* data, std::size_t size, void* context) {
      auto& self = *static_cast<CsvParser*>(context);
      if (size > 0) self.bytes_.append(static_cast<const char*>(data), size);
      self.field_ends_.push_back(self.bytes_.size());
    };
    const auto end_row = [](int, void* context) {
      auto& self = *static_cast<CsvParser*>(context);
      self.row_ends_.push_back(self.field_ends_.size() - 1);
    };
    return csv_parse(&parser_, text.data(), text.size(), end_field, end_row, this) == text.size();
  }

  csv_parser parser_{};
  std::string bytes_;
  std::vector<std::size_t> field_ends_{0};
  std::vector<std::size_t> row_ends_;
  Fields fields_;
  bool within_row_ = false;
};

struct CsvLayout {
  FileSyntax syntax;
  Header header;
  char separator = ',';
  bool spaced = false;  // as in the header, a space follows each separator and is no part of the cell

  void fill(Record& record, const Fields& fields) const {
    const std::vector<std::string>& names = header.names;
    const auto is_blank = [](std::string_view text) { return trimmed(text).empty(); };
    const std::size_t shared = std::min(fields.size(), names.size());  // spreadsheets pad some lines and not others
    if (!std::all_of(fields.begin() + shared, fields.end(), is_blank) ||
        !std::all_of(names.begin() + shared, names.end(), is_blank)) {
      record.refuse(fmt::format("the row has {} column{}, and the header has {}", fields.size(),
                                fields.size() == 1 ? "" : "s", names.size()),
                    fmt::format("Give every row all its cells, and put a cell that holds {} in double quotes.",
                                quote({&separator, 1})));
    }
    for (std::size_t column = 0; column < header.places.size(); ++column) {
      if (!header.has(column) || header.places[column] >= std::ssize(fields)) continue;
      const std::string_view text = fields[header.places[column]];
      record.cells[column] = Cell(text.substr(spaced && header.places[column] > 0 && text.starts_with(' ') ? 1 : 0));
    }
    if (names.size() > 1 && std::equal(names.begin(), names.end(), fields.begin(), fields.end()))
      record.refuse("the header occurs again",
                    "To read several files as one, name their folder or a glob instead of joining them.");
  }

  void parse(const TextBlock& block, RecordSink& sink) const {
    Record record(syntax);
    CsvParser parser(separator);
    std::string_view rest = block.text;
    Index row_line = block.first_line;
    const auto refuse_quote = [&](std::string_view cause) {
      record.start(row_line);
      record.refuse(cause, "A cell that holds a quote must stand in double quotes, with its own quotes doubled.");
    };
    for (Index line = block.first_line; !rest.empty(); ++line) {
      if (!parser.within_row()) row_line = line;
      const auto offer = [&](const Fields& fields) { sink.offer(record, row_line, [&] { fill(record, fields); }); };
      if (parser.feed(take_line(rest), offer)) continue;
      refuse_quote(line == row_line ? "a quote stands in the middle of a cell"
                                    : "a quote that opens here is never closed properly");
    }
    if (parser.within_row()) refuse_quote("a quote that opens here is never closed");
  }
};

struct HeaderCandidate {
  std::vector<std::string> names;
  char separator = ',';
  std::size_t begin = 0;  // in the text
  std::size_t end = 0;
};

HeaderCandidate read_candidate(std::string_view text, std::size_t begin, char separator) {
  HeaderCandidate candidate{{}, separator, begin};
  std::string_view rest = text.substr(begin);
  CsvParser parser(separator);
  const auto note = [&](const Fields& fields) { candidate.names.assign(fields.begin(), fields.end()); };
  while (parser.feed(take_line(rest, "\r\n"), note) && parser.within_row() && !rest.empty()) {
  }
  candidate.end = text.size() - rest.size();
  return candidate;
}

/// The first of the first lines that has the most of the wanted columns, under the separator that gives it most cells.
HeaderCandidate find_header(std::string_view text, const std::vector<WantedColumn>& columns) {
  constexpr int kMostLines = 20;
  HeaderCandidate best;
  std::size_t most = 0;
  std::string_view rest = text;
  for (int tried = 0; tried < kMostLines && !rest.empty() && (best.names.empty() || most < columns.size());) {
    const std::size_t begin = text.size() - rest.size();
    if (take_line(rest, "\r\n").find_first_not_of(" \t,;") == text.npos) continue;
    ++tried;
    for (const char separator : {',', ';', '\t'}) {
      HeaderCandidate candidate = read_candidate(text, begin, separator);
      const std::size_t matches = count_matches(candidate.names, columns);
      const bool wider = (best.names.empty() || best.begin == begin) && candidate.names.size() > best.names.size();
      if (matches < most || (matches == most && !wider)) continue;
      best = std::move(candidate);
      most = matches;
    }
    if (best.names.empty() && tried == 1)
      best = {{std::string(text.substr(begin, text.find('\n', begin) - begin))}, ',', begin, text.size() - rest.size()};
  }
  return best;
}

/// Notes whether a number column has a decimal comma.
class CommaFinder : public RecordSink {
 public:
  void add(Record& record) override {
    for (std::size_t column = 0; column < record.cells.size(); ++column) {
      const std::string_view text = record.cells[column].text();
      found |= record.syntax().columns[column].holds_numbers && text.find(',') != text.npos &&
               parse_number(text, true).fault == ParsedNumber::kNone;
    }
  }
  void reject(const InputError&) override {}

  bool found = false;
};

class CsvSource : public TextRecords {
 public:
  CsvSource(std::unique_ptr<TextSource> text, FileSyntax syntax) : TextRecords(syntax.name, std::move(text)) {
    const auto is_blank = [&] { return first_.text.find_first_not_of(" \t,;\r\n") == first_.text.npos; };
    while (text_->next(first_) && is_blank()) {
    }
    if (first_.text.empty()) return;
    const std::string& start = first_.text;
    const HeaderCandidate found = find_header(start, syntax.columns);
    const auto line_at = [&](std::size_t at) {
      return first_.first_line + std::count(start.begin(), start.begin() + at, '\n');
    };
    header_ = match_columns(found.names, syntax.columns, fmt::format("{}:{}", name_, line_at(found.begin)));
    first_ = {start.substr(found.end), line_at(found.end)};
    complete_last_row(first_);
    layout_ = std::make_shared<CsvLayout>(CsvLayout{std::move(syntax), header_, found.separator});
    layout_->spaced = std::all_of(found.names.begin() + std::min<Index>(1, std::ssize(found.names)), found.names.end(),
                                  [](const std::string& name) { return name.starts_with(' '); });
    if (found.separator != ';') return;
    CommaFinder finder;
    layout_->parse(first_, finder);
    layout_->syntax.decimal_comma = finder.found;
  }

  std::unique_ptr<RecordBlock> next() override {
    TextBlock block;
    if (!layout_ || !next_text(block)) return nullptr;
    complete_last_row(block);
    return make_block([layout = layout_, block = std::move(block)](RecordSink& sink) { layout->parse(block, sink); });
  }

 private:
  /// A block may end only after an even number of quotes. One that never does is left for its parser to refuse.
  void complete_last_row(TextBlock& block) {
    Index quotes = std::count(block.text.begin(), block.text.end(), '"');
    for (TextBlock more; quotes % 2 == 1 && block.text.size() <= TextSource::kLongestLine && text_->next(more);) {
      quotes += std::count(more.text.begin(), more.text.end(), '"');
      block.text += more.text;
    }
  }

  std::shared_ptr<CsvLayout> layout_;
};

}  // namespace

std::unique_ptr<RecordSource> open_csv(std::unique_ptr<TextSource> text, FileSyntax syntax) {
  return std::make_unique<CsvSource>(std::move(text), std::move(syntax));
}

}  // namespace din

#include <algorithm>

#include "core/log.h"
#include "data/formats/readers.h"

namespace din {
namespace {

constexpr std::size_t kUsualColumns = 6;
constexpr std::size_t kAllColumns = 8;

struct DienLayout {
  FileSyntax syntax;
  std::vector<int> places;
  std::size_t least_columns = kUsualColumns;

  void check_column_count(const Record& record, std::string_view line, std::size_t count) const {
    if (count == least_columns || count == kAllColumns) return;
    std::string_view way_out =
        "Separate label, user, item, category, item_history and category_history by TABs, and keep those of empty "
        "cells.";
    if (count == 1 && line.find_first_of(",;") != line.npos)
      way_out = "If the file is CSV or JSON Lines, name its format: csv or jsonl, in data.format or --format.";
    if (count > 1 && record.line() == 1 && line.find_first_of("01") != 0)
      way_out = "If this line is a header, name the format: csv, in data.format or --format.";
    if (count == kUsualColumns)
      way_out = "The config reads item_negatives or category_negatives, the seventh and eighth columns.";
    if (line.find('\r') != line.npos) way_out = "Lines end in a lone CR. Save the file with LF or CRLF line ends.";
    record.refuse(fmt::format("the line has {} column{}, and the dien layout needs {}", count, count == 1 ? "" : "s",
                              least_columns == kAllColumns ? "8" : "6, or 8 with negatives"),
                  way_out);
  }

  void parse(const TextBlock& block, RecordSink& sink) const {
    Record record(syntax);
    std::vector<std::string_view> cells;
    for_lines(block, [&](std::string_view line, Index number) {
      sink.offer(record, number, [&] {
        cells.clear();
        std::string_view rest = line;
        for (std::size_t end = 0; (end = rest.find('\t')) != rest.npos; rest.remove_prefix(end + 1)) {
          cells.emplace_back(rest.data(), end);
          if (cells.size() == kMostCells)
            record.refuse(fmt::format("the line has more cells than the limit of {}", kMostCells),
                          "Check its line ends.");
        }
        cells.push_back(rest);
        while (cells.size() > least_columns && cells.size() != kAllColumns && cells.back().empty())
          cells.pop_back();  // as spreadsheets leave them
        check_column_count(record, line, cells.size());
        for (std::size_t column = 0; column < places.size(); ++column) {
          if (places[column] >= 0) record.cells[column] = Cell(cells[places[column]]);
        }
      });
    });
  }
};

class DienSource : public TextRecords {
 public:
  DienSource(std::unique_ptr<TextSource> text, FileSyntax syntax) : TextRecords(syntax.name, std::move(text)) {
    std::vector<std::string> names{"label"};
    names.insert(names.end(), kDienRowFeatures.begin(), kDienRowFeatures.end());
    names.insert(names.end(), kDienLists.begin(), kDienLists.end());
    const Header all = match_columns(
        names, syntax.columns, name_ + ", in the dien layout",
        "A .tsv file is read in that layout. If it has a header, name the format: csv, in data.format or --format.");
    syntax.list_separator.clear();
    const auto is_negative = [](int place) { return place >= static_cast<int>(kUsualColumns); };
    const bool reads_negatives = std::any_of(all.places.begin(), all.places.end(), is_negative);
    layout_ = std::make_shared<const DienLayout>(
        DienLayout{std::move(syntax), all.places, reads_negatives ? kAllColumns : kUsualColumns});
    if (text_->next(first_) && !trimmed(first_.text).empty()) header_ = all;
  }

  std::unique_ptr<RecordBlock> next() override {
    TextBlock block;
    if (!next_text(block)) return nullptr;
    return make_block([layout = layout_, block = std::move(block)](RecordSink& sink) { layout->parse(block, sink); });
  }

 private:
  std::shared_ptr<const DienLayout> layout_;
};

}  // namespace

std::unique_ptr<RecordSource> open_dien(std::unique_ptr<TextSource> text, FileSyntax syntax) {
  return std::make_unique<DienSource>(std::move(text), std::move(syntax));
}

}  // namespace din

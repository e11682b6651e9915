#include "data/formats/source.h"

#include <algorithm>
#include <deque>

#include "core/log.h"
#include "data/formats/expressions.h"
#include "data/formats/journal_parts.h"
#include "data/formats/nested.h"
#include "data/formats/readers.h"

namespace din {
namespace {

namespace fs = std::filesystem;

/// Returns nothing unless the extension names one.
std::string format_of(const Path& given, const std::string& usual) {
  Path path = lower_case(given.filename().string());
  if (path.extension() == ".gz" || path.extension() == ".zst") path = path.stem();
  for (const std::string& format : kFileFormats) {
    if (path.extension() == "." + format) return format;
  }
  return (path.extension() == ".json" && usual != "dien") || path.extension() == ".ndjson" ? "jsonl" : "";
}

/// Warehouses and trackers write parts such as 000000_0.gz.
std::string format_by_content(const Path& part, const ReadOptions& options) {
  if (read_start(part, 4) == "PAR1") return "parquet";
  TextBlock block;
  open_text(part, options.encoding)->next(block);
  return trimmed(block.text).starts_with("{\"") || trimmed(block.text).starts_with("{ \"") ? "jsonl" : "csv";
}

std::string common_format(std::vector<Path> parts, const ReadOptions& options) {
  std::erase_if(parts, is_journal_part);
  std::string usual = options.describes_csv() ? "csv" : options.usual_format;
  if (parts.empty()) return usual;
  const bool content_decides = usual == "csv" && !options.describes_csv();
  std::string unnamed;
  const auto format_of_part = [&](const Path& part) {
    std::string named = format_of(part, usual);
    if (named.empty() && unnamed.empty())
      unnamed = content_decides && fs::is_regular_file(part) ? format_by_content(part, options) : usual;
    return named.empty() ? unnamed : named;
  };
  std::string format = format_of_part(parts[0]);
  for (const Path& part : parts) {
    if (format_of_part(part) == format) continue;
    throw InputError(
        fmt::format("{}: its name says {}, but that of {} says {}.\n  Parts must have one format. Name them by a glob, "
                    "such as 'part-*'.",
                    part.string(), format_of_part(part), parts[0].string(), format));
  }
  return format;
}

class OneBlock : public TextSource {
 public:
  OneBlock(std::string name, TextBlock block) : name_(std::move(name)), block_(std::move(block)) {}

  std::string name() const override { return name_; }

  bool next(TextBlock& block) override {
    block = std::exchange(block_, {});
    return !block.text.empty();
  }

 private:
  std::string name_;
  TextBlock block_;
};

/// A part that has some columns from the names of its folders. Its own column of the same name wins.
class PartitionedPart : public RecordSource {
 public:
  PartitionedPart(const OpenRecords& open, std::vector<WantedColumn> columns,
                  const std::vector<ColumnSetting>& partitions)
      : RecordSource("") {
    for (WantedColumn& column : columns) {
      for (const ColumnSetting& partition : partitions)
        column.required &= !names_one_column(column.name, partition.column);
    }
    rows_ = open(columns);
    header_ = rows_->header();
    if (header_.names.empty()) return;
    for (const ColumnSetting& partition : partitions) {
      const auto is_partition = [&](const std::string& name) { return names_one_column(name, partition.column); };
      if (std::any_of(header_.names.begin(), header_.names.end(), is_partition)) continue;
      for (std::size_t column = 0; column < columns.size(); ++column) {
        if (!is_partition(columns[column].name)) continue;
        header_.places[column] = static_cast<int>(header_.names.size());
        constants_.emplace_back(column, partition.value);
      }
      header_.names.push_back(partition.column);
    }
  }

  std::unique_ptr<RecordBlock> next() override {
    std::unique_ptr<RecordBlock> block = rows_->next();
    if (!block) return nullptr;
    return make_block([constants = constants_, block = std::move(block)](RecordSink& sink) {
      Filler filler(constants, sink);
      block->parse(filler);
    });
  }

 private:
  using Constants = std::vector<std::pair<std::size_t, std::string>>;  // a wanted column, and its value

  struct Filler : RecordSink {
    Filler(const Constants& given, RecordSink& next) : constants(given), sink(next) {}
    void add(Record& record) override {
      for (const auto& [column, value] : constants) record.cells[column] = Cell(value);
      sink.add(record);
    }
    void reject(const InputError& error) override { sink.reject(error); }

    const Constants& constants;
    RecordSink& sink;
  };

  std::unique_ptr<RecordSource> rows_;
  Constants constants_;
};

/// Each part has a header of its own, and is opened when the one before has ended.
class Parts : public RecordSource {
 public:
  Parts(const Path& path, ReadOptions options, std::vector<WantedColumn> columns)
      : RecordSource(path == "-" ? "standard input" : path.string()),
        path_(path),
        parts_(list_parts(path, options.skipped_journal)),
        options_(std::move(options)),
        columns_(std::move(columns)) {
    if (parts_.empty()) {
      throw InputError(fmt::format(
          "{}: {}.", name_, fs::exists(path) ? "the folder has no parts" : "cannot read: No such file or directory"));
    }
    if (options_.format.empty()) options_.format = common_format(parts_, options_);
    if (!options_.only_part.empty()) parts_ = {options_.only_part};
    if (options_.describes_csv() && options_.format != "csv") {
      throw InputError(fmt::format("{}: {}, {} and {} describe CSV, and the format is {}.\n  Leave them out.", name_,
                                   options_.setting("columns"), options_.setting("separator"),
                                   options_.setting("quotes"), options_.format));
    }
    while (header_.names.empty() && open_next()) header_ = part_->header();
    for (std::size_t column = 0; column < columns_.size(); ++column)
      columns_[column].required |= header_.has(column) && !columns_[column].may_come_and_go;
  }

  std::unique_ptr<RecordBlock> next() override {
    do {
      if (std::unique_ptr<RecordBlock> block = part_->next()) return block;
    } while (open_next());
    return nullptr;
  }

  bool decodes_in_next() const override { return options_.format == "parquet"; }

 private:
  bool open_next() {
    if (opened_ == parts_.size()) return false;
    const Path& path = parts_[opened_++];
    const std::vector<ColumnSetting> partitions = partition_columns(path_, path);
    const auto open = [&](const std::vector<WantedColumn>& columns) { return open_part(path, columns); };
    part_ = partitions.empty() ? open(columns_) : std::make_unique<PartitionedPart>(open, columns_, partitions);
    return true;
  }

  std::unique_ptr<RecordSource> open_part(const Path& path, const std::vector<WantedColumn>& columns) const {
    FileSyntax syntax = syntax_of(path == "-" ? name_ : path.string(), columns, options_);
    if (journal_part_number(path) > 0) return open_json_lines(open_whole_requests(path), std::move(syntax));
    if (is_journal_part(path)) return open_json_lines(open_text(path, "utf-8"), std::move(syntax));
    if (options_.format == "parquet") return open_parquet(path, std::move(syntax));
    std::unique_ptr<TextSource> text = open_text(path, options_.encoding);
    if (options_.format == "csv") return open_csv(std::move(text), std::move(syntax), options_);
    if (options_.format == "jsonl") return open_json_lines(std::move(text), std::move(syntax));
    return open_dien(std::move(text), std::move(syntax));
  }

  Path path_;
  std::vector<Path> parts_;
  ReadOptions options_;
  std::vector<WantedColumn> columns_;
  std::size_t opened_ = 0;
  std::unique_ptr<RecordSource> part_;
};

/// Several inputs, one after the other. They may differ in their formats and their columns, so a column is required
/// of any one of them. kInputColumn has the name of a row's own.
class Inputs : public RecordSource {
 public:
  Inputs(const Path& path, ReadOptions options, const std::vector<WantedColumn>& columns)
      : RecordSource(path.string()) {
    const Path only_part = std::exchange(options.only_part, {});
    std::vector<WantedColumn> optional = columns;
    for (WantedColumn& column : optional) column.required = false;
    header_.places.assign(columns.size(), -1);
    std::set<Path> seen;
    for (const std::string& input : split_inputs(path)) {
      const std::vector<Path> parts = list_parts(input, options.skipped_journal);
      if (parts.empty() && fs::is_directory(input)) continue;  // A journal may have no events yet.
      for (const Path& part : parts) {
        if (!seen.insert(fs::weakly_canonical(part)).second)
          throw InputError(fmt::format("{}: two of the inputs have this file.\n  Name it once.", part.string()));
      }
      const auto open = [&](const ReadOptions& own) {
        const std::string name = (Path(input) / "").parent_path().filename().string();
        return std::make_unique<PartitionedPart>(
            [&](const auto& asked) { return std::make_unique<Parts>(input, own, asked); }, optional,
            std::vector<ColumnSetting>{{kInputColumn, name.substr(0, name.find('.'))}});
      };
      std::unique_ptr<RecordSource> source = open(options);
      add_header(source->header());
      if (only_part.empty()) inputs_.push_back(std::move(source));
      if (std::ranges::count(parts, only_part) == 0) continue;
      ReadOptions of_part = options;
      of_part.only_part = only_part;
      inputs_.push_back(open(of_part));
    }
    for (std::size_t column = 0; column < columns.size() && !header_.names.empty(); ++column) {
      if (columns[column].required && !header_.has(column))
        refuse_missing_path(
            name_, columns[column].name, header_,
            fmt::format(
                "None of the inputs has it. A label can be made from their names, as in {} \"click=[{}] = 'clicks'\".",
                options.setting("derive"), kInputColumn));
    }
  }

  std::unique_ptr<RecordBlock> next() override {
    for (; !inputs_.empty(); inputs_.pop_front()) {
      if (std::unique_ptr<RecordBlock> block = inputs_.front()->next()) return block;
    }
    return nullptr;
  }

 private:
  void add_header(const Header& own) {
    const auto place_of = [&](const std::string& name) {
      return std::ranges::find_if(header_.names,
                                  [&](const std::string& other) { return names_one_column(name, other); });
    };
    for (const std::string& name : own.names) {
      if (place_of(name) == header_.names.end()) header_.names.push_back(name);
    }
    for (std::size_t column = 0; column < own.places.size(); ++column) {
      if (own.has(column))
        header_.places[column] = static_cast<int>(place_of(own.names[own.places[column]]) - header_.names.begin());
    }
    header_.paths.insert(own.paths.begin(), own.paths.end());
  }

  std::deque<std::unique_ptr<RecordSource>> inputs_;
};

}  // namespace

std::unique_ptr<RecordSource> open_records(const Path& path, const ReadOptions& options,
                                           const std::vector<WantedColumn>& columns) {
  if (!options.format.empty() &&
      std::find(kFileFormats.begin(), kFileFormats.end(), options.format) == kFileFormats.end()) {
    throw InputError(fmt::format("{}: unknown format {}.{}", path.string(), quote(options.format),
                                 suggest(options.format, kFileFormats)));
  }
  const auto open = [&](const std::vector<WantedColumn>& asked) -> std::unique_ptr<RecordSource> {
    if (split_inputs(path).size() > 1) return std::make_unique<Inputs>(path, options, asked);
    return std::make_unique<Parts>(path, options, asked);
  };
  return open_with_expressions(open, options, columns);
}

void refuse_file_without_rows(const std::string& name) {
  throw InputError(fmt::format("{}: the file has no rows.\n  Check the step that wrote it.", name));
}

OpenRecords json_lines_opener(std::string name, std::string lines, ReadOptions options, Index first_line) {
  return [name = std::move(name), lines = std::move(lines), options = std::move(options),
          first_line](const std::vector<WantedColumn>& columns) {
    const auto open = [&](const std::vector<WantedColumn>& asked) {
      FileSyntax syntax = syntax_of(name, asked, options);
      syntax.has_lines = first_line > 0;
      return open_json_lines(std::make_unique<OneBlock>(name, TextBlock{lines, std::max<Index>(first_line, 1)}),
                             std::move(syntax));
    };
    return open_with_expressions(open, options, columns);
  };
}

}  // namespace din

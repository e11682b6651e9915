#include "data/formats/source.h"

#include <algorithm>

#include "core/log.h"
#include "data/formats/expressions.h"
#include "data/formats/journal_parts.h"
#include "data/formats/readers.h"

namespace din {
namespace {

namespace fs = std::filesystem;

std::string format_of(const Path& given, const std::string& usual) {
  Path path = lower_case(given.filename().string());
  if (path.extension() == ".gz" || path.extension() == ".zst") path = path.stem();
  for (const std::string& format : kFileFormats) {
    if (path.extension() == "." + format) return format;
  }
  return path.extension() == ".json" && usual != "dien" ? "jsonl" : usual;
}

std::string common_format(std::vector<Path> parts, const std::string& usual) {
  std::erase_if(parts, is_journal_part);
  if (parts.empty()) return usual;
  std::string format = format_of(parts[0], usual);
  for (const Path& part : parts) {
    if (format_of(part, usual) == format) continue;
    throw InputError(
        fmt::format("{}: its name says {}, but that of {} says {}.\n  Parts must have one format. Name them by a glob, "
                    "such as 'part-*'.",
                    part.string(), format_of(part, usual), parts[0].string(), format));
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
    if (options_.format.empty())
      options_.format = common_format(parts_, options_.describes_csv() ? "csv" : options_.usual_format);
    if (!options_.only_part.empty()) parts_ = {options_.only_part};
    if (options_.describes_csv() && options_.format != "csv") {
      throw InputError(fmt::format("{}: {}, {} and {} describe CSV, and the format is {}.\n  Leave them out.", name_,
                                   options_.setting("columns"), options_.setting("separator"),
                                   options_.setting("quotes"), options_.format));
    }
    while (header_.names.empty() && open_next()) header_ = part_->header();
    for (std::size_t column = 0; column < columns_.size(); ++column) columns_[column].required |= header_.has(column);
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

}  // namespace

std::unique_ptr<RecordSource> open_records(const Path& path, const ReadOptions& options,
                                           const std::vector<WantedColumn>& columns) {
  if (!options.format.empty() &&
      std::find(kFileFormats.begin(), kFileFormats.end(), options.format) == kFileFormats.end()) {
    throw InputError(fmt::format("{}: unknown format {}.{}", path.string(), quote(options.format),
                                 suggest(options.format, kFileFormats)));
  }
  const auto open = [&](const std::vector<WantedColumn>& asked) {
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

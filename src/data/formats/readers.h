// The reader of each format, for one file. Each throws InputError if the file lacks a required column.
#pragma once

#include <utility>

#include "data/formats/arrow_abi.h"
#include "data/formats/encoders.h"
#include "data/formats/parquet/module.h"
#include "data/formats/source.h"
#include "io/text.h"

namespace din {

/// The layout of the DIEN authors' data: no header, TAB between columns, the byte 0x02 within lists, and no quoting.
std::unique_ptr<RecordSource> open_dien(std::unique_ptr<TextSource> text, FileSyntax syntax);
/// Its columns with one id, and those with a list. The last two lists are optional in a file.
inline const std::vector<std::string> kDienRowFeatures{"user", "item", "category"};
inline const std::vector<std::string> kDienLists{"item_history", "category_history", "item_negatives",
                                                 "category_negatives"};

std::unique_ptr<RecordSource> open_csv(std::unique_ptr<TextSource> text, FileSyntax syntax, const ReadOptions& options);
std::unique_ptr<RecordSource> open_json_lines(std::unique_ptr<TextSource> text, FileSyntax syntax);
std::unique_ptr<RecordSource> open_parquet(const Path& path, FileSyntax syntax);
/// Reads Parquet through `opener` from now on, and not through the module: a process must not hold two Arrows.
void read_parquet_with(decltype(&din_open_parquet_v1) opener);
std::unique_ptr<Encoder> make_parquet_encoder(const std::string& file, const ResultColumns& columns);

/// The text that a float would have in a CSV file. NaN is null.
Cell float_cell(double value, Record& record);
/// Returns a typed number. NaN becomes null, and a value that no float can hold becomes text, which its reader refuses.
Cell number_cell(double value, Record& record);

/// Takes over a stream of record batches.
std::unique_ptr<RecordSource> open_arrow(const ArrowArrayStream& stream, FileSyntax syntax);

inline constexpr std::string_view kRenameColumn = "Rename it in the file, or name the file's own column instead.";

/// Finds the wanted columns among `names`, as names_one_column() does. Throws InputError, starting
/// with `place`, if two match, or if none matches a required one.
Header match_columns(std::vector<std::string> names, const std::vector<WantedColumn>& columns, const std::string& place,
                     std::string_view way_out = kRenameColumn);
/// How many of `columns` have a match.
std::size_t count_matches(const std::vector<std::string>& names, const std::vector<WantedColumn>& columns);
[[noreturn]] void refuse_missing_column(const std::string& place, const std::string& column,
                                        const std::vector<std::string>& names,
                                        std::string_view way_out = kRenameColumn);

std::string lower_case(std::string_view text);
/// Returns the type that ends a name in RecBole's headers, such as token_seq in class:token_seq, or nothing.
std::string_view type_in_name(std::string_view name);
/// Compares two names whatever their letter case and outer spaces, and whether or not one has such a type.
bool names_one_column(std::string_view first, std::string_view second);
bool is_named(const std::vector<std::string>& names, std::string_view column);

/// Rows in text. A format reads the first block early, for its header, and leaves in it what is still to be parsed.
class TextRecords : public RecordSource {
 protected:
  TextRecords(std::string name, std::unique_ptr<TextSource> text)
      : RecordSource(std::move(name)), text_(std::move(text)) {}

  /// That remainder, and then the other blocks. False at the end.
  bool next_text(TextBlock& block) {
    block = std::exchange(first_, {});
    return !block.text.empty() || text_->next(block);
  }

  std::unique_ptr<TextSource> text_;
  TextBlock first_;
};

/// A block from a function that owns its rows.
template <class Parse>
std::unique_ptr<RecordBlock> make_block(Parse parse) {
  struct Parsing : RecordBlock {
    explicit Parsing(Parse&& given) : function(std::move(given)) {}
    void parse(RecordSink& sink) override { function(sink); }
    Parse function;
  };
  return std::make_unique<Parsing>(std::move(parse));
}

}  // namespace din

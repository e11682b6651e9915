// Rows of results, and their bytes in each format. Its types are header-only, for the Parquet module's sake.
#pragma once

#include <cstdint>
#include <cstring>
#include <memory>
#include <string>
#include <vector>

namespace din {

struct ResultColumn {
  enum Kind { kInteger, kFloat, kText };

  std::string name;
  Kind kind;
  int depth = 0;  // Its cells are lists, nested so deep, of values of that kind.
};
using ResultColumns = std::vector<ResultColumn>;

/// Cells lie end to end in a string, row after row, so that they pass between ranks as they are. A number is its
/// digits, a list is a JSON array, and empty text is a missing value.
struct PackedCell {
  std::string_view text;
  bool is_list = false;

  void append_to(std::string& cells) const {
    const auto head = static_cast<std::uint32_t>(2 * text.size() + (is_list ? 1 : 0));
    cells.append(reinterpret_cast<const char*>(&head), sizeof head).append(text);
  }

  static PackedCell take_from(std::string_view& cells) {
    std::uint32_t head = 0;
    std::memcpy(&head, cells.data(), sizeof head);
    const PackedCell cell{cells.substr(sizeof head, head / 2), head % 2 == 1};
    cells.remove_prefix(sizeof head + cell.text.size());
    return cell;
  }
};

/// Both calls append the bytes that are ready.
class Encoder {
 public:
  virtual ~Encoder() = default;
  /// `cells` are whole rows.
  virtual void add(std::string_view cells, std::string& bytes) = 0;
  virtual void finish(std::string& /*bytes*/) {}
};

/// In quotes, with U+FFFD for bytes that are not UTF-8.
std::string lenient_json_string(std::string_view text);

/// `format` is csv, jsonl or parquet, or empty to go by the file's extension. A last .gz or .zst compresses it. Unless
/// `raw`, CSV gives text that a spreadsheet would run as a formula a leading apostrophe. Throws InputError.
std::unique_ptr<Encoder> make_encoder(const std::string& file, std::string format, const ResultColumns& columns,
                                      bool raw);

}  // namespace din

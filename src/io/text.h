#pragma once

#include <algorithm>
#include <memory>
#include <string>
#include <string_view>

#include "core/tensor.h"
#include "io/files.h"

namespace din {

/// Whole lines of valid UTF-8. Each ends in a newline, the last line of a file too.
struct TextBlock {
  std::string text;
  Index first_line = 1;
};

class TextSource {
 public:
  /// About so much text makes one block, which one thread parses.
  static constexpr std::size_t kBlockBytes = std::size_t{1} << 19;
  static constexpr std::size_t kLongestLine = std::size_t{64} << 20;

  virtual ~TextSource() = default;

  /// What messages call it.
  virtual std::string name() const = 0;
  /// False at the end. Throws InputError for bytes that are not text.
  virtual bool next(TextBlock& block) = 0;
};

/// Returns whether the bytes are UTF-8 without a zero.
bool is_text(std::string_view bytes);

/// Removes a line from `text`, and returns it without its line end.
inline std::string_view take_line(std::string_view& text, std::string_view ends = "\n") {
  std::string_view line = text.substr(0, ends.size() == 1 ? text.find(ends[0]) : text.find_first_of(ends));
  text.remove_prefix(std::min(text.size(), line.size() + 1));
  while (line.ends_with('\r')) line.remove_suffix(1);
  return line;
}

/// Calls `visit(line, number)` for each line of a block that is not blank, without its line end.
template <class Visit>
void for_lines(const TextBlock& block, const Visit& visit) {
  std::string_view rest = block.text;
  for (Index number = block.first_line; !rest.empty(); ++number) {
    const std::string_view line = take_line(rest);
    if (line.find_first_not_of(" \t") != line.npos) visit(line, number);
  }
}

/// Streams a file, plain, gzip or zstd, or standard input for `-`. A byte order mark is dropped.
/// `encoding` is "utf-8" or any name that iconv knows. Throws InputError if the file cannot be opened.
std::unique_ptr<TextSource> open_text(const Path& path, const std::string& encoding);

}  // namespace din

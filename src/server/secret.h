#pragma once

#include "data/formats/record.h"
#include "io/files.h"

namespace din {

/// Returns the text of a file with a token or a password, without the marks and the line end that editors add.
inline std::string read_secret(const Path& file) {
  constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";
  const std::string text = read_file(file);
  return std::string(
      trimmed(std::string_view(text).substr(text.starts_with(kByteOrderMark) ? kByteOrderMark.size() : 0)));
}

}  // namespace din

#pragma once

#include <string>

#include "support/files.h"

namespace din::test {

/// Writes the header, and then `line(0)` to `line(count - 1)`.
template <class Line>
void write_lines(const Scratch& folder, const std::string& name, const std::string& header, int count,
                 const Line& line) {
  std::string text = header + "\n";
  for (int at = 0; at < count; ++at) text += std::string(line(at)) + "\n";
  folder.write(name, text);
}

}  // namespace din::test

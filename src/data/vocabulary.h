#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "core/tensor.h"

namespace din {

/// Ids and their rows, from 1 in order of arrival. Row 0 stands for every unknown id.
/// The ids lie end to end in one string, so a million of them cost tens of megabytes and no allocation each.
class Vocabulary {
 public:
  /// The ids, which is one less than the table's rows.
  Index size() const { return std::ssize(ends_) - 1; }
  std::size_t bytes() const;
  std::string_view id(Index row) const { return {text_.data() + ends_[row - 1], ends_[row] - ends_[row - 1]}; }

  /// 0 if unknown. Any number of threads may call it while none adds.
  std::uint32_t find(std::string_view id) const;
  /// The id's row, which is new if the id is.
  std::uint32_t add(std::string_view id);

  /// The saved form: one id a line, with backslash and newline escaped.
  std::string to_text() const;
  /// Throws InputError, naming `file` and the line.
  static Vocabulary from_text(std::string_view text, const std::string& file);

 private:
  struct Slot {
    std::uint32_t hash = 0;
    std::uint32_t row = 0;  // 0: empty
  };

  std::size_t slot_of(std::string_view id, std::uint32_t hash) const;
  void grow();

  std::string text_;
  std::vector<std::size_t> ends_{0};
  std::vector<Slot> slots_{16};  // a power of two, at most half full, probed in order
};

/// One for each table.
using Vocabularies = std::vector<Vocabulary>;

}  // namespace din

// The layout of the DIEN authors' data: no header, TAB between columns, the byte 0x02 within lists, and no quoting.
#pragma once

#include <string>
#include <vector>

#include "data/row_builder.h"
#include "io/text.h"

namespace din {

class DienLayout {
 public:
  static constexpr char kListSeparator = '\x02';

  /// The columns with one id, and those with a list. The last two lists are optional in a file.
  static const std::vector<std::string>& single_columns();
  static const std::vector<std::string>& list_columns();

  /// The schema's columns must be among those.
  explicit DienLayout(const Schema& schema);

  /// Blank lines are skipped. Throws InputError for the first bad line.
  void parse(const TextBlock& block, RowBuilder& builder) const;

 private:
  void check_column_count(std::string_view line, std::size_t count, const RowBuilder& builder) const;

  std::size_t group_ = 0;
  std::vector<std::size_t> singles_;
  std::vector<std::vector<std::size_t>> histories_;
  std::size_t least_columns_ = 6;
};

}  // namespace din

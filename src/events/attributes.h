#pragma once

#include "events/table.h"

namespace din {

/// Columns of one name and kind share their codes, whichever file they are in.
using ColumnDictionaries = std::map<std::pair<std::string, StoredColumn::Kind>, Vocabulary>;

/// The attributes of the items, or of the users, by their codes.
struct AttributeTable {
  Index width = 0;
  Index count = 0;                   // The codes up to this one have a row.
  std::vector<std::uint32_t> words;  // [count + 1, width]. Row 0 has missing values, and stands for all other codes.
};

/// Reads the table, if there is one. `keys` must be empty, and gets its ids. Throws InputError.
AttributeTable read_attributes(const AttributeFile& file, Vocabulary& keys, ColumnDictionaries& all_dictionaries,
                               Tally& dropped);

}  // namespace din

#pragma once

#include "data/events/table.h"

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

/// Some rows that are to enter such a table, with dictionaries of their own.
struct AttributeRows {
  Vocabularies dictionaries;         // of the keys, and then of each column
  std::vector<std::uint32_t> words;  // [rows, 1 + the table's width], with the key first
};

/// They may lack any column but the key. Throws InputError.
AttributeRows parse_attribute_rows(const AttributeFile& file, const OpenRecords& open);

}  // namespace din

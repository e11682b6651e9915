// The files in which users list a table's ids. Both may be compressed, and saved as any text file of rows may be.
#pragma once

#include <string>
#include <vector>

#include "data/formats/read_options.h"
#include "data/rows/vocabulary.h"
#include "tables/spec.h"

namespace din {

/// The ids of `spec.vocabulary`, one a line, or the integers below `spec.size`. Throws InputError.
Vocabulary listed_ids(const TableSpec& spec, const ReadOptions& read);

struct Vectors {
  Vocabulary ids;
  std::vector<float> values;  // [ids, dim]
};

/// Reads `spec.vectors`: on each line an id and `dim` numbers, as word2vec, GloVe and fastText write them. Throws
/// InputError.
Vectors read_vectors(const TableSpec& spec, const ReadOptions& read);

}  // namespace din

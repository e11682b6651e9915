// Which ids get rows, in a first run and from one run to the next.
#pragma once

#include <span>
#include <string>

#include "data/rows/vocabulary.h"
#include "tables/spec.h"

namespace din {

/// All that bears on a table's vocabulary.
struct VocabularySources {
  const Vocabulary& dictionary;   // of the data
  std::span<const Index> counts;  // of its first codes, in the rows that this run adds; counts[0] is unused
  const Vocabulary& listed;       // by `size` or a vocabulary file
  const Vocabulary& pretrained;
  const Vocabulary& known;           // to the run before
  std::string_view ledger;           // of the run before
  const Vocabulary* live = nullptr;  // If it is given, all other ids are dead.
};

struct Admission {
  /// Known ids keep their order, and new ones follow in order of arrival. With quotients, where a number decides an
  /// id's rows, known ids keep their numbers, and new ones first fill the gaps that evicted ones have left.
  Vocabulary vocabulary;
  /// A line for each id that is known or waits to be: its count over all runs, TAB, the runs since it was last seen,
  /// TAB, and the id as a vocabulary writes it.
  std::string ledger;
  Index admitted = 0;
  Index evicted = 0;
};

Admission admit_ids(const TableSpec& spec, const VocabularySources& sources);

}  // namespace din

#pragma once

#include "data/events/indexed_log.h"

namespace din {

/// A forest reads float64 numbers, of two words each. This makes them from what a row holds first: the code of a
/// category, a float32, or a counter's number.
class ForestWords {
 public:
  /// The store and the schema must outlive this.
  ForestWords(const EventStore& store, const Schema& schema);

  /// `row_features` has all of a row's words as their readers give them, and its counters.
  void finish(std::uint32_t* row_features, const UnknownIds& unknown_ids) const;

 private:
  struct Input {
    Index target;  // These two are among the row features.
    Index source;
    const Forest::Column* column;
    const Vocabulary* dictionary;  // It is null for a float32.
  };

  std::vector<Input> inputs_;
  IdRule id_rule_;
};

}  // namespace din

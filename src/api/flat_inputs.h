// A model's inputs as flat, named arrays: what its ONNX graph takes.
#pragma once

#include <map>

#include "score/model_input.h"

namespace din {

struct FlatColumn {
  // Text [n]; a hashed table's rows [n, parts]; float32 [n]; for a forest float64 [n], or its categories' names [n].
  enum Form { kIds, kRows, kNumbers, kDoubles, kNames };

  InputColumn column;
  Form form;
  std::string values;   // the arrays' names
  std::string offsets;  // for a bag
};

/// An array has its column's name, and offsets add `__offsets` to that or to their history's. A name that is taken gets
/// `.2`, `.3` and so on. Row features of one column and form share their arrays.
struct FlatLayout {
  struct History {
    std::string offsets;
    std::vector<FlatColumn> fields;  // the events', then the context's
  };

  explicit FlatLayout(const SavedModel& model);

  std::vector<FlatColumn> row_features;
  std::vector<History> histories;
};

/// One of the vectors is in use.
struct FlatArray {
  std::optional<FlatColumn::Form> form;  // none for offsets
  Index parts = 0;
  std::vector<std::string> ids;
  std::vector<std::int64_t> integers;
  std::vector<float> numbers;
  std::vector<double> doubles;
};

/// With `one_history`, it gives only the first row's histories.
std::map<std::string, FlatArray> flatten_rows(const SavedModel& model, const OpenRecords& open,
                                              bool one_history = false);

/// An id's rows in a hashed table, one for each part. Throws InputError if there can be no such table.
std::vector<std::uint32_t> hashed_rows(std::string_view id, Index table_rows, Index parts, IdRule rule);

}  // namespace din

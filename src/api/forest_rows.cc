#include "api/forest_rows.h"

#include "config/forests.h"

namespace din {

ForestRows::ForestRows(const Path& file, const std::vector<std::string>& columns, const Service::OpenRows& rows,
                       int threads)
    : device_(open_device({.device = "cpu", .threads = threads, .announces = false})) {
  const auto feature = std::make_shared<ForestFeature>(ForestFeature{parse_forest(read_file(file), file.string())});
  forest_ = pack_forest(feature->forest);
  Schema schema;
  try {
    schema.features = forest_columns(feature, forest_column_names(feature->forest, columns));
  } catch (const InputError& error) {
    throw InputError(std::string("columns ") + error.what());
  }
  const auto open = [&](const std::vector<WantedColumn>& wanted) {
    return rows({.name = "rows", .columns = wanted, .list_separator = "|", .has_lines = false});
  };
  RowReader reader(open, schema, kInputsAlone, *device_.pool);
  RowBuffer buffer(schema, 0);
  for (Vocabularies none; reader.read_some(buffer, none);) continue;
  rows_ = buffer.rows();
  words_ = std::move(buffer.row_features);
}

std::vector<float> ForestRows::margins() {
  std::vector<float> margins(rows_);
  if (rows_ == 0) return margins;
  const Input x{reinterpret_cast<const float*>(words_.data()), rows_, std::ssize(words_) / rows_};
  run_on_host(*device_.backend,
              WalkForest{x, forest_.base, forest_.slots.data(), std::ssize(forest_.slots), forest_.trees.data(),
                         std::ssize(forest_.trees), forest_.nodes.data(), forest_.leaves.data(), forest_.sets.data(),
                         margins.data()},
              scratch_);
  return margins;
}

}  // namespace din

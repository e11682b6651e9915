#include "data/splits.h"

#include <algorithm>

#include "core/errors.h"
#include "core/log.h"
#include "data/row_reader.h"

namespace din {
namespace {

void require_rows(const Dataset& rows, const std::string& name, const Holdout& holdout) {
  if (rows.rows() > 0) return;
  if (holdout.fraction == 0) {
    throw InputError(fmt::format("{}: the file has no rows.\n  Check the step that wrote it.", name));
  }
  throw InputError(
      fmt::format("{}: no rows are left to {} on with data.valid_fraction {}.\n  The file is empty or has "
                  "too few users. Change the fraction, or name a file in data.valid.",
                  name, holdout.keep_held_out ? "validate" : "train", holdout.fraction));
}

void require_both_classes(const Dataset& rows, const std::string& name, const Schema& schema) {
  for (const float label : {0.0F, 1.0F}) {
    if (std::find(rows.labels.begin(), rows.labels.end(), label) != rows.labels.end()) continue;
    throw InputError(
        fmt::format("{}: no row has {} {}, so there is nothing to learn.\n  Training needs both clicked "
                    "rows (1) and unclicked rows (0).",
                    name, schema.label, label));
  }
}

}  // namespace

std::unique_ptr<TextSource> open_split(const DataSpec& spec, Split split) {
  if (!spec.has(split)) return nullptr;
  if (spec.format == "synthetic") return open_synthetic(spec.synthetic, kSplitNames[split], spec.synthetic_rows(split));
  const Path& path = spec.files[split];
  if (!std::filesystem::exists(path)) {
    throw InputError(
        fmt::format("{}: no such file (data.{}).\n  {}{}Name the folder that holds it with --data DIR.\n"
                    "  To try din without data: din_train --config synthetic.json",
                    path.string(), kSplitNames[split], spec.source, spec.source.empty() ? "" : "\n  "));
  }
  require_readable_format(path, spec.format);
  return open_text(path, spec.encoding);
}

std::size_t Splits::bytes() const {
  std::size_t total = train.bytes() + (valid ? valid->bytes() : 0) + (test ? test->bytes() : 0);
  for (const Vocabulary& vocabulary : vocabularies) total += vocabulary.bytes();
  return total;
}

Splits load_splits(const DataSpec& spec, const Schema& schema, std::size_t tables, ThreadPool& pool) {
  // All are opened first, so that a missing test file does not wait for the training rows.
  std::array sources{open_split(spec, kTrain), open_split(spec, kValid), open_split(spec, kTest)};
  const double fraction = sources[kValid] ? 0 : spec.valid_fraction;
  if (fraction > 0) sources[kValid] = open_split(spec, kTrain);

  Splits splits{Vocabularies(tables), Dataset(schema), {}, {}};
  const auto read = [&](Split split, Holdout holdout) {
    const std::string name = sources[split]->name();
    const RowOptions options{.keeps_groups = split != kTrain && !schema.group.empty(), .holdout = holdout};
    RowReader reader(std::move(sources[split]), split == kTrain ? schema : schema.for_scoring(), options, pool);
    Dataset rows =
        split == kTrain ? reader.read_all_and_admit(splits.vocabularies) : reader.read_all(splits.vocabularies);
    require_rows(rows, name, holdout);
    if (split == kTrain) require_both_classes(rows, name, schema);
    return rows;
  };
  splits.train = read(kTrain, {fraction, false});
  if (sources[kValid]) splits.valid = read(kValid, {fraction, fraction > 0});
  if (sources[kTest]) splits.test = read(kTest, {});
  return splits;
}

}  // namespace din

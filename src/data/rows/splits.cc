#include "data/rows/splits.h"

#include <algorithm>

#include "core/log.h"
#include "data/formats/encoders.h"
#include "data/formats/readers.h"
#include "data/rows/cache.h"
#include "data/rows/labels.h"

namespace din {
namespace {

void require_files(const DataSpec& spec) {
  for (const Split split : kSplits) {
    const Path& path = spec.files[split];
    if (path.empty() || std::filesystem::exists(path) || !list_parts(path).empty()) continue;
    throw InputError(
        fmt::format("{}: no such file (data.{}).\n  {}{}Name the folder that holds it with --data DIR.\n"
                    "  To try din without data: din_train --config synthetic.json",
                    path.string(), kSplitNames[split], spec.source, spec.source.empty() ? "" : "\n  "));
  }
}

void require_rows(const Dataset& rows, const RowReader& reader, const Holdout& holdout) {
  if (rows.rows() > 0) return;
  const std::string& name = reader.source().name();
  if (reader.skipped().count > 0)
    throw InputError(fmt::format("{}: every row is bad. The first is {}", name, reader.skipped().first[0]));
  if (holdout.fraction == 0) refuse_file_without_rows(name);
  throw InputError(
      fmt::format("{}: no rows are left to {} on with data.valid_fraction {}.\n  The file is empty or has "
                  "too few users. Change the fraction, or name a file in data.valid.",
                  name, holdout.keep_held_out ? "validate" : "train", holdout.fraction));
}

Holdout holdout_of(const DataSpec& spec, Split split) {
  const double fraction = spec.has(kValid) || split == kTest ? 0 : spec.valid_fraction;
  return {fraction, fraction > 0 && split == kValid};
}

std::optional<RowReader> open_reader(const DataSpec& spec, const Schema& schema, Split split, ThreadPool& pool,
                                     const std::vector<std::string>& kept = {}) {
  const Holdout holdout = holdout_of(spec, split);
  const Split origin = holdout.keep_held_out ? kTrain : split;
  if (!spec.has(origin)) return std::nullopt;
  const auto open = [&](const std::vector<WantedColumn>& columns) {
    if (!spec.is_synthetic()) return open_records(spec.files[origin], spec.read, columns);
    std::unique_ptr<TextSource> text = open_synthetic(spec.synthetic, kSplitNames[origin], spec.synthetic_rows(origin));
    FileSyntax syntax{text->name(), columns};
    return open_dien(std::move(text), std::move(syntax));
  };
  const RowOptions options{true, split != kTrain || spec.keeps_training_groups, holdout, spec.skips_bad_rows, true,
                           kept};
  return RowReader(open, split == kTrain ? schema : schema.for_scoring(), options, pool);
}

/// A file may lack the group's column, since only GAUC needs it. But a name that was typed should not go unnoticed.
void check_named_columns(const DataSpec& spec, const Schema& schema, Split split, const RowReader& reader) {
  const std::vector<std::string>& names = reader.source().header().names;
  const auto has = [&](const std::string& column) { return names.empty() || count_matches(names, {{column}}) > 0; };
  for (const ColumnSetting& list : spec.read.lists) {
    if (split == kTrain && !has(list.column))
      refuse_missing_column(reader.source().name(), list.column, names, "data.list names it.");
  }
  if (!schema.requires_group || has(schema.group)) return;
  if (split == kValid && spec.monitors_groups)
    refuse_missing_column(reader.source().name(), schema.group, names,
                          "train.monitor is gauc, which needs it. Name the users' column in data.group.");
  if (split != kTrain || (!spec.has(kValid) && !spec.has(kTest))) {
    log_warning("{}: the column {} of data.group is missing, so there is no GAUC.{}", reader.source().name(),
                quote(schema.group), suggest(schema.group, names));
  }
}

/// With a `cache`, rows go there as they come.
Splits parse_splits(const DataSpec& spec, const Schema& schema, std::size_t tables, ThreadPool& pool, Cache* cache) {
  // All are opened first, so that a column missing from the test file does not wait for the training rows.
  std::array readers{open_reader(spec, schema, kTrain, pool), open_reader(spec, schema, kValid, pool),
                     open_reader(spec, schema, kTest, pool)};
  for (const Split split : kSplits) {
    if (readers[split]) check_named_columns(spec, schema, split, *readers[split]);
  }
  Splits splits{Vocabularies(tables)};
  for (const Split split : kSplits) {
    if (!readers[split]) continue;
    RowReader& reader = *readers[split];
    RowBuffer buffer(reader.schema(), tables);
    while (reader.read_some(buffer, splits.dictionaries)) {
      if (cache != nullptr) cache->spill(split, buffer);
    }
    const Dataset rows = cache != nullptr ? cache->finish(split, buffer) : Dataset(reader.schema(), std::move(buffer));
    require_rows(rows, reader, holdout_of(spec, split));
    if (split == kTrain) require_labels_to_learn(schema, rows, reader.source().name());
    splits.parts[split] = {rows, reader.take_counts(), reader.skipped()};
  }
  return splits;
}

/// Returns nothing if the rows are not to be cached, or if a cache that the config has not asked for cannot be written.
std::optional<Splits> splits_through_cache(const DataSpec& spec, const Schema& schema, std::size_t tables,
                                           ThreadPool& pool) {
  const std::unique_ptr<Cache> cache = Cache::open(spec, schema, tables, pool);
  if (!cache) return std::nullopt;
  if (std::optional<Splits> splits = cache->load()) return splits;
  try {
    cache->start();
    Splits splits = parse_splits(spec, schema, tables, pool, cache.get());
    cache->commit(splits);
    return splits;
  } catch (const RunError& error) {
    if (spec.cache.use == CacheSpec::kAlways) throw;
    const std::string_view message = error.what();
    log_warning(
        "{} cannot be written, so the rows are parsed into memory and not cached.\n  {}\n  Name another folder in "
        "data.cache, or set it to false.",
        spec.cache.folder.string(), message.substr(0, message.find('\n')));
    return std::nullopt;
  }
}

}  // namespace

std::size_t Splits::bytes() const {
  std::size_t total = 0;
  for (const std::optional<Part>& part : parts) total += part ? part->rows.bytes() : 0;
  for (const Vocabulary& dictionary : dictionaries) total += dictionary.bytes();
  for (const auto& [place, table] : train().vectors) total += float_bytes(table.size());  // All splits share them.
  return total;
}

void Splits::forget_ids() {
  if (update) update->live_ids.clear();
  dictionaries = Vocabularies();
  for (std::optional<Part>& part : parts) {
    if (part) part->counts = IdCounts();
  }
}

Splits load_splits(const DataSpec& spec, const Schema& schema, std::size_t tables, ThreadPool& pool) {
  require_files(spec);
  std::optional<Splits> splits = splits_through_cache(spec, schema, tables, pool);
  if (!splits) splits = parse_splits(spec, schema, tables, pool, nullptr);
  for (const std::vector<Index>& counts : splits->parts[kTrain]->counts)
    splits->training_ids.push_back(std::ssize(counts) - 1);
  for (const Split split : kSplits) {
    const std::optional<Splits::Part>& part = splits->parts[split];
    if (!part || part->skipped.count == 0) continue;
    log_warning("data.skip_bad_rows skipped {} of the {} rows of data.{}. The first:", part->skipped.count,
                part->skipped.count + part->rows.rows(), kSplitNames[split]);
    for (const std::string& error : part->skipped.first) log_info("  {}", error.substr(0, error.find('\n')));
  }
  return std::move(*splits);
}

std::vector<KeptColumn> read_kept_columns(const DataSpec& spec, const Schema& schema, std::size_t tables, Split split,
                                          const std::vector<std::string>& names, ThreadPool& pool) {
  std::vector<KeptColumn> columns;
  for (const std::string& name : names) columns.push_back({name});
  std::optional<RowReader> reader = names.empty() ? std::nullopt : open_reader(spec, schema, split, pool, names);
  if (!reader) return {};
  // All the model's columns are parsed too, so that exactly the same rows are skipped or held out.
  RowBuffer rows(reader->schema(), tables);
  Vocabularies dictionaries(tables);
  while (reader->read_some(rows, dictionaries)) {
    for (const std::string& packed : reader->take_kept()) {
      std::string_view cells = packed;
      for (KeptColumn& column : columns)
        column.codes.push_back(column.values.code_of(id_of_text(PackedCell::take_from(cells).text, spec.read.ids)));
    }
    rows.forget_rows();
  }
  return columns;
}

}  // namespace din

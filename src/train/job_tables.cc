#include "train/job_tables.h"

#include <fmt/format.h>

#include <algorithm>
#include <numeric>

#include "core/errors.h"
#include "core/log.h"
#include "core/random.h"
#include "core/raw_bytes.h"
#include "tables/admission.h"
#include "tables/layout.h"

namespace din {
namespace {

using CodeCounts = std::vector<Index>;

/// The earlier run's divisors, since they decide every id's rows.
std::vector<Index> grown_sizes(const Config& config, const TableSpec& spec, const TableIndex& earlier, Index count) {
  if (!spec.has_quotients()) return {};
  if (!spec.sizes.empty() && !std::equal(spec.sizes.begin(), spec.sizes.end() - 1, earlier.sizes.begin())) {
    throw InputError(
        fmt::format("{}: \"tables.{}.sizes\" is [{}], but [{}] in the run that train.warm_start names.\n  Only the "
                    "last part can grow, and it does so by itself. Leave the sizes out.",
                    config.file, spec.name, fmt::join(spec.sizes, ", "), fmt::join(earlier.sizes, ", ")));
  }
  return with_room_for(earlier.sizes, count);
}

void warn_of_missed_compression(const Config& config, const TableIndex& table) {
  const TableSpec& spec = table.spec;
  if (!spec.compression) return;
  const Index count = table.vocabulary.size() + 1;
  const double reached = static_cast<double>(count * spec.dim) / static_cast<double>(table.rows() * spec.width());
  if (table.sizes != derive_part_sizes(spec, count)) {
    log_warning("{}: \"tables.{}.compression\" has no effect: \"sizes\" gives the parts.", config.file, spec.name);
  } else if (reached < *spec.compression && std::isfinite(*spec.compression)) {
    log_warning("{}: \"tables.{}.compression\" is {:g}, but {} parts that tell {} ids apart reach only {:.3g}.",
                config.file, spec.name, *spec.compression, spec.parts, count - 1, reached);
  }
}

void check_coverage(const TableIndex& table, const Vectors& vectors, const Vocabulary& dictionary, Index training_ids) {
  if (table.spec.vectors.empty()) return;
  Index covered = 0;
  for (Index code = 1; code <= training_ids; ++code) covered += vectors.ids.find(dictionary.id(code)) > 0 ? 1 : 0;
  if (covered == 0 && training_ids > 0) {
    throw InputError(
        fmt::format("{}: none of its ids, such as {}, is among those of the training rows, such as {}.\n  Write the "
                    "ids as the data does.",
                    table.spec.vectors.string(), quote(vectors.ids.id(1)), quote(dictionary.id(1))));
  }
  log_info("table {}: {} of the {} ids in training have a pretrained vector", table.spec.name, covered, training_ids);
}

/// The training ids that have all their rows in common with another.
Index count_colliding(const TableIndex& table, const RowMap& map, Index training_ids) {
  if (!table.spec.hashed()) return 0;
  std::vector<std::uint64_t> marks;
  for (Index code = 1; code <= training_ids; ++code) {
    marks.push_back(stable_hash(raw_bytes(std::span(map).subspan(code * table.spec.parts, table.spec.parts))));
  }
  std::sort(marks.begin(), marks.end());
  Index colliding = 0;
  for (std::size_t at = 0; at < marks.size(); ++at) {
    colliding +=
        (at > 0 && marks[at - 1] == marks[at]) || (at + 1 < marks.size() && marks[at + 1] == marks[at]) ? 1 : 0;
  }
  return colliding;
}

/// A hashed table knows no ids, so there an id counts as unknown if the training rows lack it.
std::optional<double> unknown_share(const TableIndex& table, const RowMap& map, Index training_ids,
                                    const CodeCounts& counts) {
  Index unknown = 0;
  for (Index code = 0; code < std::ssize(counts); ++code) {
    if (table.spec.hashed() ? code == 0 || code > training_ids : table.is_unknown(map, code)) unknown += counts[code];
  }
  const Index total = std::accumulate(counts.begin(), counts.end(), Index{0});
  return total > 0 ? std::optional(static_cast<double>(unknown) / static_cast<double>(total)) : std::nullopt;
}

std::vector<float> penalties_of(const TableIndex& table, const RowMap& map, std::span<const Index> counts) {
  const TableSpec& spec = table.spec;
  if (spec.training.l2 == 0) return {};
  std::vector<double> uses(table.rows());
  for (Index code = 0; code < std::ssize(counts); ++code) {
    for (Index part = 0; part < spec.parts; ++part) {
      uses[map[code * spec.parts + part]] += static_cast<double>(counts[code]) * (1 - spec.id_dropout);
      uses[map[part]] += static_cast<double>(counts[code]) * spec.id_dropout;
    }
  }
  std::vector<float> penalties;
  for (const double count : uses) penalties.push_back(static_cast<float>(spec.training.l2 / std::max(count, 1.0)));
  return penalties;
}

}  // namespace

JobTables::JobTables(const Config& config, const Splits& splits, const EarlierRun* earlier, ThreadPool& pool) {
  for (std::size_t table = 0; table < config.tables.size(); ++table) {
    const TableSpec& spec = config.tables[table];
    const Vocabulary& dictionary = splits.dictionaries[table];
    const Index training_ids = splits.training_ids[table];
    const std::span<const Index> counts = splits.parts[kTrain]->counts[table];
    const Vectors& vectors =
        pretrained.emplace_back(spec.vectors.empty() ? Vectors{} : read_vectors(spec, config.data.read));

    const Vocabulary none;
    const TableIndex* before = earlier != nullptr && !spec.hashed() ? earlier->model.table_named(spec.name) : nullptr;
    Admission admission;
    if (!spec.hashed()) {
      // The older rows of an update have been counted before.
      const std::span<const Index> added =
          splits.update ? std::span(splits.parts[kValid]->counts[table]).first(counts.size()) : counts;
      const bool knows_live_ids = splits.update && splits.update->live_ids[table];
      admission = admit_ids(
          spec, {dictionary, added, listed_ids(spec, config.data.read), vectors.ids,
                 before != nullptr ? before->vocabulary : none, before != nullptr ? earlier->ledger(spec) : "",
                 knows_live_ids ? &*splits.update->live_ids[table] : nullptr});
    }
    const std::vector<Index> sizes =
        before != nullptr ? grown_sizes(config, spec, *before, admission.vocabulary.size() + 1) : std::vector<Index>{};
    const TableIndex& index = indexes.emplace_back(spec, std::move(admission.vocabulary), config.file, sizes);
    if (before == nullptr) warn_of_missed_compression(config, index);
    if (before != nullptr && admission.admitted + admission.evicted > 0)
      log_info("table {}: {} ids admitted, {} evicted", spec.name, admission.admitted, admission.evicted);
    check_coverage(index, vectors, dictionary, training_ids);
    extend_map(index, dictionary, maps.emplace_back(), pool);
    ledgers.push_back(std::move(admission.ledger));
    trains_on_missing_ids.push_back(counts[0] > 0);
    penalties.push_back(penalties_of(index, maps.back(), counts));

    const TableRows format = row_format(spec.width(), spec.training, true);
    reports.push_back({.name = spec.name,
                       .type = kTableTypeNames[static_cast<int>(spec.type)],
                       .ids = training_ids,
                       .rows = index.rows(),
                       .bytes = float_bytes(index.rows() * format.width),
                       .state_bytes = float_bytes(index.rows() * (format.stride() - format.width)),
                       .colliding_ids = count_colliding(index, maps.back(), training_ids),
                       .admitted = admission.admitted,
                       .evicted = admission.evicted});
  }

  for (std::size_t table = 0; table < reports.size(); ++table) {
    for (const Split split : kSplits) {
      if (splits.parts[split])
        reports[table].unknown_share[split] =
            unknown_share(indexes[table], maps[table], splits.training_ids[table], splits.parts[split]->counts[table]);
    }
  }
}

std::size_t JobTables::bytes() const {
  std::size_t total = 0;
  for (std::size_t table = 0; table < indexes.size(); ++table) {
    total += indexes[table].vocabulary.bytes() + ledgers[table].size() + pretrained[table].ids.bytes() +
             sizeof(float) * (maps[table].size() + pretrained[table].values.size() + penalties[table].size());
  }
  return total;
}

}  // namespace din

#include "train/identity.h"

#include <nlohmann/json.hpp>

#include "config/difference.h"
#include "core/log.h"
#include "core/raw_bytes.h"
#include "io/checksum.h"

namespace din {
namespace {

/// Where the input lies and how it is written. describe_input() covers what comes of them.
const std::vector<std::string> kWhereabouts{
    "/data/dir",         "/data/train",          "/data/valid",   "/data/test",         "/data/format",
    "/data/encoding",    "/data/list_separator", "/data/cache",   "/data/source",       "/tables/*/vocabulary",
    "/tables/*/vectors", "/train/warm_start",    "/prepare/*",    "/features/*/forest", "/data/columns*",
    "/data/separator",   "/data/quotes",         "/data/list/*",  "/data/where",        "/data/derive*",
    "/data/events",      "/data/items/*",        "/data/users/*", "/data/earlier/file", "/data/decimal",
    "/data/padding*"};

std::string describe_split(const Dataset& rows) {
  constexpr Index kPiece = 1 << 24;
  Checksum sum;
  const auto add = [&](const auto& array) {
    // A vector counts by its numbers, wherever they lie.
    if (static_cast<const void*>(&array) == &rows.row_features)
      return rows.for_whole_row_features(
          [&](std::span<const std::uint32_t> words, Index) { sum.add(raw_bytes(words)); });
    for (Index first = 0; first < std::ssize(array); first += kPiece) {
      sum.add(raw_bytes(array.subspan(first, std::min(kPiece, std::ssize(array) - first))));
      rows.note_read(Dataset::kResidentRows);
    }
  };
  for_arrays(add, rows);
  return fmt::format("{} rows with the checksum {}", rows.rows(), sum.digits());
}

void refuse_difference(const std::optional<KeyDifference>& found, const std::string& elsewhere,
                       std::string_view way_out) {
  if (!found) return;
  throw InputError(
      fmt::format("{} is {}, but {} {}.\n  {}", quote(found->key), found->ours, found->theirs, elsewhere, way_out));
}

}  // namespace

std::string describe_input(const Job& job) {
  nlohmann::ordered_json json;
  for (const Split split : kSplits) {
    if (const Dataset* rows = job.splits.rows(split)) json["data"][kSplitNames[split]] = describe_split(*rows);
  }
  if (job.splits.catalogue) json["data"]["items"] = describe_split(job.splits.catalogue->items);
  for (std::size_t table = 0; table < job.tables.indexes.size(); ++table) {
    const TableIndex& index = job.tables.indexes[table];
    Checksum sum;
    sum.add(index.vocabulary.to_text());
    sum.add(raw_bytes(job.tables.maps[table]));
    sum.add(raw_bytes(job.tables.pretrained[table].values));
    json["tables"][index.spec.name] = fmt::format("{} rows for ids with the checksum {}", index.rows(), sum.digits());
  }
  if (job.earlier)
    json["train"]["warm_start"] = "a model with the checksum " + job.earlier->model.file.stored_checksum();
  return json.dump();
}

void require_same_training(const Config& config, const std::string& other, const std::string& elsewhere,
                           std::string_view way_out, std::vector<std::string> also_free) {
  also_free.insert(also_free.end(), {"/tables/*/placement", "/train/accumulate", "/train/dice_statistics",
                                     "/train/recompute", "/train/precision", "/train/cudnn", "/train/checkpoint_steps",
                                     "/train/keep_checkpoints", "/report/*", "/data/known_before/*"});
  also_free.insert(also_free.end(), kWhereabouts.begin(), kWhereabouts.end());
  refuse_difference(first_difference(config.resolved, other, {"*"}, also_free), elsewhere, way_out);
}

void require_same_input(const std::string& input, const std::string& other, const std::string& elsewhere,
                        std::string_view way_out) {
  refuse_difference(first_difference(input, other, {"*"}), elsewhere, way_out);
}

void require_ranks_agree(const Config& config, const std::string& input, Team& team) {
  const std::string first_config = team.all_gather(config.resolved)[0];
  const std::string first_input = team.all_gather(input)[0];
  team.together([&] {
    const char* way_out = "Give every rank the same config and the same files.";
    refuse_difference(first_difference(config.resolved, first_config, {"*"}, kWhereabouts), "on rank 0", way_out);
    require_same_input(input, first_input, "on rank 0", way_out);
  });
}

void require_identical_replicas(const TrainingState& state) {
  const Weights& weights = state.weights;
  Team& team = weights.backends().team;
  if (team.size() == 1) return;
  const std::vector<TableLayout::Table>& tables = weights.network().tables().tables;
  Checksum sum;
  team.together([&] {
    const std::vector<TensorSource> tensors = state.exact_tensors();
    for (std::size_t at = 0; at < tensors.size(); ++at) {
      if (at < tables.size() && tables[at].spec.placement == Placement::kSharded) continue;
      tensors[at].for_pieces([&](std::span<const float> piece) { sum.add(raw_bytes(piece)); });
    }
  });
  const std::string first = team.all_gather(sum.digits())[0];
  team.together([&] {
    if (sum.digits() == first) return;
    throw RunError(
        "its weights have drifted from rank 0's.\n  Give all ranks the same kind of processor or GPU and the same "
        "build, and check their memory.");
  });
}

}  // namespace din

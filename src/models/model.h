// The models, as graph builders. They see embeddings, and nothing of ids, tables, files or devices.
//
// A model has fixed slots: an encoder for each history, then its blocks, then a head for each task.
#pragma once

#include <algorithm>
#include <optional>
#include <vector>

#include "models/block.h"
#include "models/encoder.h"
#include "models/shortlist.h"

namespace din {

/// The model of this type has a shortlist and no ranker. Any other type names an encoder.
inline constexpr std::string_view kShortlistAlone = "shortlist";

struct ModelSpec {
  std::string type;
  HistoryEncoder encoder;  // It is empty if the ranker reads no history.
  std::vector<ModelBlock> blocks;
  MlpSpec head;
  std::optional<ShortlistSpec> shortlist;
  double sampling_correction = 0;  // Ranking a catalogue adds so many times the logarithm of an item's clicks.
  bool shares_prefixes = false;    // In training, a row may have only the first events of its group.
  Precision scoring_precision = Precision::kFp32;  // on a GPU

  bool has_ranker() const { return type != kShortlistAlone; }
  bool has_two_stages() const { return shortlist && has_ranker(); }
  /// If so, the rows of a user's clicks share one pass of the sequence encoder. A ranker needs its rows in other
  /// company.
  bool trains_on_windows() const { return !has_ranker() && shortlist->sequence; }
  bool corrects_shortlist() const { return has_two_stages() && !shortlist->is_beside_tasks; }

  /// Returns those of a model's histories that its ranker reads.
  template <class History>
  std::span<const History> of_ranker(const std::vector<History>& histories) const {
    const bool reads_all = !shortlist || (has_ranker() && shortlist->first_history == 0);
    return std::span(histories).first(reads_all ? histories.size() : shortlist->first_history);
  }

  /// Returns whether any layer has the head's activation. A block that serves each task has hidden layers too.
  bool has_activations() const {
    return !head.widths.empty() ||
           std::any_of(blocks.begin(), blocks.end(), [](const ModelBlock& block) { return block.by_task != nullptr; });
  }
};

struct Embedded {
  /// A value [B, 1] that is added to one task's output.
  struct Residual {
    Value value;
    Index task;
  };

  Values features;               // Each is [B, W]. They come first in the joined input, in this order.
  std::vector<bool> is_of_user;  // For each of their columns: whether it is the same for all items of a request.
  std::vector<EmbeddedHistory> histories;
  Value seeds;  // [B, 1], for dropout
  std::vector<Residual> residuals;
  Values user_features;  // These two are the features that a shortlist reads.
  Values item_features;
};

/// Adds the model to the scope's graph, with an output for each task.
void build_model(const Scope& model, const ModelSpec& spec, const Tasks& tasks, const Embedded& batch);

}  // namespace din

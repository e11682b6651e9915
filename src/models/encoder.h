// An encoder turns a history into inputs of the ranker. Each file NAME.cc of models/encoders/ is one: it defines
// NAME_encoder(), which the build finds, and a config chooses it with "type": "NAME".
#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>

#include "layers/attention.h"
#include "models/sequence.h"

namespace din {

class Section;
struct HistorySpec;

/// Rows with the same histories form a group, and N counts each group's events once.
struct EmbeddedHistory {
  std::string name;
  Index number = 0;
  Value target;   // [B, E]
  Value events;   // [N, E]
  Value context;  // [N, W]: the fields that only past events have, if any
  Value places;   // [N, 1], as embed_places() takes them, if the model reads them
  Index max_length = 0;
  bool learns_positions = false;
  bool shares_prefixes = false;  // In training, a row may have only the first events of its group.
  Value seeds;                   // [N, 1], for a shortlist's dropout
  Value negatives;               // [N, E]: an unclicked item for each event, for an encoder that reads them
  SequenceInputs sequence;
};

struct HistoryEncoder {
  /// Returns values [B, any width]. `keys` [N, E] are the events with their context and places added. It may also add
  /// objectives to the graph, and the events' weights as an output.
  std::function<Values(const Scope& scope, const EmbeddedHistory& history, Value keys)> encode;
  /// If it is set, training draws the negatives that no column gives, by their clicks to this power.
  std::optional<double> negative_exponent;
  bool trains_on_cudnn = false;
};

/// The parts of a config that an encoder reads its settings from.
struct EncoderKeys {
  const Section& model;
  const Section& train;
  std::span<const HistorySpec> histories;  // There is at least one.
};

struct EncoderType {
  std::function<HistoryEncoder(const EncoderKeys& keys)> read;
  /// With another type, these keys get a warning and no error, so that --set model.type works on any config.
  std::vector<std::string> model_keys;
  std::vector<std::string> train_keys;
  bool saves_events = true;  // for its backward pass, which train.recompute spares it
  bool reads_negatives = false;
};

/// Returns the encoders by name. A program that links the engine may add its own before it reads a config.
std::map<std::string, EncoderType>& encoder_types();

/// Returns the target, the sum of the keys, and their product. Every encoder of din's own starts with these.
Values pool_history(const EmbeddedHistory& history, Value keys);

/// These read model.attention and model.softmax, and the widths of any other MLP that runs once for each event.
AttentionSpec read_attention(const Section& model);
std::vector<Index> read_event_mlp(const Section& model, const std::string& key, const std::vector<Index>& otherwise);

}  // namespace din

#include "models/model_keys.h"

#include <algorithm>

#include "core/log.h"

// The build writes this file. It has a line DIN_BLOCK(NAME) for each file of models/blocks/.
#define DIN_BLOCK_LIST <block_list.h>

namespace din {

#define DIN_BLOCK(NAME) ModelBlock read_##NAME##_block(const Section& keys);
#include DIN_BLOCK_LIST
#undef DIN_BLOCK

namespace {

std::vector<ModelBlock> read_blocks(const Section& model) {
  std::vector<ModelBlock> blocks;
#define DIN_BLOCK(NAME) \
  if (model.has(#NAME)) blocks.push_back(read_##NAME##_block(model.section(#NAME)));
#include DIN_BLOCK_LIST
#undef DIN_BLOCK
  return blocks;
}

constexpr IntegerRange kWidths{1, 65536};

std::vector<Index> read_tile_widths(const Section& model, const std::string& key, const std::vector<Index>& otherwise) {
  std::vector<Index> widths = model.integers(key, otherwise, kWidths);
  if (widths.size() >= TileMlp::kMostLayers) {
    model.refuse(key, fmt::format("has {} layers, and the limit is {}.", widths.size(), TileMlp::kMostLayers - 1));
  }
  return widths;
}

void read_dien(const Section& model, const Schema& schema, ModelSpec& spec) {
  if (!spec.attention.softmax) {
    model.refuse("softmax",
                 "cannot be false for dien: weights outside 0 to 1 make its state diverge.\n  Leave it out.");
  }
  spec.dien.hidden = model.integer("hidden", spec.dien.hidden, {1, 8192});
  spec.dien.cell = model.choice("cell", {"augru", "alibaba", "agru", "aigru", "gru"}, spec.dien.cell);
  spec.dien.auxiliary = read_tile_widths(model, "auxiliary", spec.dien.auxiliary);
  spec.dien.auxiliary_weight = model.number("auxiliary_weight", spec.dien.auxiliary_weight);
  const auto samples = [](const HistorySpec& history) { return history.negatives.empty(); };
  if (spec.has_auxiliary_loss() && std::any_of(schema.histories.begin(), schema.histories.end(), samples)) {
    for (const HistorySpec& history : schema.histories) {
      const auto is_id = [](const InputColumn& column) { return column.kind == InputColumn::kId; };
      if (!samples(history) || std::any_of(history.events.begin(), history.events.end(), is_id)) continue;
      model.refuse("auxiliary_weight",
                   fmt::format("needs negatives, but history {} has only pooled fields, which name no item.\n  Add a "
                               "field with the item's id, or set the weight to 0.",
                               quote(history.name)));
    }
    spec.dien.negative_exponent = model.number("negative_exponent", spec.dien.negative_exponent, {0, 4});
  } else {
    model.unused({"negative_exponent"}, "no negatives are sampled");
  }
}

ShortlistSpec read_shortlist(const Section& keys, bool has_ranker) {
  ShortlistSpec spec;
  spec.temperature = keys.number("temperature", spec.temperature, {0.01, 100});
  spec.dropout = keys.number("dropout", spec.dropout, kBelowOne);
  spec.sample = keys.integer("sample", spec.sample, {2, 1 << 20});

  if (has_ranker) {
    spec.candidates = keys.integer("candidates", spec.candidates, {2, 10'000});
    spec.ranker_weight = keys.number("ranker_weight", spec.ranker_weight, {.most = 1e6, .without_least = true});
  } else {
    keys.unused({"candidates", "ranker_weight"}, "the type \"shortlist\" has no ranker");
  }
  return spec;
}

}  // namespace

ModelType read_model_type(const Section& model) {
  return static_cast<ModelType>(model.one_of("type", {"dnn", "din", "dien", "shortlist"}));
}

ModelSpec read_model(const Section& model, const Schema& schema) {
  ModelSpec spec{read_model_type(model)};
  if (!spec.has_ranker() || model.has("shortlist"))
    spec.shortlist = read_shortlist(model.section("shortlist"), spec.has_ranker());
  if (!spec.has_ranker()) {
    model.unused({"attention", "softmax", "hidden", "cell", "auxiliary", "auxiliary_weight", "negative_exponent",
                  "dropout", "head", "activation"},
                 "the type \"shortlist\" has no ranker");
    spec.head.widths.clear();
    return spec;
  }
  if (spec.type == ModelType::kDnn || schema.histories.empty()) {
    model.unused({"attention", "softmax"}, schema.histories.empty() ? "there is no history" : "dnn has no attention");
  } else {
    spec.attention.widths = read_tile_widths(model, "attention", spec.attention.widths);
    spec.attention.softmax = model.boolean("softmax", spec.attention.softmax);
  }
  if (spec.type == ModelType::kDien && !schema.histories.empty()) {
    read_dien(model, schema, spec);
  } else {
    model.unused({"hidden", "cell", "auxiliary", "auxiliary_weight", "negative_exponent"},
                 "only dien uses it, on a history");
  }
  spec.head.dropout = model.number("dropout", 0, kBelowOne);
  spec.head.widths = model.integers("head", spec.head.widths, kWidths);
  spec.blocks = read_blocks(model);
  if (!spec.has_activations()) {
    model.unused({"activation"}, "the head has no hidden layer");
  } else {
    spec.head.activation = model.choice("activation", {"dice", "prelu", "relu", "sigmoid"}, spec.head.activation);
  }
  return spec;
}

}  // namespace din

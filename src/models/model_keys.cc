#include "models/model_keys.h"

#include <algorithm>
#include <set>

#include "core/log.h"
#include "layers/causal_attention.h"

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

/// Reads the encoder's own keys, and warns of those that only others read.
void read_encoder(const Section& model, const Section& train, std::span<const HistorySpec> histories, ModelSpec& spec) {
  const EncoderType none{.saves_events = false};
  const EncoderType& own = histories.empty() ? none : encoder_types().at(spec.type);
  const std::string reason = spec.has_ranker() && histories.empty()
                                 ? "there is no history"
                                 : fmt::format("the type {} does not use it", quote(spec.type));
  for (const auto& [section, keys] :
       {std::pair(&model, &EncoderType::model_keys), {&train, &EncoderType::train_keys}}) {
    std::set<std::string> others;
    for (const auto& [name, type] : encoder_types()) others.insert((type.*keys).begin(), (type.*keys).end());
    for (const std::string& key : own.*keys) others.erase(key);
    section->unused({others.begin(), others.end()}, reason);
  }
  if (own.read) spec.encoder = own.read({model, train, histories});
}

Index read_first_history(const Section& keys, const Schema& schema) {
  if (!keys.has("histories")) return 0;
  const Section::Names own = keys.texts("histories");
  const Index first = std::ssize(schema.histories) - std::ssize(own);
  if (own.empty() || first < 1 ||
      !std::ranges::equal(own, std::span(schema.histories).last(own.size()), {}, {}, &HistorySpec::name))
    keys.refuse("histories",
                "must name the last of \"histories\", in their order, and leave at least one for the ranker.\n  "
                "Without this key, both stages read all.");
  return first;
}

/// By default it reads all that one vector for a user or an item can hold.
void read_shortlist_features(const Section& keys, InputColumns& features) {
  const auto name_of = [](const InputColumn& column) { return column.family.empty() ? column.name : column.family; };
  Section::Names names;
  for (const InputColumn& column : features) {
    if (!column.forest && !column.counts_by_item) names.push_back(name_of(column));
  }
  if (keys.has("features")) {
    for (const std::string& name : keys.texts("features")) {
      if (std::ranges::count(names, name) == 0)
        keys.refuse("features", fmt::format("has {}, which is no feature that a shortlist can read.{}", quote(name),
                                            suggest(name, names)));
    }
    names = keys.texts("features");
  }
  for (InputColumn& column : features)
    column.feeds_shortlist = !column.forest && !column.counts_by_item && std::ranges::count(names, name_of(column)) > 0;
}

SequenceSpec read_sequence(const Section& keys) {
  SequenceSpec spec;
  spec.layers = keys.integer("layers", spec.layers, {1, 32});
  spec.heads = keys.integer("heads", spec.heads, {1, 32});
  spec.head_width = keys.integer("head_width", spec.head_width, {1, kWidestHead});
  spec.hidden = keys.integer("hidden", spec.hidden, {1, 8192});
  spec.dropout = keys.number("dropout", spec.dropout, kBelowOne);
  return spec;
}

ShortlistSpec read_shortlist(const Section& keys, bool has_ranker, Schema& schema) {
  ShortlistSpec spec;
  spec.temperature = keys.number("temperature", spec.temperature, {0.01, 100});
  spec.dropout = keys.number("dropout", spec.dropout, kBelowOne);
  spec.sample = keys.integer("sample", spec.sample, {2, 1 << 20});

  if (has_ranker) {
    spec.candidates = keys.integer("candidates", spec.candidates, {2, 10'000});
    spec.ranker_weight = keys.number("ranker_weight", spec.ranker_weight, {.most = 1e6, .without_least = true});
    spec.first_history = read_first_history(keys, schema);
  } else {
    keys.unused({"candidates", "ranker_weight", "histories"}, "the type \"shortlist\" has no ranker");
  }
  read_shortlist_features(keys, schema.features);
  if (keys.has("sequence")) spec.sequence = read_sequence(keys.section("sequence"));
  if (spec.sequence && has_ranker && spec.first_history == 0)
    keys.refuse("sequence",
                "needs a history that the ranker does not read.\n  Add one, and name it in model.shortlist.histories.");
  return spec;
}

}  // namespace

std::string read_model_type(const Section& model) {
  Section::Names names;
  for (const auto& [name, type] : encoder_types()) names.push_back(name);
  names.emplace_back(kShortlistAlone);
  return names[model.one_of("type", names)];
}

ModelSpec read_model(const Section& model, const Section& train, Schema& schema) {
  ModelSpec spec{read_model_type(model)};
  if (!spec.has_ranker() || model.has("shortlist"))
    spec.shortlist = read_shortlist(model.section("shortlist"), spec.has_ranker(), schema);
  read_encoder(model, train, spec.of_ranker(schema.histories), spec);
  if (!spec.has_ranker()) {
    model.unused({"dropout", "head", "activation"}, "the type \"shortlist\" has no ranker");
    spec.head.widths.clear();
    return spec;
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

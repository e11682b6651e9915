#include "models/encoder.h"

#include <fmt/core.h>

#include "io/section.h"
#include "layers/combine.h"
#include "layers/pooling.h"

// The build writes this file. It has a line DIN_ENCODER(NAME) for each file of models/encoders/.
#define DIN_ENCODER_LIST <encoder_list.h>

namespace din {

#define DIN_ENCODER(NAME) EncoderType NAME##_encoder();
#include DIN_ENCODER_LIST
#undef DIN_ENCODER

std::map<std::string, EncoderType>& encoder_types() {
  static std::map<std::string, EncoderType> types{
#define DIN_ENCODER(NAME) {#NAME, NAME##_encoder()},
#include DIN_ENCODER_LIST
#undef DIN_ENCODER
  };
  return types;
}

Values pool_history(const EmbeddedHistory& history, Value keys) {
  const Value total = history.shares_prefixes ? sum_pool(spread(keys)) : spread(sum_pool(keys));
  return {history.target, total, history.target * total};
}

std::vector<Index> read_event_mlp(const Section& model, const std::string& key, const std::vector<Index>& otherwise) {
  std::vector<Index> widths = model.integers(key, otherwise, {1, 65536});
  if (widths.size() >= TileMlp::kMostLayers)
    model.refuse(key, fmt::format("has {} layers, and the limit is {}.", widths.size(), TileMlp::kMostLayers - 1));
  return widths;
}

AttentionSpec read_attention(const Section& model) {
  AttentionSpec spec;
  spec.widths = read_event_mlp(model, "attention", spec.widths);
  spec.softmax = model.boolean("softmax", spec.softmax);
  return spec;
}

}  // namespace din

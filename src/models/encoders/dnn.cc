// Pooling alone: every event counts the same, whatever the target.
#include "models/encoder.h"

namespace din {

EncoderType dnn_encoder() {
  const auto encode = [](const Scope&, const EmbeddedHistory& history, Value keys) {
    return pool_history(history, keys);
  };
  return {.read = [=](const EncoderKeys&) { return HistoryEncoder{encode}; }, .saves_events = false};
}

}  // namespace din

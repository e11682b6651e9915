// This file adds an encoder, as one of src/models/encoders/ would, and no other file knows of it.
#include "models/encoder.h"

#include "io/section.h"
#include "layers/activation.h"
#include "layers/combine.h"
#include "layers/dense.h"
#include "layers/pooling.h"
#include "support/backends.h"
#include "support/training.h"

namespace din::test {
namespace {

/// Each event passes a gate of its own, and a map to `model.gated_width` numbers, before the events are averaged.
EncoderType gated_encoder() {
  const auto read = [](const EncoderKeys& config) -> HistoryEncoder {
    const Index width = config.model.integer("gated_width", 8);
    return {[width](const Scope& scope, const EmbeddedHistory& history, Value keys) {
      const Value gates = sigmoid(dense(keys, dense_weights(scope / "gate", keys.width, width, false)));
      const Value values = dense(keys, dense_weights(scope / "value", keys.width, width, false));
      return Values{history.target, spread(mean_pool(gates * values))};
    }};
  };
  return {.read = read, .model_keys = {"gated_width"}, .saves_events = false};
}

class AddedEncoder : public OnBackend {
 protected:
  AddedEncoder() { encoder_types()["gated"] = gated_encoder(); }
  ~AddedEncoder() override { encoder_types().erase("gated"); }

  const TinyProject project_;
  const Settings gated_{"model.type=gated", "model.attention=null", "model.gated_width=5"};
};

TEST_P(AddedEncoder, TrainsSavesAndScores) {
  const TinyProject::Trained start = project_.train(device_, gated_ + Settings{"train.steps=0"}, "start");

  const auto [weights, report] = project_.train(device_, gated_ + Settings{"train.epochs=20", "optimizer.lr=0.02"});

  EXPECT_LT(report.epochs.back().losses.total, 0.8 * report.epochs[0].losses.total);
  const auto gate = [](const std::vector<HostTensor>& tensors) {
    return *std::ranges::find(tensors, "histories.clicks.gate.weight", &HostTensor::name);
  };
  EXPECT_THAT(gate(weights).shape, testing::ElementsAre(5, 6));
  EXPECT_NE(gate(weights).values, gate(start.weights).values);
  Device cpu = cpu_device();
  const Job job(project_.config(gated_), cpu);
  const std::vector<float> scores = score_saved(job, project_.folder() / "run");
  EXPECT_GT(auc_of(scores, job.splits.train().labels), 0.8);
}

TEST_P(AddedEncoder, HasItsKeysChecked) {
  EXPECT_THAT(refusal([&] { project_.config(gated_ + Settings{"model.gated_width=0"}); }), says({"model.gated_width"}));
  EXPECT_THAT(refusal([&] { project_.config({"model.type=gatd"}); }), says({"model.type", "gated"}));
  EXPECT_EQ(project_.config({"model.gated_width=3"}).resolved, project_.config().resolved);
}

DIN_RUN_ON(AddedEncoder, main_backends());

}  // namespace
}  // namespace din::test

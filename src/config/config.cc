#include "config/config.h"

#include <algorithm>

#include "config/inputs.h"
#include "core/errors.h"
#include "core/log.h"

namespace din {
namespace {

constexpr IntegerRange kWidths{1, 65536};
constexpr NumberRange kBelowOne{.most = 1, .without_most = true};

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
  spec.hidden = model.integer("hidden", spec.hidden, {1, 8192});
  spec.cell = model.choice("cell", {"augru", "alibaba", "agru", "aigru", "gru"}, spec.cell);
  spec.auxiliary = read_tile_widths(model, "auxiliary", spec.auxiliary);
  spec.auxiliary_weight = model.number("auxiliary_weight", spec.auxiliary_weight);
  const auto samples = [](const HistorySpec& history) { return history.negatives.empty(); };
  if (spec.has_auxiliary_loss() && std::any_of(schema.histories.begin(), schema.histories.end(), samples)) {
    spec.negative_exponent = model.number("negative_exponent", spec.negative_exponent, {0, 4});
  } else {
    model.unused({"negative_exponent"}, "no negatives are sampled");
  }
}

ModelSpec read_model(const Section& model, ModelType type, const Schema& schema) {
  ModelSpec spec{.type = type};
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
  spec.head.widths = model.integers("head", spec.head.widths, kWidths);
  if (spec.head.widths.empty()) {
    model.unused({"activation"}, "the head has no hidden layer");
  } else {
    spec.head.activation = model.choice("activation", {"dice", "prelu", "relu", "sigmoid"}, spec.head.activation);
  }
  return spec;
}

ScheduleSpec read_schedule(const Section& optimizer, bool validates) {
  const Section schedule = optimizer.section("schedule", {"type", "warmup_steps", "factor", "patience", "floor"});
  ScheduleSpec spec;
  spec.type = schedule.choice("type", {"constant", "epoch", "cosine", "plateau"}, spec.type);
  spec.warmup_steps = schedule.integer("warmup_steps", spec.warmup_steps, {.least = 0});
  if (spec.type == ScheduleType::kEpoch || spec.type == ScheduleType::kPlateau) {
    spec.factor = schedule.number("factor", spec.factor, {.most = 1, .without_least = true});
  } else {
    schedule.unused({"factor"}, "only the epoch and plateau schedules use it");
  }
  if (spec.type == ScheduleType::kPlateau) {
    if (!validates)
      schedule.refuse("type", "\"plateau\" needs validation rows.\n  Set data.valid or data.valid_fraction.");
    spec.patience = schedule.integer("patience", spec.patience);
  } else {
    schedule.unused({"patience"}, "only the plateau schedule uses it");
  }
  if (spec.type == ScheduleType::kConstant) {
    schedule.unused({"floor"}, "the rate is constant");
  } else {
    spec.floor = schedule.number("floor", spec.floor, {.most = 1});
  }
  return spec;
}

OptimizerSpec read_optimizer(const Section& root, bool validates) {
  const Section optimizer = root.section(
      "optimizer", {"type", "lr", "table_lr", "beta1", "beta2", "epsilon", "weight_decay", "clip_norm", "schedule"});
  OptimizerSpec spec;
  spec.type = optimizer.choice("type", {"adam", "adagrad", "sgd"}, spec.type);
  spec.lr = optimizer.number("lr", spec.lr);
  // Left as null when it is not given, so that it goes on following `lr` in a saved config.
  optimizer.resolve("table_lr", nullptr);
  spec.table_lr = optimizer.has("table_lr") ? optimizer.number("table_lr", 0) : spec.lr;
  if (spec.type == OptimizerType::kAdam) {
    spec.beta1 = optimizer.number("beta1", spec.beta1, kBelowOne);
    spec.beta2 = optimizer.number("beta2", spec.beta2, kBelowOne);
  } else {
    optimizer.unused({"beta1", "beta2"}, "only adam uses it");
  }
  if (spec.type == OptimizerType::kSgd) {
    optimizer.unused({"epsilon"}, "sgd does not use it");
  } else {
    spec.epsilon = optimizer.number("epsilon", spec.type == OptimizerType::kAdam ? 1e-8 : 1e-10, {.least = 1e-30});
  }
  spec.weight_decay = optimizer.number("weight_decay", spec.weight_decay);
  spec.clip_norm = optimizer.number("clip_norm", spec.clip_norm);
  spec.schedule = read_schedule(optimizer, validates);
  return spec;
}

TrainSpec read_train(const Section& root, const Schema& schema, bool validates, ModelSpec& model) {
  const Section train = root.section("train", {"epochs", "batch_size", "shuffle", "seed", "steps", "eval_steps",
                                               "patience", "monitor", "recompute", "cudnn"});
  TrainSpec spec;
  spec.epochs = train.integer("epochs", spec.epochs, {1, 1'000'000'000});
  spec.batch_size = train.integer("batch_size", spec.batch_size, {1, Index{1} << 30});
  spec.shuffle = train.boolean("shuffle", spec.shuffle);
  spec.seed = train.integer("seed", 1, {0, Index{1} << 53});
  spec.steps = train.optional_integer("steps", {.least = 0});
  if (model.type == ModelType::kDnn || schema.histories.empty()) {
    train.unused({"recompute"}, "the model saves nothing for each event");
  } else {
    spec.recompute = train.boolean("recompute", spec.recompute);
  }
  if (model.type == ModelType::kDien && !schema.histories.empty()) {
    model.trains_on_cudnn = train.boolean("cudnn", model.trains_on_cudnn);
  } else {
    train.unused({"cudnn"}, "the model has no GRU");
  }
  if (!validates) {
    train.unused({"eval_steps", "patience", "monitor"}, "there are no validation rows");
    return spec;
  }
  spec.eval_steps = train.optional_integer("eval_steps");
  spec.patience = train.optional_integer("patience");
  spec.monitor = train.choice("monitor", {"auc", "gauc", "logloss"}, spec.monitor);
  if (spec.monitor == Monitor::kGauc && schema.group.empty()) train.refuse("monitor", "\"gauc\" needs data.group.");
  return spec;
}

std::string pretty(const Json& json) { return json.dump(2, ' ', false, Json::error_handler_t::replace) + "\n"; }

}  // namespace

Config load_config(const ConfigOptions& options) {
  Document document = read_document(options);
  const Json version = document.given.value("version", Json());
  const Section::Names known{"version", "data", "tables", "features", "histories", "model", "optimizer", "train"};
  if (version.is_number_integer() && version > 1) {  // before its keys are called unknown
    throw InputError(fmt::format("{}: \"version\" is {}, and this din reads version 1.\n  Upgrade din.", document.file,
                                 version.dump()));
  }
  const Section root(document, known);
  root.integer("version", {}, {1, 1});

  for (const std::string& key : known) {
    if (key != "version") root.resolve(key, nullptr);  // fixes their order
  }

  Config config;
  config.file = document.file;
  const Section model = root.section("model", {"type", "attention", "softmax", "head", "activation", "hidden", "cell",
                                               "auxiliary", "auxiliary_weight", "negative_exponent"});
  config.model.type = static_cast<ModelType>(model.one_of("type", {"dnn", "din", "dien"}));
  read_inputs(root, document.folder, options, config);
  const bool validates = config.data.has(kValid) || config.data.valid_fraction > 0;
  config.model = read_model(model, config.model.type, config.schema);
  config.optimizer = read_optimizer(root, validates);
  config.train = read_train(root, config.schema, validates, config.model);
  config.resolved = pretty(document.resolved);
  return config;
}

std::string config_for_written_rows(const Config& config) {
  Json json = Json::parse(config.resolved);
  Json& data = json["data"];
  data["format"] = "dien";
  data["dir"] = ".";
  for (const Split split : {kTrain, kValid, kTest}) {
    const std::string name = kSplitNames[split];
    if (config.data.has(split)) data[name] = name + ".tsv";
  }
  data.erase("synthetic");
  return pretty(json);
}

}  // namespace din

#include "config/config.h"

#include <algorithm>
#include <cmath>

#include "config/document.h"
#include "config/inputs.h"
#include "config/log.h"
#include "config/ranking.h"
#include "config/tables.h"
#include "config/tasks.h"
#include "core/errors.h"
#include "core/log.h"
#include "models/model_keys.h"

namespace din {
namespace {

ScheduleSpec read_schedule(const Section& optimizer, bool validates) {
  const Section schedule = optimizer.section("schedule");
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
  const Section optimizer = root.section("optimizer");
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
  std::tie(spec.average, spec.average_half_life) = read_share_or_half_life(optimizer, "average", "average_half_life");
  spec.schedule = read_schedule(optimizer, validates);
  return spec;
}

Index read_shared_prefixes(const Section& train, const Schema& schema, const ModelSpec& model) {
  const Index rows = train.integer("shared_prefixes", 0, {0, 4096});
  const auto depends_on_the_end = [](const HistorySpec& history) {
    return history.learns_positions || history.retrieval.has_value();
  };
  if (rows > 0 && (model.shortlist || std::ranges::any_of(schema.histories, depends_on_the_end)))
    train.refuse("shared_prefixes",
                 "needs events that are the same in each row, and a shortlist, \"positions\" and \"retrieve\" make "
                 "them differ.\n  Leave it out.");
  if (rows > 0 && std::ranges::count(schema.tasks, TaskLoss::kSoftmax, &Task::loss) > 0)
    train.refuse("shared_prefixes",
                 "would split the requests that the loss softmax compares.\n  Use train.grouped instead.");
  return rows;
}

TrainSpec read_train(const Section& train, const Schema& schema, bool validates, const ReportSpec& report,
                     ModelSpec& model) {
  TrainSpec spec;
  spec.epochs = train.integer("epochs", spec.epochs, {1, 1'000'000'000});
  spec.batch_size = train.integer("batch_size", spec.batch_size, {1, Index{1} << 30});
  spec.accumulate = train.integer("accumulate", spec.accumulate, {1, spec.batch_size});
  if (model.head.activation == Activation::kDice && model.has_activations()) {
    spec.shares_statistics = train.one_of("dice_statistics", {"synchronised", "local"}, 0) == 0;
  } else {
    train.unused({"dice_statistics"}, "the model has no Dice");
  }
  spec.checkpoint_steps = train.optional_integer("checkpoint_steps");
  spec.keep_checkpoints = train.integer("keep_checkpoints", spec.keep_checkpoints);
  spec.shuffle = train.boolean("shuffle", spec.shuffle);
  spec.seed = train.integer("seed", 1, {0, Index{1} << 53});
  spec.steps = train.optional_integer("steps", {.least = 0});
  const std::size_t precision = train.one_of("precision", {"fp32", "tf32", "bf16", "auto"}, 0);
  spec.chooses_precision = precision > static_cast<std::size_t>(Precision::kBf16);
  spec.precision = spec.chooses_precision ? Precision::kBf16 : static_cast<Precision>(precision);
  if (spec.chooses_precision) model.scoring_precision = Precision::kBf16;
  if (schema.histories.empty()) {
    train.unused({"grouped", "shared_prefixes"}, "there is no history");
  } else if (model.trains_on_windows()) {
    train.unused({"grouped", "shared_prefixes"}, "a sequence encoder's rows share their windows in any case");
  } else {
    spec.grouped = train.boolean("grouped", false);
    if (train.has("shared_prefixes")) spec.shared_prefixes = read_shared_prefixes(train, schema, model);
    model.shares_prefixes = spec.shared_prefixes > 0;
  }
  spec.fresh_negatives = train.boolean("fresh_negatives", false);
  const InputColumns row_features = schema.row_features();
  const auto names_the_item = [](const InputColumn& column) {
    return column.of_item && column.kind == InputColumn::kId;
  };
  if (spec.fresh_negatives && std::none_of(row_features.begin(), row_features.end(), names_the_item)) {
    train.refuse("fresh_negatives",
                 "needs a column with the item's id.\n  Give a history a target, or that feature \"of_item\": true.");
  }
  spec.warm_start = train.optional_text("warm_start");
  if (!spec.warm_start.empty()) train.resolve("warm_start", std::filesystem::absolute(spec.warm_start).string());
  if (!model.encoder.encode || !encoder_types().at(model.type).saves_events) {
    train.unused({"recompute"}, "the model saves nothing for each event");
  } else {
    spec.recompute = train.boolean("recompute", spec.recompute);
  }
  if (!validates) {
    train.unused({"eval_steps", "patience", "monitor"}, "there are no validation rows");
    return spec;
  }
  spec.eval_steps = train.optional_integer("eval_steps");
  spec.patience = train.optional_integer("patience");
  spec.monitor = model.shortlist && !model.shortlist->is_beside_tasks ? read_ranking_monitor(train, report.tops)
                                                                      : read_monitor(train, schema);
  return spec;
}

/// These keys enter the resolved config only if they are given.
ReportSpec read_report(const Section& root, const DataSpec& data, const ModelSpec& model) {
  ReportSpec spec;
  if (!root.has("report")) return spec;
  const Section report = root.section("report");
  if (model.shortlist) {
    spec.tops = report.integers("top", spec.tops, {1, 10'000});
    if (spec.tops.empty()) report.refuse("top", "is empty.\n  Name at least one K, as in [10].");
    spec.ranking_rows = report.optional_integer("ranking_rows");
  } else {
    report.unused({"top", "ranking_rows"}, "only a model with a shortlist ranks the catalogue as it trains");
  }
  if (!data.has(kValid) && !data.has(kTest) && data.valid_fraction == 0) {
    report.unused({"by", "importance_rows"}, "there are no held-out rows");
    return spec;
  }
  if (report.has("by")) spec.by = report.texts("by");
  spec.importance_rows = report.optional_integer("importance_rows", {.least = 0});
  return spec;
}

/// din_prepare draws negatives for a log that has neither labels nor ratings.
bool draws_negatives(const Json& recipe) {
  const Json no_column = "";
  return recipe.value("label", Json()) == no_column && recipe.value("rating", Json()) == no_column;
}

std::string pretty(const Json& json) { return json.dump(2, ' ', false, Json::error_handler_t::replace) + "\n"; }

/// Changes one key of the resolved config. Null removes it.
void patch(Config& config, const char* section, const char* key, const Json& value) {
  Json json = Json::parse(config.resolved);
  json[section].merge_patch({{key, value}});
  config.resolved = pretty(json);
}

}  // namespace

Config load_config(const ConfigOptions& options) {
  Document document = read_document(options);
  const Json version = document.given.value("version", Json());
  if (version.is_number_integer() && version > 1) {  // before its keys are called unknown
    throw InputError(fmt::format("{}: \"version\" is {}, and this din reads version 1.\n  Upgrade din.", document.file,
                                 version.dump()));
  }
  const Section root(document);
  root.integer("version", {}, {1, 1});
  for (const char* key : {"data", "tables", "features", "histories", "model", "optimizer", "train"})
    root.resolve(key, nullptr);  // This fixes their order in the resolved config.
  root.has("checksum");          // A saved model checks it.

  Config config;
  config.file = document.file;
  const Section model = root.section("model");
  config.model.type = read_model_type(model);
  root.require("data");
  const Section data = root.section("data");
  read_data(root, data, document.folder, options, config);
  const bool validates = config.data.has(kValid) || config.data.valid_fraction > 0;
  config.optimizer = read_optimizer(root, validates);
  read_inputs(root, data, options, config);
  const Section train = root.section("train");
  config.model = read_model(model, train, config.schema);
  if (config.model.shortlist) config.model.shortlist->is_beside_tasks = config.log && config.log->negatives == 0;
  config.report = read_report(root, config.data, config.model);
  config.train = read_train(train, config.schema, validates, config.report, config.model);
  if (config.log) finish_log(root, config);
  config.train.learns_held_out = train.has("learn_held_out") && train.boolean("learn_held_out", false);
  if (config.train.learns_held_out && (!config.log || config.log->logs[kMainLog].is_unordered()))
    train.refuse("learn_held_out",
                 "needs a log with times.\n  For other rows, name the held-out ones in data.train of a warm start.");
  finish_ranking(model, config);
  config.data.monitors_groups = config.train.monitor.figure == "gauc";
  config.schema.requires_group |= config.data.monitors_groups;
  config.data.keeps_training_groups = config.train.fresh_negatives;
  if (root.has("prepare")) {
    root.free_section("prepare");  // din_prepare checks its keys
    root.resolve("prepare", root.given("prepare"));
    config.recipe = root.given("prepare").dump();
  }
  config.has_drawn_negatives = config.train.fresh_negatives || (config.log && config.log->negatives > 0) ||
                               (root.has("prepare") && draws_negatives(root.given("prepare")));
  read_sampling_correction(model, options.is_stored, config);
  require_known_keys(document);
  config.resolved = pretty(document.resolved);
  count_in_steps(config, 1, 1);  // until the rows are counted
  return config;
}

void inherit_input_rules(Config& config, InputRules stored) {
  if (!config.data.names_id_rule) {
    config.data.read.ids = stored.ids;
    patch(config, "data", "ids", stored.ids == IdRule::kByValue ? "by_value" : "as_written");
  }
  if (!config.data.names_outlier_rule) {
    config.schema.outliers = stored.outliers;
    patch(config, "data", "outliers", stored.outliers == Outliers::kCompress ? "compress" : "clip");
  }
}

void inherit_split(Config& config, Splitter::Rule stored) {
  if (!config.log || config.log->split != Splitter::kAuto) return;
  config.log->split = stored;
  patch(config, "data", "split", Splitter::kRuleNames[stored]);
}

Config& count_in_steps(Config& config, Index steps_per_epoch, Index steps_of_tables) {
  const auto kept_a_step = [&](double half_life, Index steps) {
    return std::pow(0.5, 1 / std::max(1.0, half_life * static_cast<double>(steps)));
  };
  if (config.optimizer.average_half_life > 0)
    config.optimizer.average = kept_a_step(config.optimizer.average_half_life, steps_per_epoch);
  for (TableSpec& table : config.tables) {
    if (table.half_life > 0) table.training.decay = 1 - kept_a_step(table.half_life, steps_of_tables);
    if (!table.training.frozen) table.training.average = config.optimizer.average;
  }
  return config;
}

void forgo_sampling_correction(Config& config) {
  if (config.names_sampling_correction || config.model.sampling_correction == 0) return;
  config.model.sampling_correction = 0;
  patch(config, "model", "sampling_correction", nullptr);
}

std::string config_for_model(const Config& config, const TableIndexes& tables) {
  Json json = Json::parse(config.resolved);
  if (json["optimizer"].erase("average_half_life") > 0) json["optimizer"]["average"] = config.optimizer.average;
  for (const TableIndex& table : tables) {
    if (Json& own = json["tables"][table.spec.name]; own.erase("half_life") > 0)
      own["decay"] = table.spec.training.decay;
    if (table.spec.has_quotients()) json["tables"][table.spec.name]["sizes"] = table.sizes;
  }
  return pretty(json);
}

std::string config_for_written_rows(const Config& config) {
  Json json = Json::parse(config.resolved);
  Json& data = json["data"];
  if (!config.data.names_id_rule) data.erase("ids");
  if (!config.data.names_outlier_rule) data.erase("outliers");
  data["format"] = "dien";
  data["dir"] = ".";
  for (const Split split : kSplits) {
    const std::string name = kSplitNames[split];
    if (config.data.has(split)) data[name] = name + ".tsv";
  }
  data.erase("synthetic");
  return pretty(json);
}

}  // namespace din

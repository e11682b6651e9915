#include "train/job.h"

#include <fmt/format.h>

#include <numeric>

#include "core/errors.h"
#include "core/log.h"
#include "core/random.h"
#include "device/sizing.h"
#include "score/scorer.h"
#include "train/stepper.h"

namespace din {
namespace {

struct Sizes {
  std::size_t weights = 0;
  std::size_t optimizer = 0;
  std::size_t training = 0;
  std::size_t scoring = 0;
  std::size_t best_copy = 0;  // on the host
  std::vector<Weights::Tensor> tensors;

  std::size_t on_device() const { return weights + optimizer + training + scoring; }
};

Sizes measure(const Job& job) {
  SizingBackend backend(*job.device.backend);
  std::size_t counted = 0;
  const auto since_last = [&] { return backend.total_bytes() - std::exchange(counted, backend.total_bytes()); };
  Sizes sizes;
  const Weights weights(job.network, backend);
  sizes.tensors = weights.tensors();
  sizes.best_copy = sizes.weights = since_last();
  Stepper stepper(weights, job.config.optimizer, job.config.train.recompute, *job.device.pool);
  sizes.optimizer = since_last();
  stepper.reserve(job.largest_batch(job.epoch_order(1)));
  sizes.training = since_last();
  for (const std::optional<Dataset>* rows : {&job.splits.valid, &job.splits.test}) {
    if (*rows) Scorer(weights, *job.device.pool).reserve(**rows);
    sizes.scoring = std::max(sizes.scoring, since_last());
  }
  return sizes;
}

std::string describe_rows(const char* name, const Dataset& rows, const Schema& schema) {
  const auto count = static_cast<double>(rows.rows());
  std::string text = fmt::format("  {:<6}{:>10} rows, {:.1f}% clicked", name, rows.rows(),
                                 100 * std::accumulate(rows.labels.begin(), rows.labels.end(), 0.0) / count);
  for (std::size_t list = 0; list < rows.lists.size(); ++list) {
    text += fmt::format(", {:.1f} events a row in {}", static_cast<double>(rows.lists[list].offsets.back()) / count,
                        quote(schema.histories[list].name));
  }
  return text + "\n";
}

}  // namespace

Job::Job(const Config& job_config, Device& job_device)
    : config(job_config),
      device(job_device),
      splits(load_splits(config.data, config.schema, config.tables.size(), *device.pool)),
      network(config.schema, config.tables, splits.vocabularies, config.model),
      samplers(config.schema.histories.size()) {
  for (std::size_t history = 0; history < samplers.size(); ++history) {
    if (!config.model.has_auxiliary_loss() || !config.schema.histories[history].negatives.empty()) continue;
    samplers[history].emplace(config.schema, history, splits.train, splits.vocabularies, config.model.negative_exponent,
                              config.train.seed);
  }
  if (config.model.trains_on_cudnn && device.backend->name() != "cuda") {
    log_warning("{}: \"train.cudnn\" has no effect: the device is not a GPU.", config.file);
  }
}

std::vector<std::uint32_t> Job::epoch_order(Index epoch) const {
  if (config.train.shuffle) return permutation(splits.train.rows(), Random(config.train.seed, "order").stream(epoch));
  std::vector<std::uint32_t> order(splits.train.rows());
  std::iota(order.begin(), order.end(), 0U);
  return order;
}

Index Job::total_steps() const {
  const Index all = config.train.epochs * steps_per_epoch();
  return std::min(all, config.train.steps.value_or(all));
}

void Job::require_memory() const {
  const Sizes sizes = measure(*this);
  const std::size_t needed = sizes.on_device() + (device.backend->name() == "cpu" ? sizes.best_copy : 0);
  const std::size_t free = device.backend->free_bytes();
  if (needed <= free) return;
  throw InputError(
      fmt::format("{}: training needs {}, and the {} has {} free.\n  Lower the tables' dim or "
                  "train.batch_size, or choose an optimizer with less state: adagrad or sgd.",
                  config.file, describe_bytes(needed), device.backend->name(), describe_bytes(free)));
}

std::string Job::describe() const {
  std::string text = "data\n" + describe_rows("train", splits.train, config.schema);
  if (splits.valid) text += describe_rows("valid", *splits.valid, config.schema);
  if (splits.test) text += describe_rows("test", *splits.test, config.schema);
  text += fmt::format("  {} steps of {} rows\ntensors\n", total_steps(), config.train.batch_size);

  const Sizes sizes = measure(*this);
  for (const Weights::Tensor& tensor : sizes.tensors) {
    text += fmt::format("  {:<48}[{}]\n", tensor.name, fmt::join(tensor.shape, ", "));
  }
  text += "memory\n";
  const auto add_line = [&](std::string_view what, std::size_t bytes, std::string_view where) {
    text += fmt::format("  {:<32}{:>12}  {}\n", what, describe_bytes(bytes), where);
  };
  const std::string where = device.backend->name();
  add_line("weights", sizes.weights, where);
  add_line("gradients and optimizer state", sizes.optimizer, where);
  add_line("training activations", sizes.training, where);
  add_line("scoring activations", sizes.scoring, where);
  add_line("copy of the best weights", sizes.best_copy, "cpu");
  add_line("rows and vocabularies", splits.bytes(), "cpu");
  add_line("total", sizes.on_device() + sizes.best_copy + splits.bytes(),
           fmt::format("({} has {} free)", where, describe_bytes(device.backend->free_bytes())));
  return text;
}

}  // namespace din

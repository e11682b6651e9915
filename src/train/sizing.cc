#include "train/sizing.h"

#include <fmt/format.h>

#include <cmath>

#include "core/errors.h"
#include "core/log.h"
#include "device/sizing.h"
#include "score/scorer.h"
#include "train/stepper.h"

namespace din {
namespace {

constexpr const char* kSmallerTables =
    "A table takes less memory as \"multihash\" or \"hash\", with a lower dim, rows or max_size, or with the optimizer "
    "\"rowwise_adagrad\".";

struct Sizes {
  std::size_t weights = 0;  // these three on the device
  std::size_t training = 0;
  std::size_t scoring = 0;
  std::size_t host_tables = 0;
  std::vector<TensorSource> tensors;  // for their shapes alone

  std::size_t on_device() const { return weights + training + scoring; }
};

Sizes measure(const Job& job, const std::vector<bool>& on_host, const Dataset* resident_rows = nullptr) {
  SizingBackend backend(*job.device.backend);
  SizingBackend host(*job.device.host);
  std::size_t counted = 0;
  const auto since_last = [&] { return backend.total_bytes() - std::exchange(counted, backend.total_bytes()); };
  Sizes sizes;
  TrainingState state(
      job.network, {backend, job.device.backends().are_one() ? backend : host, *job.device.team, job.device.link.get()},
      on_host, job.config.optimizer);
  const Weights& weights = state.weights;
  sizes.tensors = weights.model_tensors();
  sizes.weights = since_last();
  sizes.host_tables = host.total_bytes();
  Stepper stepper(job.config, job.draws, job.tables.maps, state, *job.device.pool, resident_rows);
  stepper.reserve(job.largest_part(job.epoch_order(1)));
  sizes.training = since_last();
  for (const Split split : {kValid, kTest}) {
    if (const Dataset* rows = job.splits.rows(split)) Scorer(weights, *job.device.pool).reserve(*rows);
    sizes.scoring = std::max(sizes.scoring, since_last());
  }
  return sizes;
}

/// The copy may take a quarter of what training leaves free of the host's memory. Ranks that train on CPUs may all be
/// on this host.
CopyForSaving plan_copy(const Job& job, const Sizes& sizes) {
  SizingBackend host(*job.device.host);
  Team alone;
  const TrainingState copy(job.network, {host, host, alone, nullptr}, std::vector<bool>(job.config.tables.size()),
                           job.config.optimizer);
  const std::size_t training =
      job.device.backends().are_one() ? sizes.on_device() * job.device.team->size() : sizes.host_tables;
  return {host.total_bytes(), training + 4 * host.total_bytes() <= job.device.host->free_bytes()};
}

/// Only a step that is one recording can bring rows from the host.
bool allows_host_tables(const Config& config, const Device& device) {
  return device.backends().are_one() || (!device.link && config.train.accumulate == 1);
}

void require_room(const Config& config, std::string_view what, std::size_t needed, const Backend& backend) {
  const std::size_t free = backend.free_bytes();
  if (needed <= free) return;
  const bool gpu = backend.name() != "cpu";
  throw InputError(
      fmt::format("{}: {} needs {} ({} bytes), and the {} has {} free.\n  {}{}\n  Activations shrink with "
                  "train.batch_size, and with train.accumulate.",
                  config.file, what, describe_bytes(needed), needed, gpu ? "GPU" : "host", describe_bytes(free),
                  gpu ? "A table need not fit one GPU if its placement is \"host\" or \"auto\" on one, or \"sharded\" "
                        "on several.\n  "
                      : "",
                  kSmallerTables));
}

std::string describe_labels(const Dataset& rows, const Task& task, Index index) {
  double sum = 0;
  double count = 0;
  rows.for_rows([&](Index row) {
    if (std::isnan(rows.label(row, index))) return;
    sum += rows.label(row, index);
    ++count;
  });
  if (count == 0) return "no " + task.name;
  if (task.predicts_number()) return fmt::format("mean {} {:.4g}", task.name, sum / count);
  return fmt::format("{:.1f}% {}", 100 * sum / count, task.name.empty() ? "clicked" : task.name);
}

std::string describe_rows(const char* name, const Dataset& rows, const Schema& schema) {
  const auto count = static_cast<double>(rows.rows());
  std::string text = fmt::format("  {:<6}{:>10} rows", name, rows.rows());
  for (Index task = 0; task < rows.task_count; ++task) text += ", " + describe_labels(rows, schema.tasks[task], task);
  for (std::size_t list = 0; list < rows.lists.size(); ++list) {
    text += fmt::format(", {:.1f} events a row in {}", static_cast<double>(rows.lists[list].offsets.back()) / count,
                        quote(schema.histories[list].name));
  }
  return text + "\n";
}

}  // namespace

void require_room_for_fixed_tables(const Config& config, const Device& device) {
  for (const TableSpec& table : config.tables) {
    if (table.placement == Placement::kHost && !allows_host_tables(config, device)) {
      throw InputError(fmt::format("{}: table {} is placed on the host, which {} rules out.\n  {}", config.file,
                                   quote(table.name), device.link ? "training on several GPUs" : "train.accumulate",
                                   device.link ? "Make its placement \"sharded\"." : "Leave one of the two out."));
    }
    const bool sharded = table.placement == Placement::kSharded;
    const Index rows =
        ceil_div(table.type == TableType::kVocab ? table.size : table.rows, sharded ? device.team->size() : 1);
    const std::size_t bytes = float_bytes(rows * row_format(table.width(), table.training, true).stride());
    const bool fits_device = table.placement == Placement::kAuto && bytes <= device.backend->free_bytes();
    const std::string what = fmt::format("table {}, with {} rows and their optimizer state,", quote(table.name), rows);
    require_room(config, what, bytes,
                 table.placement == Placement::kDevice || sharded || fits_device || !allows_host_tables(config, device)
                     ? *device.backend
                     : *device.host);
    require_room(config, fmt::format("the vocabulary of table {}", quote(table.name)),
                 table.size * Vocabulary::kUsualBytesAnId, *device.host);
    TableLayout().add(table, std::max(table.rows, table.size));
  }
}

std::pair<std::vector<bool>, CopyForSaving> plan_memory(const Job& job) {
  const auto device_bytes = [&](const std::vector<bool>& on_host) { return measure(job, on_host).on_device(); };
  std::vector<bool> on_host(job.config.tables.size());
  if (allows_host_tables(job.config, job.device))
    on_host = choose_placement(job.network.tables(), job.device.backends(), device_bytes);
  const Sizes sizes = measure(job, on_host);
  require_room(job.config, "training", sizes.on_device(), *job.device.backend);
  require_room(job.config, "keeping tables on the host", sizes.host_tables, *job.device.host);
  return {on_host, plan_copy(job, sizes)};
}

std::optional<Dataset> rows_that_fit(const Job& job) {
  if (job.device.backends().are_one()) return std::nullopt;
  Dataset rows = job.splits.train();
  const auto fit = [&] {
    return measure(job, job.on_host, &rows).on_device() <= job.device.backend->free_bytes() / 20 * 19;
  };
  if (fit()) return rows;
  rows.row_features = {};
  if (fit()) return rows;
  return std::nullopt;
}

std::string describe_job(const Job& job) {
  const Splits& splits = job.splits;
  const Schema& schema = job.config.schema;
  std::string text = "data\n";
  for (const Split split : kSplits) {
    if (const Dataset* rows = splits.rows(split)) text += describe_rows(kSplitNames[split], *rows, schema);
  }
  text += fmt::format("  {} steps of {} rows\ntables\n", job.total_steps(), job.config.train.batch_size);
  for (const Report::Table& table : job.tables.reports) text += fmt::format("  {}\n", describe(table));

  const Sizes sizes = measure(job, job.on_host, job.resident_rows());
  text += "tensors\n";
  for (const TensorSource& tensor : sizes.tensors)
    text += fmt::format("  {:<48}[{}]\n", tensor.name, fmt::join(tensor.shape, ", "));
  text += "memory\n";
  std::size_t total = 0;
  const auto add_line = [&](std::string_view what, std::size_t bytes, std::string_view where) {
    text += fmt::format("  {:<32}{:>12}  {}\n", what, describe_bytes(bytes), where);
    total += bytes;
  };
  const std::string where = job.device.backend->name();
  add_line("weights and optimizer state", sizes.weights, where);
  add_line("training activations", sizes.training, where);
  add_line("scoring activations", sizes.scoring, where);
  if (sizes.host_tables > 0) add_line("tables on the host", sizes.host_tables, "cpu");
  if (job.saves_midway() && job.copy_for_saving.fits) add_line("a copy for saving", job.copy_for_saving.bytes, "cpu");
  add_line("rows and vocabularies", splits.bytes() + job.tables.bytes() + float_bytes(splits.train().rows()), "cpu");
  add_line("total", total, fmt::format("({} has {} free)", where, describe_bytes(job.device.backend->free_bytes())));
  return text;
}

}  // namespace din

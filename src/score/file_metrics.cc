#include "score/file_metrics.h"

#include <algorithm>
#include <cmath>
#include <cstring>

#include "core/log.h"
#include "metrics/figures.h"

namespace din {

namespace {

struct LabelledRow {
  Index task;
  MetricSample::Row row;
};

}  // namespace

FileMetrics::FileMetrics(const RowPlan& plan)
    : plan_(plan), samples_(plan.schema.tasks.size(), MetricSample(plan.group.has_value())) {}

std::string FileMetrics::labelled_rows(const Dataset& rows, std::span<const float> predictions) {
  std::string bytes;
  rows.for_rows([&](Index row) {
    for (Index task = 0; task < rows.task_count; ++task) {
      if (std::isnan(rows.label(row, task))) continue;
      const LabelledRow own{
          task,
          {predictions[row * rows.task_count + task], rows.label(row, task), rows.groups.empty() ? 0 : rows.groups[row],
           rows.requests.empty() ? 0 : rows.requests[row]}};
      bytes.append(reinterpret_cast<const char*>(&own), sizeof own);
    }
  });
  return bytes;
}

void FileMetrics::add(std::string_view bytes) {
  for (LabelledRow own{}; !bytes.empty(); bytes.remove_prefix(sizeof own)) {
    std::memcpy(&own, bytes.data(), sizeof own);
    samples_[own.task].add(own.row);
  }
}

Metrics FileMetrics::figures(const std::vector<double>& deviations) const {
  const Tasks& tasks = plan_.schema.tasks;
  std::vector<Metrics> of_tasks;
  for (std::size_t task = 0; task < tasks.size(); ++task)
    of_tasks.push_back(metrics_of_task(tasks[task], deviations[task], samples_[task].rows(plan_.request.has_value())));
  return join_tasks(tasks, std::move(of_tasks));
}

nlohmann::ordered_json FileMetrics::report(const std::vector<double>& deviations) const {
  const auto largest = std::ranges::max_element(samples_, {}, &MetricSample::seen);
  const Metrics metrics = figures(deviations);
  if (largest->seen() > 0) {
    log_info("{}{} labelled rows: {}",
             largest->kept() < largest->seen() ? fmt::format("a sample of {} from ", largest->kept()) : "",
             largest->seen(), describe(metrics));
  }
  nlohmann::ordered_json json{{"labelled_rows", largest->seen()}, {"measured_rows", largest->kept()}};
  json.update(json_of(metrics));
  return json;
}

void require_labels(const ModelInput& input, std::string_view asker) {
  if (std::ranges::any_of(input.plan().labels, [&](std::size_t column) { return input.source().header().has(column); }))
    return;
  throw InputError(
      fmt::format("{}: {} needs labels, and the column {} is missing.\n  Add it, or do without the figures.",
                  input.source().name(), asker, quote(input.plan().schema.tasks[0].label)));
}

}  // namespace din

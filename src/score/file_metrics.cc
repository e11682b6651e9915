#include "score/file_metrics.h"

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

nlohmann::ordered_json FileMetrics::report(const std::vector<double>& deviations) const {
  const Tasks& tasks = plan_.schema.tasks;
  std::vector<Metrics> of_tasks;
  const MetricSample* largest = samples_.data();
  for (std::size_t task = 0; task < tasks.size(); ++task) {
    of_tasks.push_back(metrics_of_task(tasks[task], deviations[task], samples_[task].rows(plan_.request.has_value())));
    if (samples_[task].seen() > largest->seen()) largest = &samples_[task];
  }
  const Metrics metrics = join_tasks(tasks, std::move(of_tasks));
  if (largest->seen() > 0) {
    log_info("{}{} labelled rows: {}",
             largest->kept() < largest->seen() ? fmt::format("a sample of {} from ", largest->kept()) : "",
             largest->seen(), describe(metrics));
  }
  nlohmann::ordered_json json{{"labelled_rows", largest->seen()}, {"measured_rows", largest->kept()}};
  json.update(json_of(metrics));
  return json;
}

}  // namespace din

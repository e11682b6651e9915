// What din.Model calls.
#include "api/flat_inputs.h"
#include "binding.h"
#include "config/recipe/columns.h"
#include "data/formats/expressions.h"
#include "metrics/figures.h"

namespace din::python {
namespace {

std::unique_ptr<Service> load(const std::string& path, const std::string& device, int threads, bool verifies) {
  return without_gil([&] { return std::make_unique<Service>(path, DeviceOptions{device, threads}, verifies); });
}

void reload(Service* service) {
  without_gil([&] { service->reload(); });
}

std::string device_of(Service* service) { return service->device_name(); }

Names tasks_of(Service* service) { return names_of(service->model()->config.schema.tasks); }

Names column_names(Service* service) {
  Names names;
  for (const WantedColumn& column : RowPlan(service->model()->config.schema.for_scoring(), kInputsAlone).wanted)
    names.push_back(column.name);
  return names;
}

/// Returns the other columns that it may read: those that its own are derived from, and din_prepare's seen items.
Names source_columns(Service* service) {
  const std::shared_ptr<const LoadedModel> model = service->model();
  Names names = columns_in_expressions(options_for_model({}, {}, model->config));
  for (const InputColumn& column : model->config.schema.row_features()) names.push_back(seen_key_for(column.name));
  return names;
}

std::string item_column_of(Service* service) {
  const std::shared_ptr<const LoadedModel> model = service->model();
  return model->config.log ? model->config.log->logs[kMainLog].keys[EventLines::kItem] : "item";
}

Object score(Service* service, const Object& rows, const BlendOverrides& blend) {
  const Service::OpenRows open = rows_in(rows);
  Names warnings;
  return tuple_of_scores(without_gil([&] { return service->score(open, blend, &warnings); }), warnings);
}

Object score_log(Service* service, const LogFlags& given, const BlendOverrides& blend) {
  Names warnings;
  return tuple_of_scores(without_gil([&] { return service->score_log(log_named_in(given), blend, &warnings); }),
                         warnings);
}

std::string measure(Service* service, const LogFlags& given) {
  return without_gil([&] { return json_of(std::optional(service->measure(log_named_in(given)))).dump(); });
}

Object rank(Service* service, const Object& rows, const Object& candidates, Index top, bool excludes_seen,
            const BlendOverrides& blend) {
  const std::array open{rows_in(rows), rows_in(candidates)};
  Names warnings;
  const Service::Ranking ranking = without_gil([&] {
    return service->rank(open[0], open[1], {top, excludes_seen, {}, blend}, &warnings);
  });
  std::vector<std::int64_t> counts;
  std::vector<float> scores;
  std::vector<float> task_scores;
  for (const Recommendation& best : ranking.lists) {
    counts.push_back(std::ssize(best.scores));
    scores.insert(scores.end(), best.scores.begin(), best.scores.end());
    task_scores.insert(task_scores.end(), best.task_scores.begin(), best.task_scores.end());
  }
  return tuple_of(bytes_of(counts), ranking.items, bytes_of(scores), ranking.tasks, bytes_of(task_scores), warnings);
}

/// Returns each array's name, values, NumPy type, and the parts of an id, or 0.
std::vector<Object> flatten(Service* service, const Object& rows, bool one_history) {
  const Service::OpenRows open = rows_in(rows);
  const std::shared_ptr<const LoadedModel> model = service->model();
  std::vector<Object> arrays;
  for (const auto& [name, array] :
       without_gil([&] { return flatten_rows(*model, Service::records(open, "rows", *model), one_history); })) {
    if (const FlatColumn::Form form = array.form.value_or(FlatColumn::kRows);
        form == FlatColumn::kIds || form == FlatColumn::kNames) {
      arrays.push_back(tuple_of(name, array.ids, "object", 0));
    } else if (form == FlatColumn::kDoubles) {
      arrays.push_back(tuple_of(name, bytes_of(array.doubles), "float64", 0));
    } else if (form == FlatColumn::kNumbers) {
      arrays.push_back(tuple_of(name, bytes_of(array.numbers), "float32", 0));
    } else {
      arrays.push_back(tuple_of(name, bytes_of(array.integers), "int64", array.parts));
    }
  }
  return arrays;
}

}  // namespace

void define_model_functions(PyObject* module) {
  define<load>(module, "load");
  define<reload>(module, "reload");
  define<device_of>(module, "device");
  define<tasks_of>(module, "tasks");
  define<column_names>(module, "columns");
  define<source_columns>(module, "source_columns");
  define<item_column_of>(module, "item_column");
  define<score>(module, "score");
  define<score_log>(module, "score_log");
  define<measure>(module, "measure");
  define<rank>(module, "rank");
  define<flatten>(module, "flatten");
}

}  // namespace din::python

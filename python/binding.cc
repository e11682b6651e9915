// The module din._engine. Tables arrive as Arrow streams, and arrays leave as bytes, so it links neither Arrow nor
// NumPy.
#include <pybind11/functional.h>
#include <pybind11/pybind11.h>
#include <pybind11/stl.h>

#include "api/flat_inputs.h"
#include "api/forest_rows.h"
#include "api/log_service.h"
#include "api/service.h"
#include "config/recipe/columns.h"
#include "core/interruption.h"
#include "core/log.h"
#include "data/formats/expressions.h"
#include "data/formats/readers.h"
#include "train/run.h"
#include "train/tuning.h"
#include "update/update.h"

namespace din {
namespace {

namespace py = pybind11;

/// Returns `work()`, done without the GIL. What a signal's handler raises stops it, and is raised here.
template <class Work>
auto without_gil(const Work& work) {
  try {
    const py::gil_scoped_release released;
    const Interruption interruption([] {
      const py::gil_scoped_acquire held;
      return PyErr_CheckSignals() != 0;
    });
    return work();
  } catch (const Exit&) {
    throw py::error_already_set();
  }
}

ArrowArrayStream& stream_in(const py::handle& capsule) {
  void* stream = PyCapsule_GetPointer(capsule.ptr(), "arrow_array_stream");
  if (stream == nullptr) throw py::error_already_set();
  return *static_cast<ArrowArrayStream*>(stream);
}

/// The capsule must outlive it.
Service::OpenRows rows_in(const py::capsule& capsule) {
  return [stream = &stream_in(capsule)](FileSyntax syntax) {
    return open_arrow(std::exchange(*stream, {}), std::move(syntax));
  };
}

template <class T>
py::bytearray bytes_of(const std::vector<T>& values) {
  return {reinterpret_cast<const char*>(values.data()), values.size() * sizeof(T)};
}

bool open_with_pyarrow(int descriptor, const char* wanted, ArrowArrayStream* stream, char* error,
                       std::size_t error_size) {
  const py::gil_scoped_acquire held;
  try {
    const std::function<bool(int)> is_wanted = [wanted](int column) {
      return wanted == nullptr || wanted[column] != 0;
    };
    const py::object capsule = py::module_::import("din._tables").attr("parquet_stream")(descriptor, is_wanted);
    *stream = std::exchange(stream_in(capsule), {});
    return true;
  } catch (const py::error_already_set& failure) {
    std::snprintf(error, error_size, "%s", std::string(py::str(failure.value())).c_str());
    return false;
  }
}

py::tuple score(const Service& service, const py::capsule& rows, const BlendOverrides& blend) {
  const Service::OpenRows open = rows_in(rows);
  std::vector<std::string> warnings;
  const Service::Scores scores = without_gil([&] { return service.score(open, blend, &warnings); });
  return py::make_tuple(bytes_of(scores.blended), scores.tasks, bytes_of(scores.of_tasks), warnings);
}

/// The keys are the flags of din_score.
LogScoring log_named_in(std::map<std::string, std::string> given) {
  return {given["events"],       {given["items"]}, {given["users"]}, {given["earlier"]},
          given["item_vectors"], given["since"],   given["as_of"],   {given["pairs"]}};
}

std::unique_ptr<LogService> open_log(const Service& service, std::map<std::string, std::string> given) {
  return without_gil([&] {
    const std::shared_ptr<ModelVersion> version = service.current();
    return std::make_unique<LogService>(version, log_spec_for(log_named_in(given), {}, {}, version->model->config),
                                        ItemRuleFlags{given["block"], given["catalogue_where"]});
  });
}

/// Returns the users, their counts of items, the items, the scores, the tasks, the tasks' scores and the warnings.
py::tuple recommend(LogService& log, const Requests& requests, const RecommendOptions& options) {
  std::vector<std::string> warnings;
  if (std::string doubt = log.recommender().check(options); !doubt.empty()) warnings.push_back(std::move(doubt));
  std::vector<std::string_view> users;
  std::vector<std::int64_t> counts;
  std::vector<std::string_view> items;
  std::vector<float> scores;
  std::vector<float> task_scores;
  for (const Recommendation& own : without_gil([&] { return log.recommend(requests, options); })) {
    users.push_back(requests.unknown_ids.id_of(log.index().store().users(), requests.all[users.size()].user()));
    counts.push_back(std::ssize(own.items));
    for (const std::uint32_t item : own.items) items.push_back(log.item_id(requests, item));
    scores.insert(scores.end(), own.scores.begin(), own.scores.end());
    task_scores.insert(task_scores.end(), own.task_scores.begin(), own.task_scores.end());
  }
  return py::make_tuple(users, bytes_of(counts), items, bytes_of(scores),
                        names_of(log.recommender().model().config.schema.tasks), bytes_of(task_scores), warnings);
}

/// `users` and `candidates` are streams, or None.
py::tuple top(LogService& log, const py::object& users, const py::object& candidates, Index count, bool excludes_seen,
              const BlendOverrides& blend) {
  const auto opener = [&](const py::object& stream, const char* name) -> OpenRecords {
    if (stream.is_none()) return nullptr;
    return Service::records(rows_in(stream.cast<py::capsule>()), name, log.model());
  };
  const std::array open{opener(users, "users"), opener(candidates, "candidates")};
  return recommend(log, without_gil([&] { return requests_for_users(log.index(), open[0], open[1]); }),
                   {count, excludes_seen, blend});
}

py::tuple rank_for_user(LogService& log, const py::object& user, const py::iterable& items, Index count,
                        bool excludes_seen, const BlendOverrides& blend) {
  Requests requests;
  log.add_request(py::str(user).cast<std::string_view>(), log.index().end(), requests);
  requests.all[0].items.emplace();
  for (const py::handle item : items) log.add_candidate(py::str(item).cast<std::string_view>(), requests);
  return recommend(log, requests, {count, excludes_seen, blend});
}

py::tuple item_vectors(LogService& log) {
  std::vector<std::string_view> items;
  for (const std::uint32_t item : log.recommender().catalogue()) items.push_back(log.index().store().items().id(item));
  return py::make_tuple(items, bytes_of(without_gil([&] { return log.item_vectors(); })));
}

py::tuple score_log(const Service& service, const std::map<std::string, std::string>& given,
                    const BlendOverrides& blend) {
  const LogScoring log = log_named_in(given);
  std::vector<std::string> warnings;
  const Service::Scores scores = without_gil([&] { return service.score_log(log, blend, &warnings); });
  return py::make_tuple(bytes_of(scores.blended), scores.tasks, bytes_of(scores.of_tasks), warnings);
}

/// `flags` holds din_init's optional flags, with a text standing for a list of one.
std::string init(const std::string& events, const std::string& output, const std::map<std::string, py::object>& flags) {
  InitOptions options{
      .files = {events}, .output = output, .is_given = [&](const std::string& flag) { return flags.contains(flag); }};
  Names known;
  const auto take = [&]<class Value>(const std::string& flag, Value& value) {
    if (std::find(known.begin(), known.end(), flag) != known.end()) return;
    known.push_back(flag);
    if (!flags.contains(flag)) return;
    const bool is_list_of_one = std::is_same_v<Value, Names> && py::isinstance<py::str>(flags.at(flag));
    try {
      value = (is_list_of_one ? py::object(py::make_tuple(flags.at(flag))) : flags.at(flag)).template cast<Value>();
    } catch (const py::cast_error&) {
      throw InputError(fmt::format("{} cannot be {}.", flag, std::string(py::repr(flags.at(flag)))));
    }
  };
  for_init_settings(options, [&](const Setting& setting, auto& value) { take(setting.flag, value); });
  for (const InitFile& file : kInitFiles) {
    for_table_flags([&](const std::string& name, const char*, const char*, auto member) {
      take(file.prefix + name, options.recipe.tables[file.table].*member);
    });
  }
  for (const auto& [flag, value] : flags) {
    if (std::find(known.begin(), known.end(), flag) == known.end())
      throw InputError(fmt::format("din_init has no flag {}.{}", flag, suggest(flag, known)));
  }
  return without_gil([&] { return run_init(options); });
}

py::tuple rank(const Service& service, const py::capsule& rows, const py::capsule& candidates, Index top,
               bool excludes_seen, const BlendOverrides& blend) {
  const std::array open{rows_in(rows), rows_in(candidates)};
  std::vector<std::string> warnings;
  const Service::Ranking ranking = without_gil([&] {
    return service.rank(open[0], open[1], {top, excludes_seen, {}, blend}, &warnings);
  });
  std::vector<std::int64_t> counts;
  std::vector<float> scores;
  std::vector<float> task_scores;
  for (const Recommendation& best : ranking.lists) {
    counts.push_back(std::ssize(best.scores));
    scores.insert(scores.end(), best.scores.begin(), best.scores.end());
    task_scores.insert(task_scores.end(), best.task_scores.begin(), best.task_scores.end());
  }
  return py::make_tuple(bytes_of(counts), ranking.items, bytes_of(scores), ranking.tasks, bytes_of(task_scores),
                        warnings);
}

py::dict flatten(const Service& service, const py::capsule& rows, bool one_history) {
  const Service::OpenRows open = rows_in(rows);
  const std::shared_ptr<const LoadedModel> model = service.model();
  py::dict arrays;
  for (const auto& [name, array] :
       without_gil([&] { return flatten_rows(*model, Service::records(open, "rows", *model), one_history); })) {
    const auto add = [&, key = py::str(name)](const auto& values, const char* type, Index parts = 0) {
      arrays[key] = py::make_tuple(values, type, parts);
    };
    if (const FlatColumn::Form form = array.form.value_or(FlatColumn::kRows);
        form == FlatColumn::kIds || form == FlatColumn::kNames) {
      add(array.ids, "object");
    } else if (array.form == FlatColumn::kDoubles) {
      add(bytes_of(array.doubles), "float64");
    } else if (array.form == FlatColumn::kNumbers) {
      add(bytes_of(array.numbers), "float32");
    } else {
      add(bytes_of(array.integers), "int64", array.parts);
    }
  }
  return arrays;
}

std::vector<std::string> column_names(const Service& service) {
  std::vector<std::string> names;
  for (const WantedColumn& column : RowPlan(service.model()->config.schema.for_scoring(), kInputsAlone).wanted)
    names.push_back(column.name);
  return names;
}

/// Returns the other columns that it may read: those that its own are derived from, and din_prepare's seen items.
std::vector<std::string> source_columns(const Service& service) {
  const std::shared_ptr<const LoadedModel> model = service.model();
  std::vector<std::string> names = columns_in_expressions(options_for_model({}, {}, model->config));
  for (const InputColumn& column : model->config.schema.row_features()) names.push_back(seen_key_for(column.name));
  return names;
}

/// Tells `on_folder` where the run goes. Returns early, after a checkpoint, once `stops` says so.
void train(const std::string& file, const std::string& text, const std::string& data_dir,
           const std::vector<std::string>& sets, const std::string& output, const std::string& resume, bool force,
           const std::string& device, int threads, const std::function<void(const std::string&)>& on_folder,
           const std::function<bool()>& stops) {
  const py::gil_scoped_release released;
  const Interruption interruption([&] { return stops(); });
  const Config config = load_config({file, data_dir, sets, text});
  Device opened = open_device({device, threads});
  RunOptions options{{output, force, resume}};
  options.on_folder = [&](const Path& folder) { on_folder(folder); };
  try {
    run_training(config, options, opened);
  } catch (const Exit&) {
    if (!stops()) throw;
  }
}

std::string update(const std::string& file, const std::string& text, const std::string& data_dir,
                   const std::vector<std::string>& sets, const std::string& output, const std::string& as_of,
                   bool from_scratch, bool force, Index kept_models, const std::string& device, int threads) {
  return without_gil([&] {
    Device opened = open_device({device, threads});
    return text_of_line(
        run_update({{file, data_dir, sets, text}, output, as_of, from_scratch, force, kept_models}, opened));
  });
}

}  // namespace

PYBIND11_MODULE(_engine, module) {
  py::register_exception<InputError>(module, "InputError", PyExc_ValueError);
  py::register_exception<RunError>(module, "RunError", PyExc_RuntimeError);
  read_parquet_with(open_with_pyarrow);
  module.attr("version") = DIN_VERSION;
  module.def("init", init);
  module.def("join_inputs", join_inputs);
  module.def("train", train);
  module.def("update", update);
  module.def("roll_back", [](const std::string& output) { return text_of_line(roll_back({.output = output})); });
  module.def("write_file", [](const std::string& path, const std::string& text) {
    require_replaceable(path);
    write_file(path, text);
  });
  module.def("hashed_rows", [](std::string_view id, Index table_rows, Index parts, bool as_written) {
    return hashed_rows(id, table_rows, parts, as_written ? IdRule::kAsWritten : IdRule::kByValue);
  });
  module.def("forest_text",
             [](const std::string& text, const std::string& name) { return forest_text(parse_forest(text, name)); });
  py::class_<ForestRows>(module, "ForestRows")
      .def(py::init(
          [](const std::string& file, const std::vector<std::string>& columns, const py::capsule& rows, int threads) {
            const Service::OpenRows open = rows_in(rows);
            return without_gil([&] { return std::make_unique<ForestRows>(file, columns, open, threads); });
          }))
      .def("margins", [](ForestRows& rows) { return bytes_of(without_gil([&] { return rows.margins(); })); });
  py::class_<LogService>(module, "LogService")
      .def("keys", [](const LogService& log) { return log.index().spec().logs[kMainLog].keys; })
      .def("top", top)
      .def("rank", rank_for_user)
      .def("item_vectors", item_vectors);

  py::class_<Service>(module, "Service")
      .def(py::init([](const std::string& path, const std::string& device, int threads, bool verifies) {
        return without_gil([&] { return std::make_unique<Service>(path, DeviceOptions{device, threads}, verifies); });
      }))
      .def("reload", &Service::reload, py::call_guard<py::gil_scoped_release>())
      .def("device", &Service::device_name)
      .def("columns", column_names)
      .def("source_columns", source_columns)
      .def("tasks", [](const Service& service) { return names_of(service.model()->config.schema.tasks); })
      .def("score", score)
      .def("score_log", score_log)
      .def("open_log", open_log)
      .def("item_column",
           [](const Service& service) {
             const std::shared_ptr<const LoadedModel> model = service.model();
             return model->config.log ? model->config.log->logs[kMainLog].keys[EventLines::kItem] : "item";
           })
      .def("rank", rank)
      .def("flatten", flatten);
}

}  // namespace din

// The module din._engine. Tables arrive as Arrow streams, and arrays leave as bytes, so it links neither Arrow nor
// NumPy.
#include <pybind11/functional.h>
#include <pybind11/pybind11.h>
#include <pybind11/stl.h>

#include "api/flat_inputs.h"
#include "api/forest_rows.h"
#include "api/service.h"
#include "config/recipe/columns.h"
#include "core/interruption.h"
#include "core/log.h"
#include "data/formats/expressions.h"
#include "data/formats/readers.h"
#include "server/local_feed.h"
#include "server/request_rules.h"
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

std::unique_ptr<LocalFeed> open_log(const Service& service, std::map<std::string, std::string> given) {
  return without_gil([&] {
    const std::shared_ptr<ModelVersion> version = service.current();
    return std::make_unique<LocalFeed>(version, log_spec_for(log_named_in(given), {}, {}, version->model->config),
                                       ItemRuleFlags{given["block"], given["catalogue_where"]});
  });
}

/// A thread that waited for this with the GIL could keep another from ending its own reading.
auto reading_of(LocalFeed& feed) {
  return without_gil([&] { return feed.reading(); });
}

/// Returns the users, their counts of items, the items, the scores, the tasks, the tasks' scores, the warnings, and the
/// items that explain each. For similar items, those that were asked about stand for the users.
py::tuple recommend(LogService& log, const Requests& requests, const RecommendOptions& options) {
  std::vector<std::string> warnings;
  if (std::string doubt = log.recommender().check(options); !doubt.empty()) warnings.push_back(std::move(doubt));
  const auto ids_of = [&](const std::vector<std::uint32_t>& items, std::vector<std::string_view>& ids) {
    for (const std::uint32_t item : items) ids.push_back(log.item_id(requests, item));
  };
  std::vector<std::string_view> users;
  std::vector<std::int64_t> counts;
  std::vector<std::string_view> items;
  std::vector<float> scores;
  std::vector<float> task_scores;
  std::vector<std::vector<std::string_view>> because;
  for (const Recommendation& own : without_gil([&] { return log.recommend(requests, options); })) {
    const Request& request = requests.all[users.size()];
    users.push_back(options.finds_similar ? log.item_id(requests, request.target())
                                          : requests.unknown_ids.id_of(log.index().store().users(), request.user()));
    counts.push_back(std::ssize(own.items));
    ids_of(own.items, items);
    scores.insert(scores.end(), own.scores.begin(), own.scores.end());
    task_scores.insert(task_scores.end(), own.task_scores.begin(), own.task_scores.end());
    for (const std::vector<std::uint32_t>& past : own.because) ids_of(past, because.emplace_back());
  }
  return py::make_tuple(users, bytes_of(counts), items, bytes_of(scores), names_of(log.model().config.schema.tasks),
                        bytes_of(task_scores), warnings, because);
}

/// `rules` is JSON with a request's `where`, `cap` and `offset`.
RecommendOptions with_rules(RecommendOptions options, const std::string& rules) try {
  read_request_rules(JsonBody(rules).root(), std::numeric_limits<Index>::max(), options);
  return options;
} catch (const Refusal& refusal) {
  throw InputError(refusal.what());
}

/// `tables` has streams under those of the keys users, candidates, exclude and history that are given.
py::tuple top(LocalFeed& feed, const std::map<std::string, py::capsule>& tables, Index count, bool excludes_seen,
              const BlendOverrides& blend, const std::string& rules, bool explains) {
  LogService& log = feed.log();
  std::map<std::string, OpenRecords> open;
  for (const auto& [name, stream] : tables) open[name] = Service::records(rows_in(stream), name, log.model());
  const auto reading = reading_of(feed);
  const Requests requests = without_gil([&] {
    const bool names_users = open["users"] || open["candidates"] || !open["history"];
    Requests own = names_users ? requests_for_users(log.index(), open["users"], open["candidates"]) : Requests();
    if (open["history"]) add_histories(log.index(), open["history"], !names_users, own);
    if (open["exclude"]) add_exclusions(log.index(), open["exclude"], own);
    return own;
  });
  return recommend(log, requests,
                   with_rules({.top = count,
                               .excludes_seen = excludes_seen,
                               .blend = blend,
                               .reasons = explains ? RecommendOptions::kUsualReasons : 0},
                              rules));
}

py::tuple similar(LocalFeed& feed, const Names& items, const Names& excluded, Index count, const std::string& rules) {
  const auto reading = reading_of(feed);
  Requests requests;
  for (const std::string& item : items) {
    Request request = request_for_similar(feed.log().index(), item);
    for (const std::string& other : excluded) request.excluded.push_back(feed.log().code_of_item(other, requests));
    requests.all.push_back(std::move(request));
  }
  return recommend(feed.log(), requests, with_rules({.top = count, .finds_similar = true}, rules));
}

py::tuple rank_for_user(LocalFeed& feed, const py::object& user, const py::iterable& items, Index count,
                        bool excludes_seen, const BlendOverrides& blend) {
  Names ids;  // Python's own code runs before the lock is held.
  for (const py::handle item : items) ids.push_back(py::str(item));
  const std::string user_id = py::str(user);
  const auto reading = reading_of(feed);
  Requests requests = feed.log().request_of(user_id);
  requests.all[0].items.emplace();
  for (const std::string& id : ids) requests.all[0].items->push_back(feed.log().code_of_item(id, requests));
  return recommend(feed.log(), requests, {count, excludes_seen, blend});
}

py::tuple item_vectors(LocalFeed& feed) {
  const auto reading = reading_of(feed);
  LogService& log = feed.log();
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
  py::class_<LocalFeed>(module, "LogService")
      .def("keys", [](LocalFeed& feed) { return feed.log().index().spec().logs[kMainLog].keys; })
      .def("top", top)
      .def("similar", similar)
      .def("call",
           [](LocalFeed& feed, const std::string& method, const std::string& path, const std::string& body) {
             return without_gil([&] { return feed.call({method, path, body}); });
           })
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

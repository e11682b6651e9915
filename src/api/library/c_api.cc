#include <din/c_api.h>

#include <cmath>
#include <cstring>

#include "api/flat_inputs.h"
#include "api/service.h"
#include "api/table_source.h"
#include "core/log.h"
#include "server/local_feed.h"

struct din_error : din::Failure {};
struct din_model : din::Service {
  using Service::Service;
};

struct din_log : din::LocalFeed {
  using LocalFeed::LocalFeed;

  /// Returns an item's id with its final zero. It lasts as long as the log.
  const char* text_of_item(std::uint32_t item) {
    const std::scoped_lock lock(mutex);
    return item_ids.try_emplace(item, log().index().store().items().id(item)).first->second.c_str();
  }

  std::mutex mutex;
  std::map<std::uint32_t, std::string> item_ids;
};

namespace {

din_error no_memory{{1, "out of memory."}};

template <class Work>
din_error* guarded(const Work& work) noexcept try {
  try {
    work();
    return nullptr;
  } catch (...) {
    return new din_error{din::current_failure()};
  }
} catch (...) {
  return &no_memory;
}

void require_given(const void* pointer, const char* name) {
  if (pointer == nullptr) throw din::InputError(fmt::format("{} is NULL.", name));
}

void require_flags(int flags, int known, const char* name) {
  if ((flags & ~known) != 0) throw din::InputError(fmt::format("flags is {}, and must be 0 or {}.", flags, name));
}

din::Service::OpenRows opener(const din_table* table, const char* name) {
  require_given(table, name);
  return [table](din::FileSyntax syntax) { return din::open_table(table, std::move(syntax)); };
}

din::BlendOverrides overrides_in(const din_blend* blend) {
  din::BlendOverrides overrides;
  for (int64_t at = 0; blend != nullptr && at < blend->count; ++at) {
    require_given(blend->names, "blend->names");
    require_given(blend->weights, "blend->weights");
    require_given(blend->names[at], "a name of the blend");
    overrides[blend->names[at]] = blend->weights[at];
  }
  return overrides;
}

void write_hashed_rows(const char* id, int64_t table_rows, int64_t parts, din::IdRule rule, int64_t* rows) {
  require_given(rows, "rows");
  for (const std::uint32_t row : din::hashed_rows(id != nullptr ? id : "", table_rows, parts, rule)) *rows++ = row;
}

}  // namespace

int din_error_status(const din_error* error) { return error != nullptr ? error->status : 0; }
const char* din_error_message(const din_error* error) { return error != nullptr ? error->message.c_str() : ""; }

void din_error_free(din_error* error) {
  if (error != &no_memory) delete error;
}

const char* din_version() { return DIN_VERSION; }

din_error* din_load(const char* path, const char* device, int threads, int flags, din_model** model) {
  return guarded([&] {
    require_given(model, "model");
    *model = nullptr;
    require_given(path, "path");
    require_flags(flags, DIN_NO_VERIFY, "DIN_NO_VERIFY");
    *model = new din_model(path, {device != nullptr ? device : "auto", threads}, flags != DIN_NO_VERIFY);
  });
}

din_error* din_reload(din_model* model) {
  return guarded([&] {
    require_given(model, "model");
    model->reload();
  });
}

void din_free(din_model* model) { delete model; }

const char* din_device(const din_model* model) {
  return model == nullptr ? "" : model->device_name() == "cpu" ? "cpu" : "cuda";
}

int64_t din_task_count(const din_model* model) {
  if (model == nullptr) return 0;
  const std::shared_ptr<const din::LoadedModel> loaded = model->model();
  const din::Tasks& tasks = loaded->config.schema.tasks;
  return din::are_named(tasks) ? std::ssize(tasks) : 0;
}

din_error* din_task_name(const din_model* model, int64_t task, char* name) {
  return guarded([&] {
    require_given(model, "model");
    require_given(name, "name");
    const std::vector<std::string> names = din::names_of(model->model()->config.schema.tasks);
    if (task < 0 || task >= std::ssize(names))
      throw din::InputError(fmt::format("task is {}, and the model has {} named tasks.", task, names.size()));
    name[names[task].copy(name, DIN_TASK_NAME_SIZE - 1)] = '\0';
  });
}

din_error* din_score_tasks(const din_model* model, const din_table* rows, const char* const* names, int64_t count,
                           float* scores) {
  return guarded([&] {
    require_given(model, "model");
    if (count > 0) require_given(names, "names");
    const din::Scores all = model->score(opener(rows, "rows"));
    for (int64_t column = 0; column < count; ++column) {
      require_given(names[column], "a task's name");
      const std::size_t task = std::find(all.tasks.begin(), all.tasks.end(), names[column]) - all.tasks.begin();
      if (task == all.tasks.size())
        throw din::InputError(fmt::format("the model has no task {}.{}", din::quote(names[column]),
                                          din::suggest(names[column], all.tasks)));
      if (!all.blended.empty()) require_given(scores, "scores");
      for (int64_t row = 0; row < std::ssize(all.blended); ++row)
        scores[row * count + column] = all.of_tasks[row * all.tasks.size() + task];
    }
  });
}

din_error* din_score(const din_model* model, const din_table* rows, float* scores) {
  return din_score_blend(model, rows, nullptr, scores);
}

din_error* din_score_blend(const din_model* model, const din_table* rows, const din_blend* blend, float* scores) {
  return guarded([&] {
    require_given(model, "model");
    const std::vector<float> results = model->score(opener(rows, "rows"), overrides_in(blend)).blended;
    if (!results.empty()) require_given(scores, "scores");
    std::copy(results.begin(), results.end(), scores);
  });
}

din_error* din_rank(const din_model* model, const din_table* rows, const din_table* candidates, int64_t top, int flags,
                    int64_t* places, float* scores) {
  return din_rank_blend(model, rows, candidates, top, flags, nullptr, places, scores);
}

din_error* din_rank_blend(const din_model* model, const din_table* rows, const din_table* candidates, int64_t top,
                          int flags, const din_blend* blend, int64_t* places, float* scores) {
  return guarded([&] {
    require_given(model, "model");
    require_flags(flags, DIN_EXCLUDE_SEEN, "DIN_EXCLUDE_SEEN");
    const din::Service::Ranking ranking = model->rank(opener(rows, "rows"), opener(candidates, "candidates"),
                                                      {top, flags == DIN_EXCLUDE_SEEN, {}, overrides_in(blend)});
    for (const din::Recommendation& best : ranking.lists) {
      require_given(places, "places");
      require_given(scores, "scores");
      for (int64_t rank = 0; rank < top; ++rank) {
        *places++ = rank < std::ssize(best.places) ? int64_t{best.places[rank]} : -1;
        *scores++ = rank < std::ssize(best.places) ? best.scores[rank] : NAN;
      }
    }
  });
}

din_error* din_open_log(const din_model* model, const din_log_files* files, din_log** log) {
  return guarded([&] {
    require_given(log, "log");
    *log = nullptr;
    require_given(model, "model");
    require_given(files, "files");
    require_given(files->events, "files->events");
    const auto text = [](const char* given) { return std::string(given != nullptr ? given : ""); };
    const din::LogScoring named{.events = files->events,
                                .items = {text(files->items)},
                                .users = {text(files->users)},
                                .earlier = {text(files->earlier)},
                                .item_vectors = text(files->item_vectors),
                                .as_of = text(files->as_of)};
    const std::shared_ptr<din::ModelVersion> version = model->current();
    auto opened = std::make_unique<din_log>(version, din::log_spec_for(named, {}, {}, version->model->config),
                                            din::ItemRuleFlags{text(files->block), text(files->catalogue_where)});
    *log = opened.release();
  });
}

void din_free_log(din_log* log) { delete log; }

din_error* din_top(din_log* log, const char* user, const char* const* candidates, int64_t count, int64_t top, int flags,
                   const char** items, float* scores) {
  return guarded([&] {
    require_given(log, "log");
    require_given(user, "user");
    require_given(items, "items");
    require_given(scores, "scores");
    require_flags(flags, DIN_EXCLUDE_SEEN, "DIN_EXCLUDE_SEEN");
    const din::RecommendOptions options{top, flags == DIN_EXCLUDE_SEEN};
    const std::shared_lock reading = log->reading();
    din::LogService& service = log->log();
    service.recommender().check(options);
    din::Requests requests = service.request_of(user);
    if (candidates != nullptr) requests.all[0].items.emplace();
    for (int64_t at = 0; candidates != nullptr && at < count; ++at) {
      require_given(candidates[at], "a candidate");
      requests.all[0].items->push_back(service.code_of_item(candidates[at], requests));
    }
    const din::Recommendation best = service.recommend(requests, options)[0];
    std::fill_n(items, top, nullptr);
    std::fill(std::copy(best.scores.begin(), best.scores.end(), scores), scores + top, NAN);
    for (std::size_t rank = 0; rank < best.items.size(); ++rank)
      items[rank] = candidates != nullptr ? candidates[best.places[rank]] : log->text_of_item(best.items[rank]);
  });
}

din_error* din_call(din_log* log, const char* method, const char* path, const char* body, char** answer) {
  return guarded([&] {
    require_given(answer, "answer");
    *answer = nullptr;
    require_given(log, "log");
    require_given(method, "method");
    require_given(path, "path");
    *answer = strdup(log->call({method, path, body != nullptr ? body : ""}).c_str());
    if (*answer == nullptr) throw std::bad_alloc();
  });
}

void din_free_answer(char* answer) { std::free(answer); }

din_error* din_hash_rows(const char* id, int64_t table_rows, int64_t parts, int64_t* rows) {
  return guarded([&] { write_hashed_rows(id, table_rows, parts, din::IdRule::kByValue, rows); });
}

din_error* din_hash_rows_as_written(const char* id, int64_t table_rows, int64_t parts, int64_t* rows) {
  return guarded([&] { write_hashed_rows(id, table_rows, parts, din::IdRule::kAsWritten, rows); });
}

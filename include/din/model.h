// din's C++ interface. It is a thin layer over c_api.h, which says more, and needs C++17.
#pragma once

#include <din/c_api.h>

#include <algorithm>
#include <cstdint>
#include <map>
#include <memory>
#include <stdexcept>
#include <string>
#include <type_traits>
#include <vector>

namespace din {
inline namespace v1 {

class Error : public std::runtime_error {
 public:
  Error(int status, const char* message) : std::runtime_error(message), status_(status) {}

  /// 2 for bad input or a bad model file, and 1 for a failure while running.
  int status() const { return status_; }

 private:
  int status_;
};

/// Named columns of equal length. It holds copies.
class Rows {
 public:
  /// `T` is text or a number, a vector of those, such as a history, or a vector of such vectors.
  template <class T>
  Rows& add(std::string name, const std::vector<T>& values) {
    if (!columns_.empty() && values.size() != size_)
      throw Error(2, ("the column " + name + " has " + std::to_string(values.size()) + " rows, and the others have " +
                      std::to_string(size_) + ".")
                         .c_str());
    auto column = std::make_shared<Column>();
    column->name = std::move(name);
    column->prepare(static_cast<const T*>(nullptr), 0);
    for (const T& value : values) column->append(value, 0);
    for (const std::string& text : column->texts) column->pointers.push_back(text.c_str());
    size_ = values.size();
    columns_.push_back(column->view());
    storage_.push_back(std::move(column));
    return *this;
  }

  std::size_t size() const { return size_; }
  /// It lasts until the next add().
  din_table table() const {
    return {static_cast<std::int64_t>(size_), static_cast<std::int64_t>(columns_.size()), columns_.data()};
  }

 private:
  struct Column {
    std::string name;
    std::vector<std::string> texts;
    std::vector<const char*> pointers;
    std::vector<double> numbers;
    std::vector<std::vector<std::int64_t>> offsets;  // by depth

    template <class T>
    void prepare(const std::vector<T>*, std::size_t depth) {
      if (depth == 2) throw Error(2, ("the column " + name + " has lists nested more than two deep.").c_str());
      offsets.push_back({0});
      prepare(static_cast<const T*>(nullptr), depth + 1);
    }
    void prepare(const void*, std::size_t) {}

    template <class T>
    void append(const std::vector<T>& list, std::size_t depth) {
      offsets[depth].push_back(offsets[depth].back() + static_cast<std::int64_t>(list.size()));
      for (const T& item : list) append(item, depth + 1);
    }
    template <class T>
    void append(const T& value, std::size_t) {
      if constexpr (std::is_floating_point_v<T>) {
        numbers.push_back(value);
      } else if constexpr (std::is_integral_v<T>) {
        texts.push_back(std::to_string(value));
      } else {
        texts.emplace_back(value);
      }
    }

    din_column view() const {
      return {name.c_str(),
              numbers.empty() ? DIN_TEXT : DIN_DOUBLE,
              numbers.empty() ? static_cast<const void*>(pointers.data()) : numbers.data(),
              static_cast<std::int64_t>(pointers.size() + numbers.size()),
              offsets.empty() ? nullptr : offsets[0].data(),
              offsets.size() < 2 ? nullptr : offsets[1].data()};
    }
  };

  std::size_t size_ = 0;
  std::vector<din_column> columns_;
  std::vector<std::shared_ptr<const Column>> storage_;
};

struct LoadOptions {
  std::string device = "auto";
  int threads = 0;
  bool verify = true;
};

/// Weights for some tasks in the blended score, by name. The other tasks keep those of the model's config.
using TaskWeights = std::map<std::string, double>;

struct Candidate {
  std::size_t place;  // among the candidates, from 0
  float score;
};

/// Any number of threads may use one at once, and copies share the model. Failures throw Error.
class Model {
 public:
  explicit Model(const std::string& path, const LoadOptions& options = {}) {
    din_model* model = nullptr;
    check(din_load(path.c_str(), options.device.c_str(), options.threads, options.verify ? 0 : DIN_NO_VERIFY, &model));
    model_.reset(model, din_free);
  }

  /// Loads the same path again. Calls under way end on the old model, which stays in use if this throws.
  void reload() { check(din_reload(model_.get())); }

  std::string device() const { return din_device(model_.get()); }

  /// Returns the names of the model's tasks, of which there are none if its config has no "tasks".
  std::vector<std::string> tasks() const {
    std::vector<std::string> names;
    for (std::int64_t task = 0; task < din_task_count(model_.get()); ++task) {
      char name[DIN_TASK_NAME_SIZE];
      check(din_task_name(model_.get(), task, name));
      names.emplace_back(name);
    }
    return names;
  }

  /// Returns each row's click probability or, for a model with tasks, their blend.
  std::vector<float> score(const Rows& rows) const { return score_blend(rows, {}); }

  std::vector<float> score_blend(const Rows& rows, const TaskWeights& blend) const {
    const din_table table = rows.table();
    std::vector<float> scores(rows.size());
    check(din_score_blend(model_.get(), &table, BlendView(blend).get(), scores.data()));
    return scores;
  }

  /// Returns the scores of those tasks, as [rows, tasks].
  std::vector<float> score_tasks(const Rows& rows, const std::vector<std::string>& tasks) const {
    const din_table table = rows.table();
    std::vector<const char*> names;
    for (const std::string& task : tasks) names.push_back(task.c_str());
    std::vector<float> scores(rows.size() * tasks.size());
    check(din_score_tasks(model_.get(), &table, names.data(), static_cast<std::int64_t>(names.size()), scores.data()));
    return scores;
  }

  /// For each row, up to `top` candidates, best first.
  std::vector<std::vector<Candidate>> rank(const Rows& rows, const Rows& candidates, std::size_t top,
                                           bool exclude_seen = false) const {
    return rank_blend(rows, candidates, top, {}, exclude_seen);
  }

  std::vector<std::vector<Candidate>> rank_blend(const Rows& rows, const Rows& candidates, std::size_t top,
                                                 const TaskWeights& blend, bool exclude_seen = false) const {
    const din_table tables[] = {rows.table(), candidates.table()};
    top = std::min(top, std::max<std::size_t>(candidates.size(), 1));
    std::vector<std::int64_t> places(rows.size() * top);
    std::vector<float> scores(places.size());
    check(din_rank_blend(model_.get(), &tables[0], &tables[1], static_cast<std::int64_t>(top),
                         exclude_seen ? DIN_EXCLUDE_SEEN : 0, BlendView(blend).get(), places.data(), scores.data()));
    std::vector<std::vector<Candidate>> best(rows.size());
    for (std::size_t at = 0; at < places.size(); ++at) {
      if (places[at] >= 0) best[at / top].push_back({static_cast<std::size_t>(places[at]), scores[at]});
    }
    return best;
  }

 private:
  friend class Log;

  class BlendView {
   public:
    explicit BlendView(const TaskWeights& blend) {
      for (const auto& [name, weight] : blend) {
        names_.push_back(name.c_str());
        weights_.push_back(weight);
      }
      view_ = {static_cast<std::int64_t>(blend.size()), names_.data(), weights_.data()};
    }

    const din_blend* get() const { return &view_; }

   private:
    std::vector<const char*> names_;
    std::vector<double> weights_;
    din_blend view_{};
  };

  static void check(din_error* result) {
    const std::unique_ptr<din_error, void (*)(din_error*)> error(result, din_error_free);
    if (error) throw Error(din_error_status(result), din_error_message(result));
  }

  std::shared_ptr<din_model> model_;
};

/// As din_score's flags of those names. All but `events` may be empty.
struct LogPaths {
  std::string events;
  std::string items;
  std::string users;
  std::string earlier;
  std::string item_vectors;
  std::string as_of;
  std::string block;
  std::string catalogue_where;
};

struct TopItem {
  std::string item;
  float score;
};

/// A model's log and catalogue, held in memory. Any number of threads may use one at once, and copies share it.
class Log {
 public:
  Log(const Model& model, const LogPaths& files) {
    const din_log_files named{files.events.c_str(),  files.items.c_str(),          files.users.c_str(),
                              files.earlier.c_str(), files.item_vectors.c_str(),   files.as_of.c_str(),
                              files.block.c_str(),   files.catalogue_where.c_str()};
    din_log* log = nullptr;
    Model::check(din_open_log(model.model_.get(), &named, &log));
    log_.reset(log, din_free_log);
  }

  /// Returns up to `count` items of the catalogue for a user, best first.
  std::vector<TopItem> top(const std::string& user, std::size_t count, bool exclude_seen = false) const {
    return choose(user, {}, count, exclude_seen);
  }

  /// Does the same among the user's own candidates.
  std::vector<TopItem> rank(const std::string& user, const std::vector<std::string>& candidates, std::size_t count,
                            bool exclude_seen = false) const {
    std::vector<const char*> ids;
    for (const std::string& id : candidates) ids.push_back(id.c_str());
    return ids.empty() ? std::vector<TopItem>() : choose(user, ids, count, exclude_seen);
  }

  /// Does what din_serve does with a request, such as POST /rank with its rules, and returns the JSON of its answer.
  std::string call(const std::string& method, const std::string& path, const std::string& body = "") const {
    char* answer = nullptr;
    Model::check(din_call(log_.get(), method.c_str(), path.c_str(), body.c_str(), &answer));
    return std::unique_ptr<char, void (*)(char*)>(answer, din_free_answer).get();
  }

 private:
  std::vector<TopItem> choose(const std::string& user, const std::vector<const char*>& ids, std::size_t count,
                              bool exclude_seen) const {
    std::vector<const char*> items(std::max<std::size_t>(count, 1));
    std::vector<float> scores(items.size());
    Model::check(din_top(log_.get(), user.c_str(), ids.empty() ? nullptr : ids.data(),
                         static_cast<std::int64_t>(ids.size()), static_cast<std::int64_t>(count),
                         exclude_seen ? DIN_EXCLUDE_SEEN : 0, items.data(), scores.data()));
    std::vector<TopItem> best;
    for (std::size_t at = 0; at < count && items[at] != nullptr; ++at) best.push_back({items[at], scores[at]});
    return best;
  }

  std::shared_ptr<din_log> log_;
};

}  // namespace v1
}  // namespace din

#include "config/init/first_config.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>

#include "config/init/join_plan.h"
#include "core/log.h"
#include "data/events/spec.h"
#include "data/formats/readers.h"

namespace din {

namespace {

/// Tables and tasks lend their names to files, tensors and flags.
std::string name_for(std::string column) {
  std::replace_if(
      column.begin(), column.end(),
      [](unsigned char letter) { return letter < ' ' || std::strchr("./\\,=", letter) != nullptr; }, '_');
  return column.starts_with('@') ? column.substr(1) + "_of_event" : column;
}

std::string relative_to_config(const std::string& file, const std::string& config) {
  namespace fs = std::filesystem;
  const Path folder = fs::weakly_canonical(fs::absolute(config).parent_path());
  const Path path = fs::absolute(file);
  return (fs::weakly_canonical(path.parent_path()) / path.filename()).lexically_proximate(folder).string();
}

void put_if_any(Json& json, const char* key, const auto& value) {
  if (!value.empty()) json[key] = value;
}

void put_table_flags(const TableFlags& flags, Json& json) {
  for_table_flags(
      [&](const char* name, const char*, const char*, auto member) { put_if_any(json, name, flags.*member); });
}

void put_join(const JoinSpec& join, Json& data) {
  Json keys;
  put_if_any(keys, "event_id", join.event_id);
  put_if_any(keys, "request", join.request);
  put_if_any(keys, "by_user_and_item", join.by_user_and_item);
  put_if_any(keys, "zero_if_blank", join.zero_if_blank);
  put_if_any(data, "join", keys);
  put_if_any(data, "known_at", join.known_at);
  for (const auto& [outcome, window] : join.windows) data["window"][outcome] = window_text(window);
}

Names outcomes_of_actions(const std::string& column, const Names& actions) {
  Names outcomes;
  for (const std::string& action : column.empty() ? Names() : actions) outcomes.push_back(column + "=" + action);
  return outcomes;
}

bool has_long_histories(const LogFacts& facts) { return facts.mean_history >= 30; }

class ConfigWriter {
 public:
  ConfigWriter(const InitOptions& options, const ColumnRoles& roles, const LogFacts& facts)
      : options_(options),
        roles_(roles),
        recipe_(roles.recipe),
        facts_(facts),
        has_sequence_(choose_encoder(options, roles, facts).first) {}

  Json write() {
    Json json{{"version", 1}, {"data", data()}};
    if (has_labels()) json["tasks"] = tasks();
    json["tables"] = Json::object();
    json["features"] = features();
    json["histories"] = histories();
    json.update(has_labels() ? training() : has_sequence_ ? sequence_training() : shortlist_training());
    if (has_labels() && options_.adds_shortlist) add_shortlist_beside_tasks(json);
    json["tables"] = tables_;
    Names reported;
    for (const InputRole& input : roles_.inputs) {
      if (input.owner == InputRole::kOfEvent && input.kind == InputRole::kId) reported.push_back(input.name);
    }
    json["train"]["precision"] = "auto";
    if (!reported.empty()) json["report"]["by"] = reported;
    return json;
  }

 private:
  static constexpr Index kUsualBatch = 1024;
  static constexpr std::size_t kMostSeparateHeads = 2;

  bool has_labels() const { return !recipe_.samples_negatives(); }
  Index negatives() const { return options_.is_given("--negatives") ? recipe_.negatives : 4; }
  Index max_length() const { return options_.is_given("--max-length") ? recipe_.max_length : 50; }
  bool has_earlier() const { return !options_.files.history_log.empty(); }
  bool takes_log(const std::string& value) const { return !is_named(facts_.negative_values, value); }
  Index id_count(const std::string& column) const {
    return facts_.id_counts.contains(column) ? facts_.id_counts.at(column) : 0;
  }

  Json attribute_file(InputTable table, const std::string& path, const std::string& key, InputRole::Owner owner) const {
    Json file{{"file", relative_to_config(path, options_.output)}};
    put_if_any(file, "key", key);
    put_if_any(file, "time", table == kItems ? options_.items_time : options_.users_time);
    for (const InputRole& input : roles_.inputs) {
      if (input.owner == owner && !input.is_in_log && input.name != kVectorColumn)
        file["attributes"].push_back(input.name);
    }
    put_table_flags(recipe_.tables[table], file);
    return file;
  }

  Json earlier_file() const {
    Json file{{"file", relative_to_config(options_.files.history_log, options_.output)}};
    put_if_any(file, "user", recipe_.history_user);
    put_if_any(file, "item", recipe_.history_item);
    put_if_any(file, "time", recipe_.history_time);
    put_if_any(file, "outcomes", outcomes_of_actions(roles_.earlier_action, facts_.earlier_actions));
    put_table_flags(recipe_.tables[kHistoryLog], file);
    return file;
  }

  /// A rating says more than whether it was high, and an action is an outcome that no task learns.
  Names outcomes() const {
    Names names = roles_.labels;
    for (const std::string& value : roles_.values) names.push_back((takes_log(value) ? "log:" : "mean:") + value);
    if (!recipe_.rating.empty()) names.push_back("mean:" + recipe_.rating);
    for (const std::string& action : outcomes_of_actions(roles_.action, facts_.actions)) names.push_back(action);
    return names;
  }

  Json data() const {
    const LogFiles& files = options_.files;
    const Recipe usual;
    Names inputs = split_inputs(files.events);
    for (std::string& input : inputs) input = relative_to_config(input, options_.output);
    Json json{{"events", inputs.size() > 1 ? Json(inputs) : Json(inputs[0])},
              {"user", recipe_.user},
              {"item", recipe_.item},
              {"time", recipe_.time}};
    if (options_.is_given("--format")) json["format"] = recipe_.format;
    if (recipe_.encoding != usual.encoding) json["encoding"] = recipe_.encoding;
    if (recipe_.list_separator != usual.list_separator) json["list_separator"] = recipe_.list_separator;
    put_table_flags(recipe_.tables[kEvents], json);
    put_if_any(json, "nulls", recipe_.nulls);
    put_if_any(json, "time_format", recipe_.time_format);
    if (options_.has_slates || !options_.clicked.empty())
      put_if_any(json["slates"] = Json::object(), "clicked", options_.clicked);
    if (!files.items.empty())
      json["items"] = attribute_file(kItems, files.items, recipe_.items_key, InputRole::kOfItem);
    if (recipe_.has_partial_items) json["items"]["partial"] = true;
    if (!files.users.empty())
      json["users"] = attribute_file(kUsers, files.users, recipe_.users_key, InputRole::kOfUser);
    if (!options_.item_vectors.empty()) {
      Json& vectors = json["items"]["vectors"] = {{"file", relative_to_config(options_.item_vectors, options_.output)}};
      put_if_any(vectors, "column", roles_.vector_column);
    }
    if (has_earlier()) json["earlier"] = earlier_file();
    put_if_any(json, "outcomes", outcomes());
    if (has_labels()) put_if_any(json, "request", roles_.request);
    put_if_any(json, "group", roles_.request);
    put_join(roles_.join, json);
    put_if_any(json, "padding", recipe_.paddings);
    put_if_any(json, "known_before", recipe_.known_before);
    put_if_any(json, "weight", recipe_.weight);
    json["gap"] = recipe_.gap.empty() ? "0s" : recipe_.gap;
    if (recipe_.drops_repeats) json["drop_repeats"] = true;
    if (recipe_.seed != usual.seed) json["seed"] = recipe_.seed;
    if (recipe_.negative_rate < 1) json["negative_rate"] = recipe_.negative_rate;
    if (!has_labels()) json["negatives"] = negatives();
    if (facts_.has_repeat_clicks()) json["repeat_clicks"] = true;
    if (!has_labels() && facts_.is_split_by_time) json["split"] = "time";
    put_if_any(json, "split", recipe_.split);
    put_if_any(json, "since", options_.since);
    put_if_any(json, "valid_from", options_.valid_from);
    put_if_any(json, "test_from", options_.test_from);
    put_if_any(json, "as_of", options_.as_of);
    return json;
  }

  Json tasks() const {
    Json json = Json::array();
    const auto add = [&](const std::string& column) -> Json& {
      Json& task = json.emplace_back(Json{{"name", name_for(column)}});
      if (name_for(column) != column) task["label"] = column;
      return task;
    };
    for (const std::string& label : roles_.labels) add(label);
    for (const std::string& value : roles_.values) {
      Json& task = add(value);
      task["loss"] = "huber";
      if (takes_log(value)) task["transform"] = "log";
    }
    return json;
  }

  /// Adds to `input` how its column enters the model. A table's width grows with the fourth root of its ids.
  Json input_of(const InputRole& role, Json input) {
    if (role.kind == InputRole::kNumber) input["transform"] = "bucket";
    if (role.kind == InputRole::kVector) input["width"] = role.width;
    if (role.kind == InputRole::kNumber || role.kind == InputRole::kVector) return input;
    const auto width = static_cast<Index>(std::ceil(1.6 * std::pow(static_cast<double>(id_count(role.name)), 0.25)));
    // Where counters say what is popular now, ids only overfit, so their tables stay narrow and forget quickly.
    tables_[name_for(role.name)] = {{"dim", std::clamp<Index>(round_up(width, 8), 8, 32)},
                                    {"half_life", has_labels() ? 0.25 : 4}};
    if (!has_labels() && input.contains("target")) tables_[name_for(role.name)] = shortlist_table(role);
    // Where items live briefly, training should meet unknown ids as often as scoring will.
    const double new_share =
        facts_.new_shares.contains(role.name) ? std::floor(10 * facts_.new_shares.at(role.name)) / 10 : 0;
    if (has_labels() && new_share > 0) tables_[name_for(role.name)]["id_dropout"] = std::min(new_share, 0.9);
    input["table"] = name_for(role.name);
    if (role.kind == InputRole::kList) input["pool"] = "mean";
    return input;
  }

  /// The fields of an item are added up, so their tables have one width. Wider did better as far as it was tried, but
  /// the items' table with its state should stay near a gigabyte, and a ranker's time grows with the width. Dropped ids
  /// teach the model to find a new item by its attributes.
  Json shortlist_table(const InputRole& role) const {
    const auto affordable =
        std::bit_floor(static_cast<std::size_t>((Index{1} << 26) / std::max<Index>(id_count(recipe_.item), 1)));
    const bool is_wide = !has_labels() && (has_sequence_ ? !has_long_histories(facts_) : options_.skips_ranker);
    Json table{{"dim", std::clamp<std::size_t>(affordable, 64, is_wide ? 256 : 128)}, {"init_std", 0.02}};
    // Without attributes, a dropped id would only cost a sequence encoder an event.
    const bool keeps_ids = has_sequence_ && item_fields(true).size() == 1;
    if (role.name == recipe_.item && !keeps_ids) table["id_dropout"] = 0.15;
    return table;
  }

  /// Returns the columns of ids of that owner: up to `most`, those with the most ids first.
  std::vector<InputRole> ids_of(InputRole::Owner owner, std::size_t most) const {
    std::vector<InputRole> ids;
    std::copy_if(roles_.inputs.begin(), roles_.inputs.end(), std::back_inserter(ids), [&](const InputRole& input) {
      return input.owner == owner && (input.kind == InputRole::kId || input.kind == InputRole::kList);
    });
    std::stable_sort(ids.begin(), ids.end(),
                     [&](const InputRole& a, const InputRole& b) { return id_count(a.name) > id_count(b.name); });
    ids.resize(std::min(ids.size(), most));
    return ids;
  }

  /// These are the item's columns that histories have too.
  std::vector<InputRole> item_fields(bool of_shortlist) const {
    std::vector<InputRole> fields = ids_of(InputRole::kOfItem, of_shortlist ? 4 : 2);
    fields.emplace(fields.begin(), recipe_.item);
    return fields;
  }

  Json features() {
    Json json = Json::array();
    const std::vector<InputRole> targets = item_fields(!has_labels());
    for (const InputRole& input : roles_.inputs) {
      if (std::any_of(targets.begin(), targets.end(),
                      [&](const InputRole& target) { return target.name == input.name; }))
        continue;
      json.push_back(input_of(input, {{"column", input.name}}));
      if (input.owner == InputRole::kOfItem && input.is_in_log) json.back()["of_item"] = true;
    }
    if (!facts_.has_real_times || !has_labels()) return json;
    if (facts_.trains_on_whole_days) json.push_back(input_of(InputRole("@hour"), {{"column", "@hour"}}));
    add_counters(json);
    return json;
  }

  void add_counters(Json& features) const {
    const std::string& user = recipe_.user;
    const std::string& item = recipe_.item;
    features.push_back({{"counters", {user}}, {"half_lives", {"10m", "1d", "forever"}}, {"ages", true}});
    features.push_back({{"counters", {item}}, {"half_lives", {"1h", "1d", "forever"}}, {"ages", true}});
    features.push_back({{"counters", Names{user, item}}, {"ages", true}});
    for (const InputRole& attribute : ids_of(InputRole::kOfItem, 3)) {
      features.push_back({{"counters", {attribute.name}}});
      features.push_back({{"counters", Names{user, attribute.name}}});
    }
    for (const InputRole& context : ids_of(InputRole::kOfEvent, 2)) {
      for (const std::string& owner : {user, item}) features.push_back({{"counters", Names{owner, context.name}}});
    }
    if (!has_earlier()) return;
    for (const Names& keys : {Names{user}, {item}, {user, item}})
      features.push_back({{"counters", keys}, {"log", "earlier"}});
    for (const InputRole& attribute : ids_of(InputRole::kOfItem, 3)) {
      if (!attribute.is_in_log) features.push_back({{"counters", Names{user, attribute.name}}, {"log", "earlier"}});
    }
  }

  Json history(const std::string& name, bool is_earlier) {
    Json fields = Json::array();
    for (const InputRole& field : item_fields(!has_labels())) {
      if (!is_earlier || !field.is_in_log)
        fields.push_back(input_of(field, {{"target", field.name}, {"history", field.name}}));
    }
    Json json{{"name", name}, {"max_length", max_length()}};
    if (is_earlier) json["log"] = "earlier";
    if (const std::string& action = is_earlier ? roles_.earlier_action : roles_.action; !action.empty())
      fields.push_back(input_of(InputRole(action), {{"history", action}}));
    if (!is_earlier) {
      for (const InputRole& context : ids_of(InputRole::kOfEvent, 2))
        fields.push_back(input_of(context, {{"history", context.name}}));
      for (const std::string& label : roles_.labels) fields.push_back({{"history", label}});
      for (const std::string& value : roles_.values) fields.push_back({{"history", value}, {"transform", "log"}});
      if (!recipe_.rating.empty()) fields.push_back({{"history", recipe_.rating}});
    }
    if (facts_.has_real_times) {
      fields.push_back({{"history", "@age"}, {"transform", "log"}});
    } else if (recipe_.time != kNoColumn && (has_labels() || !(options_.skips_ranker || has_sequence_))) {
      json["positions"] = true;
    }
    if (!has_labels()) json["combine"] = "add";
    json["fields"] = fields;
    return json;
  }

  Json histories() {
    Json json = Json::array({history("events", false)});
    // The rarer kinds of event, such as carts and purchases, would be crowded out of that one by the most frequent.
    for (std::size_t rank = 1; rank < std::min<std::size_t>(facts_.actions.size(), 4); ++rank)
      json.emplace_back(history("events_" + name_for(facts_.actions[rank]), false))["only"] =
          roles_.action + "=" + facts_.actions[rank];
    if (has_earlier()) json.push_back(history("earlier", true));
    return json;
  }

  /// The tasks want narrow tables that forget, and the shortlist wide ones that do not. So it gets histories and tables
  /// of its own, and the tasks learn just as they would without it.
  void add_shortlist_beside_tasks(Json& config) {
    Json& shortlist = config["model"]["shortlist"];
    for (const bool is_earlier : {false, true}) {
      if (is_earlier && !has_earlier()) continue;
      Json history{
          {"name", is_earlier ? "shortlist_earlier" : "shortlist"}, {"max_length", max_length()}, {"combine", "add"}};
      history[is_earlier ? "log" : "only"] = is_earlier ? "earlier" : roles_.labels[0];
      for (const InputRole& role : item_fields(true)) {
        if (is_earlier && role.is_in_log) continue;
        const std::string table = "shortlist_" + name_for(role.name);
        tables_[table] = shortlist_table(role);
        Json& field =
            history["fields"].emplace_back(Json{{"target", role.name}, {"history", role.name}, {"table", table}});
        if (role.kind == InputRole::kList) field["pool"] = "mean";
      }
      if (facts_.has_real_times) history["fields"].push_back({{"history", "@age"}, {"transform", "log"}});
      shortlist["histories"].push_back(history["name"]);
      config["histories"].push_back(history);
    }
    if (has_sequence_) shortlist["sequence"] = {{"layers", 1}};
    shortlist["features"] = Json::array();
    for (const InputRole& input : roles_.inputs) {
      if (input.owner != InputRole::kOfEvent && (input.kind == InputRole::kNumber || input.kind == InputRole::kVector))
        shortlist["features"].push_back(input.name);
    }
  }

  /// A log with few rows needs its steps, so its batches are small. From a thousand rows on, a batch grows only as far
  /// as an epoch keeps 2,048 steps, up to the size that fills a large GPU.
  static Index batch_size(Index rows, Index steps_per_epoch) {
    const Index of_small_log = std::clamp<Index>(rows / steps_per_epoch, 32, kUsualBatch);
    return static_cast<Index>(
        std::bit_floor<std::size_t>(std::clamp<Index>(rows / 2048, of_small_log, 8 * kUsualBatch)));
  }

  /// Adam's rate grows with the root of a batch's size (Malladi et al., NeurIPS 2022). It keeps two digits.
  static double learning_rate(double usual, Index batch) {
    return std::round(1e4 * usual * std::sqrt(std::max<double>(1, static_cast<double>(batch) / kUsualBatch))) / 1e4;
  }

  Json training() const {
    constexpr Index kStepsPerEpoch = 256;
    const Index rows = batch_size(facts_.training_rows, kStepsPerEpoch);
    constexpr double kRate = 0.004;
    const double rate = learning_rate(kRate, rows);
    // The weight decay acts at each step and in proportion to the rate, so it falls as either grows.
    const double steps =
        std::max<double>(kStepsPerEpoch, static_cast<double>(facts_.training_rows) / static_cast<double>(rows));
    // The tables forget so quickly that their rows need a higher rate, to grow large enough to count.
    Json json{{"model", {{"type", "din"}, {"attention", {32}}, {"head", {64, 32}}}},
              {"optimizer",
               {{"lr", rate},
                {"table_lr", learning_rate(5 * kRate, rows)},
                {"weight_decay", std::ceil(100 * 1000 / steps * (kRate / rate)) / 1000},
                {"average_half_life", 0.5}}},
              {"train", {{"epochs", facts_.training_rows <= 1'000'000 ? 3 : 2}, {"batch_size", rows}}}};
    // Counters have a rate for each task, so the input widens with their number. If each head read all of it, the time
    // would grow with that number's square. So the heads share their first layer, which also helps the rare labels.
    if (roles_.labels.size() + roles_.values.size() > kMostSeparateHeads)
      json["model"].update({{"experts", {{"shared", 1}, {"widths", {128}}}}, {"head", {32}}});
    if (!roles_.request.empty()) json["train"]["grouped"] = true;
    return json;
  }

  Json shortlist_training() const {
    const Index rows_a_click = options_.skips_ranker ? 1 : 1 + negatives();
    const Index clicks = facts_.training_rows / rows_a_click;
    const Index batch = batch_size(clicks, 128);
    Json json{
        {"model", {{"type", "shortlist"}}},
        {"optimizer",
         {{"lr", learning_rate(0.01, batch)}, {"table_lr", learning_rate(0.004, batch)}, {"average_half_life", 1.5}}},
        {"train", {{"epochs", clicks <= 1'000'000 ? 12 : 6}, {"patience", 2}, {"batch_size", batch * rows_a_click}}}};
    if (options_.skips_ranker) return json;
    json["model"] = {{"type", "din"}, {"shortlist", Json::object()}, {"attention", {32}}, {"head", {64, 32}}};
    json["train"]["grouped"] = true;
    return json;
  }

  /// Short histories have little order to learn and much to overfit, so they get one layer, wide vectors and much
  /// dropout. Long ones have many clicks for each item, and gain from a second layer.
  Json sequence_training() const {
    const Index clicks = facts_.training_clicks;
    const Index batch = batch_size(clicks, 256);
    const bool is_long = has_long_histories(facts_);
    Json shortlist{{"temperature", 0.07},
                   {"dropout", is_long ? 0.2 : 0.5},
                   {"sequence", {{"layers", is_long ? 2 : 1}, {"heads", is_long ? 2 : 4}}}};
    const Index epochs = std::clamp<Index>(14'000'000 / std::max<Index>(clicks, 1), 4, 20);
    return {{"model", {{"type", "shortlist"}, {"shortlist", shortlist}}},
            {"optimizer",
             {{"lr", learning_rate(is_long ? 0.003 : 0.001, batch)},
              {"table_lr", learning_rate(0.003, batch)},
              {"weight_decay", 0.05},
              {"average_half_life", is_long ? 0.5 : 1.0}}},
            {"train", {{"epochs", epochs}, {"patience", 3}, {"batch_size", batch}}}};
  }

  const InitOptions& options_;
  const ColumnRoles& roles_;
  const Recipe& recipe_;
  const LogFacts& facts_;
  bool has_sequence_;
  Json tables_;
};

}  // namespace

std::string reason_to_pool(const InitOptions& options, const ColumnRoles& roles) {
  if (!options.encoder.empty()) return options.encoder == "pooling" ? "--encoder says so" : "";
  if (roles.recipe.time == kNoColumn) return "the log has no order";
  return roles.recipe.samples_negatives() ? "" : "beside tasks, each click would need a pass of a sequence encoder";
}

std::pair<bool, std::string> choose_encoder(const InitOptions& options, const ColumnRoles& roles,
                                            const LogFacts& facts) {
  constexpr Index kFewestClicks = 50'000;
  constexpr double kLeastGain = 2.5;
  const auto pooling = [](const std::string& reason) {
    return std::pair(false, reason + ", so the shortlist pools its histories");
  };
  if (const std::string reason = reason_to_pool(options, roles); !reason.empty()) return pooling(reason);
  const std::string gain =
      fmt::format("the last item foretells the next {:.1f} times as well as an earlier one", facts.order_gain);
  if (options.encoder.empty()) {
    if (facts.training_clicks < kFewestClicks)
      return pooling(fmt::format("{} clicks are too few to learn their order from", facts.training_clicks));
    if (facts.order_gain < kLeastGain) return pooling(gain + ", which is little");
  }
  const bool is_alone = roles.recipe.samples_negatives();
  return {true, fmt::format("{}, so a sequence encoder reads the histories\n  a click has {:.0f} earlier ones on "
                            "average, so it gets {}{}",
                            options.encoder.empty() ? gain : "--encoder says so", facts.mean_history,
                            is_alone && has_long_histories(facts) ? "two layers" : "one layer",
                            is_alone ? "; a ranker would take many times its time, so there is none" : "")};
}

Json first_config(const InitOptions& options, const ColumnRoles& roles, const LogFacts& facts) {
  return ConfigWriter(options, roles, facts).write();
}

}  // namespace din

#include "config/log.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "config/inputs.h"
#include "config/table_flags.h"
#include "core/log.h"

namespace din {

namespace {

/// The other files are written as the log is, unless their own keys say otherwise.
ReadOptions read_other_options(const Section& file, const std::string& name, const ReadOptions& of_events) {
  ReadOptions options{.encoding = of_events.encoding,
                      .list_separator = of_events.list_separator,
                      .usual_format = of_events.usual_format,
                      .lists = of_events.lists,
                      .nulls = of_events.nulls,
                      .ids = of_events.ids};
  read_table_flags(file, "data." + name + ".", options);
  return options;
}

AttributeFile read_attribute_file(const Section& data, const std::string& name, const std::string& key,
                                  const DataSpec& spec) {
  if (!data.has(name)) return {};
  const Section file = data.section(name);
  AttributeFile table{spec.folder / file.text("file"), read_other_options(file, name, spec.read), file.text("key", key),
                      file.texts("attributes")};
  if (file.has("time")) table.time = file.text("time");
  if (name == "items" && file.has("partial") && file.boolean("partial", false))
    table.if_mostly_unknown = AttributeFile::kAccept;
  if (name != "items" || !file.has("vectors")) return table;
  const Section vectors = file.section("vectors");
  table.vectors = spec.folder / vectors.text("file");
  table.vector_column = vectors.optional_text("column");
  table.attributes.emplace_back(kVectorColumn);
  return table;
}

EventOutcome parse_outcome(const std::string& text, LogKind kind, LogSpec& log) {
  for (const auto& [prefix, mean] :
       {std::pair<std::string, EventOutcome::Kind>("mean:", EventOutcome::kMean), {"log:", EventOutcome::kMeanOfLog}}) {
    if (text.starts_with(prefix))
      return {text, mean, log.use(kind, {text.substr(prefix.size()), StoredColumn::kNumber})};
  }
  const std::size_t equals = text.find('=');
  if (equals == text.npos) return {text, EventOutcome::kFlag, log.use(kind, {text, StoredColumn::kFlag})};
  return {text, EventOutcome::kEquals, log.use(kind, {text.substr(0, equals)}), text.substr(equals + 1)};
}

void read_outcomes(const Section& file, Names names, LogKind kind, LogSpec& log) {
  if (file.has("outcomes")) names = file.texts("outcomes");
  file.resolve("outcomes", names);
  for (const std::string& name : names) {
    if (name.empty() || name.starts_with('=')) file.refuse("outcomes", "has an entry without a column.");
    log.logs[kind].outcomes.push_back(parse_outcome(name, kind, log));
  }
}

/// Has the log read each task's label, and returns them as outcomes.
Names use_labels(const Tasks& tasks, LogSpec& log) {
  Names outcomes;
  for (const Task& task : tasks) {
    const StoredColumn::Kind of_number = task.takes_log ? StoredColumn::kAmount : StoredColumn::kNumber;
    const StoredColumn column{task.label, task.predicts_number() ? of_number : StoredColumn::kFlag};
    add_column(column, log.logs[kMainLog].columns);
    log.labels.push_back({ValueSource::kLine, column});
    const std::string outcome = (task.takes_log ? "log:" : task.predicts_number() ? "mean:" : "") + task.label;
    if (std::find(outcomes.begin(), outcomes.end(), outcome) == outcomes.end()) outcomes.push_back(outcome);
  }
  return outcomes;
}

Time checked_duration(const Section& section, const std::string& key, const std::string& text) {
  const std::optional<Time> duration = parse_duration(text);
  if (!duration)
    section.refuse(key, fmt::format("has {}, which is no duration.\n  Write it as 90s, 10m, 2h or 7d.", quote(text)));
  return *duration;
}

void read_period(const Section& data, LogSpec& log) {
  const auto time_of = [&](const std::string& key) {
    return time_of_flag(data.describe(key), data.optional_text(key), log.time_format);
  };
  log.period = {time_of("since"), time_of("valid_from"), time_of("test_from"), time_of("as_of")};
  const Names rules(Splitter::kRuleNames.begin(), Splitter::kRuleNames.end());
  const bool has_cuts = log.period.valid_from || log.period.test_from;
  const std::size_t rule =
      data.one_of("split", rules, log.negatives > 0 && !has_cuts ? Splitter::kAuto : Splitter::kTime);
  log.split = Splitter::rule_for(rules[rule], false, log.period);
}

/// These keys enter the resolved config only if they are given.
void read_join(const Section& data, LogSpec& log) {
  Names outcomes;
  for (const ValueSource& label : log.labels) outcomes.push_back(label.column.name);
  for (const EventOutcome& outcome : log.logs[kMainLog].outcomes) {
    if (outcome.kind != EventOutcome::kEquals) outcomes.push_back(outcome.source.column.name);
  }
  const auto outcome_named = [&](const Section& section, const std::string& key, const std::string& name) {
    const auto found =
        std::ranges::find_if(outcomes, [&](const std::string& own) { return names_one_column(own, name); });
    if (found == outcomes.end())
      section.refuse(key,
                     fmt::format("names {}, which is no label or outcome.{}", quote(name), suggest(name, outcomes)));
    return *found;
  };
  for (const std::string key : {"known_at", "window"}) {
    for (const std::string& setting : read_column_settings(data, key)) {
      const std::size_t equals = setting.find('=');
      if (equals == setting.npos)
        data.refuse(key, fmt::format("has {}, and must have LABEL={}.", quote(setting),
                                     key == "window" ? "DURATION" : "COLUMN"));
      const std::string outcome = outcome_named(data, key, setting.substr(0, equals));
      if (key == "known_at") log.join.known_at[outcome] = setting.substr(equals + 1);
      if (key == "window") log.join.windows[outcome] = checked_duration(data, key, setting.substr(equals + 1));
      if (log.logs[kMainLog].is_unordered()) data.refuse(key, "needs a log with times.");
    }
  }
  if (!data.has("join")) return;
  const Section join = data.section("join");
  if (join.has("event_id")) log.join.event_id = join.text("event_id");
  if (join.has("request")) log.join.request = join.text("request");
  for (const auto& [key, names] :
       {std::pair("by_user_and_item", &log.join.by_user_and_item), {"zero_if_blank", &log.join.zero_if_blank}}) {
    for (const std::string& name : join.has(key) ? join.texts(key) : Names())
      names->push_back(outcome_named(join, key, name));
  }
}

StoredColumn stored_as(const InputColumn& column) {
  if (column.is_bag()) return {column.name, StoredColumn::kList};
  return {column.name, column.kind == InputColumn::kNumber ? StoredColumn::kNumber : StoredColumn::kId};
}

/// A scope has two parts, as the warm start expects.
InputColumn member_of_family(InputColumn column, const std::string& suffix, Index number) {
  column.family = column.name;
  column.name += suffix;
  column.scope = fmt::format("{}_{}.", column.scope.substr(0, column.scope.size() - 1), number);
  return column;
}

}  // namespace

LogSpec read_log(const Section& data, const Schema& schema, DataSpec& spec) {
  if (spec.read.format == "dien") data.refuse("format", "is \"dien\", which is a layout of rows and not of a log.");
  spec.read.usual_format = "csv";
  spec.read.nulls = data.texts("nulls");
  LogSpec log{.cache = spec.cache};
  LogFile& events = log.logs[kMainLog];
  Names inputs = data.is_text("events") ? Names{data.text("events")} : data.texts("events");
  if (inputs.empty()) data.refuse("events", "is empty.\n  Name a file, a folder or a glob.");
  for (std::string& input : inputs) input = (spec.folder / input).string();
  events = {join_inputs(inputs),
            spec.read,
            {data.text("user", "user"), data.text("item", "item"), data.text("time", "time")}};
  if (data.has("slates")) {
    events.has_slates = true;
    events.clicked = data.section("slates").optional_text("clicked");
  }
  log.items = read_attribute_file(data, "items", events.keys[EventLines::kItem], spec);
  log.users = read_attribute_file(data, "users", events.keys[EventLines::kUser], spec);
  log.time_format = data.optional_text("time_format");
  log.gap = checked_duration(data, "gap", data.text("gap", "0s"));
  log.drops_repeats = data.boolean("drop_repeats", false);
  log.seed = data.integer("seed", 1, {0, Index{1} << 53});
  log.negative_rate = data.number("negative_rate", 1);
  log.negatives = data.optional_integer("negatives", {1, 1000}).value_or(0);
  if (log.negatives > 0 && (are_named(schema.tasks) || log.negative_rate < 1))
    data.refuse("negatives", "makes every event a click, so it goes with neither tasks nor data.negative_rate.");
  log.has_repeat_clicks = data.has("repeat_clicks") && data.boolean("repeat_clicks", false);
  read_period(data, log);
  read_outcomes(data, log.negatives > 0 ? Names() : use_labels(schema.tasks, log), kMainLog, log);
  read_join(data, log);
  if (data.has("earlier")) {
    const Section file = data.section("earlier");
    log.logs[kEarlierLog] = {
        spec.folder / file.text("file"),
        read_other_options(file, "earlier", spec.read),
        {file.text("user", events.keys[0]), file.text("item", events.keys[1]), file.text("time", events.keys[2])}};
    read_outcomes(file, {}, kEarlierLog, log);
  }
  spec.files = {events.path, events.path, log.period.valid_from && !log.period.test_from ? Path() : events.path};
  return log;
}

LogInputs::LogInputs(LogSpec& log, const std::vector<Section>& features,
                     const std::vector<std::vector<Section>>& fields)
    : log_(log) {
  const auto note = [&](const Section& input, const char* key) {
    if (input.has("pool") && input.is_text(key)) pooled_.push_back(input.given(key));
  };
  for (const Section& feature : features) note(feature, "column");
  for (const std::vector<Section>& history : fields) {
    for (const Section& field : history) note(field, "history");
  }
}

LogKind LogInputs::read_log_kind(const Section& input) const {
  const LogKind kind = input.choice("log", {"events", "earlier"}, kMainLog);
  if (log_.logs[kind].path.empty()) input.refuse("log", "is \"earlier\", but there is no data.earlier.");
  return kind;
}

ValueSource LogInputs::source_of_row(const Section& input, const std::string& key, const StoredColumn& column) {
  ValueSource source = log_.use(kMainLog, column);
  if (source.from == ValueSource::kAge || source.from == ValueSource::kMoment)
    input.refuse(key, fmt::format("cannot use {}.\n  \"@age\" is a field of a history, and \"@moment\" a request.",
                                  quote(column.name)));
  return source;
}

void LogInputs::add_counter(const Section& feature, const std::string& scope, InputColumns& columns) {
  constexpr std::size_t kMostKeys = 4;
  CounterSpec counter{.log = read_log_kind(feature), .first_feature = std::ssize(log_.row_features)};
  const Names keys = feature.texts("counters");
  if (keys.empty() || keys.size() > kMostKeys)
    feature.refuse("counters", fmt::format("must name from 1 to {} columns to count by.", kMostKeys));
  for (const std::string& key : keys) {
    const bool is_list = std::find(pooled_.begin(), pooled_.end(), key) != pooled_.end();
    const StoredColumn column{key, is_list ? StoredColumn::kList : StoredColumn::kId};
    log_.use(counter.log, column);
    counter.keys.push_back(source_of_row(feature, "counters", column));
  }
  const Names lives = feature.has("half_lives") ? feature.texts("half_lives") : Names{"forever"};
  feature.resolve("half_lives", lives);
  counter.has_ages = feature.boolean("ages", false);

  Names suffixes;
  for (const std::string& life : lives) {
    counter.half_lives.push_back(life == "forever" ? HUGE_VAL
                                                   : seconds_between(0, checked_duration(feature, "half_lives", life)));
    if (counter.half_lives.back() == 0) feature.refuse("half_lives", "must all be longer than 0.");
    suffixes.push_back(fmt::format(".count.{}", life));
    for (const EventOutcome& outcome : log_.logs[counter.log].outcomes)
      suffixes.push_back(fmt::format(".{}.{}", outcome.name, life));
  }
  if (counter.has_ages) suffixes.insert(suffixes.end(), {".since_first", ".since_last"});
  if (suffixes.empty())
    feature.refuse("half_lives", "is empty, so the counter gives nothing.\n  Name one, or set \"ages\".");
  const InputColumn whole{
      .name = fmt::format("{}counters({})", counter.log == kEarlierLog ? "earlier_" : "", fmt::join(keys, "+")),
      .kind = InputColumn::kNumber,
      .number = read_number_spec(feature),
      .scope = scope};
  for (Index number = 0; number < std::ssize(suffixes); ++number) {
    columns.push_back(member_of_family(whole, suffixes[number], number));
    log_.row_features.push_back({ValueSource::kCounter, {columns.back().name, StoredColumn::kNumber}});
  }
  log_.counters.push_back(std::move(counter));
}

void LogInputs::bind_last_feature(const Section& feature, InputColumns& columns) {
  InputColumn column = columns.back();
  if (column.kind != InputColumn::kNumber || !feature.has("width")) {
    log_.row_features.push_back(source_of_row(feature, "column", stored_as(column)));
    columns.back().of_item |= log_.row_features.back().from == ValueSource::kItemId ||
                              log_.row_features.back().from == ValueSource::kItemAttribute;
    return;
  }
  const Index width = feature.integer("width", {}, {1, 4096});
  ValueSource source = source_of_row(feature, "column", {column.name, StoredColumn::kVector, width});
  columns.pop_back();
  column.of_item |= source.from == ValueSource::kItemAttribute;
  for (; source.element < width; ++source.element) {
    columns.push_back(member_of_family(column, fmt::format("[{}]", source.element), source.element));
    log_.row_features.push_back(source);
  }
}

void LogInputs::bind_last_forest_word(const Section& feature, InputColumns& columns) {
  InputColumn& input = columns.back();
  const Index first_of_name = std::ranges::find(columns, input.name, &InputColumn::name) - columns.begin();
  if (first_of_name < std::ssize(log_.row_features) && log_.row_features[first_of_name].from == ValueSource::kCounter)
    return log_.row_features.push_back({ValueSource::kCounterCopy, {input.name, StoredColumn::kNumber}});
  const auto is_key = [&](std::size_t key) { return names_one_column(input.name, log_.logs[kMainLog].keys[key]); };
  StoredColumn column{input.name, StoredColumn::kText};
  if (is_key(EventLines::kUser) || is_key(EventLines::kItem)) {
    column.kind = StoredColumn::kId;
  } else if (input.holds_numbers()) {
    column = input.name.starts_with('@') ? StoredColumn{input.name, StoredColumn::kNumber}
                                         : StoredColumn{input.name, StoredColumn::kDouble, 2};
  }
  ValueSource& source = log_.row_features.emplace_back(source_of_row(feature, "columns", column));
  if (column.kind == StoredColumn::kDouble) source.element = input.forest_word % 2;
  input.of_item |= source.from == ValueSource::kItemId || source.from == ValueSource::kItemAttribute;
}

void LogInputs::bind_history(const Section& history, HistorySpec& spec) {
  if (!spec.negatives.empty())
    history.refuse("fields",
                   "names columns of negatives, which a log has not.\n  Leave them out, and they are sampled.");
  HistorySource& source = log_.histories.emplace_back(HistorySource{read_log_kind(history)});
  if (history.has("only")) {
    source.only = parse_outcome(history.text("only"), source.log, log_);
    if (!source.only->is_share()) history.refuse("only", "must be a column of 0 and 1, or COLUMN=VALUE.");
  }
  for (const InputColumn& target : spec.targets)
    log_.row_features.push_back(source_of_row(history, "fields", stored_as(target)));
  for (InputColumns* columns : {&spec.events, &spec.context}) {
    for (InputColumn& column : *columns) {
      const ValueSource::From from = source.fields.emplace_back(log_.use(source.log, stored_as(column))).from;
      if (from == ValueSource::kMoment || (from == ValueSource::kAge && column.kind != InputColumn::kNumber))
        history.refuse("fields", fmt::format("cannot take {} as an id.", quote(column.name)));
      column.is_age = from == ValueSource::kAge;
      column.name = spec.name + "." + column.name;
    }
  }
}

void mark_counters_by_item(Config& config) {
  const InputColumns row_features = config.schema.row_features();
  const auto describes_item = [&](const ValueSource& key) {
    const auto is_it = [&](const InputColumn& column) { return column.of_item && column.name == key.column.name; };
    return key.from == ValueSource::kItemId || key.from == ValueSource::kItemAttribute ||
           std::ranges::any_of(row_features, is_it);
  };
  for (const CounterSpec& counter : config.log->counters) {
    for (InputColumn& column : config.schema.features) {
      if (column.family == row_features[counter.first_feature].family)
        column.counts_by_item = std::ranges::any_of(counter.keys, describes_item);
    }
  }
}

Config& gather_item_vectors(Config& config) {
  if (!config.log) return config;
  InputColumns& features = config.schema.features;
  std::vector<ValueSource>& sources = config.log->row_features;
  for (Index at = 0; at < std::ssize(features); ++at) {
    ValueSource& source = sources[at];
    if (source.from != ValueSource::kItemAttribute || source.column.kind != StoredColumn::kVector || source.names_row)
      continue;
    const Index width = source.column.width;
    source.names_row = true;
    features[at].elements = std::make_shared<InputColumns>(features.begin() + at, features.begin() + at + width);
    features[at].name = features[at].family;
    features.erase(features.begin() + at + 1, features.begin() + at + width);
    sources.erase(sources.begin() + at + 1, sources.begin() + at + width);
    for (CounterSpec& counter : config.log->counters) {
      if (counter.first_feature > at) counter.first_feature -= width - 1;
    }
  }
  return config;
}

void finish_log(const Section& root, Config& config) {
  LogSpec& log = *config.log;
  const Schema& schema = config.schema;
  if (config.train.fresh_negatives)
    root.refuse("train",
                "has fresh_negatives, whose items would lack their own counters and time.\n  With a log, set "
                "data.negatives instead.");
  const auto use_id = [&](const std::string& name) {
    ValueSource source = log.use(kMainLog, {name});
    if (source.from == ValueSource::kAge) root.refuse("data", "cannot use \"@age\", which is a field of a history.");
    return source;
  };
  if (!schema.group.empty()) log.group = use_id(schema.group);
  if (!schema.request.empty()) log.request = use_id(schema.request);
  if (!schema.weight.empty()) log.weight = log.use(kMainLog, {schema.weight, StoredColumn::kAmount});
  for (const std::string& name : config.report.by.value_or(Names())) log.reported.push_back(use_id(name));
}

}  // namespace din

#include "server/served_model.h"

#include <sys/stat.h>

#include <cmath>

#include "api/table_source.h"
#include "core/log.h"
#include "data/formats/journal_parts.h"
#include "data/formats/readers.h"
#include "models/network/kernel_choices.h"
#include "server/message.h"

namespace din {

namespace {

bool is_name_of_arm(std::string_view name) {
  return !name.empty() && std::ranges::all_of(name, [](unsigned char letter) {
    return std::isalnum(letter) != 0 || letter == '-' || letter == '_';
  });
}

void read_traffic(std::string_view traffic, std::vector<NamedModel>& models) {
  Names names;
  for (NamedModel& model : models) {
    names.push_back(model.name);
    model.traffic = NAN;
  }
  while (!traffic.empty()) {
    std::string_view share = take_line(traffic, ",");
    const std::string_view name = trimmed(take_line(share, "="));
    const auto model = std::ranges::find(models, name, &NamedModel::name);
    if (model == models.end())
      throw InputError(fmt::format("--traffic names {}, which is no --model.{}", quote(name), suggest(name, names)));
    const ParsedNumber number = parse_number(share, false);
    if (number.fault != ParsedNumber::kNone || !(number.value >= 0) || !std::isnan(model->traffic))
      throw InputError(
          fmt::format("--traffic must give {} one share of 0 or more.\n  Write it as A=90,B=10.", quote(name)));
    model->traffic = number.value;
  }
  for (const NamedModel& model : models) {
    if (std::isnan(model.traffic))
      throw InputError(
          fmt::format("--traffic has no share for {}.\n  Give each model one, if only 0.", quote(model.name)));
  }
  if (std::ranges::all_of(models, [](const NamedModel& model) { return model.traffic == 0; }))
    throw InputError("--traffic gives every model the share 0.");
}

/// In an experiment, only some of the models may read a file.
LogScoring files_of_arm(const ServedFiles& files, const Config& model) {
  LogScoring log = files.log;
  if (files.models.size() == 1 || !model.log) return log;
  if (model.log->users.path.empty()) log.users = {};
  if (model.log->logs[kEarlierLog].path.empty()) log.earlier = {};
  if (model.log->items.vectors.empty()) log.item_vectors.clear();
  return log;
}

void warm_up(const Service& service) {
  const std::vector<WantedColumn> wanted = RowPlan(service.model()->config.schema.for_scoring(), kInputsAlone).wanted;
  const char* nothing = nullptr;
  std::map<std::string, din_column> by_name;
  for (const WantedColumn& column : wanted)
    by_name[lower_case(column.name)] = {column.name.c_str(), DIN_TEXT, &nothing, 1};
  std::vector<din_column> columns;
  for (const auto& [name, column] : by_name) columns.push_back(column);
  const din_table empty_row{1, std::ssize(columns), columns.data()};
  service.score([&](FileSyntax syntax) { return open_table(&empty_row, std::move(syntax)); });
}

void warm_up(LogService& log) {
  if (const std::string doubt = log.recommender().check({}); !doubt.empty()) log_warning("{}", doubt);
  const EventTable& events = log.index().store().log(kMainLog);
  const std::vector<std::uint32_t> catalogue = log.recommender().catalogue();
  Requests requests{
      {log.index().request_for(events.size() > 0 ? events.user(events.size() - 1) : 0, log.index().end())}};
  if (log.model().config.model.shortlist) log.recommend(requests, {});
  requests.all[0].items.emplace(catalogue.begin(), catalogue.begin() + std::min<Index>(std::ssize(catalogue), 1024));
  log.recommend(requests, {});
}

}  // namespace

std::vector<NamedModel> named_models(const Names& models, const std::string& traffic) {
  std::vector<NamedModel> named;
  for (const std::string& model : models) {
    const std::string name = model.substr(0, model.find('='));
    const bool has_name = name != model && is_name_of_arm(name) && !std::filesystem::exists(model);
    if (has_name && std::ranges::count(named, name, &NamedModel::name) > 0)
      throw InputError(fmt::format("two models are called {}.\n  Give each --model a name of its own.", quote(name)));
    named.push_back(has_name ? NamedModel{name, model.substr(name.size() + 1)} : NamedModel{"", model});
  }
  const Index unnamed = std::ranges::count(named, "", &NamedModel::name);
  if (named.empty()) throw InputError("--model is required.\n  din_serve --help lists the flags.");
  if (unnamed > 0 && (unnamed < std::ssize(named) || !traffic.empty()))
    throw InputError(
        "the models of an experiment need names.\n  Write --model A=RUN --model B=RUN --traffic A=90,B=10.");
  if (unnamed > 1)
    log_warning("--model is given more than once, so {} counts. For an experiment, name each, as in A=RUN.",
                quote(named.back().path));
  if (unnamed > 0) return {named.back()};
  if (!traffic.empty()) read_traffic(traffic, named);
  return named;
}

std::string describe(const std::vector<NamedModel>& models) {
  std::string text;
  for (const NamedModel& model : models)
    text += (text.empty() ? "" : " and ") + (model.name.empty() ? "" : model.name + "=") + model.path;
  return text;
}

ServedModel::ServedModel(const ServedFiles& files, const std::vector<Path>& journal_parts) {
  for (const auto& [name, path, traffic] : files.models) {
    const Service& own = services_.emplace_back(path, files.device, true);
    const LoadedModel& model = *own.current()->model;
    struct stat status {};
    fstat(model.file.file().descriptor(), &status);
    trained_at_ = std::min(trained_at_, std::chrono::system_clock::from_time_t(status.st_mtime));
    log_scoring_kernels(model.weights);
    warm_up(own);
    if (files.log.events.empty()) continue;
    LogSpec spec = log_spec_for(files_of_arm(files, model.config), files.read, files.flags, model.config);
    leave_journal_to_replay(files.journal, journal_parts, spec.logs[kMainLog]);
    feed_.add_arm(name, traffic, own.current(), std::move(spec), files.rules);
    warm_up(*feed_.arms().back().log);
  }
  if (!files.journal.empty()) feed_.times();
}

void ServedModel::leave_journal_to_replay(const Path& folder, const std::vector<Path>& parts, LogFile& log) {
  for (const Path& part : parts) replayed_[part] = {};
  if (!list_parts(log.path, folder).empty() || list_parts(log.path).empty()) {
    log.read.skipped_journal = folder;
    return;
  }
  // The log is nothing but the journal. A store cannot be empty, so it gets the first part that has events.
  for (const Path& part : parts) {
    if (TextBlock block; !open_whole_requests(part)->next(block)) continue;
    log.path = part;
    replayed_[part].bytes = std::filesystem::file_size(part);
    return;
  }
  refuse_file_without_rows(log.path.string());
}

LiveFeed& ServedModel::feed() {
  if (feed_.arms().empty())
    throw Refusal(404,
                  "this route needs a log.\n  Start din_serve with --events, and a model that was trained from one.");
  return feed_;
}

void ServedModel::warn_of_a_stale_log(Time now) const {
  if (feed_.arms().empty() || feed_.log().index().spec().counters.empty()) return;
  const LogIndex& index = feed_.log().index();
  const EventTable& events = index.store().log(kMainLog);
  const double idle_seconds = seconds_between(index.end(), now);
  if (events.size() == 0 || idle_seconds <= seconds_between(events.time(0), index.end())) return;
  constexpr double kSecondsInADay = 86400;
  log_warning(
      "the log ended {:.1f} days ago, which is longer than it lasted. A request without \"time\" is scored as of now, "
      "with older counters than any that training saw.\n  Serve a log that is up to date, or send a \"time\" near its "
      "end.",
      idle_seconds / kSecondsInADay);
}

void ServedModel::replay(const Journal& journal) {
  journal.read(replayed_, [&](Journal::Kind kind, const Path& file, const std::string& lines, Index first_line) {
    feed_.apply(feed_.parse_stored(kind, file, lines, first_line));
  });
}

bool ServedModel::has_lost_a_file() const {
  return !std::ranges::all_of(replayed_, [](const auto& file) { return std::filesystem::exists(file.first); });
}

}  // namespace din

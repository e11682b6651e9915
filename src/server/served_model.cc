#include "server/served_model.h"

#include <sys/stat.h>

#include "api/table_source.h"
#include "core/log.h"
#include "data/formats/journal_parts.h"
#include "data/formats/readers.h"
#include "models/network/kernel_choices.h"
#include "server/message.h"

namespace din {

ServedModel::ServedModel(const ServedFiles& files, const std::vector<Path>& journal_parts)
    : service_(files.model, files.device, true), model_(service_.model()) {
  struct stat status {};
  fstat(model_->file.file().descriptor(), &status);
  trained_at_ = std::chrono::system_clock::from_time_t(status.st_mtime);
  if (!files.log.events.empty()) {
    LogSpec spec = log_spec_for(files.log, files.read, files.flags, config());
    leave_journal_to_replay(files.journal, journal_parts, spec.logs[kMainLog]);
    log_.emplace(service_.current(), spec, files.rules);
    if (!files.journal.empty()) {
      times_.emplace(log_->index().store());
      items_.emplace(log_->index().store());
    }
    if (const std::string doubt = log_->recommender().check({}); !doubt.empty()) log_warning("{}", doubt);
  }
  log_scoring_kernels(service_.current()->model->weights);
  warm_up();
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

void ServedModel::warm_up() {
  const std::vector<WantedColumn> wanted = RowPlan(config().schema.for_scoring(), kInputsAlone).wanted;
  const char* nothing = nullptr;
  std::map<std::string, din_column> by_name;
  for (const WantedColumn& column : wanted)
    by_name[lower_case(column.name)] = {column.name.c_str(), DIN_TEXT, &nothing, 1};
  std::vector<din_column> columns;
  for (const auto& [name, column] : by_name) columns.push_back(column);
  const din_table empty_row{1, std::ssize(columns), columns.data()};
  service_.score([&](FileSyntax syntax) { return open_table(&empty_row, std::move(syntax)); });
  if (!log_) return;

  const EventTable& events = log_->index().store().log(kMainLog);
  const std::vector<std::uint32_t>& catalogue = log_->recommender().catalogue();
  Requests requests{
      {log_->index().request_for(events.size() > 0 ? events.user(events.size() - 1) : 0, log_->index().end())}};
  if (config().model.shortlist) log_->recommend(requests, {});
  requests.all[0].items.emplace(catalogue.begin(), catalogue.begin() + std::min<Index>(std::ssize(catalogue), 1024));
  log_->recommend(requests, {});
}

LogService& ServedModel::log() {
  if (!log_)
    throw Refusal(404,
                  "this route needs a log.\n  Start din_serve with --events, and a model that was trained from one.");
  return *log_;
}

void ServedModel::warn_of_a_stale_log(Time now) const {
  if (!log_ || log_->index().spec().counters.empty()) return;
  const EventTable& events = log_->index().store().log(kMainLog);
  const double idle_seconds = seconds_between(log_->index().end(), now);
  if (events.size() == 0 || idle_seconds <= seconds_between(events.time(0), log_->index().end())) return;
  constexpr double kSecondsInADay = 86400;
  log_warning(
      "the log ended {:.1f} days ago, which is longer than it lasted. A request without \"time\" is scored as of now, "
      "with older counters than any that training saw.\n  Serve a log that is up to date, or send a \"time\" near its "
      "end.",
      idle_seconds / kSecondsInADay);
}

ServedModel::Posted ServedModel::admit(Journal::Kind kind, const std::string& name, std::string& lines, Time now) {
  if (kind == Journal::kItems) return items_->admit(name, lines, log().index().last_time() + 1);
  return times_->parse(json_lines_opener(name, lines, log().index().spec().logs[kMainLog].read), now);
}

Index ServedModel::apply(const Posted& posted) {
  const std::scoped_lock waiting(gate_);
  const std::scoped_lock writing(changing_);
  if (const Segment* events = std::get_if<Segment>(&posted)) return log().add_events(*events);
  log().put_items(std::get<AttributeRows>(posted));
  return 0;
}

void ServedModel::replay(const Journal& journal) {
  journal.read(replayed_, [&](Journal::Kind kind, const Path& file, std::string lines, Index first_line) {
    if (kind == Journal::kItems) {
      apply(items_->replay(file.string(), std::move(lines), first_line));
      return;
    }
    // What has been acknowledged stays, even if the log has another unit of time.
    const LogSpec& spec = log().index().spec();
    const LogFile& events = spec.logs[kMainLog];
    TimeParser times(spec.time_format);
    apply(parse_more_events(spec, json_lines_opener(file.string(), std::move(lines), events.read, first_line), times));
  });
}

bool ServedModel::has_lost_a_file() const {
  return !std::ranges::all_of(replayed_, [](const auto& file) { return std::filesystem::exists(file.first); });
}

}  // namespace din

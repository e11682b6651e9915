#include "server/ingester.h"

#include <absl/container/flat_hash_map.h>
#include <absl/container/flat_hash_set.h>

#include <set>

#include "core/log.h"
#include "core/random.h"
#include "data/formats/journal_parts.h"
#include "data/formats/parts.h"
#include "io/section.h"

namespace din {

/// 128 bits of each, so that no two collide.
class Ingester::EventIds {
 public:
  using Id = std::pair<std::uint64_t, std::uint64_t>;

  /// Returns whether the event has no id, or a new one. That then counts as known, until forget_since() says otherwise.
  bool add(std::string_view text) {
    if (text.empty()) return true;
    const auto [id, is_new] = known_.emplace(stable_hash(text, 1), stable_hash(text, 2));
    if (is_new) unsettled_.push_back(*id);
    return is_new;
  }

  std::size_t mark() const { return unsettled_.size(); }

  void forget_since(std::size_t mark) {
    for (; unsettled_.size() > mark; unsettled_.pop_back()) known_.erase(unsettled_.back());
  }

  void settle() { unsettled_.clear(); }

 private:
  absl::flat_hash_set<Id> known_;
  std::vector<Id> unsettled_;
};

Ingester::Ingester() : ids_(std::make_unique<EventIds>()) {}

Ingester::Ingester(const Path& folder, const Path& log)
    : journal_(std::in_place, folder, log), ids_(std::make_unique<EventIds>()) {
  const std::vector<WantedColumn> wanted{{kPostedEventId, false}};
  const auto note_ids = [&](RecordSource& events) {
    for_records(events, [&](Record& record) {
      ids_->add(record.text(0, record.cells[0]));
      ids_->settle();
    });
  };
  Journal::Cursor cursor;
  journal_->read(cursor, [&](Journal::Kind kind, const Path& file, std::string lines, Index first_line) {
    if (kind == Journal::kEvents) note_ids(*json_lines_opener(file.string(), std::move(lines), {}, first_line)(wanted));
  });
  for (const Path& part : list_parts(log, folder)) {
    if (journal_part_number(part) > 0) note_ids(*open_records(part, {}, wanted));
  }
}

Ingester::~Ingester() = default;

/// A post that has passed its checks.
struct Ingester::Admitted {
  std::string lines;
  LiveFeed::Posted parsed;
  PostedLines::Remarks remarks;
  Index rows = 0;       // that are taken
  Index known_ids = 0;  // among those
  Index repeated = 0;
};

/// What the posts of one write share.
struct Ingester::Batch {
  using LinesById = absl::flat_hash_map<std::string, std::set<std::string>>;

  Journal::Kind kind;
  std::optional<PostedLines> lines;
  LinesById waiting;  // for this write, so the log does not have their impressions yet
};

Ingester::Admitted Ingester::admit_rows(const Post& post, LiveFeed& feed, Batch& batch) {
  const char* list = Post::kRouteNames[post.route];
  if (!batch.lines) batch.lines.emplace(batch.kind, feed);
  const JsonBody body(post.body);
  const std::vector<JsonValue>& rows = body.root().member(list, JsonValue::kList).items;
  Admitted admitted;
  Batch::LinesById own;
  for (const JsonValue& row : rows) {
    const std::string name = fmt::format("{}[{}]", list, &row - rows.data());
    std::string line = batch.lines->line_of(row, name, admitted.remarks);
    const JsonValue* id = post.route == Post::kEvents ? row.find(kPostedEventId) : nullptr;
    const std::string text(id != nullptr ? id->id(name + "." + kPostedEventId) : "");
    if (!ids_->add(text)) {
      const auto has_line = [&](const Batch::LinesById& all) {
        return all.contains(text) && all.at(text).contains(line);
      };
      const bool is_news =
          own.contains(text) || batch.waiting.contains(text)
              ? !has_line(own) && !has_line(batch.waiting)
              : feed.log().index().would_update(std::get<Segment>(feed.admit(batch.kind, name, line, post.now)[0]));
      ++(is_news ? admitted.known_ids : admitted.repeated);
      if (!is_news) continue;
    }
    admitted.lines += line;
    if (!text.empty()) own[text].insert(line);
    ++admitted.rows;
  }
  if (!admitted.lines.empty()) admitted.parsed = feed.admit(batch.kind, quote(list), admitted.lines, post.now);
  for (auto& [id, lines_of_id] : own) batch.waiting[id].merge(lines_of_id);
  return admitted;
}

std::vector<Ingester::Result> Ingester::take(std::span<const Post> posts, LiveFeed& feed) {
  constexpr std::array kKinds{Journal::kEvents, Journal::kItems, Journal::kUsers, Journal::kItems, Journal::kUsers};
  const bool removes = posts[0].route >= Post::kDeleteItem;
  Batch batch{kKinds[posts[0].route]};
  std::vector<Result> results(posts.size());
  std::vector<Admitted> admitted(posts.size());
  std::string journalled;
  for (std::size_t at = 0; at < posts.size(); ++at) {
    const std::size_t mark = ids_->mark();
    try {
      Admitted& own = admitted[at] = removes ? Admitted{.rows = 1} : admit_rows(posts[at], feed, batch);
      if (removes) own.parsed = feed.admit_removal(posts[at], own.lines);
      journalled +=
          as_one_request(posts[at].place ? Journal::with_stream_place(own.lines, *posts[at].place) : own.lines);
    } catch (...) {
      ids_->forget_since(mark);
      results[at] = {answer_for_failure()};
    }
  }

  try {
    if (journal_ && !journalled.empty()) journal_->append(batch.kind, journalled);
  } catch (const std::exception& error) {
    ids_->forget_since(0);
    throw Refusal(503, fmt::format("nothing was added, since the journal cannot be written: {}", error.what()));
  }
  ids_->settle();
  for (std::size_t at = 0; at < posts.size(); ++at) {
    auto& [answer, added, updated, repeated] = results[at];
    const Admitted& own = admitted[at];
    if (answer.status != 200) continue;
    const LogIndex::Changes changes = own.parsed.empty() ? LogIndex::Changes() : feed.apply(own.parsed);
    const Index taken = std::max<Index>(own.rows - changes.forgotten, 0);
    updated = std::min(std::max(changes.joined, own.known_ids), taken);
    added = taken - updated;
    repeated = own.repeated;
    Json json{{"added", added}, {"updated", updated}, {"repeated", repeated}, {"missing_columns", own.remarks.missing}};
    if (changes.forgotten > 0) json["forgotten"] = changes.forgotten;
    if (!own.remarks.ignored.empty()) json["ignored"] = own.remarks.ignored;
    answer.body = (removes ? Json{{"deleted", posts[at].body}} : json).dump();
  }
  return results;
}

}  // namespace din

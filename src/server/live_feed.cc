#include "server/live_feed.h"

#include <cmath>

#include "config/difference.h"
#include "core/log.h"

namespace din {
namespace {

/// Returns the first key by which two models would index the log differently.
std::optional<KeyDifference> difference_in_reading(const Config& one, const Config& other) {
  return first_difference(one.resolved, other.resolved,
                          {"/data/*", "/features/*", "/histories/*", "/tasks/*", "/model/shortlist/histories*"},
                          {"/data/dir", "/data/events*", "/data/*/file", "/data/cache", "/data/since",
                           "/data/valid_from", "/data/test_from", "/data/as_of", "/data/negative_rate",
                           "/tasks/*/logit_shift", "/tasks/*/weight", "/tasks/*/blend"});
}

AttributeOwner owner_of(Journal::Kind kind) { return kind == Journal::kItems ? kOfItems : kOfUsers; }

}  // namespace

void LiveFeed::add_arm(const std::string& name, double traffic, std::shared_ptr<ModelVersion> model, LogSpec spec,
                       const ItemRuleFlags& rules) {
  spec.items.keeps_sheet = true;
  const Config& config = model->model->config;
  const auto reads_alike = [&](const Copy& copy) {
    return !difference_in_reading(config, copy.arms[0]->model().config) &&
           copy.index().spec().shortlist_history == spec.shortlist_history;
  };
  auto copy = std::ranges::find_if(copies_, reads_alike);
  if (copy == copies_.end() && !copies_.empty()) {
    if (spec.logs[kMainLog].keys != specs()[0]->logs[kMainLog].keys)
      throw InputError(fmt::format(
          "{}: the models {} and {} name other columns for the user, the item or the time.\n  Train both on one log.",
          config.file, name, arms_[0].name));
    log_info("the model {} has other inputs than those before it, so it gets its own copy of the log", name);
  }
  auto service = std::make_unique<LogService>(std::move(model), std::move(spec), rules,
                                              copy != copies_.end() ? copy->arms[0] : nullptr);
  if (copy == copies_.end()) copy = copies_.emplace(copies_.end());
  copy->arms.push_back(arms_.emplace_back(Arm{name, traffic, std::move(service)}).log.get());
}

// Each arm draws a time from the user's id and its own name, at the rate of its traffic, and the earliest wins.
const LiveFeed::Arm& LiveFeed::arm_of(std::string_view user) const {
  if (arms_.size() == 1) return arms_[0];
  const std::string id = id_of_text(user, specs()[0]->logs[kMainLog].read.ids);
  return *std::ranges::min_element(arms_, {}, [&](const Arm& arm) {
    const double uniform = std::ldexp(static_cast<double>(stable_hash(id, stable_hash(arm.name)) >> 12) + 0.5, -52);
    return arm.traffic > 0 ? -std::log(uniform) / arm.traffic : HUGE_VAL;
  });
}

std::vector<const LogSpec*> LiveFeed::specs() const {
  std::vector<const LogSpec*> all;
  for (const Copy& copy : copies_) all.push_back(&copy.index().spec());
  return all;
}

const PostedTimes& LiveFeed::times() {
  for (Copy& copy : copies_) {
    if (!copy.times) copy.times.emplace(copy.index().store());
  }
  return *copies_.front().times;
}

LiveFeed::Posted LiveFeed::parse_attributes(AttributeOwner owner, const std::string& name, const std::string& lines,
                                            Index first_line) const {
  Posted posted;
  for (const Copy& copy : copies_)
    posted.emplace_back(PostedAttributes(copy.index().store(), owner).parse(name, lines, first_line));
  return posted;
}

LiveFeed::Posted LiveFeed::admit(Journal::Kind kind, const std::string& name, std::string& lines, Time now) {
  if (kind != Journal::kEvents) {
    PostedAttributes(log().index().store(), owner_of(kind)).complete(name, lines, log().index().last_time() + 1);
    return parse_attributes(owner_of(kind), name, lines, 0);
  }
  times();
  Posted posted;
  for (Copy& copy : copies_)
    posted.emplace_back(
        copy.times->parse(json_lines_opener(name, lines, copy.index().spec().logs[kMainLog].read), now));
  return posted;
}

LiveFeed::Posted LiveFeed::admit_removal(const Post& post, std::string& line) {
  const LogIndex& index = log().index();
  if (post.route == Post::kDeleteItem) {
    line = PostedAttributes(index.store(), kOfItems).line_that_deletes(post.body, index.last_time());
    return parse_attributes(kOfItems, "the request", line, 0);
  }
  const std::string user = id_of_text(post.body, index.spec().logs[kMainLog].read.ids);
  ForgottenUsers::Past past{.request = post.now};
  for (const Copy& copy : copies_) past.last_event = std::max(past.last_event, copy.index().last_event_of(user));
  line = PostedAttributes::line_that_forgets(user, past);
  Posted posted = parse_attributes(kOfUsers, "the request", line, 0);
  for (auto& own : posted) std::get<AttributePosts>(own).all[0].id = user;  // That saves the search for its hash.
  return posted;
}

LiveFeed::Posted LiveFeed::parse_stored(Journal::Kind kind, const Path& file, const std::string& lines,
                                        Index first_line) const {
  if (kind != Journal::kEvents) return parse_attributes(owner_of(kind), file.string(), lines, first_line);
  Posted posted;
  for (const LogSpec* spec : specs()) {
    TimeParser times(spec->time_format);  // What has been acknowledged stays, even if the log has another unit of time.
    posted.emplace_back(parse_more_events(
        *spec, json_lines_opener(file.string(), lines, spec->logs[kMainLog].read, first_line), times));
  }
  return posted;
}

LogIndex::Changes LiveFeed::apply(const Posted& posted) {
  const std::scoped_lock waiting(gate_);
  const std::scoped_lock writing(changing_);
  std::vector<LogIndex::Changes> all;
  for (const Copy& copy : copies_) {
    LogIndex& index = *copy.arms[0]->recommender().shared_index();
    const auto& own = posted[all.size()];
    all.push_back(own.index() == 0 ? index.add_events(std::get<Segment>(own))
                                   : index.apply(std::get<AttributePosts>(own)));
    for (LogService* arm : copy.arms) arm->follow(all.back());
  }
  return std::move(all[0]);
}

}  // namespace din

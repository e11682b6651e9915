#include "data/events/posted_join.h"

#include <algorithm>

#include "data/events/facts.h"

namespace din {
namespace {

std::pair<std::uint32_t, std::uint32_t> user_and_item(const std::uint32_t* line) {
  return {line[EventTable::kUserWord], line[EventTable::kItemWord]};
}

}  // namespace

std::vector<PostedJoin::Line> PostedJoin::lines_beside(const Line& line) const {
  std::vector<Line> lines;
  if (!join_.has_key(line.data())) return lines;
  const EventTable& table = store_.wide_impressions();
  const auto pair_of = [&](Index at) { return user_and_item(table.line(at)); };
  if (!std::exchange(has_stored_, true)) {
    for (std::uint32_t at = 0; at < table.size(); ++at) {
      if (join_.has_key(table.line(at))) stored_.push_back(at);
    }
    std::ranges::stable_sort(stored_, {}, pair_of);
  }
  const auto forgotten = forgotten_until_.find(line[EventTable::kUserWord]);
  const auto add = [&](const std::uint32_t* other) {
    if (forgotten != forgotten_until_.end() && EventTable::time_in(other) <= forgotten->second) return;
    if (join_.may_join(line.data(), other)) lines.emplace_back(other, other + line.size());
  };
  for (const Index at : std::ranges::equal_range(stored_, user_and_item(line.data()), {}, pair_of)) add(table.line(at));
  if (const auto found = posted_.find(user_and_item(line.data())); found != posted_.end()) {
    for (const Line& other : found->second) add(other.data());
  }
  return lines;
}

std::vector<PostedJoin::Fact> PostedJoin::facts_of(std::vector<Line> lines) const {
  if (lines.size() > 1) {
    std::ranges::stable_sort(lines, {}, [](const Line& line) { return EventTable::time_in(line.data()); });
    EventTable table(join_.columns());
    table.words = {lines.size() * table.width, {}};
    for (Index at = 0; at < table.size(); ++at) std::ranges::copy(lines[at], table.line(at));
    ThreadPool caller_alone(1);
    join_.run(table, {}, caller_alone, {});
    lines.resize(table.size());
    for (Index at = 0; at < table.size(); ++at) std::copy_n(table.line(at), table.width, lines[at].begin());
  }
  std::vector<Fact> facts;
  for (const Line& line : lines) {
    const auto fact_at = [&](Time time) {
      Line fact(store_.log(kMainLog).width);
      write_fact(join_, line.data(), time, fact);
      return fact;
    };
    const Line impression = fact_at(EventTable::time_in(line.data()));
    facts.push_back({impression});
    for_update_times(join_, line.data(), [&](Time time) { facts.push_back({impression, fact_at(time)}); });
  }
  std::sort(facts.begin(), facts.end());
  return facts;
}

PostedJoin::Change PostedJoin::change_by(Line line) const {
  join_.complete(line.data());
  std::vector<Line> lines = lines_beside(line);
  const std::vector<Fact> before = facts_of(lines);
  lines.push_back(std::move(line));
  const std::vector<Fact> after = facts_of(std::move(lines));
  const auto is_impression = [](const Fact& fact) { return fact.update.empty(); };
  Change change{.has_joined =
                    std::ranges::count_if(after, is_impression) <= std::ranges::count_if(before, is_impression)};
  std::set_difference(before.begin(), before.end(), after.begin(), after.end(), std::back_inserter(change.leaving));
  std::set_difference(after.begin(), after.end(), before.begin(), before.end(), std::back_inserter(change.joining));
  return change;
}

PostedJoin::Change PostedJoin::add(Line line) {
  Change change = change_by(line);
  join_.complete(line.data());
  if (join_.has_key(line.data())) posted_[user_and_item(line.data())].push_back(std::move(line));
  return change;
}

void PostedJoin::forget(std::uint32_t user, Time last) {
  Time& until = forgotten_until_.try_emplace(user, last).first->second;
  until = std::max(until, last);
}

}  // namespace din

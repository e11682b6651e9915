#include "score/recommend_input.h"

#include <map>

#include "core/log.h"
#include "data/formats/expressions.h"

namespace din {

ItemRules read_item_rules(const ItemRuleFlags& flags, const LogSpec& spec) {
  ItemRules rules;
  if (!flags.block.empty()) {
    const std::vector<WantedColumn> wanted{{spec.logs[kMainLog].keys[EventLines::kItem]}};
    for_records(*requests_opener(spec, {flags.block}, "--block")(wanted),
                [&](Record& record) { rules.blocked.emplace_back(id_of_cell(record, 0, record.cells[0])); });
    if (std::ranges::all_of(rules.blocked, [](const std::string& id) { return id.empty(); }) &&
        !flags.allows_empty_block)
      throw InputError(
          fmt::format("{}: this file of --block lists no item, so any could be recommended.\n  Check the step that "
                      "wrote it. If nothing is to be blocked, leave the file out or add --allow-empty-block.",
                      flags.block));
  }
  if (flags.where.empty()) return rules;
  if (spec.items.path.empty())
    throw InputError(
        "--catalogue-where reads the columns of --items, and the model has no such file.\n  List the unwanted items in "
        "--block.");
  ReadOptions options = spec.items.read;
  options.where = flags.where;
  options.setting_prefix = "--catalogue-";
  Vocabulary& allowed = rules.allowed.emplace();
  // Of an item that has changed, the last row counts.
  std::map<std::string, std::pair<Time, bool>> last_rows;
  EventLines times(spec.time_format);
  const std::vector<WantedColumn> wanted{
      {spec.items.key}, {kFilteredColumn, false}, {spec.items.time.empty() ? kNoColumn : spec.items.time, false}};
  for_records(*open_records(spec.items.path, options, wanted), [&](Record& record) {
    const std::pair row(times.time(record, 2).value_or(-kEndOfTime), record.cells[1].is_null());
    if (row.first >= spec.period.as_of.value_or(kEndOfTime) || (spec.items.time.empty() && !row.second)) return;
    auto& last = last_rows.try_emplace(std::string(id_of_cell(record, 0, record.cells[0])), row).first->second;
    last = std::max(last, row);
  });
  for (const auto& [item, row] : last_rows) {
    if (row.second) allowed.code_of(item);
  }
  return rules;
}

Requests requests_for_users(const LogIndex& index, const OpenRecords& users, const OpenRecords& candidates) {
  const EventStore& store = index.store();
  Requests requests;
  if (users) requests = index.read_requests(users, false, index.end());
  if (!candidates) {
    for (std::uint32_t user = 1; !users && user <= store.users().size(); ++user) {
      // The store also has the ids of the events that --as-of has left out.
      if (user <= store.listed_users() || !index.log(kMainLog).of_user(user).empty() ||
          !index.log(kEarlierLog).of_user(user).empty())
        requests.all.push_back(index.request_for(user, index.end()));
    }
    return requests;
  }

  Requests pairs = index.read_requests(candidates, true, index.end());
  const auto own_code = [&](const Vocabulary& dictionary, std::uint32_t code) {
    return users ? requests.unknown_ids.code_of(dictionary, pairs.unknown_ids.id_of(dictionary, code)) : code;
  };
  std::map<std::uint32_t, std::vector<std::uint32_t>> by_user;
  for (Request& pair : pairs.all) {
    const auto [found, is_new] = by_user.try_emplace(own_code(store.users(), pair.user()));
    if (pair.target() != 0)
      found->second.push_back(own_code(store.items(), std::exchange(pair.line[EventTable::kItemWord], 0)));
    if (is_new && !users) requests.all.push_back(index.request_for(pair.user(), pair.time()));
  }
  if (!users) requests.unknown_ids = std::move(pairs.unknown_ids);
  for (Request& request : requests.all) request.items = by_user[request.user()];
  return requests;
}

void require_shortlist(const Config& model) {
  if (!model.model.shortlist)
    throw InputError(
        fmt::format("{}: only a model with a shortlist has vectors.\n  din_init writes one with --shortlist, or for a "
                    "log without labels.",
                    model.file));
}

}  // namespace din

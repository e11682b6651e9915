#include "score/recommend_input.h"

#include <map>

#include "core/log.h"

namespace din {

ItemRules read_item_rules(const ItemRuleFlags& flags, LogSpec& spec) {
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
  spec.items.offered_where = flags.where;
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

void add_histories(const LogIndex& index, const OpenRecords& histories, bool adds_users, Requests& requests) {
  auto by_user = index.read_histories(histories, true, requests.unknown_ids);
  if (adds_users) {
    for (const auto& [user, lines] : by_user) requests.all.push_back(index.request_for(user, index.end()));
  }
  for (Request& request : requests.all) {
    if (!by_user.contains(request.user())) continue;
    const std::vector<std::uint32_t>& lines = by_user.at(request.user());
    // A request that is for the log's end comes after its own events too.
    for (std::size_t at = 0; at < lines.size() && request.time() >= index.end(); at += request.line.size()) {
      const Time time = EventTable::time_in(&lines[at]);
      const Time after = time != kEndOfTime ? std::max(request.time(), index.store().time_after(time)) : request.time();
      std::memcpy(request.line.data(), &after, sizeof after);
    }
    index.give_history(lines, adds_users, request);
  }
}

void add_exclusions(const LogIndex& index, const OpenRecords& pairs, Requests& requests) {
  const Requests all = index.read_requests(pairs, true, index.end());
  const auto own_code = [&](const Vocabulary& dictionary, std::uint32_t code) {
    return requests.unknown_ids.code_of(dictionary, all.unknown_ids.id_of(dictionary, code));
  };
  std::map<std::uint32_t, std::vector<std::uint32_t>> by_user;
  for (const Request& pair : all.all)
    by_user[own_code(index.store().users(), pair.user())].push_back(own_code(index.store().items(), pair.target()));
  for (Request& request : requests.all) request.excluded = by_user[request.user()];
}

Request request_for_similar(const LogIndex& index, std::string_view item) {
  Request request = index.request_for(0, index.end());
  request.line[EventTable::kItemWord] =
      index.store().items().find(id_of_text(item, index.spec().logs[kMainLog].read.ids));
  if (request.target() == 0)
    throw InputError(fmt::format(
        "neither the catalogue nor the log has the item {}, so none is similar to it.\n  Check its id.", quote(item)));
  return request;
}

Requests requests_for_similar(const LogIndex& index, const OpenRecords& items) {
  Requests requests;
  for_records(*items({{index.spec().logs[kMainLog].keys[EventLines::kItem]}}), [&](Record& record) {
    requests.all.push_back(request_for_similar(index, id_of_cell(record, 0, record.cells[0])));
  });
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

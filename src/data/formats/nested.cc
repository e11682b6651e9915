#include "data/formats/nested.h"

#include <fmt/ranges.h>

#include <optional>

#include "core/log.h"
#include "data/formats/readers.h"

namespace din {
namespace {

/// Returns what is left of `path` if it starts with that key.
std::optional<std::string_view> path_after(std::string_view key, std::string_view path) {
  if (path == key) return "";
  const bool goes_on = path.size() > key.size() + 1 && path[key.size()] == '.' && path.starts_with(key);
  return goes_on ? std::optional(path.substr(key.size() + 1)) : std::nullopt;
}

}  // namespace

NestedRow::NestedRow(const FileSyntax& syntax) : syntax_(syntax) {
  for (std::size_t column = 0; column < syntax.columns.size(); ++column) {
    if (syntax.columns[column].name.find('.') != std::string::npos) dotted_.push_back(column);
  }
  clear();
}

bool NestedRow::is_wanted(std::string_view key) const {
  return std::ranges::any_of(
      dotted_, [&](std::size_t column) { return !path_after(key, syntax_.columns[column].name).value_or("").empty(); });
}

bool NestedRow::may_be_wanted(std::string_view key) const {
  return key == "key" || key == "value" || std::ranges::any_of(dotted_, [&](std::size_t column) {
           return syntax_.columns[column].name.find(key) != std::string::npos;
         });
}

std::size_t NestedRow::member(std::size_t object, std::string_view key) const {
  for (std::size_t at = object + 1; nodes_[object].kind == kObject && at < nodes_[object].end; at = nodes_[at].end) {
    if (nodes_[at].key == key) return at;
  }
  return 0;
}

bool NestedRow::holds_pairs(std::size_t list) const {
  return nodes_[list].end > list + 1 && member(list + 1, "key") > 0 && member(list + 1, "value") > 0;
}

NestedRow::Found NestedRow::find(std::size_t node, std::string_view path) const {
  const Node& own = nodes_[node];
  if (path.empty()) return {node};
  if (own.kind == kList) {
    if (holds_pairs(node) && !path_after("key", path) && !path_after("value", path)) return find_in_pairs(node, path);
    if (own.end > node + 1 && nodes_[node + 1].end == own.end) return find(node + 1, path);
    return own.chosen > 0 ? find(own.chosen, path) : Found{node, true};
  }
  Found best;
  std::size_t longest = 0;
  for (std::size_t at = node + 1; at < own.end; at = nodes_[at].end) {
    const std::optional<std::string_view> rest = path_after(nodes_[at].key, path);
    if (!rest || nodes_[at].key.size() < longest) continue;
    if (const Found found = find(at, *rest); found.node > 0)
      std::tie(best, longest) = std::pair(found, nodes_[at].key.size());
  }
  return best;
}

NestedRow::Found NestedRow::find_in_pairs(std::size_t list, std::string_view path) const {
  for (std::size_t pair = list + 1; pair < nodes_[list].end; pair = nodes_[pair].end) {
    const std::size_t key = member(pair, "key");
    const std::size_t value = member(pair, "value");
    if (key == 0 || value == 0 || nodes_[key].cell.is_list()) continue;
    const std::optional<std::string_view> rest = path_after(nodes_[key].cell.text(), path);
    if (!rest) continue;
    if (!rest->empty() || nodes_[value].kind != kObject) return find(value, *rest);
    // Such a value has a member for each type, of which one is set.
    for (std::size_t typed = value + 1; typed < nodes_[value].end; typed = nodes_[typed].end) {
      if (!nodes_[typed].cell.is_null()) return {typed};
    }
  }
  return {};
}

void NestedRow::give_nested_events(Record& record, RecordSink& sink) {
  if (nodes_.size() > kMostNestedValues)
    record.refuse(fmt::format("the row has more than {} nested values", kMostNestedValues), "Split it into several.");
  nodes_[0].end = nodes_.size();
  unset_.clear();
  std::ranges::copy_if(dotted_, std::back_inserter(unset_), [&](std::size_t at) { return record.cells[at].is_null(); });
  go_through(0, unset_, record, sink);
}

void NestedRow::go_through(std::size_t outer, std::span<std::size_t> columns, Record& record, RecordSink& sink) {
  std::size_t list = 0;
  std::size_t waiting = 0;  // So many columns lie in that list. They move to the front.
  for (std::size_t& column : columns) {
    const auto [at, is_on_the_way] = find(0, record.name(column));
    const Node& node = nodes_[at];
    const bool is_empty_list = node.kind == kList && node.end == at + 1;
    if (is_on_the_way && is_empty_list && syntax_.columns[column].is_item) return;
    if (is_on_the_way && !is_empty_list) {
      if (at < outer || at >= nodes_[outer].end || (list > 0 && at != list))
        record.refuse(fmt::format("{} lies in a second list of several objects, so an event could have any of them",
                                  record.name(column)),
                      "Name the members of one list only.");
      list = at;
      std::swap(column, columns[waiting++]);
      continue;
    }
    if (at > 0 && node.kind != kValue && !is_empty_list)
      record.refuse(fmt::format("{} holds an object", record.name(column)), "Name one of its members, after a dot.");
    record.cells[column] = is_empty_list && !is_on_the_way ? Cell::list({}) : node.cell;
  }
  if (list == 0) return sink.add(record);
  Node& node = nodes_[list];
  for (node.chosen = list + 1; node.chosen < node.end; node.chosen = nodes_[node.chosen].end)
    go_through(node.chosen, columns.first(waiting), record, sink);
  node.chosen = 0;
}

void NestedRow::list_paths(NestedPaths& paths) {
  for (std::size_t at = 1; at < nodes_.size(); at = nodes_[at].end)
    list_paths(at, std::string(nodes_[at].key), false, paths);
}

void NestedRow::list_paths(std::size_t node, const std::string& path, bool is_in_list, NestedPaths& paths) const {
  constexpr std::size_t kMostPaths = 10'000;
  const Node& own = nodes_[node];
  if (paths.size() >= kMostPaths) return;
  if (own.end == node + 1 && own.kind != kObject) paths.emplace(path, is_in_list);
  if (own.kind == kList && holds_pairs(node)) paths.emplace(path + ".*", true);
  for (std::size_t at = node + 1; at < own.end; at = nodes_[at].end)
    list_paths(at, own.kind == kList ? path : fmt::format("{}.{}", path, nodes_[at].key),
               is_in_list || own.kind == kList, paths);
}

int place_of_path(const Header& header, std::string_view path) {
  const auto is_it = [&](const auto& known) {
    const std::string_view name = known.first;
    return name == path || (name.ends_with(".*") && path.starts_with(name.substr(0, name.size() - 1)));
  };
  if (std::ranges::none_of(header.paths, is_it)) return -1;
  const auto found =
      std::ranges::find_if(header.names, [&](const std::string& name) { return path_after(name, path).has_value(); });
  return found != header.names.end() ? static_cast<int>(found - header.names.begin()) : -1;
}

void refuse_missing_path(const std::string& file, const std::string& column, const Header& header,
                         std::string_view way_out) {
  constexpr std::size_t kMostShown = 60;
  std::vector<std::string> names;
  for (const auto& [path, is_in_list] : header.paths) {
    if (path.find('.') != path.npos) names.push_back(path.substr(0, 120));
  }
  if (names.empty()) refuse_missing_column(file, column, header.names, way_out);
  std::ranges::stable_partition(
      names, [&](const std::string& name) { return name.starts_with(column.substr(0, column.find('.'))); });
  const std::string listed = fmt::format("{}\n  The nested columns are: {}{}.", way_out,
                                         fmt::join(std::span(names).first(std::min(names.size(), kMostShown)), ", "),
                                         names.size() > kMostShown ? ", and more" : "");
  names.insert(names.begin(), header.names.begin(), header.names.end());
  refuse_missing_column(file, column, names, listed);
}

}  // namespace din

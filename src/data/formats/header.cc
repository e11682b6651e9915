#include <algorithm>
#include <cctype>
#include <map>
#include <set>

#include "core/log.h"
#include "data/formats/readers.h"

namespace din {
namespace {

/// Finds columns among a header's names, whatever their letter case and outer spaces.
class NameIndex {
 public:
  NameIndex(const std::vector<std::string>& names, const std::vector<WantedColumn>& columns) : names_(names) {
    for (const WantedColumn& column : columns) spelt_exactly_.insert(column.name);
    for (int place = 0; place < std::ssize(names); ++place) {
      const std::string key = lower_case(trimmed(names[place]));
      places_[key].push_back(place);
      if (const std::string_view type = type_in_name(key); !type.empty())
        places_without_type_[key.substr(0, key.size() - type.size() - 1)].push_back(place);
    }
  }

  /// A name that another wanted column spells exactly belongs to that one.
  std::vector<int> matches_of(const WantedColumn& column) const {
    const std::string key = lower_case(trimmed(column.name));
    if (!places_.contains(key))
      return places_without_type_.contains(key) ? places_without_type_.at(key) : std::vector<int>();
    std::vector<int> found = places_.at(key);
    std::erase_if(found,
                  [&](int place) { return names_[place] != column.name && spelt_exactly_.contains(names_[place]); });
    return found;
  }

 private:
  const std::vector<std::string>& names_;
  std::set<std::string_view> spelt_exactly_;
  std::map<std::string, std::vector<int>> places_;
  std::map<std::string, std::vector<int>> places_without_type_;
};

}  // namespace

std::string lower_case(std::string_view text) {
  std::string lower(text);
  for (char& letter : lower) letter = static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
  return lower;
}

std::string_view type_in_name(std::string_view name) {
  const std::size_t colon = name.rfind(':');
  const std::string_view type = colon == name.npos ? "" : name.substr(colon + 1);
  return type == "token" || type == "token_seq" || type == "float" || type == "float_seq" ? type : "";
}

bool names_one_column(std::string_view first, std::string_view second) {
  std::string shorter = lower_case(trimmed(first));
  std::string longer = lower_case(trimmed(second));
  if (shorter.size() > longer.size()) shorter.swap(longer);
  return shorter == longer || (!type_in_name(longer).empty() && shorter == longer.substr(0, longer.rfind(':')));
}

bool is_named(const std::vector<std::string>& names, std::string_view column) {
  return std::ranges::any_of(names, [&](const std::string& name) { return names_one_column(name, column); });
}

std::size_t count_matches(const std::vector<std::string>& names, const std::vector<WantedColumn>& columns) {
  const NameIndex index(names, columns);
  return std::count_if(columns.begin(), columns.end(),
                       [&](const WantedColumn& column) { return !index.matches_of(column).empty(); });
}

void refuse_missing_column(const std::string& place, const std::string& column, const std::vector<std::string>& names,
                           std::string_view way_out) {
  constexpr std::size_t kMostShown = 200;
  std::vector<std::string> shown;
  for (std::size_t at = 0; at < std::min(names.size(), kMostShown); ++at) shown.push_back(names[at].substr(0, 80));
  throw InputError(
      fmt::format("{}: the column {} is missing.{}\n  {}", place, quote(column), suggest(column, shown), way_out));
}

Header match_columns(std::vector<std::string> names, const std::vector<WantedColumn>& columns, const std::string& place,
                     std::string_view way_out) {
  Header header{std::move(names)};
  const NameIndex index(header.names, columns);
  for (const WantedColumn& column : columns) {
    const std::vector<int> places = index.matches_of(column);
    if (places.size() > 1) {
      throw InputError(fmt::format("{}: both {} and {} match the column {}.\n  Rename or remove one of them.", place,
                                   quote(header.names[places[0]]), quote(header.names[places[1]]), quote(column.name)));
    }
    header.places.push_back(places.empty() ? -1 : places[0]);
  }
  for (std::size_t column = 0; column < columns.size(); ++column) {
    if (header.has(column) || !columns[column].required) continue;
    const std::set<int> claimed(header.places.begin(), header.places.end());
    std::vector<std::string> unclaimed;
    for (int at = 0; at < std::ssize(header.names); ++at) {
      if (!claimed.contains(at)) unclaimed.push_back(header.names[at]);
    }
    refuse_missing_column(place, columns[column].name, unclaimed, way_out);
  }
  return header;
}

}  // namespace din

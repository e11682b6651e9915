#include <algorithm>
#include <cctype>

#include "core/log.h"
#include "formats/readers.h"

namespace din {
namespace {

/// A name that another wanted column spells exactly belongs to that one.
std::vector<int> matches_of(const WantedColumn& column, const std::vector<std::string>& names,
                            const std::vector<WantedColumn>& columns) {
  const std::string key = lower_case(trimmed(column.name));
  std::vector<int> places;
  for (int place = 0; place < std::ssize(names); ++place) {
    const std::string& name = names[place];
    const auto spells_it = [&](const WantedColumn& other) { return other.name == name; };
    if (trimmed(name).size() != key.size() || lower_case(trimmed(name)) != key) continue;
    if (name == column.name || std::none_of(columns.begin(), columns.end(), spells_it)) places.push_back(place);
  }
  return places;
}

}  // namespace

std::string lower_case(std::string_view text) {
  std::string lower(text);
  for (char& letter : lower) letter = static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
  return lower;
}

std::size_t count_matches(const std::vector<std::string>& names, const std::vector<WantedColumn>& columns) {
  return std::count_if(columns.begin(), columns.end(),
                       [&](const WantedColumn& column) { return !matches_of(column, names, columns).empty(); });
}

void refuse_missing_column(const std::string& place, const std::string& column, const std::vector<std::string>& names,
                           std::string_view way_out) {
  constexpr std::size_t kMostShown = 200;
  std::vector<std::string> shown;
  for (std::size_t at = 0; at < std::min(names.size(), kMostShown); ++at) shown.push_back(names[at].substr(0, 80));
  throw InputError(
      fmt::format("{}: the column {} is missing.{}\n  {}", place, quote(column), suggest(column, shown), way_out));
}

Header match_columns(std::vector<std::string> names, const std::vector<WantedColumn>& columns,
                     const std::string& place) {
  Header header{std::move(names)};
  for (const WantedColumn& column : columns) {
    const std::vector<int> places = matches_of(column, header.names, columns);
    if (places.size() > 1) {
      throw InputError(fmt::format("{}: both {} and {} match the column {}.\n  Rename or remove one of them.", place,
                                   quote(header.names[places[0]]), quote(header.names[places[1]]), quote(column.name)));
    }
    header.places.push_back(places.empty() ? -1 : places[0]);
  }
  for (std::size_t column = 0; column < columns.size(); ++column) {
    if (header.has(column) || !columns[column].required) continue;
    std::vector<std::string> unclaimed;
    for (int at = 0; at < std::ssize(header.names); ++at) {
      if (std::find(header.places.begin(), header.places.end(), at) == header.places.end())
        unclaimed.push_back(header.names[at]);
    }
    refuse_missing_column(place, columns[column].name, unclaimed);
  }
  return header;
}

}  // namespace din

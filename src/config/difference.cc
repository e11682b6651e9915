#include "config/difference.h"

#include <fnmatch.h>

#include <algorithm>
#include <unordered_map>

#include "config/document.h"

namespace din {
namespace {

/// The values of a JSON document that are neither objects nor lists, each under its pointer.
struct Leaves {
  explicit Leaves(const std::string& text) { add(Json::parse(text), Json::json_pointer()); }

  void add(const Json& value, const Json::json_pointer& pointer) {
    if (!value.is_structured()) {
      values[keys.emplace_back(pointer.to_string())] = value;
      return;
    }
    for (const auto& item : value.items()) add(item.value(), pointer / item.key());
  }

  Json at(const std::string& key) const { return values.contains(key) ? values.at(key) : Json(); }

  std::vector<std::string> keys;  // in the document's order
  std::unordered_map<std::string, Json> values;
};

}  // namespace

std::vector<KeyDifference> differences(const std::string& ours, const std::string& theirs,
                                       const std::vector<std::string>& only, const std::vector<std::string>& but) {
  std::vector<KeyDifference> found;
  if (ours == theirs) return found;
  const Leaves left(ours);
  const Leaves right(theirs);
  for (const Leaves* side : {&left, &right}) {
    for (std::string key : side->keys) {
      if (side == &right && left.values.contains(key)) continue;
      const auto matches = [&](const std::string& pattern) { return fnmatch(pattern.c_str(), key.c_str(), 0) == 0; };
      const Json own = left.at(key);
      const Json other = right.at(key);
      if (own == other || std::none_of(only.begin(), only.end(), matches) ||
          std::any_of(but.begin(), but.end(), matches))
        continue;
      std::replace(key.begin(), key.end(), '/', '.');
      found.push_back({key.substr(1), own.dump(), other.dump()});
    }
  }
  return found;
}

std::optional<KeyDifference> first_difference(const std::string& ours, const std::string& theirs,
                                              const std::vector<std::string>& only,
                                              const std::vector<std::string>& but) {
  const std::vector<KeyDifference> found = differences(ours, theirs, only, but);
  return found.empty() ? std::nullopt : std::optional(found[0]);
}

}  // namespace din

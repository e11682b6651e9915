#include "config/difference.h"

#include <fnmatch.h>

#include <algorithm>

#include "config/document.h"

namespace din {

std::optional<KeyDifference> first_difference(const std::string& ours, const std::string& theirs,
                                              const std::vector<std::string>& only,
                                              const std::vector<std::string>& but) {
  const Json left = Json::parse(ours).flatten();
  const Json right = Json::parse(theirs).flatten();
  for (const Json* side : {&left, &right}) {
    for (const auto& item : side->items()) {
      std::string key = item.key();
      const auto matches = [&](const std::string& pattern) { return fnmatch(pattern.c_str(), key.c_str(), 0) == 0; };
      const Json own = left.value(key, Json());
      const Json other = right.value(key, Json());
      if (own == other || std::none_of(only.begin(), only.end(), matches) ||
          std::any_of(but.begin(), but.end(), matches))
        continue;
      std::replace(key.begin(), key.end(), '/', '.');
      return KeyDifference{key.substr(1), own.dump(), other.dump()};
    }
  }
  return std::nullopt;
}

}  // namespace din

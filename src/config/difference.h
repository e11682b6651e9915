#pragma once

#include <optional>
#include <string>
#include <vector>

namespace din {

struct KeyDifference {
  std::string key;  // as for --set
  std::string ours;
  std::string theirs;
};

/// Returns the values in which two JSON documents differ, among the keys that match a pattern of `only`, and none of
/// `but`. A pattern is as "/tables/*/dim", where a star also matches slashes. An absent key is null.
std::vector<KeyDifference> differences(const std::string& ours, const std::string& theirs,
                                       const std::vector<std::string>& only, const std::vector<std::string>& but = {});
/// Returns the first of those.
std::optional<KeyDifference> first_difference(const std::string& ours, const std::string& theirs,
                                              const std::vector<std::string>& only,
                                              const std::vector<std::string>& but = {});

}  // namespace din

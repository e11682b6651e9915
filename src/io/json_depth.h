#pragma once

#include <string>
#include <string_view>

namespace din {

/// None of din's own files nests deeper.
inline constexpr int kDeepestJson = 64;

/// Returns `json`, or throws InputError, naming `file`, if its values nest deeper than `deepest`. The JSON library
/// copies, compares and prints values by recursion, so every text from outside passes through here before it is parsed.
std::string_view shallow_json(std::string_view json, const std::string& file, int deepest = kDeepestJson);

}  // namespace din

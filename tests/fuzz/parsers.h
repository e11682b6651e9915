// Each of din's own parsers, for libFuzzer and for the seeded tests. Any bytes give a result or an InputError.
#pragma once

#include <functional>
#include <map>
#include <string>
#include <vector>

namespace din::test {

struct FuzzedParser {
  /// Throws InputError for bytes that it refuses, and std::logic_error if a result breaks its contract.
  std::function<void(const std::string& bytes)> parse;
  std::vector<std::string> seeds;  // all valid
};

const std::map<std::string, FuzzedParser>& fuzzed_parsers();

}  // namespace din::test

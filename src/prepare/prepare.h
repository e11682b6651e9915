#pragma once

#include "prepare/files.h"
#include "prepare/recipe.h"

namespace din {

struct PrepareOptions {
  LogFiles files;
  std::string output;
  std::string model;  // whose recipe to reuse
  std::string since;
  std::string valid_from;
  std::string test_from;
  std::string as_of;
  bool force = false;
  Recipe recipe;
};

/// Writes train.jsonl, valid.jsonl, test.jsonl and config.json or, for requests, score.jsonl. Each file appears whole,
/// and none before all are ready. Returns a summary for people.
std::string prepare_rows(const PrepareOptions& options);

}  // namespace din

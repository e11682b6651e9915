#pragma once

#include "config/recipe/recipe.h"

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
  bool lists_seen = false;  // in the rows to be scored
  Recipe recipe;
  IsGiven is_given;
};

/// Writes train.jsonl, valid.jsonl, test.jsonl and config.json or, for requests, score.jsonl. They appear together.
/// Returns a summary for people.
std::string prepare_rows(const PrepareOptions& options);

}  // namespace din

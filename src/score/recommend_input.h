// What a Recommender is told besides the log: which items may be chosen, and for whom.
#pragma once

#include "score/log_input.h"
#include "score/recommender.h"
#include "score/saved_model.h"

namespace din {

struct ItemRuleFlags {
  std::string block;  // a file with a column of items
  std::string where;  // an SQLite expression over the catalogue's columns
  bool allows_empty_block = false;
};

/// Throws InputError.
ItemRules read_item_rules(const ItemRuleFlags& flags, const LogSpec& spec);

/// Returns a request for each row of `users` or, if that is null, for each user of `candidates`, or else of the store.
/// `candidates` has a user and an item in each row, and a user whom it lacks then gets no item. Throws InputError.
Requests requests_for_users(const LogIndex& index, const OpenRecords& users, const OpenRecords& candidates);

/// Throws InputError unless the model has vectors to export.
void require_shortlist(const Config& model);

}  // namespace din

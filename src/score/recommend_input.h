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

/// Gives `spec` the condition. Throws InputError.
ItemRules read_item_rules(const ItemRuleFlags& flags, LogSpec& spec);

/// Returns a request for each row of `users` or, if that is null, for each user of `candidates`, or else of the store.
/// `candidates` has a user and an item in each row, and a user whom it lacks then gets no item. Throws InputError.
Requests requests_for_users(const LogIndex& index, const OpenRecords& users, const OpenRecords& candidates);

/// Gives the requests their users' events among `histories`. If it `adds_users`, each of those first gets a request.
/// These four throw InputError.
void add_histories(const LogIndex& index, const OpenRecords& histories, bool adds_users, Requests& requests);
/// Has the requests leave out their users' items among `pairs`.
void add_exclusions(const LogIndex& index, const OpenRecords& pairs, Requests& requests);

/// Returns the request for the items that are similar to one, or to each of some.
Request request_for_similar(const LogIndex& index, std::string_view item);
Requests requests_for_similar(const LogIndex& index, const OpenRecords& items);

/// Throws InputError unless the model has vectors to export.
void require_shortlist(const Config& model);

}  // namespace din

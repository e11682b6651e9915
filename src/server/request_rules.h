// The keys of a request that choose among the items.
#pragma once

#include "score/recommender.h"
#include "server/json_body.h"

namespace din {

/// Returns a whole number from `least` on, but at most 2^53. Throws InputError, calling the value `name`.
Index whole_number_of(const JsonValue& value, const std::string& name, Index least);
double number_of(const JsonValue& value, std::string_view name);

/// Throws a Refusal if a request has more of something than the limit.
void require_at_most(Index count, Index limit, std::string_view things);

/// Reads `where`, `cap` and `offset` into the options. The conditions may name `most_values` in all. Throws InputError,
/// or a Refusal beyond a limit.
void read_request_rules(const JsonValue& body, Index most_values, RecommendOptions& options);

}  // namespace din

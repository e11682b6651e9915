#pragma once

#include <optional>

#include "api/log_service.h"
#include "server/json_body.h"
#include "server/message.h"

namespace din {

/// The body of POST /rank. It points into that.
struct RankRequest {
  /// Throws InputError, or a Refusal if it names or asks for more than `most_items`.
  RankRequest(const JsonValue& body, Index most_items);

  /// Returns whether the two can be answered by one call, which saves a pass over the catalogue.
  bool goes_with(const RankRequest& other) const {
    return !context && !other.context && options.top == other.options.top &&
           options.excludes_seen == other.options.excludes_seen && options.blend == other.options.blend;
  }

  /// Appends it to `requests`, which must be empty if it has a context. Without a time of its own it is for `now`.
  /// Returns the keys of its context that the model does not read. Throws InputError, and then adds nothing.
  std::vector<std::string_view> add_to(Requests& requests, const LogService& log, Time now) const;

  std::string_view user;
  std::optional<std::vector<std::string_view>> items;
  std::string_view time;
  const JsonValue* context = nullptr;
  RecommendOptions options;
};

HttpAnswer ranking_answer(const Recommendation& best, const Requests& requests, const LogService& log,
                          std::span<const std::string_view> ignored);

}  // namespace din

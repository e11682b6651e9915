#pragma once

#include <optional>

#include "server/json_body.h"
#include "server/live_feed.h"

namespace din {

/// The body of POST /rank, or of POST /similar. It points into that.
struct RankRequest {
  /// Throws InputError, or a Refusal if it names or asks for more than `most_items`, or passes another limit.
  RankRequest(const JsonValue& body, Index most_items, bool finds_similar = false);

  /// Returns whether the two can be answered by one call, which saves a pass over the catalogue.
  bool goes_with(const RankRequest& other) const;

  /// Throws InputError if it names an arm that the feed lacks.
  const LiveFeed::Arm& arm_in(const LiveFeed& feed) const;

  /// Appends it to `requests`, which must be empty if it has a context. Without a time of its own it is for `now`.
  /// Returns the keys of its context that the model does not read. Throws InputError, and then adds nothing.
  std::vector<std::string_view> add_to(Requests& requests, const LogService& log, Time now) const;

  std::string_view user;  // It is empty for a visitor, who has a history.
  std::string_view item;  // whose neighbours are wanted
  std::string_view arm;
  std::optional<std::vector<std::string_view>> items;
  std::vector<std::string_view> excluded;
  std::string_view time;
  const JsonValue* context = nullptr;
  const JsonValue* history = nullptr;
  RecommendOptions options;
};

/// It is told of each request that has got its list.
using RankingObserver = std::function<void(const LiveFeed::Arm&, const Request&)>;

/// Answers some requests to one of those two routes. Neighbours that can be are scored together.
std::vector<HttpAnswer> answer_rankings(LiveFeed& feed, std::span<const std::string_view> bodies, bool finds_similar,
                                        Index most_items, Time now, const RankingObserver& observe = {});

}  // namespace din

#pragma once

#include <array>
#include <compare>
#include <optional>

#include "data/events/times.h"
#include "server/message.h"

namespace din {

/// Where an entry stands in the replicas' stream. The place 0-0 lies before all.
struct StreamPlace {
  /// Reads what to_text() writes, such as 1709251200000-3. Anything else is 0-0.
  static StreamPlace from_text(std::string_view text);
  std::string to_text() const;

  auto operator<=>(const StreamPlace&) const = default;

  std::uint64_t milliseconds = 0;
  std::uint64_t number = 0;
};

/// A request that changes a server's log.
struct Post {
  enum Route { kEvents, kItems, kUsers, kDeleteItem, kForgetUser };
  /// As the metrics and the stream call them.
  static constexpr std::array kRouteNames{"events", "items", "users", "delete_item", "delete_user"};

  Route route;
  std::string body;  // For the last two routes, it is the id.
  Time now = 0;      // when it was received
  std::optional<StreamPlace> place;
};

/// Returns the route that a path is, or lies under, if it is one of a post's.
std::optional<Post::Route> route_of_post(std::string_view path);

inline const char* method_of(Post::Route route) { return route >= Post::kDeleteItem ? "DELETE" : "POST"; }

/// The path must be of a post's route. Throws InputError for an id that is empty or no text.
Post post_of_request(HttpRequest request, Time now);

Time time_now();

}  // namespace din

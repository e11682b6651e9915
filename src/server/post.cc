#include "server/post.h"

#include <charconv>
#include <chrono>

#include "core/log.h"
#include "data/formats/record.h"
#include "io/text.h"

namespace din {
namespace {

std::string id_in_path(std::string_view escaped) {
  std::string id;
  for (std::size_t at = 0; at < escaped.size(); ++at) {
    auto letter = static_cast<unsigned char>(escaped[at]);
    if (letter == '%') {
      const std::string_view digits = escaped.substr(at + 1, 2);
      if (std::from_chars(digits.data(), digits.data() + digits.size(), letter, 16).ptr != digits.data() + 2)
        throw InputError(fmt::format("the id {} has a stray %.\n  Write that sign as %25.", quote(escaped)));
      at += 2;
    }
    id += static_cast<char>(letter);
  }
  if (trimmed(id).empty() || !is_text(id))
    throw InputError(fmt::format("the id {} is empty, or no UTF-8 text.\n  Put it after the slash, percent-encoded.",
                                 quote(escaped)));
  return id;
}

}  // namespace

StreamPlace StreamPlace::from_text(std::string_view text) {
  StreamPlace place;
  const char* end = text.data() + text.size();
  const char* dash = std::from_chars(text.data(), text.data() + text.size(), place.milliseconds).ptr;
  return dash != end && *dash == '-' && std::from_chars(dash + 1, end, place.number).ptr == end ? place : StreamPlace();
}

std::string StreamPlace::to_text() const { return fmt::format("{}-{}", milliseconds, number); }

std::optional<Post::Route> route_of_post(std::string_view path) {
  if (path == "/events") return Post::kEvents;
  if (path == "/items") return Post::kItems;
  if (path == "/users") return Post::kUsers;
  if (path.starts_with("/items/")) return Post::kDeleteItem;
  if (path.starts_with("/users/")) return Post::kForgetUser;
  return std::nullopt;
}

Post post_of_request(HttpRequest request, Time now) {
  const Post::Route route = *route_of_post(request.path);
  if (route < Post::kDeleteItem) return {route, std::move(request.body), now};
  return {route, id_in_path(std::string_view(request.path).substr(request.path.find('/', 1) + 1)), now};
}

Time time_now() { return std::chrono::nanoseconds(std::chrono::system_clock::now().time_since_epoch()).count(); }

}  // namespace din

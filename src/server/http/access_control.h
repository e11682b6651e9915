#pragma once

#include <optional>
#include <string>

#include "server/message.h"

namespace din {

/// Says who may call the server.
class AccessControl {
 public:
  /// The headers that it goes by. One that is absent is empty.
  struct Caller {
    std::string_view path;
    std::string_view host;
    std::string_view authorization;
    std::string_view fetch_site;
    bool has_origin;
  };

  /// Throws InputError if `address` is not loopback and nothing guards it, unless it `is_allowed_open`.
  AccessControl(const std::string& address, bool is_loopback, const std::string& token_file, bool is_allowed_open);

  /// Returns the answer for a caller who is turned away.
  std::optional<HttpAnswer> refusal_for(const Caller& caller) const;

 private:
  std::string token_;
  bool checks_host_;
};

}  // namespace din

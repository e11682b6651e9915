#pragma once

#include <memory>

#include "server/post_stream.h"

namespace din {

/// A stream of Redis or Valkey, and who may use it.
struct RedisAddress {
  /// Reads redis://[USER@]HOST[:PORT]/KEY. The password comes from that file or else from DIN_STREAM_PASSWORD, if there
  /// is one. Throws InputError, whose message never has a password.
  RedisAddress(const std::string& url, const std::string& password_file);

  std::string user;
  std::string host;
  int port = 6379;
  std::string key;
  std::string password;
};

/// It connects when it is first used. Each post trims the entries that are older than `retention`.
std::unique_ptr<PostStream> open_redis_stream(const RedisAddress& address, Time retention);

}  // namespace din

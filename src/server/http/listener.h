#pragma once

#include <functional>
#include <memory>

#include "core/tensor.h"
#include "server/http/access_control.h"
#include "server/http/work_queue.h"

namespace din {

struct ListenOptions {
  std::string host = "127.0.0.1";
  Index port = 8000;
  std::string token_file;
  bool is_allowed_open = false;
  Index most_body_bytes = Index{8} << 20;
  Index most_connections = 1024;
  double timeout = 30;  // in seconds: for a request's header, for its body, and for the answer
};

/// HTTP/1.1 on Boost.Beast. No thread ever waits for a client, so a slow one holds nothing but its connection.
class Listener {
 public:
  /// `handle` gets each request that has passed the access control and the limits, on any of the threads. `observe` is
  /// told of every answer, with the seconds since its header arrived.
  struct Handlers {
    std::function<void(Call)> handle;
    std::function<void(const std::string& path, int status, double seconds)> observe;
  };

  /// Binds the address. Throws InputError or RunError.
  explicit Listener(const ListenOptions& options);
  /// Accepts no more, and waits for the requests under way.
  ~Listener();
  Listener(const Listener&) = delete;
  Listener& operator=(const Listener&) = delete;

  /// Returns the address that it now listens on, as a URL.
  std::string start(Handlers handlers, int threads);

 private:
  class Connection;
  struct State;

  std::unique_ptr<State> state_;
};

}  // namespace din

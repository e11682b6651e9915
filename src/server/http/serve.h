#pragma once

#include "server/http/listener.h"
#include "server/http/routes.h"

namespace din {

struct ServeOptions {
  ServedFiles files;  // The threads of its device are the requests that are scored at a time.
  ListenOptions listening;
  RouteOptions routes;
  std::string password_file;  // These two are for the stream.
  std::string retention = "1d";
};

/// Serves until SIGTERM or SIGINT, and then finishes the requests under way. It loads the model again on SIGHUP, and
/// when its path leads to another.
void serve(ServeOptions options);

}  // namespace din

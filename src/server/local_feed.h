#pragma once

#include "server/ingester.h"

namespace din {

/// A feed within another program: what din_serve's routes do for a log, without its sockets and its journal. Any number
/// of threads may call it.
class LocalFeed {
 public:
  /// Reads the log. Throws InputError.
  LocalFeed(std::shared_ptr<ModelVersion> model, LogSpec spec, const ItemRuleFlags& rules);

  /// Hold reading() while using it.
  LogService& log() { return feed_.log(); }
  std::shared_lock<std::shared_mutex> reading() { return feed_.reading(); }

  /// Returns the JSON that the server would answer with. A request without a time is for the log's end. Throws
  /// InputError where the server would refuse it, and RunError where it would fail.
  std::string call(const HttpRequest& request);

 private:
  LiveFeed feed_;
  std::mutex posting_;
  Ingester ingester_;
};

}  // namespace din

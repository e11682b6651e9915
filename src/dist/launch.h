#pragma once

#include <functional>
#include <memory>
#include <string>

#include "dist/team.h"

namespace din {

struct LaunchOptions {
  Index processes = 0;  // to start on this host; 0 leaves that to a launcher, if there is one
  double timeout = 300;
};

/// Calls `work` in each process of a job, and returns rank 0's result there and nothing elsewhere. Only rank 0 logs,
/// and an error that all ranks share is reported once. Call it before any thread or GPU is in use.
///
/// The process that starts the others only watches them, hands on SIGTERM and SIGINT, and throws Exit.
std::string run_on_team(const LaunchOptions& options,
                        const std::function<std::string(const std::shared_ptr<Team>&)>& work);

}  // namespace din

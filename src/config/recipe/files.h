#pragma once

#include <string>

#include "data/events/lines.h"

namespace din {

/// What din_prepare reads. Each may be empty.
struct LogFiles {
  std::string events;
  std::string items;
  std::string users;
  std::string history_log;
  std::string requests;  // rows to be scored
};

}  // namespace din

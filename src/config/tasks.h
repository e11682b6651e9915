#pragma once

#include "config/config.h"
#include "io/section.h"

namespace din {

/// Reads `tasks`, and the keys of `data` that are about labels: `label`, `request` and `negative_rate`.
void read_tasks(const Section& root, const Section& data, bool has_dien_columns, Schema& schema);

/// Reads train.monitor.
Monitor read_monitor(const Section& train, const Schema& schema);

}  // namespace din

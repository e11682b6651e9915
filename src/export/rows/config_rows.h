#pragma once

#include "config/config.h"

namespace din {

/// Writes the rows that a config makes from its log into `folder`, as `format`: jsonl or parquet. Beside them goes a
/// config.json that trains the same model on them. Returns a summary for people. Throws InputError.
std::string write_rows_of_config(const Config& config, const Path& folder, const std::string& format, bool force);

}  // namespace din

#pragma once

#include "data/formats/read_options.h"
#include "io/section.h"

namespace din {

/// Reads the keys that say how a file is written. They enter the resolved config only if they are given. `prefix` is
/// the section's, such as "data.".
void read_table_flags(const Section& data, const std::string& prefix, ReadOptions& options);

/// Reads {"a": "b"}, or the flags' own form: ["a=b"] or "a=b". Returns the flags' form.
std::vector<std::string> read_column_settings(const Section& data, const std::string& key);

}  // namespace din

#pragma once

#include <string>

#include "train/job.h"

namespace din {

/// The first training batch as JSON, read back from the bytes that the back end would get. docs/reference/data.md has
/// the layout.
std::string show_batch(const Job& job);

}  // namespace din

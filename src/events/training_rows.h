#pragma once

#include "core/thread_pool.h"
#include "events/spec.h"

namespace din {

/// Returns the rows that a log gives for a model with so many tables. Their histories are ranges of its events. Throws
/// InputError for a bad line, an empty split, or labels from which nothing can be learned.
Splits splits_of_log(const LogSpec& spec, const Schema& schema, std::size_t tables, ThreadPool& pool);

}  // namespace din

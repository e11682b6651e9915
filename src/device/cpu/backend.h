#pragma once

#include <filesystem>
#include <memory>

#include "core/backend.h"
#include "core/thread_pool.h"

namespace din {

/// Runs on `pool`, which must outlive it, with the best instruction set of this machine.
std::unique_ptr<Backend> make_cpu_backend(ThreadPool& pool);

/// The memory that this process could still take, given the limits of its control group and of those above it.
/// `root` is where proc/ and sys/ lie.
std::size_t free_host_bytes(const std::filesystem::path& root = "/");

}  // namespace din

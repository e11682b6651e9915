#pragma once

#include <memory>

#include "core/backend.h"

namespace din {

/// Returns a stand-in for a GPU that launches nothing, so that the host's share of a step can be timed on any machine.
///
/// The host does all that it would do for CUDA: it chooses, draws and packs each batch into a ring of buffers, and
/// serves the tables in its memory. The stand-in has no memory of its own, and whatever is read back from it is zero.
/// It accepts every kernel of `host`, and those by which the host would leave work to a GPU.
std::unique_ptr<Backend> make_idle_backend(const Backend& host);

}  // namespace din

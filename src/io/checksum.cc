#include "io/checksum.h"

#include <fmt/core.h>
#define XXH_INLINE_ALL
#include <xxhash.h>

#include "core/random.h"

namespace din {

std::string checksum(std::string_view bytes) { return fmt::format("{:016x}", stable_hash(bytes)); }

struct Checksum::State {
  XXH3_state_t hash;
};

Checksum::Checksum() : state_(std::make_unique<State>()) { XXH3_64bits_reset(&state_->hash); }
Checksum::~Checksum() = default;

void Checksum::add(std::string_view bytes) { XXH3_64bits_update(&state_->hash, bytes.data(), bytes.size()); }

std::string Checksum::digits() const { return fmt::format("{:016x}", XXH3_64bits_digest(&state_->hash)); }

}  // namespace din

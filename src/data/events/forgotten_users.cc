#include "data/events/forgotten_users.h"

#include <fmt/format.h>

namespace din {

std::string ForgottenUsers::hash_of(std::string_view id) {
  return fmt::format("{:016x}{:016x}", stable_hash(id, 1), stable_hash(id, 2));
}

}  // namespace din

#pragma once

#include <span>
#include <string_view>

namespace din {

/// The memory of some contiguous values, as files and hashes take it. It lasts as long as they do.
template <class Values>
std::string_view raw_bytes(const Values& values) {
  const std::span all(values);
  return {reinterpret_cast<const char*>(all.data()), all.size_bytes()};
}

}  // namespace din

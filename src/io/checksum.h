#pragma once

#include <memory>
#include <string>
#include <string_view>

namespace din {

/// Sixteen hexadecimal digits of XXH3.
std::string checksum(std::string_view bytes);

/// The same, for bytes that come in pieces.
class Checksum {
 public:
  Checksum();
  ~Checksum();

  void add(std::string_view bytes);
  std::string digits() const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace din

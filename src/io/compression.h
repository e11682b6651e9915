#pragma once

#include <memory>
#include <string>
#include <string_view>

namespace din {

class Compressor {
 public:
  virtual ~Compressor() = default;

  /// Appends to `compressed` what is ready. The last call says that the stream `ends`.
  virtual void add(std::string_view bytes, bool ends, std::string& compressed) = 0;
};

/// Returns the compressor for ".gz" or ".zst", and null for any other extension.
std::unique_ptr<Compressor> compressor_for(std::string_view extension);

}  // namespace din

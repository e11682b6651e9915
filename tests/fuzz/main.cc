// libFuzzer's entry point. DIN_PARSER names the parser, and DIN_CORPUS a folder that first gets its seeds.
#include <cstdint>
#include <cstdlib>

#include "core/errors.h"
#include "fuzz/parsers.h"
#include "io/drafts.h"
#include "io/files.h"

namespace {

const din::test::FuzzedParser* parser = nullptr;

}  // namespace

// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" int LLVMFuzzerInitialize(int* /*argc*/, char*** /*argv*/) {
  parser = &din::test::fuzzed_parsers().at(std::getenv("DIN_PARSER"));
  const din::Path corpus = std::getenv("DIN_CORPUS");
  for (std::size_t seed = 0; seed < parser->seeds.size(); ++seed)
    din::write_file(corpus / ("seed-" + std::to_string(seed)), parser->seeds[seed]);
  return 0;
}

// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  try {
    parser->parse({data, data + size});
  } catch (const din::InputError&) {
    return 0;
  }
  return 0;
}

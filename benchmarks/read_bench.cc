// Times the reading of one file into rows, on one thread and without the cache. Prints the best seconds of three.
//
//   din_read_bench CONFIG FILE
#include <algorithm>
#include <cmath>

#include "config/config.h"
#include "core/log.h"
#include "train/progress.h"

int main(int argc, char** argv) try {
  if (argc != 3) throw din::InputError("din_read_bench CONFIG FILE");
  din::Config config = din::load_config({argv[1], "", {"data.cache=false", "data.format=null"}});
  config.data.files = {argv[2]};
  din::ThreadPool pool(1);
  double best = INFINITY;
  for (int round = 0; round < 3; ++round) {
    const din::Stopwatch reading;
    const din::Splits splits = din::load_splits(config.data, config.schema, config.tables.size(), pool);
    best = std::min(best, reading.seconds());
  }
  fmt::print("{}\n", best);
} catch (const std::exception& error) {
  din::log_line(din::LogLevel::kError, error.what());
  return 1;
}

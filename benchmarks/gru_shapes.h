// What the two GRU benchmarks share. Every history has the same length, since oneDNN takes no other.
#pragma once

#include <algorithm>
#include <array>
#include <chrono>
#include <cstdio>

struct GruShape {
  long rows;
  long length;
  long hidden;  // and as many inputs
};

inline constexpr std::array<GruShape, 4> kGruShapes{{{128, 10, 36}, {1024, 10, 36}, {128, 100, 36}, {128, 20, 128}}};

/// Prints the time of the best of some rounds of `step`, a forward and a backward pass. `wait` ends a round.
template <class Step, class Wait>
void report_gru(const char* kernel, const GruShape& shape, const Step& step, const Wait& wait) {
  constexpr int kSteps = 5;
  double best = 1e30;
  for (int round = 0; round < 12; ++round) {
    const auto began = std::chrono::steady_clock::now();
    for (int turn = 0; turn < kSteps; ++turn) step();
    wait();
    best = std::min(best, std::chrono::duration<double, std::milli>(std::chrono::steady_clock::now() - began).count());
  }
  std::printf("%-14s %5ld rows of %3ld events, hidden %3ld: %8.3f ms\n", kernel, shape.rows, shape.length, shape.hidden,
              best / kSteps);
}

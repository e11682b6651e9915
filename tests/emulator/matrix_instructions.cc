#include "emulator/matrix_instructions.h"

#include <cstring>

#include "emulator/simt.h"

namespace din::emulator {
namespace {

/// A row of the result is one vector, which keeps a product quick under the sanitizers too.
using Row = float __attribute__((vector_size(32)));

/// Writes the numbers of a word, and returns how many they are.
int unpack(std::uint32_t word, bool is_tf32, float* numbers) {
  const std::uint32_t bits[] = {is_tf32 ? word & ~0x1FFFU : word << 16, word & ~0xFFFFU};
  std::memcpy(numbers, bits, sizeof bits);
  return is_tf32 ? 1 : 2;
}

void multiply(void* const* lanes) {
  const auto of = [&](int lane) -> const MmaOperands& { return *static_cast<MmaOperands*>(lanes[lane]); };
  const MmaOperands first = of(0);
  Row sums[16] = {};
  for (int word = 0; word < 4 * first.b_words; ++word) {
    Row right[2] = {};
    float numbers[2];
    int count = 0;
    for (int column = 0; column < 8; ++column) {
      count = unpack(of(4 * column + word % 4).b[word / 4], first.is_tf32, numbers);
      right[0][column] = numbers[0];
      right[1][column] = numbers[1];
    }
    for (int row = 0; row < 16; ++row) {
      unpack(of(4 * (row % 8) + word % 4).a[word / 4 * 2 + row / 8], first.is_tf32, numbers);
      sums[row] += numbers[0] * right[0];
      if (count == 2) sums[row] += numbers[1] * right[1];
    }
  }
  for (int lane = 0; lane < 32; ++lane) {
    float* c = of(lane).c;
    for (int cell = 0; cell < 4; ++cell) c[cell] += sums[lane / 4 + cell / 2 * 8][lane % 4 * 2 + cell % 2];
  }
}

/// Eight rows of four words.
using Square = std::uint32_t[8][4];

std::uint32_t word_of_transpose(const Square& square, int lane) {
  const auto number = [&](int row, int column) { return square[row][column / 2] >> column % 2 * 16 & 0xFFFFU; };
  return number(lane % 4 * 2, lane / 4) | number(lane % 4 * 2 + 1, lane / 4) << 16;
}

void load(void* const* lanes) {
  const auto of = [&](int lane) -> const LdmatrixOperands& { return *static_cast<LdmatrixOperands*>(lanes[lane]); };
  const LdmatrixOperands first = of(0);
  for (int index = 0; index < first.squares; ++index) {
    Square square;
    const void* rows[8];
    for (int row = 0; row < 8; ++row) rows[row] = of(8 * index + row).row;
    count_bank_conflicts(rows, sizeof square[0]);
    for (int row = 0; row < 8; ++row) std::memcpy(square[row], rows[row], sizeof square[0]);
    for (int lane = 0; lane < 32; ++lane) {
      of(lane).words[index] = first.transposed ? word_of_transpose(square, lane) : square[lane / 4][lane % 4];
    }
  }
}

void transpose(void* const* lanes) {
  Square square;
  for (int lane = 0; lane < 32; ++lane) square[lane / 4][lane % 4] = *static_cast<std::uint32_t*>(lanes[lane]);
  for (int lane = 0; lane < 32; ++lane) *static_cast<std::uint32_t*>(lanes[lane]) = word_of_transpose(square, lane);
}

}  // namespace

void mma(MmaOperands operands) { run_in_warp(multiply, &operands); }

void ldmatrix(LdmatrixOperands operands) { run_in_warp(load, &operands); }

std::uint32_t movmatrix(std::uint32_t word) {
  run_in_warp(transpose, &word);
  return word;
}

}  // namespace din::emulator

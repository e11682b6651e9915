#include "data/rows/vocabulary.h"

#include <algorithm>
#include <array>
#include <limits>
#include <span>
#include <utility>

#include "core/errors.h"
#include "core/log.h"
#include "core/random.h"

namespace din {

std::size_t Vocabulary::bytes() const {
  return text_.size() + std::span(ends_).size_bytes() + std::span(slots_).size_bytes();
}

std::vector<std::uint32_t> Vocabulary::add_all(const Vocabulary& other) {
  constexpr Index kAhead = 16;
  std::vector<std::uint32_t> rows;
  for (Index row = 1; row <= other.size(); ++row) {
    if (row + kAhead <= other.size()) prefetch(IdKey(other.id(row + kAhead)));
    rows.push_back(add(other.id(row)));
  }
  return rows;
}

void Vocabulary::find_all(const Vocabulary& other, std::vector<std::uint32_t>& rows) const {
  constexpr Index kRun = 32;
  rows.assign(other.size() + 1, 0);
  std::array<IdKey, kRun> keys;
  for (Index first = 1; first <= other.size(); first += kRun) {
    const Index count = std::min(kRun, other.size() + 1 - first);
    for (Index at = 0; at < count; ++at) prefetch(keys[at] = IdKey(other.id(first + at)));
    for (Index at = 0; at < count; ++at) rows[first + at] = find(other.id(first + at), keys[at]);
  }
}

void Vocabulary::clear() {
  text_.clear();
  ends_.resize(1);
  std::fill(slots_.begin(), slots_.end(), Slot());
}

std::uint32_t Vocabulary::add(std::string_view id, IdKey key) {
  Slot& slot = slots_[slot_of(id, key)];
  if (slot.row != 0) return slot.row;
  if (size() + 2 >= std::numeric_limits<std::int32_t>::max()) {
    throw InputError("a table has more than 2^31 ids.\n  Drop rare ids from the data.");
  }
  text_ += id;
  ends_.push_back(text_.size());
  const auto row = static_cast<std::uint32_t>(size());
  slot = {key, row};
  if (8 * ends_.size() > 5 * slots_.size()) grow();
  return row;
}

void Vocabulary::grow() {
  const LargeVector<Slot> old = std::exchange(slots_, LargeVector<Slot>(2 * slots_.size()));
  const std::size_t mask = slots_.size() - 1;
  for (const Slot& slot : old) {
    if (slot.row == 0) continue;
    std::size_t at = slot.hash() & mask;
    while (slots_[at].row != 0) at = (at + 1) & mask;
    slots_[at] = slot;
  }
}

std::string Vocabulary::to_text() const {
  std::string text;
  for (Index row = 1; row <= size(); ++row) {
    append_escaped(id(row), text);
    text += '\n';
  }
  return text;
}

Vocabulary Vocabulary::from_text(std::string_view text, const std::string& file, bool allows_gaps) {
  Vocabulary vocabulary;
  Index line = 1;
  const auto refuse = [&](std::string_view cause) {
    throw InputError(fmt::format("{}:{}: the vocabulary is damaged: {}.\n  Copy the model again from its source.", file,
                                 line, cause));
  };
  for (std::string plain; !text.empty(); ++line) {
    std::string_view id = text.substr(0, text.find('\n'));
    text.remove_prefix(std::min(text.size(), id.size() + 1));
    if (id.find('\\') != id.npos) {
      plain = unescaped(id);
      std::string again;
      append_escaped(plain, again);
      if (again != id) refuse("a stray backslash");
      id = plain;
    }
    if (id.empty() && !allows_gaps) refuse("an empty line");
    if (id.empty()) {
      vocabulary.add_gap();
    } else if (vocabulary.add(id) != line) {
      refuse(fmt::format("{} occurs twice", quote(id)));
    }
  }
  return vocabulary;
}

void append_escaped(std::string_view id, std::string& text) {
  for (const char letter : id) {
    if (letter == '\\' || letter == '\n') text += '\\';
    text += letter == '\n' ? 'n' : letter;
  }
}

std::string unescaped(std::string_view line) {
  std::string id;
  for (; !line.empty(); line.remove_prefix(1)) {
    const bool newline = line.starts_with("\\n");
    if (newline || line.starts_with("\\\\")) line.remove_prefix(1);
    id += newline ? '\n' : line[0];
  }
  return id;
}

}  // namespace din

#include "data/vocabulary.h"

#include <limits>
#include <span>
#include <utility>

#include "core/errors.h"
#include "core/log.h"
#include "core/random.h"

namespace din {
namespace {

std::uint32_t hash_of(std::string_view id) { return static_cast<std::uint32_t>(stable_hash(id)); }

}  // namespace

std::size_t Vocabulary::bytes() const {
  return text_.size() + std::span(ends_).size_bytes() + std::span(slots_).size_bytes();
}

std::size_t Vocabulary::slot_of(std::string_view id, std::uint32_t hash) const {
  const std::size_t mask = slots_.size() - 1;
  std::size_t at = hash & mask;
  while (slots_[at].row != 0 && (slots_[at].hash != hash || this->id(slots_[at].row) != id)) at = (at + 1) & mask;
  return at;
}

std::uint32_t Vocabulary::find(std::string_view id) const { return slots_[slot_of(id, hash_of(id))].row; }

std::uint32_t Vocabulary::add(std::string_view id) {
  const std::uint32_t hash = hash_of(id);
  Slot& slot = slots_[slot_of(id, hash)];
  if (slot.row != 0) return slot.row;
  if (size() + 2 >= std::numeric_limits<std::int32_t>::max()) {
    throw InputError("a table has more than 2^31 ids.\n  Drop rare ids from the data.");
  }
  text_ += id;
  ends_.push_back(text_.size());
  const auto row = static_cast<std::uint32_t>(size());
  slot = {hash, row};
  if (2 * ends_.size() > slots_.size()) grow();
  return row;
}

void Vocabulary::grow() {
  const std::vector<Slot> old = std::exchange(slots_, std::vector<Slot>(2 * slots_.size()));
  const std::size_t mask = slots_.size() - 1;
  for (const Slot& slot : old) {
    if (slot.row == 0) continue;
    std::size_t at = slot.hash & mask;
    while (slots_[at].row != 0) at = (at + 1) & mask;
    slots_[at] = slot;
  }
}

std::string Vocabulary::to_text() const {
  std::string text;
  for (Index row = 1; row <= size(); ++row) {
    for (const char letter : id(row)) {
      if (letter == '\\' || letter == '\n') text += '\\';
      text += letter == '\n' ? 'n' : letter;
    }
    text += '\n';
  }
  return text;
}

Vocabulary Vocabulary::from_text(std::string_view text, const std::string& file) {
  Vocabulary vocabulary;
  Index line = 1;
  const auto refuse = [&](std::string_view cause) {
    throw InputError(fmt::format("{}:{}: the vocabulary is damaged: {}.\n  Copy the model again from its source.", file,
                                 line, cause));
  };
  std::string id;
  for (std::size_t at = 0; at < text.size(); ++line, ++at) {
    for (id.clear(); at < text.size() && text[at] != '\n'; ++at) {
      const bool escaped = text[at] == '\\';
      if (escaped && (++at == text.size() || (text[at] != 'n' && text[at] != '\\'))) refuse("a stray backslash");
      id += escaped && text[at] == 'n' ? '\n' : text[at];
    }
    if (id.empty()) refuse("an empty line");
    if (vocabulary.add(id) != line) refuse(fmt::format("{} occurs twice", quote(id)));
  }
  return vocabulary;
}

}  // namespace din

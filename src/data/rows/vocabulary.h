#pragma once

#include <cstdint>
#include <cstring>
#include <string>
#include <string_view>
#include <vector>

#include "core/huge_pages.h"
#include "core/random.h"

namespace din {

/// What a dictionary keeps of an id in its slot: all of it up to 11 bytes, so that a look-up is one cache miss and not
/// three, and otherwise its hash.
struct IdKey {
  static constexpr std::uint32_t kLong = ~0U;

  IdKey() = default;
  [[gnu::always_inline]] explicit IdKey(std::string_view id) : high(static_cast<std::uint32_t>(id.size()) << 24) {
    const auto word = [&](std::size_t at) {
      std::uint32_t bytes = 0;
      std::memcpy(&bytes, id.data() + at, sizeof bytes);
      return std::uint64_t{bytes};
    };
    const auto byte = [&](std::size_t at) { return std::uint64_t{static_cast<unsigned char>(id[at])}; };
    const std::size_t size = id.size();
    if (size > 11) {
      low = stable_hash(id);
      high = kLong;
    } else if (size >= 4) {  // the pieces overlap, and the size tells how
      low = word(0) | word(std::min<std::size_t>(size - 4, 4)) << 32;
      high |= static_cast<std::uint32_t>(word(size - 4) >> 8);
    } else if (size > 0) {
      low = byte(0) | byte(size / 2) << 8 | byte(size - 1) << 16;
    }
  }

  std::uint64_t hash() const {
    const std::uint64_t mixed = (low ^ low >> 29) * 0x9E3779B97F4A7C15 + high;
    return (mixed ^ mixed >> 32) * 0xD6E8FEB86659FD93 >> 24;
  }

  std::uint64_t low = 0;
  std::uint32_t high = 0;
};

/// Ids and their rows, from 1 in order of arrival. Row 0 stands for every unknown id.
/// The ids lie end to end in one string, so a million of them cost tens of megabytes and no allocation each.
class Vocabulary {
 public:
  static constexpr std::size_t kUsualBytesAnId = 56;

  /// The ids, which is one less than the table's rows.
  Index size() const { return std::ssize(ends_) - 1; }
  std::size_t bytes() const;
  std::string_view id(Index row) const { return {text_.data() + ends_[row - 1], ends_[row] - ends_[row - 1]}; }

  /// 0 if unknown. Any number of threads may call it while none adds.
  std::uint32_t find(std::string_view id) const { return find(id, IdKey(id)); }
  /// For a caller that has the id's key, here and below.
  std::uint32_t find(std::string_view id, IdKey key) const { return slots_[slot_of(id, key)].row; }
  void prefetch(IdKey key) const { __builtin_prefetch(&slots_[key.hash() & (slots_.size() - 1)]); }
  /// The id's row, which is new if the id is.
  std::uint32_t add(std::string_view id) { return add(id, IdKey(id)); }
  std::uint32_t add(std::string_view id, IdKey key);
  /// Does as add(), but gives 0 for the empty id, which stands for a missing one.
  std::uint32_t code_of(std::string_view id) { return id.empty() ? 0 : add(id); }
  /// The row of each id of `other`, in its order.
  std::vector<std::uint32_t> add_all(const Vocabulary& other);

  /// Sets `rows` to 0 and then what find() gives for each id of `other`, so that its rows index them.
  void find_all(const Vocabulary& other, std::vector<std::uint32_t>& rows) const;
  /// Forgets all ids, and keeps their memory.
  void clear();

  /// A row that no id has.
  void add_gap() { ends_.push_back(text_.size()); }

  /// The saved form: one id a line, with backslash and newline escaped.
  std::string to_text() const;
  /// Throws InputError, naming `file` and the line. An empty line is a gap.
  static Vocabulary from_text(std::string_view text, const std::string& file, bool allows_gaps = false);

 private:
  struct Slot : IdKey {
    std::uint32_t row = 0;  // 0: empty
  };

  std::size_t slot_of(std::string_view id, IdKey key) const {
    const std::size_t mask = slots_.size() - 1;
    for (std::size_t at = key.hash() & mask;; at = (at + 1) & mask) {
      const Slot& slot = slots_[at];
      if (slot.low == key.low && slot.high == key.high && (key.high != IdKey::kLong || this->id(slot.row) == id))
        return at;
      if (slot.row == 0) return at;
    }
  }
  void grow();

  std::string text_;
  std::vector<std::size_t> ends_{0};
  LargeVector<Slot> slots_{16};  // a power of two, at most 5/8 full, probed in order
};

/// As in a vocabulary's saved form.
void append_escaped(std::string_view id, std::string& text);
/// A backslash that escapes nothing stays.
std::string unescaped(std::string_view line);

/// One for each table.
using Vocabularies = std::vector<Vocabulary>;

}  // namespace din

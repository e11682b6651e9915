#include "tables/admission.h"

#include <fmt/format.h>

#include <algorithm>
#include <charconv>
#include <numeric>

namespace din {
namespace {

/// Every id that a table has to decide on. The training rows' ids come first, under their codes.
class Ledger {
 public:
  struct Entry {
    Index count = 0;
    std::uint32_t idle_runs = 0;
    bool known = false;
    bool pretrained = false;
    bool tracked = false;  // known, or seen in some run
    bool dead = false;
    bool chosen = false;
  };

  explicit Ledger(const VocabularySources& from)
      : dictionary_(from.dictionary), seen_(std::ssize(from.counts) - 1), entries_(from.counts.size()) {
    for (Index code = 1; code <= seen_; ++code) {
      const Index count = from.counts[code];
      entries_[code] = {.count = count, .idle_runs = count > 0 ? 0U : 1U, .tracked = count > 0};
    }
    for (std::string_view rest = from.ledger; !rest.empty();) {
      const std::string_view line = rest.substr(0, rest.find('\n'));
      rest.remove_prefix(std::min(rest.size(), line.size() + 1));
      note_earlier(line);
    }
    for (Index row = 1; row <= from.known.size(); ++row) {
      if (from.known.id(row).empty()) continue;
      Entry& entry = of(from.known.id(row));
      entry.known = entry.tracked = true;
    }
    for (Index row = 1; row <= from.pretrained.size(); ++row) of(from.pretrained.id(row)).pretrained = true;
    for (Index number = 1; number <= size() && from.live != nullptr; ++number)
      entries_[number].dead = from.live->find(id(number)) == 0;
  }

  Index size() const { return std::ssize(entries_) - 1; }
  bool is_seen(Index number) const { return number <= seen_; }
  Entry& at(Index number) { return entries_[number]; }
  std::string_view id(Index number) const {
    return is_seen(number) ? dictionary_.id(number) : others_.id(number - seen_);
  }

  Entry& of(std::string_view id) {
    if (const Index code = dictionary_.find(id); code > 0 && is_seen(code)) return entries_[code];
    const Index number = seen_ + others_.add(id);
    if (number > size()) entries_.push_back({.idle_runs = 1});
    return entries_[number];
  }

 private:
  /// The line is din's own, and its file has passed a checksum.
  void note_earlier(std::string_view line) {
    Index count = 0;
    std::uint32_t idle_runs = 0;
    const char* end = line.data() + line.size();
    const char* after_count = std::min(end, std::from_chars(line.data(), line.data() + line.size(), count).ptr + 1);
    const char* after_runs = std::min(end, std::from_chars(after_count, end, idle_runs).ptr + 1);
    Entry& entry = of(unescaped({after_runs, end}));
    entry.count += count;
    entry.tracked = true;
    if (entry.idle_runs > 0) entry.idle_runs += idle_runs;
  }

  const Vocabulary& dictionary_;
  Index seen_;
  Vocabulary others_;
  std::vector<Entry> entries_;
};

bool has_lapsed(const TableSpec& spec, const Ledger::Entry& entry) {
  return (entry.dead || (spec.evict_after && entry.idle_runs >= *spec.evict_after)) && !entry.pretrained;
}

void choose_by_count(const TableSpec& spec, Ledger& ledger) {
  std::vector<std::uint32_t> chosen;
  for (Index number = 1; number <= ledger.size(); ++number) {
    const Ledger::Entry& entry = ledger.at(number);
    const bool earns_a_row = entry.pretrained || (entry.idle_runs == 0 && entry.count >= spec.min_count);
    if ((entry.known || earns_a_row) && !has_lapsed(spec, entry)) chosen.push_back(number);
  }
  if (spec.max_size && std::ssize(chosen) > *spec.max_size) {
    const auto rank = [&](Index number) {
      return std::tuple(ledger.at(number).known, ledger.at(number).count, -number);
    };
    std::nth_element(chosen.begin(), chosen.begin() + *spec.max_size, chosen.end(),
                     [&](Index a, Index b) { return rank(a) > rank(b); });
    chosen.resize(*spec.max_size);
  }
  for (const std::uint32_t number : chosen) ledger.at(number).chosen = true;
}

std::string write_ledger(const TableSpec& spec, Ledger& ledger) {
  std::string text;
  for (Index number = 1; number <= ledger.size(); ++number) {
    const Ledger::Entry& entry = ledger.at(number);
    if (!entry.tracked || has_lapsed(spec, entry)) continue;
    text.append(fmt::format_int(entry.count).c_str())
        .append("\t")
        .append(fmt::format_int(entry.idle_runs).c_str())
        .append("\t");
    append_escaped(ledger.id(number), text);
    text += '\n';
  }
  text.shrink_to_fit();
  return text;
}

}  // namespace

Admission admit_ids(const TableSpec& spec, const VocabularySources& sources) {
  Ledger ledger(sources);
  std::vector<std::string_view> newcomers;
  if (spec.lists_its_ids()) {
    for (Index row = 1; row <= sources.listed.size(); ++row) {
      const std::string_view id = sources.listed.id(row);
      if (sources.known.find(id) == 0) {
        newcomers.push_back(id);
      } else {
        ledger.of(id).chosen = true;
      }
    }
  } else {
    choose_by_count(spec, ledger);
    for (Index number = 1; number <= ledger.size(); ++number) {
      if (ledger.at(number).chosen && !ledger.at(number).known) newcomers.push_back(ledger.id(number));
    }
  }

  Admission result{.ledger = write_ledger(spec, ledger), .admitted = std::ssize(newcomers)};
  auto next = newcomers.begin();
  for (Index row = 1; row <= sources.known.size(); ++row) {
    const std::string_view id = sources.known.id(row);
    if (!id.empty() && ledger.of(id).chosen) {
      result.vocabulary.add(id);
      continue;
    }
    result.evicted += id.empty() ? 0 : 1;
    if (!spec.has_quotients()) continue;
    if (next != newcomers.end()) {
      result.vocabulary.add(*next++);
    } else {
      result.vocabulary.add_gap();
    }
  }
  for (; next != newcomers.end(); ++next) result.vocabulary.add(*next);
  return result;
}

}  // namespace din

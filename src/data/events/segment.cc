#include "data/events/segment.h"

#include <algorithm>
#include <deque>

#include "core/interruption.h"
#include "core/log.h"
#include "data/events/join.h"
#include "data/formats/expressions.h"
#include "data/formats/journal_parts.h"

namespace din {

namespace {

constexpr std::size_t kFirstCell = 3;

enum Purpose { kLogLines, kPostedLines, kRequestLines };

bool is_slate_label(const LogFile& file, const StoredColumn& column) {
  return file.has_slates && column.name == kSlateLabel;
}

/// Parses one block of a file at a time, with dictionaries of its own, and then moves its lines into the segment.
class alignas(64) BlockParser : RecordSink {
 public:
  BlockParser(const LogFile& file, Purpose purpose, const LogSpec& spec, const EventLines& lines)
      : file_(file),
        are_requests_(purpose == kRequestLines),
        are_posted_(purpose == kPostedLines),
        is_unordered_(file.is_unordered() && !are_requests_),
        may_be_joined_(!are_posted_ && std::ranges::any_of(file.columns, &StoredColumn::is_key)),
        seed_(spec.seed),
        time_format_(spec.time_format),
        lines_(lines),
        line_(EventTable(file.columns).width),
        dictionaries_(2 + file.columns.size()),
        codes_(dictionaries_.size()) {}

  /// Goes on from the lines that `before` has read. It only reads `known`, the segment's dictionaries, so any number of
  /// blocks may be parsed at once. A fault is kept for admit().
  void parse(RecordBlock& block, const EventLines& before, const Vocabularies& known) {
    lines_ = before.for_later_lines();
    words_.clear();
    dropped_.clear();
    outcome_times_.clear();
    if (file_.keeps_filtered) filtered_ = {};
    fault_ = nullptr;
    for (Vocabulary& dictionary : dictionaries_) dictionary.clear();
    try {
      block.parse(*this);
    } catch (const InputError&) {
      fault_ = std::current_exception();
    }
    for (std::size_t at = 0; at < known.size(); ++at) known[at].find_all(dictionaries_[at], codes_[at]);
  }

  const EventLines& lines() const { return lines_; }
  bool is_of_journal() const { return is_of_journal_; }
  Index words() const { return std::ssize(words_); }

  /// Gives codes to the block's new ids. The blocks must take turns, in the file's order. Throws the block's fault.
  void admit(Segment& segment) {
    if (fault_) std::rethrow_exception(fault_);
    for (const auto& [what, count] : dropped_) segment.dropped[what] += count;
    segment.filtered.add_all(filtered_);
    for (std::size_t at = 0; at < codes_.size(); ++at) {
      for (Index code = 1; code < std::ssize(codes_[at]); ++code) {
        if (codes_[at][code] == 0) codes_[at][code] = segment.dictionaries[at].add(dictionaries_[at].id(code));
      }
    }
  }

  /// Writes the block's words(), in the segment's codes.
  void write(std::uint32_t* target) {
    const auto recode = [&](Index word, const std::vector<std::uint32_t>& codes) {
      for (std::size_t at = word; at < words_.size(); at += line_.size()) words_[at] = codes[words_[at]];
    };
    recode(EventTable::kUserWord, codes_[0]);
    recode(EventTable::kItemWord, codes_[1]);
    Index word = EventTable::kFirstColumn;
    for (std::size_t at = 0; at < file_.columns.size(); word += file_.columns[at++].width) {
      if (file_.columns[at].has_codes()) recode(word, codes_[2 + at]);
    }
    std::copy(words_.begin(), words_.end(), target);
  }

 private:
  void add(Record& record) override {
    if (file_.keeps_filtered && !record.cells[kFirstCell + file_.columns.size()].is_null()) return add_filtered(record);
    const std::string_view user = lines_.user(record);
    const std::string_view item = file_.has_slates ? "" : EventLines::item(record);
    const std::optional<Time> time = is_unordered_ ? 0 : lines_.time(record);
    if (words_.empty()) is_of_journal_ = journal_part_number(record.syntax().name) > 0;
    if (!are_requests_ && (!time || (user.empty() && !has_key(record)))) {
      ++dropped_[time ? "events without a user were dropped" : "events without a time were dropped"];
      return;
    }
    const Time known_time = time.value_or(kEndOfTime);
    std::memcpy(line_.data(), &known_time, sizeof known_time);
    line_[EventTable::kUserWord] = dictionaries_[0].code_of(user);
    if (is_unordered_) user_hash_ = stable_hash(user, seed_);
    if (!file_.has_slates) return add_event(record, item);
    add_slate(record);
  }

  /// A filter often serves to pass over bad lines, so these may be unreadable, and their times settle no unit.
  void add_filtered(Record& record) {
    try {
      const std::string_view user = id_of_cell(record, EventLines::kUser, record.cells[EventLines::kUser]);
      const std::optional<Time> time = is_unordered_ ? 0 : lines_.for_later_lines().time(record);
      if (user.empty() || !time) return;
      const Cell& cell = record.cells[EventLines::kItem];
      for (Cell shown : file_.has_slates ? record.items(EventLines::kItem, cell, shown_) : std::span(&cell, 1)) {
        const std::string_view text = record.text(EventLines::kItem, shown);
        if (file_.has_slates && file_.clicked.empty()) shown = Cell(text.substr(0, text.rfind('-')));
        if (const std::string_view item = id_of_cell(record, EventLines::kItem, shown); !item.empty())
          filtered_.add(user, item, *time);
      }
    } catch (const InputError&) {
      return;
    }
  }

  void add_slate(Record& record) {
    std::vector<std::pair<std::string_view, bool>> clicks;  // Each item comes with whether the slate has listed it.
    if (const std::size_t cell = record.cells.size() - 1; !file_.clicked.empty()) {
      for (const Cell clicked : record.items(cell, record.cells[cell], clicked_)) {
        const std::string_view item = id_of_cell(record, cell, clicked);
        if (!item.empty() && std::ranges::count(clicks, std::pair(item, false)) == 0) clicks.emplace_back(item, false);
      }
    }
    for (const Cell shown : record.items(EventLines::kItem, record.cells[EventLines::kItem], shown_)) {
      const std::string_view text = record.text(EventLines::kItem, shown);
      if (text.empty()) continue;
      if (file_.clicked.empty()) {
        add_item_with_suffix(record, text);
        continue;
      }
      const std::string_view item = id_of_cell(record, EventLines::kItem, Cell(text));
      const auto click = std::ranges::find(clicks, item, [](const auto& own) { return own.first; });
      if (click != clicks.end()) click->second = true;
      add_impression(record, item, click != clicks.end());
    }
    // A click proves that its item was shown, even if the slate was logged before the user scrolled to it.
    for (const auto& [item, is_listed] : clicks) {
      if (!is_listed) add_impression(record, item, true);
    }
  }

  void add_item_with_suffix(Record& record, std::string_view text) {
    if (!text.ends_with("-0") && !text.ends_with("-1")) {
      record.refuse(fmt::format("{} has the item {}, which ends in neither -0 nor -1", record.name(EventLines::kItem),
                                quote(text)),
                    "If another column lists the clicked items, name it with --clicked.");
    }
    add_impression(record, id_of_cell(record, EventLines::kItem, Cell(text.substr(0, text.size() - 2))),
                   text.back() == '1');
  }

  void add_impression(Record& record, std::string_view item, bool is_clicked) {
    for (std::size_t at = 0; at < file_.columns.size(); ++at) {
      if (is_slate_label(file_, file_.columns[at])) record.cells[kFirstCell + at] = Cell(is_clicked ? "1" : "0");
    }
    add_event(record, item);
  }

  void add_event(Record& record, std::string_view item) {
    if (item.empty() && file_.needs_items && !are_requests_ && !has_key(record)) {
      ++dropped_["events without an item were dropped"];
      return;
    }
    if (is_unordered_) {  // A hash gives each event a place, which is too early to be a date.
      const auto place = static_cast<Time>(stable_hash(item, user_hash_) >> 14);
      std::memcpy(line_.data(), &place, sizeof place);
    }
    line_[EventTable::kItemWord] = dictionaries_[1].code_of(item);
    std::uint32_t* words = line_.data() + EventTable::kFirstColumn;
    for (std::size_t at = 0; at < file_.columns.size(); words += file_.columns[at++].width) {
      const StoredColumn& column = file_.columns[at];
      if (column.kind == StoredColumn::kTime) {
        store_time(record, kFirstCell + at, words);
      } else if (is_read(column)) {
        store_cell(record, kFirstCell + at, column, dictionaries_[2 + at], words);
      } else {
        std::fill_n(words, column.width, 0);
      }
    }
    words_.insert(words_.end(), line_.begin(), line_.end());
  }

  bool is_read(const StoredColumn& column) const {
    return column.kind != StoredColumn::kPostedKey || are_posted_ || is_of_journal_;
  }

  /// Returns whether a line that lacks its user or its item may yet get them from its impression.
  bool has_key(const Record& record) const {
    for (std::size_t at = 0; may_be_joined_ && at < file_.columns.size(); ++at) {
      if (file_.columns[at].is_key() && is_read(file_.columns[at]) && !record.cells[kFirstCell + at].is_null())
        return true;
    }
    return false;
  }

  /// Exports write 0, NaT or NULL for the time of what has not happened.
  void store_time(const Record& record, std::size_t cell, std::uint32_t* words) {
    const std::string_view text = record.text(cell, record.cells[cell]);
    const bool is_blank = text.empty() || text == "0" || text == "-1" || text == "NaT" || is_anonymous(text);
    const Time time =
        (is_blank ? std::nullopt : outcome_times_.try_emplace(cell, time_format_).first->second.time(record, cell))
            .value_or(EventTable::time_in(line_.data()));
    std::memcpy(words, &time, sizeof time);
  }

  const LogFile& file_;
  bool are_requests_;
  bool are_posted_;
  bool is_unordered_;
  bool may_be_joined_;
  std::uint64_t seed_;
  const std::string& time_format_;
  std::map<std::size_t, EventLines> outcome_times_;  // by cell, since each column may have a unit of its own
  std::uint64_t user_hash_ = 0;
  bool is_of_journal_ = false;
  EventLines lines_;
  std::vector<std::uint32_t> line_;
  std::vector<std::uint32_t> words_;
  Vocabularies dictionaries_;
  std::vector<std::vector<std::uint32_t>> codes_;  // for each of those, the segment's code for each of its own
  Tally dropped_;
  FilteredEvents filtered_;
  std::exception_ptr fault_;
  Cells shown_;
  Cells clicked_;
};

/// Parses some blocks side by side while the next ones are read. Ids get their codes in the file's order, and the first
/// fault in the file is the one that is reported, however many threads there are.
class SegmentParser {
 public:
  SegmentParser(const LogFile& file, const LogSpec& spec, Purpose purpose, ThreadPool& pool)
      : file_(file),
        spec_(spec),
        purpose_(purpose),
        pool_(pool),
        lines_(spec.time_format),
        width_(EventTable(file.columns).width) {
    for (const std::string& key : file.keys) wanted_.push_back({key});
    wanted_[EventLines::kTime].required = purpose != kRequestLines && !file.is_unordered();
    wanted_[EventLines::kItem].is_item = true;
    wanted_[EventLines::kItem].required = file.has_item_column;
    want_columns(file.columns, wanted_);
    for (std::size_t at = 0; at < file.columns.size(); ++at) {
      if (is_slate_label(file, file.columns[at])) wanted_[kFirstCell + at].required = false;
    }
    if (file.has_slates && file.clicked.empty()) wanted_[EventLines::kItem].list_separator = " ";
    if (file.keeps_filtered) wanted_.push_back({kFilteredColumn, false});
    if (!file.clicked.empty()) wanted_.push_back({file.clicked});
    segment_.dictionaries.resize(2 + file.columns.size());
  }

  EventLines& lines() { return lines_; }

  Segment parse(const OpenRecords& open, bool is_whole_file) {
    const std::unique_ptr<RecordSource> source = open(wanted_);
    for (std::size_t at = 0; at < file_.columns.size(); ++at) {
      if (!source->header().has(kFirstCell + at) && !is_slate_label(file_, file_.columns[at]))
        segment_.absent.push_back(file_.columns[at].name);
    }
    // The first block comes alone, since it shows how the times are written.
    for (Blocks blocks = fetch(*source, 1); !blocks.empty();) blocks = parse_and_fetch(blocks, *source);
    if (unreadable_) std::rethrow_exception(unreadable_);
    if (is_whole_file) lines_.times().require_unambiguous(source->name(), file_.keys[EventLines::kTime]);
    segment_.lines_read = lines_.count();
    return std::move(segment_);
  }

 private:
  using Blocks = std::vector<std::unique_ptr<RecordBlock>>;

  Blocks fetch(RecordSource& source, Index most) {
    Blocks blocks;
    try {
      while (!has_ended_ && std::ssize(blocks) < most) {
        std::unique_ptr<RecordBlock> block = source.next();
        has_ended_ = block == nullptr;
        if (block) blocks.push_back(std::move(block));
      }
    } catch (const InputError&) {
      unreadable_ = std::current_exception();
      has_ended_ = true;
    }
    return blocks;
  }

  /// Adds the blocks to the segment, and returns the next ones.
  Blocks parse_and_fetch(const Blocks& blocks, RecordSource& source) {
    constexpr Index kBlocksAWorker = 4;
    constexpr Index kMostBlocks = 64;
    Interruption::check();
    while (parsers_.size() < blocks.size()) parsers_.emplace_back(file_, purpose_, spec_, lines_);
    Blocks next;
    pool_.run(1 + std::ssize(blocks), [&](Index task, int) {
      if (task == 0) {
        next = fetch(source, std::min(kBlocksAWorker * pool_.workers(), kMostBlocks));
      } else {
        parsers_[task - 1].parse(*blocks[task - 1], lines_, segment_.dictionaries);
      }
    });
    std::vector<std::uint32_t*> targets;
    for (std::size_t at = 0; at < blocks.size(); ++at) {
      BlockParser& parser = parsers_[at];
      // Two blocks have found different units of time, and a second reading shows the line that is at fault.
      if (!lines_.agrees_with(parser.lines())) parser.parse(*blocks[at], lines_, segment_.dictionaries);
      parser.admit(segment_);
      lines_.add(parser.lines());
      targets.push_back(add_chunk(parser.words(), parser.is_of_journal()));
    }
    pool_.run(std::ssize(blocks), [&](Index at, int) { parsers_[at].write(targets[at]); });
    return next;
  }

  /// Neighbouring chunks share their pages, which grow with the segment.
  std::uint32_t* add_chunk(Index words, bool is_of_journal) {
    constexpr Index kMostSharedWords = Index{1} << 23;
    if (std::ssize(room_) < words) {
      const auto pages = std::make_shared<PagedArray<std::uint32_t>>(
          std::max(words, std::min(words_, kMostSharedWords)), paging_folder(spec_.cache, (words_ + words) / width_));
      segment_.owners.push_back(pages);
      room_ = *pages;
    }
    words_ += words;
    segment_.chunks.push_back({room_.first(words), is_of_journal});
    return std::exchange(room_, room_.subspan(words)).data();
  }

  const LogFile& file_;
  const LogSpec& spec_;
  Purpose purpose_;
  ThreadPool& pool_;
  EventLines lines_;
  Index width_;
  std::vector<WantedColumn> wanted_;
  std::deque<BlockParser> parsers_;
  bool has_ended_ = false;
  std::exception_ptr unreadable_;  // It is thrown once the blocks before it have proved sound.
  std::span<std::uint32_t> room_;
  Index words_ = 0;
  Segment segment_;
};

}  // namespace

Segment parse_segment(const LogFile& file, const LogSpec& spec, ThreadPool& pool, bool are_requests) {
  const auto open = [&](const std::vector<WantedColumn>& columns) {
    return open_records(file.path, file.read, columns);
  };
  return SegmentParser(file, spec, are_requests ? kRequestLines : kLogLines, pool).parse(open, true);
}

Segment parse_more_events(const LogSpec& spec, const OpenRecords& open, TimeParser& times) {
  LogFile file = with_join_columns(spec);
  for (StoredColumn& column : file.columns) column.is_required = false;
  ThreadPool caller_alone(1);
  SegmentParser parser(file, spec, kPostedLines, caller_alone);
  parser.lines().times() = times;
  Segment segment = parser.parse(open, false);
  times = parser.lines().times();
  return segment;
}

Path paging_folder(const CacheSpec& cache, Index lines) {
  constexpr Index kMostLinesInMemory = 1'500'000;
  if (cache.use == CacheSpec::kNever || lines <= kMostLinesInMemory) return {};
  return cache.folder.empty() ? "." : cache.folder;
}

}  // namespace din

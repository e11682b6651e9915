// The rules for the lines of a log and of a catalogue.
#pragma once

#include <map>

#include "data/events/times.h"
#include "data/formats/source.h"

namespace din {

using Names = std::vector<std::string>;

/// How often each thing that people should hear of has happened.
using Tally = std::map<std::string, Index>;

/// Returns a line for each thing that has happened.
std::string describe(const Tally& tally);

/// Calls `visit(record)` for each row of at most so many blocks.
template <class Visit>
void for_records(RecordSource& source, const Visit& visit, Index most_blocks = Index{1} << 62) {
  struct Sink : RecordSink {
    explicit Sink(const Visit& given) : function(given) {}
    void add(Record& record) override { function(record); }
    const Visit& function;
  } sink(visit);
  for (std::unique_ptr<RecordBlock> block; most_blocks-- > 0 && (block = source.next());) block->parse(sink);
}

/// Returns nothing if the id is missing.
std::string_view id_of_cell(Record& record, std::size_t column, Cell cell);

/// Throws InputError for a catalogue's row whose `key`, the record's first column, has had other values.
[[noreturn]] void refuse_second_row(const Record& record, std::string_view key);

/// Returns whether an id is what exports and trackers write for a visitor without one, such as NA or a UUID of zeros.
bool is_anonymous(std::string_view user);

/// Reads the user, the item and the time, which are the first three wanted columns of a log.
class EventLines {
 public:
  static constexpr std::size_t kUser = 0;
  static constexpr std::size_t kItem = 1;
  static constexpr std::size_t kTime = 2;

  explicit EventLines(const std::string& time_format) : times_(time_format) {}

  TimeParser& times() { return times_; }

  /// Counts the line. The id lasts as long as its cells, and is empty for an anonymous visitor.
  std::string_view user(Record& record);
  static std::string_view item(Record& record);
  /// Returns nothing if the time is missing, and throws InputError if it cannot be read.
  std::optional<Time> time(const Record& record, std::size_t column = kTime);

  /// These three let the blocks of a file be read side by side. Each starts from for_later_lines(), and is then added
  /// in the file's order. Two readers agree unless they have found different units of time.
  EventLines for_later_lines() const { return EventLines(times_); }
  bool agrees_with(const EventLines& later) const { return times_.agrees_with(later.times_); }
  void add(const EventLines& later);

  Index count() const { return count_; }

 private:
  explicit EventLines(TimeParser times) : times_(std::move(times)) {}

  TimeParser times_;
  Index count_ = 0;
};

/// Throws InputError, because a log that was read with those options has no line.
[[noreturn]] void refuse_log_without_lines(const std::string& file, const ReadOptions& options);

}  // namespace din

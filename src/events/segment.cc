#include "events/segment.h"

#include <algorithm>

#include "core/interruption.h"
#include "core/log.h"

namespace din {

namespace {

class SegmentParser {
 public:
  SegmentParser(const LogFile& file, const LogSpec& spec, bool are_requests)
      : file_(file),
        cache_(spec.cache),
        are_requests_(are_requests),
        lines_(spec.time_format),
        line_(EventTable(file.columns).width) {
    for (const std::string& key : file.keys) wanted_.push_back({key});
    wanted_[EventLines::kTime].required = !are_requests;
    wanted_[EventLines::kItem].required = file.has_item_column;
    want_columns(file.columns, wanted_);
    for (std::size_t at = 0; at < file.columns.size(); ++at) {
      if (is_slate_label(file.columns[at])) wanted_[kFirstCell + at].required = false;
    }
    if (file.has_slates && file.clicked.empty()) wanted_[EventLines::kItem].list_separator = " ";
    if (!file.clicked.empty()) wanted_.push_back({file.clicked});
    segment_.dictionaries.resize(2 + file.columns.size());
  }

  EventLines& lines() { return lines_; }

  Segment parse(const OpenRecords& open, bool is_whole_file) {
    const std::unique_ptr<RecordSource> source = open(wanted_);
    for (std::size_t at = 0; at < file_.columns.size(); ++at) {
      if (!source->header().has(kFirstCell + at) && !is_slate_label(file_.columns[at]))
        segment_.absent.push_back(file_.columns[at].name);
    }
    for_records(*source, [&](Record& record) { add(record); });
    if (is_whole_file) lines_.finish(source->name(), file_.keys[EventLines::kTime]);
    end_chunk();
    segment_.lines_read = lines_.count();
    return std::move(segment_);
  }

 private:
  static constexpr std::size_t kFirstCell = 3;

  bool is_slate_label(const StoredColumn& column) const { return file_.has_slates && column.name == kSlateLabel; }

  void add(Record& record) {
    const std::string_view user = lines_.user(record);
    const std::string_view item = file_.has_slates ? "" : EventLines::item(record);
    const std::optional<Time> time = lines_.time(record);
    if (!are_requests_ && (!time || user.empty())) {
      ++segment_.dropped[time ? "events without a user were dropped" : "events without a time were dropped"];
      return;
    }
    const Time known_time = time.value_or(kEndOfTime);
    std::memcpy(line_.data(), &known_time, sizeof known_time);
    line_[EventTable::kUserWord] = segment_.dictionaries[0].code_of(user);
    if (!file_.has_slates) return add_event(record, item);
    for (const Cell shown : record.items(EventLines::kItem, record.cells[EventLines::kItem], shown_))
      add_shown(record, shown);
  }

  void add_shown(Record& record, Cell shown) {
    const std::string_view text = record.text(EventLines::kItem, shown);
    if (text.empty()) return;
    const bool has_suffix = file_.clicked.empty();
    if (has_suffix && !text.ends_with("-0") && !text.ends_with("-1")) {
      record.refuse(fmt::format("{} has the item {}, which ends in neither -0 nor -1", record.name(EventLines::kItem),
                                quote(text)),
                    "If another column lists the clicked items, name it with --clicked.");
    }
    const std::string_view item =
        id_of_cell(record, EventLines::kItem, Cell(text.substr(0, text.size() - (has_suffix ? 2 : 0))));
    bool is_clicked = has_suffix && text.back() == '1';
    if (const std::size_t cell = wanted_.size() - 1; !has_suffix) {
      for (const Cell other : record.items(cell, record.cells[cell], clicked_))
        is_clicked |= id_of_cell(record, cell, other) == item;
    }
    for (std::size_t at = 0; at < file_.columns.size(); ++at) {
      if (is_slate_label(file_.columns[at])) record.cells[kFirstCell + at] = Cell(is_clicked ? "1" : "0");
    }
    add_event(record, item);
  }

  void add_event(Record& record, std::string_view item) {
    constexpr std::size_t kChunkWords = 1 << 22;
    if (item.empty() && file_.needs_items && !are_requests_) {
      ++segment_.dropped["events without an item were dropped"];
      return;
    }
    line_[EventTable::kItemWord] = segment_.dictionaries[1].code_of(item);
    std::uint32_t* words = line_.data() + EventTable::kFirstColumn;
    for (std::size_t at = 0; at < file_.columns.size(); words += file_.columns[at++].width)
      store_cell(record, kFirstCell + at, file_.columns[at], segment_.dictionaries[2 + at], words);
    chunk_.insert(chunk_.end(), line_.begin(), line_.end());
    if (chunk_.size() >= kChunkWords) end_chunk();
  }

  void end_chunk() {
    Interruption::check();
    events_ += std::ssize(chunk_) / std::ssize(line_);
    const auto words = std::make_shared<PagedArray<std::uint32_t>>(chunk_.size(), paging_folder(cache_, events_));
    std::copy(chunk_.begin(), chunk_.end(), words->begin());
    segment_.chunks.emplace_back(words->data(), words->size());
    segment_.owners.push_back(words);
    chunk_.clear();
  }

  const LogFile& file_;
  const CacheSpec& cache_;
  bool are_requests_;
  EventLines lines_;
  std::vector<WantedColumn> wanted_;
  std::vector<std::uint32_t> line_;
  std::vector<std::uint32_t> chunk_;
  Index events_ = 0;
  Cells shown_;
  Cells clicked_;
  Segment segment_;
};

}  // namespace

Segment parse_segment(const LogFile& file, const LogSpec& spec, bool are_requests) {
  const auto open = [&](const std::vector<WantedColumn>& columns) {
    return open_records(file.path, file.read, columns);
  };
  return SegmentParser(file, spec, are_requests).parse(open, true);
}

Segment parse_more_events(LogFile file, const LogSpec& spec, const OpenRecords& open, TimeParser& times) {
  for (StoredColumn& column : file.columns) column.is_required = false;
  SegmentParser parser(file, spec, false);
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

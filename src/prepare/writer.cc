#include "prepare/writer.h"

#include "core/log.h"
#include "prepare/unclicked.h"

namespace din {
namespace {

constexpr const char* kNotInCatalogue = "targets are not in --items, and have no attributes";

/// Split by time, each period has its own: else training would learn that the items still to come are never clicked.
std::vector<UnclickedItems> unclicked_by_period(const Log& log, const Splitter& splitter) {
  std::vector<std::vector<Index>> clicks(splitter.is_by_time() ? 3 : 1, std::vector<Index>(log.items().size() + 1));
  log.for_targets([&](Time time, std::uint64_t, std::uint32_t item, bool) {
    if (splitter.is_in_period(time)) ++clicks[splitter.is_by_time() ? splitter.of_time(time) : 0][item];
  });
  std::vector<UnclickedItems> periods;
  for (const std::vector<Index>& counts : clicks) periods.emplace_back(log.items(), counts);
  return periods;
}

class LabelledWriter {
 public:
  LabelledWriter(Log& log, const Recipe& recipe, const Columns& columns, const Splitter& splitter,
                 std::span<OutputFile, 3> files, Tally& tally)
      : log_(log),
        recipe_(recipe),
        splitter_(splitter),
        files_(files),
        tally_(tally),
        rows_(log, recipe, columns),
        random_(recipe.seed, "prepare") {
    if (recipe.samples_negatives()) unclicked_ = unclicked_by_period(log, splitter);
  }

  void write_user(std::string_view user, const std::vector<Event>& events) {
    if (std::none_of(events.begin(), events.end(), [](const Event& event) { return event.is(Event::kTarget); })) return;
    rows_.start_user(user, events);
    targets_.clear();
    clicked_.clear();
    for (const Event& event : events) {
      if (event.is(Event::kClicked) && event.item > 0) clicked_.push_back(event.item);
      if (!event.is(Event::kTarget)) continue;
      if (!splitter_.is_in_period(event.time)) {
        ++before_period;
      } else if (recipe_.samples_negatives() && rows_.events_before(event.time) == 0) {
        ++without_history;
      } else {
        targets_.push_back(&event);
      }
    }
    std::sort(clicked_.begin(), clicked_.end());
    clicks += std::ssize(clicked_);
    clicked_.erase(std::unique(clicked_.begin(), clicked_.end()), clicked_.end());
    first_clicks += std::ssize(clicked_);
    if (recipe_.samples_negatives() && std::ssize(clicked_) == log_.items().size())
      return void(without_negative += std::ssize(targets_));
    for (UnclickedItems& period : unclicked_) period.start_user(clicked_);
    std::map<std::pair<Time, std::uint32_t>, Index> numbers;
    for (const Event* event : targets_) numbers.try_emplace({event->time, event->item}, std::ssize(numbers));
    for (const Event* event : targets_)
      write_event(*event, splitter_.of(user, event->time, numbers[{event->time, event->item}], std::ssize(numbers)));
    written.users += targets_.empty() ? 0 : 1;
  }

  WrittenRows written;
  Index before_period = 0;
  Index without_history = 0;
  Index without_negative = 0;
  Index thinned = 0;
  Index clicks = 0;
  Index first_clicks = 0;  // of their user on their item

 private:
  void write_event(const Event& event, Split split) {
    Random random = random_.stream(static_cast<Index>(event.mark));
    const bool clicked = event.is(Event::kClicked);
    if (!clicked && split == kTrain && random.uniform() >= recipe_.negative_rate) return void(++thinned);
    if (log_.catalogue_lacks(event.item)) ++tally_[kNotInCatalogue];
    text_.clear();
    rows_.start_event(event);
    rows_.append_row(clicked ? "1" : "0", event.item, text_);
    const Index negatives = unclicked_.empty() ? 0 : recipe_.negatives;
    for (Index drawn = 0; drawn < negatives; ++drawn)
      rows_.append_row("0", unclicked_[splitter_.is_by_time() ? split : 0].draw(random), text_);
    files_[split].write(text_);
    written.rows[split] += 1 + negatives;
    written.clicks[split] += clicked ? 1 : 0;
    written.first = std::min(written.first, event.time);
    written.last = std::max(written.last, event.time);
    if (split == kTrain) written.last_trained = std::max(written.last_trained, event.time);
    if (split == kTest) written.first_tested = std::min(written.first_tested, event.time);
  }

  Log& log_;
  const Recipe& recipe_;
  const Splitter& splitter_;
  std::span<OutputFile, 3> files_;
  Tally& tally_;
  RowText rows_;
  Random random_;
  std::vector<UnclickedItems> unclicked_;
  std::vector<const Event*> targets_;
  std::vector<std::uint32_t> clicked_;
  std::string text_;
};

}  // namespace

WrittenRows write_labelled_rows(Log& log, const Recipe& recipe, const Columns& columns, const Splitter& splitter,
                                std::span<OutputFile, 3> files, Tally& tally) {
  LabelledWriter writer(log, recipe, columns, splitter, files, tally);
  log.for_users([&](std::string_view user, const std::vector<Event>& events) { writer.write_user(user, events); });
  tally["events before --since get no row"] = writer.before_period;
  tally["clicks with no history before them get no row"] = writer.without_history;
  tally["clicks get no row, since their user clicked every item and no negative can be drawn"] =
      writer.without_negative;
  tally["unclicked training rows were dropped by --negative-rate"] = writer.thinned;
  if (const Index repeats = writer.clicks - writer.first_clicks;
      recipe.samples_negatives() && repeats >= 8 && 10 * repeats >= writer.clicks) {
    log_warning(
        "{:.0f}% of the clicks repeat an item that their user has clicked before. No drawn negative does, so a model "
        "can score well just by finding the target in the history.\n  If the log has a line for each view, cart and "
        "purchase of an item, keep one kind with --where.",
        100.0 * static_cast<double>(repeats) / static_cast<double>(writer.clicks));
  }
  return writer.written;
}

void write_requested_rows(Log& log, const Recipe& recipe, const Columns& columns, bool lists_seen, OutputFile& file,
                          Tally& tally) {
  // The rows come by user, so they wait in pieces of pages until they can be written in their own order.
  constexpr std::size_t kPieceBytes = 16 << 20;
  std::vector<PagedArray<char>> pieces;
  std::span<char> room;
  std::vector<std::string_view> in_order(log.targets());
  RowText rows(log, recipe, columns);
  log.for_users([&](std::string_view user, const std::vector<Event>& events) {
    bool started = false;
    for (const Event& event : events) {
      if (!event.is(Event::kTarget)) continue;
      if (!std::exchange(started, true)) rows.start_user(user, events);
      if (log.catalogue_lacks(event.item)) ++tally[kNotInCatalogue];
      if (rows.events_before(event.time) == 0) ++tally["rows have an empty history"];
      std::string text;
      rows.start_event(event);
      if (lists_seen) rows.add_seen(event, events);
      rows.append_row("", event.item, text);
      if (text.size() > room.size())
        room = pieces.emplace_back(std::max(kPieceBytes, text.size()), pieces.empty() ? Path() : log.folder());
      std::copy(text.begin(), text.end(), room.begin());
      in_order[event.mark - 1] = {room.data(), text.size()};
      room = room.subspan(text.size());
    }
  });
  for (const std::string_view text : in_order) file.write(text);
}

}  // namespace din

#include "prepare/rows.h"

#include <fmt/format.h>

#include <algorithm>

namespace din {
namespace {

std::string_view line_of(std::string_view text, std::size_t index) {
  for (; index > 0; --index) text.remove_prefix(text.find('\n') + 1);
  return text.substr(0, text.find('\n'));
}

}  // namespace

RowText::RowText(Log& log, const Recipe& recipe, const Columns& columns)
    : log_(log),
      recipe_(recipe),
      columns_(columns),
      gap_(gap_of_flag(recipe.gap)),
      label_key_(member_key(columns.label)),
      time_key_(member_key(columns.time)),
      fields_(columns.history.size()) {}

void RowText::start_user(std::string_view user, const std::vector<Event>& events) {
  of_user_ = fmt::format("{{{}:{}{}", json_string(columns_.user), json_string(user), log_.user_values(user));
  times_.clear();
  for (Joined& field : fields_) {
    field.text.clear();
    field.starts.assign(1, 0);
  }
  for (const Event& event : events) {
    if (!event.is(Event::kInHistory)) continue;
    times_.push_back(event.time);
    for (std::size_t at = 0; at < fields_.size(); ++at) {
      const HistoryField& field = columns_.history[at];
      if (field.from == HistoryField::kAge) continue;
      fields_[at].text.append(field.from == HistoryField::kItem ? log_.item_value(event.item, field.index)
                                                                : line_of(event.values, field.index + 1)) += ',';
      fields_[at].starts.push_back(fields_[at].text.size());
    }
  }
}

Index RowText::events_before(Time time) const {
  const auto is_before = [&](Time other) { return is_known_at(other, gap_, time); };
  return std::partition_point(times_.begin(), times_.end(), is_before) - times_.begin();
}

void RowText::start_event(const Event& event) {
  of_event_ = line_of(event.values, 0);
  if (event.time != kEndOfTime) of_event_.append(time_key_).append("\"").append(time_text(event.time)) += '"';
  const Index end = events_before(event.time);
  const Index first = std::max<Index>(end - recipe_.max_length, 0);
  for (std::size_t at = 0; at < fields_.size(); ++at) {
    of_event_.append(columns_.history[at].values.key) += '[';
    if (columns_.history[at].from != HistoryField::kAge) {
      of_event_.append(fields_[at].text, fields_[at].starts[first],
                       fields_[at].starts[end] - fields_[at].starts[first]);
    } else if (event.time == kEndOfTime) {
      throw InputError(
          fmt::format("row {} of --score has no {}, which the events' ages need.\n  Add that column, or give the time "
                      "of all with --as-of.",
                      event.mark, recipe_.time));
    } else {
      for (Index past = first; past < end; ++past)
        fmt::format_to(std::back_inserter(of_event_), "{:.7g},",
                       static_cast<double>(static_cast<__int128_t>(event.time) - times_[past]) / 1e9);
    }
    if (first < end) of_event_.pop_back();
    of_event_ += ']';
  }
  of_event_ += "}\n";
}

void RowText::add_seen(const Event& event, const std::vector<Event>& events) {
  std::set<std::string_view> seen;
  for (const Event& earlier : events) {
    if (earlier.time < event.time && earlier.is(Event::kClicked) && earlier.item > 0)
      seen.insert(log_.item_value(earlier.item, 0));
  }
  of_event_.insert(of_event_.rfind('}'), fmt::format("{}[{}]", member_key(columns_.seen_key()), fmt::join(seen, ",")));
}

void RowText::append_row(std::string_view label, std::uint32_t item, std::string& text) const {
  text += of_user_;
  if (!label.empty()) text.append(label_key_).append(label);
  for (std::size_t at = 0; at < columns_.of_item.size(); ++at)
    text.append(columns_.of_item[at].key).append(log_.item_value(item, at));
  text += of_event_;
}

}  // namespace din

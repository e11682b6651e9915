#pragma once

#include "events/store.h"
#include "prepare/columns.h"
#include "prepare/files.h"

namespace din {

/// What din_prepare takes from one of its logs, or from the rows to be scored.
struct LogUse {
  bool has_targets = false;
  bool feeds_histories = false;
  bool has_labels = false;
  std::span<const Attribute> own;
  std::span<const Attribute> item_fields;
  std::span<const Attribute> of_log;
};

/// Returns how the event store is to read that file. It must not outlive `recipe`.
LogFile describe_log_file(InputTable table, const std::string& path, const Recipe& recipe, const LogUse& use);

/// The events of that file as the store holds them, with their values as JSON.
class StoredLog {
 public:
  /// The store must outlive this.
  StoredLog(const EventStore& store, EventTable events, const Recipe& recipe, const LogUse& use);

  const EventTable& table() const { return table_; }
  const LogUse& use() const { return use_; }
  bool is_click(Index event) const;
  std::string item_field(Index event, std::size_t field) const { return json_of_value(item_fields_[field], event); }
  /// Returns them as Event::values has them.
  std::string values(Index event) const;

 private:
  struct Field {
    Attribute::Kind kind;
    WordReader words;
  };

  double number_of(const WordReader& words, Index event) const;
  std::string json_of_value(const Field& field, Index event) const;

  EventTable table_;
  LogUse use_;
  double least_click_;
  WordReader label_;
  std::vector<Field> own_;
  std::vector<Field> item_fields_;
  std::vector<Field> of_log_;
};

}  // namespace din

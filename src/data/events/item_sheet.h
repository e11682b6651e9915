#pragma once

#include <cmath>
#include <deque>

#include "data/events/attribute_posts.h"

namespace din {

/// The catalogue as it now stands, for rules to choose by: all its columns, whether or not a model reads them, and
/// which items have been withdrawn. It knows nothing of the past. Items go by a store's codes.
class ItemSheet {
 public:
  /// Each distinct cell of a column is a *value*, and is held once. Value 0 is the missing one.
  struct Column {
    std::uint32_t value_of(std::uint32_t item) const { return item < values.size() ? values[item] : 0; }
    /// Returns the codes among `ids` of what a value lists. A plain one lists itself.
    std::span<const std::uint32_t> ids_of(std::uint32_t value) const {
      return std::span(listed).subspan(starts[value], starts[value + 1] - starts[value]);
    }

    std::string name;
    std::vector<std::uint32_t> values;  // by item
    Vocabulary texts;                   // These three are by value.
    std::vector<double> numbers{NAN};
    std::vector<std::uint32_t> starts{0, 0};
    std::vector<std::uint32_t> listed;
    Vocabulary ids;
  };

  /// It has the catalogue's columns only if the spec asks for them. Throws InputError.
  void read(const LogSpec& spec, const Vocabulary& items);

  /// Throws InputError, with a suggestion, if there is no such column.
  const Column& column(std::string_view name) const;
  bool has_column(std::string_view name) const { return find(name) != nullptr; }
  IdRule id_rule() const { return read_.ids; }

  /// Returns whether an item has been deleted, or fails the spec's `offered_where`.
  bool is_withdrawn(std::uint32_t item) const {
    return item < states_.size() && (states_[item].is_deleted || states_[item].fails);
  }

  /// Returns a hash of what the catalogue's file has for an item in the columns of those cells.
  std::string fingerprint_of(std::uint32_t item, const AttributePost& post) const;

  /// A post that sets cells gives way to a later row of a catalogue with times, and to a file whose cells have changed.
  void apply(std::uint32_t item, const AttributePost& post);

 private:
  struct State {
    Time since = -kEndOfTime;
    bool is_deleted = false;
    bool fails = false;
  };

  const Column* find(std::string_view name) const;
  void set(Column& column, std::uint32_t item, Record& record, std::size_t cell);
  /// Works out an item's derived columns and the condition again.
  void evaluate(std::uint32_t item);

  ReadOptions read_;  // of the file, with the condition as its filter
  bool has_condition_ = false;
  std::deque<Column> columns_;
  std::vector<State> states_;  // by item
  std::map<std::pair<std::uint32_t, std::string>, std::uint32_t>
      in_file_;  // by item and column: values that posts replaced
};

}  // namespace din

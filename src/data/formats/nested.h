// Columns whose names reach into a row's objects and lists by dots, whatever the row's format.
#pragma once

#include <set>

#include "data/formats/source.h"

namespace din {

inline constexpr int kDeepestNesting = 32;
inline constexpr std::size_t kMostNestedValues = 100'000;  // that are read of one row

/// The objects and lists of objects in one row, as a tree. A format adds them, and this gives the row's events.
///
///   a.b        the member b of the object a. A member that is really called a.b wins.
///   list.b     b of one object of the list. Each object gives an event.
///   pairs.k    the value of the key k, in a map or a list of objects that have a "key" and a "value"
class NestedRow {
 public:
  enum Kind { kValue, kObject, kList };

  explicit NestedRow(const FileSyntax& syntax);

  /// Returns whether a wanted column lies within the row's own member of that name.
  bool is_wanted(std::string_view key) const;
  /// Returns false for a member, at any depth, that no wanted column can need.
  bool may_be_wanted(std::string_view key) const;

  void clear() { nodes_.assign(1, {.kind = kObject}); }
  void add_value(std::string_view key, Cell cell) { nodes_.push_back({key, cell, kValue, nodes_.size() + 1}); }
  /// `add_items` adds its members or its items. Keys and cells must last until clear().
  template <class AddItems>
  void add(std::string_view key, Kind kind, const AddItems& add_items) {
    const std::size_t node = nodes_.size();
    nodes_.push_back({key, {}, kind});
    add_items();
    nodes_[node].end = nodes_.size();
  }

  /// Hands `record`, which has the row's own cells, to `sink` once for each event. Throws InputError.
  void give_events(Record& record, RecordSink& sink) {
    if (nodes_.size() == 1) return sink.add(record);
    give_nested_events(record, sink);
  }

  /// Adds the path of each value to `paths`.
  void list_paths(NestedPaths& paths);

 private:
  struct Node {
    std::string_view key;
    Cell cell;
    Kind kind = kValue;
    std::size_t end = 0;     // Its items follow it, up to this node.
    std::size_t chosen = 0;  // of a list: the object that gives the present event
  };

  struct Found {
    std::size_t node = 0;        // It is 0 if there is no such value.
    bool is_on_the_way = false;  // If so, the path goes on through this list, of which no object has been chosen.
  };

  void give_nested_events(Record& record, RecordSink& sink);
  /// `outer` is the object of the innermost list that is being gone through, and `columns` lie within it.
  void go_through(std::size_t outer, std::span<std::size_t> columns, Record& record, RecordSink& sink);
  std::size_t member(std::size_t object, std::string_view key) const;
  bool holds_pairs(std::size_t list) const;
  Found find(std::size_t node, std::string_view path) const;
  Found find_in_pairs(std::size_t list, std::string_view path) const;
  void list_paths(std::size_t node, const std::string& path, bool is_in_list, NestedPaths& paths) const;

  const FileSyntax& syntax_;
  std::vector<std::size_t> dotted_;  // the wanted columns whose names have a dot
  std::vector<std::size_t> unset_;   // those of them that the row has no cell of its own for
  std::vector<Node> nodes_;
};

/// Returns the place among the header's names of the column within which a path lies, or -1 if there is no such path.
int place_of_path(const Header& header, std::string_view path);

/// Throws InputError for a missing column, with the paths that there are.
[[noreturn]] void refuse_missing_path(const std::string& file, const std::string& column, const Header& header,
                                      std::string_view way_out);

}  // namespace din

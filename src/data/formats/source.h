// Rows from a file, a folder of parts or a glob, in any format.
#pragma once

#include <functional>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "data/formats/parts.h"

namespace din {

class RecordSink {
 public:
  virtual ~RecordSink() = default;

  /// The cells last until it returns.
  virtual void add(Record& record) = 0;
  /// A row that the format or add() has refused. If this returns, the parsing goes on.
  virtual void reject(const InputError& error) { throw error; }

  /// For formats: `fill` sets the record's cells.
  template <class Fill>
  void offer(Record& record, Index line, const Fill& fill) {
    offer_events(record, line, [&] {
      fill();
      add(record);
    });
  }

  /// The same for a row of any number of events, for each of which `give` calls add().
  template <class Give>
  void offer_events(Record& record, Index line, const Give& give) {
    try {
      record.start(line);
      give();
    } catch (const InputError& error) {
      reject(error);
    }
  }
};

/// Some whole rows, not yet parsed. Blocks may be parsed side by side, and after their source has gone.
class RecordBlock {
 public:
  virtual ~RecordBlock() = default;
  /// Blank rows are left out. Throws InputError.
  virtual void parse(RecordSink& sink) = 0;
};

/// The values within a file's objects, by their dotted names, each with whether it lies in a list. PATH.* stands for
/// any key of a map.
using NestedPaths = std::map<std::string, bool>;

/// What a file says of its columns.
struct Header {
  std::vector<std::string> names;  // all of them; none in an empty file
  std::vector<int> places;         // of each wanted column among the names, or -1
  NestedPaths paths;

  bool has(std::size_t wanted) const { return wanted < places.size() && places[wanted] >= 0; }
};

class RecordSource {
 public:
  virtual ~RecordSource() = default;

  const std::string& name() const { return name_; }
  const Header& header() const { return header_; }
  /// Null at the end. Throws InputError.
  virtual std::unique_ptr<RecordBlock> next() = 0;
  /// Returns whether next() does a good share of the parsing, and never waits for a writer. Such a source is best read
  /// while its earlier blocks are parsed.
  virtual bool decodes_in_next() const { return false; }

 protected:
  explicit RecordSource(std::string name) : name_(std::move(name)) {}

  std::string name_;
  Header header_;
};

/// Among several inputs, this column has the name of a row's file or folder, up to its first dot.
inline constexpr const char* kInputColumn = "@input";

/// Opens rows for the columns that their reader wants.
using OpenRecords = std::function<std::unique_ptr<RecordSource>(const std::vector<WantedColumn>&)>;

/// Throws InputError if there is no such file, or if it lacks a required column.
std::unique_ptr<RecordSource> open_records(const Path& path, const ReadOptions& options,
                                           const std::vector<WantedColumn>& columns);

[[noreturn]] void refuse_file_without_rows(const std::string& name);

/// Opens JSON Lines that are in memory, which are valid UTF-8 and end in a newline. `options` give their syntax and
/// their expressions. Messages call them `name`, and count rows from `first_line` or, if that is 0, from 1 as "row N".
OpenRecords json_lines_opener(std::string name, std::string lines, ReadOptions options, Index first_line = 0);

}  // namespace din

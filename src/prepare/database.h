#pragma once

#include <cstdint>
#include <memory>
#include <string_view>

#include "io/files.h"

struct sqlite3;
struct sqlite3_stmt;

namespace din {

/// A SQLite database that sorts a log on disk. Its files have no names, so nothing is left however the process ends.
/// Failures throw RunError.
class Database {
 public:
  class Statement {
   public:
    Statement(const Database& database, const char* sql);

    /// Starts anew with those parameters, and steps. Text must last until the next start.
    template <class... Values>
    bool run(const Values&... values) {
      reset();
      int place = 0;
      (bind(++place, values), ...);
      return step();
    }
    /// Whether there is a row.
    bool step();
    std::int64_t integer(int column) const;
    /// It lasts until the next step.
    std::string_view text(int column) const;

   private:
    void reset();
    void bind(int place, std::int64_t value);
    void bind(int place, std::string_view value);

    const Database& database_;
    std::unique_ptr<sqlite3_stmt, int (*)(sqlite3_stmt*)> statement_;
  };

  /// The files lie in `folder`, since the usual place for temporary ones may be memory.
  explicit Database(Path folder);

  void execute(const std::string& sql) const;

 private:
  int checked(int status) const;

  Path folder_;
  std::unique_ptr<sqlite3, int (*)(sqlite3*)> handle_;
};

}  // namespace din

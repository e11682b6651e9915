#include "prepare/database.h"

#include <fmt/core.h>
#include <sqlite3.h>

#include "core/errors.h"

namespace din {

Database::Database(Path folder) : folder_(std::move(folder)), handle_(nullptr, sqlite3_close) {
  sqlite3* handle = nullptr;
  const int status =
      sqlite3_open_v2("", &handle, SQLITE_OPEN_READWRITE | SQLITE_OPEN_CREATE | SQLITE_OPEN_NOMUTEX, nullptr);
  handle_.reset(handle);
  checked(status);
  const std::unique_ptr<char, void (*)(void*)> place(
      sqlite3_mprintf("PRAGMA temp_store_directory = %Q", folder_.c_str()), sqlite3_free);
  execute(place.get());
  // Runs of 16 MiB sort within the processor's caches, and merge in few passes.
  execute(
      "PRAGMA page_size = 16384; PRAGMA cache_size = -16384; PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF; "
      "PRAGMA threads = 1; BEGIN");
}

void Database::execute(const std::string& sql) const {
  checked(sqlite3_exec(handle_.get(), sql.c_str(), nullptr, nullptr, nullptr));
}

int Database::checked(int status) const {
  if (status == SQLITE_OK || status == SQLITE_ROW || status == SQLITE_DONE) return status;
  throw RunError(fmt::format(
      "{}: cannot sort the log there: {}.\n  Check the folder's permissions and the free space on its disk.",
      folder_.string(), sqlite3_errmsg(handle_.get())));
}

Database::Statement::Statement(const Database& database, const char* sql)
    : database_(database), statement_(nullptr, sqlite3_finalize) {
  sqlite3_stmt* statement = nullptr;
  database.checked(sqlite3_prepare_v2(database.handle_.get(), sql, -1, &statement, nullptr));
  statement_.reset(statement);
}

bool Database::Statement::step() { return database_.checked(sqlite3_step(statement_.get())) == SQLITE_ROW; }

std::int64_t Database::Statement::integer(int column) const { return sqlite3_column_int64(statement_.get(), column); }

std::string_view Database::Statement::text(int column) const {
  const auto* bytes = static_cast<const char*>(sqlite3_column_blob(statement_.get(), column));
  return {bytes, static_cast<std::size_t>(sqlite3_column_bytes(statement_.get(), column))};
}

void Database::Statement::reset() { sqlite3_reset(statement_.get()); }

void Database::Statement::bind(int place, std::int64_t value) {
  database_.checked(sqlite3_bind_int64(statement_.get(), place, value));
}

void Database::Statement::bind(int place, std::string_view value) {
  database_.checked(
      sqlite3_bind_blob64(statement_.get(), place, value.empty() ? "" : value.data(), value.size(), SQLITE_STATIC));
}

}  // namespace din

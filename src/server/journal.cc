#include "server/journal.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <charconv>
#include <cstring>
#include <optional>

#include "core/errors.h"
#include "core/log.h"
#include "data/events/posted_attributes.h"
#include "data/formats/journal_parts.h"
#include "data/formats/parts.h"
#include "io/drafts.h"
#include "server/json_body.h"

namespace din {
namespace {

constexpr const char* kMarkFile = ".din-journal";

/// A full part never changes again, so training parses it only once.
constexpr std::size_t kPartBytes = std::size_t{64} << 20;

const char* file_of_kind(Journal::Kind kind) {
  return PostedAttributes::kFiles[kind == Journal::kItems ? kOfItems : kOfUsers];
}

Journal::Kind kind_of_file(const Path& path) {
  for (const Journal::Kind kind : {Journal::kItems, Journal::kUsers}) {
    if (path.filename() == file_of_kind(kind)) return kind;
  }
  return Journal::kEvents;
}

std::string start_of_stream_place() { return fmt::format(",\"{}\":\"", kStreamPlaceKey); }

void sync_folder(const Path& folder) {
  const File entries(std::fopen(folder.c_str(), "re"), std::fclose);
  if (!entries || fsync(fileno(entries.get())) != 0) fail_to_write(folder);
}

bool write_all(int descriptor, std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t written = write(descriptor, bytes.data(), bytes.size());
    if (written < 0 && errno != EINTR) return false;
    bytes.remove_prefix(std::max<ssize_t>(written, 0));
  }
  return true;
}

bool write_durably(int descriptor, std::string_view bytes) {
  return write_all(descriptor, bytes) && fdatasync(descriptor) == 0;
}

/// Returns the size of an open file if the path still leads to it.
std::optional<std::size_t> size_in_place(const File& file, const Path& path) {
  struct stat opened {};
  struct stat named {};
  if (!file || fstat(fileno(file.get()), &opened) != 0 || stat(path.c_str(), &named) != 0) return std::nullopt;
  if (opened.st_dev != named.st_dev || opened.st_ino != named.st_ino) return std::nullopt;
  return opened.st_size;
}

/// Leaves one of the journal's own files with whole requests and a last newline, and all of that on the disk. What a
/// killed server wrote may not be there yet, and a retry of it will be acknowledged without a write. Returns what is
/// left.
std::string cut_to_whole_requests(const Path& path) {
  const std::string text = read_file(path);
  const std::size_t size = size_of_whole_requests(text);
  if (size < text.size()) {
    log_warning("{}: its last {} bytes are half a request, which was never acknowledged. They are cut off.",
                path.string(), text.size() - size);
    if (truncate(path.c_str(), static_cast<off_t>(size)) != 0) fail_to_write(path);
  }
  const bool lacks_newline = size > 0 && text[size - 1] != '\n';
  const File file(std::fopen(path.c_str(), lacks_newline ? "ae" : "re"), std::fclose);
  if (!file || !write_durably(fileno(file.get()), lacks_newline ? "\n" : "")) fail_to_write(path);
  return text.substr(0, size);
}

Index last_number_among(const std::vector<Path>& parts) {
  Index last = 0;
  for (const Path& part : parts) last = std::max(last, journal_part_number(part));
  return last;
}

std::vector<Path> entries_of(const Path& folder) {
  std::error_code error;
  std::vector<Path> entries(std::filesystem::directory_iterator(folder, error), {});
  if (error && error != std::errc::no_such_file_or_directory)
    throw InputError(fmt::format("{}: cannot read: {}.", folder.string(), error.message()));
  return entries;
}

/// Returns the last part's number, and the place in the stream.
std::pair<Index, StreamPlace> read_mark(const Path& path) try {
  const std::string text = read_file(path);
  if (text.empty()) return {};
  const JsonBody mark(text);
  const auto number = [&](const char* key) {
    const std::string_view digits = mark.root().member(key, JsonValue::kNumber).text;
    Index value = 0;
    std::from_chars(digits.data(), digits.data() + digits.size(), value);
    return value;
  };
  if (number("version") > kJournalVersion)
    throw InputError(
        fmt::format("it has version {}, and this din reads up to {}.", number("version"), kJournalVersion));
  const JsonValue* place = mark.root().find("stream");
  return {number("last_part"), StreamPlace::from_text(place != nullptr ? place->text : "")};
} catch (const InputError& error) {
  throw InputError(fmt::format("{}: {}\n  Use the din that wrote the journal, or choose another --journal.",
                               path.string(), error.what()));
}

}  // namespace

bool Journal::Tail::cut_back() {
  has_leftovers = ftruncate(fileno(file.get()), static_cast<off_t>(size)) != 0;
  return !has_leftovers;
}

Journal::Journal(Path folder, Path log) : folder_(std::move(folder)), log_(std::move(log)) {
  const Index marked = lock_folder();
  // Only the last part can have been open, and only the mark proves that a server wrote it.
  const Index last = last_number_among(entries_of(folder_));
  if (const Path part = folder_ / journal_part_name(last); last > 0 && last <= marked && std::filesystem::exists(part))
    recover(part);
  for (const char* name : PostedAttributes::kFiles) {
    if (std::filesystem::exists(folder_ / name)) recover(folder_ / name);
  }
  if (stream_place_ != StreamPlace()) write_mark();
}

void Journal::recover(const Path& file) {
  const std::string text = cut_to_whole_requests(file);
  const std::string start = start_of_stream_place();
  const std::size_t found = text.rfind(start);
  if (found == text.npos) return;
  const std::string_view rest = trimmed(std::string_view(text).substr(found + start.size()));
  if (rest.ends_with("\"}"))
    stream_place_ = std::max(stream_place_, StreamPlace::from_text(rest.substr(0, rest.size() - 2)));
}

std::string Journal::with_stream_place(std::string_view lines, StreamPlace place) {
  std::string marked;
  while (!lines.empty()) {
    const std::string_view line = take_line(lines);
    marked += fmt::format("{}{}{}\"}}\n", line.substr(0, line.size() - 1), start_of_stream_place(), place.to_text());
  }
  return marked;
}

// The lines have their places too, so the mark need not wait for the disk. It matters once they have been moved away,
// and for entries that gave none.
void Journal::note_stream_place(StreamPlace place) {
  stream_place_ = place;
  write_mark(false);
}

Index Journal::lock_folder() {
  const Path path = folder_ / kMarkFile;
  make_folder(folder_);
  const int descriptor = ::open(path.c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0666);
  File mark(descriptor < 0 ? nullptr : fdopen(descriptor, "r+"), std::fclose);
  if (!mark) fail_to_write(path);
  if (flock(descriptor, LOCK_EX | LOCK_NB) != 0) {
    if (errno == EWOULDBLOCK)
      throw InputError(fmt::format("{}: another server is using the journal.\n  Stop it, or choose another --journal.",
                                   folder_.string()));
    throw RunError(fmt::format("{}: cannot lock: {}.\n  Choose a --journal on a file system that has locks.",
                               path.string(), std::strerror(errno)));
  }
  const auto [marked, place] = read_mark(path);
  stream_place_ = std::max(stream_place_, place);
  mark_ = std::move(mark);
  last_part_ = std::max({last_part_, marked, last_number_among(entries_of(folder_))});
  if (last_part_ > marked) write_mark();
  sync_folder(folder_);
  sync_folder(folder_ / "..");
  return marked;
}

// The mark is written in place, since it bears the lock. It never gets shorter, and lies within one sector.
void Journal::write_mark(bool waits_for_disk) {
  const int descriptor = fileno(mark_.get());
  const std::string place =
      stream_place_ == StreamPlace()
          ? ""
          : fmt::format(",\"stream\":\"{:020}-{:020}\"", stream_place_.milliseconds, stream_place_.number);
  const std::string text = fmt::format("{{\"version\":{},\"last_part\":{}{}}}\n", kJournalVersion, last_part_, place);
  if (lseek(descriptor, 0, SEEK_SET) != 0 || !(waits_for_disk ? write_durably : write_all)(descriptor, text))
    fail_to_write(folder_ / kMarkFile);
}

void Journal::open(Kind kind) {
  if (kind == kEvents)
    last_part_ =
        1 + std::max({last_part_, last_number_among(entries_of(folder_)), last_number_among(list_parts(log_))});
  write_mark();  // It also gets the version of the lines that follow.
  Path path = folder_ / (kind == kEvents ? journal_part_name(last_part_) : file_of_kind(kind));
  if (kind != kEvents && std::filesystem::exists(path)) cut_to_whole_requests(path);
  File file(std::fopen(path.c_str(), kind == kEvents ? "axe" : "ae"), std::fclose);
  if (!file) fail_to_write(path);
  sync_folder(folder_);
  const std::size_t size = size_in_place(file, path).value_or(0);
  const std::scoped_lock lock(mutex_);
  if (kind == kEvents) new_parts_.push_back(path);
  tails_[kind] = {std::move(path), std::move(file), size};
}

void Journal::append(Kind kind, std::string_view requests) {
  constexpr int kAttempts = 3;
  Tail& tail = tails_[kind];
  for (int attempt = 0; attempt < kAttempts; ++attempt) {
    if (tail.has_leftovers && !tail.cut_back()) fail_to_write(tail.path);
    if (!size_in_place(mark_, folder_ / kMarkFile)) lock_folder();
    if (tail.has_ended || size_in_place(tail.file, tail.path) != tail.size) open(kind);
    if (!write_durably(fileno(tail.file.get()), requests)) {
      const int error = errno;
      tail.cut_back();
      fail_to_write(tail.path, error);
    }
    if (size_in_place(tail.file, tail.path)) {
      const std::scoped_lock lock(mutex_);
      tail.size += requests.size();
      tail.has_ended = kind == kEvents && tail.size >= kPartBytes;
      return;
    }
    // The file has been taken away during the write, perhaps without these lines. So they go into the next one.
    tail.cut_back();
  }
  fail_to_write(tail.path, ENOENT);
}

std::vector<Path> Journal::end_part() {
  tails_[kEvents].has_ended = true;
  {
    const std::scoped_lock lock(mutex_);
    new_parts_.clear();
  }
  std::vector<Path> parts;
  for (const auto& [path, size] : files()) {
    if (kind_of_file(path) == kEvents) parts.push_back(path);
  }
  return parts;
}

std::map<Path, std::size_t> Journal::files() const {
  const std::scoped_lock lock(mutex_);
  std::map<Path, std::size_t> sizes;
  for (const Path& part : new_parts_) sizes[part] = 0;
  for (const Path& path : entries_of(folder_)) {
    if (!is_journal_part(path) && kind_of_file(path) == kEvents) continue;
    // A compressor removes a part only once its copy is whole.
    if (path.extension() != ".jsonl" && std::filesystem::exists(folder_ / path.stem())) continue;
    std::error_code moved;
    const std::size_t size = std::filesystem::file_size(path, moved);
    if (moved) continue;
    sizes[path] = size;
    for (const Tail& tail : tails_) {
      if (tail.path == path && size_in_place(tail.file, path)) sizes[path] = std::min(size, tail.size);
    }
  }
  return sizes;
}

void Journal::read(Cursor& cursor, const Visit& visit) const {
  for (const auto& [path, size] : files()) {
    Progress& done = cursor[path];
    if (done.bytes >= size) continue;
    const Kind kind = kind_of_file(path);
    const bool is_own = kind != kEvents || journal_part_number(path) > 0;
    const std::unique_ptr<TextSource> text = is_own ? open_whole_requests(path, size) : open_text(path, "utf-8");
    for (TextBlock block; text->next(block);) {
      std::string_view lines = block.text;
      for (Index line = block.first_line; line <= done.lines && !lines.empty(); ++line) take_line(lines);
      if (lines.empty()) continue;
      visit(kind, path, std::string(lines), done.lines + 1);
      done.lines += std::ranges::count(lines, '\n');
    }
    done.bytes = size;
  }
}

}  // namespace din

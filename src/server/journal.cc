#include "server/journal.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <charconv>

#include "core/errors.h"
#include "core/log.h"
#include "formats/parts.h"

namespace din {
namespace {

constexpr const char* kItemsFile = "_items.jsonl";

/// A full part never changes again, so training parses it only once.
constexpr std::size_t kPartBytes = std::size_t{64} << 20;

void sync_folder(const Path& folder) {
  const File entries(std::fopen(folder.c_str(), "re"), std::fclose);
  if (!entries || fsync(fileno(entries.get())) != 0) fail_to_write(folder);
}

/// Returns the size that is left. A line without its end has never been acknowledged.
std::size_t cut_to_whole_lines(const Path& path) {
  const InputFile file(path);
  std::size_t size = file.size();
  for (std::string piece; size > 0 && piece.find('\n') == std::string::npos;) {
    piece.resize(std::min<std::size_t>(size, 1 << 16));
    file.read(size - piece.size(), std::as_writable_bytes(std::span(piece)));
    size -= piece.size() - (piece.rfind('\n') + 1);
  }
  if (size < file.size()) {
    log_warning("{}: its last {} bytes are half a line, which was never acknowledged. They are cut off.", path.string(),
                file.size() - size);
    if (truncate(path.c_str(), static_cast<off_t>(size)) != 0) fail_to_write(path);
  }
  // What a killed server wrote may not be on the disk yet, and a retry of it will be acknowledged without a write.
  if (fdatasync(file.descriptor()) != 0) fail_to_write(path);
  return size;
}

bool write_durably(int descriptor, std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t written = write(descriptor, bytes.data(), bytes.size());
    if (written < 0 && errno != EINTR) return false;
    bytes.remove_prefix(std::max<ssize_t>(written, 0));
  }
  return fdatasync(descriptor) == 0;
}

}  // namespace

Journal::Journal(Path folder) : folder_(std::move(folder)), lock_(folder_) {
  for (const Path& path : std::filesystem::directory_iterator(folder_)) {
    if (!is_journal_part(path) && path.filename() != kItemsFile) continue;
    sizes_[path] = cut_to_whole_lines(path);
    const std::string name = path.filename().string();
    Index number = 0;
    if (is_journal_part(path)) std::from_chars(name.data() + kJournalPrefix.size(), name.data() + name.size(), number);
    parts_ = std::max(parts_, number);
  }
  sync_folder(std::filesystem::absolute(folder_ / "..").lexically_normal());
}

void Journal::open(Tail& tail, Path path) {
  File file(std::fopen(path.c_str(), "ae"), std::fclose);
  if (!file) fail_to_write(path);
  sync_folder(folder_);
  const std::size_t size = std::filesystem::file_size(path);
  tail = {std::move(path), std::move(file), size};
}

void Journal::append(Kind kind, std::string_view lines) {
  Tail& tail = tails_[kind];
  const auto cut_back = [&] { return ftruncate(fileno(tail.file.get()), static_cast<off_t>(tail.size)) == 0; };
  if (tail.has_leftovers && !cut_back()) fail_to_write(tail.path);
  tail.has_leftovers = false;
  if (kind == kItems && !tail.file) open(tail, folder_ / kItemsFile);
  if (kind == kEvents && (!tail.file || tail.size >= kPartBytes)) {
    open(tail, folder_ / fmt::format("{}{:08}.jsonl", kJournalPrefix, parts_ + 1));
    ++parts_;
  }
  if (!write_durably(fileno(tail.file.get()), lines)) {
    const int error = errno;
    tail.has_leftovers = !cut_back();
    fail_to_write(tail.path, error);
  }
  const std::scoped_lock lock(mutex_);
  sizes_[tail.path] = tail.size += lines.size();
}

void Journal::read(Cursor& cursor, const Visit& visit) const {
  constexpr std::size_t kPieceBytes = 1 << 20;
  std::unique_lock lock(mutex_);
  const std::map<Path, std::size_t> sizes = sizes_;
  lock.unlock();
  for (const auto& [path, size] : sizes) {
    Progress& done = cursor[path];
    if (done.bytes == size || !std::filesystem::exists(path))
      continue;  // An old part may have been moved into the log.
    const InputFile file(path);
    for (std::size_t piece = kPieceBytes; done.bytes < size;) {
      std::string lines(std::min(piece, size - done.bytes), '\0');
      file.read(done.bytes, std::as_writable_bytes(std::span(lines)));
      lines.resize(lines.rfind('\n') + 1);
      if (lines.empty() && piece >= size - done.bytes)
        throw InputError(fmt::format("{}: the file has been changed while the server ran.\n  Start the server again.",
                                     path.string()));
      if (lines.empty()) {
        piece *= 2;
        continue;
      }
      const Progress next{done.bytes + lines.size(), done.lines + std::ranges::count(lines, '\n')};
      visit(is_journal_part(path) ? kEvents : kItems, path, std::move(lines), done.lines + 1);
      done = next;
    }
  }
}

}  // namespace din

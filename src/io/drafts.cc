#include "io/drafts.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <fstream>
#include <iomanip>
#include <optional>
#include <random>
#include <sstream>

#include "core/errors.h"

namespace din {
namespace {

namespace fs = std::filesystem;

// A Publication's draft is a folder with these three in it.
constexpr const char* kDraftLock = "lock";
constexpr const char* kDraftEntries = "new";
constexpr const char* kDraftPlan = "plan";

constexpr const char* kFolderLockName = ".din-lock";
constexpr std::string_view kDraftPrefix = ".din-draft-";

bool is_draft(const Path& name) {
  const std::string& text = name.native();
  return text.starts_with(kDraftPrefix) && text.size() == kDraftPrefix.size() + 16;
}

Path new_draft_path(const Path& folder) {
  std::random_device random;
  return folder / fmt::format("{}{:08x}{:08x}", kDraftPrefix, random(), random());
}

Path folder_of(const Path& path) { return path.has_parent_path() ? path.parent_path() : "."; }

/// A rename lasts through a power cut only once its folder has been flushed.
std::optional<ino_t> inode_of(const Path& path) {
  struct stat status {};
  return lstat(path.c_str(), &status) == 0 ? std::optional(status.st_ino) : std::nullopt;
}

enum class Locking { kHeld, kBusy, kRemoved, kUnsupported };

/// Locks `file`, which was opened as `path`. Whoever held the lock before may have removed that name since.
Locking try_to_lock(std::FILE* file, const Path& path) {
  if (flock(fileno(file), LOCK_EX | LOCK_NB) != 0) return errno == EWOULDBLOCK ? Locking::kBusy : Locking::kUnsupported;
  struct stat opened {};
  return fstat(fileno(file), &opened) == 0 && inode_of(path) == opened.st_ino ? Locking::kHeld : Locking::kRemoved;
}

/// Where the file system has no locks, nobody can take a new draft for abandoned, so it needs none.
bool claims_new_draft(std::FILE* file, const Path& path) {
  const Locking locking = try_to_lock(file, path);
  return locking == Locking::kHeld || locking == Locking::kUnsupported;
}

void copy_mode(const Path& replaced, const Path& draft) {
  struct stat old {};
  if (stat(replaced.c_str(), &old) != 0 || S_ISDIR(old.st_mode) != fs::is_directory(draft)) return;
  // Only a privileged process may keep the owner, and only a member the group.
  if (chown(draft.c_str(), old.st_uid, old.st_gid) != 0) std::ignore = chown(draft.c_str(), -1, old.st_gid);
  chmod(draft.c_str(), old.st_mode & 07777);
}

void copy_modes_within(const Path& replaced, const Path& draft) {
  if (fs::is_directory(draft) && fs::is_directory(replaced)) {
    for (const Path& entry : fs::directory_iterator(draft)) copy_modes_within(replaced / entry.filename(), entry);
  }
  copy_mode(replaced, draft);
}

/// A folder that is replaced ends up within the draft.
void put_in_place(const Path& entry, const Path& target) {
  if (std::rename(entry.c_str(), target.c_str()) == 0) return;
  if (errno != ENOTEMPTY && errno != EEXIST && errno != ENOTDIR) fail_to_write(target);
  if (renameat2(AT_FDCWD, entry.c_str(), AT_FDCWD, target.c_str(), RENAME_EXCHANGE) == 0) return;
  // NFS cannot swap two names. There the old folder steps aside first.
  const Path aside = entry.string() + ".old";
  if (errno != EINVAL || std::rename(target.c_str(), aside.c_str()) != 0) fail_to_write(target);
  if (std::rename(entry.c_str(), target.c_str()) != 0) fail_to_write(target);
}

/// Each line of a plan has an entry's inode and its name, or 0 and a path to remove. An entry that has another inode by
/// now has been swapped already, so a plan can be carried out any number of times.
void carry_out_plan(const Path& draft) {
  const Path folder = folder_of(draft);
  std::vector<std::string> pending;
  std::vector<std::string> removals;
  std::ifstream plan(draft / kDraftPlan);
  std::string name;
  for (ino_t inode = 0; plan >> inode >> std::quoted(name);) {
    if (inode == 0) removals.push_back(name);
    if (inode == inode_of(draft / kDraftEntries / name)) pending.push_back(name);
  }
  if (pending.size() > 1 && fs::is_regular_file(folder / pending.back())) unlink((folder / pending.back()).c_str());
  for (const std::string& entry : pending) put_in_place(draft / kDraftEntries / entry, folder / entry);
  for (const std::string& path : removals) unlink((folder / path).c_str());
  if (plan.is_open()) flush_folder(folder);
  unlink((draft / kDraftPlan).c_str());
}

}  // namespace

void fail_to_write(const Path& path, int error) {
  Path shown;
  for (auto part = path.begin(); part != path.end(); ++part) {
    if (!is_draft(*part)) {
      shown /= *part;
    } else if (std::next(part) != path.end()) {
      ++part;
    }
  }
  throw RunError(fmt::format("{}: cannot write: {}.\n  Check the folder's permissions and the free space on its disk.",
                             shown.string(), std::strerror(error)));
}

void flush_folder(const Path& path) {
  const int folder = open(path.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
  if (folder < 0) return;
  fsync(folder);
  close(folder);
}

void make_folder(const Path& path) {
  std::error_code error;
  fs::create_directories(path, error);
  if (error) fail_to_write(path, error.value());
  if (access(path.c_str(), W_OK) != 0) fail_to_write(path);
}

bool is_draft_or_lock(const Path& path) { return is_draft(path.filename()) || path.filename() == kFolderLockName; }

void settle_abandoned_drafts(const Path& folder) {
  if (std::any_of(folder.begin(), folder.end(), is_draft)) return;  // It goes with the draft that it lies in.
  std::error_code ignored;
  for (const Path& path : std::vector<Path>(fs::directory_iterator(folder, ignored), {})) {
    if (!is_draft(path.filename()) || fs::is_symlink(path, ignored)) continue;
    const bool is_publication = fs::is_directory(path, ignored);
    const Path locked = is_publication ? path / kDraftLock : path;
    const File lock(std::fopen(locked.c_str(), is_publication ? "ae" : "r+e"), std::fclose);
    if (!lock || try_to_lock(lock.get(), locked) != Locking::kHeld) continue;
    if (is_publication) carry_out_plan(path);
    fs::remove_all(path, ignored);
  }
}

int open_unnamed_file(const Path& folder) {
  // Under a draft's name, the file is cleared up even if the process is killed before it has removed that name.
  std::string name = (folder / fmt::format("{}0000000000XXXXXX", kDraftPrefix)).string();
  const int file = mkostemp(name.data(), O_CLOEXEC);
  if (file >= 0) unlink(name.c_str());
  return file;
}

OutputFile::OutputFile(Path path) : path_(std::move(path)) {
  if (path_ == "-") {
    path_ = "standard output";
    file_ = stdout;
    return;
  }
  std::error_code absent;
  const fs::file_status status = fs::status(path_, absent);
  if (fs::exists(status) && !fs::is_regular_file(status)) {
    file_ = std::fopen(path_.c_str(), "wbe");
    if (file_ == nullptr) fail_to_write(path_);
    return;
  }
  if (fs::exists(status) && fs::is_symlink(path_)) path_ = fs::canonical(path_);  // Write through a link, not over it.
  settle_abandoned_drafts(folder_of(path_));
  while (file_ == nullptr) {
    const Path draft = new_draft_path(folder_of(path_));
    File file(std::fopen(draft.c_str(), "w+bxe"), std::fclose);
    if (!file) fail_to_write(path_);
    if (!claims_new_draft(file.get(), draft)) continue;
    file_ = file.release();
    draft_ = draft;
  }
  copy_mode(path_, draft_);
}

OutputFile::~OutputFile() {
  if (!draft_.empty()) std::remove(draft_.c_str());
  if (file_ != stdout) std::fclose(file_);
}

void OutputFile::write(std::string_view bytes) {
  if (!bytes.empty() && std::fwrite(bytes.data(), 1, bytes.size(), file_) != bytes.size()) fail_to_write(path_);
}

void OutputFile::rewind() {
  if (std::fseek(file_, 0, SEEK_SET) != 0) fail_to_write(path_);
}

void OutputFile::commit() {
  if (std::fflush(file_) != 0) fail_to_write(path_);
  if (draft_.empty()) return;
  if (fsync(fileno(file_)) != 0 || std::rename(draft_.c_str(), path_.c_str()) != 0) fail_to_write(path_);
  draft_.clear();
  flush_folder(folder_of(path_));
}

void OutputFile::commit_without_waiting() {
  if (std::fflush(file_) != 0 || (!draft_.empty() && std::rename(draft_.c_str(), path_.c_str()) != 0))
    fail_to_write(path_);
  draft_.clear();
}

void write_file(const Path& path, std::string_view bytes) {
  OutputFile file(path);
  file.write(bytes);
  file.commit();
}

Publication::Publication(Path folder) : folder_(folder.empty() ? "." : std::move(folder)) {
  settle_abandoned_drafts(folder_);
  do {
    draft_ = new_draft_path(folder_);
    if (mkdir(draft_.c_str(), 0777) != 0) fail_to_write(folder_);
    lock_.reset(std::fopen((draft_ / kDraftLock).c_str(), "ae"));
    if (!lock_ && errno != ENOENT) fail_to_write(folder_);
  } while (!lock_ || !claims_new_draft(lock_.get(), draft_ / kDraftLock));
  make_folder(draft_ / kDraftEntries);
}

Publication::~Publication() {
  if (is_half_done_) return;
  std::error_code ignored;
  fs::remove_all(draft_ / kDraftEntries, ignored);
  lock_.reset();  // NFS cannot remove the folder of an open file.
  fs::remove_all(draft_, ignored);
}

Path Publication::add(const std::string& name) {
  if (std::find(names_.begin(), names_.end(), name) == names_.end()) names_.push_back(name);
  return draft_ / kDraftEntries / name;
}

void Publication::commit() {
  std::ostringstream plan;
  for (const std::string& name : names_) {
    const Path entry = draft_ / kDraftEntries / name;
    const std::optional<ino_t> inode = inode_of(entry);
    if (!inode) fail_to_write(entry);
    if (!fs::is_directory(entry) && fs::is_directory(folder_ / name)) fail_to_write(entry, EISDIR);
    copy_modes_within(folder_ / name, entry);
    plan << *inode << ' ' << std::quoted(name) << '\n';
  }
  for (const std::string& path : removals_) plan << "0 " << std::quoted(path) << '\n';
  flush_folder(draft_ / kDraftEntries);
  write_file(draft_ / kDraftPlan, plan.str());
  is_half_done_ = true;
  carry_out_plan(draft_);
  is_half_done_ = false;
}

FolderLock::FolderLock(Path folder) : folder_(std::move(folder)) {
  for (Path level = folder_; !level.empty() && !fs::exists(level); level = level.parent_path()) made_.push_back(level);
  const Path file = folder_ / kFolderLockName;
  for (Locking locking = Locking::kRemoved; locking == Locking::kRemoved;) {
    make_folder(folder_);
    lock_.reset(std::fopen(file.c_str(), "ae"));
    if (!lock_) fail_to_write(folder_);
    locking = try_to_lock(lock_.get(), file);
    if (locking == Locking::kBusy) {
      throw InputError(fmt::format(
          "{}: another run is using the folder.\n  Wait for it to end, or choose another --output.", folder_.string()));
    }
    if (locking == Locking::kUnsupported) {
      throw RunError(fmt::format("{}: cannot lock: {}.\n  Choose an --output on a file system that has locks.",
                                 file.string(), std::strerror(errno)));
    }
  }
  settle_abandoned_drafts(folder_);
}

FolderLock::~FolderLock() {
  unlink((folder_ / kFolderLockName).c_str());
  lock_.reset();
  for (const Path& level : made_) rmdir(level.c_str());
}

void refuse_taken_path(const Path& path) {
  throw InputError(
      fmt::format("{}: exists already.\n  Choose another --output, or add --force to replace it.", path.string()));
}

void refuse_foreign_path(const Path& path) {
  throw InputError(
      fmt::format("{}: this is no {} of din's, so din will not delete it.\n  Move it away, or choose another --output.",
                  path.string(), fs::is_directory(path) ? "folder" : "file"));
}

}  // namespace din

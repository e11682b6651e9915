#include "io/bytes.h"

#include <fmt/core.h>
#include <sys/stat.h>
#include <unistd.h>
#include <zlib.h>
#include <zstd.h>

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <utility>
#include <vector>

#include "core/errors.h"

namespace din {
namespace {

class FileBytes : public ByteStream {
 public:
  explicit FileBytes(const Path& path)
      : name_(path == "-" ? "standard input" : path.string()),
        file_(path == "-" ? fdopen(dup(STDIN_FILENO), "rb") : std::fopen(path.c_str(), "rbe"), std::fclose) {
    struct stat status {};
    if (!file_ || fstat(descriptor(), &status) != 0) fail();
    if (S_ISDIR(status.st_mode)) throw InputError(fmt::format("{}: is a folder. Name a file.", name_));
    if (!S_ISREG(status.st_mode)) return;
    size_when_opened_ = status.st_size;
    start_when_opened_ = start_now();
  }

  const std::string& name() const override { return name_; }
  bool is_compressed() const override { return false; }

  std::size_t read(std::span<char> bytes) override {
    ssize_t count = 0;
    do {
      count = ::read(descriptor(), bytes.data(), bytes.size());
    } while (count < 0 && errno == EINTR);
    if (count < 0) fail();
    if (count == 0 && size_when_opened_ > 0) require_same_file();
    return count;
  }

 private:
  int descriptor() const { return fileno(file_.get()); }

  [[noreturn]] void fail() const { throw InputError(fmt::format("{}: cannot read: {}.", name_, strerror(errno))); }

  std::string start_now() const {
    std::string start(4096, '\0');
    start.resize(std::max<ssize_t>(pread(descriptor(), start.data(), start.size(), 0), 0));
    return start;
  }

  /// A log may grow while it is read. It may not shrink, nor be emptied and filled again.
  void require_same_file() const {
    if (lseek(descriptor(), 0, SEEK_CUR) >= size_when_opened_ && start_now().starts_with(start_when_opened_)) return;
    throw InputError(fmt::format(
        "{}: the file was cut short or written anew while it was read.\n  Wait for its writer to end, or read a copy.",
        name_));
  }

  std::string name_;
  File file_;
  off_t size_when_opened_ = 0;  // of a regular file
  std::string start_when_opened_;
};

/// Lets a reader look at the next bytes before it takes them.
class BufferedBytes : public ByteStream {
 public:
  explicit BufferedBytes(std::unique_ptr<ByteStream> source) : source_(std::move(source)) {}

  const std::string& name() const override { return source_->name(); }
  bool is_compressed() const override { return source_->is_compressed(); }

  /// Returns at least so many of the next bytes, or all that are left.
  std::string_view peek(std::size_t least = 1) {
    for (std::size_t count = 1; count > 0 && buffer_.size() - taken_ < least;) {
      buffer_.erase(0, std::exchange(taken_, 0));
      const std::size_t before = buffer_.size();
      buffer_.resize(1 << 16);
      count = source_->read(std::span(buffer_).subspan(before));
      buffer_.resize(before + count);
    }
    return std::string_view(buffer_).substr(taken_);
  }
  void skip(std::size_t count) { taken_ += count; }

  std::size_t read(std::span<char> bytes) override {
    const std::size_t count = buffer_.copy(bytes.data(), bytes.size(), taken_);
    skip(count);
    return count == bytes.size() ? count : count + source_->read(bytes.subspan(count));
  }

 private:
  std::unique_ptr<ByteStream> source_;
  std::string buffer_;
  std::size_t taken_ = 0;
};

class Decompressor : public ByteStream {
 public:
  explicit Decompressor(std::unique_ptr<BufferedBytes> source) : source_(std::move(source)) {}
  Decompressor(const Decompressor&) = delete;
  Decompressor& operator=(const Decompressor&) = delete;

  const std::string& name() const override { return source_->name(); }
  bool is_compressed() const override { return true; }

 protected:
  std::unique_ptr<BufferedBytes> source_;
};

/// zlib checks each member's checksum and length. As in gzip, only zeros may follow the last member.
class GzipBytes : public Decompressor {
 public:
  explicit GzipBytes(std::unique_ptr<BufferedBytes> source) : Decompressor(std::move(source)) {
    constexpr int kGzipOnly = 16;
    if (inflateInit2(&stream_, kGzipOnly + MAX_WBITS) != Z_OK) throw std::bad_alloc();
  }
  ~GzipBytes() override { inflateEnd(&stream_); }

  std::size_t read(std::span<char> bytes) override {
    stream_.next_out = reinterpret_cast<Bytef*>(bytes.data());
    stream_.avail_out = static_cast<uInt>(bytes.size());
    while (stream_.avail_out > 0 && (is_within_member_ || begins_member())) {
      const std::string_view input = source_->peek();
      stream_.next_in = reinterpret_cast<Bytef*>(const_cast<char*>(input.data()));
      stream_.avail_in = static_cast<uInt>(input.size());
      const int status = inflate(&stream_, Z_NO_FLUSH);
      if (status != Z_OK && status != Z_STREAM_END)
        refuse_damaged_file(name(), stream_.msg != nullptr ? stream_.msg : "truncated gzip input");
      source_->skip(input.size() - stream_.avail_in);
      is_within_member_ = status == Z_OK;
    }
    return bytes.size() - stream_.avail_out;
  }

 private:
  bool begins_member() {
    const bool is_padding = source_->peek().starts_with('\0');
    for (std::string_view rest; is_padding && !(rest = source_->peek()).empty(); source_->skip(rest.size())) {
      if (rest.find_first_not_of('\0') != rest.npos) refuse_damaged_file(name(), "other bytes follow the gzip data");
    }
    return !source_->peek().empty() && inflateReset(&stream_) == Z_OK;
  }

  z_stream stream_{};
  bool is_within_member_ = true;
};

class ZstdBytes : public Decompressor {
 public:
  using Decompressor::Decompressor;

  std::size_t read(std::span<char> bytes) override {
    ZSTD_outBuffer output{bytes.data(), bytes.size(), 0};
    while (output.pos < output.size && (is_within_frame_ || !source_->peek().empty())) {
      const std::string_view next = source_->peek();
      ZSTD_inBuffer input{next.data(), next.size(), 0};
      const std::size_t filled_before = output.pos;
      const std::size_t status = ZSTD_decompressStream(stream_.get(), &output, &input);
      if (ZSTD_isError(status) != 0) refuse_damaged_file(name(), ZSTD_getErrorName(status));
      is_within_frame_ = status != 0;
      if (is_within_frame_ && next.empty() && output.pos == filled_before)
        refuse_damaged_file(name(), "truncated zstd input");
      source_->skip(input.pos);
    }
    return output.pos;
  }

 private:
  std::unique_ptr<ZSTD_DStream, decltype(&ZSTD_freeDStream)> stream_{ZSTD_createDStream(), ZSTD_freeDStream};
  bool is_within_frame_ = true;
};

/// The second kind of frame is one to skip, with which pzstd begins.
bool starts_as_zstd(std::string_view start) {
  return start.starts_with("\x28\xB5\x2F\xFD") ||
         (start.size() >= 4 && (start[0] & 0xF0) == 0x50 && start.substr(1, 3) == "\x2A\x4D\x18");
}

}  // namespace

std::unique_ptr<ByteStream> open_bytes(const Path& path) {
  constexpr int kMostLayers = 4;  // A download may have been compressed twice.
  auto bytes = std::make_unique<BufferedBytes>(std::make_unique<FileBytes>(path));
  for (int layer = 0; layer < kMostLayers; ++layer) {
    const std::string_view start = bytes->peek(4);
    if (start.starts_with("\x1F\x8B")) {
      bytes = std::make_unique<BufferedBytes>(std::make_unique<GzipBytes>(std::move(bytes)));
    } else if (starts_as_zstd(start)) {
      bytes = std::make_unique<BufferedBytes>(std::make_unique<ZstdBytes>(std::move(bytes)));
    }
  }
  return bytes;
}

File open_seekable(const Path& path) {
  const std::unique_ptr<ByteStream> stream = open_bytes(path);
  const bool as_it_is = !stream->is_compressed() && std::filesystem::is_regular_file(path);
  File file(as_it_is ? std::fopen(path.c_str(), "rb") : std::tmpfile(), std::fclose);
  bool sound = file != nullptr;
  std::vector<char> piece(1 << 16);
  for (std::size_t count = 0; sound && !as_it_is && (count = stream->read(piece)) > 0;)
    sound = std::fwrite(piece.data(), 1, count, file.get()) == count;
  if (sound && std::fflush(file.get()) == 0) return file;
  throw RunError(
      fmt::format("{}: cannot open it, or copy it to a temporary file: {}.", stream->name(), strerror(errno)));
}

void refuse_damaged_file(const std::string& name, std::string_view reason) {
  throw InputError(fmt::format("{}: cannot read: {}.\n  The file is damaged or cut short. Copy or write it again.",
                               name, reason.substr(0, reason.find_last_not_of(".\n ") + 1)));
}

}  // namespace din

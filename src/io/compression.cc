#include "io/compression.h"

#include <zlib.h>
#include <zstd.h>

#include <array>

#include "core/errors.h"

namespace din {
namespace {

using Piece = std::array<char, 1 << 16>;

class GzipCompressor : public Compressor {
 public:
  GzipCompressor() {
    constexpr int kGzipHeader = 16;
    if (deflateInit2(&stream_, Z_DEFAULT_COMPRESSION, Z_DEFLATED, kGzipHeader + MAX_WBITS, 8, Z_DEFAULT_STRATEGY) !=
        Z_OK)
      throw std::bad_alloc();
  }
  ~GzipCompressor() override { deflateEnd(&stream_); }
  GzipCompressor(const GzipCompressor&) = delete;
  GzipCompressor& operator=(const GzipCompressor&) = delete;

  void add(std::string_view bytes, bool ends, std::string& compressed) override {
    stream_.next_in = reinterpret_cast<Bytef*>(const_cast<char*>(bytes.data()));
    stream_.avail_in = static_cast<uInt>(bytes.size());
    do {
      Piece piece;
      stream_.next_out = reinterpret_cast<Bytef*>(piece.data());
      stream_.avail_out = piece.size();
      deflate(&stream_, ends ? Z_FINISH : Z_NO_FLUSH);
      compressed.append(piece.data(), piece.size() - stream_.avail_out);
    } while (stream_.avail_out == 0);
  }

 private:
  z_stream stream_{};
};

class ZstdCompressor : public Compressor {
 public:
  ZstdCompressor() { ZSTD_CCtx_setParameter(stream_.get(), ZSTD_c_checksumFlag, 1); }

  void add(std::string_view bytes, bool ends, std::string& compressed) override {
    ZSTD_inBuffer input{bytes.data(), bytes.size(), 0};
    std::size_t unflushed = 0;
    do {
      Piece piece;
      ZSTD_outBuffer output{piece.data(), piece.size(), 0};
      unflushed = ZSTD_compressStream2(stream_.get(), &output, &input, ends ? ZSTD_e_end : ZSTD_e_continue);
      if (ZSTD_isError(unflushed) != 0) throw RunError(std::string("cannot compress: ") + ZSTD_getErrorName(unflushed));
      compressed.append(piece.data(), output.pos);
    } while (ends ? unflushed > 0 : input.pos < input.size);
  }

 private:
  std::unique_ptr<ZSTD_CCtx, decltype(&ZSTD_freeCCtx)> stream_{ZSTD_createCCtx(), ZSTD_freeCCtx};
};

}  // namespace

std::unique_ptr<Compressor> compressor_for(std::string_view extension) {
  if (extension == ".gz") return std::make_unique<GzipCompressor>();
  if (extension == ".zst") return std::make_unique<ZstdCompressor>();
  return nullptr;
}

}  // namespace din

#include <dlfcn.h>
#include <unistd.h>

#include "core/log.h"
#include "data/formats/parquet/module.h"
#include "data/formats/readers.h"
#include "io/bytes.h"

namespace din {
namespace {

decltype(&din_open_parquet_v1) other_opener = nullptr;

template <class Entry>
Entry* parquet_entry(const char* name, const std::string& file) {
  const Path module = module_path("libdin_parquet.so");
  void* library = dlopen(module.c_str(), RTLD_NOW | RTLD_LOCAL);
  void* entry = library != nullptr ? dlsym(library, name) : nullptr;
  if (entry != nullptr) return reinterpret_cast<Entry*>(entry);
  throw InputError(
      fmt::format("{}: Parquet needs Apache Arrow, which this build lacks: {}.\n  Run scripts/build.sh where pip can "
                  "fetch pyarrow, or use CSV or JSON Lines.",
                  file, dlerror()));
}

/// Arrow sees only the wanted columns, but messages and the header name them all.
class ParquetSource : public RecordSource {
 public:
  ParquetSource(const Path& path, FileSyntax syntax) : RecordSource(syntax.name) {
    const auto entry = other_opener != nullptr
                           ? other_opener
                           : parquet_entry<decltype(din_open_parquet_v1)>("din_open_parquet_v1", name_);
    const File file = open_seekable(path);
    const auto open = [&](const char* wanted) {
      ArrowArrayStream stream{};
      std::array<char, 1024> error{};
      if (!entry(dup(fileno(file.get())), wanted, &stream, error.data(), error.size())) refuse(error.data());
      return open_arrow(stream, syntax);
    };
    header_ = open(nullptr)->header();
    std::string wanted(header_.names.size(), '\0');
    for (const int place : header_.places) {
      if (place >= 0) wanted[place] = 1;
    }
    rows_ = open(wanted.data());
  }

  std::unique_ptr<RecordBlock> next() override { return rows_->next(); }

 private:
  [[noreturn]] void refuse(std::string_view reason) const {
    if (reason.find("not implemented") == reason.npos) refuse_damaged_file(name_, reason);
    throw InputError(
        fmt::format("{}: one of its columns has a type that Arrow does not read: {}.\n  Write the file without that "
                    "column, or store it as text.",
                    name_, reason));
  }

  std::unique_ptr<RecordSource> rows_;
};

}  // namespace

void read_parquet_with(decltype(&din_open_parquet_v1) opener) { other_opener = opener; }

std::unique_ptr<Encoder> make_parquet_encoder(const std::string& file, const ResultColumns& columns) {
  return std::unique_ptr<Encoder>(
      parquet_entry<decltype(din_encode_parquet_v2)>("din_encode_parquet_v2", file)(&columns));
}

std::unique_ptr<RecordSource> open_parquet(const Path& path, FileSyntax syntax) {
  return std::make_unique<ParquetSource>(path, std::move(syntax));
}

}  // namespace din

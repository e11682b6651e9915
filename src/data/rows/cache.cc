#include "data/rows/cache.h"

#include <sys/stat.h>

#include <atomic>
#include <nlohmann/json.hpp>

#include "core/log.h"
#include "core/random.h"
#include "core/raw_bytes.h"
#include "io/checksum.h"
#include "io/json_depth.h"
#include "io/mapping.h"

namespace din {
namespace {

using SortedJson = nlohmann::json;

constexpr const char* kManifest = "manifest.json";

std::string array_name(Split split, std::size_t index) { return fmt::format("{}.{}", kSplitNames[split], index); }
std::string counts_name(Split split, std::size_t table) {
  return fmt::format("{}.counts.{}", kSplitNames[split], table);
}
std::string ids_name(std::size_t table) { return fmt::format("ids.{}", table); }

template <class T>
std::span<const T> values_of(const MappedFile& file) {
  return {reinterpret_cast<const T*>(file.bytes().data()), file.bytes().size() / sizeof(T)};
}

/// The checksum of its pieces' checksums, which all threads share.
std::string checksum_of(const MappedFile& file, ThreadPool& pool) {
  constexpr Index kPiece = 4 << 20;
  const std::string_view bytes = raw_bytes(file.bytes());
  std::vector<std::uint64_t> pieces(ceil_div(std::ssize(bytes), kPiece));
  pool.run(std::ssize(pieces), [&](Index piece, int) {
    pieces[piece] = stable_hash(bytes.substr(piece * kPiece, kPiece));
    file.release(piece * kPiece, kPiece);
  });
  return checksum(raw_bytes(pieces));
}

struct MappedRows : Dataset::Storage {
  void note_read(Index rows) override {
    if (read.fetch_add(rows) + rows < Dataset::kResidentRows) return;
    read = 0;
    for (const auto& file : files) file->release();
  }
  bool is_mapped() const override { return true; }

  std::vector<std::unique_ptr<MappedFile>> files;
  std::atomic<Index> read = 0;
};

/// `open(name)` maps a file.
template <class Open>
Dataset map_rows(Split split, const Schema& schema, std::size_t tables, const Open& open) {
  Dataset rows(split == kTrain ? schema : schema.for_scoring(), tables);
  const auto storage = std::make_shared<MappedRows>();
  const auto map = [&]<class T>(std::span<const T>& array) {
    array = values_of<T>(*storage->files.emplace_back(open(array_name(split, storage->files.size()))));
  };
  for_arrays(map, rows);
  rows.storage = storage;
  return rows;
}

/// All that decides the parsed rows, but for the files' content.
std::string describe_reading(const DataSpec& spec, const Schema& schema) {
  std::string text =
      describe_options(spec.read) + fmt::format(" {} {} {} {:?} {:?} {} {:?}", spec.valid_fraction, spec.skips_bad_rows,
                                                spec.keeps_training_groups, schema.request, schema.group,
                                                schema.requires_group, schema.weight);
  for (const Task& task : schema.tasks)
    text += fmt::format(" task {:?} {} {} {}", task.label, task.name.empty(), task.predicts_number(), task.takes_log);
  for (const Path& file : spec.files)
    text += fmt::format(
        " {:?}", file.empty() ? "" : std::filesystem::weakly_canonical(std::filesystem::absolute(file)).string());
  const auto add = [&](Index most, const InputColumns& columns) {
    text += fmt::format("\n{}", most);
    for (const InputColumn& column : columns) {
      text += fmt::format(" {:?} {} {} {} {}", column.name, column.table, column.size, column.is_bag(),
                          column.kind == InputColumn::kNumber);
      if (!column.padding.empty()) text += fmt::format(" padding {:?}", column.padding);
      if (column.forest) text += column.forest_word == 0 ? checksum(column.forest->stored) : "f";
    }
  };
  add(0, schema.row_features());
  for (const HistorySpec& history : schema.histories) {
    add(history.max_length, history.lists());
    add(std::ssize(history.negatives), {});
  }
  return text;
}

}  // namespace

std::string describe_options(const ReadOptions& read) {
  std::string text = fmt::format("{:?} {:?} {:?} {:?} {} {:?} {}", read.format, read.encoding, read.list_separator,
                                 read.separator, static_cast<int>(read.quotes), read.where, static_cast<int>(read.ids));
  if (read.decimal_mark) text += fmt::format(" decimal {}", static_cast<int>(*read.decimal_mark));
  for (const std::string& name : read.columns) text += fmt::format(" {:?}", name);
  for (const std::string& null : read.nulls) text += fmt::format(" null {:?}", null);
  for (const ColumnSetting& list : read.lists) text += fmt::format(" list {:?} {:?}", list.column, list.value);
  for (const ColumnSetting& derived : read.derived)
    text += fmt::format(" derive {:?} {:?}", derived.column, derived.value);
  return text;
}

std::optional<std::string> describe_file_state(const Path& path, std::uintmax_t& bytes) {
  struct stat status {};
  if (stat(path.c_str(), &status) != 0 || !S_ISREG(status.st_mode)) return std::nullopt;
  bytes += status.st_size;
  // No tool can set the time of change back, as `cp -p` does that of modification.
  return fmt::format("{} {}.{} {}.{}", status.st_size, status.st_mtim.tv_sec, status.st_mtim.tv_nsec,
                     status.st_ctim.tv_sec, status.st_ctim.tv_nsec);
}

std::unique_ptr<Cache> Cache::open(const DataSpec& spec, const Schema& schema, std::size_t tables, ThreadPool& pool) {
  if (spec.is_synthetic() || spec.cache.use == CacheSpec::kNever) return nullptr;
  std::string sources;
  std::uintmax_t bytes = 0;
  for (const Path& path : spec.files) {
    for (const Path& part : path.empty() ? std::vector<Path>() : list_parts(path)) {
      const std::optional<std::string> state = describe_file_state(part, bytes);
      if (!state) {
        if (spec.cache.use == CacheSpec::kAlways)
          log_warning("data.cache has no effect: {} is not a regular file.", part.string());
        return nullptr;
      }
      sources += fmt::format("{:?} {}\n", part.lexically_relative(path).string(), *state);
    }
  }
  if (spec.cache.use == CacheSpec::kIfLarge && bytes < kLargeBytes) return nullptr;
  return std::make_unique<Cache>(spec, schema, tables, pool, checksum(sources));
}

Cache::Cache(const DataSpec& spec, Schema schema, std::size_t tables, ThreadPool& pool, std::string sources)
    : spec_(spec),
      schema_(std::move(schema)),
      tables_(tables),
      pool_(pool),
      sources_(std::move(sources)),
      folder_(spec.cache.folder / (".din-cache-" + checksum(describe_reading(spec, schema_)))) {}

std::optional<Splits> Cache::load() const {
  if (!std::filesystem::exists(folder_)) return std::nullopt;
  std::string reason;
  try {
    Splits splits = map_splits(read_file(folder_ / kManifest));
    log_info("rows from the cache {}", folder_.string());
    return splits;
  } catch (const InputError& error) {
    reason = error.what();
  } catch (const SortedJson::exception&) {
    reason = "its manifest is damaged";
  }
  log_info("the cache {} cannot be used: {}", folder_.string(), reason);
  return std::nullopt;
}

Splits Cache::map_splits(const std::string& manifest) const {
  const SortedJson whole = SortedJson::parse(shallow_json(manifest, kManifest));
  if (whole.at("version") != kVersion) throw InputError("another version of din wrote it");
  const SortedJson& content = whole.at("content");
  if (whole.at("checksum") != checksum(content.dump())) throw InputError("its manifest is damaged");
  if (content.at("sources") != sources_) throw InputError("its source files have changed");
  const auto open = [&](const std::string& name) {
    auto file = std::make_unique<MappedFile>(folder_ / name);
    if (content.at("files").at(name) != checksum_of(*file, pool_))
      throw InputError(fmt::format("its file {} is damaged", name));
    return file;
  };
  Splits splits;
  for (std::size_t table = 0; table < tables_; ++table)
    splits.dictionaries.push_back(Vocabulary::from_text(raw_bytes(open(ids_name(table))->bytes()), ids_name(table)));
  for (const Split split : kSplits) {
    if (!content.contains(kSplitNames[split])) continue;
    const SortedJson& skipped = content[kSplitNames[split]];
    Splits::Part& part = splits.parts[split].emplace(
        Splits::Part{map_rows(split, schema_, tables_, open), {}, {skipped.at("skipped"), skipped.at("errors")}});
    for (std::size_t table = 0; table < tables_; ++table) {
      const std::unique_ptr<MappedFile> file = open(counts_name(split, table));
      part.counts.emplace_back(values_of<Index>(*file).begin(), values_of<Index>(*file).end());
    }
  }
  return splits;
}

void Cache::start() {
  make_folder(spec_.cache.folder.empty() ? "." : spec_.cache.folder);
  draft_ = publication_.emplace(spec_.cache.folder).add(folder_.filename().string());
  make_folder(draft_);
  if (spec_.cache.keeps) log_info("parsing the rows into the cache {}", folder_.string());
}

void Cache::spill(Split split, RowBuffer& rows) {
  std::size_t index = 0;
  const auto write = [&]<class T>(const OwnedArray<T>& array) {
    const bool is_new = index == files_.size();
    if (is_new) files_.emplace_back(draft_ / array_name(split, index));
    const bool repeats_an_offset = std::is_same_v<T, Index> && !is_new;
    files_[index++].write(raw_bytes(std::span(array).subspan(repeats_an_offset ? 1 : 0)));
  };
  for_arrays(write, rows);
  rows.forget_rows();
}

Dataset Cache::finish(Split split, RowBuffer& rows) {
  spill(split, rows);
  for (OutputFile& file : files_) file.commit();
  files_.clear();
  return map_rows(split, schema_, tables_,
                  [&](const std::string& name) { return std::make_unique<MappedFile>(draft_ / name); });
}

void Cache::commit(const Splits& splits) {
  if (!spec_.cache.keeps) return;
  SortedJson content{{"sources", sources_}};
  for (std::size_t table = 0; table < tables_; ++table)
    write_file(draft_ / ids_name(table), splits.dictionaries[table].to_text());
  for (const Split split : kSplits) {
    const std::optional<Splits::Part>& part = splits.parts[split];
    if (!part) continue;
    content[kSplitNames[split]] = {{"skipped", part->skipped.count}, {"errors", part->skipped.first}};
    for (std::size_t table = 0; table < tables_; ++table)
      write_file(draft_ / counts_name(split, table), raw_bytes(part->counts[table]));
  }
  for (const auto& entry : std::filesystem::directory_iterator(draft_))
    content["files"][entry.path().filename().string()] = checksum_of(MappedFile(entry.path()), pool_);
  content = SortedJson::parse(
      content.dump(-1, ' ', false, SortedJson::error_handler_t::replace));  // a path need not be UTF-8
  write_file(draft_ / kManifest,
             SortedJson{{"version", kVersion}, {"checksum", checksum(content.dump())}, {"content", content}}.dump(2));
  publication_->commit();
}

}  // namespace din

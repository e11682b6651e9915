// A file of cached counters has these words: a header, the rows' features, the rows' numbers in order of time, and a
// fingerprint for each block of rows in that order. Its name stands for the log's path and the counters' settings.
#include "data/events/counter_cache.h"

#include <fmt/format.h>

#include "core/log.h"
#include "core/random.h"
#include "core/raw_bytes.h"
#include "data/events/cache_files.h"
#include "data/events/counters.h"
#include "io/checksum.h"

namespace din {

namespace {

constexpr std::string_view kCounterFilePrefix = ".din-counters-";
constexpr std::size_t kMostCounterFiles = 3;
constexpr Index kRowsAFingerprint = 4096;

/// Returns all that decides the counters' numbers and their places, but for the events and the rows.
std::string describe_counters(const LogSpec& spec) {
  const Path log = std::filesystem::weakly_canonical(std::filesystem::absolute(spec.logs[kMainLog].path));
  std::string text = fmt::format("{:?} {} {}", log.string(), spec.gap, spec.row_features.size());
  for (const CounterSpec& counter : spec.counters) {
    text += fmt::format("\n{} {} {} {}", static_cast<int>(counter.log), counter.first_feature, counter.has_ages,
                        fmt::join(counter.half_lives, ","));
    for (const ValueSource& key : counter.keys) text += fmt::format(" key {:?}", key.column.name);
    for (const EventOutcome& outcome : spec.logs[counter.log].outcomes)
      text += fmt::format(" {:?} {}", outcome.name, outcome.is_share());
  }
  return text;
}

/// Hashes what the counters over one log read. Ids go by their text, since their codes move when a file is reordered.
class CountedInput {
 public:
  CountedInput(const EventStore& store, const Counting& counting, LogKind kind, RowsInTime rows, ThreadPool& pool)
      : log_(counting.log(kind)), rows_(rows) {
    std::vector<std::pair<std::string, StoredColumn::Kind>> seen;
    for (const CounterSpec& counter : counting.counters()) {
      for (const ValueSource& key : counter.keys) {
        if (counter.log != kind || std::ranges::count(seen, std::pair(key.column.name, key.column.kind)) > 0) continue;
        seen.emplace_back(key.column.name, key.column.kind);
        hashes_.push_back(hashes_of_ids(columns_.emplace_back(store, key, log_.events, rows.table).ids(), pool));
      }
    }
  }

  /// Goes on from `hash` with the rows of those turns, and with the events that they are the first to know.
  std::uint64_t hash_of(Index begin, Index end, std::uint64_t hash) const {
    std::vector<std::uint64_t> words;
    const Index known = log_.known[end - 1];
    for (Index first = begin > 0 ? log_.known[begin - 1] : 0; first < known; first += kRowsAFingerprint) {
      const Index count = std::min(kRowsAFingerprint, known - first);
      const auto event = [&](Index at) { return log_.events.line(first + at); };
      hash = hash_of_lines(
          count, event, [](const KeyColumn& key, auto line) { return key.of_event(line); }, words, hash);
      hash =
          stable_hash(raw_bytes(log_.values.subspan(first * log_.outcomes.size(), count * log_.outcomes.size())), hash);
      if (!log_.events.impressions.empty())
        hash = stable_hash(raw_bytes(log_.events.impressions.subspan(first, count)), hash);
    }
    const auto row = [&](Index at) { return rows_.line(begin + at); };
    return hash_of_lines(
        end - begin, row, [](const KeyColumn& key, auto line) { return key.of_row(line); }, words, hash);
  }

 private:
  template <class LineOf, class CodeOf>
  std::uint64_t hash_of_lines(Index count, const LineOf& line_of, const CodeOf& code_of,
                              std::vector<std::uint64_t>& words, std::uint64_t hash) const {
    words.resize(count * (1 + columns_.size()));
    for (Index at = 0; at < count; ++at) words[at] = EventTable::time_in(line_of(at));
    for (std::size_t key = 0; key < columns_.size(); ++key) {
      std::uint64_t* own = &words[(1 + key) * count];
      for (Index at = 0; at < count; ++at) own[at] = hashes_[key][code_of(columns_[key], line_of(at))];
    }
    return stable_hash(raw_bytes(words), hash);
  }

  const CountedLog& log_;
  RowsInTime rows_;
  std::vector<KeyColumn> columns_;
  std::vector<LargeVector<std::uint64_t>> hashes_;  // for each column, by code
};

/// If the fingerprints of two runs agree up to some block, so do the counters of all rows up to there.
std::vector<std::uint64_t> fingerprints_of(const EventStore& store, const Counting& counting, RowsInTime rows,
                                           ThreadPool& pool) {
  std::vector<std::uint64_t> fingerprints(ceil_div(rows.size(), kRowsAFingerprint),
                                          stable_hash(describe_counters(store.spec())));
  for (const LogKind kind : {kMainLog, kEarlierLog}) {
    if (std::ranges::count(counting.counters(), kind, &CounterSpec::log) == 0) continue;
    const CountedInput input(store, counting, kind, rows, pool);
    pool.run_ranges(rows.size(), kRowsAFingerprint, [&](Index begin, Index end, int) {
      std::uint64_t& own = fingerprints[begin / kRowsAFingerprint];
      own = input.hash_of(begin, end, own);
    });
  }
  return fingerprints;
}

/// A view of such a file's words.
class CounterFile {
 public:
  static Index words_for(Index rows, Index width) {
    return kHeaderWords + rows * (width + 1) + 2 * ceil_div(rows, kRowsAFingerprint);
  }

  CounterFile(PagedArray<std::uint32_t> words, Index rows, Index width)
      : words_(std::move(words)), rows_(rows), width_(width) {}

  /// Throws InputError with the reason if the file cannot be used.
  static CounterFile open(const Path& path, Index width, ThreadPool& pool) {
    const PagedArray<std::uint32_t> words = map_words(path);
    if (std::ssize(words) < kHeaderWords) throw InputError("it is damaged");
    Header header{};
    std::memcpy(&header, words.data(), sizeof header);
    if (header.version != kVersion) throw InputError("another version of din wrote it");
    CounterFile file(words, header.rows, width);
    if (std::ssize(words) != words_for(header.rows, width) || header.checksum != file.checksum_of_body(pool))
      throw InputError("it is damaged");
    return file;
  }

  /// Writes all but the row features, which must be in place.
  void finish(RowsInTime rows, const std::vector<std::uint64_t>& fingerprints, ThreadPool& pool) const {
    std::copy(rows.by_time.begin(), rows.by_time.end(), by_time().begin());
    std::memcpy(fingerprint_words(), fingerprints.data(), std::span(fingerprints).size_bytes());
    const Header header{kVersion, static_cast<std::uint32_t>(rows_), checksum_of_body(pool)};
    std::memcpy(words_.data(), &header, sizeof header);
  }

  PagedArray<std::uint32_t> row_features() const { return words_.part(kHeaderWords, rows_ * width_); }
  std::span<std::uint32_t> by_time() const { return words_.subspan(kHeaderWords + rows_ * width_, rows_); }

  /// Returns how many rows, in order of time, have the counters that rows with those fingerprints need.
  Index rows_that_match(const std::vector<std::uint64_t>& fingerprints) const {
    std::vector<std::uint64_t> own(ceil_div(rows_, kRowsAFingerprint));
    std::copy_n(reinterpret_cast<const char*>(fingerprint_words()), std::span(own).size_bytes(),
                reinterpret_cast<char*>(own.data()));
    return std::min(rows_, (std::ranges::mismatch(own, fingerprints).in1 - own.begin()) * kRowsAFingerprint);
  }

 private:
  static constexpr std::uint32_t kVersion = 1;

  struct Header {
    std::uint32_t version;
    std::uint32_t rows;
    std::uint64_t checksum;  // of all that follows
  };
  static constexpr Index kHeaderWords = sizeof(Header) / sizeof(std::uint32_t);

  std::uint32_t* fingerprint_words() const { return by_time().data() + rows_; }

  std::uint64_t checksum_of_body(ThreadPool& pool) const {
    constexpr Index kPieceWords = 1 << 20;
    const std::span<const std::uint32_t> body = words_.subspan(kHeaderWords);
    std::vector<std::uint64_t> pieces(ceil_div(std::ssize(body), kPieceWords));
    pool.run_ranges(std::ssize(body), kPieceWords, [&](Index begin, Index end, int) {
      pieces[begin / kPieceWords] = stable_hash(raw_bytes(body.subspan(begin, end - begin)));
    });
    return stable_hash(raw_bytes(pieces));
  }

  PagedArray<std::uint32_t> words_;
  Index rows_;
  Index width_;
};

class RowFeatureWriter {
 public:
  RowFeatureWriter(const EventStore& store, RowsInTime rows, const WriteOwnFeatures& write_own, ThreadPool& pool)
      : store_(store),
        spec_(store.spec()),
        rows_(rows),
        write_own_(write_own),
        pool_(pool),
        width_(std::ssize(spec_.row_features)),
        counting_(store, rows, pool) {}

  PagedArray<std::uint32_t> without_cache() const {
    PagedArray<std::uint32_t> row_features = new_row_features();
    count_from(0, row_features);
    return row_features;
  }

  PagedArray<std::uint32_t> through_cache() const {
    const Path path = spec_.cache.folder / (std::string(kCounterFilePrefix) + checksum(describe_counters(spec_)));
    std::optional<CounterFile> old;
    try {
      if (std::filesystem::exists(path)) old = CounterFile::open(path, width_, pool_);
    } catch (const InputError& error) {
      log_info("the stored counters {} cannot be used: {}", path.string(), error.what());
    }
    if (!old && !spec_.cache.keeps) return without_cache();
    const std::vector<std::uint64_t> fingerprints = fingerprints_of(store_, counting_, rows_, pool_);
    const Index reused = old ? std::min(old->rows_that_match(fingerprints), rows_.size()) : 0;
    log_info("counters: {} rows from the cache, {} to count", reused, rows_.size() - reused);
    if (reused == rows_.size() && has_these_row_features(*old)) {
      if (spec_.cache.keeps) note_use_of_cache_file(path);
      return old->row_features();
    }
    const auto write = [&](const PagedArray<std::uint32_t>& row_features) {
      if (old) copy_until(reused, *old, row_features);
      old.reset();
      count_from(reused, row_features);
      return row_features;
    };
    if (!spec_.cache.keeps) return write(new_row_features());

    std::error_code reported_on_commit;
    std::filesystem::create_directories(spec_.cache.folder, reported_on_commit);
    const PagedFile file(path, CounterFile::words_for(rows_.size(), width_));
    const CounterFile fresh(file.words(), rows_.size(), width_);
    write(fresh.row_features());
    fresh.finish(rows_, fingerprints, pool_);
    try_to_store(spec_.cache, "its counters are not stored, so the next run counts them again", [&] { file.commit(); });
    remove_old_cache_files(spec_.cache.folder, kCounterFilePrefix, kMostCounterFiles);
    return fresh.row_features();
  }

 private:
  PagedArray<std::uint32_t> new_row_features() const {
    return {static_cast<std::size_t>(rows_.size() * width_), store_.pages_for(rows_.size())};
  }

  /// The ids' codes follow the splits, so they can change while the counters stay.
  bool has_these_row_features(const CounterFile& file) const {
    if (!std::ranges::equal(file.by_time(), rows_.by_time)) return false;
    const PagedArray<std::uint32_t> row_features = file.row_features();
    std::vector<Index> places;
    for (Index at = 0; at < width_; ++at) {
      if (spec_.row_features[at].from != ValueSource::kCounter) places.push_back(at);
    }
    std::atomic<bool> differs = false;
    pool_.run_ranges(rows_.size(), kLinesATask, [&](Index begin, Index end, int) {
      std::vector<std::uint32_t> words(width_);
      for (Index row = begin; row < end && !differs.load(std::memory_order_relaxed); ++row) {
        std::copy_n(&row_features[row * width_], width_, words.begin());
        write_own_(rows_.table.line(row), words.data());
        if (std::ranges::any_of(places, [&](Index at) { return words[at] != row_features[row * width_ + at]; }))
          differs = true;
      }
    });
    return !differs;
  }

  void copy_until(Index end_turn, const CounterFile& old, std::span<std::uint32_t> row_features) const {
    const PagedArray<std::uint32_t> stored = old.row_features();
    const std::span<const std::uint32_t> stored_rows = old.by_time();
    pool_.run_ranges(end_turn, kLinesATask, [&](Index begin, Index end, int) {
      for (Index turn = begin; turn < end; ++turn) {
        std::uint32_t* words = &row_features[rows_.by_time[turn] * width_];
        std::copy_n(&stored[stored_rows[turn] * width_], width_, words);
        write_own_(rows_.line(turn), words);
      }
    });
  }

  void count_from(Index first_turn, std::span<std::uint32_t> row_features) const {
    counting_.run(first_turn, [&](Index begin, Index end, const float* numbers) {
      for (Index turn = begin; turn < end; ++turn, numbers += counting_.width()) {
        std::uint32_t* words = row_features.data() + rows_.by_time[turn] * width_;
        for (std::size_t counter = 0; counter < spec_.counters.size(); ++counter) {
          const Index start = counting_.start_of(counter);
          std::memcpy(words + spec_.counters[counter].first_feature, numbers + start,
                      float_bytes(counting_.start_of(counter + 1) - start));
        }
        write_own_(rows_.line(turn), words);
      }
    });
  }

  const EventStore& store_;
  const LogSpec& spec_;
  RowsInTime rows_;
  const WriteOwnFeatures& write_own_;
  ThreadPool& pool_;
  Index width_;
  Counting counting_;
};

}  // namespace

PagedArray<std::uint32_t> row_features_with_counters(const EventStore& store, RowsInTime rows,
                                                     const WriteOwnFeatures& write_own, ThreadPool& pool) {
  const LogSpec& spec = store.spec();
  const RowFeatureWriter writer(store, rows, write_own, pool);
  const auto is_cached = [&](const LogFile& file) { return !file.path.empty() && is_to_be_cached(file, spec.cache); };
  return !spec.counters.empty() && std::ranges::any_of(spec.logs, is_cached) ? writer.through_cache()
                                                                             : writer.without_cache();
}

}  // namespace din

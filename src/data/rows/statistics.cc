#include "data/rows/statistics.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>

namespace din {
namespace {

/// Each edge is the least value of the next bucket. A value that fills more than its share ends a bucket of its own,
/// and the others share the remaining buckets. Edges that are left over lie beyond all values.
std::vector<float> bucket_edges(std::vector<float> values, Index buckets) {
  std::sort(values.begin(), values.end());
  std::vector<float> edges;
  for (auto first = values.begin(); first != values.end() && std::ssize(edges) < buckets - 1;) {
    const float wanted = first[(values.end() - first) / (buckets - std::ssize(edges))];
    first =
        wanted > *first ? std::lower_bound(first, values.end(), wanted) : std::upper_bound(first, values.end(), wanted);
    if (first != values.end()) edges.push_back(*first);
  }
  edges.resize(buckets - 1, std::numeric_limits<float>::max());
  return edges;
}

class NumberSummary {
 public:
  explicit NumberSummary(const NumberSpec& spec) : spec_(spec) {}

  void add(float value) {
    if (std::isnan(value)) return;
    if (spec_.transform == NumberTransform::kBucket) return add_to_sample(value);
    if (spec_.transform == NumberTransform::kLog) value = signed_log(value);
    if (count_++ == 0) origin_ = value;  // sums around one value lose nothing to a large mean
    sum_ += value - origin_;
    squares_ += (value - origin_) * (value - origin_);
  }

  bool is_plain() const {
    return spec_.transform != NumberTransform::kBucket && spec_.transform != NumberTransform::kLog;
  }
  bool has_values() const { return count_ > 0; }

  /// Does as add() for kAbreast plain summaries that have values, whose numbers lie side by side at the start of each
  /// `width` words. The compiler turns that into vector instructions. A missing value adds 0 to the sums.
  static constexpr std::size_t kAbreast = 8;
  static void add_abreast(const std::array<NumberSummary*, kAbreast>& summaries, std::span<const std::uint32_t> words,
                          Index width) {
    std::array<std::uint32_t, kAbreast> origins{};
    std::array<std::uint32_t, kAbreast> counts{};
    std::array<double, kAbreast> sums{};
    std::array<double, kAbreast> squares{};
    for (std::size_t lane = 0; lane < kAbreast; ++lane) {
      origins[lane] = std::bit_cast<std::uint32_t>(static_cast<float>(summaries[lane]->origin_));
      sums[lane] = summaries[lane]->sum_;
      squares[lane] = summaries[lane]->squares_;
    }
    for (std::size_t at = 0; at < words.size(); at += width) {
#pragma GCC unroll 1
      for (std::size_t lane = 0; lane < kAbreast; ++lane) {
        const std::uint32_t word = words[at + lane];
        const std::uint32_t known = (word & 0x7FFFFFFF) <= 0x7F800000 ? ~0U : 0;  // All larger ones are NaN.
        const double step = double{number_in((word & known) | (origins[lane] & ~known))} - number_in(origins[lane]);
        counts[lane] += known & 1;
        sums[lane] += step;
        squares[lane] += step * step;
      }
    }
    for (std::size_t lane = 0; lane < kAbreast; ++lane) {
      summaries[lane]->count_ += counts[lane];
      summaries[lane]->sum_ = sums[lane];
      summaries[lane]->squares_ = squares[lane];
    }
  }

  void put(const std::string& scope, std::map<std::string, std::vector<float>>& tensors) const {
    if (spec_.transform == NumberTransform::kBucket) {
      tensors[scope + "edges"] = bucket_edges(sample_, spec_.buckets);
      return;
    }
    const auto count = static_cast<double>(std::max<Index>(count_, 1));
    tensors[scope + "mean"] = {static_cast<float>(origin_ + sum_ / count)};
    tensors[scope + "deviation"] = {
        static_cast<float>(std::sqrt(std::max(0.0, squares_ / count - std::pow(sum_ / count, 2))))};
  }

 private:
  /// The stride is odd, since rows often come in pairs.
  void add_to_sample(float value) {
    constexpr std::size_t kMostValues = 2'000'000;
    if (count_++ % stride_ == 0) sample_.push_back(value);
    if (sample_.size() <= kMostValues) return;
    for (std::size_t at = 0; 3 * at < sample_.size(); ++at) sample_[at] = sample_[3 * at];
    sample_.resize((sample_.size() + 2) / 3);
    stride_ *= 3;
  }

  NumberSpec spec_;
  Index count_ = 0;
  double origin_ = 0;
  double sum_ = 0;
  double squares_ = 0;
  std::vector<float> sample_;
  Index stride_ = 1;
};

/// The summaries of the numbers among some columns.
class ColumnSummaries {
 public:
  explicit ColumnSummaries(const InputColumns& columns) {
    for (std::size_t at = 0; at < columns.size(); ++at) {
      if (columns[at].kind == InputColumn::kNumber)
        numbers_.push_back({at, columns[at].scope, NumberSummary(columns[at].number)});
    }
  }

  bool is_empty() const { return numbers_.empty(); }
  /// `words` are those of some rows or events, with `width` each. Each number is one thread's, so its sums keep their
  /// order.
  void add(std::span<const std::uint32_t> words, Index width, ThreadPool& pool) {
    if (words.empty()) return;
    std::vector<std::span<Number>> tasks;
    for (std::span<Number> rest = numbers_; !rest.empty(); rest = rest.subspan(tasks.back().size()))
      tasks.push_back(rest.first(starts_abreast(rest) ? NumberSummary::kAbreast : 1));
    pool.run(std::ssize(tasks), [&](Index task, int) {
      Number& first = tasks[task][0];
      if (tasks[task].size() > 1) {
        std::array<NumberSummary*, NumberSummary::kAbreast> summaries{};
        std::ranges::transform(tasks[task], summaries.begin(), [](Number& number) { return &number.summary; });
        return NumberSummary::add_abreast(summaries, words.subspan(first.place), width);
      }
      NumberSummary summary = std::move(first.summary);  // A local one stays in registers.
      for (std::size_t at = first.place; at < words.size(); at += width) summary.add(number_in(words[at]));
      first.summary = std::move(summary);
    });
  }
  void put(std::map<std::string, std::vector<float>>& tensors) const {
    for (const Number& number : numbers_) number.summary.put(number.scope, tensors);
  }

 private:
  struct Number {
    std::size_t place;
    std::string scope;
    NumberSummary summary;
  };

  static bool starts_abreast(std::span<const Number> numbers) {
    constexpr std::size_t kCount = NumberSummary::kAbreast;
    const auto is_ready = [](const Number& number) { return number.summary.is_plain() && number.summary.has_values(); };
    return numbers.size() >= kCount && numbers[kCount - 1].place == numbers[0].place + kCount - 1 &&
           std::ranges::all_of(numbers.first(kCount), is_ready);
  }

  std::vector<Number> numbers_;
};

}  // namespace

std::map<std::string, std::vector<float>> number_statistics(const Schema& schema, const Dataset& rows,
                                                            ThreadPool& pool) {
  constexpr Index kBlockWords = 1 << 17;  // They stay in a core's cache while one number after another is read.
  std::map<std::string, std::vector<float>> tensors;
  ColumnSummaries features(with_elements(schema.features));
  if (!features.is_empty())
    rows.for_whole_row_features(
        [&](std::span<const std::uint32_t> words, Index width) { features.add(words, width, pool); });
  features.put(tensors);
  for (std::size_t history = 0; history < rows.lists.size(); ++history) {
    const Dataset::List& list = rows.lists[history];
    ColumnSummaries fields(schema.histories[history].lists());
    if (fields.is_empty()) continue;
    // The histories of a log hold each event many times over, so some of them are enough.
    const Index stride = list.firsts.empty() ? 1 : (list.offsets.back() / 1'000'000) | 1;
    std::vector<std::uint32_t> words;
    rows.for_rows([&](Index row) {
      if (row % stride == 0) list.append_events(row, 0, list.length(row), words);
      if (std::ssize(words) < kBlockWords) return;
      fields.add(words, list.fields, pool);
      words.clear();
    });
    fields.add(words, list.fields, pool);
    fields.put(tensors);
  }
  for (Index index = 0; index < std::ssize(schema.tasks); ++index) {
    const Task& task = schema.tasks[index];
    if (!task.predicts_number()) continue;
    NumberSummary summary({task.takes_log ? NumberTransform::kLog : NumberTransform::kStandardise});
    rows.for_rows([&](Index row) { summary.add(rows.label(row, index)); });
    summary.put(task.scope(), tensors);
  }
  return tensors;
}

}  // namespace din

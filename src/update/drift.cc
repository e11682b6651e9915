#include "update/drift.h"

#include <cmath>
#include <map>

namespace din {
namespace {

constexpr std::size_t kDriftBins = 10;  // Missing values get one more, and so do all rarer ids together.

/// Gives each value of a column a bin: a tenth of the older numbers, or one of the most frequent older ids.
class DriftBins {
 public:
  DriftBins(bool holds_numbers, const std::vector<std::uint32_t>& older) : holds_numbers_(holds_numbers) {
    if (holds_numbers) {
      std::vector<float> numbers;
      for (const std::uint32_t word : older) {
        if (!std::isnan(number_in(word))) numbers.push_back(number_in(word));
      }
      std::ranges::sort(numbers);
      for (std::size_t bin = 1; bin < kDriftBins && !numbers.empty(); ++bin)
        bounds_.push_back(numbers[numbers.size() * bin / kDriftBins]);
      return;
    }
    std::map<std::uint32_t, Index> counts;
    for (const std::uint32_t code : older) ++counts[code];
    for (const auto& [code, count] : counts) {
      if (code > 0 && 100 * count >= std::ssize(older)) frequent_.push_back(code);
    }
    std::ranges::stable_sort(frequent_, std::greater(), [&](std::uint32_t code) { return counts[code]; });
    frequent_.resize(std::min(frequent_.size(), kDriftBins - 1));
  }

  std::array<double, kDriftBins + 1> shares(const std::vector<std::uint32_t>& words) const {
    constexpr double kFloor = 0.001;  // It keeps an empty bin from counting without limit.
    std::array<double, kDriftBins + 1> all{};
    all.fill(kFloor);
    for (const std::uint32_t word : words) all[bin_of(word)] += 1 / static_cast<double>(words.size());
    return all;
  }

 private:
  std::size_t bin_of(std::uint32_t word) const {
    if (holds_numbers_ ? std::isnan(number_in(word)) : word == 0) return kDriftBins;
    return holds_numbers_ ? std::ranges::lower_bound(bounds_, number_in(word)) - bounds_.begin()
                          : std::ranges::find(frequent_, word) - frequent_.begin();
  }

  bool holds_numbers_;
  std::vector<float> bounds_;
  std::vector<std::uint32_t> frequent_;
};

}  // namespace

Json drift_of_inputs(const Schema& schema, const Splits& splits) {
  constexpr Index kMostRows = 4000;
  constexpr Index kFewestRows = 200;
  constexpr std::size_t kMostShown = 8;
  const Dataset& rows = splits.train();
  std::array<std::vector<std::uint32_t>, 2> samples;  // of the older rows and of the new ones
  for (std::uint32_t row = 0; row < rows.rows(); ++row) {
    // Only a click's own row describes an item that was shown.
    if (!splits.catalogue || rows.requests.empty() || !schema.request.empty() || rows.is_click(row))
      samples[splits.update->validation_twins[row] < 0 ? 0 : 1].push_back(row);
  }
  if (std::min(std::ssize(samples[0]), std::ssize(samples[1])) < kFewestRows) return Json::object();

  std::map<std::string, double> by_name;
  const InputColumns columns = schema.row_features();
  for (std::size_t at = 0; at < columns.size(); ++at) {
    if (columns[at].forest || columns[at].elements) continue;
    std::array<std::vector<std::uint32_t>, 2> words;
    for (std::size_t side = 0; side < 2; ++side) {
      const Index count = std::ssize(samples[side]);
      for (Index place = 0; place < count; place += ceil_div(count, kMostRows))
        words[side].push_back(rows.row_features_of(samples[side][place])[at]);
    }
    const DriftBins bins(columns[at].kind == InputColumn::kNumber, words[0]);
    const std::array shares{bins.shares(words[0]), bins.shares(words[1])};
    double index = 0;
    for (std::size_t bin = 0; bin < shares[0].size(); ++bin)
      index += (shares[1][bin] - shares[0][bin]) * std::log(shares[1][bin] / shares[0][bin]);
    double& largest = by_name[columns[at].family.empty() ? columns[at].name : columns[at].family];
    largest = std::max(largest, std::round(1000 * index) / 1000);
  }
  std::vector<std::pair<std::string, double>> ranked(by_name.begin(), by_name.end());
  std::ranges::stable_sort(ranked, std::greater(), [](const auto& entry) { return entry.second; });
  Json json = Json::object();
  for (const auto& [name, index] : std::span(ranked).first(std::min(ranked.size(), kMostShown))) json[name] = index;
  return json;
}

}  // namespace din

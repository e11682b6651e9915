#include "train/importance.h"

#include <algorithm>
#include <map>
#include <numeric>

#include "data/rows/order.h"
#include "score/evaluation.h"

namespace din {

namespace {

/// Returns the places among the row features of each column, since several inputs may read one.
std::map<std::string, std::vector<Index>> places_by_column(const Schema& schema) {
  std::map<std::string, std::vector<Index>> places;
  const InputColumns row_features = schema.row_features();
  for (Index place = 0; place < std::ssize(row_features); ++place)
    places[row_features[place].family.empty() ? row_features[place].name : row_features[place].family].push_back(place);
  return places;
}

/// Some lists of a history, copied in that order.
struct CopiedLists {
  CopiedLists(const Dataset::List& list, RowIndices rows) : fields(list.fields) {
    for (const Index row : rows) {
      list.append_events(row, 0, list.length(row), words);
      offsets.push_back(offsets.back() + list.length(row));
    }
  }

  Dataset::List view() const { return {fields, offsets, words}; }

  Index fields;
  std::vector<Index> offsets{0};
  std::vector<std::uint32_t> words;
};

}  // namespace

Index affordable_importance_rows(const Schema& schema, const Dataset& data, Index trained_rows) {
  constexpr Index kFewestRows = 200;
  constexpr Index kMostRows = 20'000;
  constexpr Index kMostWords = Index{1} << 24;
  const Index passes = std::ssize(places_by_column(schema)) + std::ssize(schema.histories) + 1;
  Index words = 1;
  for (const Dataset::List& list : data.lists) words += list.offsets.back() * list.fields / data.rows();
  const Index rows =
      std::min({std::max(trained_rows / 10, kMostRows) / passes, kMostRows, kMostWords / words, data.rows()});
  return rows >= kFewestRows ? rows : 0;
}

Importance measure_importance(const Schema& schema, const Dataset& data, const RowMaps& maps, Index most_rows,
                              const std::vector<double>& deviations, Scorer& scorer) {
  const std::vector<std::uint32_t> rows = sample_rows(data.rows(), most_rows);
  Random random(0, "importance");
  std::vector<std::uint32_t> donors = permutation(std::ssize(rows), random);
  for (std::uint32_t& donor : donors) donor = rows[donor];

  // The sample is a Dataset of its own, so that one history can be replaced. It shares the bags with `data`.
  Dataset sample = data;
  std::vector<CopiedLists> lists;
  for (const Dataset::List& list : data.lists) lists.emplace_back(list, rows);
  for (std::size_t history = 0; history < lists.size(); ++history) sample.lists[history] = lists[history].view();
  std::vector<std::uint32_t> row_features;
  for (const Index row : rows)
    std::copy_n(data.row_features_of(row), data.row_feature_count, std::back_inserter(row_features));
  std::vector<std::uint32_t> order(rows.size());
  std::iota(order.begin(), order.end(), 0U);
  const auto evaluate = [&] {
    const std::vector<float> predictions =
        scorer.predict({.data = sample, .maps = maps, .rows = order, .row_features = row_features});
    return evaluate_tasks(schema.tasks, deviations, {data, predictions, rows});
  };

  Importance importance{std::ssize(rows), evaluate()};
  for (const auto& [name, places] : places_by_column(schema)) {
    const auto take_from = [&, &columns = places](const std::vector<std::uint32_t>& sources) {
      for (std::size_t at = 0; at < rows.size(); ++at) {
        for (const Index column : columns)
          row_features[at * data.row_feature_count + column] = data.row_features_of(sources[at])[column];
      }
    };
    take_from(donors);
    importance.inputs.push_back({name, false, evaluate()});
    take_from(rows);
  }
  for (std::size_t history = 0; history < lists.size(); ++history) {
    const CopiedLists shuffled(data.lists[history], donors);
    sample.lists[history] = shuffled.view();
    importance.inputs.push_back({schema.histories[history].name, true, evaluate()});
    sample.lists[history] = lists[history].view();
  }
  return importance;
}

}  // namespace din

#include "plain/model.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>
#include <set>

#include "plain/tasks.h"

namespace din::plain {
namespace {

struct Embedder {
  const Config& config;
  const Tensors& tensors;
  const Dataset& data;
  const RowMaps& maps;

  Mat ids(const InputColumn& column, const std::vector<std::uint32_t>& codes) const {
    const TableSpec& table = config.tables[column.table];
    std::vector<Mat> parts;
    for (Index part = 0; part < table.parts; ++part) {
      std::vector<Index> rows;
      for (const std::uint32_t code : codes) rows.push_back(maps[column.table][code * table.parts + part]);
      parts.push_back(pick_rows(tensors.at("tables." + table.name + ".weight"), rows));
    }
    return table.combine == Combine::kConcat ? concat(parts) : join(parts, table.combine == Combine::kMul);
  }

  Mat one(const InputColumn& column, const std::vector<std::uint32_t>& words) const {
    if (column.kind == InputColumn::kId) return ids(column, words);
    if (column.kind == InputColumn::kNumber) {
      Mat numbers{std::ssize(words), 1};
      std::transform(words.begin(), words.end(), numbers.values.begin(), number_in);
      return encode_number(tensors, column.scope, numbers, column.number.transform == NumberTransform::kLog,
                           config.schema.outliers == Outliers::kClip);
    }
    const Dataset::List& bags = data.bags[column.table];
    std::vector<std::uint32_t> codes;
    Lengths lengths;
    for (const std::uint32_t bag : words)
      codes.insert(codes.end(), bags.words(bag), bags.words(bag) + lengths.emplace_back(bags.length(bag)));
    return (column.kind == InputColumn::kMeanOfIds ? mean_pool : sum_pool)(ids(column, codes), lengths);
  }

  /// The row features from `first` on are the forest's words.
  Mat forest(const ForestFeature& feature, Index first) const {
    const Forest& forest = feature.forest;
    const bool embeds = feature.use == ForestFeature::kLeaves;
    Mat result{data.rows(), embeds ? feature.dim : 1};
    for (Index row = 0; row < data.rows(); ++row) {
      if (!embeds) result(row, 0) = forest.base;
      Index earlier_leaves = 0;
      for (const Forest::Tree& tree : forest.trees) {  // the tests' trees are stored level by level
        const auto is_leaf = [](const Forest::Node& node) { return node.column < 0; };
        auto node = tree.begin();
        while (!is_leaf(*node)) {
          const std::uint32_t* words = data.row_features_of(row) + first + 2 * node->column;
          const auto x = std::bit_cast<double>(std::array{words[0], words[1]});
          const bool is_missing = std::isnan(x) || (node->zero_is_missing && x == 0);
          const bool passes = node->set ? std::count(node->set->begin(), node->set->end(), x) > 0 : x > node->number;
          node = tree.begin() + ((is_missing ? node->missing_goes_right : passes) ? node->right : node->left);
        }
        const Index leaf = earlier_leaves + std::count_if(tree.begin(), node, is_leaf);
        earlier_leaves += std::count_if(tree.begin(), tree.end(), is_leaf);
        const double share = feature.takes_mean ? 1.0 / static_cast<double>(forest.trees.size()) : 1;
        for (Index at = 0; at < result.width; ++at)
          result(row, at) += embeds ? share * tensors.at(feature.scope + "leaves.weight")(leaf, at) : node->number;
      }
    }
    return result;
  }

  /// Between an event and its target, each one row.
  double distance(const HistorySpec& history, const Mat& event, const Mat& target) const {
    const auto product = [](const std::vector<double>& a, const std::vector<double>& b) {
      return std::inner_product(a.begin(), a.end(), b.begin(), 0.0);
    };
    if (history.retrieval->type == RetrievalSpec::kExact)
      return -product(event.values, target.values) /
             std::sqrt(product(event.values, event.values) * product(target.values, target.values));
    const Mat& projections = tensors.at("histories." + history.name + ".retrieve.projections");
    double differing = 0;
    for (Index bit = 0; bit < projections.width; ++bit) {
      std::vector<double> plane;
      for (Index at = 0; at < projections.rows; ++at) plane.push_back(projections(at, bit));
      differing += (product(event.values, plane) > 0) != (product(target.values, plane) > 0) ? 1 : 0;
    }
    return differing;
  }

  /// Appends the words and the places of the events that a row keeps, and returns their number.
  Index retrieve(std::size_t index, Index row, std::vector<std::uint32_t>& words, std::vector<Index>& places) const {
    const HistorySpec& history = config.schema.histories[index];
    const Dataset::List& list = data.lists[index];
    const std::span target(data.row_features_of(row) + config.schema.first_target(index), history.targets.size());
    const Index top = history.retrieval ? history.retrieval->top : list.length(row);
    std::multimap<double, Index> nearest;  // equal keys stay in order of arrival
    for (Index at = list.length(row) - 1; at >= 0; --at) {
      const std::span event(list.words(row) + at * list.fields, target.size());
      const bool searches = list.length(row) > top;
      if (searches && history.retrieval->type != RetrievalSpec::kCategory) {
        nearest.emplace(distance(history, (*this)(history.events, event, list.fields, 0),
                                 (*this)(history.targets, target, list.fields, 0)),
                        at);
      } else if (!searches || event[history.retrieval->field] == target[history.retrieval->field]) {
        nearest.emplace(0, at);
      }
    }
    std::set<Index> kept;
    for (auto next = nearest.begin(); next != nearest.end() && std::ssize(kept) < top; ++next)
      kept.insert(next->second);
    for (const Index at : kept) std::copy_n(list.words(row) + at * list.fields, list.fields, std::back_inserter(words));
    for (const Index at : kept) places.push_back(list.length(row) - 1 - at);
    return std::ssize(kept);
  }

  /// `columns` side by side. They start at column `first` of `words` [rows, stride].
  Mat operator()(const InputColumns& columns, std::span<const std::uint32_t> words, Index stride, Index first) const {
    std::vector<Mat> parts;
    for (const InputColumn& column : columns) {
      std::vector<std::uint32_t> own;
      for (Index at = first + std::ssize(parts); at < std::ssize(words); at += stride) own.push_back(words[at]);
      parts.push_back(one(column, own));
    }
    return concat(parts);
  }
};

}  // namespace

Tensors tensors_of(const std::vector<test::HostTensor>& saved) {
  Tensors tensors;
  for (const test::HostTensor& tensor : saved) {
    tensors[tensor.name] = {tensor.shape.size() == 2 ? tensor.shape[0] : 1,
                            tensor.shape.back(),
                            {tensor.values.begin(), tensor.values.end()}};
  }
  return tensors;
}

Outcome run_model(const Config& config, const Tensors& tensors, const Dataset& data, const RowMaps& maps,
                  bool training) {
  const Schema& schema = config.schema;
  const Embedder embed{config, tensors, data, maps};
  double auxiliary = 0;
  std::vector<Mat> parts;
  std::vector<Mat> residuals(schema.tasks.size(), Mat{data.rows(), 1});
  for (Index at = 0; at < std::ssize(schema.features); ++at) {
    const InputColumn& feature = schema.features[at];
    if (feature.forest_word > 0) continue;
    parts.push_back(feature.forest ? embed.forest(*feature.forest, at)
                                   : embed({feature}, data.row_features, data.row_feature_count, at));
    if (!feature.forest || feature.forest->use != ForestFeature::kResidual) continue;
    residuals[feature.forest->task] = add(residuals[feature.forest->task], parts.back());
    parts.pop_back();
  }
  Index column = std::ssize(schema.features);
  for (std::size_t index = 0; index < schema.histories.size(); ++index) {
    const HistorySpec& history = schema.histories[index];
    std::vector<std::uint32_t> words;
    std::vector<Index> places;
    Lengths lengths;
    for (Index row = 0; row < data.rows(); ++row) lengths.push_back(embed.retrieve(index, row, words, places));
    const Dataset::List list{data.lists[index].fields, {}, words};
    const Mat target = embed(history.targets, data.row_features, data.row_feature_count, column);
    const Mat events = embed(history.events, list.ids, list.fields, 0);
    const std::string scope = "histories." + history.name + ".";
    Mat keys = history.context.empty()
                   ? events
                   : add(events, dense(tensors, scope + "context.",
                                       embed(history.context, list.ids, list.fields, std::ssize(history.events))));
    if (tensors.contains(scope + "positions.weight"))
      keys = add(keys, pick_rows(tensors.at(scope + "positions.weight"), places));
    const Mat total = sum_pool(keys, lengths);
    parts.insert(parts.end(), {target, total, multiply(target, total)});
    if (config.model.type == "din") {
      const Mat weights =
          attend(tensors, scope + "attention.", target, keys, lengths, model_key(config, "softmax", true));
      parts.push_back(weighted_pool(keys, weights, lengths));
    }
    if (config.model.type == "dien") {
      const Mat states = gru(tensors, scope + "extractor.", "gru", keys, {}, lengths, false);
      const Mat query = rectify(tensors, scope + "query_activation.", dense(tensors, scope + "query.", target));
      const Mat weights = attend(tensors, scope + "attention.", query, states, lengths, true);
      const std::string cell = model_key<std::string>(config, "cell", "");
      parts.push_back(gru(tensors, scope + "evolver.", cell, states, weights, lengths, true));
      if (!history.negatives.empty()) {
        const Mat negatives =
            embed(history.negatives, list.ids, list.fields, list.fields - std::ssize(history.negatives));
        auxiliary += auxiliary_loss(tensors, scope + "auxiliary.", states, events, negatives, lengths)(0, 0);
      }
    }
    column += std::ssize(history.targets);
  }
  Outcome outcome = run_tasks(config, tensors, data, concat(parts), residuals, training);
  outcome.loss += model_key(config, "auxiliary_weight", 0.0) * auxiliary;
  return outcome;
}

}  // namespace din::plain

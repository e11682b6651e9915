#include "plain/model.h"

#include <array>

namespace din::plain {
namespace {

/// The embeddings of `columns`, whose ids start at column `first` of `ids` [rows, stride].
Mat embed(const Config& config, const Tensors& tensors, const std::vector<IdColumn>& columns,
          const std::vector<std::uint32_t>& ids, Index stride, Index first) {
  std::vector<Mat> parts;
  for (const IdColumn& column : columns) {
    std::vector<Index> rows;
    for (Index at = first + std::ssize(parts); at < std::ssize(ids); at += stride) rows.push_back(ids[at]);
    parts.push_back(pick_rows(tensors.at("tables." + config.tables[column.table].name + ".weight"), rows));
  }
  return concat(parts);
}

}  // namespace

Tensors tensors_of(const std::vector<HostTensor>& saved) {
  Tensors tensors;
  for (const HostTensor& tensor : saved) {
    tensors[tensor.name] = {tensor.shape.size() == 2 ? tensor.shape[0] : 1,
                            tensor.shape.back(),
                            {tensor.values.begin(), tensor.values.end()}};
  }
  return tensors;
}

Outcome run_model(const Config& config, const Tensors& tensors, const Dataset& data, bool training) {
  const Schema& schema = config.schema;
  double auxiliary = 0;
  std::vector<Mat> parts;
  if (!schema.features.empty())
    parts.push_back(embed(config, tensors, schema.features, data.singles, data.single_count, 0));
  Index column = std::ssize(schema.features);
  for (std::size_t index = 0; index < schema.histories.size(); ++index) {
    const HistorySpec& history = schema.histories[index];
    const Dataset::List& list = data.lists[index];
    Lengths lengths;
    for (Index row = 0; row < data.rows(); ++row) lengths.push_back(list.length(row));
    const Mat target = embed(config, tensors, history.targets, data.singles, data.single_count, column);
    const Mat events = embed(config, tensors, history.events, list.ids, list.fields, 0);
    const Mat total = sum_pool(events, lengths);
    const std::string scope = "histories." + history.name + ".";
    parts.insert(parts.end(), {target, total, multiply(target, total)});
    if (config.model.type == ModelType::kDin) {
      const Mat weights =
          attend(tensors, scope + "attention.", target, events, lengths, config.model.attention.softmax);
      parts.push_back(weighted_pool(events, weights, lengths));
    }
    if (config.model.type == ModelType::kDien) {
      const Mat states = gru(tensors, scope + "extractor.", "gru", events, {}, lengths, false);
      const Mat query = rectify(tensors, scope + "query_activation.", dense(tensors, scope + "query.", target));
      const Mat weights = attend(tensors, scope + "attention.", query, states, lengths, true);
      const char* cell = std::array{"augru", "alibaba", "agru", "aigru", "gru"}[static_cast<int>(config.model.cell)];
      parts.push_back(gru(tensors, scope + "evolver.", cell, states, weights, lengths, true));
      if (!history.negatives.empty()) {
        const Mat negatives =
            embed(config, tensors, history.negatives, list.ids, list.fields, std::ssize(history.events));
        auxiliary += auxiliary_loss(tensors, scope + "auxiliary.", states, events, negatives, lengths)(0, 0);
      }
    }
    column += std::ssize(history.targets);
  }
  const char* activation =
      std::array{"dice", "prelu", "relu", "sigmoid"}[static_cast<int>(config.model.head.activation)];
  const Mat logits = mlp(tensors, "head.", concat(parts), activation, training);
  return {logits, click_loss(logits, {data.rows(), 1, {data.labels.begin(), data.labels.end()}})(0, 0) +
                      config.model.auxiliary_weight * auxiliary};
}

}  // namespace din::plain

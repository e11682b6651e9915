#include "models/network.h"

#include "layers/combine.h"
#include "layers/loss.h"

namespace din {

Network::Network(const Schema& schema, const std::vector<TableSpec>& tables, const Vocabularies& vocabularies,
                 const ModelSpec& model) {
  for (std::size_t table = 0; table < tables.size(); ++table)
    tables_.add(tables[table], vocabularies[table].size() + 1);

  Embedded batch{embed(Axis::rows(), 0, schema.features), {}};
  Index column = std::ssize(schema.features);
  for (const HistorySpec& history : schema.histories) {
    const Axis positions = Axis::positions(std::ssize(batch.histories));
    batch.histories.push_back({history.name, concat(embed(Axis::rows(), column, history.targets)),
                               concat(embed(positions, 0, history.events))});
    column += std::ssize(history.targets);
  }
  labels_ = graph_.value(Axis::rows(), 1);
  logits_ = build_model(Scope(graph_), model, batch);
  loss_ = click_loss(logits_, labels_);
}

std::vector<Value> Network::embed(Axis axis, Index first_column, const std::vector<IdColumn>& columns) {
  const auto table_at = [&](Index column) { return tables_.tables[columns[column].table]; };
  std::vector<Value> values;
  for (Index column = 0; column < std::ssize(columns);) {
    Lookup lookup{{}, table_at(column).bank, first_column + column, {}};
    for (; column < std::ssize(columns) && table_at(column).bank == lookup.bank; ++column) {
      lookup.first_keys.push_back(table_at(column).first_key);
    }
    lookup.value = graph_.value(axis, std::ssize(lookup.first_keys) * tables_.banks[lookup.bank].dim);
    values.push_back(lookup.value);
    lookups_.push_back(std::move(lookup));
  }
  return values;
}

}  // namespace din

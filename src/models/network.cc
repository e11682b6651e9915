#include "models/network.h"

#include "layers/combine.h"
#include "layers/loss.h"

namespace din {

Network::Network(const Schema& schema, const std::vector<TableSpec>& tables, const Vocabularies& vocabularies,
                 const ModelSpec& model)
    : auxiliary_weight_(static_cast<float>(model.auxiliary_weight)) {
  for (std::size_t table = 0; table < tables.size(); ++table)
    tables_.add(tables[table], vocabularies[table].size() + 1);

  Embedded batch{embed(Axis::rows(), 0, schema.features), {}};
  for (const HistorySpec& history : schema.histories) {
    const Value target = concat(embed(Axis::rows(), schema.first_target(batch.histories.size()), history.targets));
    const Value events = concat(embed(Axis::positions(std::ssize(batch.histories)), 0, history.events));
    batch.histories.push_back({history.name, target, events, embed_negatives(history, model, events)});
  }
  labels_ = graph_.value(Axis::rows(), 1);
  outputs_ = build_model(Scope(graph_), model, batch);
  loss_ = click_loss(outputs_.logits, labels_);
}

Value Network::embed_negatives(const HistorySpec& history, const ModelSpec& model, Value events) {
  if (!history.negatives.empty())
    return concat(embed(events.axis, std::ssize(history.events), history.negatives, Lookup::kGivenNegatives));
  if (model.has_auxiliary_loss()) return concat(embed(events.axis, 0, history.events, Lookup::kSampledNegatives));
  return graph_.value(events.axis, events.width);  // only a shape: nothing will read it
}

std::vector<Value> Network::embed(Axis axis, Index first_column, const std::vector<IdColumn>& columns,
                                  Lookup::Source source) {
  const auto table_at = [&](Index column) { return tables_.tables[columns[column].table]; };
  std::vector<Value> values;
  for (Index column = 0; column < std::ssize(columns);) {
    Lookup lookup{source, {}, table_at(column).bank, first_column + column, {}};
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

#include "models/network/network.h"

#include <utility>

#include "core/chance.h"
#include "core/errors.h"
#include "core/log.h"
#include "io/checksum.h"
#include "layers/combine.h"
#include "layers/forest.h"
#include "layers/pooling.h"

namespace din {
namespace {

/// Returns Embedded::is_of_user.
std::vector<bool> columns_of_user(const InputColumns& features, const TableIndexes& tables) {
  std::vector<bool> is_of_user;
  const InputColumns columns = with_elements(features);
  for (auto column = columns.begin(); column != columns.end(); ++column) {
    if (column->kind != InputColumn::kForest) {
      const Index width = column->has_table() ? tables[column->table].spec.dim : column->number.width();
      is_of_user.insert(is_of_user.end(), width, !column->of_item);
      continue;
    }
    const ForestFeature& forest = *column->forest;
    if (forest.use != ForestFeature::kResidual)
      is_of_user.insert(is_of_user.end(), forest.use == ForestFeature::kLeaves ? forest.dim : 1, false);
    column += 2 * std::ssize(forest.forest.columns) - 1;
  }
  return is_of_user;
}

}  // namespace

Network::Network(const Schema& schema, const TableIndexes& tables, const ModelSpec& model)
    : list_count_(std::ssize(schema.histories)),
      tasks_(schema.tasks),
      outliers_(schema.outliers),
      scoring_precision_(model.scoring_precision),
      seeds_(graph_.input("seeds", Axis::rows(), 1, GraphInput::kSeeds)),
      has_dropout_(model.head.dropout > 0) {
  for (const TableIndex& table : tables) {
    tables_.add(table.spec, table.rows());
    has_dropout_ |= table.spec.id_dropout > 0;
  }

  Embedded batch{.is_of_user = columns_of_user(schema.features, tables), .seeds = seeds_};
  if (model.shortlist) {
    embed_by_owner({Axis::rows()}, schema.features, batch);
    has_dropout_ |= model.shortlist->dropout > 0 || model.shortlist->sequence;
  } else {
    batch.features = embed({Axis::rows()}, schema.features);
  }
  batch.residuals = residuals_;
  for (const HistorySpec& history : schema.histories) {
    const Axis positions = Axis::positions(std::ssize(batch.histories), Axis::groups());
    const Value target =
        embed_fields({Axis::rows(), schema.first_target(batch.histories.size())}, history, history.targets);
    const Value events = embed_fields({positions}, history, history.events);
    const bool feeds_shortlist = model.shortlist && positions.number >= model.shortlist->first_history;
    const bool is_sequence =
        feeds_shortlist && model.shortlist->sequence && positions.number == model.shortlist->first_history;
    const Value context = history.context.empty() || is_sequence
                              ? Value{}
                              : concat(embed({positions, std::ssize(history.events)}, history.context));
    const Value places = (history.learns_positions || feeds_shortlist) && !is_sequence
                             ? graph_.input("places in " + history.name, positions, 1, GraphInput::kPlaces)
                             : Value{};
    const Value seeds =
        feeds_shortlist ? graph_.input("seeds of " + history.name, positions, 1, GraphInput::kEventSeeds) : Value{};
    batch.histories.push_back({history.name, positions.number, target, events, context, places, history.max_length,
                               history.learns_positions, model.shares_prefixes, seeds});
    if (is_sequence) embed_sequence(history, batch.histories.back());
    if (history.retrieval) add_search(schema, batch.histories.size() - 1, batch.histories.back());
    if (positions.number >= std::ssize(model.of_ranker(schema.histories))) continue;
    batch.histories.back().negatives = embed_negatives(history, model, events);
  }
  build_model(Scope(graph_), model, tasks_, batch);
  task_outputs_ = concat(graph_.outputs(GraphOutput::kPrediction));
  if (model.sampling_correction > 0) add_correction(schema, tables);
}

Network::Network(TableLayout tables, const InputColumns& fields) : tables_(std::move(tables)), list_count_(1) {
  events_ = concat(embed({Axis::positions(0, Axis::groups())}, fields));
}

Value Network::embed_fields(Origin origin, const HistorySpec& history, const InputColumns& columns) {
  const Value joined = concat(embed(origin, columns));
  return history.adds_fields && columns.size() > 1 ? join_parts(joined, std::ssize(columns), Combine::kAdd) : joined;
}

// An age belongs to one row, whereas a window's events serve many. So the encoder reads the gaps between the ages.
void Network::embed_sequence(const HistorySpec& history, EmbeddedHistory& embedded) {
  const Axis positions = embedded.events.axis;
  Sequence& sequence = sequence_.emplace(Sequence{positions.number, history.max_length});
  std::vector<ColumnRun> runs;
  for (Index at = 0; at < std::ssize(history.context); ++at) {
    const Index field = std::ssize(history.events) + at;
    if (history.context[at].is_age) sequence.age_field = field;
    if (!history.context[at].is_age) runs.push_back({{positions, field}, std::span(history.context).subspan(at, 1)});
  }
  if (!runs.empty()) embedded.context = concat(embed_runs(runs));
  SequenceInputs& inputs = embedded.sequence;
  inputs.last_events = graph_.input("last events", Axis::rows(), 1, GraphInput::kLastEvents);
  inputs.known_states = graph_.input("known states", Axis::rows(), embedded.events.width, GraphInput::kKnownStates);
  if (sequence.age_field < 0) return;
  inputs.gaps = graph_.input("gaps", positions, std::ssize(kDurationSteps), GraphInput::kGaps);
  inputs.waits = graph_.input("waits", Axis::rows(), std::ssize(kDurationSteps), GraphInput::kWaits);
}

void Network::embed_by_owner(Origin origin, const InputColumns& features, Embedded& batch) {
  const std::vector<ColumnRun> runs = runs_of(origin, features, true);
  const Values values = embed_runs(runs);
  for (std::size_t run = 0; run < runs.size(); ++run) {
    if (!values[run]) continue;
    batch.features.push_back(values[run]);
    if (runs[run].columns[0].feeds_shortlist)
      (runs[run].columns[0].of_item ? batch.item_features : batch.user_features).push_back(values[run]);
  }
}

Value Network::embed_item_sample(const Schema& schema, Index first_history, Index size) {
  return graph_.sharing_variables([&] {
    Embedded sample;
    embed_by_owner({Axis::fixed(size), 0, Origin::kItemSample}, schema.features, sample);
    const HistorySpec& history = schema.histories[first_history];
    const Value fields = embed_fields({Axis::fixed(size), schema.first_target(first_history), Origin::kItemSample},
                                      history, history.targets);
    return item_vector(Scope(graph_) / "shortlist", fields, sample.item_features);
  });
}

void Network::add_correction(const Schema& schema, const TableIndexes& tables) {
  const InputColumns row_features = schema.row_features();
  const Index column = item_column(row_features, id_counts(tables));
  const TableIndex& table = tables[row_features[column].table];
  if (table.spec.parts > 1) {
    throw InputError(
        fmt::format("model.sampling_correction needs one row for each item, and table {} has {} parts.\n  Give it the "
                    "type \"vocab\" or \"hash\".",
                    quote(table.spec.name), table.spec.parts));
  }
  correction_ = {column, row_features[column].table};
  graph_.variable(Correction::kName, {table.rows()}, Variable::kStatistic, {});
}

void Network::add_search(const Schema& schema, std::size_t history, const EmbeddedHistory& embedded) {
  const HistorySpec& spec = schema.histories[history];
  Search& search =
      searches_[static_cast<Index>(history)] = {*spec.retrieval, spec.events,     schema.first_target(history),
                                                embedded.target, embedded.events, spec.learns_positions};
  if (search.spec.type == RetrievalSpec::kLsh) {
    search.projections =
        graph_.variable("histories." + spec.name + ".retrieve.projections", {embedded.events.width, search.spec.bits},
                        Variable::kStatistic, {.is_normal = true});
  }
  if (search.spec.type != RetrievalSpec::kCategory) search.embedder = std::make_unique<Network>(tables_, spec.events);
}

Value Network::apply_forest(Origin origin, const ForestFeature& feature, Index words) {
  const Value x =
      graph_.input("columns of the forest " + checksum(feature.stored), origin.axis, words, GraphInput::kNumbers);
  numbers_.push_back(
      {{origin.axis, 0, origin.source}, x, {{origin.first_column, words}}, {feature.scope + "forest"}, &feature});
  const PackedForest packed = pack_forest(feature.forest);
  return feature.use == ForestFeature::kLeaves
             ? forest_leaves(Scope(graph_, feature.scope), x, packed, feature.dim, feature.takes_mean)
             : forest_margin(x, packed);
}

const Lookup* Network::bag_of(Index history, Index field) const {
  const auto found = std::find_if(lookups_.begin(), lookups_.end(), [&](const Lookup& lookup) {
    return lookup.is_bag() && lookup.value.axis.within == history && lookup.origin.first_column == field &&
           lookup.origin.source == Origin::kAlways;
  });
  return found != lookups_.end() ? &*found : nullptr;
}

Value Network::embed_negatives(const HistorySpec& history, const ModelSpec& model, Value events) {
  const Index first_given = std::ssize(history.events) + std::ssize(history.context);
  if (!history.negatives.empty())
    return embed_fields({events.axis, first_given, Origin::kGivenNegatives}, history, history.negatives);
  if (model.encoder.negative_exponent)
    return embed_fields({events.axis, 0, Origin::kSampledNegatives}, history, history.events);
  return graph_.value(events.axis, events.width);  // only a shape: nothing will read it
}

std::vector<Network::ColumnRun> Network::runs_of(Origin origin, const InputColumns& columns, bool by_owner) const {
  const auto joins_others = [&](const InputColumn& column) {
    return column.kind == InputColumn::kId && tables_.tables[column.table].spec.combine == Combine::kConcat;
  };
  std::vector<ColumnRun> runs;
  for (auto first = columns.begin(), end = first; first != columns.end();
       origin.first_column += end - first, first = end) {
    const auto joins_first = [&](const InputColumn& column) {
      if (by_owner && (column.feeds_shortlist != first->feeds_shortlist ||
                       (first->feeds_shortlist && column.of_item != first->of_item)))
        return false;
      if (first->kind == InputColumn::kNumber) return column.kind == InputColumn::kNumber;
      return joins_others(*first) && joins_others(column) &&
             tables_.tables[column.table].bank == tables_.tables[first->table].bank;
    };
    end = first->kind == InputColumn::kForest ? first + 2 * std::ssize(first->forest->forest.columns)
                                              : std::find_if_not(first + 1, columns.end(), joins_first);
    if (!by_owner || origin.source != Origin::kItemSample || (first->of_item && first->feeds_shortlist))
      runs.push_back({origin, {first, end}});
  }
  return runs;
}

Values Network::encode(const std::vector<ColumnRun>& runs) {
  NumberInput input;
  std::vector<std::vector<NumberColumn>> numbers;
  for (const auto& [origin, columns] : runs) {
    if (columns[0].kind != InputColumn::kNumber) continue;
    input.origin = {origin.axis, 0, origin.source};
    for (Index at = 0; at < std::ssize(columns); ++at) {
      const auto& elements = columns[at].elements;
      if (elements) {
        input.runs.push_back({origin.first_column + at, std::ssize(*elements), true});
      } else if (at == 0 || input.runs.back().is_vector) {
        input.runs.push_back({origin.first_column + at, 1});
      } else {
        ++input.runs.back().width;
      }
    }
    numbers.emplace_back();
    for (const InputColumn& column : with_elements(columns)) {
      input.names.push_back(column.name);
      numbers.back().push_back({Scope(graph_, column.scope), column.number});
    }
  }
  if (numbers.empty()) return {};
  input.value = graph_.input("numbers", input.origin.axis, std::ssize(input.names), GraphInput::kNumbers);
  return encode_numbers(numbers_.emplace_back(std::move(input)).value, numbers, outliers_);
}

Values Network::embed_runs(const std::vector<ColumnRun>& runs) {
  const Values numbers = encode(runs);
  auto next_numbers = numbers.begin();
  Values values;
  for (const auto& [origin, columns] : runs) {
    if (columns[0].kind == InputColumn::kForest) {
      const ForestFeature& forest = *columns[0].forest;
      values.push_back(apply_forest(origin, forest, std::ssize(columns)));
      if (forest.use == ForestFeature::kResidual) residuals_.push_back({std::exchange(values.back(), {}), forest.task});
    } else {
      values.push_back(columns[0].kind == InputColumn::kNumber ? *next_numbers++ : look_up(origin, columns));
    }
  }
  return values;
}

Values Network::embed(Origin origin, const InputColumns& columns) {
  Values values = embed_runs(runs_of(origin, columns, false));
  std::erase_if(values, [](Value value) { return !value; });
  return values;
}

Value Network::look_up(Origin origin, std::span<const InputColumn> run) {
  const TableLayout::Table& first = tables_.tables[run[0].table];
  Lookup& lookup = lookups_.emplace_back(Lookup{origin, {}, first.bank});
  std::string name = "rows of";
  for (const InputColumn& column : run) {
    const TableLayout::Table& table = tables_.tables[column.table];
    name += " " + table.spec.name;
    lookup.columns.push_back(
        {column.name, column.table, table.first_key, table.spec.parts, threshold_for(table.spec.id_dropout)});
    lookup.keys += table.spec.parts;
  }
  lookup.value = graph_.input(name, run[0].is_bag() ? Axis::positions(list_count_++, origin.axis) : origin.axis,
                              lookup.keys * first.spec.width(), GraphInput::kEmbeddings);
  const Value ids = join_parts(lookup.value, first.spec.parts, first.spec.combine);
  if (!run[0].is_bag()) return ids;
  return run[0].kind == InputColumn::kMeanOfIds ? mean_pool(ids) : sum_pool(ids);
}

}  // namespace din

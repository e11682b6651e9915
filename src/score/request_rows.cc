#include "score/request_rows.h"

#include <algorithm>

#include "core/raw_bytes.h"

namespace din {

void ResidentIds::Rows::append_rows_of(std::string_view text, std::vector<std::uint32_t>& target) const {
  const auto append = [&](std::string_view id) {
    target.resize(target.size() + table->spec.parts);
    table->find_rows(id, &target[target.size() - table->spec.parts]);
  };
  if (holds_lists) return for_ids_of_list(text, append);
  append(text);
}

ResidentIds::ResidentIds(const ModelView& model, const LogIndex& index) {
  const auto columns_for = [&](const InputColumns& inputs, const std::vector<ValueSource>& sources, LogKind kind) {
    std::vector<Column> columns;
    for (std::size_t at = 0; at < inputs.size(); ++at) {
      const InputColumn& input = inputs[at];
      Column& column = columns.emplace_back(
          Column{index.store().reader(sources[at], index.store().log(kind)), nullptr, input.table, input.of_item});
      if (!input.has_table()) continue;
      const Rows rows{column.word.dictionary, &model.tables[input.table], input.is_bag()};
      column.ids = &rows_.try_emplace({rows.dictionary, input.table}, rows).first->second;
    }
    return columns;
  };
  const Schema& schema = model.config.schema;
  row_features_ = columns_for(schema.row_features(), index.spec().row_features, kMainLog);
  for (const HistorySource& source : index.spec().histories)
    fields_.push_back(columns_for(schema.histories[fields_.size()].lists(), source.fields, source.log));
  extend();
}

void ResidentIds::extend() {
  for (auto& [key, own] : rows_) {
    const Index known = own.holds_lists ? std::ssize(own.offsets) - 1 : std::ssize(own.rows) / own.table->spec.parts;
    for (Index code = known; code <= own.dictionary->size(); ++code) {
      own.append_rows_of(code > 0 ? own.dictionary->id(code) : "", own.rows);
      if (own.holds_lists) own.offsets.push_back(std::ssize(own.rows));
    }
  }
}

RequestRows::RequestRows(const ModelView& model, const LogIndex& index, const ResidentIds& ids)
    : model_(model),
      index_(index),
      ids_(ids),
      forests_(index.store(), model.config.schema),
      data_(model.config.schema, model.tables.size()),
      maps_(model.tables.size()),
      histories_(data_.lists.size()),
      bags_(maps_.size()) {
  data_.storage = std::make_shared<Dataset::Storage>();
  data_.vectors = model.vectors;
  clear();
}

void RequestRows::clear() {
  for (RowMap& map : maps_) map.clear();
  for (std::vector<Lists>* all : {&histories_, &bags_}) {
    for (Lists& lists : *all) {
      lists.offsets.assign(1, 0);
      lists.words.clear();
    }
  }
  labels_.clear();
  users_.clear();
  row_features_.clear();
}

std::uint32_t RequestRows::word_of(const ResidentIds::Column& column, const std::uint32_t* line,
                                   const UnknownIds& unknown_ids) {
  std::uint32_t word = column.word(line);
  if (column.ids == nullptr) return word;
  // The model has learned the id of a forgotten user, who is to be as one that it has never seen.
  if (column.word.from == ValueSource::kUserId &&
      index_.store().forgotten().find(unknown_ids.id_of(*column.word.dictionary, word)) != nullptr)
    word = 0;
  const ResidentIds::Rows& ids = *column.ids;
  const Index parts = ids.table->spec.parts;
  RowMap& map = maps_[column.table];
  const auto next_code = [&] { return static_cast<std::uint32_t>(parts == 1 ? map.size() : map.size() / parts); };
  std::uint32_t code = next_code();
  if (UnknownIds::is_one(word)) {
    ids.append_rows_of(unknown_ids.id_of(*ids.dictionary, word), map);
  } else {
    const Index end = ids.holds_lists ? ids.offsets[word + 1] : (word + 1) * parts;
    for (Index at = ids.holds_lists ? ids.offsets[word] : end - parts; at < end; ++at) map.push_back(ids.rows[at]);
  }
  if (!ids.holds_lists) return code;
  Lists& bags = bags_[column.table];
  while (code < next_code()) bags.words.push_back(code++);
  bags.offsets.push_back(std::ssize(bags.words));
  return static_cast<std::uint32_t>(bags.offsets.size() - 2);
}

void RequestRows::add_history(std::size_t history, const Request& request, const UnknownIds& unknown_ids) {
  const std::vector<const std::uint32_t*> lines =
      index_.history(history, request, model_.config.schema.histories[history].max_length);
  Lists& lists = histories_[history];
  for (const std::uint32_t* line : lines) {
    for (const ResidentIds::Column& field : ids_.fields(history)) {
      const std::uint32_t word = word_of(field, line, unknown_ids);
      lists.words.push_back(field.word.from == ValueSource::kAge ? age_word(word, wrapped_seconds(request.time()))
                                                                 : word);
    }
  }
  lists.offsets.push_back(lists.offsets.back() + std::ssize(lines));
}

void RequestRows::add(const Request& request, std::span<const std::uint32_t> items, const UnknownIds& unknown_ids) {
  if (items.empty()) return;
  for (std::size_t history = 0; history < histories_.size(); ++history) add_history(history, request, unknown_ids);
  const Index count = std::ssize(items);
  users_.resize(users_.size() + count, static_cast<std::uint32_t>(std::ssize(labels_) / data_.task_count));
  labels_.resize(labels_.size() + data_.task_count);
  lines_.resize(count * request.line.size());
  row_features_.resize(size() * data_.row_feature_count);
  const Matrix<std::uint32_t> lines{lines_.data(), count, std::ssize(request.line)};
  const Matrix<std::uint32_t> row_features{&row_features_[(size() - count) * data_.row_feature_count], count,
                                           data_.row_feature_count};
  for (Index row = 0; row < count; ++row) {
    std::copy(request.line.begin(), request.line.end(), lines.row(row));
    index_.put_item(request, items[row], lines.row(row));
  }
  for (Index at = 0; at < row_features.width; ++at) {
    const ResidentIds::Column& column = ids_.row_features()[at];
    for (Index row = 0; row < count && column.word.from != ValueSource::kCounter; ++row)
      row_features.row(row)[at] =
          row == 0 || column.is_of_item ? word_of(column, lines.row(row), unknown_ids) : row_features.data[at];
  }
  for (const LogKind kind : {kMainLog, kEarlierLog})
    index_.counters(kind).write({lines.data, count, lines.width},
                                kind == kMainLog ? request.own_events() : Matrix<const std::uint32_t>(), unknown_ids,
                                row_features);
  for (Index row = 0; row < count; ++row) forests_.finish(row_features.row(row), unknown_ids);
}

std::string RequestRows::sequence_key(Index request) const {
  const Network::Sequence& sequence = *model_.weights.network().sequence();
  const std::vector<ResidentIds::Column>& fields = ids_.fields(sequence.history);
  const Lists& lists = histories_[sequence.history];
  const Index width = std::ssize(fields);
  std::vector<std::uint32_t> key;
  for (Index event = lists.offsets[request]; event < lists.offsets[request + 1]; ++event) {
    const std::uint32_t* word = &lists.words[event * width];
    for (const ResidentIds::Column& field : fields) {
      const auto add_rows_of = [&](std::uint32_t code) {
        const Index parts = field.ids->table->spec.parts;
        for (Index part = 0; part < parts; ++part) key.push_back(maps_[field.table][code * parts + part]);
      };
      if (field.word.from == ValueSource::kAge) {
        if (event > lists.offsets[request]) key.push_back(steps_reached(number_in(word[-width]) - number_in(*word)));
      } else if (field.ids == nullptr) {
        key.push_back(*word);
      } else if (!field.ids->holds_lists) {
        add_rows_of(*word);
      } else {
        const Lists& bags = bags_[field.table];
        key.push_back(bags.offsets[*word + 1] - bags.offsets[*word]);
        for (Index at = bags.offsets[*word]; at < bags.offsets[*word + 1]; ++at) add_rows_of(bags.words[at]);
      }
      ++word;
    }
  }
  return std::string(raw_bytes(key));
}

BatchRows RequestRows::batch() {
  data_.labels = labels_;
  data_.row_features = row_features_;
  for (std::size_t history = 0; history < histories_.size(); ++history) {
    data_.lists[history].offsets = histories_[history].offsets;
    data_.lists[history].ids = histories_[history].words;
  }
  for (std::size_t table = 0; table < bags_.size(); ++table)
    data_.bags[table] = {1, bags_[table].offsets, bags_[table].words};
  return {.data = data_, .maps = maps_, .rows = users_, .row_features = row_features_};
}

}  // namespace din

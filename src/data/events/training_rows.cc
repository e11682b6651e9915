#include "data/events/training_rows.h"

#include <cmath>
#include <deque>
#include <numeric>

#include "core/log.h"
#include "core/random.h"
#include "data/events/catalogue_rows.h"
#include "data/events/counter_cache.h"
#include "data/events/counters.h"
#include "data/events/forest_words.h"
#include "data/events/row_choice.h"
#include "data/events/rows.h"
#include "data/rows/labels.h"
#include "metrics/metrics.h"

namespace din {

namespace {

/// The arrays of all splits, which their Datasets view.
struct LogArrays : Dataset::Storage {
  bool is_mapped() const override { return is_paged; }

  bool is_paged = false;
  PagedArray<float> labels;
  PagedArray<float> weights;
  PagedArray<std::uint64_t> groups;
  PagedArray<std::uint64_t> requests;
  PagedArray<std::uint32_t> seconds;
  PagedArray<std::uint32_t> row_features;
  std::vector<LogRows::History> histories;
  std::vector<PagedArray<Index>> offsets;
  std::map<Index, PagedArray<std::uint32_t>> vectors;  // as in a Dataset
  std::vector<RowBuffer::List> bags;                   // by table
  PagedArray<std::uint32_t> item_features;             // These two are the catalogue's.
  PagedArray<float> item_labels;
};

/// Turns the store's codes into those of the model's tables, which are numbered as they first occur.
class TableCodes {
 public:
  /// An input with ids.
  struct Column {
    std::size_t place;  // among the words
    const InputColumn* input;
    const Vocabulary* dictionary;
    std::vector<std::uint32_t>* known;  // by the store's code: the table's code or the bag's number, or 0
  };

  TableCodes(Vocabularies& dictionaries, std::vector<RowBuffer::List>& bags)
      : dictionaries_(dictionaries), bags_(bags) {
    bags.assign(dictionaries.size(), {1, {0, 0}});  // Bag 0 is the empty one.
  }

  std::vector<Column> columns_for(const InputColumns& inputs, const std::vector<WordReader>& readers) {
    std::vector<Column> columns;
    for (std::size_t at = 0; at < inputs.size(); ++at) {
      if (!inputs[at].has_table()) continue;
      const Vocabulary* dictionary = readers[at].dictionary;
      const Column& column =
          columns.emplace_back(Column{at, &inputs[at], dictionary, &known_[{dictionary, inputs[at].table}]});
      column.known->resize(column.dictionary->size() + 1);
    }
    return columns;
  }

  /// Gives a table's code to an id if it is new, and counts it in that table's `counts`. Threads may note the ids of
  /// different tables at once.
  void note(const Column& column, std::uint32_t word, std::vector<Index>& counts) {
    const std::size_t table = column.input->table;
    std::uint32_t& known = (*column.known)[word];
    if (known == 0 && word != 0) {
      known = add(*column.input, column.dictionary->id(word));
      counts.resize(dictionaries_[table].size() + 1);
    }
    if (!column.input->is_bag()) {
      ++counts[known];
      return;
    }
    for (const std::uint32_t code : bags_[table].events(known)) ++counts[code];
  }

  /// Returns a zero for each code that the tables have so far.
  IdCounts no_counts() const {
    IdCounts counts;
    for (const Vocabulary& dictionary : dictionaries_) counts.emplace_back(dictionary.size() + 1);
    return counts;
  }

  static std::vector<Column> of_table(std::vector<Column> columns, std::size_t table) {
    std::erase_if(columns, [&](const Column& column) { return column.input->table != table; });
    return columns;
  }

  /// An id that has not been noted becomes the missing one.
  static void recode(const std::vector<Column>& columns, std::uint32_t* words) {
    for (const Column& column : columns) words[column.place] = (*column.known)[words[column.place]];
  }

 private:
  std::uint32_t add(const InputColumn& input, std::string_view text) {
    if (!input.is_bag()) return dictionaries_[input.table].code_of(text);
    RowBuffer::List& bags = bags_[input.table];
    for_ids_of_list(text, [&](std::string_view id) { bags.ids.push_back(dictionaries_[input.table].code_of(id)); });
    bags.offsets.push_back(std::ssize(bags.ids));
    return static_cast<std::uint32_t>(bags.offsets.size() - 2);
  }

  Vocabularies& dictionaries_;
  std::vector<RowBuffer::List>& bags_;
  std::map<std::pair<const Vocabulary*, std::size_t>, std::vector<std::uint32_t>> known_;
};

class SplitsBuilder {
 public:
  SplitsBuilder(const EventStore& store, const Schema& schema, const ChosenRows& chosen, std::size_t tables,
                ThreadPool& pool)
      : store_(store),
        spec_(store.spec()),
        schema_(schema),
        pool_(pool),
        chosen_(chosen),
        rows_(store, schema, chosen_.lines, chosen_.by_time, pool, chosen_.starts[kValid]),
        pages_(store.pages_for(rows_.table.size())),
        splits_{Vocabularies(tables)},
        codes_(splits_.dictionaries, arrays_->bags) {
    arrays_->is_paged = !pages_.empty();
    arrays_->histories = rows_.histories;
  }

  Splits build() {
    require_validation_rows(store_, chosen_);
    write_row_arrays();
    std::array<IdCounts, 3> counts;
    for (const Split split : kSplits) counts[split] = note_ids(split);
    if (spec_.has_shortlist()) write_item_features();
    recode_histories();
    write_row_features();
    keep_vectors();
    for (const std::vector<Index>& table : counts[kTrain]) splits_.training_ids.push_back(std::ssize(table) - 1);
    for (const Split split : kSplits) {
      if (size_of(split) > 0) splits_.parts[split] = {view_of(split), std::move(counts[split])};
    }
    if (!spec_.update && (!spec_.has_shortlist() || spec_.negatives == 0))
      require_labels_to_learn(schema_, splits_.train(), spec_.logs[kMainLog].path.string());
    if (spec_.has_shortlist()) splits_.catalogue = catalogue();
    measure_item_rates();
    note_late_tasks();
    if (!spec_.logs[kMainLog].is_unordered())
      splits_.trained_until = time_text(std::min(rows_.table.time(size_of(kTrain) - 1) + 1, end_of_events(store_)));
    splits_.log_notes = store_.dropped();
    std::erase_if(splits_.log_notes, [](const auto& note) { return note.second == 0; });
    keep_reported_columns(size_of(kTest) > 0 ? kTest : kValid);
    return std::move(splits_);
  }

 private:
  Index size_of(Split split) const { return chosen_.starts[split + 1] - chosen_.starts[split]; }

  /// Calls `visit(row)` for each row, on all threads. If some throw, the first row's error is rethrown.
  template <class Visit>
  void for_rows(const Visit& visit) const {
    pool_.run_ranges(rows_.table.size(), kLinesATask, [&](Index begin, Index end, int) {
      for (Index row = begin; row < end; ++row) visit(row);
    });
  }

  /// Returns a hash of each row's text in that column.
  PagedArray<std::uint64_t> hashes_of(const ValueSource& source) const {
    const WordReader word = store_.reader(source, rows_.table);
    PagedArray<std::uint64_t> hashes(rows_.table.size(), pages_);
    if (source.from == ValueSource::kMoment) {
      for_rows([&](Index row) { hashes[row] = stable_hash(rows_.text_of(word, row)); });
      return hashes;
    }
    LargeVector<std::uint64_t> by_code(word.dictionary->size() + 1, stable_hash(""));
    for (Index code = 1; code < std::ssize(by_code); ++code) by_code[code] = stable_hash(word.dictionary->id(code));
    for_rows([&](Index row) { hashes[row] = by_code[word(rows_.table.line(row))]; });
    return hashes;
  }

  void write_row_arrays() {
    const EventTable& table = rows_.table;
    const auto required = [&](const ValueSource& source, bool is_there, Index row) {
      if (is_there) return;
      throw InputError(fmt::format(
          "{}: {} is empty in the event of {} at {}.\n  Fill it in, or leave such events out with data.where.",
          spec_.logs[kMainLog].path.string(), source.column.name, quote(store_.users().id(table.user(row))),
          time_text(table.time(row))));
    };
    const std::size_t tasks = schema_.tasks.size();
    arrays_->labels = {table.size() * tasks, pages_};
    if (spec_.labels.empty()) for_rows([&](Index row) { arrays_->labels[row] = chosen_.is_drawn[row] != 0 ? 0 : 1; });
    std::vector<WordReader> labels;
    for (const ValueSource& label : spec_.labels) labels.push_back(store_.reader(label, table));
    const bool may_lack_labels = are_named(schema_.tasks);
    for_rows([&](Index row) {
      for (std::size_t task = 0; task < labels.size(); ++task) {
        const float label = arrays_->labels[row * tasks + task] = number_in(labels[task](table.line(row)));
        required(spec_.labels[task], may_lack_labels || !std::isnan(label), row);
      }
    });
    if (spec_.weight) {
      const WordReader word = store_.reader(*spec_.weight, table);
      arrays_->weights = {static_cast<std::size_t>(table.size()), pages_};
      for_rows([&](Index row) {
        arrays_->weights[row] = number_in(word(table.line(row)));
        required(*spec_.weight, !std::isnan(arrays_->weights[row]), row);
      });
    }
    if (spec_.group) arrays_->groups = hashes_of(*spec_.group);
    if (spec_.request) {
      const WordReader word = store_.reader(*spec_.request, table);
      for_rows([&](Index row) { required(*spec_.request, word(table.line(row)) != 0, row); });
      arrays_->requests = hashes_of(*spec_.request);
    }
    if (spec_.training_negatives == LogSpec::kFromShortlist) {
      arrays_->requests = {static_cast<std::size_t>(size_of(kTrain)), pages_};
      for (Index row = 0; row < size_of(kTrain); ++row) arrays_->requests[row] = row / (1 + spec_.negatives);
    }
    arrays_->seconds = {static_cast<std::size_t>(table.size()), pages_};
    for_rows([&](Index row) { arrays_->seconds[row] = wrapped_seconds(table.time(row)); });
  }

  /// Gives codes to the split's new ids, and returns the counts of all its ids. Each table is one thread's, which meets
  /// its ids in the rows' features first and then in each history.
  IdCounts note_ids(Split split) {
    IdCounts counts = codes_.no_counts();
    const InputColumns row_features = schema_.row_features();
    const std::vector<TableCodes::Column> columns = codes_.columns_for(row_features, rows_.readers);
    std::deque<InputColumns> lists;
    std::vector<std::vector<TableCodes::Column>> fields;  // by history
    for (std::size_t index = 0; index < rows_.histories.size(); ++index)
      fields.push_back(
          codes_.columns_for(lists.emplace_back(schema_.histories[index].lists()), rows_.histories[index].fields));
    pool_.run(std::ssize(counts), [&](Index table, int) {
      const std::vector<TableCodes::Column> own = TableCodes::of_table(columns, table);
      for (Index row = chosen_.starts[split]; row < chosen_.starts[split + 1] && !own.empty(); ++row) {
        for (const TableCodes::Column& column : own)
          codes_.note(column, rows_.readers[column.place](rows_.table.line(row)), counts[table]);
      }
      for (std::size_t index = 0; index < fields.size(); ++index)
        note_history(split, rows_.histories[index], TableCodes::of_table(fields[index], table), counts[table]);
    });
    return counts;
  }

  /// An event counts once, however many of the split's histories hold it.
  void note_history(Split split, const LogRows::History& history, const std::vector<TableCodes::Column>& fields,
                    std::vector<Index>& counts) {
    if (fields.empty()) return;
    const std::size_t width = history.fields.size();
    std::vector<bool> is_seen(history.words.size() / width);
    const Index end = chosen_.starts[split + 1];
    for (Index row = chosen_.starts[split]; row < end; ++row) {
      if (const Index later = row + 24; later < end)
        __builtin_prefetch(history.words.data() + fields[0].place +
                           (std::max(history.firsts[later] + history.lengths[later], 1U) - 1) * width);
      // Rows come in order of time, so the rest of a history has been seen once one of its events has.
      const Index first = history.firsts[row];
      for (Index event = first + history.lengths[row] - 1; event >= first && !is_seen[event]; --event) {
        is_seen[event] = true;
        for (const TableCodes::Column& field : fields)
          codes_.note(field, history.words[event * width + field.place], counts);
      }
    }
  }

  void recode_histories() {
    for (std::size_t index = 0; index < rows_.histories.size(); ++index) {
      const LogRows::History& history = rows_.histories[index];
      const InputColumns lists = schema_.histories[index].lists();
      const std::vector<TableCodes::Column> fields = codes_.columns_for(lists, history.fields);
      pool_.run_ranges(std::ssize(history.words) / std::ssize(lists), kLinesATask, [&](Index begin, Index end, int) {
        for (Index event = begin; event < end; ++event)
          TableCodes::recode(fields, &history.words[event * lists.size()]);
      });
    }
  }

  /// All ids of the rows must have been noted.
  void write_row_features() {
    const InputColumns row_features = schema_.row_features();
    const std::vector<TableCodes::Column> columns = codes_.columns_for(row_features, rows_.readers);
    std::vector<std::size_t> places;
    for (std::size_t at = 0; at < rows_.readers.size(); ++at) {
      if (rows_.readers[at].from != ValueSource::kCounter) places.push_back(at);
    }
    const ForestWords forests(store_, schema_);
    const UnknownIds no_unknown_ids;
    const auto write_own = [&](const std::uint32_t* line, std::uint32_t* words) {
      for (const std::size_t at : places) words[at] = rows_.readers[at](line);
      forests.finish(words, no_unknown_ids);
      TableCodes::recode(columns, words);
    };
    arrays_->row_features = row_features_with_counters(store_, rows_.in_time(), write_own, pool_);
  }

  /// The store does not outlive the reading, so the vectors move out of its attributes.
  void keep_vectors() {
    for (Index at = 0; at < std::ssize(spec_.row_features); ++at) {
      if (!spec_.row_features[at].names_row) continue;
      const WordReader& reader = rows_.readers[at];
      const Index rows = reader.attributes->rows;
      const Index width = spec_.row_features[at].column.width;
      const PagedArray<std::uint32_t>& table = arrays_->vectors[at] = {static_cast<std::size_t>(rows * width), {}};
      for (Index row = 0; row < rows; ++row)
        std::copy_n(&reader.attributes->words[row * reader.attributes->width + reader.offset], width,
                    &table[row * width]);
      vectors_[at] = {table.data(), rows, width};
    }
  }

  Dataset view_of(Split split) {
    const auto part_of = [&](const auto& array, Index width = 1) {
      return array.empty() ? array.first(0) : array.subspan(chosen_.starts[split] * width, size_of(split) * width);
    };
    Dataset rows(schema_, splits_.dictionaries.size());
    rows.labels = part_of(arrays_->labels, rows.task_count);
    if (split == kTrain) rows.weights = part_of(arrays_->weights);
    rows.groups = part_of(arrays_->groups);
    if (split == kTrain || spec_.request) rows.requests = part_of(arrays_->requests);
    rows.row_features = part_of(arrays_->row_features, rows.row_feature_count);
    for (std::size_t table = 0; table < rows.bags.size(); ++table)
      rows.bags[table] = {1, arrays_->bags[table].offsets, arrays_->bags[table].ids};
    for (std::size_t index = 0; index < rows.lists.size(); ++index) {
      const LogRows::History& history = rows_.histories[index];
      const PagedArray<Index>& offsets = arrays_->offsets.emplace_back(size_of(split) + 1, pages_);
      const std::span<const std::uint32_t> lengths = part_of(history.lengths);
      std::inclusive_scan(lengths.begin(), lengths.end(), offsets.begin() + 1, std::plus(), Index{0});
      Dataset::List& list =
          rows.lists[index] = {std::ssize(history.fields), offsets, history.words, part_of(history.firsts)};
      for (Index field = 0; field < list.fields; ++field) {
        if (history.fields[field].from == ValueSource::kAge) list.age_fields.push_back(field);
      }
      list.row_seconds = part_of(arrays_->seconds);
      list.user_starts = arrays_->histories[index].user_starts;
    }
    rows.vectors = vectors_;
    rows.storage = arrays_;
    return rows;
  }

  void write_item_features() {
    const InputColumns row_features = schema_.row_features();
    const std::vector<TableCodes::Column> columns = codes_.columns_for(row_features, rows_.readers);
    IdCounts unused = codes_.no_counts();
    arrays_->item_features = catalogue_features(store_, schema_, chosen_);
    for (std::size_t at = 0; at < arrays_->item_features.size(); at += row_features.size()) {
      for (const TableCodes::Column& column : columns)
        codes_.note(column, arrays_->item_features[at + column.place], unused[column.input->table]);
      TableCodes::recode(columns, &arrays_->item_features[at]);
    }
  }

  std::shared_ptr<const Catalogue> catalogue() {
    const Index size = store_.catalogue_size();
    Dataset items(schema_, splits_.dictionaries.size());
    items.labels = arrays_->item_labels = {static_cast<std::size_t>(size * items.task_count), pages_};
    items.row_features = arrays_->item_features;
    items.bags = splits_.train().bags;
    for (Dataset::List& list : items.lists) list.offsets = arrays_->offsets.emplace_back(size + 1, pages_);
    items.vectors = vectors_;
    items.storage = arrays_;
    const auto own = std::make_shared<Catalogue>(
        Catalogue{items, schema_.first_target(*spec_.shortlist_history) + spec_.item_field(), *spec_.shortlist_history,
                  spec_.item_field()});
    const InputColumns row_features = schema_.row_features();
    for (Index at = 0; at < std::ssize(row_features); ++at) {
      if (row_features[at].of_item) own->item_columns.push_back(at);
    }
    own->clicks.assign(chosen_.training_clicks.begin() + 1, chosen_.training_clicks.begin() + 1 + size);
    return own;
  }

  void note_late_tasks() {
    constexpr Index kFewestOpenRows = 500;
    const Index rows = store_.log(kMainLog).size();
    for (Index task = 0; task < std::ssize(spec_.labels) && are_named(schema_.tasks); ++task) {
      const Index open_rows = rows - store_.count_settled({&spec_.labels[task], 1});
      if (open_rows < std::max(kFewestOpenRows, rows / 50) || schema_.tasks[task].loss != TaskLoss::kLogistic ||
          schema_.tasks[task].given >= 0)
        continue;
      const double rate = store_.recent_rate_of(spec_.labels[task].column.name);
      if (rate > 0 && rate < 1) splits_.late_tasks.push_back({task, rate, open_rows});
    }
  }

  void measure_item_rates() {
    if (spec_.labels.empty() || schema_.tasks[schema_.click_task].predicts_number()) return;
    const Index first = chosen_.starts[kValid];
    const PagedArray<std::uint32_t> held_out(rows_.table.size() - first, pages_);
    std::copy_if(rows_.by_time.begin(), rows_.by_time.end(), held_out.begin(), [&](Index row) { return row >= first; });
    // A counter by item without decay has the count, and then the lift of the click's rate.
    const Counting counting(store_, {kMainLog, {{ValueSource::kItemId}}, {HUGE_VAL}},
                            {{.source = spec_.labels[schema_.click_task]}}, {rows_.table, held_out}, pool_);
    const PagedArray<float> rates(held_out.size(), pages_);
    counting.run(0, [&](Index begin, Index end, const float* numbers) {
      for (Index turn = begin; turn < end; ++turn) rates[held_out[turn] - first] = numbers[2 * (turn - begin) + 1];
    });
    for (const Split split : {kValid, kTest}) {
      std::vector<float> scores;
      std::vector<float> labels;
      for (Index row = 0; row < size_of(split); ++row) {
        const float label = splits_.rows(split)->label(row, schema_.click_task);
        if (std::isnan(label)) continue;
        labels.push_back(label);
        scores.push_back(rates[chosen_.starts[split] + row - first]);
      }
      splits_.item_rate_auc[split] = auc_of(scores, labels);
    }
  }

  void keep_reported_columns(Split split) {
    for (const ValueSource& source : spec_.reported) {
      KeptColumn& column = splits_.report_columns.emplace_back(KeptColumn{source.column.name});
      const WordReader word = store_.reader(source, rows_.table);
      for (Index row = chosen_.starts[split]; row < chosen_.starts[split + 1]; ++row)
        column.codes.push_back(
            column.values.code_of(id_of_text(rows_.text_of(word, row), spec_.logs[kMainLog].read.ids)));
    }
  }

  const EventStore& store_;
  const LogSpec& spec_;
  const Schema& schema_;
  ThreadPool& pool_;
  const ChosenRows& chosen_;
  LogRows rows_;
  Path pages_;
  std::shared_ptr<LogArrays> arrays_ = std::make_shared<LogArrays>();
  std::map<Index, Matrix<const std::uint32_t>> vectors_;
  Splits splits_;
  TableCodes codes_;
};

}  // namespace

Splits splits_of_log(const LogSpec& spec, const Schema& schema, std::size_t tables, ThreadPool& pool,
                     HeldOutLog& held_out) {
  std::optional<EventStore> own_store;
  if (spec.has_shortlist()) {
    held_out.index = std::make_shared<LogIndex>(spec, schema, pool);
  } else {
    own_store.emplace(spec, pool).log_dropped();
  }
  const EventStore& store = own_store ? *own_store : held_out.index->store();
  ChosenRows chosen = choose_rows(store, schema, pool);
  const Index valid_rows = chosen.starts[kTest] - chosen.starts[kValid];
  if (spec.update) {
    held_out.new_rows = describe_new_rows(store, chosen.lines, chosen.starts[kValid], valid_rows);
    if (valid_rows == 0 || chosen.starts[kValid] == 0) return {};
  }
  if (spec.has_shortlist()) {
    for (const Split split : {kValid, kTest}) held_out.clicks[split] = held_out_clicks(store, schema, chosen, split);
    held_out.training_clicks = chosen.training_clicks;
    const ClickReader is_click = store.click_reader(schema);
    for (Index row = chosen.starts[kValid]; row < chosen.starts[kTest] && spec.update; ++row) {
      Index& clicks = held_out.training_clicks[chosen.lines.item(row)];
      if (clicks > 0 && is_click(chosen.lines.line(row))) --clicks;
    }
  }
  Splits splits = SplitsBuilder(store, schema, chosen, tables, pool).build();
  if (spec.update) {
    splits.update = {std::move(chosen.validation_twins), chosen.rows_of_whole_log,
                     live_ids(store, schema, tables, held_out.new_rows.end, pool)};
  }
  return splits;
}

}  // namespace din

#include "events/training_rows.h"

#include <cmath>

#include "core/log.h"
#include "core/random.h"
#include "data/labels.h"
#include "events/catalogue_rows.h"
#include "events/counters.h"
#include "events/row_choice.h"
#include "events/rows.h"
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
  PagedArray<std::uint32_t> singles;
  std::vector<LogRows::History> histories;
  std::vector<PagedArray<Index>> offsets;
  std::vector<RowBuffer::List> bags;       // by table
  PagedArray<std::uint32_t> item_singles;  // These two are the catalogue's.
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
      if (inputs[at].kind == InputColumn::kNumber) continue;
      const Vocabulary* dictionary = readers[at].dictionary;
      const Column& column =
          columns.emplace_back(Column{at, &inputs[at], dictionary, &known_[{dictionary, inputs[at].table}]});
      column.known->resize(column.dictionary->size() + 1);
    }
    return columns;
  }

  /// Gives a table's code to each new id among the words of one row or event, and counts them all.
  void note(const std::vector<Column>& columns, const std::uint32_t* words, IdCounts& counts) {
    for (const Column& column : columns) {
      const std::uint32_t word = words[column.place];
      const std::size_t table = column.input->table;
      std::uint32_t& known = (*column.known)[word];
      if (known == 0 && word != 0) known = add(*column.input, column.dictionary->id(word));
      counts[table].resize(dictionaries_[table].size() + 1);
      if (!column.input->is_bag()) {
        ++counts[table][known];
        continue;
      }
      for (const std::uint32_t code : bags_[table].events(known)) ++counts[table][code];
    }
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
  SplitsBuilder(const EventStore& store, const Schema& schema, std::size_t tables, ThreadPool& pool)
      : store_(store),
        spec_(store.spec()),
        schema_(schema),
        chosen_(choose_rows(store, schema)),
        rows_(store, schema, chosen_.lines, pool),
        pages_(store.pages_for(rows_.table.size())),
        splits_{Vocabularies(tables)},
        codes_(splits_.dictionaries, arrays_->bags) {
    arrays_->is_paged = !pages_.empty();
    arrays_->singles = {rows_.table.size() * rows_.readers.size(), pages_};
    arrays_->histories = rows_.histories;
  }

  Splits build(ThreadPool& pool) {
    write_row_arrays();
    std::array<IdCounts, 3> counts;
    for (const Split split : kSplits) counts[split] = write_split(split, pool);
    rows_.counters.clear();
    if (spec_.has_shortlist()) write_item_singles();
    recode_histories();
    for (const std::vector<Index>& table : counts[kTrain]) splits_.training_ids.push_back(std::ssize(table) - 1);
    for (const Split split : kSplits) {
      if (size_of(split) > 0) splits_.parts[split] = {view_of(split), std::move(counts[split])};
    }
    if (spec_.has_shortlist()) {
      splits_.catalogue = catalogue();
    } else {
      require_labels_to_learn(schema_, splits_.train(), spec_.logs[kMainLog].path.string());
    }
    measure_item_rates();
    keep_reported_columns(size_of(kTest) > 0 ? kTest : kValid);
    return std::move(splits_);
  }

 private:
  Index size_of(Split split) const { return chosen_.starts[split + 1] - chosen_.starts[split]; }

  template <class T, class Value>
  PagedArray<T> for_each_row(const std::optional<ValueSource>& source, const Value& value_of) const {
    if (!source) return {};
    const WordReader word = store_.reader(*source, rows_.table);
    PagedArray<T> values(rows_.table.size(), pages_);
    for (Index row = 0; row < rows_.table.size(); ++row) values[row] = value_of(word, row);
    return values;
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
    for (Index row = 0; row < table.size() && spec_.labels.empty(); ++row)
      arrays_->labels[row] = chosen_.is_drawn[row] != 0 ? 0 : 1;
    for (std::size_t task = 0; task < spec_.labels.size(); ++task) {
      const WordReader word = store_.reader(spec_.labels[task], table);
      for (Index row = 0; row < table.size(); ++row) {
        const float label = arrays_->labels[row * tasks + task] = number_in(word(table.line(row)));
        required(spec_.labels[task], are_named(schema_.tasks) || !std::isnan(label), row);
      }
    }
    arrays_->weights = for_each_row<float>(spec_.weight, [&](const WordReader& word, Index row) {
      required(*spec_.weight, !std::isnan(number_in(word(table.line(row)))), row);
      return number_in(word(table.line(row)));
    });
    const auto hash_of = [&](const WordReader& word, Index row) { return stable_hash(rows_.text_of(word, row)); };
    arrays_->groups = for_each_row<std::uint64_t>(spec_.group, hash_of);
    arrays_->requests = for_each_row<std::uint64_t>(spec_.request, [&](const WordReader& word, Index row) {
      required(*spec_.request, word(table.line(row)) != 0, row);
      return hash_of(word, row);
    });
    if (spec_.training_negatives == LogSpec::kFromShortlist) {
      arrays_->requests = {static_cast<std::size_t>(size_of(kTrain)), pages_};
      for (Index row = 0; row < size_of(kTrain); ++row) arrays_->requests[row] = row / (1 + spec_.negatives);
    }
    arrays_->seconds = {static_cast<std::size_t>(table.size()), pages_};
    for (Index row = 0; row < table.size(); ++row) arrays_->seconds[row] = wrapped_seconds(table.time(row));
  }

  /// Writes the split's singles, and returns the counts of its ids. An event counts once, however many of the split's
  /// histories hold it.
  IdCounts write_split(Split split, ThreadPool& pool) {
    constexpr Index kBlockRows = 1 << 13;
    IdCounts counts(splits_.dictionaries.size());
    const InputColumns singles = schema_.singles();
    const std::vector<TableCodes::Column> columns = codes_.columns_for(singles, rows_.readers);
    const Index end = chosen_.starts[split + 1];
    for (Index first = chosen_.starts[split]; first < end; first += kBlockRows) {
      const Index count = std::min(kBlockRows, end - first);
      pool.run_ranges(count, 512, [&](Index begin, Index stop, int) {
        rows_.write_singles(first + begin, first + stop, arrays_->singles);
      });
      for (Index row = first; row < first + count; ++row) {
        codes_.note(columns, &arrays_->singles[row * singles.size()], counts);
        TableCodes::recode(columns, &arrays_->singles[row * singles.size()]);
      }
    }
    for (std::size_t index = 0; index < rows_.histories.size(); ++index) {
      const LogRows::History& history = rows_.histories[index];
      const InputColumns lists = schema_.histories[index].lists();
      const std::vector<TableCodes::Column> fields = codes_.columns_for(lists, history.fields);
      std::vector<bool> is_seen(history.words.size() / lists.size());
      for (Index row = chosen_.starts[split]; row < end; ++row) {
        if (const Index later = row + 16; later < end)
          __builtin_prefetch(history.words.data() +
                             (std::max(history.firsts[later] + history.lengths[later], 1U) - 1) * lists.size());
        // Rows come in order of time, so the rest of a history has been seen once one of its events has.
        const Index first = history.firsts[row];
        for (Index event = first + history.lengths[row] - 1; event >= first && !is_seen[event]; --event) {
          is_seen[event] = true;
          codes_.note(fields, &history.words[event * lists.size()], counts);
        }
      }
    }
    for (std::size_t table = 0; table < counts.size(); ++table)
      counts[table].resize(splits_.dictionaries[table].size() + 1);
    return counts;
  }

  void recode_histories() {
    for (std::size_t index = 0; index < rows_.histories.size(); ++index) {
      const LogRows::History& history = rows_.histories[index];
      const InputColumns lists = schema_.histories[index].lists();
      const std::vector<TableCodes::Column> fields = codes_.columns_for(lists, history.fields);
      for (std::size_t at = 0; at < history.words.size(); at += lists.size())
        TableCodes::recode(fields, &history.words[at]);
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
    rows.singles = part_of(arrays_->singles, rows.single_count);
    for (std::size_t table = 0; table < rows.bags.size(); ++table)
      rows.bags[table] = {1, arrays_->bags[table].offsets, arrays_->bags[table].ids};
    for (std::size_t index = 0; index < rows.lists.size(); ++index) {
      const LogRows::History& history = rows_.histories[index];
      const PagedArray<Index>& offsets = arrays_->offsets.emplace_back(size_of(split) + 1, pages_);
      for (Index row = 0; row < size_of(split); ++row) offsets[row + 1] = offsets[row] + part_of(history.lengths)[row];
      Dataset::List& list =
          rows.lists[index] = {std::ssize(history.fields), offsets, history.words, part_of(history.firsts)};
      for (Index field = 0; field < list.fields; ++field) {
        if (history.fields[field].from == ValueSource::kAge) list.age_fields.push_back(field);
      }
      list.row_seconds = part_of(arrays_->seconds);
    }
    rows.storage = arrays_;
    return rows;
  }

  void write_item_singles() {
    const InputColumns singles = schema_.singles();
    const std::vector<TableCodes::Column> columns = codes_.columns_for(singles, rows_.readers);
    IdCounts unused(splits_.dictionaries.size());
    arrays_->item_singles = catalogue_singles(store_, schema_);
    for (std::size_t at = 0; at < arrays_->item_singles.size(); at += singles.size()) {
      codes_.note(columns, &arrays_->item_singles[at], unused);
      TableCodes::recode(columns, &arrays_->item_singles[at]);
    }
  }

  std::shared_ptr<const Catalogue> catalogue() {
    const Index size = store_.catalogue_size();
    Dataset items(schema_, splits_.dictionaries.size());
    items.labels = arrays_->item_labels = {static_cast<std::size_t>(size), pages_};
    items.singles = arrays_->item_singles;
    items.bags = splits_.train().bags;
    for (Dataset::List& list : items.lists) list.offsets = arrays_->offsets.emplace_back(size + 1, pages_);
    items.storage = arrays_;
    const auto own =
        std::make_shared<Catalogue>(Catalogue{items, schema_.first_target(0) + spec_.item_field(), spec_.item_field()});
    const InputColumns singles = schema_.singles();
    for (Index at = 0; at < std::ssize(singles); ++at) {
      if (singles[at].of_item) own->item_columns.push_back(at);
    }
    own->clicks.assign(chosen_.training_clicks.begin() + 1, chosen_.training_clicks.begin() + 1 + size);
    for (const Split split : {kValid, kTest}) own->held_out[split] = held_out_clicks(store_, chosen_, split);
    return own;
  }

  void measure_item_rates() {
    if (spec_.labels.empty() || schema_.tasks[schema_.click_task].predicts_number()) return;
    const CounterValues rates =
        item_rates_so_far(store_, {.source = spec_.labels[schema_.click_task]}, rows_.table, rows_.by_time);
    for (const Split split : {kValid, kTest}) {
      std::vector<float> scores;
      std::vector<float> labels;
      for (Index row = 0; row < size_of(split); ++row) {
        const float label = splits_.rows(split)->label(row, schema_.click_task);
        if (std::isnan(label)) continue;
        labels.push_back(label);
        scores.push_back(rates.of_row(chosen_.starts[split] + row)[1]);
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
  ChosenRows chosen_;
  LogRows rows_;
  Path pages_;
  std::shared_ptr<LogArrays> arrays_ = std::make_shared<LogArrays>();
  Splits splits_;
  TableCodes codes_;
};

}  // namespace

Splits splits_of_log(const LogSpec& spec, const Schema& schema, std::size_t tables, ThreadPool& pool) {
  const EventStore store(spec);
  store.log_dropped();
  return SplitsBuilder(store, schema, tables, pool).build(pool);
}

}  // namespace din

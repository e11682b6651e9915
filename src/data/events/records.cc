#include "data/events/records.h"

#include <algorithm>

#include "data/formats/readers.h"

namespace din {

namespace {

Cell cell_of_word(const WordReader& column, bool is_list, std::uint32_t word, Record& record) {
  if (!column.has_codes) return number_cell(number_in(word), record);
  const std::string_view text = word > 0 ? column.dictionary->id(word) : "";
  if (!is_list || word == 0) return Cell(text);
  const std::span<Cell> items = record.new_list(std::count(text.begin(), text.end(), kEventSeparator), 0);
  Cell* next = items.data();
  for_ids_of_list(text, [&](std::string_view id) { *next++ = Cell(id); });
  return Cell::list(items);
}

class LogRecords : public RecordSource {
 public:
  LogRecords(std::shared_ptr<const RowsOfLog> log, Index first, Index end, const std::vector<WantedColumn>& wanted)
      : RecordSource(log->name), log_(std::move(log)), rows_(log_->rows), next_row_(first), end_(end) {
    layout_->syntax = {
        .name = name_, .columns = wanted, .has_lines = false, .ids = log_->store->spec().logs[kMainLog].read.ids};
    const std::size_t first_kept = wanted.size() - log_->kept.size();
    for (std::size_t at = 0; at < wanted.size(); ++at) {
      const MakeCell& make = layout_->cells.emplace_back(at < first_kept ? maker_for(wanted[at])
                                                                         : text_maker(log_->kept[at - first_kept]));
      header_.places.push_back(make ? static_cast<int>(header_.names.size()) : -1);
      if (make) header_.names.push_back(wanted[at].name);
    }
  }

  std::unique_ptr<RecordBlock> next() override {
    constexpr Index kBlockRows = 512;
    const Index first = std::exchange(next_row_, std::min(next_row_ + kBlockRows, end_));
    if (first == next_row_) return nullptr;
    return make_block([log = log_, layout = layout_, first, end = next_row_](RecordSink& sink) {
      Record record(layout->syntax);
      for (Index row = first; row < end; ++row) {
        sink.offer(record, row + 1, [&] {
          for (std::size_t at = 0; at < layout->cells.size(); ++at) {
            if (layout->cells[at]) record.cells[at] = layout->cells[at](row, record);
          }
        });
      }
    });
  }

 private:
  using MakeCell = std::function<Cell(Index row, Record& record)>;

  struct Layout {
    FileSyntax syntax;
    std::vector<MakeCell> cells;  // Those of absent columns are empty.
  };

  bool is_absent(const ValueSource& source) const {
    return source.from == ValueSource::kLine &&
           std::count(rows_.table.absent.begin(), rows_.table.absent.end(), source.column.name) > 0;
  }

  MakeCell text_maker(const ValueSource& source) const {
    if (is_absent(source)) return nullptr;
    return [&rows = rows_, word = log_->store->reader(source, rows_.table)](Index row, Record& record) {
      return Cell(record.keep(rows.text_of(word, row)));
    };
  }

  MakeCell history_maker(const LogRows::History& history, std::size_t field, bool is_list) const {
    return [&table = rows_.table, &history, field, is_list](Index row, Record& record) {
      const WordReader& column = history.fields[field];
      const std::span<Cell> cells = record.new_list(history.lengths[row], 0);
      for (std::size_t event = 0; event < cells.size(); ++event) {
        std::uint32_t word = history.words[(history.firsts[row] + event) * history.fields.size() + field];
        if (column.from == ValueSource::kAge) word = age_word(word, wrapped_seconds(table.time(row)));
        cells[event] = cell_of_word(column, is_list, word, record);
      }
      return Cell::list(cells);
    };
  }

  MakeCell maker_for(const WantedColumn& wanted) const {
    const Schema& schema = log_->schema;
    const LogSpec& spec = log_->store->spec();
    const bool wants_numbers = wanted.depth_of_typed_numbers >= 0;
    const auto is_it = [&](const InputColumn& input) {
      return input.name == wanted.name && input.holds_numbers() == wants_numbers;
    };
    const InputColumns row_features = schema.row_features();
    for (std::size_t at = 0; at < row_features.size() && wants_numbers; ++at) {
      if (row_features[at].name != wanted.name || spec.row_features[at].column.kind != StoredColumn::kDouble) continue;
      return [&log = *log_, at](Index row, Record&) {
        const double number = double_in(std::array{log.row_feature(row, at), log.row_feature(row, at + 1)}.data());
        return std::isnan(number) ? Cell() : Cell::typed_number(number);
      };
    }
    if (const auto input = std::find_if(row_features.begin(), row_features.end(), is_it); input != row_features.end()) {
      return [&log = *log_, at = input - row_features.begin(), is_list = input->is_bag()](Index row, Record& record) {
        return cell_of_word(log.rows.readers[at], is_list, log.row_feature(row, at), record);
      };
    }
    for (std::size_t history = 0; history < schema.histories.size(); ++history) {
      const InputColumns lists = schema.histories[history].lists();
      if (const auto input = std::find_if(lists.begin(), lists.end(), is_it); input != lists.end())
        return history_maker(rows_.histories[history], input - lists.begin(), input->is_bag());
    }
    std::vector<ValueSource> numbers = spec.labels;
    if (spec.weight) numbers.push_back(*spec.weight);
    for (const ValueSource& number : numbers) {
      if (!wants_numbers || number.column.name != wanted.name || is_absent(number)) continue;
      return [&table = rows_.table, word = log_->store->reader(number, rows_.table)](Index row, Record& record) {
        return cell_of_word(word, false, word(table.line(row)), record);
      };
    }
    if (spec.labels.empty() && !log_->is_drawn.empty() && wanted.name == schema.tasks[0].label)
      return
          [&is_drawn = log_->is_drawn](Index row, Record&) { return Cell::typed_number(is_drawn[row] != 0 ? 0 : 1); };
    for (const std::optional<ValueSource>& source : {spec.group, spec.request}) {
      if (source && !wants_numbers && source->column.name == wanted.name) return text_maker(*source);
    }
    return nullptr;
  }

  std::shared_ptr<const RowsOfLog> log_;
  const LogRows& rows_;
  std::shared_ptr<Layout> layout_ = std::make_shared<Layout>();
  Index next_row_;
  Index end_;
};

}  // namespace

RowsOfLog::RowsOfLog(std::string log_name, std::shared_ptr<const EventStore> log_store, Schema model_schema,
                     std::vector<ValueSource> kept_columns, EventTable lines, PagedArray<std::uint32_t> order,
                     PagedArray<std::uint8_t> drawn, ThreadPool& pool, Index training_rows)
    : name(std::move(log_name)),
      store(std::move(log_store)),
      schema(std::move(model_schema)),
      kept(std::move(kept_columns)),
      rows(*store, schema, std::move(lines), std::move(order), pool, training_rows),
      is_drawn(std::move(drawn)) {
  const Counting counting(*store, rows.in_time(), pool);
  counter_numbers = counting.width();
  if (counter_numbers == 0) return;
  for (std::size_t counter = 0; counter < counting.counters().size(); ++counter) {
    Index row_feature = counting.counters()[counter].first_feature;
    for (Index number = counting.start_of(counter); number < counting.start_of(counter + 1); ++number)
      rows.readers[row_feature++].offset = number;
  }
  const Path pages = store->pages_for(rows.table.size());
  counters = {rows.by_time.size() * counter_numbers, pages};
  turns = {rows.by_time.size(), {}};
  counting.run(0, [&](Index begin, Index end, const float* numbers) {
    std::copy_n(numbers, (end - begin) * counter_numbers, &counters[begin * counter_numbers]);
    for (Index turn = begin; turn < end; ++turn) turns[rows.by_time[turn]] = static_cast<std::uint32_t>(turn);
  });
  turns = turns.moved_to(pages);
}

OpenRecords records_of(std::shared_ptr<const RowsOfLog> log, Index first, Index end) {
  return [log = std::move(log), first, end](const std::vector<WantedColumn>& columns) {
    return std::make_unique<LogRecords>(log, first, end, columns);
  };
}

}  // namespace din

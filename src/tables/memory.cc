#include "tables/memory.h"

#include <algorithm>
#include <array>
#include <cstring>

#include "core/raw_bytes.h"
#include "dist/team.h"

namespace din {
namespace {

constexpr Index kFloatsAtATime = Index{1} << 20;

}  // namespace

TableMemory::TableMemory(const TableLayout& layout, Backends backends, const std::vector<bool>& on_host, bool trains,
                         const std::vector<const float*>& borrowed)
    : layout_(layout), backends_(backends), store_of_(layout.tables.size()) {
  for (std::size_t bank = 0; bank < layout.banks.size(); ++bank) {
    for (std::size_t index = 0; index < layout.tables.size(); ++index) {
      const TableLayout::Table& table = layout.tables[index];
      if (table.bank != bank) continue;
      const bool apart = on_host[index] && !backends.are_one();
      const Index bits = trains ? kFloatBits : table.spec.bits;
      const float* values = borrowed.empty() ? nullptr : borrowed[index];
      if (stores_.empty() || stores_.back().bank != bank || stores_.back().apart != apart || stores_.back().borrowed ||
          values != nullptr || stores_.back().rows.bits != bits) {
        stores_.push_back({bank, apart, row_format(table.spec.width(), table.spec.training, trains)});
        stores_.back().rows.bits = bits;
        stores_.back().rows.first_key = table.first_key;
        stores_.back().rows.data = const_cast<float*>(values);
        stores_.back().borrowed = values != nullptr;
      }
      stores_.back().rows.rows += table.rows;
      store_of_[index] = stores_.size() - 1;
    }
  }
  for (Store& store : stores_) {
    if (store.borrowed) continue;
    if (layout.banks[store.bank].sharded && backends.link != nullptr) {
      store.rows.rows = store.shards.emplace(store.rows.rows, backends.team.size()).rows;
      store.rows.first_key = store.shards->renumbered(backends.team.rank());
    }
    store.memory =
        Buffer(store.apart ? backends.host : backends.compute, float_bytes(store.rows.rows * store.rows.stride()));
    store.rows.data = store.memory.as<float>();
  }
}

TableRows TableMemory::rows_of(std::size_t table) const {
  TableRows rows = stores_[store_of_[table]].rows;
  rows.data = stores_[store_of_[table]].shards ? nullptr : rows.of_key(layout_.tables[table].first_key);
  rows.rows = layout_.tables[table].rows;
  rows.first_key = 0;
  return rows;
}

template <class Visit>
void TableMemory::for_shard_rows(std::size_t table, Index first_row, Index count, int rank, const Visit& visit) const {
  const Index ranks = backends_.team.size();
  const Index first_key = layout_.tables[table].first_key + first_row;
  for (Index row = (rank + ranks - first_key % ranks) % ranks; row < count; row += ranks)
    visit(row, (first_key + row) / ranks);
}

void TableMemory::write(std::size_t table, const std::function<void(const TableRows& piece)>& fill) {
  const TableRows whole = rows_of(table);
  const Store& store = stores_[store_of_[table]];
  const Index rows_at_a_time = ceil_div(kFloatsAtATime, whole.stride());
  std::vector<float> values;
  for (Index first = 0; first < whole.rows; first += rows_at_a_time) {
    TableRows piece = whole;
    piece.first_key = static_cast<std::uint32_t>(first);
    piece.rows = std::min(rows_at_a_time, whole.rows - first);
    values.assign(piece.rows * piece.stride(), 0);
    piece.data = values.data();
    fill(piece);
    float* target = store.shards ? nullptr : whole.of_key(piece.first_key);
    Index kept = store.shards ? 0 : piece.rows;
    const auto keep = [&](Index row, Index place) {
      if (kept == 0) target = store.rows.data + place * piece.stride();
      std::memmove(&values[kept++ * piece.stride()], &values[row * piece.stride()], float_bytes(piece.stride()));
    };
    if (store.shards) for_shard_rows(table, first, piece.rows, backends_.team.rank(), keep);
    if (kept > 0) home_of(table).upload(target, values.data(), float_bytes(kept * piece.stride()));
  }
}

std::vector<float> TableMemory::download(std::size_t table, Index first_row, Index count) const {
  const TableRows whole = rows_of(table);
  std::vector<float> values(count * whole.stride());
  if (!stores_[store_of_[table]].shards) {
    home_of(table).download(values.data(), whole.of_key(first_row), float_bytes(std::ssize(values)));
    return values;
  }
  const std::array<Index, 3> wanted{static_cast<Index>(table), first_row, count};
  const std::vector<std::string> answers = backends_.team.ask(std::string(raw_bytes(wanted)));
  const std::size_t bytes = float_bytes(whole.stride());
  for (int rank = 0; rank < backends_.team.size(); ++rank) {
    const char* next = answers[rank].data();
    for_shard_rows(table, first_row, count, rank, [&](Index row, Index) {
      std::memcpy(&values[row * whole.stride()], std::exchange(next, next + bytes), bytes);
    });
  }
  return values;
}

void TableMemory::copy_from(const TableMemory& other) {
  for (std::size_t table = 0; table < layout_.tables.size(); ++table) {
    const TableRows target = rows_of(table);
    if (!other.stores_[other.store_of_[table]].shards) {
      other.home_of(table).download(target.data, other.rows_of(table).data, float_bytes(target.rows * target.stride()));
      continue;
    }
    const Index rows_at_a_time = ceil_div(kFloatsAtATime, target.stride());
    for (Index first = 0; first < target.rows; first += rows_at_a_time) {
      const std::vector<float> piece = other.download(table, first, std::min(rows_at_a_time, target.rows - first));
      std::copy(piece.begin(), piece.end(), target.of_key(first));
    }
  }
}

std::string TableMemory::answer(const std::string& question) const {
  std::array<Index, 3> wanted{};
  std::memcpy(&wanted, question.data(), sizeof wanted);
  const TableRows& own = stores_[store_of_[wanted[0]]].rows;
  Index count = 0;
  Index last = 0;
  for_shard_rows(wanted[0], wanted[1], wanted[2], backends_.team.rank(), [&](Index, Index place) {
    ++count;
    last = place;
  });
  std::string rows(float_bytes(count * own.stride()), '\0');
  if (count > 0) backends_.compute.download(rows.data(), own.data + (last + 1 - count) * own.stride(), rows.size());
  return rows;
}

void TableMemory::read_weights(std::size_t table, Index first_row, Index step, float average_scale,
                               std::span<float> weights) const {
  const TableRows format = rows_of(table);
  const std::vector<float> rows = download(table, first_row, std::ssize(weights) / format.width);
  float* target = weights.data();
  for (const float* row = rows.data(); row < rows.data() + rows.size(); row += format.stride()) {
    if (format.bits != kFloatBits) {
      for (Index column = 0; column < format.width; ++column) *target++ = unpack_number(row, format.bits, column);
      continue;
    }
    const auto [of_weights, of_average] = format.reading(row, step, average_scale);
    for (const float* weight = row; weight < row + format.width; ++weight)
      *target++ =
          of_average == 0 ? *weight * of_weights : weight[format.average_column()] * of_average + *weight * of_weights;
  }
}

void TableMemory::read_state(std::size_t table, Index first_row, std::span<float> state) const {
  const TableRows format = rows_of(table);
  const std::vector<float> rows = download(table, first_row, std::ssize(state) / format.state_floats);
  float* target = state.data();
  for (const float* row = rows.data(); row < rows.data() + rows.size(); row += format.stride()) {
    target = std::copy_n(row + format.state_column(), format.state_floats, target);
  }
}

std::vector<bool> choose_placement(const TableLayout& layout, Backends backends,
                                   const std::function<std::size_t(const std::vector<bool>& on_host)>& device_bytes) {
  std::vector<bool> on_host;
  std::vector<std::pair<Index, std::size_t>> movable;  // floats, and the table
  for (const TableLayout::Table& table : layout.tables) {
    const Index floats = table.rows * row_format(table.spec.width(), table.spec.training, true).stride();
    if (table.spec.placement == Placement::kAuto && !backends.are_one()) movable.emplace_back(floats, on_host.size());
    on_host.push_back(table.spec.placement == Placement::kHost);
  }
  std::sort(movable.begin(), movable.end());
  for (; !movable.empty() && device_bytes(on_host) > backends.compute.free_bytes() / 20 * 19; movable.pop_back()) {
    on_host[movable.back().second] = true;
  }
  return on_host;
}

}  // namespace din

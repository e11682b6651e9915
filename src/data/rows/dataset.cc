#include "data/rows/dataset.h"

#include <algorithm>

#include "core/errors.h"

namespace din {
namespace {

constexpr Index kMostNumbered = (Index{1} << 32) - 1;

void shift_offsets(RowBuffer::List& list, const RowBuffer::List& before) {
  list.offsets.erase(list.offsets.begin());
  for (Index& offset : list.offsets) offset += before.offsets.back();
}

struct RowsInMemory : Dataset::Storage {
  explicit RowsInMemory(RowBuffer given) : rows(std::move(given)) {}
  RowBuffer rows;
};

}  // namespace

RowBuffer::RowBuffer(const Schema& schema, std::size_t tables) : RowArrays(schema, tables), forgotten_bags_(tables) {
  for (auto* all : {&lists, &bags}) {
    for (List& list : *all) list.offsets = {0};
  }
}

void RowBuffer::append(RowBuffer& other, const Schema& schema) {
  const auto bags_of = [&](std::size_t table) { return forgotten_bags_[table] + std::ssize(bags[table].offsets) - 1; };
  if (std::any_of(other.bags.begin(), other.bags.end(), [](const List& list) { return list.offsets.size() > 1; })) {
    other.for_each_word(schema, [&](const InputColumn& column, std::uint32_t& word) {
      if (column.is_bag()) word += static_cast<std::uint32_t>(bags_of(column.table));
    });
  }
  for (std::size_t list = 0; list < lists.size(); ++list) shift_offsets(other.lists[list], lists[list]);
  for (std::size_t table = 0; table < bags.size(); ++table) shift_offsets(other.bags[table], bags[table]);
  const auto extend = [](auto& ours, const auto& more) {
    // Room that stays untouched costs nothing, and each move costs fresh pages.
    if (const std::size_t size = ours.size() + more.size(); size > ours.capacity())
      ours.reserve(size + std::min(7 * size, std::max<std::size_t>(size, 1 << 26)));
    ours.insert(ours.end(), more.begin(), more.end());
  };
  for_arrays(extend, *this, other);
  Index most = forgotten_rows + rows();
  for (std::size_t table = 0; table < bags.size(); ++table) most = std::max(most, bags_of(table));
  if (most > kMostNumbered) {
    throw InputError(
        "a split has more than 2^32 rows, or as many pooled lists in one table.\n  Train on a part at a time, with "
        "train.warm_start.");
  }
}

void RowBuffer::forget_rows() {
  forgotten_rows += rows();
  for (std::size_t table = 0; table < bags.size(); ++table)
    forgotten_bags_[table] += std::ssize(bags[table].offsets) - 1;
  for (auto* all : {&lists, &bags}) {
    for (List& list : *all) {
      list.offsets.erase(list.offsets.begin(), list.offsets.end() - 1);
      list.ids.clear();
    }
  }
  labels.clear();
  weights.clear();
  groups.clear();
  requests.clear();
  row_features.clear();
}

Dataset::Dataset(const Schema& schema, RowBuffer rows) : RowArrays(schema, rows.bags.size()) {
  auto owner = std::make_shared<RowsInMemory>(std::move(rows));
  for_arrays([](auto& view, const auto& owned) { view = owned; }, *this, owner->rows);
  storage = std::move(owner);
}

std::size_t Dataset::bytes() const {
  std::size_t total = 0;
  for_arrays([&](const auto& array) { total += array.size_bytes(); }, *this);
  return storage->is_mapped() ? std::min(total, total / rows() * 2 * kResidentRows) : total;
}

void Dataset::for_whole_row_features(const std::function<void(std::span<const std::uint32_t>, Index)>& visit) const {
  constexpr Index kBlockWords = 1 << 17;  // They stay in a core's cache.
  Index width = row_feature_count;
  for (const auto& [place, table] : vectors) width += table.width - 1;
  const Index block_rows = std::max<Index>(kBlockWords / std::max<Index>(width, 1), 1);
  std::vector<std::uint32_t> whole;
  for (Index first = 0; first < rows(); first += block_rows) {
    const Index end = std::min(first + block_rows, rows());
    whole.clear();
    for (Index row = first; row < end && !vectors.empty(); ++row) {
      const std::uint32_t* word = row_features_of(row);
      for (const auto& [place, table] : vectors) {
        const std::uint32_t* code = row_features_of(row) + place;
        whole.insert(whole.end(), word, code);
        whole.insert(whole.end(), table.row(*code), table.row(*code + Index{1}));
        word = code + 1;
      }
      whole.insert(whole.end(), word, row_features_of(row + 1));
    }
    visit(vectors.empty() ? std::span(row_features_of(first), row_features_of(end)) : whole, width);
    note_read(end - first);
  }
}

}  // namespace din

#include "tables/index.h"

#include <fmt/format.h>

#include <cmath>
#include <numeric>

#include "core/errors.h"
#include "core/log.h"
#include "core/random.h"

namespace din {
namespace {

Index sum_of(const std::vector<Index>& sizes) { return std::accumulate(sizes.begin(), sizes.end(), Index{0}); }

/// Appends `parts` sizes, as equal as they can be, whose product reaches `count`.
void append_even_parts(Index count, Index parts, std::vector<Index>& sizes) {
  for (; parts > 0; --parts) {
    const double root = std::pow(static_cast<double>(count), 1 / static_cast<double>(parts));
    sizes.push_back(parts == 1 ? count : static_cast<Index>(std::ceil(root - 1e-9)));
    count = ceil_div(count, sizes.back());
  }
}

}  // namespace

std::vector<Index> derive_part_sizes(const TableSpec& spec, Index count) {
  std::vector<Index> smallest;
  append_even_parts(count, spec.parts, smallest);
  const double parameters = static_cast<double>(count * spec.dim) / spec.compression.value_or(1);
  const Index most_rows = static_cast<Index>(parameters) / spec.width();
  for (Index first = std::min(count, most_rows); first > smallest[0]; --first) {
    std::vector<Index> sizes{first};
    append_even_parts(ceil_div(count, first), spec.parts - 1, sizes);
    if (sum_of(sizes) <= most_rows) return sizes;
  }
  return smallest;
}

std::vector<Index> with_room_for(std::vector<Index> sizes, Index count) {
  for (std::size_t part = 0; part + 1 < sizes.size(); ++part) count = ceil_div(count, sizes[part]);
  sizes.back() = std::max(sizes.back(), count);
  return sizes;
}

void split_into_digits(Index number, std::span<const Index> sizes, std::uint32_t* rows) {
  Index first_row = 0;
  for (const Index size : sizes) {
    *rows++ = static_cast<std::uint32_t>(first_row + number % size);
    number /= size;
    first_row += size;
  }
}

TableIndex::TableIndex(TableSpec table, Vocabulary ids, const std::string& config_file, std::vector<Index> part_sizes)
    : spec(std::move(table)),
      vocabulary(std::move(ids)),
      sizes(part_sizes.empty() ? spec.sizes : std::move(part_sizes)) {
  const Index count = vocabulary.size() + 1;
  if (spec.hashed()) {
    for (Index part = 0; part < spec.parts; ++part) sizes.push_back((spec.rows + spec.parts - 1 - part) / spec.parts);
  } else if (!spec.has_quotients()) {
    sizes = {count};
  } else if (sizes.empty()) {
    sizes = derive_part_sizes(spec, count);
  } else if (const std::vector<Index> enough = with_room_for(sizes, count); enough != sizes) {
    const Index combinations = std::accumulate(sizes.begin(), sizes.end(), Index{1}, std::multiplies());
    throw InputError(
        fmt::format("{}: \"tables.{}.sizes\" is [{}], which gives {} combinations, but the table has {} ids and the "
                    "unknown one: {} "
                    "are left out.\n  Use [{}], or leave the sizes out to have them derived.",
                    config_file, spec.name, fmt::join(sizes, ", "), combinations, count - 1, count - combinations,
                    fmt::join(enough, ", ")));
  }
}

Index TableIndex::rows() const { return sum_of(sizes); }

void TableIndex::find_rows(std::string_view id, std::uint32_t* rows) const {
  if (!spec.hashed()) return split_into_digits(vocabulary.find(id), sizes, rows);
  std::uint64_t first_row = 0;
  for (std::size_t part = 0; part < sizes.size(); first_row += sizes[part++]) {
    rows[part] =
        static_cast<std::uint32_t>(first_row + stable_hash(id, part) % static_cast<std::uint64_t>(sizes[part]));
  }
}

void extend_map(const TableIndex& index, const Vocabulary& dictionary, RowMap& map, ThreadPool& pool) {
  const Index parts = index.spec.parts;
  const Index mapped = std::ssize(map) / parts;
  map.resize((dictionary.size() + 1) * parts);
  pool.run_ranges(dictionary.size() + 1 - mapped, 4096, [&](Index begin, Index end, int) {
    for (Index code = mapped + begin; code < mapped + end; ++code) {
      index.find_rows(code > 0 ? dictionary.id(code) : "", &map[code * parts]);
    }
  });
}

std::vector<Index> id_counts(const TableIndexes& tables) {
  std::vector<Index> counts;
  for (const TableIndex& table : tables) counts.push_back(std::max(table.spec.rows, table.vocabulary.size()));
  return counts;
}

}  // namespace din

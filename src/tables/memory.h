#pragma once

#include <functional>
#include <optional>
#include <span>
#include <vector>

#include "core/backend.h"
#include "tables/layout.h"
#include "tables/shards.h"

namespace din {

/// The rows of all tables, each on the device, in the host's memory, or spread over the ranks' devices.
class TableMemory {
 public:
  /// Neighbouring tables of a bank that lie in the same memory.
  struct Store {
    std::size_t bank;
    bool apart;  // from the memory of the back end that computes
    TableRows rows;
    Buffer memory;
    std::optional<Shards> shards;  // if so, it is the whole bank, and `rows` are this rank's, by renumbered keys
    bool borrowed = false;
  };

  /// Allocates. `on_host` has an entry for each table. Only if it `trains` has a row more than its weights.
  /// A table that is `borrowed`, in the host's memory, is read where it lies and never written.
  TableMemory(const TableLayout& layout, Backends backends, const std::vector<bool>& on_host, bool trains,
              const std::vector<const float*>& borrowed = {});

  const std::vector<Store>& stores() const { return stores_; }
  bool is_borrowed(std::size_t table) const { return stores_[store_of_[table]].borrowed; }
  bool is_apart(std::size_t table) const { return stores_[store_of_[table]].apart; }
  /// Its addresses are those of the table's back end. A sharded table has none.
  TableRows rows_of(std::size_t table) const;

  /// Replaces a table, piece by piece. `fill` gets zeroed rows in the host's memory, whose keys count from the table's
  /// first row.
  void write(std::size_t table, const std::function<void(const TableRows& piece)>& fill);
  /// Replaces every row by that of `other`, which has the same layout. These tables must lie whole in the host's
  /// memory. Like download(), it reaches sharded tables only within Team::lead().
  void copy_from(const TableMemory& other);
  /// The weights of some neighbouring rows as GatherRows reads them after step `step`, or their optimizer's state.
  void read_weights(std::size_t table, Index first_row, Index step, float average_scale,
                    std::span<float> weights) const;
  void read_state(std::size_t table, Index first_row, std::span<float> state) const;

  /// Whole rows, as they are stored. These three reach a sharded table only within Team::lead(), with answer().
  std::vector<float> download(std::size_t table, Index first_row, Index count) const;
  std::string answer(const std::string& question) const;

 private:
  /// Calls `visit(row, place)` for those of some rows that a rank holds. The places, in its store, follow each other.
  template <class Visit>
  void for_shard_rows(std::size_t table, Index first_row, Index count, int rank, const Visit& visit) const;
  Backend& home_of(std::size_t table) const { return is_apart(table) ? backends_.host : backends_.compute; }

  const TableLayout& layout_;
  Backends backends_;
  std::vector<Store> stores_;
  std::vector<std::size_t> store_of_;  // by table
};

/// Which tables lie in the host's memory: those that ask for it, and then the largest `auto` ones, one by one, until
/// `device_bytes` fit the device with a twentieth to spare.
std::vector<bool> choose_placement(const TableLayout& layout, Backends backends,
                                   const std::function<std::size_t(const std::vector<bool>& on_host)>& device_bytes);

}  // namespace din

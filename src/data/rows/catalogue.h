#pragma once

#include <algorithm>
#include <cstdint>
#include <vector>

#include "core/random.h"
#include "data/rows/dataset.h"

namespace din {

/// A list of places in a catalogue for each of some users, ascending within each.
struct PlaceLists {
  /// Ends the list of the places that have been added since the last one.
  void end_list();

  std::span<const std::int32_t> of(Index user) const {
    return {places.data() + offsets[user], places.data() + offsets[user + 1]};
  }
  bool holds(Index user, std::int32_t place) const { return std::ranges::binary_search(of(user), place); }

  std::vector<std::int32_t> offsets{0};
  std::vector<std::int32_t> places;
};

/// The items that a shortlist chooses from. An item's *place* is its row here.
struct Catalogue {
  Dataset items;      // Their histories are empty, and only the row features that describe the item have a value.
  Index item_column;  // among the row features
  Index history;      // the shortlist's first
  Index item_field;   // among that history's fields
  std::vector<Index> item_columns;  // all those row features
  std::vector<Index> clicks;        // by place, in training

  std::uint32_t code_of(Index place) const { return items.row_features_of(place)[item_column]; }

  /// Makes a row's features those of the same user with another item.
  void put_item(Index place, std::uint32_t* row_features) const {
    for (const Index column : item_columns) row_features[column] = items.row_features_of(place)[column];
  }
};

/// What each impression counts for in a shortlist's loss. Only clicks count, and only if their user has a past, of
/// which the shortlist could make a vector. The weights' mean over the training rows is 1.
class ClickWeights {
 public:
  /// The shortlist reads the histories from `first_history` on. Throws InputError if no row counts.
  ClickWeights(const Dataset& training_rows, Index first_history);

  float of(const Dataset& rows, Index row) const;

 private:
  Index first_history_;
  double scale_ = 1;
};

/// Distinct items, in the order of their codes.
struct ItemSample {
  /// Returns an item's place in the sample, or -1.
  Index slot_of(std::uint32_t code) const {
    const auto found = std::lower_bound(codes.begin(), codes.end(), code);
    return found != codes.end() && *found == code ? found - codes.begin() : -1;
  }

  std::vector<std::uint32_t> places;
  std::vector<std::uint32_t> codes;
  std::vector<float> chances;  // that each had of being drawn
};

/// Draws the rivals in a shortlist's softmax from the items that were clicked in training. It takes all of them if they
/// are few enough. Otherwise an item's chance grows with the square root of its clicks, up to 1.
class ItemSampler {
 public:
  /// The catalogue must outlive this. Throws InputError if fewer than two of its items were clicked.
  ItemSampler(const Catalogue& catalogue, Index most_items, std::uint64_t seed);

  const Catalogue& catalogue() const { return *catalogue_; }
  Index size() const { return size_; }
  void draw(Index stream, ItemSample& sample) const;

 private:
  const Catalogue* catalogue_;
  Random random_;
  Index size_;
  std::vector<std::uint32_t> places_;
  std::vector<double> bounds_;  // The chances add up from 0 to size_.
};

}  // namespace din

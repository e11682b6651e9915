#include <algorithm>
#include <limits>

#include "core/errors.h"
#include "core/log.h"
#include "data/forests/forest.h"

namespace din {
namespace {

constexpr Index kMostCategories = Index{1} << 24;
constexpr Index kMostSetWords = Index{1} << 26;

class Packer {
 public:
  explicit Packer(const Forest& forest) : forest_(forest), packed_{.base = forest.base} { slot_of({.column = 0}); }

  PackedForest run() && {
    for (const Forest::Tree& tree : forest_.trees) add_tree(tree);
    return std::move(packed_);
  }

 private:
  void require(bool holds, Index node, std::string_view fault) const {
    if (holds) return;
    throw InputError(fmt::format("tree {}, node {}: {}.\n  The file is damaged. Save the model again.",
                                 packed_.trees.size(), node, fault));
  }

  std::int32_t slot_of(const Forest::Node& node) {
    const auto [found, is_new] =
        slots_.try_emplace({node.column, node.missing_goes_right, node.zero_is_missing}, slots_.size());
    if (is_new)
      packed_.slots.push_back({node.missing_goes_right ? HUGE_VAL : -HUGE_VAL, static_cast<std::int32_t>(node.column),
                               node.zero_is_missing});
    return found->second;
  }

  void add_set(const std::vector<Index>& set, Index number, ForestNode& node) {
    const Index first = std::ssize(packed_.sets);
    Index bits = 0;
    for (const Index category : set) {
      require(category >= 0 && category < kMostCategories, number, "a category is out of range");
      bits = std::max(bits, category + 1);
    }
    if (first + bits / 32 > kMostSetWords)
      throw InputError("its sets of categories need more than 256 MiB.\n  Number the categories from 0, without gaps.");
    packed_.sets.resize(first + ceil_div(bits, 32));
    for (const Index category : set) packed_.sets[first + category / 32] |= 1U << category % 32;
    node.set[0] = static_cast<std::int32_t>(first);
    node.set[1] = static_cast<std::int32_t>(bits);
    node.slot = ~node.slot;
  }

  /// Level by level, so that siblings are neighbours.
  void add_tree(const Forest::Tree& tree) {
    require(!tree.empty(), 0, "it is missing");
    ForestTree own{static_cast<std::int32_t>(packed_.nodes.size()), 0, leaves_};
    std::vector<std::pair<Index, std::int32_t>> queue{{0, 0}};  // a node and its depth
    std::vector<bool> seen(tree.size());
    for (std::size_t next = 0; next < queue.size(); ++next) {
      const auto [number, depth] = queue[next];
      require(!seen[number], number, "it is reached twice, so the tree has a cycle or a shared branch");
      seen[number] = true;
      own.depth = depth;
      const Forest::Node& node = tree[number];
      ForestNode& packed =
          packed_.nodes.emplace_back(ForestNode{{HUGE_VAL}, 0, own.root + static_cast<std::int32_t>(next)});
      if (node.column < 0) {
        require(std::abs(node.number) <= std::numeric_limits<float>::max(), number, "its value is not finite");
        packed_.leaves.push_back({static_cast<float>(node.number), leaves_++});
        continue;
      }
      packed_.leaves.emplace_back();
      require(node.column < std::ssize(forest_.columns), number, "its column is out of range");
      packed.slot = slot_of(node);
      packed.left = own.root + static_cast<std::int32_t>(queue.size());
      for (const Index child : {node.left, node.right}) {
        require(child >= 0 && child < std::ssize(tree), number, "a child's index is out of range");
        queue.emplace_back(child, depth + 1);
      }
      require(node.set || std::isfinite(node.number), number, "its threshold is not finite");
      node.set ? add_set(*node.set, number, packed) : void(packed.threshold = node.number);
      own.has_sets |= node.set.has_value();
    }
    own.leaves = leaves_ - own.first_leaf;
    packed_.trees.push_back(own);
  }

  const Forest& forest_;
  PackedForest packed_;
  std::map<std::tuple<Index, bool, bool>, std::int32_t> slots_;
  std::int32_t leaves_ = 0;
};

}  // namespace

PackedForest pack_forest(const Forest& forest) {
  if (forest.trees.empty() || forest.columns.empty() || !std::isfinite(forest.base))
    throw InputError("the model has no tree, no column, or no finite base score.\n  Train it again.");
  return Packer(forest).run();
}

}  // namespace din

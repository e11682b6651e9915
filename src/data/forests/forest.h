// A tree model in one form, whichever library trained it. Each library's rules of comparison and float width are folded
// into the thresholds, so that a float64 input takes the same path here as there.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "layers/forest.h"

namespace din {

struct Forest {
  struct Column {
    std::string name;                                      // empty if the model has none
    std::map<std::string, Index, std::less<>> categories;  // if it holds names, their codes
    double unknown = NAN;                                  // the code of any other name
  };

  struct Node {
    Index column = -1;  // negative for a leaf
    double number = 0;  // a leaf's value, or the largest value that goes left
    Index left = -1;
    Index right = -1;
    bool missing_goes_right = false;
    bool zero_is_missing = false;
    std::optional<std::vector<Index>> set;  // in place of the number: the categories that go right
  };
  using Tree = std::vector<Node>;  // the root first

  double base = 0;
  std::vector<Column> columns;
  std::vector<Tree> trees;
};

/// Reads XGBoost's JSON, LightGBM's dump_model() JSON, or din's own. Throws InputError, naming `file` and what is wrong
/// or unsupported.
Forest parse_forest(std::string_view text, const std::string& file);

/// din's own JSON.
std::string forest_text(const Forest& forest);

/// Throws InputError, naming the tree and the node, if a tree is none.
PackedForest pack_forest(const Forest& forest);

}  // namespace din

// Invented click rows of any size, with a planted signal.
//
// Every item has a category and, in secret, is liked or disliked. A target comes from the category of one event of
// its history, and is clicked if that category's events there are liked ones. The other events are noise, so a model
// must pick out the few that bear on the target; a sum over the history buries them.
// With the signal kOrder that category has one liked and one disliked event, and the newer one decides. No model that
// ignores the order can then do better than chance.
// With kFar it has kPlanted events, all further back than kNear, and none is the target itself.
#pragma once

#include <cstdint>
#include <memory>
#include <string>

#include "io/text.h"

namespace din {

enum class SyntheticSignal { kMatch, kOrder, kFar };

struct SyntheticSpec {
  static constexpr Index kNear = 1024;
  static constexpr Index kPlanted = 16;

  Index train_rows = 100'000;
  Index valid_rows = 10'000;
  Index test_rows = 10'000;
  Index users = 1'000;
  Index items = 400;  // at least twice the categories
  Index categories = 100;
  double mean_length = 10;  // lengths are geometric, from 1
  Index max_length = 100;
  double skew = 0.5;    // the item of rank r is drawn in proportion to r^-skew
  double noise = 0.05;  // the share of labels that are flipped
  std::uint64_t seed = 1;
  SyntheticSignal signal = SyntheticSignal::kMatch;
};

/// The rows of one split, as text in the dien layout. A row depends on the spec, the split's name and its number alone.
std::unique_ptr<TextSource> open_synthetic(const SyntheticSpec& spec, const std::string& split, Index rows);

}  // namespace din

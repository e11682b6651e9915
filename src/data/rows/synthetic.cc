#include "data/rows/synthetic.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <vector>

#include "core/random.h"
#include "data/formats/record.h"

namespace din {
namespace {

/// Items are numbered by popularity. Item i has the category i % categories, and is liked if i / categories is odd.
class SyntheticRows : public TextSource {
 public:
  SyntheticRows(const SyntheticSpec& spec, const std::string& split, Index rows)
      : spec_(spec), name_("synthetic " + split + " rows"), random_(spec.seed, name_), rows_(rows) {}

  std::string name() const override { return name_; }

  bool next(TextBlock& block) override {
    block.text.clear();
    block.first_line = done_ + 1;
    for (; done_ < rows_ && block.text.size() < kBlockBytes; ++done_) append_row(random_.stream(done_), block.text);
    return !block.text.empty();
  }

 private:
  Index category_of(Index item) const { return item % spec_.categories; }

  /// Inverts the distribution function of a power law on 1 to items + 1.
  Index draw_item(Random& random) const {
    const auto span = static_cast<double>(spec_.items + 1);
    const double exponent = 1 - spec_.skew;
    const double share = random.uniform();
    const double rank =
        std::abs(exponent) < 1e-6 ? std::pow(span, share) : std::pow(std::lerp(1.0, top_, share), 1 / exponent);
    return std::clamp<Index>(static_cast<Index>(rank) - 1, 0, spec_.items - 1);
  }

  Index draw_length(Random& random) const {
    const double extra = std::log(random.uniform()) / std::log1p(-1 / spec_.mean_length);
    return std::min(1 + static_cast<Index>(extra), spec_.max_length);
  }

  /// The item nearest to `item` in popularity that has this category and liking.
  Index item_like(Index item, Index category, bool liked) const {
    const Index pair = 2 * spec_.categories;
    const Index result = item / pair * pair + (liked ? spec_.categories : 0) + category;
    return result < spec_.items ? result : result - pair;
  }

  void plant_match(Index category, bool liked) {
    for (Index& item : history_) {
      if (category_of(item) == category) item = item_like(item, category, liked);
    }
  }

  /// Moves its events to the next one.
  void clear_category(Index category) {
    for (Index& item : history_) {
      if (category_of(item) == category)
        item = item_like(item, (category + 1) % spec_.categories, item / spec_.categories % 2 == 1);
    }
  }

  void plant_far(Index target, bool liked, Random& random) {
    clear_category(category_of(target));
    for (Index planted = 0; planted < SyntheticSpec::kPlanted;) {
      const Index item = item_like(random.below(spec_.items), category_of(target), liked);
      if (item == target) continue;
      history_[random.below(std::ssize(history_) - SyntheticSpec::kNear)] = item;
      ++planted;
    }
  }

  void plant_order(Index category, bool liked, Random& random) {
    clear_category(category);
    const Index one = random.below(std::ssize(history_));
    const Index other = (one + 1 + random.below(std::ssize(history_) - 1)) % std::ssize(history_);
    history_[std::min(one, other)] = item_like(draw_item(random), category, !liked);
    history_[std::max(one, other)] = item_like(draw_item(random), category, liked);
  }

  void append_row(Random random, std::string& text) {
    const bool ordered = spec_.signal == SyntheticSignal::kOrder;
    const bool far = spec_.signal == SyntheticSignal::kFar;
    history_.resize(far ? spec_.max_length : std::max<Index>(draw_length(random), ordered ? 2 : 1));
    for (Index& item : history_) item = draw_item(random);
    const Index category = category_of(history_[random.below(std::ssize(history_))]);
    const bool liked = random.below(2) == 1;
    if (ordered) {
      plant_order(category, liked, random);
    } else if (!far) {
      plant_match(category, liked);
    }
    const Index like_target = draw_item(random);
    const Index target = item_like(like_target, category, random.below(2) == 1);
    if (far) plant_far(target, liked, random);
    const bool clicked = liked != (random.uniform() < spec_.noise);
    fmt::format_to(std::back_inserter(text), "{:d}\tu{}\ti{}\tc{}\t", clicked, done_ % spec_.users, target, category);
    for (const char prefix : {'i', 'c'}) {
      for (const Index item : history_) {
        text += prefix;
        text += fmt::format_int(prefix == 'i' ? item : category_of(item)).c_str();
        text += kEventSeparator;
      }
      text.back() = prefix == 'i' ? '\t' : '\n';
    }
  }

  SyntheticSpec spec_;
  double top_ = std::pow(static_cast<double>(spec_.items + 1), 1 - spec_.skew);
  std::string name_;
  Random random_;
  Index rows_;
  Index done_ = 0;
  std::vector<Index> history_;
};

}  // namespace

std::unique_ptr<TextSource> open_synthetic(const SyntheticSpec& spec, const std::string& split, Index rows) {
  return std::make_unique<SyntheticRows>(spec, split, rows);
}

}  // namespace din

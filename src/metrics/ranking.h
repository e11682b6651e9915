// Figures of the order in which items stand.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "core/tensor.h"
#include "metrics/metrics.h"

namespace din {

/// Where a clicked item stood, from 1, with ties counting against it. An item that could not be recommended has 0.
using Ranks = std::vector<std::int32_t>;

/// Returns "hr@K" and "ndcg@K" for each K of `tops`, and then "mrr".
std::vector<std::string> rank_figure_names(const std::vector<Index>& tops);

/// Returns each click's share in those figures, as [clicks, figures].
std::vector<float> rank_terms(const Ranks& ranks, const std::vector<Index>& tops);

/// Returns their means.
NamedFigures rank_figures(const Ranks& ranks, const std::vector<Index>& tops);

/// One request's NDCG over all its rows, with ties counting against the clicks.
struct RequestNdcg {
  std::size_t row;  // one of the request's
  float ndcg;
};

/// Returns that of each request with both classes, in an order that the scores do not change.
std::vector<RequestNdcg> ndcg_of_requests(std::span<const float> scores, std::span<const float> labels,
                                          std::span<const std::uint64_t> requests);

std::optional<double> mean_request_ndcg(std::span<const float> scores, std::span<const float> labels,
                                        std::span<const std::uint64_t> requests);

}  // namespace din

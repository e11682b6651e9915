#include "layers/numbers.h"

#include <algorithm>
#include <unordered_map>

#include "core/pass.h"

namespace din {
namespace {

EncodeNumbersOp::Number declare_statistics(const NumberColumn& column) {
  const auto& [scope, spec] = column;
  if (spec.transform == NumberTransform::kBucket) return {false, {}, {}, scope.statistic("edges", spec.buckets - 1, 0)};
  return {spec.transform == NumberTransform::kLog, scope.statistic("mean", 1, 0), scope.statistic("deviation", 1, 1)};
}

}  // namespace

Values encode_numbers(Value x, const std::vector<std::vector<NumberColumn>>& runs, Outliers outliers) {
  Graph& graph = *x.graph;
  EncodeNumbersOp op{.x = x, .outliers = outliers};
  std::vector<NumberEncoding> encodings;
  for (const std::vector<NumberColumn>& columns : runs) {
    EncodeNumbersOp::Run run;
    std::int32_t width = 0;
    for (const NumberColumn& column : columns) {
      require_shapes(column.spec.buckets > 1, "encode_numbers", "needs two buckets or more", {x});
      run.numbers.push_back(declare_statistics(column));
      encodings.push_back({.transform = column.spec.transform,
                           .run = static_cast<std::int32_t>(op.runs.size()),
                           .first_column = width,
                           .width = static_cast<std::int32_t>(column.spec.width())});
      width += encodings.back().width;
    }
    run.y = graph.value(x.axis, width);
    op.runs.push_back(std::move(run));
  }
  require_shapes(x.width > 0 && x.width == std::ssize(encodings), "encode_numbers", "needs a spec for each column",
                 {x});

  // All statistics lie in one flat buffer, so the kernel finds each by its distance from the first.
  std::unordered_map<int, Index> offsets;
  for (const Variable& variable : graph.variables()) offsets[variable.value.id] = variable.offset;
  const Values inputs = op.inputs();
  const auto [first, last] =
      std::ranges::minmax(std::span(inputs).subspan(1), {}, [&](Value value) { return offsets.at(value.id); });
  const Index start = offsets.at(first.id);
  const auto distance = [&](Value value) { return static_cast<std::int32_t>(offsets.at(value.id) - start); };
  auto encoding = encodings.begin();
  for (const EncodeNumbersOp::Run& run : op.runs) {
    for (const EncodeNumbersOp::Number& number : run.numbers) {
      encoding->statistic = distance(number.edges ? number.edges : number.mean);
      if (number.deviation) encoding->deviation = distance(number.deviation);
      ++encoding;
    }
  }
  op.first_statistic = first;
  op.statistics_width = distance(last) + last.width;
  op.encodings = graph.constant(std::as_bytes(std::span(encodings)));
  const Values results = op.results();
  graph.add(std::move(op));
  return results;
}

Values EncodeNumbersOp::inputs() const {
  Values values{x};
  for (const Run& run : runs) {
    for (const Number& number : run.numbers) {
      for (const Value& statistic : {number.mean, number.deviation, number.edges}) {
        if (statistic) values.push_back(statistic);
      }
    }
  }
  return values;
}

Values EncodeNumbersOp::results() const {
  Values values;
  for (const Run& run : runs) values.push_back(run.y);
  return values;
}

std::string EncodeNumbersOp::attributes() const {
  std::string text = outliers == Outliers::kClip ? "clip;" : "compress;";
  for (const Run& run : runs) {
    for (const Number& number : run.numbers) text += number.edges ? "bucket " : number.takes_log ? "log " : "plain ";
    text += ";";
  }
  return text;
}

void EncodeNumbersOp::forward(Pass& pass) const {
  EncodeNumbers args{pass.read(x),
                     {pass.read(first_statistic).data, 1, statistics_width},
                     pass.constant<NumberEncoding>(encodings),
                     outliers};
  for (int run = 0; run < std::ssize(runs); ++run) {
    args.runs[run - args.first_run] = pass.write(runs[run].y);
    args.number_count += std::ssize(runs[run].numbers);
    if (run + 1 < args.first_run + EncodeNumbers::kMostRuns && run + 1 < std::ssize(runs)) continue;
    pass.launch(args);
    args = {args.x, args.statistics, args.encodings, outliers, args.first_number + args.number_count, 0, run + 1};
  }
}

}  // namespace din

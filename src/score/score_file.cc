#include "score/score_file.h"

#include <array>
#include <charconv>
#include <chrono>
#include <cmath>
#include <optional>

#include "core/errors.h"
#include "core/log.h"
#include "data/row_reader.h"
#include "metrics/metrics.h"
#include "score/explanation.h"

namespace din {
namespace {

/// With the fewest digits that read back as the same float.
void append_score(float logit, Index row, const std::string& input, std::string& text) {
  if (std::isnan(logit)) {
    throw RunError(
        fmt::format("{}: the score of row {} is not a number.\n  The model's weights overflow. Train it "
                    "again with a lower optimizer.lr.",
                    input, row + 1));
  }
  std::array<char, 32> digits{};
  text.append(digits.data(), std::to_chars(digits.begin(), digits.end(), click_probability(logit)).ptr);
}

}  // namespace

void score_file(const ScoreOptions& options, Device& device) {
  const auto began = std::chrono::steady_clock::now();
  require_readable_format(options.input, options.format);
  std::error_code either_is_absent;
  if (std::filesystem::is_regular_file(options.output) &&
      std::filesystem::equivalent(options.input, options.output, either_is_absent)) {
    throw InputError(
        fmt::format("{}: the output would replace the input.\n  Give --output another name.", options.output));
  }
  std::unique_ptr<TextSource> source = open_text(options.input, options.encoding);
  const std::string input = source->name();
  const LoadedModel model(options.model, *device.backend);
  std::optional<Explanation> explanation;
  if (options.explain || options.explain_top > 0)
    explanation.emplace(model, options.explain_top > 0 ? options.explain_top : 3);
  const Schema schema = model.config.schema.for_scoring();
  RowReader reader(std::move(source), schema, {.needs_labels = false}, *device.pool);
  Scorer scorer(model.weights, *device.pool, options.batch_size);
  OutputFile output(options.output);

  const Index rows_at_a_time = std::max<Index>(options.batch_size, 32 * Scorer::kDefaultBatchSize);
  Index done = 0;
  for (bool more = true; more;) {
    Dataset rows(schema);
    while (more && rows.rows() < rows_at_a_time) {
      more = explanation ? reader.read_some_and_admit(rows, explanation->vocabularies())
                         : reader.read_some(rows, model.vocabularies);
    }
    if (done + rows.rows() == 0) {
      throw InputError(fmt::format("{}: the file has no rows.\n  Check the step that wrote it.", input));
    }
    Scorer::Attention attention;
    const std::vector<float> logits =
        explanation ? scorer.logits(explanation->as_known(rows), &attention) : scorer.logits(rows);
    std::string text = done > 0 ? "" : fmt::format("score{}\n", explanation ? explanation->header() : "");
    for (Index row = 0; row < rows.rows(); ++row) {
      append_score(logits[row], done + row, input, text);
      if (explanation) explanation->append_cells(rows, attention, row, text);
      text += '\n';
    }
    output.write(text);
    done += rows.rows();
  }
  output.commit();
  const std::chrono::duration<double> seconds = std::chrono::steady_clock::now() - began;
  log_info("scored {} rows in {:.2f} s", done, seconds.count());
}

}  // namespace din

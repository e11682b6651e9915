#include "score/score_file.h"

#include <array>
#include <charconv>
#include <chrono>
#include <cmath>

#include "core/errors.h"
#include "core/log.h"
#include "data/row_reader.h"
#include "metrics/metrics.h"
#include "score/saved_model.h"

namespace din {
namespace {

/// Each has the fewest digits that read back as the same float.
std::string score_lines(const std::vector<float>& logits, Index rows_before, const std::string& input) {
  std::string text;
  for (std::size_t row = 0; row < logits.size(); ++row) {
    if (std::isnan(logits[row])) {
      throw RunError(
          fmt::format("{}: the score of row {} is not a number.\n  The model's weights overflow. Train it "
                      "again with a lower optimizer.lr.",
                      input, rows_before + row + 1));
    }
    std::array<char, 32> digits{};
    text.append(digits.data(), std::to_chars(digits.begin(), digits.end(), click_probability(logits[row])).ptr);
    text += '\n';
  }
  return text;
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
  RowReader reader(std::move(source), model.config.schema, {.needs_labels = false}, *device.pool);
  Scorer scorer(model.weights, *device.pool, options.batch_size);
  OutputFile output(options.output);

  const Index rows_at_a_time = std::max<Index>(options.batch_size, 32 * Scorer::kDefaultBatchSize);
  Index done = 0;
  for (bool more = true; more;) {
    Dataset rows(model.config.schema);
    while (more && rows.rows() < rows_at_a_time) more = reader.read_some(rows, model.vocabularies);
    if (done + rows.rows() == 0) {
      throw InputError(fmt::format("{}: the file has no rows.\n  Check the step that wrote it.", input));
    }
    if (done == 0) output.write("score\n");
    output.write(score_lines(scorer.logits(rows), done, input));
    done += rows.rows();
  }
  output.commit();
  const std::chrono::duration<double> seconds = std::chrono::steady_clock::now() - began;
  log_info("scored {} rows in {:.2f} s", done, seconds.count());
}

}  // namespace din

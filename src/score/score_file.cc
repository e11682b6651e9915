#include "score/score_file.h"

#include <algorithm>
#include <future>
#include <numeric>

#include "core/log.h"
#include "io/drafts.h"
#include "models/network/kernel_choices.h"
#include "score/catalogue.h"
#include "score/explanation.h"
#include "score/file_metrics.h"
#include "score/recommend_file.h"
#include "score/row_ranker.h"
#include "score/sampling_correction.h"

namespace din {
namespace {

/// Neither need exist yet.
bool name_one_file(const std::string& first, const std::string& second) {
  if (first.empty() || first == "-" || second == "-") return first == second;
  std::error_code unresolved;
  const auto resolved = [&](const Path& path) {
    return std::filesystem::weakly_canonical(std::filesystem::absolute(path), unresolved);
  };
  return first == second || (resolved(first) == resolved(second) && !unresolved);
}

std::vector<std::string> files_read(const ScoreOptions& options) {
  const LogScoring& log = options.log;
  return {options.input,    options.candidates, log.events,       log.items.path,         log.users.path,
          log.earlier.path, log.pairs.path,     log.item_vectors, options.for_users.path, options.item_rules.block,
          options.excluded, options.histories,  options.similar};
}

void check_recommending_flags(const ScoreOptions& options) {
  const bool writes_vectors = !options.vectors.empty();
  const auto require = [](bool is_given, const char* flag, bool is_allowed, const char* needs) {
    if (is_given && !is_allowed) throw InputError(fmt::format("{} needs {}.", flag, needs));
  };
  const bool has_top = options.recommends() && !writes_vectors;
  require(writes_vectors, "--vectors", options.vectors == "items" || options.vectors == "users",
          "the value items or users");
  require(writes_vectors, "--vectors", options.recommends() && options.top == 0,
          "--events, and takes the place of --top");
  require(!options.for_users.path.empty(), "--for", has_top || options.vectors == "users", "--events and --top");
  require(!options.item_rules.block.empty(), "--block", has_top || options.vectors == "items", "--events and --top");
  require(options.item_rules.allows_empty_block, "--allow-empty-block", !options.item_rules.block.empty(), "--block");
  require(!options.item_rules.where.empty(), "--catalogue-where",
          (has_top && options.candidates.empty()) || options.vectors == "items",
          "--events and --top, without --candidates");
  require(options.shortlist.has_value(), "--shortlist", has_top && options.candidates.empty(),
          "--events and --top, without --candidates");
  const bool is_for_users = has_top && options.similar.empty();
  require(!options.caps.empty(), "--cap", has_top, "--events and --top");
  require(options.offset != 0, "--offset", has_top, "--events and --top");
  require(!options.excluded.empty(), "--exclude", is_for_users, "--events and --top, without --similar");
  require(!options.histories.empty(), "--history", is_for_users, "--events and --top, without --similar");
  require(!options.similar.empty(), "--similar",
          has_top && options.for_users.path.empty() && options.candidates.empty() && !options.excludes_seen &&
              !options.shortlist && options.blend.empty(),
          "--events and --top, and none of the flags that are about users or scores");
  require(options.explain || options.explain_top > 0, "--explain",
          is_for_users || (options.top == 0 && !writes_vectors), "rows to score, or else --events and --top for users");
  require(!options.kept.empty(), "--keep", !options.recommends(), "rows to copy from, and --top writes users");
  options.for_users.flags.require_file(options.for_users.path, "--for", "--for-");
}

void check_flags(const ScoreOptions& options, const Team& team) {
  check_log_flags(options.input, options.log, options.recommends());
  check_recommending_flags(options);
  const bool has_candidates = !options.candidates.empty();
  const bool ranks = options.top > 0;
  if (has_candidates != ranks && !(ranks && options.recommends()))
    throw InputError("--candidates and --top go together.\n  Give both to rank, or neither to score.");
  options.candidates_flags.require_file(options.candidates, "--candidates", "--candidates-");
  if (!ranks && options.excludes_seen)
    throw InputError("--exclude-seen is for ranking.\n  Add --candidates and --top.");
  if ((ranks || options.recommends()) && !options.metrics.empty())
    throw InputError("--metrics is for scoring rows.\n  Leave it out when ranking.");
  const std::vector<std::string> files = files_read(options);
  const Index piped = std::count(files.begin(), files.end(), "-");
  if (options.input == "-" && options.candidates == "-")
    throw InputError("--input and --candidates cannot both be standard input.");
  if (piped > 1) throw InputError("only one file can be standard input.");
  if (team.size() > 1 && piped > 0)
    throw InputError("only one rank could read standard input.\n  Name a file that all of them see.");
  if (name_one_file(options.metrics, options.results.output))
    throw InputError("--metrics and --output name the same file.");
  for (const std::string& output : {options.results.output, options.metrics}) require_replaceable(output, files);
}

void require_same_files(const ScoreOptions& options, const SavedModel& model, Team& team) {
  if (team.size() == 1) return;
  std::string own = model.file.stored_checksum();
  std::error_code no_size;
  for (const std::string& input : files_read(options)) {
    for (const Path& part : list_parts(input)) own += fmt::format(" {}", std::filesystem::file_size(part, no_size));
  }
  const bool agrees = team.all_gather(own)[0] == own;
  team.together([&] {
    if (!agrees)
      throw InputError("its model, or the size of an input file, is not rank 0's.\n  Give all ranks the same files.");
  });
}

/// A comma before a space is part of a name.
std::vector<std::string> kept_columns(const ScoreOptions& options) {
  std::vector<std::string> names;
  for (const std::string& given : options.kept) {
    names.emplace_back();
    for (std::size_t at = 0; at < given.size(); ++at) {
      if (given[at] == ',' && given[at + 1] != ' ') {
        names.emplace_back();
      } else {
        names.back().push_back(given[at]);
      }
    }
  }
  return names;
}

class FileScorer {
 public:
  FileScorer(const ScoreOptions& options, const LoadedModel& model, ThreadPool& pool, Team& team)
      : options_(options),
        model_(model),
        pool_(pool),
        team_(team),
        kept_(kept_columns(options)),
        blend_(parse_blend(options.blend)),
        scoring_(model.config.schema.tasks, blend_),
        scorer_(model.weights, pool, options.batch_size) {}

  // Chunks go to the ranks in turn, and a rank parses only its own.
  void score() {
    std::optional<ModelInput> input;
    std::optional<Explanation> explanation;
    ResultColumns columns = with_scores({});
    team_.together([&] {
      if (options_.explain || options_.explain_top > 0)
        explanation.emplace(model_, options_.explain_top > 0 ? options_.explain_top : 3).add_columns(columns);
      input.emplace(model_, input_opener(), model_.config.schema.for_scoring(),
                    RowOptions{.needs_labels = false, .keeps_groups = true, .kept = kept_}, pool_);
      if (!options_.metrics.empty()) require_labels(*input, "--metrics");
    });
    std::optional<OutputFile> figures;
    team_.lead([&] {
      if (!options_.metrics.empty()) figures.emplace(options_.metrics);
    });
    ResultFile file = start(columns);
    FileMetrics metrics(input->plan());
    const Index blocks = team_.largest(std::max<Index>(ModelInput::kChunkBlocks / team_.size(), 4 * pool_.workers()));
    for (Index done = 0, turn = team_.rank();; turn = team_.size() - 1) {
      bool has_chunk = false;
      team_.together([&] {
        input->skip(turn * blocks);
        has_chunk = input->read(blocks);
      });
      if (team_.largest(has_chunk ? 1 : 0) == 0) break;
      const std::vector<Index> counts = team_.all_to_all(std::vector(team_.size(), input->rows().rows()));
      std::string cells;
      std::string labelled;
      team_.together([&] {
        score_chunk(*input, explanation, std::accumulate(counts.begin(), counts.begin() + team_.rank(), done), cells,
                    labelled);
      });
      const Index rows = std::accumulate(counts.begin(), counts.end(), Index{0});
      file.write(cells, rows);
      collect(team_, labelled, [&](const std::string& part) { metrics.add(part); });
      done += rows;
    }
    finish(file, "scored");
    warn(input->suspicions());
    team_.lead([&] {
      const nlohmann::ordered_json json = metrics.report(model_.weights.label_deviations());
      if (!figures) return;
      figures->write(json.dump(2) + "\n");
      figures->commit();
    });
  }

  // Ranking a row costs far more than parsing it, so each rank parses all, and takes a share of each slice.
  void rank() {
    std::optional<RowRanker> ranker;
    team_.together([&] {
      ranker.emplace(model_, input_opener(),
                     catalogue_opener(options_.candidates, options_.candidates_flags, options_.read.encoding, model_),
                     RankOptions{options_.top, options_.excludes_seen, kept_, blend_}, pool_);
    });
    ResultFile file = start(with_scores(
        {{"row", ResultColumn::kInteger}, {"rank", ResultColumn::kInteger}, {"item", ResultColumn::kText}}));
    if (const std::string doubt = doubt_about_sampling(model_.config); !doubt.empty()) warn({doubt});
    ModelInput& input = ranker->input();
    const Index slice = ceil_div(Index{1} << 17, ranker->catalogue().rows().rows());
    bool more = true;
    bool has_doubted = false;
    for (Index done = 0; team_.together([&] { more = input.read(); }), more; done += input.rows().rows()) {
      if (const std::string doubt = ranker->doubt_about_seen(); !doubt.empty() && !std::exchange(has_doubted, true))
        warn({doubt});
      file.write_shared(input.rows().rows(), slice,
                        [&](Index first, Index end) { return rank_rows(*ranker, first, end, done); });
    }
    finish(file, "ranked the candidates for");
    warn(ranker->catalogue().suspicions());
    warn(input.suspicions());
  }

  /// Throws InputError if the model has proved damaged.
  void await_verification() {
    if (verification_.valid()) verification_.get();
  }

 private:
  OpenRecords input_opener() const {
    if (!options_.log.events.empty())
      return log_opener(options_.log, options_.read, options_.input_flags, kept_, model_.config, pool_);
    ReadOptions read = options_.read;
    read.keeps_empty_rows = true;
    return file_opener(options_.input, read, model_.config, options_.input_flags);
  }

  static void warn(const std::vector<std::string>& warnings) {
    for (const std::string& warning : warnings) log_warning("{}", warning);
  }

  ResultColumns with_scores(ResultColumns columns) const {
    for (const std::string& name : scoring_.column_names()) columns.push_back({name, ResultColumn::kFloat});
    return columns;
  }

  ResultFile start(ResultColumns columns) {
    for (const std::string& name : kept_) columns.push_back({name, ResultColumn::kText});
    if (!options_.skips_verifying) verification_ = std::async(std::launch::async, [this] { model_.verify(); });
    return {options_.results, columns, team_};
  }

  void finish(ResultFile& file, std::string_view done) {
    team_.together([&] { await_verification(); });
    file.commit(done);
  }

  void score_chunk(const ModelInput& input, const std::optional<Explanation>& explanation, Index earlier_rows,
                   std::string& cells, std::string& labelled) {
    const Dataset& rows = input.rows();
    Scorer::Attention attention;
    const std::vector<float> predictions = scorer_.predict(rows, input.maps(), explanation ? &attention : nullptr);
    rows.for_rows([&](Index row) {
      const std::span<const float> own = scoring_.of_row(predictions, row);
      append_number(scoring_.blended(own, earlier_rows + row, input.source().name()), cells);
      for (const float score : scoring_.of_tasks(own)) append_number(score, cells);
      if (explanation) explanation->append_cells(input, attention, row, cells);
      cells += input.kept(row);
    });
    labelled = FileMetrics::labelled_rows(rows, predictions);
  }

  std::string rank_rows(RowRanker& ranker, Index first, Index end, Index earlier_rows) {
    std::string cells;
    Index row = first;
    for (const Recommendation& best : ranker.best(scorer_, first, end, earlier_rows)) {
      for (Index rank = 0; rank < std::ssize(best.places); ++rank) {
        append_number(earlier_rows + row + 1, cells);
        append_number(rank + 1, cells);
        PackedCell{ranker.item(best.places[rank])}.append_to(cells);
        append_number(best.scores[rank], cells);
        for (const float score : best.task_scores_at(rank)) append_number(score, cells);
        cells += ranker.input().kept(row);
      }
      ++row;
    }
    return cells;
  }

  const ScoreOptions& options_;
  const LoadedModel& model_;
  ThreadPool& pool_;
  Team& team_;
  std::vector<std::string> kept_;
  BlendOverrides blend_;
  Scoring scoring_;
  Scorer scorer_;
  std::future<void> verification_;
};

}  // namespace

void score_file(const ScoreOptions& options, Device& device, Team& team) {
  std::unique_ptr<LoadedModel> model;
  team.together([&] {
    check_flags(options, team);
    model = load_model(options.model, device.backends(), true);
    blend_of(model->config.schema.tasks, parse_blend(options.blend));  // All ranks share its refusal.
  });
  require_same_files(options, *model, team);
  log_scoring_kernels(model->weights);
  if (options.recommends()) return recommend_to_file(options, *model, *device.pool, team);
  FileScorer scorer(options, *model, *device.pool, team);
  try {
    if (options.candidates.empty()) return scorer.score();
    scorer.rank();
  } catch (const RunError&) {
    scorer.await_verification();  // damage is the likelier cause of a score that is not a number
    throw;
  }
}

}  // namespace din

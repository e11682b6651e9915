// The files of a run's folder, and the proof that din wrote them. Nothing else there is ever replaced or removed.
#pragma once

#include <vector>

#include "io/files.h"

namespace din {

inline constexpr const char* kMetricsFile = "metrics.json";
inline constexpr const char* kReportFile = "report.html";
inline constexpr const char* kJournalFile = "progress.jsonl";
/// While this exists, the folder's model is not the one that the run will end with.
inline constexpr const char* kUnfinishedMark = "checkpoints/.unfinished";
/// A stopped run leaves its best model here if model/ holds that of an earlier run.
inline constexpr const char* kBestSoFarFolder = "checkpoints/best";

/// Returns the run's checkpoints, oldest first.
std::vector<Path> list_checkpoints(const Path& run);

/// Returns what the run's model/ and state/ hold that din did not write, as paths that start in `run`.
std::vector<Path> foreign_model_files(const Path& run);

/// Throws InputError if a run in that folder would replace or remove anything that din did not write.
void require_only_own_files(const Path& run);

}  // namespace din

#pragma once

#include <string>
#include <vector>

#include "data/formats/read_options.h"
#include "io/files.h"

namespace din {

/// The files behind a path, in order of name: itself, a folder's at any depth, or a glob's. In a folder, names that
/// start with a dot or an underscore are no parts. A file that links lead to is listed once. `-` stands for standard
/// input.
std::vector<Path> list_parts(const Path& path);

/// Several inputs, each a file, a folder or a glob, go by one path, which messages show as "a + b". Any function that
/// takes a path of parts takes that.
std::string join_inputs(const std::vector<std::string>& inputs);
std::vector<std::string> split_inputs(const Path& path);

/// Does the same without the parts of the journal in the folder `skipped`, which may be empty.
std::vector<Path> list_parts(const Path& path, const Path& skipped);

/// din_serve names its journal's parts so. They are JSON Lines, whatever the other parts of a log are.
inline constexpr std::string_view kJournalPrefix = "journal-";

bool is_journal_part(const Path& part);

/// Returns the columns that a part has from its folders, such as `day=2024-03-01`, as Hive and Spark write them. Only
/// the folders within `path`, or from the first wildcard of that glob on, count.
std::vector<ColumnSetting> partition_columns(const Path& path, const Path& part);

}  // namespace din

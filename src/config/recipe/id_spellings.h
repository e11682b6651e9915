// Checks for one id that is spelled in two ways.
#pragma once

#include "data/rows/vocabulary.h"

namespace din {

/// Ids are compared byte by byte, since "aB" and "Ab" may well be two. This names a pair that may be meant as one.
void warn_of_twins(const std::string& path, const std::string& column, const Vocabulary& ids);

/// Throws InputError if a tenth of the log's ids that meet a table's do so only in another spelling, as 1000 meets
/// 1,000.
void require_keys_alike(const std::string& log, const Vocabulary& in_log, const std::string& table,
                        const Vocabulary& in_table);

}  // namespace din

// --where and --derive, which SQLite evaluates.
#pragma once

#include "data/formats/source.h"

namespace din {

/// A caller that wants this column also gets the rows that fail `options.where`. It is null in all other rows.
inline constexpr const char* kFilteredColumn = "@filtered";

/// Returns the rows of `open` that pass `options.where`, with the columns of `options.derived` among those that can be
/// wanted. Throws InputError for an expression that is not valid, or that names a column which the rows lack.
std::unique_ptr<RecordSource> open_with_expressions(const OpenRecords& open, const ReadOptions& options,
                                                    const std::vector<WantedColumn>& columns);

/// Returns a column's name as an expression writes it.
std::string sql_name(const std::string& name);

/// Returns the columns that the expressions of `options` read.
std::vector<std::string> columns_in_expressions(const ReadOptions& options);

}  // namespace din

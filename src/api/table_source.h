#pragma once

#include <din/c_api.h>

#include "data/formats/source.h"

namespace din {

/// Reads a caller's table, which must outlive the source and its blocks. Throws InputError if it is inconsistent.
std::unique_ptr<RecordSource> open_table(const din_table* table, FileSyntax syntax);

}  // namespace din

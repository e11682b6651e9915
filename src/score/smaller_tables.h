#pragma once

#include <string>

#include "core/tensor.h"
#include "io/files.h"

namespace din {

/// Writes a copy of a model whose embedding tables have 8 or 16 bits for each weight, into a new folder. A table that
/// is too narrow to gain stays as it is. Returns a line about the tables' bytes, for people. Throws InputError or
/// RunError.
std::string write_with_smaller_tables(const Path& model_folder, Index bits, const Path& output);

}  // namespace din

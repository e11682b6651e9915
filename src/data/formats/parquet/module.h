// The entry points of lib/libdin_parquet.so, which holds all that needs Arrow's libraries.
#pragma once

#include <cstddef>

#include "data/formats/arrow_abi.h"
#include "data/formats/encoders.h"

/// Streams those top-level columns of a file whose entries in `wanted` are not 0, or all if it is null. The stream
/// takes over `descriptor`. Returns false, with a reason in `error`, and never throws.
extern "C" bool din_open_parquet_v1(int descriptor, const char* wanted, ArrowArrayStream* stream, char* error,
                                    std::size_t error_size);

/// A new encoder, which the caller owns. Numbers are int64 and float32. Failures throw std::exception.
extern "C" din::Encoder* din_encode_parquet_v2(const din::ResultColumns* columns);

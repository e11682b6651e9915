#pragma once

#include <stdexcept>

namespace din {

/// The user's usage, config, data or model file is wrong. Exit status 2.
/// The message gives the place and the cause, then the way out on a line of its own.
class InputError : public std::runtime_error {
  using std::runtime_error::runtime_error;
};

/// A valid job failed while running: disk, device, or a loss that is not finite. Exit status 1.
class RunError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// Training has made a loss or a weight that is not finite.
class Diverged : public RunError {
  using RunError::RunError;
};

/// The process is to end with this status, and all that there is to say has been said.
struct Exit {
  int status;
};

/// An operation was wired to values that it cannot take: a bug in a model, never in the user's input.
class ShapeError : public std::logic_error {
  using std::logic_error::logic_error;
};

}  // namespace din

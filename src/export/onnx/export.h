#pragma once

#include <string>
#include <vector>

namespace din {

struct ExportOptions {
  std::string model;
  std::string output;
  std::vector<std::string> blend;  // each as NAME=WEIGHT
  bool external_data = false;      // Weights of 1 GiB or more are external in any case.
  bool has_one_history = false;    // All rows are candidates for one user, whose histories are given once.
};

/// Writes a saved model as ONNX, with the inputs of serve/flat_inputs.h. Returns a list of those, for people.
std::string export_onnx(const ExportOptions& options);

}  // namespace din

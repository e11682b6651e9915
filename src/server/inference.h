// The Open Inference Protocol over HTTP, with its extension for binary tensors.
#pragma once

#include <din/c_api.h>

#include <deque>
#include <map>

#include "api/service.h"
#include "server/json_body.h"
#include "server/message.h"

namespace din {

/// One of the three is in use.
struct TensorValues {
  std::vector<std::string> texts;
  std::vector<std::int64_t> integers;
  std::vector<double> numbers;
};

/// The tensors of one request, as a table of columns. A column NAME is a list for each row if there is NAME__offsets,
/// or if its shape is [rows, length]. NAME__inner_offsets then makes each item a list again.
class InferenceRequest {
 public:
  /// Throws InputError, or a Refusal beyond `most_rows`.
  InferenceRequest(const HttpRequest& request, Index most_rows);

  /// It lasts as long as this.
  const din_table& table() const { return table_; }

  /// Throws InputError if the request asks for an output that the model lacks.
  HttpAnswer answer(const std::string& model_name, const Scores& scores) const;

 private:
  struct Tensor : TensorValues {
    int type = DIN_TEXT;
    std::vector<Index> shape;
    Index size = 1;
    std::vector<const char*> pointers;  // to the texts
  };

  /// Takes any binary data from the front of `binary`.
  void read_tensor(const JsonValue& input, std::string_view& binary);
  const std::vector<std::int64_t>* offsets_named(const std::string& name) const;
  void add_column(const std::string& name, Tensor& tensor);

  JsonBody json_;
  std::map<std::string, Tensor> tensors_;
  std::deque<std::vector<std::int64_t>> even_offsets_;
  std::vector<din_column> columns_;
  din_table table_{};
};

/// Returns a model's metadata, with its inputs and outputs.
std::string describe_for_inference(const std::string& model_name, const Schema& schema);

}  // namespace din

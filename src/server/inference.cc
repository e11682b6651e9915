#include "server/inference.h"

#include <fmt/ranges.h>
#include <algorithm>
#include <charconv>
#include <cstring>
#include <set>

#include "core/log.h"
#include "core/raw_bytes.h"
#include "io/section.h"
#include "io/text.h"

namespace din {
namespace {

constexpr const char* kOffsets = "__offsets";
constexpr const char* kInnerOffsets = "__inner_offsets";

template <class Number>
Number number_written(std::string_view text, std::string_view name) {
  Number number = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  if (error != std::errc() || end != text.data() + text.size())
    throw InputError(fmt::format("{} cannot be {}.", name, quote(text)));
  return number;
}

Index count_in(std::string_view text, std::string_view name) {
  const Index count = number_written<std::int32_t>(text, name);
  if (count < 0) throw InputError(fmt::format("{} cannot be {}.", name, count));
  return count;
}

std::string_view take_bytes(std::string_view& bytes, std::size_t count, const std::string& name) {
  if (count > bytes.size())
    throw InputError(fmt::format("the binary data of {} ends {} bytes early.", quote(name), count - bytes.size()));
  return std::exchange(bytes, bytes.substr(count)).substr(0, count);
}

std::string_view json_part_of(const HttpRequest& request) {
  std::string_view body = request.body;
  return request.json_length.empty()
             ? body
             : take_bytes(body, count_in(request.json_length, "Inference-Header-Content-Length"), "the header");
}

template <class Number>
Number take_number(std::string_view& bytes, const std::string& name) {
  Number number = 0;
  const std::string_view own = take_bytes(bytes, sizeof number, name);
  std::memcpy(&number, own.data(), own.size());
  return number;
}

/// Calls `visit` with a number of that datatype. The caller has taken care of BYTES and BOOL.
template <class Visit>
void with_number_of(std::string_view type, const std::string& name, const Visit& visit) {
  const auto visits = [&](std::string_view own, auto number) { return type == own && (visit(number), true); };
  if (visits("INT64", std::int64_t{}) || visits("INT32", std::int32_t{}) || visits("INT16", std::int16_t{}) ||
      visits("INT8", std::int8_t{}) || visits("UINT64", std::uint64_t{}) || visits("UINT32", std::uint32_t{}) ||
      visits("UINT16", std::uint16_t{}) || visits("UINT8", std::uint8_t{}) || visits("FP32", float{}) ||
      visits("FP64", double{}))
    return;
  throw InputError(
      fmt::format("the input {} has the datatype {}.\n  Use BYTES, BOOL, FP32, FP64 or one of the integers.",
                  quote(name), quote(type)));
}

template <class Number>
void append_value(Number number, TensorValues& values) {
  if constexpr (std::is_floating_point_v<Number>) {
    values.numbers.push_back(number);
  } else if constexpr (std::is_same_v<Number, std::uint64_t>) {
    values.texts.push_back(std::to_string(number));
  } else {
    values.integers.push_back(number);
  }
}

/// As text, a boolean is the same id as in a file, and is 1 or 0 in a column of numbers.
const char* text_of_bool(bool value) { return value ? "true" : "false"; }

void read_binary(std::string_view bytes, std::string_view type, const std::string& name, TensorValues& values) {
  if (type == "BYTES") {
    while (!bytes.empty()) values.texts.emplace_back(take_bytes(bytes, take_number<std::uint32_t>(bytes, name), name));
    return;
  }
  if (type == "BOOL") {
    for (const char byte : bytes) values.texts.emplace_back(text_of_bool(byte != 0));
    return;
  }
  with_number_of(type, name, [&]<class Number>(Number) {
    while (!bytes.empty()) append_value(take_number<Number>(bytes, name), values);
  });
}

/// `data` is flat, or nested as its shape.
void read_data(const JsonValue& data, std::string_view type, const std::string& name, TensorValues& values) {
  for (const JsonValue& item : data.items) {
    if (item.kind == JsonValue::kList) {
      read_data(item, type, name, values);
    } else if (item.kind == JsonValue::kObject) {
      throw InputError(fmt::format("the data of {} holds an object.", quote(name)));
    } else if (type == "BYTES") {
      values.texts.emplace_back(item.kind == JsonValue::kNull ? "" : item.text);
    } else if (type == "BOOL") {
      values.texts.emplace_back(text_of_bool(
          item.kind == JsonValue::kBoolean ? item.text == "true" : number_written<std::uint8_t>(item.text, name) != 0));
    } else {
      with_number_of(type, name, [&]<class Number>(Number) {
        const std::string_view text = item.kind == JsonValue::kNull ? "nan" : item.text;
        append_value(
            item.kind == JsonValue::kBoolean ? static_cast<Number>(text == "true") : number_written<Number>(text, name),
            values);
      });
    }
  }
}

bool is_set(const JsonValue& owner, std::string_view parameter, bool otherwise) {
  const JsonValue* parameters = owner.find("parameters");
  const JsonValue* value = parameters != nullptr ? parameters->find(parameter) : nullptr;
  return value != nullptr ? value->require(JsonValue::kBoolean, parameter).text == "true" : otherwise;
}

/// Returns each one's place among `names`, and whether it is to be binary.
std::map<std::size_t, bool> wanted_outputs(const JsonValue& request, const std::vector<std::string>& names) {
  const bool are_binary = is_set(request, "binary_data_output", false);
  std::map<std::size_t, bool> wanted;
  const JsonValue* outputs = request.find("outputs");
  if (outputs == nullptr || outputs->require(JsonValue::kList, "\"outputs\"").items.empty()) {
    for (std::size_t output = 0; output < names.size(); ++output) wanted[output] = are_binary;
    return wanted;
  }
  for (const JsonValue& output : outputs->items) {
    const std::string_view name = output.member("name", JsonValue::kText).text;
    const auto found = std::ranges::find(names, name);
    if (found == names.end())
      throw InputError(fmt::format("the model has no output {}.{}", quote(name), suggest(name, names)));
    wanted[found - names.begin()] = is_set(output, "binary_data", are_binary);
  }
  return wanted;
}

}  // namespace

InferenceRequest::InferenceRequest(const HttpRequest& request, Index most_rows) : json_(json_part_of(request)) {
  std::string_view binary = std::string_view(request.body).substr(json_part_of(request).size());
  for (const JsonValue& input : json_.root().member("inputs", JsonValue::kList).items) read_tensor(input, binary);
  if (!binary.empty())
    throw InputError(fmt::format("{} bytes follow the last tensor.\n  Check each binary_data_size.", binary.size()));
  for (auto& [name, tensor] : tensors_) {
    if (!name.ends_with(kOffsets) && !name.ends_with(kInnerOffsets)) add_column(name, tensor);
  }
  if (columns_.empty()) throw InputError("\"inputs\" has no column.\n  GET the model's own route for their names.");
  if (table_.rows > most_rows)
    throw Refusal(kTooLarge, fmt::format("the request has {} rows, and the limit is {}.", table_.rows, most_rows));
  table_.column_count = std::ssize(columns_);
  table_.columns = columns_.data();
}

void InferenceRequest::read_tensor(const JsonValue& input, std::string_view& binary) {
  const std::string name(input.require(JsonValue::kObject, "an input").member("name", JsonValue::kText).text);
  if (tensors_.contains(name) || !is_text(name))
    throw InputError(fmt::format("the input {} occurs twice, or is no text.", quote(name)));
  Tensor& tensor = tensors_[name];
  for (const JsonValue& extent : input.member("shape", JsonValue::kList).items) {
    tensor.shape.push_back(count_in(extent.text, "an extent of " + quote(name)));
    tensor.size *= tensor.shape.back();
    if (tensor.shape.size() > 2)
      throw InputError(fmt::format("the input {} has more than two extents.\n  Give its values flat, with {}{}.",
                                   quote(name), name, kOffsets));
  }
  const std::string_view type = input.member("datatype", JsonValue::kText).text;
  const JsonValue* parameters = input.find("parameters");
  if (const JsonValue* size = parameters != nullptr ? parameters->find("binary_data_size") : nullptr) {
    read_binary(take_bytes(binary, count_in(size->text, "binary_data_size"), name), type, name, tensor);
  } else {
    read_data(input.member("data", JsonValue::kList), type, name, tensor);
  }
  const std::size_t count = tensor.texts.size() + tensor.integers.size() + tensor.numbers.size();
  if (tensor.shape.empty() || static_cast<Index>(count) != tensor.size)
    throw InputError(fmt::format("the input {} has {} values, and the shape [{}].", quote(name), count,
                                 fmt::join(tensor.shape, ", ")));
  for (const std::string& text : tensor.texts) {
    if (!is_text(text)) throw InputError(fmt::format("the input {} holds bytes that are not UTF-8 text.", quote(name)));
    tensor.pointers.push_back(text.c_str());
  }
  if (tensor.texts.empty()) tensor.type = tensor.numbers.empty() ? DIN_INT64 : DIN_DOUBLE;
}

const std::vector<std::int64_t>* InferenceRequest::offsets_named(const std::string& name) const {
  const auto found = tensors_.find(name);
  if (found == tensors_.end()) return nullptr;
  const std::vector<std::int64_t>& offsets = found->second.integers;
  if (offsets.empty() || offsets[0] != 0 || !std::is_sorted(offsets.begin(), offsets.end()))
    throw InputError(fmt::format("{} must be signed integers that start at 0 and never fall.", quote(name)));
  return &offsets;
}

void InferenceRequest::add_column(const std::string& name, Tensor& tensor) {
  const std::vector<std::int64_t>* offsets = offsets_named(name + kOffsets);
  const std::vector<std::int64_t>* inner = offsets_named(name + kInnerOffsets);
  if (offsets == nullptr && tensor.shape.size() == 2 && tensor.shape[1] > 1) {
    offsets = &even_offsets_.emplace_back();
    for (Index row = 0; row <= tensor.shape[0]; ++row) even_offsets_.back().push_back(row * tensor.shape[1]);
  }
  if (inner != nullptr && (offsets == nullptr || offsets->back() + 1 != std::ssize(*inner)))
    throw InputError(fmt::format("{} needs one more entry than the last of {} says.", quote(name + kInnerOffsets),
                                 quote(name + kOffsets)));
  const Index rows = offsets != nullptr ? std::ssize(*offsets) - 1 : tensor.size;
  if (!columns_.empty() && rows != table_.rows)
    throw InputError(fmt::format("the input {} has {} rows, and {} has {}.\n  A list for each row needs NAME{} too.",
                                 quote(name), rows, quote(columns_[0].name), table_.rows, kOffsets));
  table_.rows = rows;
  const void* values = tensor.pointers.data();
  if (tensor.type != DIN_TEXT)
    values = tensor.type == DIN_INT64 ? static_cast<const void*>(tensor.integers.data()) : tensor.numbers.data();
  columns_.push_back({name.c_str(), tensor.type, values, tensor.size, offsets != nullptr ? offsets->data() : nullptr,
                      inner != nullptr ? inner->data() : nullptr});
}

HttpAnswer InferenceRequest::answer(const std::string& model_name, const Scores& scores) const {
  std::vector<std::string> names{"score"};
  for (const std::string& task : scores.tasks) names.push_back("score_" + task);
  std::string json = R"({"model_version":"1","model_name":)";
  append_json_text(model_name, json);
  if (const JsonValue* id = json_.root().find("id"))
    append_json_text(id->kind == JsonValue::kText ? id->text : id->id("\"id\""), json += R"(,"id":)");
  json += R"(,"outputs":[)";
  std::string binary;
  for (const auto& [output, is_binary] : wanted_outputs(json_.root(), names)) {
    std::vector<float> values = scores.blended;
    for (std::size_t row = 0; output > 0 && row < values.size(); ++row)
      values[row] = scores.of_tasks[row * scores.tasks.size() + output - 1];
    append_json_text(names[output], json += json.ends_with('[') ? R"({"name":)" : R"(,{"name":)");
    json += fmt::format(R"(,"datatype":"FP32","shape":[{}],)", values.size());
    if (is_binary) {
      json += fmt::format(R"("parameters":{{"binary_data_size":{}}}}})", raw_bytes(values).size());
      binary += raw_bytes(values);
      continue;
    }
    json += R"("data":[)";
    for (const float& value : values) append_json_number(value, json += &value == values.data() ? "" : ",");
    json += "]}";
  }
  json += "]}";
  if (binary.empty()) return {200, json};
  return {200, json + binary, "application/octet-stream", json.size()};
}

std::string describe_for_inference(const std::string& model_name, const Schema& schema) {
  Json json{{"name", model_name}, {"versions", {"1"}}, {"platform", "din"}};
  std::set<std::string> named;
  const auto add = [&](const char* list, const std::string& name, const char* type) {
    if (named.insert(list + name).second) json[list].push_back({{"name", name}, {"datatype", type}, {"shape", {-1}}});
  };
  const auto add_input = [&](const InputColumn& column, int lists) {
    const bool holds_numbers = column.forest ? column.forest->forest.columns[column.forest_word / 2].categories.empty()
                                             : column.kind == InputColumn::kNumber;
    add("inputs", column.name, holds_numbers ? "FP64" : "BYTES");
    lists += column.is_bag() ? 1 : 0;
    if (lists > 0) add("inputs", column.name + kOffsets, "INT64");
    if (lists > 1) add("inputs", column.name + kInnerOffsets, "INT64");
  };
  for (const InputColumn& column : schema.row_features()) add_input(column, 0);
  for (const HistorySpec& history : schema.for_scoring().histories) {
    for (const InputColumn& column : history.lists()) add_input(column, 1);
  }
  for (const std::string& name : Scoring(schema.tasks).column_names()) add("outputs", name, "FP32");
  return json.dump();
}

}  // namespace din

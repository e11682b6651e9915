#include "export/onnx/graph.h"

#include <onnx/defs/attr_proto_util.h>

#include "core/errors.h"
#include "core/raw_bytes.h"

namespace din {
namespace {

onnx::TypeProto::Tensor& declare(onnx::ValueInfoProto& value, const std::string& name, int type) {
  value.set_name(name);
  value.mutable_type()->mutable_tensor_type()->set_elem_type(type);
  return *value.mutable_type()->mutable_tensor_type();
}

void set_entry(onnx::StringStringEntryProto& entry, const std::string& key, const std::string& value) {
  entry.set_key(key);
  entry.set_value(value);
}

}  // namespace

OnnxGraph::OnnxGraph(Path path, bool external_data) : path_(std::move(path)), graph_(model_.mutable_graph()) {
  if (external_data) data_.emplace(pair_.emplace(path_.parent_path()).add(path_.filename().string() + ".data"));
  model_.set_ir_version(8);
  model_.set_producer_name("din");
  graph_->set_name("din");
  for (const auto& [domain, version] : {std::pair("", 17), std::pair("ai.onnx.ml", 3)}) {
    onnx::OperatorSetIdProto& set = *model_.add_opset_import();
    set.set_domain(domain);
    set.set_version(version);
  }
}

OnnxGraph::Name OnnxGraph::input(const Name& name, int type, const std::string& rows, Index width) {
  for (const onnx::ValueInfoProto& known : graph_->input()) {
    if (known.name() == name) return name;
  }
  onnx::TensorShapeProto& shape = *declare(*graph_->add_input(), name, type).mutable_shape();
  shape.add_dim()->set_dim_param(rows);
  if (width > 0) shape.add_dim()->set_dim_value(width);
  return name;
}

onnx::TensorProto& OnnxGraph::constant(int type) {
  onnx::TensorProto& tensor = *model_.mutable_graph()->add_initializer();
  tensor.set_name(new_name());
  tensor.set_data_type(type);
  return tensor;
}

OnnxGraph::Name OnnxGraph::weight(const TensorSource& source) {
  if (weights_.contains(source.name)) return weights_[source.name];
  onnx::TensorProto& tensor = constant(onnx::TensorProto::FLOAT);
  tensor.set_name("din/" + source.name);
  tensor.mutable_dims()->Add(source.shape.begin(), source.shape.end());
  source.for_pieces([&](std::span<const float> piece) {
    const std::string_view bytes = raw_bytes(piece);
    if (data_) return data_->write(bytes);
    tensor.mutable_raw_data()->append(bytes);
  });
  if (data_) {
    tensor.set_data_location(onnx::TensorProto::EXTERNAL);
    set_entry(*tensor.add_external_data(), "location", path_.filename().string() + ".data");
    set_entry(*tensor.add_external_data(), "offset", std::to_string(data_size_));
    set_entry(*tensor.add_external_data(), "length", std::to_string(float_bytes(source.size())));
    data_size_ += float_bytes(source.size());
  }
  return weights_[source.name] = tensor.name();
}

OnnxGraph::Name OnnxGraph::integers(const Integers& values) {
  onnx::TensorProto& tensor = constant(onnx::TensorProto::INT64);
  tensor.add_dims(std::ssize(values));
  tensor.mutable_int64_data()->Add(values.begin(), values.end());
  return tensor.name();
}

OnnxGraph::Name OnnxGraph::doubles(const std::vector<double>& values) {
  onnx::TensorProto& tensor = constant(onnx::TensorProto::DOUBLE);
  tensor.add_dims(std::ssize(values));
  tensor.mutable_double_data()->Add(values.begin(), values.end());
  return tensor.name();
}

OnnxGraph::Name OnnxGraph::smallest(const Name& x, const Name& count) {
  Name values = op("TopK", {x, count}, {{"largest", 0}});
  graph_->mutable_node()->rbegin()->add_output(new_name());
  return values;
}

OnnxGraph::Name OnnxGraph::integer(Index value) {
  onnx::TensorProto& tensor = constant(onnx::TensorProto::INT64);
  tensor.add_int64_data(value);
  return tensor.name();
}

OnnxGraph::Name OnnxGraph::number(float value) {
  onnx::TensorProto& tensor = constant(onnx::TensorProto::FLOAT);
  tensor.add_float_data(value);
  return tensor.name();
}

OnnxGraph::Name OnnxGraph::op(const std::string& type, const Names& inputs, const Attributes& attributes) {
  onnx::NodeProto& node = *graph_->add_node();
  node.set_op_type(type);
  if (type == "LabelEncoder") node.set_domain("ai.onnx.ml");
  node.mutable_input()->Add(inputs.begin(), inputs.end());
  node.add_output(new_name());
  for (const auto& attribute : attributes)
    *node.add_attribute() =
        std::visit([&](const auto& value) { return onnx::MakeAttribute(attribute.first, value); }, attribute.second);
  return node.output(0);
}

std::pair<OnnxGraph::Name, OnnxGraph::Name> OnnxGraph::scan(const Name& start, const Names& sequences,
                                                            const Body& body) {
  onnx::GraphProto inner;
  inner.set_name(new_name());
  Names step(1 + sequences.size());
  for (Name& name : step) declare(*inner.add_input(), name = new_name(), onnx::TensorProto::FLOAT);
  onnx::GraphProto* outer = std::exchange(graph_, &inner);
  const Name next = body(step[0], {step.begin() + 1, step.end()});
  for (const Name& name : {next, op("Identity", {next})}) declare(*inner.add_output(), name, onnx::TensorProto::FLOAT);
  graph_ = outer;

  Names inputs{start};
  inputs.insert(inputs.end(), sequences.begin(), sequences.end());
  const Name last = op("Scan", inputs,
                       {{"num_scan_inputs", std::ssize(sequences)},
                        {"scan_input_axes", Integers(sequences.size(), 1)},
                        {"scan_output_axes", Integers{1}}});
  onnx::NodeProto& node = *graph_->mutable_node()->rbegin();
  *node.add_attribute() = onnx::MakeAttribute("body", inner);
  node.add_output(new_name());
  return {last, node.output(1)};
}

void OnnxGraph::output(const Name& name, const Name& scores, Index width) {
  op("Identity", {scores});
  graph_->mutable_node()->rbegin()->set_output(0, name);
  onnx::TensorShapeProto& shape = *declare(*graph_->add_output(), name, onnx::TensorProto::FLOAT).mutable_shape();
  shape.add_dim()->set_dim_param("rows");
  if (width > 0) shape.add_dim()->set_dim_value(width);
}

void OnnxGraph::save(const Metadata& metadata) {
  for (const auto& [key, value] : metadata) set_entry(*model_.add_metadata_props(), key, value);
  if (model_.ByteSizeLong() > INT_MAX)
    throw InputError(path_.string() +
                     ": the model needs more than the 2 GiB that an ONNX file can hold.\n  Add --external-data. If "
                     "that is not enough, hash the tables with the largest vocabularies.");
  OutputFile file(pair_ ? pair_->add(path_.filename().string()) : path_);
  file.write(model_.SerializeAsString());
  if (data_) data_->commit();
  file.commit();
  if (pair_) pair_->commit();
}

}  // namespace din

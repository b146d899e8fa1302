#pragma once

#include <onnx.pb.h>

#include <set>
#include <unordered_map>

#include "clients/onnx/tensor_reader.hpp"

namespace tenon::onnx {

// The names that a graph, a branch or a function's body can see.
struct Scope {
  Scope* outer = nullptr;
  int64_t opset = 0;
  Attributes call_attributes;
  std::unordered_map<std::string, Symbol> symbols;
  std::unordered_map<std::string, const ::onnx::TensorProto*> initializers;  // read on first use
  std::set<std::string> left_out;  // the function's inputs that its call does not give
  std::unordered_map<std::string, std::string> withheld;  // optional outputs, and whose they are
};

// Walks a model's nodes in order, inlining its functions and the branches that its Ifs take.
class GraphReader {
 public:
  GraphReader(const ::onnx::ModelProto& model, const std::filesystem::path& file,
              const RawWeights& weights, Builder& builder);

  // The scope holds the graph's inputs.
  std::vector<Symbol> read(const ::onnx::GraphProto& graph, Scope& scope);

 private:
  using Nodes = google::protobuf::RepeatedPtrField<::onnx::NodeProto>;

  void read_nodes(const Nodes& nodes, Scope& scope);
  std::vector<Symbol> read_node(const ::onnx::NodeProto& node, Scope& scope);
  std::vector<Symbol> call(const ::onnx::FunctionProto& function,
                           const std::vector<const Symbol*>& inputs, Attributes attributes,
                           int64_t opset);
  const Symbol& find(const std::string& name, Scope& scope);

  Builder& builder_;
  TensorReader tensors_;
  std::map<std::pair<std::string, std::string>, const ::onnx::FunctionProto*> functions_;
  std::set<const ::onnx::FunctionProto*> called_;
  size_t inlined_bytes_ = 0;
  size_t nodes_read_ = 0;
  size_t depth_ = 0;
};

std::set<std::string> unsupported_operators(const ::onnx::ModelProto& model);

// The version of ONNX's own operators, or `otherwise`.
int64_t opset_in(const google::protobuf::RepeatedPtrField<::onnx::OperatorSetIdProto>& imports,
                 int64_t otherwise);

}  // namespace tenon::onnx

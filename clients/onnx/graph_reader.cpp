#include "clients/onnx/graph_reader.hpp"

namespace tenon::onnx {
namespace {

constexpr size_t kMostNodes = 1 << 20;  // with functions inlined
constexpr size_t kDeepestNesting = 32;
constexpr size_t kMostInlinedBytes = 256 << 20;

bool is_standard(const std::string& domain) { return domain.empty() || domain == "ai.onnx"; }

const Operator* find_operator(const ::onnx::NodeProto& node) {
  static const auto by_name = [] {
    std::unordered_map<std::string_view, const Operator*> all;
    for (const auto group : {elementwise_operators(), shape_operators(), indexing_operators(),
                             layer_operators(), window_operators()}) {
      for (const Operator& entry : group) all[entry.name] = &entry;
    }
    return all;
  }();
  const auto found = by_name.find(node.op_type());
  return found != by_name.end() && is_standard(node.domain()) ? found->second : nullptr;
}

bool is_if(const ::onnx::NodeProto& node) {
  return node.op_type() == "If" && is_standard(node.domain());
}

bool is_left_out(const std::string& name, const Scope& scope) {
  return name.empty() || scope.left_out.contains(name) ||
         (scope.outer && is_left_out(name, *scope.outer));
}

Attributes attributes_of(const ::onnx::NodeProto& node, const Scope& scope) {
  Attributes attributes;
  for (const auto& attribute : node.attribute()) {
    if (attribute.ref_attr_name().empty()) {
      attributes[attribute.name()] = &attribute;
    } else if (const auto passed = scope.call_attributes.find(attribute.ref_attr_name());
               passed != scope.call_attributes.end()) {
      attributes[attribute.name()] = passed->second;
    } else {
      // Its default, if the function has one, is in a field that older schemas cannot read.
      unsupported("the call leaves out the function's attribute {}", attribute.ref_attr_name());
    }
  }
  return attributes;
}

}  // namespace

int64_t opset_in(const google::protobuf::RepeatedPtrField<::onnx::OperatorSetIdProto>& imports,
                 int64_t otherwise) {
  for (const auto& entry : imports) {
    if (is_standard(entry.domain())) return entry.version();
  }
  return otherwise;
}

std::set<std::string> unsupported_operators(const ::onnx::ModelProto& model) {
  std::set<std::pair<std::string, std::string>> functions;
  std::vector lists{&model.graph().node()};
  for (const auto& function : model.functions()) {
    functions.emplace(function.domain(), function.name());
    lists.push_back(&function.node());
  }
  std::set<std::string> names;
  for (size_t next = 0; next < lists.size(); ++next) {
    for (const auto& node : *lists[next]) {
      for (const auto& attribute : node.attribute()) {
        if (attribute.has_g()) lists.push_back(&attribute.g().node());
      }
      if (find_operator(node) || is_if(node) || functions.contains({node.domain(), node.op_type()}))
        continue;
      names.insert(is_standard(node.domain()) ? node.op_type()
                                              : node.domain() + "." + node.op_type());
    }
  }
  return names;
}

GraphReader::GraphReader(const ::onnx::ModelProto& model, const std::filesystem::path& file,
                         const RawWeights& weights, Builder& builder)
    : builder_(builder), tensors_(file, weights) {
  for (const auto& function : model.functions()) {
    if (!functions_.try_emplace({function.domain(), function.name()}, &function).second) {
      unsupported("overloads of the function {} are not supported", function.name());
    }
  }
}

std::vector<Symbol> GraphReader::read(const ::onnx::GraphProto& graph, Scope& scope) {
  if (graph.sparse_initializer_size() != 0) unsupported("sparse initializers are not supported");
  for (const auto& tensor : graph.initializer()) scope.initializers[tensor.name()] = &tensor;
  read_nodes(graph.node(), scope);
  std::vector<Symbol> outputs;
  for (const auto& output : graph.output()) outputs.push_back(find(output.name(), scope));
  return outputs;
}

void GraphReader::read_nodes(const Nodes& nodes, Scope& scope) {
  if (++depth_ > kDeepestNesting) {
    unsupported("functions and branches nest deeper than the limit of {}", kDeepestNesting);
  }
  for (const auto& node : nodes) {
    if (++nodes_read_ > kMostNodes)
      unsupported("the graph is above the limit of {} nodes", kMostNodes);
    std::vector<Symbol> outputs;
    try {
      outputs = read_node(node, scope);
    } catch (const Exception& error) {
      const std::string& label =
          node.name().empty() && node.output_size() ? node.output(0) : node.name();
      throw Exception(error.status(),
                      fmt::format("{} \"{}\": {}", node.op_type(), label, error.what()).c_str());
    }
    for (int i = 0; i < node.output_size(); ++i) {
      if (node.output(i).empty()) continue;
      if (i >= std::ssize(outputs)) {
        scope.withheld[node.output(i)] = fmt::format("output {} of {}", i, node.op_type());
      } else if (!scope.symbols.try_emplace(node.output(i), std::move(outputs[i])).second) {
        invalid("\"{}\" is defined twice", node.output(i));
      }
    }
  }
  --depth_;
}

std::vector<Symbol> GraphReader::read_node(const ::onnx::NodeProto& proto, Scope& scope) {
  std::vector<const Symbol*> inputs;
  for (const std::string& name : proto.input())
    inputs.push_back(is_left_out(name, scope) ? nullptr : &find(name, scope));
  while (!inputs.empty() && !inputs.back()) inputs.pop_back();
  Attributes attributes = attributes_of(proto, scope);
  if (const auto function = functions_.find({proto.domain(), proto.op_type()});
      function != functions_.end()) {
    return call(*function->second, inputs, std::move(attributes), scope.opset);
  }
  if (scope.opset < 1) invalid("the model does not say which version of ONNX's operators it uses");
  Node node(builder_, tensors_, scope.opset, inputs, attributes, proto.output_size());
  if (is_if(proto)) {
    const auto branch = attributes.find(node.single_integer(0) ? "then_branch" : "else_branch");
    if (branch == attributes.end()) invalid("a branch is missing");
    Scope inner{.outer = &scope, .opset = scope.opset, .call_attributes = scope.call_attributes};
    return read(branch->second->g(), inner);
  }
  const Operator& entry = *find_operator(proto);
  if (inputs.size() > entry.most_inputs)
    unsupported("input {} is not supported", inputs.size() - 1);
  entry.lower(node);
  return node.finish();
}

std::vector<Symbol> GraphReader::call(const ::onnx::FunctionProto& function,
                                      const std::vector<const Symbol*>& inputs,
                                      Attributes attributes, int64_t opset) {
  if (std::ssize(inputs) > function.input_size())
    invalid("the function takes {} inputs", function.input_size());
  // A first call costs no more than the file took to read.
  if (!called_.insert(&function).second) {
    inlined_bytes_ += function.ByteSizeLong();
    for (const auto& [name, attribute] : attributes) inlined_bytes_ += attribute->ByteSizeLong();
  }
  if (inlined_bytes_ > kMostInlinedBytes) {
    unsupported("inlining functions is above the limit of {} MiB", kMostInlinedBytes >> 20);
  }
  Scope body{.opset = opset_in(function.opset_import(), opset),
             .call_attributes = std::move(attributes)};
  for (int i = 0; i < function.input_size(); ++i) {
    if (i < std::ssize(inputs) && inputs[i]) {
      body.symbols[function.input(i)] = *inputs[i];
    } else {
      body.left_out.insert(function.input(i));
    }
  }
  read_nodes(function.node(), body);
  std::vector<Symbol> outputs;
  for (const std::string& name : function.output()) outputs.push_back(find(name, body));
  return outputs;
}

const Symbol& GraphReader::find(const std::string& name, Scope& innermost) {
  for (Scope* scope = &innermost; scope; scope = scope->outer) {
    if (const auto symbol = scope->symbols.find(name); symbol != scope->symbols.end())
      return symbol->second;
    if (const auto tensor = scope->initializers.find(name); tensor != scope->initializers.end()) {
      return scope->symbols[name] = tensors_.read(builder_, *tensor->second);
    }
    if (const auto output = scope->withheld.find(name); output != scope->withheld.end()) {
      unsupported("\"{}\" is {}, which is not supported", name, output->second);
    }
  }
  invalid("\"{}\" is used before it is defined", name);
}

}  // namespace tenon::onnx

// What requant.sym needs: the registry, and a builder of graphs.

#include "requant/plugin/graph.h"

#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <utility>

#include "arrays.h"
#include "bindings.h"
#include "requant/model.h"
#include "requant/plugin/extend.h"
#include "requant/plugin/op.h"

namespace requant::python {
namespace {

/// A node's number, and which of its outputs.
using EdgePair = std::pair<int, int>;

Names OperatorNames() {
  Names names;
  for (const OperatorInfo& info : ListOperators()) {
    names.push_back(info.name);
    names.insert(names.end(), info.aliases.begin(), info.aliases.end());
  }
  return names;
}

nb::tuple DescribeOp(const std::string& name) {
  const OperatorInfo info = DescribeOperator(name);
  nb::dict attributes;
  for (const OperatorAttribute& attribute : info.attributes) {
    attributes[attribute.name.c_str()] = attribute.type + ". " + attribute.description;
  }
  return nb::make_tuple(info.description, info.inputs, attributes);
}

nb::tuple Signature(const std::string& op, const std::string& name, const Attrs& attrs) {
  const Node node = Node::Call(op, name, attrs);
  return nb::make_tuple(node.op->InputNames(node), node.op->training_input_names(),
                        node.op->OutputNames(node));
}

int AddInput(GraphBuilder& builder, const std::string& name, nb::handle dtype,
             const std::optional<std::vector<int64_t>>& shape) {
  Node node = Node::Input(name);
  if (!dtype.is_none()) node.dtype = ImportDType(dtype);
  if (shape) node.shape = Shape(*shape);
  return builder.Add(std::move(node)).node;
}

int AddParameter(GraphBuilder& builder, const std::string& name, nb::handle array) {
  const Tensor value = ImportArray(array, name.c_str()).tensor;
  // A model never changes, but the caller's array may.
  return builder.Parameter(name, Released([&] { return value.Clone(); })).node;
}

int AddCall(GraphBuilder& builder, const std::string& op, const std::string& name,
            const std::vector<EdgePair>& inputs, const Attrs& attrs) {
  std::vector<Edge> edges;
  edges.reserve(inputs.size());
  for (const auto& [node, index] : inputs) edges.push_back({node, index});
  return builder.Call(op, name, std::move(edges), attrs).node;
}

Model Finish(GraphBuilder& builder, const std::vector<std::pair<std::string, EdgePair>>& named) {
  std::vector<Output> outputs;
  outputs.reserve(named.size());
  for (const auto& [name, edge] : named) outputs.push_back({name, {edge.first, edge.second}});
  return Model(WithRegisteredPasses(std::exchange(builder, {}).Finish(std::move(outputs))));
}

}  // namespace

void BindGraph(nb::module_& module) {
  module.def("operator_names", OperatorNames);
  module.def("has_operator", [](const std::string& name) { return Op::Find(name) != nullptr; });
  module.def("describe_operator", DescribeOp);
  module.def("signature", Signature);

  nb::class_<GraphBuilder>(module, "GraphBuilder", nb::is_final())
      .def(nb::init<>())
      .def("input", AddInput, nb::arg("name"), nb::arg("dtype").none(), nb::arg("shape").none())
      .def("parameter", AddParameter)
      .def("call", AddCall)
      .def("finish", Finish);
}

}  // namespace requant::python

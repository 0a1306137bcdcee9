// The passes, one by one.

#include "requant/recipe.h"

#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include <tuple>
#include <utility>

#include "bindings.h"
#include "requant/inspect.h"

namespace requant::python {
namespace {

/// By node: the scheme, the reason, and the bits and the group of the weights.
using NodeRows = std::map<std::string, std::tuple<std::string, std::string, int, int>>;

NodeRows RowsOf(const Recipe& recipe) {
  NodeRows rows;
  for (const auto& [name, node] : recipe.nodes) {
    rows[name] = {ToString(node.scheme), node.reason, node.weight_bits, node.weight_group};
  }
  return rows;
}

Model QuantizeEdited(Recipe recipe, const NodeRows& rows, Ranges ranges) {
  for (auto& [name, node] : recipe.nodes) node.scheme = Scheme::kFloat;
  for (const auto& [name, row] : rows) {
    NodeRecipe& node = recipe.nodes[name];
    node.scheme = ParseScheme(std::get<0>(row));
    node.weight_bits = std::get<2>(row);
    node.weight_group = std::get<3>(row);
  }
  recipe.ranges = std::move(ranges);
  return QuantizeGraph(recipe);
}

nb::list DescribeNodes(const Model& model) {
  nb::list rows;
  for (const NodeInfo& node : ListNodes(model)) {
    rows.append(nb::make_tuple(node.name, node.op, node.inputs, node.outputs, ToString(node.scheme),
                               node.range));
  }
  return rows;
}

}  // namespace

void BindRecipe(nb::module_& module) {
  nb::class_<Recipe>(module, "Recipe", nb::is_final())
      .def("model", [](const Recipe& recipe) { return recipe.model; })
      .def("nodes", RowsOf)
      .def("ranges", [](const Recipe& recipe) { return recipe.ranges; })
      .def("warnings", [](const Recipe& recipe) { return recipe.warnings; });
  module.def("list_nodes", DescribeNodes);
  module.def("quantize_graph", QuantizeEdited, WithoutGil());
  module.def("set_calibration_table", SetCalibrationTable, WithoutGil());
}

}  // namespace requant::python

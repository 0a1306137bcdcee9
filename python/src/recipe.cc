// The passes, one by one.

#include "requant/recipe.h"

#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <utility>

#include "bindings.h"
#include "requant/inspect.h"

namespace requant::python {
namespace {

/// The scheme and the reason, by node.
using NodeRows = std::map<std::string, std::pair<std::string, std::string>>;

NodeRows RowsOf(const Recipe& recipe) {
  NodeRows rows;
  for (const auto& [name, node] : recipe.nodes) rows[name] = {ToString(node.scheme), node.reason};
  return rows;
}

Model QuantizeEdited(Recipe recipe, const std::map<std::string, std::string>& schemes,
                     Ranges ranges) {
  for (auto& [name, node] : recipe.nodes) node.scheme = Scheme::kFloat;
  for (const auto& [name, scheme] : schemes) recipe.nodes[name].scheme = ParseScheme(scheme);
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

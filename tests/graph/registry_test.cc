#include "graph/registry/registry.h"

#include "requant/plugin/op_attrs.h"
#include "support/errors.h"

namespace requant::test {
namespace {

TEST(Registry, NothingIsExtendedThatDoesNotExist) { EXPECT_EQ(MissingOperators(), Names{}); }

// An operator cannot be taken out again, so these tests add theirs in a child process.
void ExtendAndThenRegister() {
  Op::All();
  Op::Extend("late").set_attr<FFollowsLayout>(true);
  const bool was_missing = MissingOperators() == Names{"late"} && Op::Find("late") == nullptr;
  Op::Register("late");
  const bool is_whole = MissingOperators().empty() && Op::Find("late")->attr<FFollowsLayout>();
  std::_Exit(was_missing && is_whole ? 0 : 1);
}

TEST(RegistryDeathTest, AnOperatorExistsOnceItIsRegistered) {
  EXPECT_EXIT(ExtendAndThenRegister(), testing::ExitedWithCode(0), "");
}

/// As in the manual's plugin. The first float operator cannot take the node's attributes.
void FindUnstatedFloatForm() {
  for (const std::string name : {"picky", "other", "plain"}) {
    Op& op = Op::Register(name).set_attr<FPortableForm>({}).set_attr<FQuantizedOp>(
        [name](const Node& node) { return Node::Call("int8_" + name, node.name, node.attrs); });
    if (name == "picky") op.params_of(*Op::Find("Convolution"));
    Op::Register("int8_" + name).set_attr<FInferRange>([](const OpCall&) { return false; });
  }
  const Node node = Node::Call("int8_plain", "y", {{"power", "2"}});
  const std::vector<Node> form = FloatFormOf(node);
  const bool found = form.size() == 1 && form[0].Is("plain") && form[0].attrs == node.attrs;
  std::_Exit(IsQuantized(node) && found ? 0 : 1);
}

TEST(RegistryDeathTest, AFloatFormNeedNotBeStated) {
  EXPECT_EXIT(FindUnstatedFloatForm(), testing::ExitedWithCode(0), "");
}

TEST(Registry, OnlyConversionsAndFusedLayersLackAFloatForm) {
  Names without;
  for (const Op* op : Op::All()) {
    if (op->attr<FInferRange>() != nullptr) {
      EXPECT_NE(op->attr<FQuantized>(), nullptr) << op->name;
    }
    if (op->attr<FQuantized>() != nullptr && op->attr<FFloatOp>() == nullptr) {
      without.push_back(op->name);
    }
  }
  EXPECT_THAT(without, testing::UnorderedElementsAre(
                           "_contrib_quantize", "_contrib_quantize_v2", "_contrib_requantize",
                           "_requant_quantize_rows", "_requant_fused_quantize_rows",
                           "_requant_fused_quantized_conv", "_requant_fused_quantized_deconv",
                           "_requant_fused_quantized_fully_connected"));
}

TEST(Registry, TheFloatFormUndoesQuantizing) {
  const std::map<std::string, Attrs> calls{
      {"Convolution", {{"kernel", "(3,3)"}, {"num_filter", "8"}}},
      {"Pooling", {{"pool_type", "avg"}, {"kernel", "(2,2)"}}},
      {"Concat", {{"num_args", "3"}}},
      {"LeakyReLU", {{"act_type", "prelu"}}},
      {"batch_dot", {{"transpose_b", "True"}}},
      {"broadcast_mul", {}},
      {"relu", {}}};
  for (const auto& [op, attrs] : calls) {
    const Node node = Node::Call(op, "y", attrs);
    Node quantized = (*AttrOf<FQuantizedOp>(node))(node).value();
    quantized.attrs["out_type"] = "uint8";
    const std::vector<Node> form = FloatFormOf(quantized);
    ASSERT_EQ(form.size(), 1U) << op;
    EXPECT_EQ(form[0].op, node.op) << op;
    EXPECT_EQ(form[0].attrs, attrs) << op;
  }
}

}  // namespace
}  // namespace requant::test

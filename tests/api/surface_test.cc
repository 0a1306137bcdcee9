// The C++ interface that programs may rely on. Add to it, but change and remove nothing here.
// Most of it is checked by compiling: each function must exist with this very type, and link.

#include <gtest/gtest.h>

#include <cstddef>
#include <type_traits>
#include <utility>

#include "requant/requant.h"
#include "support/checkout.h"

namespace requant {
namespace {

using std::optional;
using std::string;
using std::vector;
using Path = const string&;
using Names = vector<string>;

template <class Signature>
void Function(Signature* function) {
  EXPECT_NE(function, nullptr);
}

template <class Signature, class Class>
void Method(Signature Class::*method) {
  EXPECT_NE(method, nullptr);
}

/// Converts to T and to nothing else.
template <class T>
struct Exactly {
  template <class U, class = std::enable_if_t<std::is_same_v<T, U>>>
  operator U() const;  // NOLINT(google-explicit-constructor)
};

/// Programs fill structs by position, so these must stay the first fields, in this order.
template <class... Types, class Struct>
void Fields(const Struct& object, std::common_type_t<Types> Struct::*... fields) {
  static_assert(std::is_same_v<decltype(Struct{Exactly<Types>()...}), Struct>);
  size_t end = 0;
  const auto expect_next = [&](const auto& field, size_t size, size_t alignment) {
    const size_t start = (end + alignment - 1) / alignment * alignment;
    EXPECT_EQ(static_cast<const void*>(&field), reinterpret_cast<const char*>(&object) + start);
    end = start + size;
  };
  (expect_next(object.*fields, sizeof(Types), alignof(Types)), ...);
}

template <class Enum>
void NumberedFromZero(std::initializer_list<Enum> values) {
  int expected = 0;
  for (const Enum value : values) EXPECT_EQ(static_cast<int>(value), expected++);
}

Model DemoModel() { return Load(test::Checkout() + "/examples/fashion_mnist/fashion"); }

// Calls that leave default arguments out.
[[maybe_unused]] void ShortCalls(const Model& model, DataSource& data, const QuantizeResult& result,
                                 Path path) {
  Calibration::Gather(model, data);
  Compare(model, model, data);
  CompareShard(model, model, data);
  CompareSpeed(model, model, Feed());
  OpenData(path, model);
  Quantize(model, &data);
  Review(model, result, path);
  const Session session(model);
  WriteReport(model, model, data, path);
}

TEST(Surface, Shape) {
  static_assert(Shape::kMaxRank >= 8 && Shape::kOpen == -1);
  static_assert(std::is_convertible_v<std::initializer_list<int64_t>, Shape>);
  static_assert(std::is_constructible_v<Shape, vector<int64_t>>);
  static_assert(std::is_constructible_v<Shape, const int*, const int*>);
  EXPECT_EQ(Shape().rank(), 0);
  Function<Shape(int, int64_t)>(Shape::Filled);
  Method<int() const>(&Shape::rank);
  Method<int64_t() const>(&Shape::size);
  Method<int64_t(int, int) const>(&Shape::size);
  Method<bool() const>(&Shape::has_open_extent);
  Method<int64_t(int) const>(&Shape::operator[]);
  Method<int64_t&(int)>(&Shape::operator[]);
  Method<int64_t() const>(&Shape::back);
  Method<const int64_t*() const>(&Shape::begin);
  Method<const int64_t*() const>(&Shape::end);
  Method<int64_t*()>(&Shape::begin);
  Method<int64_t*()>(&Shape::end);
  Method<void(int64_t)>(&Shape::push_back);
  Method<bool(const Shape&) const>(&Shape::operator==);
  Method<bool(const Shape&) const>(&Shape::operator!=);
  Function<string(const Shape&)>(ToString);
}

TEST(Surface, Types) {
  using T = DType;
  NumberedFromZero({T::kFloat32, T::kFloat64, T::kFloat16, T::kUint8, T::kInt32, T::kInt8,
                    T::kInt64, T::kBool, T::kInt16, T::kUint16, T::kUint32, T::kUint64,
                    T::kBfloat16});
  NumberedFromZero({DTypeOf<float>(), DTypeOf<double>(), T::kFloat16, DTypeOf<uint8_t>(),
                    DTypeOf<int32_t>(), DTypeOf<int8_t>(), DTypeOf<int64_t>(), DTypeOf<bool>()});
  NumberedFromZero({Layout::kRowMajor, Layout::kChannelsLast});
  Function<string(DType)>(ToString);
  Function<size_t(DType)>(SizeOf);
  static_assert(std::is_base_of_v<std::runtime_error, Error>);
  static_assert(std::is_constructible_v<Error, string>);
}

TEST(Surface, Tensor) {
  static_assert(std::is_constructible_v<Tensor, DType, Shape, Layout>);
  static_assert(std::is_constructible_v<Tensor, Shape, vector<int8_t>>);
  static_assert(std::is_same_v<Feed, std::map<string, Tensor>>);
  EXPECT_FALSE(Tensor().has_data());
  EXPECT_EQ(Tensor(DType::kInt8, {1, 2, 3}).layout(), Layout::kRowMajor);
  EXPECT_EQ(Tensor::View(nullptr, DType::kInt8, {1, 2, 3}).layout(), Layout::kRowMajor);
  Function<Tensor(void*, DType, const Shape&, Layout, const std::shared_ptr<void>&)>(Tensor::View);
  Method<DType() const>(&Tensor::dtype);
  Method<const Shape&() const>(&Tensor::shape);
  Method<Layout() const>(&Tensor::layout);
  Method<int64_t() const>(&Tensor::size);
  Method<size_t() const>(&Tensor::bytes);
  Method<Shape() const>(&Tensor::strides);
  Method<bool() const>(&Tensor::has_data);
  Method<void*() const>(&Tensor::raw);
  Method<float*() const>(&Tensor::data<float>);
  Method<vector<float>() const>(&Tensor::ToVector<float>);
  Method<Tensor(DType) const>(&Tensor::As);
  Method<Tensor(Layout) const>(&Tensor::As);
  Method<Tensor(const Shape&) const>(&Tensor::Reshaped);
  Method<Tensor() const>(&Tensor::Clone);
  Fields<string, Tensor>(NamedTensor(), &NamedTensor::name, &NamedTensor::tensor);
}

TEST(Surface, Model) {
  using I = TensorInfo;
  Fields<string, optional<DType>, optional<Shape>>(I(), &I::name, &I::dtype, &I::shape);
  using O = LoadOptions;
  Fields<string, std::map<string, Shape>, bool, Names>(O(), &O::params, &O::shapes,
                                                       &O::allow_missing_params, &O::outputs);
  EXPECT_FALSE(O().allow_missing_params);
  static_assert(std::is_copy_assignable_v<Model>);
  Method<vector<TensorInfo>() const>(&Model::inputs);
  Method<vector<TensorInfo>() const>(&Model::outputs);
  Method<vector<TensorInfo>() const>(&Model::optional_inputs);
  Method<const Graph&() const>(&Model::graph);
  Method<const Metadata&() const>(&Model::metadata);
  Function<void(const Model&, Target, Path)>(CheckCanSave);
  Function<void(int)>(RaiseAfterWrites);
  Function<Model(Path, const LoadOptions&)>(Load);
  Function<Names(const Model&, Path)>(Save);
  Function<void(Path)>(CheckSavePath);
  Function<Names(const Model&, Path)>(SaveWarnings);
  Function<optional<vector<TensorInfo>>(const Model&)>(SampleInputs);
  Function<string(const Model&)>(ToBytes);
  Function<Model(std::string_view)>(ModelFromBytes);
}

TEST(Surface, Inspect) {
  using S = ModelSummary;
  Fields<std::map<string, int64_t>, Names, Names, int64_t, int64_t, Names, Names>(
      S(), &S::operators, &S::int8_layers, &S::float_layers, &S::parameter_count,
      &S::parameter_bytes, &S::cpu_dependent_nodes, &S::batch_dependent_nodes);
  using A = OperatorAttribute;
  Fields<string, string, string>(A(), &A::name, &A::type, &A::description);
  using O = OperatorInfo;
  Fields<string, Names, string, Names, Names, vector<A>, string>(
      O(), &O::name, &O::aliases, &O::description, &O::inputs, &O::outputs, &O::attributes,
      &O::quantizable);
  Function<ModelSummary(const Model&)>(Inspect);
  Function<vector<OperatorInfo>()>(ListOperators);
  Function<OperatorInfo(const string&)>(DescribeOperator);
  Function<Names()>(ListOnnxOperators);
  Function<void(Path)>(LoadPlugin);
  Function<string()>(Version);
}

TEST(Surface, Session) {
  using O = SessionOptions;
  Fields<int, bool>(O(), &O::threads, &O::fuse);
  EXPECT_EQ(O().threads, 0);
  EXPECT_TRUE(O().fuse);
  using P = StepProfile;
  Fields<string, string, string, int64_t, double>(P(), &P::name, &P::op, &P::kernel,
                                                  &P::multiply_adds, &P::milliseconds);
  static_assert(std::is_constructible_v<Session, Model, SessionOptions>);
  static_assert(std::is_nothrow_move_constructible_v<Session>);
  static_assert(std::is_nothrow_move_assignable_v<Session>);
  Method<vector<NamedTensor>(const Feed&) const>(&Session::Run);
  Method<vector<StepProfile>(const Feed&) const>(&Session::Profile);
  Method<int() const>(&Session::threads);
  Function<string()>(InstructionSet);
}

TEST(Surface, Data) {
  Fields<Feed, vector<int64_t>, string>(Batch(), &Batch::feed, &Batch::labels, &Batch::origin);
  using S = PictureSize;
  Fields<int, int>(S(), &S::height, &S::width);
  using P = PictureOptions;
  Fields<optional<int>, optional<S>, optional<S>, optional<S>, vector<float>, vector<float>, bool>(
      P(), &P::resize_shorter, &P::resize, &P::crop, &P::letterbox, &P::mean, &P::std, &P::bgr);
  EXPECT_FALSE(P().resize_shorter || P().resize || P().crop || P().letterbox || P().bgr);
  using O = DataOptions;
  Fields<P, string, int, optional<int64_t>>(O(), &O::pictures, &O::labels, &O::batch_size,
                                            &O::limit);
  EXPECT_EQ(O().batch_size, 1);
  EXPECT_FALSE(O().limit);

  struct UsersSource final : DataSource {
    optional<Batch> Next() override { return std::nullopt; }
  };
  EXPECT_FALSE(UsersSource().size());
  static_assert(std::has_virtual_destructor_v<DataSource>);
  Method<optional<int64_t>() const>(&DataSource::size);
  Function<P(const string&)>(P::Preset);
  Function<std::unique_ptr<DataSource>(Path, const Model&, const DataOptions&)>(OpenData);
  Function<std::unique_ptr<DataSource>(vector<Batch>)>(OpenData);
  static_assert(std::is_convertible_v<CheckedData*, DataSource*>);
  static_assert(std::is_constructible_v<CheckedData, DataSource&, vector<Model>>);
  Method<Names() const>(&CheckedData::warnings);
  Function<vector<NamedTensor>(Path)>(LoadArrays);
  Function<void(const vector<NamedTensor>&, Path)>(SaveArrays);
}

TEST(Surface, Compare) {
  using Number = optional<double>;
  static_assert(std::is_same_v<ProgressCallback, std::function<void(int64_t, optional<int64_t>)>>);
  using O = CompareOptions;
  Fields<int, ProgressCallback, bool>(O(), &O::threads, &O::on_progress, &O::measure_speed);
  EXPECT_EQ(O().threads, 0);
  EXPECT_FALSE(O().measure_speed);
  NumberedFromZero({OutputKind::kValues, OutputKind::kClasses, OutputKind::kEmbedding});
  using E = OutputError;
  Fields<string, double, double, Number, OutputKind, Number, Number>(
      E(), &E::name, &E::sqnr_db, &E::max_abs_error, &E::agreement, &E::kind, &E::mean_cosine,
      &E::worst_cosine);
  Fields<double, double>(Speed(), &Speed::reference_milliseconds, &Speed::milliseconds);
  Method<double() const>(&Speed::speedup);
  Method<bool() const>(&Speed::is_faster);
  using C = Comparison;
  Fields<int64_t, vector<E>, Number, Number, Names, optional<Speed>>(
      C(), &C::samples, &C::outputs, &C::reference_accuracy, &C::accuracy, &C::damage, &C::speed);
  using S = ShardComparison;
  Fields<Names, vector<double>>(S(), &S::outputs, &S::sums);
  Function<C(const Model&, const Model&, DataSource&, const O&)>(Compare);
  Function<Speed(const Model&, const Model&, const Feed&, int)>(CompareSpeed);
  Function<S(const Model&, const Model&, DataSource&, int)>(CompareShard);
  Function<C(const vector<S>&)>(MergeComparisons);
  Function<string(OutputKind)>(ToString);
  Function<string(const OutputError&)>(ToString);
  Function<string(const Speed&)>(ToString);
}

TEST(Surface, Calibration) {
  using C = Calibration;
  static_assert(std::is_copy_assignable_v<C>);
  static_assert(std::is_same_v<Ranges, std::map<string, std::pair<float, float>>>);
  Function<C(const Model&, DataSource&, int, const ProgressCallback&)>(C::Gather);
  Function<C(Path)>(C::Load);
  Method<void(Path) const>(&C::Save);
  Method<C(const C&) const>(&C::MergedWith);
  Method<void(const Model&) const>(&C::RequireOf);
  Method<int64_t() const>(&C::samples);
  Function<Ranges(Path)>(LoadRanges);
  Function<void(const Ranges&, Path)>(SaveRanges);
  Function<void(Path)>(CheckCalibrationPath);
}

TEST(Surface, Goal) {
  Fields<optional<double>, std::function<double(const Model&)>, double, double, int>(
      Goal(), &Goal::min_sqnr_db, &Goal::drop, &Goal::max_drop, &Goal::max_seconds,
      &Goal::max_trials);
  EXPECT_FALSE(Goal().min_sqnr_db);
  EXPECT_EQ(Goal().max_drop, 0);
  EXPECT_EQ(Goal().max_seconds, 600);
  EXPECT_EQ(Goal().max_trials, 100);
  using O = GoalOutcome;
  Fields<bool, optional<double>, optional<double>, int>(O(), &O::is_met, &O::sqnr_db, &O::drop,
                                                        &O::trials);
  Function<string(const GoalOutcome&)>(ToString);
}

TEST(Surface, Quantize) {
  using M = CalibrationMethod;
  NumberedFromZero({M::kAuto, M::kNaive, M::kEntropy, M::kPercentile, M::kMse, M::kNone});
  NumberedFromZero({QuantizeMode::kSmart, QuantizeMode::kFull});
  NumberedFromZero({Target::kRequant, Target::kMxnet, Target::kOnnx});
  using O = QuantizeOptions;
  Fields<M, QuantizeMode, Names, Names, int, ProgressCallback, Target, optional<Calibration>,
         Ranges, optional<Goal>>(O(), &O::method, &O::mode, &O::exclude, &O::exclude_ops,
                                 &O::threads, &O::on_progress, &O::target, &O::statistics,
                                 &O::ranges, &O::goal);
  EXPECT_EQ(O().method, M::kAuto);
  EXPECT_EQ(O().mode, QuantizeMode::kSmart);
  EXPECT_EQ(O().target, Target::kRequant);
  EXPECT_EQ(O().threads, 0);
  EXPECT_FALSE(O().goal);
  using N = FloatNode;
  Fields<string, string, string>(N(), &N::name, &N::op, &N::reason);
  using R = QuantizeResult;
  Fields<Model, optional<Comparison>, Names, vector<N>, vector<Batch>, bool, Ranges,
         optional<GoalOutcome>>(R{DemoModel(), {}, {}}, &R::model, &R::check, &R::warnings,
                                &R::left_in_float, &R::check_samples, &R::check_is_held_out,
                                &R::ranges, &R::goal);
  Function<R(const Model&, DataSource*, const O&)>(Quantize);
  Function<M(const string&)>(ParseCalibrationMethod);
  Function<QuantizeMode(const string&)>(ParseQuantizeMode);
  Function<Target(const string&)>(ParseTarget);
}

TEST(Surface, Report) {
  using O = ReportOptions;
  Fields<int, ProgressCallback, string, vector<FloatNode>>(O(), &O::threads, &O::on_progress,
                                                           &O::title, &O::left_in_float);
  EXPECT_EQ(O().threads, 0);
  Function<Comparison(const Model&, const Model&, DataSource&, Path, const O&)>(WriteReport);
  Function<optional<Comparison>(const Model&, const QuantizeResult&, Path, O)>(Review);
  Function<void(Path)>(CheckReportPath);
}

TEST(Surface, EagerFunctions) {
  using In = const QTensor&;
  using ops::Scalar;
  static_assert(std::is_constructible_v<QTensor, Tensor, float, int32_t>);
  Method<const Tensor&() const>(&QTensor::codes);
  Method<float() const>(&QTensor::scale);
  Method<int32_t() const>(&QTensor::zero_point);
  static_assert(std::is_convertible_v<double, Scalar> && std::is_convertible_v<Tensor, Scalar>);
  Method<double() const>(&Scalar::value);

  Function<void(int)>(ops::set_threads);
  Function<QTensor(const Tensor&, float, int32_t, DType)>(ops::quantize);
  Function<Tensor(In)>(ops::dequantize);
  Function<Tensor(const Tensor&, float, int32_t, DType)>(ops::dequantize_linear);
  EXPECT_EQ(ops::dequantize_linear(Tensor({1}, vector<int8_t>{3}), 2).data<float>()[0], 6);
  Function<QTensor(In, In, float, int32_t)>(ops::add);
  Function<QTensor(In, In, float, int32_t)>(ops::add_relu);
  Function<QTensor(In, In, float, int32_t)>(ops::mul);
  Function<void(In, In, In)>(ops::add);
  Function<void(In, In, In)>(ops::add_relu);
  Function<void(In, In, In)>(ops::mul);
  Function<QTensor(In, Scalar)>(ops::add_scalar);
  Function<QTensor(In, Scalar)>(ops::add_scalar_relu);
  Function<QTensor(Scalar, In)>(ops::add_scalar);
  Function<QTensor(Scalar, In)>(ops::add_scalar_relu);
  Function<void(In, Scalar, QTensor&)>(ops::add_scalar);
  Function<void(In, Scalar, QTensor&)>(ops::add_scalar_relu);
  Function<QTensor(In)>(ops::relu);
  Function<void(In, QTensor&)>(ops::relu);
  Function<Tensor(const Tensor&)>(ops::relu);
  Function<void(const Tensor&, const Tensor&)>(ops::relu);
  Function<QTensor(In, int, float, int32_t)>(ops::softmax);
}

}  // namespace
}  // namespace requant

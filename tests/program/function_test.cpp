// The builder, and what loading makes of a function: its answers, and the steps that it takes.
#include <gmock/gmock.h>

#include <bit>
#include <cmath>
#include <numeric>

#include "support/element.hpp"
#include "tests/program/example.hpp"

namespace tenon::testing {
namespace {

using ::testing::Contains;
using ::testing::ElementsAre;
using Words = std::vector<std::string>;

// The first word of each step.
Words kinds(const Report& report) {
  Words words;
  for (const tenon_step& step : report.steps()) {
    const std::string text = step.description;
    words.push_back(text.substr(0, text.find(' ')));
  }
  return words;
}

class Functions : public OnEveryDevice {
 protected:
  // Only the fake is sure to take every layout, and so to need no copy of its own.
  void expect_steps(const std::vector<Term>& outputs, const Words& steps) {
    Manager manager = started(runtime, device);
    const Words taken = kinds(t.check(manager, outputs));
    if (GetParam() == "fake") {
      EXPECT_EQ(taken, steps);
    }
    t.check(manager, outputs, untuned(TENON_PRECISION_F16), 1e-2);
  }

  Term heads(const Term& x) {
    return t.transpose(t.reshape(t.linear(x, 32), {2, 5, 2, 16}), {0, 2, 1, 3});
  }

  Twin t;
};
TENON_ON_EVERY_DEVICE(Functions);

TEST_P(Functions, AResidualBlockIsOneStepForEachConvolution) {
  const Term x = t.relu(t.batch_norm(t.convolution(t.input({2, 3, 8, 8}), 8, 3, 1, 1)));
  const Term padded = t.pad(x, {0, 0, 1, 0}, {0, 0, 1, 2}, 0);
  const Term y = t.relu(t.add(t.batch_norm(t.convolution(padded, 8, 3)), x));
  const Term pooled = t.pool(y, TENON_REDUCTION_MAX, 8, 1);
  expect_steps({t.linear(t.reshape(pooled, {2, 8}), 10)},
               {"copy", "convolution", "convolution", "pool", "matmul"});
}

TEST_P(Functions, BranchesWriteStraightIntoTheirConcat) {
  const Term x = t.convolution(t.input({1, 8, 1, 1}), 8, 1, 1, 2);
  const Term y = t.relu(t.convolution(x, 16, 3, 1, 1));
  const Term second = t.concat({x, y, t.convolution(t.concat({x, y}, 1), 8, 1)}, 1);
  expect_steps({t.convolution(second, 4, 5)}, Words(4, "convolution"));
}

TEST_P(Functions, ABatchNormBeforeItsConvolutionIsOneStep) {
  const Term x = t.convolution(t.input({1, 8, 1, 1}), 8, 1, 1, 2);
  const Term joined = t.concat({x, t.convolution(t.relu(t.batch_norm(x)), 8, 3, 1, 1)}, 1);
  expect_steps({t.convolution(t.relu(t.batch_norm(joined)), 4, 5)}, Words(5, "convolution"));
}

TEST_P(Functions, SpelledOutActivationsJoinTheirMatmul) {
  const Term in = t.input({3, 8});
  const auto x = [&] { return t.multiply(t.linear(in, 7), t.number(3)); };
  const auto shifted = [&](tenon_activation how, const Term& u) {
    return t.add(t.unary(how, u), t.number(1));
  };
  const Term a = x(), b = x(), c = x(), d = x(), e = x();
  const Term half = t.number(0.5F);
  const Term erf = shifted(TENON_ACTIVATION_ERF, t.divide(a, t.number(1.4142135F)));
  const Term cube = t.multiply(t.number(0.044715F), t.binary(TENON_COMBINE_POWER, b, t.number(3)));
  const Term tanh =
      shifted(TENON_ACTIVATION_TANH, t.multiply(t.add(b, cube), t.number(0.7978846F)));
  const Term relu6 = t.unary(TENON_ACTIVATION_CLIP, t.add(d, t.number(3)), 0, 6);
  expect_steps({t.multiply(t.multiply(a, erf), half), t.multiply(t.multiply(half, b), tanh),
                t.multiply(t.unary(TENON_ACTIVATION_SIGMOID, c), c),
                t.divide(t.multiply(d, relu6), t.number(6)),
                t.multiply(e, t.unary(TENON_ACTIVATION_HARD_SIGMOID, e, 1.0F / 6, 0.5F))},
               Words(5, "matmul"));
}

TEST_P(Functions, AScaleAndAResidualReachTheirMatmulThroughATranspose) {
  const Term x = t.input({2, 3, 4, 8});
  const auto turned = [&](const Term& y) { return t.transpose(y, {0, 3, 1, 2}); };
  const auto block = [&](const Term& scale) {
    const Term sum = t.add(t.multiply(scale, turned(t.linear(x, 8))), turned(x));
    return t.transpose(sum, {0, 2, 3, 1});
  };
  expect_steps({block(t.constant({8, 1, 1})), block(t.number(1e-4F))}, {"matmul", "matmul"});
}

TEST_P(Functions, AMaskThatHidesNothingCostsNothing) {
  const Term is_seen = t.binary(TENON_COMBINE_LESS, t.constant({40, 1}), t.number(2));
  expect_steps({t.select(is_seen, t.relu(t.input({40, 3})), t.input({3}))}, {"elementwise"});
}

TEST_P(Functions, LookalikesOfActivationsKeepTheirOwnMeaning) {
  const Term x = t.input({4, 8});
  const Term erf = t.add(t.unary(TENON_ACTIVATION_ERF, t.divide(x, t.number(1.41F))), t.number(1));
  const Term quick = t.unary(TENON_ACTIVATION_SIGMOID, t.multiply(x, t.number(1.702F)));
  Manager manager = started(runtime, device);
  t.check(manager, {t.multiply(t.multiply(x, erf), t.number(0.5F)), t.multiply(x, quick),
                    t.multiply(x, t.unary(TENON_ACTIVATION_HARD_SIGMOID, x, 0.2F, 0.5F))});
}

TEST_P(Functions, ASpelledOutLayerNormTakesItsResidualScaleAndBias) {
  const Term x = t.add(t.input({2, 3, 16}), t.input({2, 3, 16}));
  const Term centred = t.binary(TENON_COMBINE_SUBTRACT, x, t.reduce(TENON_REDUCTION_MEAN, x, 2));
  const Term variance =
      t.reduce(TENON_REDUCTION_MEAN, t.binary(TENON_COMBINE_POWER, centred, t.number(2)), 2);
  const Term normal =
      t.divide(centred, t.unary(TENON_ACTIVATION_SQRT, t.add(variance, t.number(1e-5F))));
  expect_steps({t.add(t.multiply(normal, t.constant({16})), t.constant({16}))}, {"layer"});
}

TEST_P(Functions, AnAttentionBlockIsThreeSteps) {
  const Term x = t.input({2, 5, 32});
  const Term root = t.number(0.5F);
  const Term query = t.multiply(heads(x), root);
  const Term turned = t.transpose(t.reshape(heads(x), {4, 5, 16}), {0, 2, 1});
  const Term key = t.multiply(t.reshape(turned, {2, 2, 16, 5}), root);
  const Term value = heads(x);
  const Term mask = t.broadcast(t.input({2, 1, 1, 5}), {2, 1, 5, 5});
  const Term weights = t.softmax(t.add(t.matmul(query, key), mask), 3);
  const Term is_nan =
      t.unary(TENON_ACTIVATION_NOT, t.binary(TENON_COMBINE_EQUAL, weights, weights));
  const Term mixed = t.matmul(t.select(is_nan, t.number(0), weights), value);
  expect_steps({t.add(t.linear(t.reshape(t.transpose(mixed, {0, 2, 1, 3}), {2, 5, 32}), 32), x)},
               {"matmul", "attention", "matmul"});
}

TEST_P(Functions, TheLowestFloatStillMasksInHalfPrecision) {
  const Term scores = t.divide(
      t.matmul(t.input({3, 4, 8}), t.transpose(t.input({3, 6, 8}), {0, 2, 1})), t.number(2));
  const Term hidden = t.binary(TENON_COMBINE_LESS, t.input({6}), t.number(0));
  const Term lowest = t.number(-3.4e38F);
  const Term weights = t.softmax(t.select(hidden, lowest, scores), 2);
  expect_steps({t.matmul(weights, t.input({3, 6, 8}))},
               {"elementwise", "elementwise", "attention"});
  // Infinity in its place would make 0 * lowest a NaN.
  const Term mask = t.multiply(t.select(hidden, t.number(1), t.number(0)), lowest);
  Manager manager = started(runtime, device);
  t.check(manager, {t.softmax(t.add(scores, mask), 2)}, untuned(TENON_PRECISION_F16), 1e-2);
}

TEST_P(Functions, AQueryWhoseEveryKeyIsReplacedWeighsThemEqually) {
  const auto hidden = [&](const Extents& shape) {
    return t.binary(TENON_COMBINE_LESS, t.input(shape), t.number(0));
  };
  const auto scores = [&] {
    return t.multiply(t.matmul(t.input({2, 8, 8}), t.input({2, 8, 6})), t.number(40));
  };
  const auto mixed = [&](const Term& masked) {
    return t.matmul(t.softmax(masked, 2), t.input({2, 6, 8}));
  };
  const Term lowest = t.number(-3.4e38F);
  const Term padding = t.select(hidden({6}), lowest, t.number(0));
  Manager manager = started(runtime, device);
  for (const Term& masked : {t.select(hidden({8, 1}), t.number(-1e9F), scores()),
                             t.select(hidden({8, 1}), lowest, t.add(scores(), padding))}) {
    EXPECT_THAT(kinds(t.check(manager, {mixed(masked)}, untuned(), 1e-3)), Contains("attention"));
  }
  const Term filled = t.select(hidden({8, 1}), t.number(-1e9F), scores());
  t.check(manager, {mixed(t.add(filled, t.input({8, 6})))}, untuned(), 1e-3);
}

TEST_P(Functions, AVastFactorForOneColumnStaysOutOfTheWeights) {
  const Term is_vast = t.binary(TENON_COMBINE_LESS, t.constant({24}), t.number(0));
  const Term factors = t.select(is_vast, t.number(INFINITY), t.number(1));
  const Term scaled = t.multiply(t.linear(t.input({4, 8}), 24), factors);
  Manager manager = started(runtime, device);
  t.check(manager, {t.unary(TENON_ACTIVATION_CLIP, scaled, -1, 1)});
}

TEST_P(Functions, WeightsThatAreCutFromAVastBroadcastArePackedFromTheirOwnStart) {
  std::vector<float> weights(64 * 128);
  std::iota(weights.begin(), weights.end(), 0.0F);
  Module m;
  const Value vast = m.broadcast(m.constant({TENON_F32, {64, 128}}, weights), {1024, 64, 128});
  const Value x = m.input("x", {TENON_F32, {64, 64}});
  const auto times_columns = [&](int64_t first) {
    return m.matmul(x, m.slice(m.slice(vast, 0, 0, 1), 2, first, 64));
  };
  m.function("f", {{"left", times_columns(0)}, {"right", times_columns(64)}});
  Manager manager = started(runtime, device);
  manager.load(m, untuned());
  float first_element = 1;
  Bindings bindings;
  bindings.set("x", Tensor({TENON_F32, {64, 64}}, &first_element, sizeof first_element));
  manager.run("f", bindings);
  EXPECT_EQ(bindings.at("left").data<float>()[5], 5);
  EXPECT_EQ(bindings.at("right").data<float>()[5], 69);
}

TEST_P(Functions, OutputsMayBeInputsConstantsViewsAndRepeats) {
  const Term x = t.input({3, 4});
  const Term y = t.relu(x);
  const Term folded = t.unary(TENON_ACTIVATION_EXP, t.constant({5, 5}));
  t.unary(TENON_ACTIVATION_TANH, y);
  expect_steps({x, folded, y, y}, {"elementwise", "copy", "copy", "copy"});
  Manager manager = started(runtime, device);
  t.check(manager, {x, folded, t.slice(x, 1, 1, 2, 2)}, untuned(TENON_PRECISION_BF16), 1e-7);
}

TEST_P(Functions, AnIndexOutOfRangeInAnInputIsAnError) {
  Module module;
  const Value table = module.constant({TENON_F32, {3}}, std::vector{1.0F, 2.0F, 3.0F});
  module.function("f", {{"y", module.gather(table, module.input("ids", {TENON_I64, {1, 2}}), 0)}});
  Manager manager = started(runtime, device);
  manager.load(module, untuned());
  int64_t ids[] = {-3, 2};
  const Tensor tensor({TENON_I64, {1, 2}}, ids, sizeof ids);
  Bindings bindings;
  bindings.set("ids", tensor);
  manager.run("f", bindings);
  EXPECT_EQ(bindings.at("y").data<float>()[1], 3);
  ids[1] = 3;
  const auto run = [&] { manager.run("f", bindings); };
  EXPECT_TRUE(throws(run, TENON_INVALID_ARGUMENT, "\"ids\" holds the index 3"));
  manager.upload(tensor);
  EXPECT_TRUE(throws(run, TENON_INVALID_ARGUMENT, "\"ids\" holds the index 3"));
}

class OnAFake : public ::testing::Test {
 protected:
  FakePlugin fake;
  Runtime runtime = runtime_with({}, {&fake});
  Manager manager = started(runtime, device_named(runtime, "fake:0"));
};

TEST_F(OnAFake, WorkingMemoryIsReusedAlongAChainOfAnyDepth) {
  constexpr int kDepth = 20000;
  Module module;
  Value x = module.input("x", {TENON_I32, {64}});
  Value total = module.constant({TENON_I32, {32}}, std::vector<int32_t>(32, 7));
  for (int link = 0; link < kDepth; ++link) {
    x = module.unary(TENON_ACTIVATION_NEGATE, module.binary(TENON_COMBINE_MAX, x, x));
    total = module.unary(TENON_ACTIVATION_NEGATE, total);
  }
  module.function("f", {{"y", x}, {"total", total}});
  manager.load(module, untuned());
  const tenon_report_summary summary = manager.report("f").summary();
  EXPECT_EQ(summary.steps, kDepth + 1);
  EXPECT_EQ(summary.working_bytes, 2 * 256);
  EXPECT_EQ(module.evaluate<int32_t>(total)[31], 7);
}

TEST(FoldingBudget, LeavesNoConstantToBeNarrowedOrPaddedWrongly) {
  // The three fit the budget, and would not if narrowing them counted too.
  constexpr int64_t kLength = 4'000'000;
  Module module;
  Value least = module.input("x", {TENON_F32, {1}});
  for (const float first : {3.0F, 2.0F, 1.0F}) {
    const Value pair = module.constant({TENON_F32, {2}}, std::vector{first, 5.0F});
    const Value padded = module.pad(pair, {0}, {kLength - 2}, module.scalar(-1e6F));
    least = module.binary(TENON_COMBINE_MIN, least, padded);
  }
  module.function("f", {{"y", module.slice(least, 0, 0, 3)}});
  const Runtime runtime = runtime_with({"host"});
  Manager manager = started(runtime, device_named(runtime, "host:0"));
  manager.load(module, untuned(TENON_PRECISION_F16));
  Bindings bindings = with_x(tensor_of({9}));
  manager.run("f", bindings);
  EXPECT_THAT(elements_of(bindings.at("y")), ElementsAre(1, 5, -65504));
}

TEST(Builder, NarrowsConstantsAsTheReferenceDoes) {
  std::vector<float> wide{0.0F, -0.0F, 65519.0F, 65520.0F, 3.4e38F, INFINITY, 6e-8F, 2.98e-8F};
  std::mt19937 random(1);
  while (wide.size() < 50001) {
    // Every second one lies half way between two narrow values.
    const uint32_t bits = random();
    const float value = std::bit_cast<float>(wide.size() % 2 ? bits : bits >> 12 << 12);
    if (!std::isnan(value)) wide.push_back(value);
  }
  Module module;
  const Value x = module.constant({TENON_F32, {std::ssize(wide)}}, wide);
  for (const tenon_type type : {TENON_F16, TENON_BF16}) {
    std::vector<uint16_t> wanted(wide.size());
    for (size_t i = 0; i < wide.size(); ++i) store_real(type, wanted.data(), i, wide[i]);
    EXPECT_TRUE(module.evaluate<uint16_t>(module.convert(x, type)) == wanted) << type_name(type);
    const Value narrow = module.convert(x, type);
    const std::vector<float> widened = module.evaluate<float>(module.convert(narrow, TENON_F32));
    EXPECT_EQ(widened[9], load_real(type, wanted.data(), 9));
    const uint16_t nan = module.evaluate<uint16_t>(module.convert(module.scalar(NAN), type))[0];
    EXPECT_TRUE(std::isnan(load_real(type, &nan, 0)));
  }
}

TEST(Builder, InfersShapes) {
  Module m;
  int names = 0;
  const auto in = [&](const Extents& shape) {
    return m.input(std::to_string(++names), {TENON_F32, shape});
  };
  const auto shape = [&](Value value) { return m.shape(value).list(); };
  EXPECT_THAT(shape(m.matmul(in({7, 1, 2, 3}), in({5, 3, 4}))), ElementsAre(7, 5, 2, 4));
  EXPECT_THAT(shape(m.matmul(in({3}), in({5, 3, 4}))), ElementsAre(5, 4));
  EXPECT_THAT(shape(m.matmul(in({3}), in({3}))), ElementsAre());
  EXPECT_THAT(shape(m.reduce(TENON_REDUCTION_SUM, in({2, 3, 4}), {0, -1}, false)), ElementsAre(3));
  EXPECT_THAT(shape(m.gather(in({2, 3, 4}), m.input("i", {TENON_I32, {5, 6}}), 1)),
              ElementsAre(2, 5, 6, 4));
  Window window;
  window.extents[0] = window.stride[0] = 2;
  EXPECT_THAT(shape(m.pool(in({1, 1, 5}), TENON_REDUCTION_MAX, window)), ElementsAre(1, 1, 2));
  window.round_up = 1;
  EXPECT_THAT(shape(m.pool(in({1, 1, 5}), TENON_REDUCTION_MAX, window)), ElementsAre(1, 1, 3));
  EXPECT_THAT(shape(m.convolution_data_gradient(in({1, 4, 3}), in({4, 2, 3}), window, {8})),
              ElementsAre(1, 2, 8));
}

TEST(Builder, RefusesABadNodeAtOnceAndSaysWhy) {
  Module m;
  const Value x = m.input("x", {TENON_F32, {2, 3}});
  const Value ints = m.input("ints", {TENON_I64, {2, 3}});
  const Value three = m.constant({TENON_I32, {}}, std::vector{3});
  const std::pair<std::function<void()>, const char*> cases[] = {
      {[&] { m.matmul(x, x); }, "matmul: f32[2x3] cannot be multiplied by f32[2x3]"},
      {[&] { m.binary(TENON_COMBINE_ADD, x, m.transpose(x, {1, 0})); }, "does not broadcast"},
      {[&] { m.binary(TENON_COMBINE_ADD, x, ints); }, "must be f32"},
      {[&] { m.unary(TENON_ACTIVATION_TANH, ints); }, "does not take i64"},
      {[&] { m.unary(TENON_ACTIVATION_TANH, 999); }, "999 is not a value"},
      {[&] { m.reshape(x, {5}); }, "cannot become"},
      {[&] { m.transpose(x, {0, 0}); }, "twice"},
      {[&] { m.slice(x, 1, 1, 2, INT64_MAX); }, "do not lie in"},
      {[&] { m.softmax(x, 2); }, "no axis 2"},
      {[&] { m.concat({x, ints}, 0); }, "do not join"},
      {[&] { m.pad(x, {0, -1}, {0, 0}); }, "cannot be padded"},
      {[&] { m.convolution(x, x); }, "spatial axes"},
      {[&] { m.gather(x, three, 1); }, "index 3"},
      {[&] { m.input("empty", {TENON_F32, {0}}); }, "at least 1"},
      {[&] { m.broadcast(x, {INT64_MAX, 2, 3}); }, "limit of 2^40"},
      {[&] { m.input("deep", {TENON_F32, Extents(9, 1)}); }, "limit of 8"},
      {[&] { m.constant({TENON_F32, {2}}, std::vector{1.0F}); }, "takes 8 bytes, not 4"},
      {[&] { m.function("f", {{"y", x}, {"y", x}}); }, "two outputs"},
      {[&] { m.function("f", {{"x", ints}}); }, "name of an input"}};
  for (const auto& [call, words] : cases)
    EXPECT_TRUE(throws(call, TENON_INVALID_ARGUMENT, words)) << words;
  EXPECT_TRUE(throws([&] { m.input("x", {TENON_F32, {}}); }, TENON_ALREADY_EXISTS));
  EXPECT_TRUE(throws([&] { m.evaluate<float>(x); }, TENON_FAILED_PRECONDITION));
}

}  // namespace
}  // namespace tenon::testing

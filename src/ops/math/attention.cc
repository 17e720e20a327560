#include "ops/math/attention.h"

#include <cmath>
#include <limits>
#include <utility>

#include "ir/error.h"
#include "ir/graph.h"
#include "ops/math/statistics.h"
#include "ops/operator.h"
#include "ops/views.h"

namespace ortvk::ops {
namespace {

/// A node whose result is the primitive's local 0.
Value add_primitive(const Result& result, ir::Primitive op) {
  const int origin = static_cast<int>(result.graph.origins.size()) - 1;
  return {result.graph,
          result.graph.add({result.type, result.shape, std::move(op), ir::local(0, result.type), origin, {origin}})};
}

}  // namespace

Value split_heads(const Value& x, int64_t heads, const char* what) {
  expect_rank(x, 3, 3, what);
  const int64_t hidden = x.extent(2).fix();
  if (heads < 1 || hidden % heads != 0) fail("the ", hidden, " features of ", what, " do not make ", heads, " heads");
  pin_extent(x, 2, hidden, what);
  const int64_t features = hidden / heads;
  return map(like(x, {x.extent(0), heads, x.extent(1), features}),
             [&](const Index& i) { return x.at({i[0], i[2], i[1] * features + i[3]}); });
}

Value merge_heads(const Value& x) {
  return reshape(transpose(x, {0, 2, 1, 3}), {x.extent(0), x.extent(2), x.extent(1) * x.extent(3)});
}

std::vector<Value> split_packed_heads(const Value& x, int64_t heads, int64_t key_heads) {
  const Value packed = split_heads(x, heads + 2 * key_heads, "the packed query");
  return {narrow(packed, 1, 0, heads), narrow(packed, 1, heads, key_heads),
          narrow(packed, 1, heads + key_heads, key_heads)};
}

void pin_extent(const Value& x, size_t axis, int64_t extent, const char* what) {
  expect_rank(x, axis + 1, SIZE_MAX, what);
  expect_shape(x, with(x.shape(), axis, extent), what);
  ir::Node& node = x.graph()[x.id()];
  if (node.is<ir::Input>()) node.shape[axis] = extent;
}

Element elements_of(const Value& x) {
  return [x](const Index& index) { return x.at(index); };
}

Expr minus_infinity(DType type) { return cast(-std::numeric_limits<double>::infinity(), arithmetic_type(type)); }

Expr soft_cap(const Expr& x, float cap) { return cap > 0 ? tanh(x * (1.0 / cap)) * cap : x; }

Value append(const Result& result, const std::optional<Value>& past, const Appendix& appendix) {
  const size_t axis = appendix.axis;
  const Index index = ir::axes_over(result.shape);
  const Expr kept = past ? when(below(index[axis], past->shape()[axis]), past->at(index)) : cast(0, result.type);
  const Index own = ir::axes_over(with(result.shape, axis, appendix.count));
  return add_primitive(result, ir::Append{axis, appendix.count, appendix.first(appendix.scattered ? own : index),
                                          appendix.fresh(own), kept, appendix.clears, appendix.used,
                                          "seqlens_k gives a length beyond total_sequence_length", appendix.scattered});
}

Element Rotation::operator()(Element x) const {
  if (width == 0) return x;
  return [rotation = *this, x = std::move(x)](const Index& index) {
    const size_t last = index.size() - 1;
    const Size feature = max(index[last] - rotation.offset, 0);
    const int64_t half = rotation.width / 2;
    const bool neighbours = rotation.interleaved;
    const Index pair = with(index, last, neighbours ? feature / 2 : feature % half);
    const Size partner = neighbours ? feature / 2 * 2 + (feature + 1) % 2 : (feature + half) % rotation.width;
    const Expr leads = neighbours ? equals(feature % 2, 0) : below(feature, half);
    const Expr crossed = x(with(index, last, partner + rotation.offset)) * rotation.sine(pair);
    const Expr turned = x(index) * rotation.cosine(pair) + select(leads, -crossed, crossed);
    return branch(~below(index[last], rotation.offset) & below(feature, rotation.width), turned, x(index));
  };
}

Rotation rotation_from(Call& call, const Value& cosines, const Value& sines, const Element& position, int64_t features,
                       bool interleaved, int64_t offset) {
  expect_rank(cosines, 2, 2, "cos_cache");
  expect_shape(sines, cosines.shape(), "sin_cache");
  const int64_t width = 2 * cosines.extent(1).fix();
  if (width > features - offset) fail("cos_cache is wider than half a head");
  const auto table = [&](const Value& cache) -> Element {
    return [&call, position, cache](const Index& i) {
      const Expr row = position(i);
      const Expr rows = cast(value_of(cache.extent(0)), row.type());
      const Expr valid = call.require((row >= 0) & (row < rows), "a position is outside the rotary caches");
      return when(valid, cache.at({to_size(row), i[3]}));
    };
  };
  return {width, interleaved, table(cosines), table(sines), offset};
}

Attention Attention::of(const Value& query, const Value& key, const Value& value) {
  expect_rank(query, 4, 4, "the query");
  expect_rank(key, 4, 4, "the key");
  expect_rank(value, 4, 4, "the value");
  const int64_t heads = query.extent(1).fix();
  const int64_t key_heads = key.extent(1).fix();
  const int64_t features = query.extent(3).fix();
  const int64_t value_features = value.extent(3).fix();
  if (key_heads < 1 || heads < 1 || heads % key_heads != 0) {
    fail(heads, " heads of queries cannot share ", key_heads, " heads of keys");
  }
  expect_shape(key, {query.extent(0), key_heads, key.extent(2), features}, "the key, split into heads,");
  expect_shape(value, with(key.shape(), 3, value_features), "the value, split into heads,");
  pin_extent(query, 3, features, "the query");
  pin_extent(key, 3, features, "the key");
  pin_extent(value, 3, value_features, "the value");
  return {query.graph(),  query.type(),       query.extent(0),  heads,
          key_heads,      query.extent(2),    key.extent(2),    features,
          value_features, elements_of(query), elements_of(key), elements_of(value)};
}

double Attention::scale_or_default(float scale) const {
  return scale != 0 ? scale : 1 / std::sqrt(static_cast<double>(features));
}

// The heads of a group become neighbouring lines of one attention, so that they load each key once.
Value Attention::output() const {
  const int64_t group = heads / key_heads;
  const Shape shape{batch, key_heads, queries * group, value_features};
  const Index axes = ir::axes_over(ir::joined(shape, Shape{keys, features}));
  const Size head = axes[1] * group + axes[2] % group;
  const Size place = axes[2] / group;
  ir::Attention primitive{.keys = keys,
                          .features = features,
                          .query = query({axes[0], head, place, axes[5]}),
                          .key = key({axes[0], axes[1], axes[4], axes[5]}),
                          .value = cast(value({axes[0], axes[1], axes[4], axes[3]}), arithmetic_type(type)),
                          .score = score({axes[0], head, place, axes[4]}, ir::local(0, type)),
                          .zero_rows = zero_masked_rows ? ir::ZeroRows::kMasked : ir::ZeroRows::kNone,
                          .half = type == DType::kF16};
  if (end_key) {
    primitive.first_key = first_key ? first_key(axes[0], place) : value_of(Size(0));
    primitive.end_key = end_key(axes[0], place);
  }
  if (sink) primitive.sink = sink(head);
  const Value grouped = add_primitive({graph, type, shape}, std::move(primitive));
  return map(like(grouped, {batch, heads, queries, value_features}),
             [&](const Index& i) { return grouped.at({i[0], i[1] / group, i[2] * group + i[1] % group, i[3]}); });
}

Value Attention::dots(const Finish& finish) const {
  return product(
      {graph, type, {batch, heads, queries, keys}}, {features},
      [&](const Index& i, const Index& k) { return query({i[0], i[1], i[2], k[0]}); },
      [&](const Index& i, const Index& k) { return key({i[0], i[1] / (heads / key_heads), i[3], k[0]}); }, finish);
}

Value Attention::scores(const Expr& hidden) const {
  return dots([&](const Index& i, const Expr& dot) {
    Expr seen = ir::boolean(true);
    if (first_key) seen = ~below(i[3], to_size(first_key(i[0], i[2])));
    if (end_key) seen = seen & below(i[3], to_size(end_key(i[0], i[2])));
    return branch(seen, score(i, dot), hidden);
  });
}

Value Attention::weights() const {
  const Value all = scores(minus_infinity(type));
  const Axes row = axis_range(4, 3, 4);
  const Value greatest = reduce_axes(all, row, Reduction::kMax);
  const auto weight = [&](const Index& i) { return exp(all.at(i) - greatest.at(i)); };
  const Value total = reduce_axes({graph, arithmetic_type(type), all.shape()}, row, Reduction::kSum, weight);
  return map(like(all), [&](const Index& i) {
    const Expr share = weight(i) / (sink ? total.at(i) + exp(sink(i[1]) - greatest.at(i)) : total.at(i));
    return zero_masked_rows ? select(equal(greatest.at(i), minus_infinity(type)), 0, share) : share;
  });
}

}  // namespace ortvk::ops

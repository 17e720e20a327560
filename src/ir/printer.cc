// Text for sizes, expressions and graphs.
#include <array>
#include <span>

#include "ir/error.h"
#include "ir/graph.h"
#include "ir/polynomial.h"
#include "ir/primitives.h"
#include "ir/rewrite.h"
#include "ir/trace.h"

namespace ortvk::ir {
namespace {

template <class Items, class Format>
std::string listed(const Items& items, const Format& format) {
  std::string text;
  for (const auto& item : items) text += cat(text.empty() ? "" : ", ", format(item));
  return text;
}

std::string symbolic(std::span<const Size> sizes) {
  return listed(sizes, [](const Size& size) { return to_string(size); });
}

std::string describe(const Atom& atom) {
  // clang-format off
  switch (atom.kind) {
    case Atom::Kind::kSymbol: return cat("s", atom.id);
    case Atom::Kind::kAxis: return cat("i", atom.id);
    case Atom::Kind::kQuotient: return cat("div(", atom.a, ", ", atom.b, ")");
    case Atom::Kind::kRemainder: return cat("mod(", atom.a, ", ", atom.b, ")");
    case Atom::Kind::kMin: return cat("min(", atom.a, ", ", atom.b, ")");
    case Atom::Kind::kMax: return cat("max(", atom.a, ", ", atom.b, ")");
    default: return cat("{", atom.value, "}");
  }
  // clang-format on
}

std::string describe(const Expr& expr, const HashMap<std::string>& texts) {
  const auto text_of = [&](const Expr& part) { return texts.at(part.hash()); };
  const std::string operands = listed(expr->operands, text_of);
  // clang-format off
  switch (expr.op()) {
    case Op::kConstant: return is_float(expr.type()) ? cat(expr->constant.real()) : cat(expr->constant.integer);
    case Op::kSize: return symbolic(expr->sizes);
    case Op::kNonNegative: return cat(symbolic(expr->sizes), " >= 0");
    case Op::kIsZero: return cat(symbolic(expr->sizes), " == 0");
    case Op::kLocal: return cat("local", expr->id);
    case Op::kCast: return cat(expr->target, "(", operands, ")");
    case Op::kLoad:
      return cat("%", expr->id, "[", symbolic(expr->sizes), expr.operand(0).is(1) ? "" : " if " + operands, "]");
    default: return cat(name_of(expr.op()), "(", operands, ")");
  }
  // clang-format on
}

/// What a primitive holds beside its extents and expressions.
std::string settings_of(const Primitive& op) {
  const auto name = [](Reduction reduction) {
    return std::array{" sum", " product", " max", " min"}.at(static_cast<size_t>(reduction));
  };
  const auto flag = [](bool is_set, const char* word) { return is_set ? word : ""; };
  std::string text = flag(rounds_operands(op), " half");
  if (const auto* reduce = std::get_if<Reduce>(&op))
    text += cat(name(reduce->reduction), flag(reduce->may_be_late, " late"));
  if (const auto* append = std::get_if<Append>(&op))
    text += cat(" ", append->axis, flag(append->scattered, " scattered"));
  if (const auto* rows = std::get_if<Rows>(&op)) {
    text += cat(" ", rows->row_rank);
    for (const Rows::Stage& stage : rows->stages) text += name(stage.reduction);
  }
  const auto* product = std::get_if<Product>(&op);
  if (product != nullptr) text += flag(product->half_sums, " half_sums");
  if (product != nullptr && product->significand != Product().significand) text += cat(" bits ", product->significand);
  if (product != nullptr && product->block != 0)
    text += cat(product->in_blocks ? " in_blocks " : " blocks ", product->block);
  if (product != nullptr && product->format) {
    text += cat(" ", product->format->type, "x", product->format->width, flag(product->format->routed, " routed"),
                flag(product->format->paired, " paired"), flag(product->gate.defined(), " gated"));
  }
  return text;
}

}  // namespace

std::string to_string(const Size& size) {
  std::string text;
  for (const Term& term : size.terms()) {
    text += text.empty() ? "" : " + ";
    std::string factors = term.coefficient == 1 ? "" : cat(term.coefficient);
    for (const AtomPtr& atom : term.factors) factors += cat(factors.empty() ? "" : "*", describe(*atom));
    text += factors;
  }
  if (text.empty()) return cat(size.offset());
  return size.offset() == 0 ? text : cat(text, " + ", size.offset());
}

std::string to_string(const Shape& shape) {
  Trace* trace = Trace::current();
  const auto extent = [&](const Size& size) {
    return trace != nullptr && size.dependence().uniform() ? cat(trace->values().evaluate(size)) : to_string(size);
  };
  return cat("[", listed(shape, extent), "]");
}

std::string to_string(const Expr& expr) {
  // Long parts get a name, as shared ones would otherwise make the text grow exponentially.
  constexpr size_t kLongestInline = 80;
  HashMap<std::string> texts;
  std::string definitions;
  visit(expr, [&](const Expr& part) {
    std::string text = describe(part, texts);
    if (text.size() > kLongestInline && !same(part, expr)) {
      definitions += cat("t", texts.size(), " = ", text, "; ");
      text = cat("t", texts.size());
    }
    texts.emplace(part.hash(), std::move(text));
  });
  return definitions + texts.at(expr.hash());
}

std::string to_string(const Graph& graph) {
  static constexpr std::array kKinds{"input",      "constant", "map",  "reduce",  "rows",     "product", "attention",
                                     "recurrence", "scan",     "sort", "scatter", "suppress", "append",  "delta"};
  static_assert(kKinds.size() == std::variant_size_v<Primitive>);
  std::string text;
  for (const ValueId value : graph.order()) {
    const Node& node = graph[value];
    const Shape domain = node.domain();
    text += cat("%", value, ": ", node.type, "[", symbolic(node.shape), "] = ", kKinds.at(node.op.index()),
                settings_of(node.op));
    if (domain.size() > node.shape.size()) {
      text += cat(" over [", symbolic(std::span(domain).subspan(node.shape.size())), "]");
    }
    for (const Expr* expr : node.expressions()) text += cat(" | ", *expr);
    text += "\n";
  }
  return cat(text, "return ", listed(graph.outputs, [](const auto& output) { return cat("%", output.value); }), "\n");
}

}  // namespace ortvk::ir

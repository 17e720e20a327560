#include "graph_parser.h"

#include <algorithm>
#include <cstdlib>
#include <map>
#include <optional>
#include <string_view>
#include <utility>

#include "ir/error.h"

namespace ortvk::passes {
namespace {

using ir::DType;
using ir::Expr;
using ir::Size;

std::optional<DType> type_named(const std::string& name) {
  for (int number = 0; number < ir::kDTypeCount; ++number) {
    if (to_string(static_cast<DType>(number)) == name) return static_cast<DType>(number);
  }
  return std::nullopt;
}

ir::Op op_named(const std::string& name) {
  for (int number = 0; number <= static_cast<int>(ir::Op::kErf); ++number) {
    if (name_of(static_cast<ir::Op>(number)) == name) return static_cast<ir::Op>(number);
  }
  fail("there is no operation ", name);
}

class Parser {
 public:
  explicit Parser(const std::string& text) : rest_(text) {}

  ir::Graph graph() {
    while (!take("return")) node();
    while (take("%")) {
      const ir::ValueId value = integer();
      graph_.outputs.push_back({value, graph_[value].shape});
      take(",");
    }
    return graph_;
  }

 private:
  bool take(std::string_view token) {
    rest_.remove_prefix(std::min(rest_.find_first_not_of(" \n"), rest_.size()));
    if (!rest_.starts_with(token)) return false;
    rest_.remove_prefix(token.size());
    return true;
  }

  void expect(std::string_view token) {
    if (!take(token)) fail("expected ", std::string(token), " at ", std::string(rest_.substr(0, 40)));
  }

  std::string word() {
    take("");
    const std::string found(rest_.substr(0, rest_.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789_")));
    rest_.remove_prefix(found.size());
    return found;
  }

  std::optional<double> number() {
    take("");
    char* end = nullptr;
    const std::string start(rest_.substr(0, 32));
    const double value = std::strtod(start.c_str(), &end);
    rest_.remove_prefix(static_cast<size_t>(end - start.c_str()));
    return end == start.c_str() ? std::nullopt : std::optional(value);
  }

  int integer() { return static_cast<int>(number().value_or(-1)); }

  Size factor() {
    if (const auto value = number()) return static_cast<int64_t>(*value);
    if (take("s")) return Size::symbol(integer(), {0, ir::kMaxElements});
    if (take("i")) {
      const auto axis = static_cast<size_t>(integer());
      return Size::axis(axis, domain_.at(axis));
    }
    const bool divides = word() == "div";
    const ir::Shape operands = sizes("(");
    expect(")");
    return divides ? operands.at(0) / operands.at(1) : operands.at(0) % operands.at(1);
  }

  Size size() {
    Size term = factor();
    while (take("*")) term *= factor();
    return take("+") ? term + size() : term;
  }

  /// Up to the closing bracket.
  ir::Shape sizes(std::string_view opening) {
    expect(opening);
    ir::Shape found;
    while (!rest_.starts_with("]") && (found.empty() || take(","))) found.push_back(size());
    return found;
  }

  ir::Shape shape() {
    ir::Shape found = sizes("[");
    expect("]");
    return found;
  }

  Expr expression() {
    if (const auto value = number()) return *value;
    if (take("local")) return ir::local(integer(), local_type_);
    if (take("%")) {
      const ir::ValueId value = integer();
      return graph_.load(value, shape());
    }
    const std::string name = word();
    std::vector<Expr> x;
    for (expect("("); x.empty() || take(",");) x.push_back(expression());
    expect(")");
    if (const auto type = type_named(name)) return cast(x[0], *type);
    if (x.size() == 3) return name == "select" ? select(x[0], x[1], x[2]) : dequantized(x[0], x[1], x[2]);
    return x.size() == 1 ? unary_op(op_named(name), x[0]) : binary_op(op_named(name), x[0], x[1]);
  }

  std::vector<ir::Reduction> reductions() {
    static const std::map<std::string, ir::Reduction> kNames{{"sum", ir::Reduction::kSum},
                                                             {"max", ir::Reduction::kMax}};
    std::vector<ir::Reduction> found;
    for (size_t count = SIZE_MAX; std::exchange(count, found.size()) != found.size();) {
      for (const auto& [name, reduction] : kNames) {
        if (take(name)) found.push_back(reduction);
      }
    }
    return found;
  }

  void node() {
    expect(cat("%", graph_.size(), ":"));
    const auto origin = static_cast<int>(graph_.size());
    ir::Node node{type_named(word()).value_or(DType::kBool), shape(), ir::Map{}, {}, origin, {origin}};
    expect("=");
    const std::string kind = word();
    graph_.origins.push_back({cat("%", origin), kind});
    const bool half = take("half");
    const int block = take("blocks") ? integer() : 0;
    const auto rank_or_axis = static_cast<size_t>(kind == "rows" || kind == "append" ? integer() : 0);
    const std::vector<ir::Reduction> stages = reductions();
    const ir::Shape further = take("over") ? shape() : ir::Shape();
    domain_ = ir::joined(node.shape, further);
    local_type_ = arithmetic_type(node.type);
    std::vector<Expr> x;
    while (take("|")) x.push_back(expression());
    if (!x.empty()) node.result = cast(x.back(), x.back()->literal ? local_type_ : x.back().type());

    if (kind == "input") node.op = ir::Input{graph_.size()};
    if (kind == "constant") node.op = ir::Constant{ir::Hash().add(graph_.size())};
    if (kind == "reduce") node.op = ir::Reduce{stages.at(0), further, x.at(0)};
    if (kind == "product")
      node.op = ir::Product{.extents = further, .a = x.at(0), .b = x.at(1), .half = half, .block = block};
    if (kind == "attention")
      node.op = ir::Attention{further.at(0), further.at(1).offset(), x.at(0), x.at(1), x.at(2), x.at(3), {}, half};
    if (kind == "append") node.op = ir::Append{rank_or_axis, 1, cast(x.at(0), DType::kI64), x.at(1), x.at(2)};
    if (kind == "rows") {
      ir::Rows rows{rank_or_axis, {}};
      for (size_t i = 0; i < stages.size(); ++i) rows.stages.push_back({stages[i], x.at(i)});
      node.op = rows;
    }
    graph_.add(std::move(node));
  }

  std::string_view rest_;
  ir::Graph graph_;
  ir::Shape domain_;
  DType local_type_ = DType::kF32;
};

}  // namespace

ir::Graph parse_graph(const std::string& text) { return Parser(text).graph(); }

}  // namespace ortvk::passes

// Einsum, as a chain of products of two operands.

#include <algorithm>
#include <map>

#include "ops/operator.h"

namespace ortvk::ops {
namespace {

/// One label an axis: its letter, or for the axes of an ellipsis -1, -2, ... from the last.
using Labels = std::vector<int>;

constexpr char kEllipsis = '.';

bool has(const Labels& labels, int label) { return std::ranges::find(labels, label) != labels.end(); }

/// Each term holds letters and at most one `kEllipsis`.
struct Equation {
  explicit Equation(std::string text) {
    std::erase(text, ' ');
    const size_t arrow = text.find("->");
    const std::string left = text.substr(0, arrow);
    for (size_t start = 0; start <= left.size();) {
      const size_t end = std::min(left.find(',', start), left.size());
      inputs.push_back(parse_term(left.substr(start, end - start)));
      start = end + 1;
    }
    if (arrow == std::string::npos) {
      // The result has the ellipsis, then the letters that appear once, in order.
      output = kEllipsis;
      for (char letter = 'A'; letter <= 'z'; ++letter) {
        if (std::ranges::count(left, letter) == 1) output += letter;
      }
      return;
    }
    output = parse_term(text.substr(arrow + 2));
    for (const char letter : output) {
      if (letter != kEllipsis && (std::ranges::count(output, letter) > 1 || std::ranges::count(left, letter) == 0)) {
        decline("the result of '", text, "' repeats '", letter, "', or no operand has it");
      }
    }
  }

  static std::string parse_term(const std::string& text) {
    const auto is_letter = [](char c) { return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z'); };
    const size_t dots = text.find("...");
    const std::string before = text.substr(0, dots);
    const std::string after = dots == std::string::npos ? "" : text.substr(dots + 3);
    if (!std::ranges::all_of(before + after, is_letter)) decline("'", text, "' is not a term of an equation");
    return dots == std::string::npos ? before : before + kEllipsis + after;
  }

  std::vector<std::string> inputs;
  std::string output;
};

Labels labels_of(const std::string& term, int ellipsis_rank) {
  Labels labels;
  for (const char letter : term) {
    if (letter != kEllipsis) labels.push_back(letter);
    for (int label = -ellipsis_rank; letter == kEllipsis && label < 0; ++label) labels.push_back(label);
  }
  return labels;
}

struct Operand {
  Value value;
  Labels labels;  ///< One that repeats selects a diagonal.
};

class Contraction {
 public:
  Contraction(const Equation& equation, const std::vector<Value>& inputs) {
    if (inputs.size() != equation.inputs.size()) fail("the equation has ", equation.inputs.size(), " operands");
    int widest_ellipsis = 0;
    for (size_t i = 0; i < inputs.size(); ++i) {
      const int spare = static_cast<int>(inputs[i].rank()) - static_cast<int>(labels_of(equation.inputs[i], 0).size());
      const Operand operand{inputs[i], labels_of(equation.inputs[i], spare)};
      if (operand.labels.size() != inputs[i].rank()) fail("the equation does not suit the rank of operand ", i);
      widest_ellipsis = std::max(widest_ellipsis, spare);
      note_extents(operand);
      waiting_.push_back(operand);
    }
    output_ = labels_of(equation.output, widest_ellipsis);
  }

  Value run() {
    Operand result = take(waiting_.begin());
    if (waiting_.empty()) return sum_to(result, output_).value;
    while (!waiting_.empty()) {
      // The operand that shares most axes keeps the intermediate small.
      const Operand next = take(std::ranges::max_element(waiting_, {}, [&](const Operand& other) {
        return std::ranges::count_if(other.labels, [&](int label) { return has(result.labels, label); });
      }));
      const Operand a = sum_to(result, needed(result.labels, next.labels));
      const Operand b = sum_to(next, needed(next.labels, a.labels));
      result = multiply(a, b);
    }
    return result.value;
  }

 private:
  void note_extents(const Operand& operand) {
    std::map<int, Size> own;
    for (size_t axis = 0; axis < operand.labels.size(); ++axis) {
      const Size& extent = operand.value.shape()[axis];
      if (own.emplace(operand.labels[axis], extent).first->second != extent) {
        fail("a diagonal of ", operand.value.shape(), " runs along axes of different sizes");
      }
      Size& common = extents_.emplace(operand.labels[axis], extent).first->second;
      common = broadcast_shapes({common}, {extent}).front();
    }
  }

  Operand take(std::vector<Operand>::iterator position) {
    Operand operand = *position;
    waiting_.erase(position);
    return operand;
  }

  /// The distinct labels of `labels` that satisfy `wanted`.
  static Labels filtered(const Labels& labels, const std::function<bool(int)>& wanted) {
    Labels kept;
    for (const int label : labels) {
      if (wanted(label) && !has(kept, label)) kept.push_back(label);
    }
    return kept;
  }

  /// Those of `labels` that the result, a waiting operand or `also` has.
  [[nodiscard]] Labels needed(const Labels& labels, const Labels& also) const {
    return filtered(labels, [&](int label) {
      return has(output_, label) || has(also, label) ||
             std::ranges::any_of(waiting_, [&](const Operand& other) { return has(other.labels, label); });
    });
  }

  [[nodiscard]] Shape shape_of(const Labels& labels) const {
    Shape shape;
    for (const int label : labels) shape.push_back(extents_.at(label));
    return shape;
  }

  /// The operand's element in a loop over `kept` and `summed`.
  [[nodiscard]] Term element(const Operand& operand, const Labels& kept, const Labels& summed) const {
    return [=, this](const Index& outer, const Index& inner) {
      Index index;
      for (const int label : operand.labels) {
        const bool is_kept = has(kept, label);
        const Labels& loop = is_kept ? kept : summed;
        index.push_back((is_kept ? outer : inner)[static_cast<size_t>(std::ranges::find(loop, label) - loop.begin())]);
      }
      return operand.value.broadcast_at(index, shape_of(operand.labels));
    };
  }

  [[nodiscard]] Operand sum_to(const Operand& x, const Labels& kept) const {
    const Labels summed = filtered(x.labels, [&](int label) { return !has(kept, label); });
    return {reduce(like(x.value, shape_of(kept)), Reduction::kSum, shape_of(summed), element(x, kept, summed)), kept};
  }

  [[nodiscard]] Operand multiply(const Operand& a, const Operand& b) const {
    Labels both = a.labels;
    both.insert(both.end(), b.labels.begin(), b.labels.end());
    const Labels kept = waiting_.empty() ? output_ : needed(both, {});
    const Labels summed = filtered(both, [&](int label) { return !has(kept, label); });
    const Result result = like(a.value, shape_of(kept));
    const Term left = element(a, kept, summed);
    const Term right = element(b, kept, summed);
    if (summed.empty()) return {map(result, [&](const Index& i) { return left(i, {}) * right(i, {}); }), kept};
    return {product(result, shape_of(summed), left, right), kept};
  }

  std::vector<Operand> waiting_;
  std::map<int, Size> extents_;
  Labels output_;
};

Lowering Einsum(Attributes& attributes) {
  return [equation = Equation(attributes.required<std::string>("equation"))](Call& call) {
    return Contraction(equation, call.inputs()).run();
  };
}

}  // namespace

std::vector<Operator> einsum_operators() {
  return {
      {"Einsum", Since(12), kVariadic, kNumbers, Einsum},
  };
}

}  // namespace ortvk::ops

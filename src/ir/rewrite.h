// Walking and rewriting expressions, down into the sizes that they hold.
#pragma once

#include <functional>
#include <optional>
#include <span>
#include <vector>

#include "ir/expr.h"

namespace ortvk::ir {

/// Calls `visitor` once for each distinct subexpression, operands first.
void visit(const Expr& expr, const std::function<void(const Expr&)>& visitor);
/// The distinct loads, those that compute another's coordinates included.
std::vector<Expr> loads_in(const Expr& expr);
bool contains(const Expr& expr, const Expr& part);
bool has_symbols(const Expr& expr);
/// Adds the symbols that the argument needs to `symbols`, which is indexed by symbol.
void mark_symbols(const Expr& expr, std::vector<bool>& symbols);

/// Rebuilds `expr` from its leaves up. `rule` sees each rebuilt subexpression and may return a replacement.
Expr transform(const Expr& expr, const std::function<std::optional<Expr>(const Expr&)>& rule);
Expr replace(const Expr& expr, const Expr& part, const Expr& replacement);

/// Puts `axes[i]` for each loop axis `i`, all at once.
Expr substitute(const Expr& expr, std::span<const Size> axes);

/// `value`, which neither reads memory nor fails a requirement unless `condition` holds, and is garbage otherwise.
Expr only_if(const Expr& condition, const Expr& value);
/// `value` where `condition` holds and zero elsewhere.
Expr when(const Expr& condition, const Expr& value);
/// Like `select`, but only the chosen side reads memory.
Expr branch(const Expr& condition, const Expr& a, const Expr& b);

}  // namespace ortvk::ir

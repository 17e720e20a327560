// The one table of operators.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "ir/dtype.h"
#include "ops/model/node.h"

namespace ortvk::ops {

struct Operator;

/// The rows of all families.
const std::vector<Operator>& operators();

/// Null if there is no row for the node's operator and version.
const Operator* find_operator(const Node& node);

/// Reads the node exactly as loading it would.
std::optional<std::string> reason_to_decline(const Node& node, ir::TypeSet device_types);

}  // namespace ortvk::ops

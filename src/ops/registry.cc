#include "ops/registry.h"

#include <algorithm>

#include "ops/model/sequences.h"
#include "ops/operator.h"

namespace ortvk::ops {

// The build lists the files of families/. Each defines a function, named after the file, that returns its rows.
#define ORTVK_FAMILY(name) std::vector<Operator> name##_operators();
#include "ops/families.inc"
#undef ORTVK_FAMILY

namespace {

bool is_named(const Operator& row, const Node& node) { return node.op_type == row.name && node.domain == row.domain; }

[[noreturn]] void decline_type(DType type) { decline(type, " is not supported for this operator"); }

void check_types(const Node& node, const Operator& row, ir::TypeSet device_types) {
  for (const auto* values : {&node.inputs, &node.outputs}) {
    for (const ValueInfo& value : *values) {
      if (value.name.empty()) continue;
      if (!value.type) decline("'", value.name, "' is not a tensor of a supported type");
      if (!device_types.contains(*value.type)) decline("the device does not support ", *value.type);
      if (is_float8(*value.type) && !row.types.contains(*value.type)) decline_type(*value.type);
    }
  }
  const Attributes attributes(node);
  const DType type = attributes.has_input(0) ? attributes.input_type(0) : attributes.output_type();
  if (!row.types.contains(type)) decline_type(type);
}

void check_bodies(const Node& node, ir::TypeSet device_types) {
  for (const auto& [name, attribute] : node.attributes) {
    const auto* body = std::get_if<std::shared_ptr<const Subgraph>>(&attribute);
    if (body == nullptr) continue;
    Subgraph joined = **body;
    join_sequences(joined);
    for (const Node& inner : joined.nodes) {
      if (reason_to_decline(inner, device_types)) {
        decline("a node in its ", node.op_type == "If" ? "branches" : "body", " is declined");
      }
    }
  }
}

std::optional<std::string> reason_within_domain(const Node& node, ir::TypeSet device_types) {
  const Operator* row = find_operator(node);
  if (row == nullptr) {
    const bool known =
        std::any_of(operators().begin(), operators().end(), [&](const Operator& x) { return is_named(x, node); });
    return known ? cat("version ", node.since_version, " of the operator is not supported")
                 : "the operator is not supported";
  }
  try {
    check_types(node, *row, device_types);
    Attributes attributes(node);
    for (size_t i = std::min(row->inputs, node.inputs.size()); i < node.inputs.size(); ++i) {
      if (attributes.has_input(i)) decline("input ", i, " is not supported");
    }
    row->read(attributes);
    attributes.check_all_read();
    if (attributes.needs_float64() && !device_types.contains(DType::kF64)) {
      decline("the device does not support float64, which these types need");
    }
    check_bodies(node, device_types);
  } catch (const Declined& declined) {
    return declined.what();
  }
  return std::nullopt;
}

}  // namespace

const std::vector<Operator>& operators() {
  static const std::vector<Operator> kRows = [] {
    std::vector<Operator> rows;
    const auto add = [&](const std::vector<Operator>& own) { rows.insert(rows.end(), own.begin(), own.end()); };
#define ORTVK_FAMILY(name) add(name##_operators());
#include "ops/families.inc"
#undef ORTVK_FAMILY
    return rows;
  }();
  return kRows;
}

const Operator* find_operator(const Node& node) {
  const auto row = std::find_if(operators().begin(), operators().end(), [&](const Operator& candidate) {
    return is_named(candidate, node) && node.since_version >= candidate.versions.first &&
           node.since_version <= candidate.versions.last;
  });
  return row == operators().end() ? nullptr : &*row;
}

std::optional<std::string> reason_to_decline(const Node& node, ir::TypeSet device_types) {
  if (node.op_type.empty()) return std::nullopt;  // It only built a sequence.
  const std::optional<std::string> reason = reason_within_domain(node, device_types);
  return reason && !node.domain.empty() ? cat(*reason, ", in the domain ", node.domain) : reason;
}

}  // namespace ortvk::ops

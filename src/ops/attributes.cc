#include "ops/attributes.h"

#include <algorithm>

namespace ortvk::ops {
namespace {

ir::DType type_of(const std::vector<ValueInfo>& values, size_t i, const char* kind) {
  const std::optional<ir::DType> type = i < values.size() ? values[i].type : std::nullopt;
  if (!type) decline(kind, " ", i, " is missing, or is not a tensor of a supported type");
  return *type;
}

}  // namespace

const Attribute* Attributes::lookup(const std::string& name) {
  read_.insert(name);
  const auto found = node_.attributes.find(name);
  return found == node_.attributes.end() ? nullptr : &found->second;
}

std::string Attributes::one_of(const std::string& name, std::initializer_list<std::string_view> choices) {
  std::string value = find<std::string>(name).value_or(std::string(*choices.begin()));
  if (std::find(choices.begin(), choices.end(), value) == choices.end()) {
    decline("the attribute '", name, "' has the unknown value '", value, "'");
  }
  return value;
}

ir::DType Attributes::input_type(size_t i) const { return type_of(node_.inputs, i, "input"); }
ir::DType Attributes::output_type(size_t i) const { return type_of(node_.outputs, i, "output"); }

void Attributes::check_all_read() const {
  for (const auto& [name, value] : node_.attributes) {
    if (!read_.contains(name)) decline("the attribute '", name, "' is not supported");
  }
}

}  // namespace ortvk::ops

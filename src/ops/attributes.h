// A node as its operator reads it, once, when the model loads.
#pragma once

#include <concepts>
#include <initializer_list>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "ir/error.h"
#include "ops/model/node.h"

namespace ortvk::ops {

using Ints = std::vector<int64_t>;

/// Thrown while a node is read, to leave it to another provider.
class Declined : public Error {
 public:
  using Error::Error;
};

template <class... Parts>
[[noreturn]] void decline(const Parts&... parts) {
  throw Declined(cat(parts...));
}

/// Remembers what was read. An attribute that nothing read declines the node.
class Attributes {
 public:
  explicit Attributes(const Node& node) : node_(node) {}

  template <class T>
  std::optional<T> find(const std::string& name) {
    const Attribute* attribute = lookup(name);
    if (attribute == nullptr) return std::nullopt;
    if (!std::holds_alternative<T>(*attribute)) decline("the attribute '", name, "' has an unexpected type");
    return std::get<T>(*attribute);
  }
  template <class T>
  T required(const std::string& name) {
    std::optional<T> value = find<T>(name);
    if (!value) decline("the attribute '", name, "' is missing");
    return *std::move(value);
  }
  template <std::integral Integer>
  int64_t get(const std::string& name, Integer fallback) {
    return find<int64_t>(name).value_or(fallback);
  }
  float get(const std::string& name, float fallback) { return find<float>(name).value_or(fallback); }
  Ints ints(const std::string& name) { return find<Ints>(name).value_or(Ints()); }
  bool flag(const std::string& name, bool fallback = false) { return get(name, fallback ? 1 : 0) != 0; }
  /// A string that must be one of `choices`, the first of which is the default.
  std::string one_of(const std::string& name, std::initializer_list<std::string_view> choices);
  /// For an attribute that cannot change the result. Say why where it is called.
  void ignore(const std::string& name) { lookup(name); }

  [[nodiscard]] const Node& node() const { return node_; }
  /// The opset in which the node's schema appeared.
  [[nodiscard]] int version() const { return node_.since_version; }
  [[nodiscard]] bool has_input(size_t i) const { return i < node_.inputs.size() && !node_.inputs[i].name.empty(); }
  [[nodiscard]] bool has_output(size_t i) const { return i < node_.outputs.size() && !node_.outputs[i].name.empty(); }
  [[nodiscard]] size_t output_count() const { return node_.outputs.size(); }
  [[nodiscard]] ir::DType input_type(size_t i) const;
  [[nodiscard]] ir::DType output_type(size_t i = 0) const;

  /// Says that the lowering computes in float64 whatever the node's types, so that a device without it declines.
  void need_float64() { needs_float64_ = true; }
  [[nodiscard]] bool needs_float64() const { return needs_float64_; }

  /// Declines the node if an attribute is still unread.
  void check_all_read() const;

 private:
  const Attribute* lookup(const std::string& name);

  const Node& node_;
  std::set<std::string> read_;
  bool needs_float64_ = false;
};

}  // namespace ortvk::ops

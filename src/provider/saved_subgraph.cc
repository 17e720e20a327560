#include "provider/saved_subgraph.h"

#include <bit>
#include <cstring>
#include <memory>
#include <nlohmann/json.hpp>
#include <utility>

#include "ir/error.h"

namespace ortvk::provider {
namespace {

using Json = nlohmann::json;

constexpr std::string_view kMagic = "ORTVKCTX";
constexpr uint32_t kVersion = 1;
constexpr std::array<std::string_view, 3> kFusions{"none", "basic", "all"};

static_assert(std::endian::native == std::endian::little);

template <class Value>
std::string bytes_of(const Value& value) {
  return {reinterpret_cast<const char*>(&value), sizeof value};
}

class Writer {
 public:
  Json graph(const ops::Subgraph& subgraph) {
    Json initializers = Json::array();
    for (const ops::Initializer& each : subgraph.initializers) {
      initializers.push_back({{"name", each.name}, {"tensor", tensor(each.type, each.shape, each.bytes())}});
    }
    Json nodes = Json::array();
    for (const ops::Node& each : subgraph.nodes) nodes.push_back(node(each));
    return {{"name", subgraph.name},
            {"inputs", values(subgraph.inputs)},
            {"outputs", values(subgraph.outputs)},
            {"initializers", std::move(initializers)},
            {"nodes", std::move(nodes)}};
  }

  template <class Items>
  Json blob(const Items& items) {
    const auto added = std::as_bytes(std::span(items));
    const size_t offset = blobs.size();
    blobs.append(reinterpret_cast<const char*>(added.data()), added.size());
    return {offset, added.size()};
  }

  std::string blobs;

 private:
  static Json values(const std::vector<ops::ValueInfo>& infos) {
    Json all = Json::array();
    for (const auto& [name, type, shape] : infos) {
      Json& value = all.emplace_back(Json{{"name", name}});
      if (type) value["type"] = to_string(*type);
      if (!shape) continue;
      value["shape"] = Json::array();
      for (const ops::Dimension& axis : *shape) value["shape"].push_back(Json::array({axis.size, axis.name}));
    }
    return all;
  }

  Json tensor(ir::DType type, const std::vector<int64_t>& shape, std::span<const std::byte> bytes) {
    return {{"type", to_string(type)}, {"shape", shape}, {"bytes", blob(bytes)}};
  }

  // Floats go by their bytes, since JSON has no infinity.
  static Json attribute(std::monostate /*unknown*/) { return Json::object(); }
  static Json attribute(int64_t value) { return {{"int", value}}; }
  static Json attribute(const std::vector<int64_t>& items) { return {{"ints", items}}; }
  static Json attribute(const std::string& value) { return {{"string", value}}; }
  static Json attribute(const std::vector<std::string>& items) { return Json::object({{"strings", items}}); }
  Json attribute(float value) { return {{"float", blob(std::array{value})}}; }
  Json attribute(const std::vector<float>& items) { return {{"floats", blob(items)}}; }
  Json attribute(const ops::TensorAttribute& value) {
    return {{"tensor", tensor(value.type, value.shape, value.bytes)}};
  }
  Json attribute(const std::shared_ptr<const ops::Subgraph>& body) { return {{"graph", graph(*body)}}; }

  Json node(const ops::Node& node) {
    Json attributes = Json::object();
    for (const auto& [name, value] : node.attributes) {
      attributes[name] = std::visit([&](const auto& each) { return attribute(each); }, value);
    }
    return {{"name", node.name},
            {"domain", node.domain},
            {"op_type", node.op_type},
            {"since_version", node.since_version},
            {"inputs", values(node.inputs)},
            {"outputs", values(node.outputs)},
            {"attributes", std::move(attributes)}};
  }
};

class Reader {
 public:
  explicit Reader(std::string_view blobs) : blobs_(blobs) {}

  [[nodiscard]] ops::Subgraph graph(const Json& saved) const {
    ops::Subgraph subgraph{saved.at("name"), values(saved.at("inputs")), values(saved.at("outputs"))};
    for (const Json& each : saved.at("initializers")) {
      const auto held = std::make_shared<const ops::TensorAttribute>(tensor(each.at("tensor")));
      subgraph.initializers.push_back(
          {each.at("name"), held->type, held->shape, [held] { return std::span(held->bytes); }});
    }
    for (const Json& each : saved.at("nodes")) {
      ops::Node& node = subgraph.nodes.emplace_back(ops::Node{each.at("name"), each.at("domain"), each.at("op_type"),
                                                              each.at("since_version"), values(each.at("inputs")),
                                                              values(each.at("outputs"))});
      for (const auto& [name, value] : each.at("attributes").items()) node.attributes[name] = attribute(value);
    }
    return subgraph;
  }

  template <class Item>
  [[nodiscard]] std::vector<Item> blob(const Json& place) const {
    const std::string_view bytes = blobs_.substr(place.at(0).get<size_t>(), place.at(1).get<size_t>());
    std::vector<Item> items(bytes.size() / sizeof(Item));
    bytes.copy(reinterpret_cast<char*>(items.data()), items.size() * sizeof(Item));
    return items;
  }

 private:
  static ir::DType type_named(const std::string& name) {
    for (int number = 0; number < ir::kDTypeCount; ++number) {
      if (to_string(static_cast<ir::DType>(number)) == name) return static_cast<ir::DType>(number);
    }
    fail("it has the unknown type ", name);
  }

  static std::vector<ops::ValueInfo> values(const Json& saved) {
    std::vector<ops::ValueInfo> infos;
    for (const Json& each : saved) {
      ops::ValueInfo& info = infos.emplace_back(ops::ValueInfo{each.at("name")});
      if (each.contains("type")) info.type = type_named(each.at("type"));
      if (!each.contains("shape")) continue;
      std::vector<ops::Dimension>& shape = info.shape.emplace();
      for (const Json& axis : each.at("shape")) shape.push_back({axis.at(0), axis.at(1)});
    }
    return infos;
  }

  [[nodiscard]] ops::TensorAttribute tensor(const Json& saved) const {
    return {type_named(saved.at("type")), saved.at("shape"), blob<std::byte>(saved.at("bytes"))};
  }

  [[nodiscard]] ops::Attribute attribute(const Json& saved) const {
    if (saved.empty()) return {};
    const std::string& kind = saved.begin().key();
    const Json& value = saved.front();
    if (kind == "int") return value.get<int64_t>();
    if (kind == "ints") return value.get<std::vector<int64_t>>();
    if (kind == "string") return value.get<std::string>();
    if (kind == "strings") return value.get<std::vector<std::string>>();
    if (kind == "float") return blob<float>(value).at(0);
    if (kind == "floats") return blob<float>(value);
    if (kind == "tensor") return tensor(value);
    return std::make_shared<const ops::Subgraph>(graph(saved.at("graph")));
  }

  std::string_view blobs_;
};

template <class Value>
Value take(std::string_view& bytes) {
  Value value{};
  if (bytes.size() < sizeof value) fail("it is cut short");
  std::memcpy(&value, bytes.data(), sizeof value);
  bytes.remove_prefix(sizeof value);
  return value;
}

}  // namespace

std::string encode(const SavedSubgraph& saved) {
  Writer writer;
  const runtime::Options& options = saved.options;
  Json text = {{"subgraph", writer.graph(saved.subgraph)},
               {"half_precision", options.half_precision},
               {"tf32_precision", options.tf32_precision},
               {"half_sums", options.half_sums},
               {"matrices", std::ranges::count(options.masks, "no_matrices") == 0},
               {"compiled", Json::array()}};
  if (options.fusion) text["fusion"] = kFusions.at(static_cast<size_t>(*options.fusion));
  for (const auto& [key, shader] : saved.compiled) {
    text["compiled"].push_back({{"key", {key.low, key.high}},
                                {"spirv", writer.blob(shader.spirv)},
                                {"data", writer.blob(shader.driver_data)}});
  }
  const std::string json = text.dump();
  const std::string hashed = bytes_of(uint64_t{json.size()}) + json + writer.blobs;
  return std::string(kMagic) + bytes_of(kVersion) + bytes_of(gpu::digest(hashed)) + hashed;
}

SavedSubgraph decode(std::string_view bytes) {
  if (!bytes.starts_with(kMagic)) fail("this provider did not write it");
  bytes.remove_prefix(kMagic.size());
  if (const auto version = take<uint32_t>(bytes); version != kVersion) {
    fail("it has the format version ", version, ", and this release reads only ", kVersion, ": upgrade the provider");
  }
  if (const auto hash = take<gpu::Digest>(bytes); hash != gpu::digest(bytes)) fail("it is damaged");
  const auto length = take<uint64_t>(bytes);
  const Json text = Json::parse(bytes.substr(0, length));
  const Reader reader(bytes.substr(length));
  SavedSubgraph saved{reader.graph(text.at("subgraph")),
                      {.half_precision = text.at("half_precision"),
                       .tf32_precision = text.value("tf32_precision", false),
                       .half_sums = text.at("half_sums")}};
  if (!text.at("matrices").get<bool>()) saved.options.masks = {"no_matrices"};
  for (size_t i = 0; i < kFusions.size(); ++i) {
    if (text.value("fusion", "") == kFusions.at(i)) saved.options.fusion = static_cast<gpu::Fusion>(i);
  }
  for (const Json& each : text.at("compiled")) {
    saved.compiled[{each.at("key").at(0), each.at("key").at(1)}] = {reader.blob<uint32_t>(each.at("spirv")),
                                                                    reader.blob<std::byte>(each.at("data"))};
  }
  return saved;
}

}  // namespace ortvk::provider

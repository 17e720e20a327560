#include "provider/graph_import.h"

#include <algorithm>
#include <limits>
#include <unordered_set>

#include "ir/error.h"
#include "provider/constant_reader.h"
#include "provider/graph_view.h"

namespace ortvk::provider {
namespace {

std::vector<ops::Dimension> import_shape(const OrtTensorTypeAndShapeInfo* tensor) {
  const auto rank = get<size_t>(api().GetDimensionsCount, tensor);
  std::vector<int64_t> sizes(rank);
  std::vector<const char*> names(rank);
  check(api().GetDimensions(tensor, sizes.data(), rank));
  check(api().GetSymbolicDimensions(tensor, names.data(), rank));
  std::vector<ops::Dimension> shape(rank);
  for (size_t axis = 0; axis < rank; ++axis) shape[axis] = {sizes[axis], names[axis] != nullptr ? names[axis] : ""};
  return shape;
}

std::vector<ops::ValueInfo> import_values(std::span<const OrtValueInfo* const> values) {
  std::vector<ops::ValueInfo> imported(values.size());
  std::ranges::transform(values, imported.begin(), import_value);
  return imported;
}

template <class Items>
Items read_items(const OrtOpAttr* attribute, OrtOpAttrType type) {
  size_t bytes = 0;
  // Asking for the size fails by design, as the buffer is too small.
  const Owned<OrtStatus> too_small{api().ReadOpAttr(attribute, type, nullptr, 0, &bytes)};
  Items items(bytes / sizeof(typename Items::value_type), {});
  if (bytes != 0) check(api().ReadOpAttr(attribute, type, items.data(), bytes, &bytes));
  return items;
}

template <class Number>
Number read_number(const OrtOpAttr* attribute, OrtOpAttrType type) {
  Number number{};
  get<size_t>(api().ReadOpAttr, attribute, type, &number, sizeof number);
  return number;
}

std::vector<std::string> read_strings(const OrtOpAttr* attribute) {
  const auto terminated = read_items<std::string>(attribute, ORT_OP_ATTR_STRINGS);
  std::vector<std::string> strings;
  for (size_t start = 0; start < terminated.size(); start += strings.back().size() + 1) {
    strings.emplace_back(&terminated[start]);
  }
  return strings;
}

ops::Attribute read_tensor(const OrtOpAttr* attribute) {
  const Owned<OrtValue> tensor{get<OrtValue*>(api().OpAttr_GetTensorAttributeAsOrtValue, attribute)};
  ONNXTensorElementDataType element_type{};
  const int64_t* sizes = nullptr;
  const auto rank = get<size_t>(api().GetTensorElementTypeAndShapeDataReference, tensor.get(), &element_type, &sizes);
  const auto type = to_dtype(element_type);
  if (!type) return {};
  const auto bytes = bytes_of(tensor.get());
  return ops::TensorAttribute{*type, {sizes, sizes + rank}, {bytes.begin(), bytes.end()}};
}

ops::Attribute import_attribute(const OrtOpAttr* attribute) {
  OrtOpAttrType type = ORT_OP_ATTR_UNDEFINED;
  // The call fails for the kinds that the API cannot express, such as sparse tensors and types.
  if (const Owned<OrtStatus> unknown{api().OpAttr_GetType(attribute, &type)}) return {};
  switch (type) {
    case ORT_OP_ATTR_INT:
      return read_number<int64_t>(attribute, type);
    case ORT_OP_ATTR_FLOAT:
      return read_number<float>(attribute, type);
    case ORT_OP_ATTR_INTS:
      return read_items<std::vector<int64_t>>(attribute, type);
    case ORT_OP_ATTR_FLOATS:
      return read_items<std::vector<float>>(attribute, type);
    case ORT_OP_ATTR_STRING:
      return read_items<std::string>(attribute, type);
    case ORT_OP_ATTR_STRINGS:
      return read_strings(attribute);
    case ORT_OP_ATTR_TENSOR:
      return read_tensor(attribute);
    default:
      return {};
  }
}

int64_t checked_byte_size(const ops::Initializer& constant) {
  constexpr int64_t kMostElements = std::numeric_limits<int64_t>::max() / 64;
  int64_t elements = 1;
  for (const int64_t size : constant.shape) {
    if (size < 0 || (size != 0 && elements > kMostElements / size)) {
      fail("initializer '", constant.name, "' has a negative or overflowing size");
    }
    elements *= size;
  }
  return ir::byte_size(constant.type, elements);
}

}  // namespace

std::string read_text(const OrtOpAttr* attribute) {
  ops::Attribute value = import_attribute(attribute);
  auto* text = std::get_if<std::string>(&value);
  return text == nullptr ? "" : std::move(*text);
}

ops::ValueInfo import_value(const OrtValueInfo* value) {
  ops::ValueInfo imported;
  if (value == nullptr) return imported;
  imported.name = name_of(value);
  const OrtTypeInfo* type = nullptr;
  // The call fails for a value whose type the runtime could not infer.
  if (const Owned<OrtStatus> untyped{api().GetValueInfoTypeInfo(value, &type)}; untyped || type == nullptr) {
    return imported;
  }
  if (get<ONNXType>(api().GetOnnxTypeFromTypeInfo, type) != ONNX_TYPE_TENSOR) return imported;
  const auto* tensor = get<const OrtTensorTypeAndShapeInfo*>(api().CastTypeInfoToTensorInfo, type);
  imported.type = to_dtype(get<ONNXTensorElementDataType>(api().GetTensorElementType, tensor));
  if (api().TensorTypeAndShape_HasShape(tensor)) imported.shape = import_shape(tensor);
  return imported;
}

GraphImporter::GraphImporter(const OrtGraph* graph, SuppliedInitializers* supplied)
    : graph_(graph),
      reader_(std::make_shared<ConstantReader>(get<const ORTCHAR_T*>(api().Graph_GetModelPath, graph), supplied)) {}

ops::Node GraphImporter::import_node(const OrtNode* node) const {
  ops::Node imported;
  imported.name = get<const char*>(api().Node_GetName, node);
  imported.domain = get<const char*>(api().Node_GetDomain, node);
  if (imported.domain == "ai.onnx") imported.domain.clear();
  imported.op_type = get<const char*>(api().Node_GetOperatorType, node);
  imported.since_version = get<int>(api().Node_GetSinceVersion, node);
  imported.inputs = import_values(inputs_of(node));
  imported.outputs = import_values(outputs_of(node));
  for (const ops::ValueInfo& output : imported.outputs) {
    if (imported.name.empty()) imported.name = output.name;
  }
  if (imported.name.empty()) imported.name = imported.op_type;
  for (const OrtOpAttr* attribute : attributes_of(node)) {
    imported.attributes[get<const char*>(api().OpAttr_GetName, attribute)] = import_attribute(attribute);
  }
  import_bodies(node, imported);
  return imported;
}

void GraphImporter::import_bodies(const OrtNode* node, ops::Node& imported) const {
  const auto count = get<size_t>(api().Node_GetNumSubgraphs, node);
  if (count == 0) return;
  std::vector<const OrtGraph*> bodies(count);
  std::vector<const char*> attribute_names(count);
  check(api().Node_GetSubgraphs(node, bodies.data(), count, attribute_names.data()));
  for (size_t i = 0; i < count; ++i) {
    ops::Subgraph body = import_graph(bodies[i], inputs_of(bodies[i]), outputs_of(bodies[i]));
    body.name = get<const char*>(api().Graph_GetName, bodies[i]);
    imported.attributes[attribute_names[i]] = std::make_shared<const ops::Subgraph>(std::move(body));
  }
}

ops::Subgraph GraphImporter::import_partition(const OrtNode* fused_node) const {
  std::unordered_set<std::string> constants;
  for (const OrtNode* node : nodes_of(graph_)) {
    for (const OrtValueInfo* value : values_read_by(node)) {
      if (is_constant(value)) constants.insert(name_of(value));
    }
  }
  std::vector<const OrtValueInfo*> inputs = inputs_of(fused_node);
  std::erase_if(inputs, [&](const OrtValueInfo* value) { return constants.contains(name_of(value)); });
  ops::Subgraph subgraph = import_graph(graph_, inputs, outputs_of(fused_node));
  subgraph.name = get<const char*>(api().Node_GetName, fused_node);
  return subgraph;
}

ops::Subgraph GraphImporter::import_graph(const OrtGraph* graph, Values inputs, Values outputs) const {
  ops::Subgraph subgraph;
  subgraph.inputs = import_values(inputs);
  subgraph.outputs = import_values(outputs);

  // A graph's own list of initializers lacks those of enclosing graphs, so constants are found where they are read.
  std::unordered_set<std::string> known;
  for (const ops::ValueInfo& input : subgraph.inputs) known.insert(input.name);
  const auto import_constants = [&](Values values) {
    for (const OrtValueInfo* value : values) {
      if (value != nullptr && is_constant(value) && import_value(value).type && known.insert(name_of(value)).second) {
        subgraph.initializers.push_back(import_constant(value));
      }
    }
  };
  for (const OrtNode* node : nodes_of(graph)) {
    import_constants(inputs_of(node));
    subgraph.nodes.push_back(import_node(node));
  }
  import_constants(outputs_of(graph));
  return subgraph;
}

ops::Initializer GraphImporter::import_constant(const OrtValueInfo* constant) const {
  const ops::ValueInfo info = import_value(constant);
  if (!info.type || !info.shape) fail("initializer '", info.name, "' has no type or no shape");
  ops::Initializer imported;
  imported.name = info.name;
  imported.type = *info.type;
  for (const ops::Dimension& dimension : *info.shape) imported.shape.push_back(dimension.size);
  imported.bytes = [weak_reader = std::weak_ptr(reader_), constant, size = checked_byte_size(imported)] {
    const auto reader = weak_reader.lock();
    if (!reader) fail("internal error: an initializer was read after its model had loaded");
    return reader->read(constant, size);
  };
  return imported;
}

}  // namespace ortvk::provider

#include "kernels/literals.h"

#include <charconv>
#include <map>
#include <string_view>
#include <vector>

#include "ir/error.h"
#include "kernels/syntax.h"

namespace ortvk::kernels {
namespace {

/// Up to this many shaders of one form keep their literals, as the query, key and value of a packed tensor do.
constexpr size_t kMostBakedShaders = 4;
/// GLSL has no use for it.
constexpr char kMark = '$';

void unbake_differences(const std::vector<Dispatch*>& alike) {
  ir::HashSet shaders;
  // For each literal, the hash of its values in all the dispatches.
  std::vector<ir::Hash> columns(alike.front()->literals.size());
  std::vector<bool> differs(columns.size());
  for (const Dispatch* dispatch : alike) {
    ir::Hash shader;
    for (size_t i = 0; i < columns.size(); ++i) {
      shader.add(dispatch->literals[i].hash());
      columns[i].add(dispatch->literals[i].hash());
      differs[i] = differs[i] || !same(dispatch->literals[i], alike.front()->literals[i]);
    }
    shaders.insert(shader);
  }
  if (shaders.size() <= kMostBakedShaders) return;
  for (Dispatch* dispatch : alike) {
    ir::HashMap<std::string> parameters;
    for (size_t i = 0; i < columns.size(); ++i) {
      if (!differs[i]) continue;
      const auto [parameter, is_new] = parameters.try_emplace(columns[i]);
      if (is_new) {
        const ir::Expr& literal = dispatch->literals[i];
        std::vector<ir::Expr>& slots = bits(literal.type()) == 64 ? dispatch->wide : dispatch->narrow;
        parameter->second = glsl_parameter(literal.type(), slots.size());
        slots.push_back(literal);
      }
      dispatch->unbaked[i] = parameter->second;
    }
  }
}

gpu::ShaderSource complete(const Dispatch& dispatch, std::string_view text, const char* defines) {
  const size_t narrow_count = dispatch.narrow.size() + (dispatch.repeats.is(1) ? 0 : 1);
  std::string source = cat("#version 460\n", defines, "#define WIDE_COUNT ", dispatch.wide.size(),
                           "\n#define NARROW_COUNT ", narrow_count, "\n");
  for (size_t mark = text.find(kMark); mark != std::string_view::npos; mark = text.find(kMark)) {
    size_t number = 0;
    const char* end = std::from_chars(text.data() + mark + 1, text.data() + text.size(), number).ptr;
    const ir::Expr& literal = dispatch.literals.at(number);
    const auto parameter = dispatch.unbaked.find(number);
    source += text.substr(0, mark);
    source +=
        parameter != dispatch.unbaked.end() ? parameter->second : glsl_constant(literal.type(), literal->constant);
    text.remove_prefix(static_cast<size_t>(end - text.data()));
  }
  return {dispatch.label, source.append(text), dispatch.subgroup_size};
}

}  // namespace

std::string literal_placeholder(size_t number) { return kMark + std::to_string(number); }

void share_shaders(std::span<Dispatch* const> dispatches) {
  std::map<std::string_view, std::vector<Dispatch*>> by_form;
  for (Dispatch* dispatch : dispatches) by_form[dispatch->text].push_back(dispatch);
  for (const auto& [form, alike] : by_form) unbake_differences(alike);
}

gpu::ShaderSource source_of(const Dispatch& dispatch, const std::string& text) { return complete(dispatch, text, ""); }

gpu::ShaderSource sliced_source_of(const Dispatch& dispatch, const std::string& text) {
  return complete(dispatch, text, "#define SLICED\n");
}

}  // namespace ortvk::kernels

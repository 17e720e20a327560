#include "kernels/shader_builder.h"

#include <algorithm>
#include <utility>

#include "ir/error.h"
#include "kernels/literals.h"
#include "kernels/shader_files.h"
#include "kernels/syntax.h"

namespace ortvk::kernels {
namespace {

size_t slot_of(std::vector<ir::Expr>& parameters, const ir::Expr& value) {
  const auto found = std::find_if(parameters.begin(), parameters.end(), [&](const auto& x) { return same(x, value); });
  if (found != parameters.end()) return static_cast<size_t>(found - parameters.begin());
  parameters.push_back(value);
  return parameters.size() - 1;
}

}  // namespace

ShaderBuilder::ShaderBuilder(const Target& target, std::string file, int threads)
    : target_(target), file_(std::move(file)), threads_(threads) {}

void ShaderBuilder::define(std::string_view name, const std::string& text) {
  defines_ += cat("#define ", name, " ", text, "\n");
}

Storage ShaderBuilder::storage_of(ir::ValueId value) const {
  return value == kWorkspace ? workspace_ : Storage{target_.graph[value].type, target_.graph[value].shape};
}

void ShaderBuilder::use_subgroups() {
  const int size = target_.capabilities.subgroup_size;
  if (size > 0 && threads_ % size == 0) dispatch_.subgroup_size = size;
}

void ShaderBuilder::use_matrices(bool of_bytes) {
  use_subgroups();
  const gpu::Capabilities& device = target_.capabilities;
  const gpu::MatrixShape matrix = (of_bytes ? device.byte_matrix : device.matrix).value_or(gpu::MatrixShape{});
  define("MATRIX_M", matrix.m);
  define("MATRIX_N", matrix.n);
  define("MATRIX_K", matrix.k);
  define("EMULATED_QUADS", target_.capabilities.matrix_order == gpu::MatrixOrder::kEmulatedQuads);
}

std::string ShaderBuilder::buffer(ir::ValueId value, bool written) {
  auto& buffers = dispatch_.buffers;
  auto use = std::find_if(buffers.begin(), buffers.end(), [&](const BufferUse& x) { return x.value == value; });
  if (use == buffers.end()) use = buffers.insert(use, {value, written});
  use->written |= written;
  return cat("buffers[", use - buffers.begin(), "]");
}

std::string ShaderBuilder::index_parameter(const ir::Size& size) {
  if (size.is_constant()) return glsl_constant(ir::DType::kI32, {size.offset()});
  return cat("parameters.narrow[", slot_of(dispatch_.narrow, value_of(size)), "].bits");
}

std::string ShaderBuilder::parameter(const ir::Expr& uniform) {
  const ir::DType type = uniform.type();
  return glsl_parameter(type, slot_of(bits(type) == 64 ? dispatch_.wide : dispatch_.narrow, uniform));
}

std::string ShaderBuilder::literal(const ir::Expr& constant) {
  dispatch_.literals.push_back(constant);
  literal_types_ += static_cast<char>('a' + static_cast<int>(constant.type()));
  return literal_placeholder(dispatch_.literals.size() - 1);
}

std::string ShaderBuilder::unbaked(int value) { return parameter(cast(ir::Expr(value), ir::DType::kI32)); }

std::string ShaderBuilder::expand(std::string_view file) const {
  constexpr std::string_view kInclude = "#include \"";
  std::string text;
  for (std::string_view rest = shader_file(file); !rest.empty();) {
    const std::string_view line = rest.substr(0, rest.find('\n'));
    rest.remove_prefix(std::min(rest.size(), line.size() + 1));
    const std::string_view code = line.substr(std::min(line.find_first_not_of(' '), line.size()));
    if (code.starts_with(kInclude)) {
      text += expand(code.substr(kInclude.size(), code.size() - kInclude.size() - 1));
    } else if (code.starts_with('@')) {
      // A body that a variant has no use for stays empty.
      const auto body = bodies_.find(std::string(code.substr(1, code.size() - 2)));
      if (body != bodies_.end()) text += body->second;
    } else if (!code.starts_with("//")) {
      text += cat(line, "\n");
    }
  }
  return text;
}

Dispatch ShaderBuilder::finish(const ir::Size& groups, const ir::Size& flops, std::string stage) {
  const gpu::Capabilities& device = target_.capabilities;
  define("GROUPS", groups);
  define("THREADS", threads_);
  define("SUBGROUP_SIZE", dispatch_.subgroup_size);
  define("BUFFER_COUNT", dispatch_.buffers.size());
  define("PASS", dispatch_.repeats.is(1) ? "0" : "parameters.narrow[NARROW_COUNT - 1].bits");
  define("PUSH_CONSTANT_BYTES", target_.late ? 0 : gpu::kPushConstantBytes);
  define("UNROLLING", target_.tuning.unrolls_loops ? "unroll" : "dont_unroll");
  define("USES_FLOAT64", uses_float64_);
  define("KEEPS_FLOAT_SPECIALS", device.keeps_float_specials);
  define("KEEPS_DOUBLE_SPECIALS", device.keeps_double_specials && uses_float64_);
  define("CONVERTS_HALVES", device.converts_halves && !uses_float64_);
  define("FUSES_MULTIPLY_ADD", device.fuses_multiply_add);
  define("WIDE_OFFSETS", device.wide_offsets);
  // Shaders of one text must have parameters and literals alike, even where the text does not use all.
  define("LAYOUT", cat(dispatch_.wide.size(), ' ', dispatch_.narrow.size(), ' ', literal_types_));
  define("HAS_INT64", device.int64);
  // This comes first, as the definitions may hold 64-bit constants.
  const char* extension =
      device.int64 ? "GL_EXT_shader_explicit_arithmetic_types_int64" : "GL_EXT_buffer_reference_uvec2";
  dispatch_.text = cat("#extension ", extension, " : require\n") + defines_ + expand(file_);
  dispatch_.stage = std::move(stage);
  dispatch_.groups = groups;
  dispatch_.flops = flops;
  return std::move(dispatch_);
}

}  // namespace ortvk::kernels

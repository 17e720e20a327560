#include "gpu/shaders/glsl.h"

#include <glslang/Public/ShaderLang.h>
#include <glslang/SPIRV/GlslangToSpv.h>

#include <charconv>
#include <mutex>
#include <set>
#include <string_view>

#include "ir/error.h"

namespace ortvk::gpu {
namespace {

constexpr int kGlslVersion = 460;
constexpr int kContextLines = 2;

/// Only the limits of compute shaders. Those of the other stages stay zero.
TBuiltInResource resources(const ShaderTarget& target) {
  TBuiltInResource limits{};
  limits.maxComputeWorkGroupCountX = limits.maxComputeWorkGroupCountY = limits.maxComputeWorkGroupCountZ = 65535;
  limits.maxComputeWorkGroupSizeX = limits.maxComputeWorkGroupSizeY = target.max_invocations;
  limits.maxComputeWorkGroupSizeZ = 64;
  limits.maxDrawBuffers = 1;  // Built-in arrays are declared with this size.
  limits.limits = {true, true, true, true, true, true, true, true, true};
  return limits;
}

/// The lines that messages such as "ERROR: 0:12: ..." name, numbered, with a few around each.
std::string excerpt(std::string_view text, std::string_view log) {
  constexpr std::string_view kPrefix = "ERROR: 0:";
  std::set<int> named;
  for (size_t at = log.find(kPrefix); at != std::string_view::npos; at = log.find(kPrefix, at + 1)) {
    int line = 0;
    std::from_chars(log.data() + at + kPrefix.size(), log.data() + log.size(), line);
    named.insert(line);
  }
  std::string result;
  for (int line = 1; !text.empty(); ++line) {
    const size_t end = text.find('\n');
    const auto nearest = named.lower_bound(line - kContextLines);
    if (nearest != named.end() && *nearest <= line + kContextLines) {
      result += cat(named.contains(line) ? "> " : "  ", line, " | ", text.substr(0, end), '\n');
    }
    text.remove_prefix(end == std::string_view::npos ? text.size() : end + 1);
  }
  return result;
}

[[noreturn]] void reject(const ShaderSource& source, std::string_view log) {
  fail("The shader ", source.name, " does not compile:\n", log, excerpt(source.text, log));
}

}  // namespace

std::vector<uint32_t> compile_glsl(const ShaderSource& source, const ShaderTarget& target) {
  // Never finalised, because other threads may still compile while the process exits.
  static std::once_flag once;
  std::call_once(once, [] { glslang::InitializeProcess(); });

  const auto messages = static_cast<EShMessages>(EShMsgSpvRules | EShMsgVulkanRules);
  const TBuiltInResource limits = resources(target);
  const char* const text = source.text.c_str();
  glslang::TShader shader(EShLangCompute);
  shader.setStrings(&text, 1);
  shader.setEnvInput(glslang::EShSourceGlsl, EShLangCompute, glslang::EShClientVulkan, 100);
  shader.setEnvClient(glslang::EShClientVulkan,
                      target.vulkan13 ? glslang::EShTargetVulkan_1_3 : glslang::EShTargetVulkan_1_2);
  shader.setEnvTarget(glslang::EShTargetSpv, target.vulkan13 ? glslang::EShTargetSpv_1_6 : glslang::EShTargetSpv_1_5);
  if (!shader.parse(&limits, kGlslVersion, false, messages)) reject(source, shader.getInfoLog());

  glslang::TProgram program;
  program.addShader(&shader);
  if (!program.link(messages)) reject(source, program.getInfoLog());

  std::vector<uint32_t> spirv;
  spv::SpvBuildLogger logger;
  glslang::SpvOptions options;
  options.disableOptimizer = true;
  glslang::GlslangToSpv(*program.getIntermediate(EShLangCompute), spirv, &logger, &options);
  const std::string log = logger.getAllMessages();
  if (spirv.empty() || log.find("error: ") != std::string::npos ||
      log.find("Missing functionality") != std::string::npos) {
    reject(source, log);
  }
  return spirv;
}

std::string compiler_identity(const ShaderTarget& target) {
  const glslang::Version version = glslang::GetVersion();
  return cat("glslang ", version.major, '.', version.minor, '.', version.patch, " for Vulkan ",
             target.vulkan13 ? "1.3" : "1.2");
}

}  // namespace ortvk::gpu

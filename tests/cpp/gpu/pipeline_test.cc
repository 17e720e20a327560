#include "gpu/shaders/pipeline.h"

#include <bit>
#include <chrono>
#include <fstream>

#include "device_fixture.h"
#include "gpu/context.h"
#include "gpu/os.h"
#include "gpu/shaders/disk_cache.h"
#include "gpu/shaders/pipeline_cache.h"

namespace ortvk::gpu {
namespace {

namespace fs = std::filesystem;
using testing::Each;
using testing::ElementsAre;

TEST(Pipelines, EqualSourcesAreBuiltOnce) {
  Device device(first_adapter());
  const std::vector sources{scale_shader(2), scale_shader(3), scale_shader(2), scale_shader(4)};
  const auto pipelines = device.pipelines(sources, {});
  EXPECT_EQ(pipelines[0], pipelines[2]);
  EXPECT_NE(pipelines[0], pipelines[1]);
  EXPECT_EQ(device.pipelines(sources, {}), pipelines);
  EXPECT_EQ(device.counters().pipelines, 3);
}

TEST(Pipelines, LeastRecentlyUsedIsForgotten) {
  const auto context = std::make_shared<Context>(first_adapter());
  PipelineCache cache(context, 2);
  const auto builds_after = [&](int factor) {
    cache.get(std::vector{scale_shader(factor)}, {});
    return context->tally.pipelines.load();
  };
  EXPECT_THAT((std::vector{builds_after(2), builds_after(3), builds_after(2), builds_after(4), builds_after(2),
                           builds_after(3)}),
              ElementsAre(1, 2, 2, 3, 3, 4));
}

TEST(Pipelines, CompileErrorShowsTheLine) {
  Device device(first_adapter());
  const std::vector<ShaderSource> sources{scale_shader(2), {"broken", "#version 460\nvoid main() {\n  oops = 1;\n}\n"}};
  const auto build = [&] { device.pipelines(sources, {}); };
  EXPECT_THAT(build, fails_with("The shader broken does not compile"));
  EXPECT_THAT(build, fails_with("> 3 |   oops = 1;"));
}

TEST(Pipelines, RunAtTheRequiredSubgroupSize) {
  Device device(first_adapter());
  const int size = device.traits().capabilities.subgroup_size;
  if (size == 0) GTEST_SKIP() << "The device has no fixed subgroup size.";
  ShaderSource source{"count", R"(#version 460
#extension GL_EXT_buffer_reference : require
#extension GL_KHR_shader_subgroup_arithmetic : require
layout(local_size_x = 128) in;
layout(buffer_reference, std430) buffer Words { uint at[]; };
layout(push_constant) uniform Push { Words words; };
void main() {
  const uint lanes = subgroupAdd(1u);
  if (gl_LocalInvocationIndex < 64) words.at[gl_LocalInvocationIndex] = lanes;
})",
                      size};
  EXPECT_THAT(run_shader(device, source, Words(64)), Each(size));
  source.subgroup_size = 3;
  EXPECT_THAT([&] { run_shader(device, source, Words(64)); }, fails_with("requires subgroups of 3"));
}

TEST(Pipelines, MultiplyMatricesOfTheAdvertisedShape) {
  Device device(first_adapter());
  const Traits& traits = device.traits();
  if (!traits.capabilities.matrix) GTEST_SKIP() << "The device has no cooperative matrices.";
  const auto [m, n, k] = *traits.capabilities.matrix;
  const ShaderSource source{"product",
                            cat("#version 460\n#define M ", m, "\n#define N ", n, "\n#define K ", k, "\n#define LANES ",
                                traits.capabilities.subgroup_size, R"(
#extension GL_EXT_buffer_reference : require
#extension GL_EXT_shader_explicit_arithmetic_types_float16 : require
#extension GL_KHR_cooperative_matrix : require
#extension GL_KHR_memory_scope_semantics : require
#pragma use_vulkan_memory_model
layout(local_size_x = LANES) in;
layout(buffer_reference, std430) buffer Floats { float at[]; };
layout(push_constant) uniform Push { Floats result; };
void main() {
  if (gl_WorkGroupID.x != 0) return;
  coopMatStore(coopMatMulAdd(coopmat<float16_t, gl_ScopeSubgroup, M, K, gl_MatrixUseA>(2.0hf),
                             coopmat<float16_t, gl_ScopeSubgroup, K, N, gl_MatrixUseB>(3.0hf),
                             coopmat<float, gl_ScopeSubgroup, M, N, gl_MatrixUseAccumulator>(1.0)),
               result.at, 0, N, gl_CooperativeMatrixLayoutRowMajor);
})"),
                            traits.capabilities.subgroup_size};
  EXPECT_THAT(run_shader(device, source, Words(static_cast<size_t>(m * n))),
              Each(std::bit_cast<uint32_t>(static_cast<float>(6 * k + 1))));
}

class DiskCacheTest : public testing::Test {
 protected:
  void TearDown() override { fs::remove_all(folder); }

  /// Runs a shader on a new device, and returns how many it compiled from source.
  static int64_t compiles(const fs::path& cache_dir, int factor = 2) {
    Device device(first_adapter());
    EXPECT_THAT(run_shader(device, scale_shader(factor), {5}, cache_dir), ElementsAre(5 * factor + 1));
    return device.counters().shader_compiles;
  }

  [[nodiscard]] fs::path entry() const { return fs::directory_iterator(folder)->path(); }

  const fs::path folder = fs::path(testing::TempDir()) / cat("shader cache ", process_id());
};

TEST_F(DiskCacheTest, SavesCompilingAgain) {
  EXPECT_EQ(compiles(folder), 1);
  EXPECT_EQ(compiles(folder), 0);
  EXPECT_EQ(compiles(folder, 3), 1);
  EXPECT_EQ(compiles({}), 1);
}

TEST_F(DiskCacheTest, DamageIsRepaired) {
  compiles(folder);
  const uintmax_t size = fs::file_size(entry());
  for (const uintmax_t shorter : {uintmax_t{0}, uintmax_t{20}, size - 1}) {
    fs::resize_file(entry(), shorter);
    EXPECT_EQ(compiles(folder), 1);
  }
  std::fstream(entry(), std::ios::in | std::ios::out | std::ios::binary).seekp(100) << "damage";
  EXPECT_EQ(compiles(folder), 1);
  EXPECT_EQ(compiles(folder), 0);
}

TEST_F(DiskCacheTest, EntryUnderAnotherNameIsNotUsed) {
  compiles(folder / "other", 3);
  compiles(folder / "cache");
  fs::rename(fs::directory_iterator(folder / "other")->path(), fs::directory_iterator(folder / "cache")->path());
  EXPECT_EQ(compiles(folder / "cache"), 1);
}

TEST_F(DiskCacheTest, FolderThatCannotBeMadeIsIgnored) {
  std::ofstream(folder) << "a file";
  EXPECT_EQ(compiles(folder / "cache"), 1);
}

TEST_F(DiskCacheTest, PruningDropsOnlyOurOldestEntries) {
  const DiskCache cache(folder);
  const CompiledShader shader{Words(250, 1), {}};
  cache.store(digest("old"), shader);
  fs::last_write_time(entry(), fs::file_time_type::clock::now() - std::chrono::hours(1));
  cache.store(digest("new"), shader);
  std::ofstream(folder / "notes.txt") << std::string(5000, 'x');
  cache.prune(1500);
  EXPECT_FALSE(cache.load(digest("old")));
  EXPECT_TRUE(cache.load(digest("new")));
  EXPECT_TRUE(fs::exists(folder / "notes.txt"));
}

}  // namespace
}  // namespace ortvk::gpu

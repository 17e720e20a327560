#include "gpu/adapter/adapter.h"

#include <gmock/gmock.h>

#include <algorithm>

#include "snapshots.h"

namespace ortvk::gpu {
namespace {

using namespace snapshots;
using testing::ElementsAre;
using testing::HasSubstr;

std::vector<std::string> usable_names(const std::vector<Snapshot>& found, bool allow_software = false) {
  std::vector<std::string> names;
  for (const Adapter& adapter : list_adapters(found, allow_software).adapters) {
    if (!adapter.id) continue;
    EXPECT_EQ(*adapter.id, std::ssize(names));
    names.push_back(adapter.name);
  }
  return names;
}

Snapshot renamed(Snapshot s, const char* name, const char* pci_address = "") {
  s.name = name;
  s.pci_address = pci_address;
  return s;
}

TEST(Adapters, BestComesFirstInWhateverOrderTheyAreFound) {
  std::vector found{h100(), intel(DeviceType::kIntegrated, 8), accelerator(), radeon(Driver::kRadv, true), software()};
  std::ranges::sort(found, {}, &Snapshot::name);
  do {
    ASSERT_THAT(usable_names(found, true), ElementsAre("H100", "Radeon", "Intel", "NPU", "llvmpipe"));
  } while (std::ranges::next_permutation(found, {}, &Snapshot::name).found);
}

TEST(Adapters, TwinsAreOrderedByPciAddress) {
  EXPECT_THAT(usable_names({renamed(h100(), "b", "0000:81:00.0"), renamed(h100(), "a", "0000:01:00.0")}),
              ElementsAre("a", "b"));
}

TEST(Adapters, OneDeviceUnderSeveralDriversAppearsOnce) {
  Snapshot own = renamed(radeon(Driver::kAmdProprietary, true), "own");
  Snapshot dozen = renamed(radeon(Driver::kDozen, true), "dozen");
  dozen.uuid = "another";
  dozen.luid = own.luid = "luid";
  EXPECT_THAT(usable_names({own, renamed(radeon(Driver::kRadv, true), "radv")}), ElementsAre("radv"));
  EXPECT_THAT(usable_names({dozen, own}), ElementsAre("own"));
  EXPECT_THAT(usable_names({h100(), h100()}), ElementsAre("H100"));
}

TEST(Adapters, UsableDriverBeatsPreferredOne) {
  Snapshot old = radeon(Driver::kRadv, true);
  old.storage16 = false;
  EXPECT_THAT(usable_names({old, renamed(radeon(Driver::kAmdProprietary, true), "own")}), ElementsAre("own"));
}

TEST(Adapters, DevicesWithoutDistinctUuidsAreAllKept) {
  Snapshot nameless = h100();
  nameless.uuid.clear();
  EXPECT_EQ(usable_names({nameless, nameless}).size(), 2U);
  EXPECT_EQ(usable_names({apple(), apple()}).size(), 2U);
}

TEST(Adapters, UnusableDeviceIsListedLastWithItsReason) {
  Snapshot weak = h100();
  weak.storage8 = weak.storage16 = false;
  const AdapterList list = list_adapters(std::vector{weak, apple()}, false);
  ASSERT_EQ(list.adapters.size(), 2U);
  EXPECT_EQ(list.adapters[0].id, 0);
  EXPECT_EQ(list.adapters[0].snapshot_index, 1U);
  EXPECT_EQ(list.adapters[1].id, std::nullopt);
  EXPECT_EQ(list.adapters[1].unusable_reason, "lacks 8-bit storage, 16-bit storage");
  EXPECT_EQ(list.problem, "");
}

TEST(Adapters, ProblemSaysWhyThereIsNoDevice) {
  Snapshot old = h100();
  old.api_minor = 1;
  EXPECT_THAT(list_adapters(std::vector{old}, true).problem, HasSubstr("H100 has Vulkan 1.1"));
  EXPECT_THAT(list_adapters(std::vector{software()}, false).problem, HasSubstr("ORT_VULKAN_ALLOW_SOFTWARE=1"));
  EXPECT_THAT(list_adapters({}, true).problem, HasSubstr("driver"));
}

}  // namespace
}  // namespace ortvk::gpu

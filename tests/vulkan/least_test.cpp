// The plugin's slots over least_driver.cpp, where going past a limit is undefined behaviour.
#include <gtest/gtest.h>

#include <algorithm>

#include "loader/plugin_file.hpp"
#include "tests/vulkan/least_driver.hpp"

namespace tenon::testing {
namespace {

class LeastDriver : public ::testing::Test {
 protected:
  void SetUp() override {
    ASSERT_EQ(table.device.describe(table.context, 0, &info, &error), TENON_OK) << error.message;
    ASSERT_EQ(info.memory_bytes, kDeviceHeapBytes);
    ASSERT_EQ(table.device.open(table.context, 0, &device, &error), TENON_OK) << error.message;
  }

  void TearDown() override {
    if (device) table.device.close(device);
  }

  void expect_refusal(const std::vector<uint32_t>& image, const char* cause) {
    tenon_plugin_library* library = nullptr;
    EXPECT_EQ(table.kernels.load(device, image.data(), image.size() * 4, &library, &error),
              TENON_INVALID_ARGUMENT);
    EXPECT_PRED_FORMAT2(::testing::IsSubstring, cause, error.message);
  }

  const PluginTable table = open_plugin(TENON_VULKAN_PLUGIN);
  tenon_device_info info{TENON_DEVICE_INFO_SIZE};
  tenon_plugin_device* device = nullptr;
  tenon_error error{};
  tenon_address address = 0;
};

TEST_F(LeastDriver, TooManyAllocationsAreOutOfMemoryUntilOneIsFreed) {
  std::vector<tenon_address> held;
  tenon_status status = TENON_OK;
  while (held.size() <= kLeastAllocations &&
         (status = table.memory.allocate(device, 1, &address, &error)) == TENON_OK)
    held.push_back(address);
  EXPECT_EQ(status, TENON_OUT_OF_MEMORY);
  EXPECT_GT(held.size(), kLeastAllocations - 8);
  table.memory.free(device, held.back(), 1);
  ASSERT_EQ(table.memory.allocate(device, 1, &held.back(), &error), TENON_OK) << error.message;
  for (const tenon_address one : held) table.memory.free(device, one, 1);
}

TEST_F(LeastDriver, PinnedMemoryStaysWithinItsOwnHeap) {
  void* pointer = nullptr;
  EXPECT_EQ(table.pinned_memory.allocate(device, kHostHeapBytes + kMiB, &pointer, &error),
            TENON_OUT_OF_MEMORY);
}

TEST_F(LeastDriver, TheHandleOfAFailedAllocationIsNotUsed) {
  EXPECT_EQ(table.memory.allocate(device, kRefusedBytes, &address, &error), TENON_OUT_OF_MEMORY);
  EXPECT_PRED_FORMAT2(::testing::IsSubstring, "vkAllocateMemory", error.message);
}

TEST_F(LeastDriver, ReservationsShareOneSpaceAndPagesNeedNoneOfIt) {
  if (!(info.features & TENON_FEATURE_VIRTUAL_MEMORY)) GTEST_SKIP() << "no sparse binding";
  const tenon_virtual_memory_slots& slots = table.virtual_memory;
  tenon_address whole = 0;
  ASSERT_EQ(slots.reserve(device, info.largest_reservation, &whole, &error), TENON_OK);
  EXPECT_EQ(slots.reserve(device, info.granularity, &address, &error), TENON_OUT_OF_ADDRESSES);
  tenon_plugin_page* page = nullptr;
  ASSERT_EQ(slots.create(device, info.granularity, 0, &page, &error), TENON_OK) << error.message;
  slots.release(device, page);
  slots.unreserve(device, whole, info.largest_reservation);
  ASSERT_EQ(slots.reserve(device, info.granularity, &address, &error), TENON_OK) << error.message;
  slots.unreserve(device, address, info.granularity);
}

TEST_F(LeastDriver, AWaitThatTimesOutIsNotTakenForTheEnd) {
  constexpr uint64_t kBytes = 16 * kMiB;
  void* pointer = nullptr;
  ASSERT_EQ(table.pinned_memory.allocate(device, kBytes, &pointer, &error), TENON_OK);
  ASSERT_EQ(table.memory.allocate(device, kBytes, &address, &error), TENON_OK);
  auto* last = static_cast<volatile uint8_t*>(pointer) + kBytes - 1;
  for (uint8_t round = 1; round <= 3; ++round) {
    *last = round;
    EXPECT_EQ(
        table.memory.copy(device, TENON_TO_DEVICE, address, address_of(pointer), kBytes, &error),
        TENON_OK);
    *last = 0;
    EXPECT_EQ(
        table.memory.copy(device, TENON_TO_HOST, address_of(pointer), address, kBytes, &error),
        TENON_OK);
    EXPECT_EQ(uint8_t{*last}, round);
  }
  table.memory.free(device, address, kBytes);
  table.pinned_memory.free(device, pointer, kBytes);
}

constexpr uint32_t kMagic = 0x07230203;
constexpr uint32_t kFunctionEnd = 1 << 16 | 56;

TEST_F(LeastDriver, RefusesSpirvThatIsNewerThanTheDevice) {
  expect_refusal({kMagic, 0x10600, 0, 2, 0, kFunctionEnd}, "SPIR-V 1.6");
}

TEST_F(LeastDriver, RefusesKernelsThatNeedDescriptors) {
  constexpr uint32_t kDecorate = 4 << 16 | 71;
  constexpr uint32_t kDescriptorSet = 34;
  expect_refusal({kMagic, 0x10500, 0, 2, 0, kDecorate, 1, kDescriptorSet, 0, kFunctionEnd},
                 "descriptors");
}

}  // namespace
}  // namespace tenon::testing

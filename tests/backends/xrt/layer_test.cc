// The backend over the layer of tests/doubles/xrt: devices, memory, and XRT's own objects.
#include <unistd.h>

#include <random>

#include "tbuf/interop/xrt.hpp"
#include "tests/backends/xrt/fixture.h"
#include "tests/conformance/conforms.h"

namespace tbuf::xrt_test {
namespace {

using testing::HasSubstr;
using xrt_layer::counters;
using Location = TensorBuffer::location_t;
using Type = MemoryHandle::Type;

TEST(Xrt, Conforms) {
  for (const char* uri : {"xrt:0", "xrt:1", "xrt:0?bank=3&host_only=1"}) {
    EXPECT_TRUE(conformance::conforms(Device::open(uri), {"memfd"}));
  }
}

std::uint64_t bank_on(const std::string& uri) {
  return bank_of(*TensorBuffer::create(bytes_desc(8), Device::open(uri)));
}

TEST(XrtDevice, ListsItsCardsAndIsPickedByAuto) {
  std::vector<std::string> uris;
  for (const DeviceInfo& info : devices()) {
    if (info.backend == "xrt" && info.available) uris.push_back(info.uri);
  }
  EXPECT_THAT(uris, testing::ElementsAre("xrt:0", "xrt:1"));
  EXPECT_EQ(Device::open("auto").uri(), "xrt:0");
}

TEST(XrtDevice, TakesAnIndexOrAPciAddress) {
  const Device second = Device::open("xrt:1");
  EXPECT_EQ(second.ordinal(), 1U);
  EXPECT_EQ(second.address_space(), AddressSpace::xrt);
  EXPECT_THAT(second.description(), HasSubstr("0000:d8:00.1"));
  EXPECT_EQ(Device::open("xrt:0000:d8:00.1"), second);
  EXPECT_EQ(Device::open("xrt:D8:00.1"), second);
  EXPECT_EQ(Device::open("xrt"), Device::open("xrt:0"));

  EXPECT_REFUSED(Device::open("xrt:2"), unavailable, "no card 2", "xrt:1");
  EXPECT_REFUSED(Device::open("xrt:af:00.1"), unavailable, "0000:af:00.1", "xrt:0 (0000:3b:00.1)");
  EXPECT_REFUSED(Device::open("xrt:first"), invalid_argument, "'first'");
}

TEST(XrtDevice, AllocatesInTheBankThatTheUriNames) {
  const std::string with_xclbin = "xrt:0?xclbin=" + xclbin_path();
  EXPECT_EQ(bank_on("xrt:0"), 0U);
  EXPECT_EQ(bank_on("xrt:0?bank=1"), 1U);
  EXPECT_EQ(bank_on(with_xclbin + "&bank=DDR[1]"), 1U);
  EXPECT_EQ(bank_on(with_xclbin + "&host_only=1"), 3U);
}

TEST(XrtDevice, RefusesABankThatIsNotThere) {
  EXPECT_REFUSED(Device::open("xrt:0?bank=2&xclbin=" + xclbin_path()), invalid_argument, "bank '2'",
                 "bank 0 (DDR[0]), bank 1 (DDR[1]), bank 3 (HOST[0])");
  EXPECT_REFUSED(Device::open("xrt:0?bank=DDR[1]"), invalid_argument, "xclbin=FILE");
  EXPECT_REFUSED(Device::open("xrt:0?bank=70000"), invalid_argument, "65535");
  EXPECT_REFUSED(bank_on("xrt:0?bank=2"), out_of_memory, "bank 2", "bank=N");
  EXPECT_REFUSED(Device::open("xrt:0?cacheable=1&host_only=1"), invalid_argument, "both");
}

TEST(XrtDevice, RefusesAFileThatIsNoWholeXclbin) {
  const auto open = [](const std::string& path) { Device::open("xrt:0?xclbin=" + path); };
  EXPECT_REFUSED(open("/missing.xclbin"), io, "/missing.xclbin", "No such file");
  EXPECT_REFUSED(open(testing::TempDir()), io, "directory");
  EXPECT_REFUSED(open(write_file("empty", "")), invalid_argument, "not an xclbin");
  EXPECT_REFUSED(open(write_file("text", std::string(999, 'x'))), invalid_argument, "v++ --link");
  EXPECT_REFUSED(open(write_file("short", xrt_layer::make_xclbin().substr(0, 900))),
                 invalid_argument, "cut short at 900");
}

std::uint64_t transfers_for(const std::function<void()>& work) {
  const std::uint64_t before = counters().transfers;
  work();
  return counters().transfers - before;
}

TensorDesc padded_rows() {
  return TensorDesc("rows", {720, 1900}, DType::uint8).with_strides({2000, 1});
}

TEST(XrtRows, TheCopyEngineReadsThemWithTheirGapsAndLeavesTheMirrorAlone) {
  const Bytes bytes = pattern(720 * 2000 + 7);
  for (const MemoryKind kind : {MemoryKind::shared, MemoryKind::device}) {
    const auto whole = filled(bytes, Device::open("xrt:0"), kind);
    const auto rows = whole->view(padded_rows(), 7);
    const Stream stream(whole->get_device());
    if (kind == MemoryKind::shared) on_host(*whole)[1950] = 255;
    Bytes seen(720 * 1900);
    const auto read = [&] {
      rows->copy_to_host(0, seen.data(), seen.size(), 0, stream);
      stream.synchronize();
    };
    EXPECT_EQ(transfers_for(read), 4U);
    EXPECT_TRUE(Bytes(seen.end() - 1900, seen.end()) == pattern(1900, 719 * 2000 + 7));
    EXPECT_TRUE(kind == MemoryKind::device || on_host(*whole)[1950] == 255);
  }
}

TEST(XrtRows, OneSyncCoversThemUnlessThereIsAMirror) {
  for (const auto& [uri, syncs] : {std::pair{"xrt:0?bank=3&host_only=1", 1U}, {"xrt:0", 720U}}) {
    const auto rows = TensorBuffer::create(padded_rows(), Device::open(uri));
    EXPECT_EQ(transfers_for([&] { rows->sync_for_write(); }), syncs) << uri;
  }
}

TEST(XrtRows, AnAllocationsOwnPaddingGoesAlongAndKeepsItsBytes) {
  const Bytes rows = pattern(720 * 1900);
  for (const auto& [uri, kind, writes, reads] : {std::tuple{"xrt:1", MemoryKind::shared, 2U, 1U},
                                                 {"xrt:1", MemoryKind::device, 2U, 1U},
                                                 {"xrt:0", MemoryKind::device, 8U, 4U}}) {
    const auto frame = TensorBuffer::create(padded_rows(), Device::open(uri), kind);
    const auto card =
        xrt_layer::card_bytes(frame->get_device().ordinal(), frame->data_phy().first, 2001);
    card[1950] = std::byte{255};
    EXPECT_EQ(transfers_for([&] { frame->copy_from_host(0, rows.data(), rows.size(), 0); }), writes)
        << uri;
    EXPECT_EQ(card[1950], std::byte{255});
    EXPECT_EQ(card[2000], std::byte{rows[1900]});
    EXPECT_EQ(transfers_for([&] { EXPECT_TRUE(fetch(*frame) == rows); }), reads) << uri;
  }
}

TEST(XrtRows, TheCopyEngineFetchesAMirrorsRowsAndWritesAChannel) {
  const Device device = Device::open("xrt:0");
  const auto whole = filled(Bytes(720 * 2000, 0), device);
  std::ranges::fill(on_card(*whole), 1);
  EXPECT_EQ(transfers_for([&] { whole->view(padded_rows())->sync_for_read(); }), 4U);
  EXPECT_EQ(std::ranges::count(on_host(*whole), 1), 720 * 1900);

  Bytes expected = pattern(3000);
  const auto pixels = filled(expected, device, MemoryKind::device);
  const auto green = pixels->view(TensorDesc("green", {1000}, DType::uint8).with_strides({3}), 1);
  EXPECT_LE(transfers_for([&] { green->copy_from_host(0, Bytes(1000, 255).data(), 1000, 0); }), 8U);
  for (std::size_t i = 1; i < expected.size(); i += 3) expected[i] = 255;
  EXPECT_EQ(copy_of(on_card(*pixels)), expected);
}

TEST(XrtShared, NeitherSideSeesTheOtherUntilASync) {
  for (const char* uri : {"xrt:0", "xrt:0?cacheable=1"}) {
    const auto buffer = filled(Bytes(200, 1), Device::open(uri));
    EXPECT_EQ(buffer->get_location(), Location::HOST_PHY);

    std::ranges::fill(on_host(*buffer), 2);
    EXPECT_EQ(copy_of(on_card(*buffer)), Bytes(200, 1));
    buffer->sync_for_write();
    EXPECT_EQ(copy_of(on_card(*buffer)), Bytes(200, 2));

    std::ranges::fill(on_card(*buffer), 3);
    EXPECT_EQ(copy_of(on_host(*buffer)), Bytes(200, 2));
    buffer->sync_for_read();
    EXPECT_EQ(copy_of(on_host(*buffer)), Bytes(200, 3));
  }
}

TEST(XrtShared, ASyncMovesItsRangeAndNoMore) {
  const auto buffer = filled(Bytes(1 << 20, 0), Device::open("xrt:0"));
  std::ranges::fill(on_card(*buffer).subspan(60, 10), 7);
  on_host(*buffer)[59] = on_host(*buffer)[70] = 9;

  const std::uint64_t before = counters().bytes_synced;
  buffer->sync_for_read(60, 10);
  EXPECT_EQ(counters().bytes_synced - before, 10U);
  EXPECT_EQ(copy_of(on_host(*buffer).subspan(58, 14)),
            (Bytes{0, 9, 7, 7, 7, 7, 7, 7, 7, 7, 7, 7, 9, 0}));
}

TEST(XrtShared, AViewOfAViewSyncsItsOwnBytes) {
  const auto buffer = filled(Bytes(1000, 0), Device::open("xrt:0"));
  const auto inner = buffer->view(bytes_desc(500), 300)->view(bytes_desc(4), 21);
  EXPECT_EQ(inner->data_phy().first, buffer->data_phy().first + 321);
  std::ranges::fill(on_host(*buffer), 5);
  inner->sync_for_write();
  EXPECT_EQ(copy_of(on_card(*buffer).subspan(320, 6)), (Bytes{0, 5, 5, 5, 5, 0}));
}

TEST(XrtShared, AHostOnlyObjectHasOneCopy) {
  const auto buffer = filled(pattern(100), Device::open("xrt:0?bank=3&host_only=1"));
  EXPECT_EQ(on_card(*buffer).data(), on_host(*buffer).data());
}

// Card 0 reaches device-only memory through its copy engine, and card 1 has none.
TEST(XrtDeviceMemory, TransfersTouchExactlyTheirBytes) {
  constexpr std::size_t size = (5 << 19) + 13;  // Several loads of the bounce object.
  for (const int card : {0, 1}) {
    Bytes expected = pattern(size);
    const auto buffer =
        filled(expected, Device::open("xrt:" + std::to_string(card)), MemoryKind::device);
    EXPECT_EQ(buffer->get_location(), card == 0 ? Location::DEVICE_0 : Location::DEVICE_1);
    EXPECT_EQ(buffer->data().first, 0U);

    std::mt19937 random(card);
    for (int round = 0; round < 60; ++round) {
      const std::size_t length = 1 + random() % (round % 10 == 0 ? size : 150);
      const std::size_t offset = round % 7 == 0 ? size - length : random() % (size - length + 1);
      const Bytes part = pattern(length, round + 1);
      buffer->copy_from_host(0, part.data(), length, offset);
      std::ranges::copy(part, expected.data() + offset);
      ASSERT_TRUE(copy_of(on_card(*buffer)) == expected) << length << " bytes at " << offset;

      on_card(*buffer)[offset] = ++expected[offset];
      Bytes back(length);
      buffer->copy_to_host(0, back.data(), length, offset);
      ASSERT_TRUE(std::equal(back.begin(), back.end(), expected.data() + offset));
    }
  }
}

TEST(XrtCopy, StaysOnTheCardBetweenBanks) {
  const auto from = filled(pattern(6400), Device::open("xrt:0"), MemoryKind::device);
  const auto to = filled(Bytes(6400), Device::open("xrt:0?bank=1"), MemoryKind::device);
  const xrt_layer::Counters before = counters();
  TensorBuffer::copy_tensor_buffer(from.get(), to.get());
  EXPECT_EQ(counters().bytes_copied - before.bytes_copied, 6400U);
  EXPECT_EQ(counters().bytes_synced, before.bytes_synced);
  EXPECT_EQ(copy_of(on_card(*to)), pattern(6400));
}

TEST(XrtCopy, TakesRangesThatTheEngineCannot) {
  const Device device = Device::open("xrt:0");
  const auto from = filled(pattern(1000), device, MemoryKind::device);
  for (const auto& [source, target, size] : {std::tuple(0, 64, 201), std::tuple(3, 64, 128),
                                             std::tuple(64, 5, 128), std::tuple(0, 0, 9)}) {
    const auto to = filled(Bytes(1000, 0xFF), device, MemoryKind::device);
    TensorBuffer::copy_tensor_buffer(from->view(bytes_desc(size), source).get(),
                                     to->view(bytes_desc(size), target).get());
    Bytes expected(1000, 0xFF);
    std::ranges::copy(pattern(size, source), expected.begin() + target);
    EXPECT_EQ(copy_of(on_card(*to)), expected);
  }
}

TEST(XrtCopy, TellsCardsWithEqualAddressesApart) {
  const auto from = filled(pattern(640), Device::open("xrt:0?bank=1"));
  const auto to = filled(Bytes(640), Device::open("xrt:1?bank=1"));
  ASSERT_EQ(from->data_phy(), to->data_phy());
  TensorBuffer::copy_tensor_buffer(from.get(), to.get());
  EXPECT_EQ(copy_of(on_card(*to)), pattern(640));
}

TEST(XrtAddress, IsReachedInAnyObjectOfTheCard) {
  for (const MemoryKind kind : {MemoryKind::shared, MemoryKind::device}) {
    const auto owner = filled(pattern(300), Device::open("xrt:0?bank=1"), kind);
    const auto bare = TensorBuffer::wrap_device(bytes_desc(100), owner->data_phy().first + 70,
                                                Device::open("xrt:0"));
    on_card(*owner)[70] = 0xEE;
    EXPECT_EQ(fetch(*bare), copy_of(on_card(*owner).subspan(70, 100)));

    bare->fill_bytes(0xAB);
    Bytes expected = pattern(300);
    std::fill_n(expected.begin() + 70, 100, 0xAB);
    EXPECT_EQ(copy_of(on_card(*owner)), expected);
  }
}

TEST(XrtAddress, IsOutOfTheHostsReachElsewhere) {
  const Device device = Device::open("xrt:0");
  auto owner = filled(pattern(128), device);
  const std::uint64_t address = owner->data_phy().first;
  const auto past_the_end = TensorBuffer::wrap_device(bytes_desc(100), address + 64, device);
  EXPECT_EQ(past_the_end->data_phy({0, 1}), std::pair(address + 65, std::size_t{99}));
  EXPECT_REFUSED(fetch(*past_the_end), unsupported, "100 bytes at 0x", "from_xrt");
  EXPECT_REFUSED(fetch(*TensorBuffer::wrap_device(bytes_desc(8), address, Device::open("xrt:1"))),
                 unsupported, "no buffer object");

  const auto inside = TensorBuffer::wrap_device(bytes_desc(8), address, device);
  owner.reset();
  EXPECT_REFUSED(inside->fill_bytes(0), unsupported, "no buffer object");
}

TEST(XrtMemory, LeavesNoObjectBehind) {
  const Device device = Device::open("xrt:0");
  const std::uint64_t before = counters().live_objects;
  for (const MemoryKind kind : {MemoryKind::host, MemoryKind::shared, MemoryKind::device}) {
    EXPECT_EQ(fetch(*filled(pattern(77), device, kind)), pattern(77));
  }
  EXPECT_EQ(counters().live_objects, before);
}

TEST(XrtUserPointer, IsUsedInPlaceAndKeepsItsValue) {
  alignas(4096) static std::array<std::uint8_t, 4096> page;
  std::ranges::copy(pattern(4096), page.begin());
  const auto buffer = TensorBuffer::import_memory(
      bytes_desc(1000), {Type::host_pointer, reinterpret_cast<std::uint64_t>(page.data())},
      Device::open("xrt:0?bank=1"));
  EXPECT_EQ(on_host(*buffer).data(), page.data());
  EXPECT_EQ(copy_of(on_card(*buffer)), pattern(1000));

  on_card(*buffer)[999] = 0xEE;
  buffer->sync_for_read();
  EXPECT_EQ(page[999], 0xEE);
}

TEST(XrtUserPointer, MustBeginAPage) {
  const Device device = Device::open("xrt:0");
  const auto pages = TensorBuffer::create(bytes_desc(8192), device, MemoryKind::host);
  const std::uint64_t before = counters().live_objects;
  EXPECT_REFUSED(TensorBuffer::import_memory(
                     bytes_desc(64), {Type::host_pointer, pages->data().first + 128}, device),
                 invalid_argument, "aligned to 4096 bytes", "128 bytes past", "aligned_alloc");
  EXPECT_EQ(counters().live_objects, before);
}

TEST(XrtInterop, AdoptsAnObjectAndKeepsItAlive) {
  const Device device = Device::open("xrt:0");
  xrt::bo object(xrt::device(0), 4096, xrt::bo::flags::normal, 1);
  object.write(pattern(4096).data());
  object.sync(XCL_BO_SYNC_BO_TO_DEVICE);

  const auto buffer = from_xrt(bytes_desc(100), object, device, 1000);
  EXPECT_EQ(buffer->data_phy().first, object.address() + 1000);
  EXPECT_EQ(on_host(*buffer).data(), object.map<std::uint8_t*>() + 1000);
  const auto bare = TensorBuffer::wrap_device(bytes_desc(10), object.address() + 4000, device);
  object = {};
  EXPECT_EQ(fetch(*buffer), pattern(100, 1000));
  EXPECT_EQ(fetch(*bare), pattern(10, 4000));
}

TEST(XrtInterop, RefusesWhatCannotBeAdopted) {
  const Device device = Device::open("xrt:0");
  const xrt::bo object(to_xrt(device), 4096, 0);
  EXPECT_REFUSED(from_xrt(bytes_desc(100), object, device, 4000), out_of_range, "4000", "4096");
  EXPECT_REFUSED(from_xrt(bytes_desc(1), object, device, SIZE_MAX - 9), out_of_range, "");
  EXPECT_REFUSED(from_xrt(bytes_desc(1), xrt::bo(), device), invalid_argument, "empty");
  EXPECT_REFUSED(from_xrt(bytes_desc(1), object, Device::open("cpu")), invalid_argument, "xrt:0");
  EXPECT_REFUSED(to_xrt(Device::open("cpu")), invalid_argument, "not an XRT device");
}

TEST(XrtInterop, CopiesIntoAnAdoptedSubBufferLandAtItsOffset) {
  const Device device = Device::open("xrt:0");
  const auto whole = filled(Bytes(1024, 0), device);
  const auto part = from_xrt(bytes_desc(256), xrt::bo(to_xrt(*whole), 256, 512), device);
  TensorBuffer::copy_tensor_buffer(filled(Bytes(256, 7), device, MemoryKind::device).get(),
                                   part.get());
  Bytes expected(1024, 0);
  std::fill_n(expected.begin() + 512, 256, 7);
  EXPECT_EQ(copy_of(on_card(*whole)), expected);
  EXPECT_REFUSED(to_xrt(*part->view(bytes_desc(8), 64)), unsupported, "sub-buffer of a sub-buffer");
}

TEST(XrtInterop, ReachesADeviceOnlyObjectWhereTheCardCan) {
  const auto adopt = [](const char* uri) {
    const Device device = Device::open(uri);
    return from_xrt(bytes_desc(100), xrt::bo(to_xrt(device), 128, xrt::bo::flags::device_only, 0),
                    device);
  };
  const auto reachable = adopt("xrt:0");
  EXPECT_EQ(reachable->get_location(), TensorBuffer::location_t::DEVICE_0);
  reachable->fill_bytes(4);
  EXPECT_EQ(copy_of(on_card(*reachable)), Bytes(100, 4));
  EXPECT_REFUSED(fetch(*adopt("xrt:1")), unsupported, "M2M", "let tensorbuf allocate");
}

TEST(XrtInterop, HandsOutObjectsThatBeginAtTheTensor) {
  const Device device = Device::open("xrt:0?bank=1");
  const auto buffer = filled(pattern(1000), device);
  EXPECT_EQ(to_xrt(*buffer).address(), buffer->data_phy().first);
  EXPECT_EQ(to_xrt(*buffer).get_memory_group(), 1U);

  const auto inner = buffer->view(bytes_desc(500), 300)->view(bytes_desc(4), 21);
  xrt::bo part = to_xrt(*inner);
  EXPECT_EQ(part.address(), buffer->data_phy().first + 321);
  EXPECT_EQ(part.map<std::uint8_t*>(), on_host(*inner).data());

  const auto hidden = filled(pattern(1000), device, MemoryKind::device);
  EXPECT_EQ(to_xrt(*hidden).get_flags(), xrt::bo::flags::device_only);
  EXPECT_REFUSED(to_xrt(*hidden->view(bytes_desc(4), 64)), unsupported, "data_phy()");
  EXPECT_REFUSED(to_xrt(*TensorBuffer::wrap_device(bytes_desc(4), 0x1000, device)), unsupported,
                 "bare address");
}

TEST(XrtInterop, GivesTheObjectsTheFlagsOfTheUri) {
  const auto flags_on = [](const char* uri) {
    return to_xrt(*filled(pattern(8), Device::open(uri))).get_flags();
  };
  EXPECT_EQ(flags_on("xrt:0"), xrt::bo::flags::cacheable);
  EXPECT_EQ(flags_on("xrt:0?cacheable=1"), xrt::bo::flags::cacheable);
  EXPECT_EQ(flags_on("xrt:0?bank=3&host_only=1"), xrt::bo::flags::host_only);
}

TEST(XrtDmaBuf, ExportsADescriptorThatOutlivesTheBuffer) {
  const Device device = Device::open("xrt:0");
  auto buffer = filled(pattern(5000), device);
  const MemoryHandle handle = buffer->view(bytes_desc(100), 4100)->export_memory(Type::dma_buf);
  EXPECT_EQ(handle.offset, 4100U);
  const std::uint64_t address = buffer->data_phy().first;
  on_card(*buffer)[4100] = 0xEE;
  buffer.reset();

  const auto imported = TensorBuffer::import_memory(bytes_desc(100), handle, device);
  EXPECT_EQ(::close(static_cast<int>(handle.value)), 0);
  EXPECT_EQ(imported->data_phy().first, address + 4100);
  Bytes expected = pattern(100, 4100);
  expected[0] = 0xEE;
  EXPECT_EQ(fetch(*imported), expected);
  EXPECT_EQ(counters().syncs_of_freed_heap, 0U);
}

}  // namespace
}  // namespace tbuf::xrt_test

// The calls that do their own syncing: host copies, scopes, fills, copies and conversions.
#include <algorithm>
#include <cstring>

#include "tools/tbuf/conformance/check.h"

namespace tbuf::conformance {
namespace {

void host_copies(const Subject& subject) {
  Specimen specimen(subject);
  for (const Extent extent : awkward_extents()) {
    const Bytes bytes = specimen.expect_new(extent);
    specimen->copy_from_host(0, bytes.data(), extent.size, extent.offset);
    specimen.verify(describe("copy_from_host", extent));

    device_write(*specimen, extent.offset, specimen.expect_new(extent));
    constexpr std::size_t guard = 67;
    Bytes fetched = pattern(guard + extent.size + guard, 7);
    Bytes expected = fetched;
    std::ranges::copy(specimen.expected(extent), expected.begin() + guard);
    specimen->copy_to_host(0, fetched.data() + guard, extent.size, extent.offset);
    require_equal(fetched, expected, describe("copy_to_host", extent) + " to byte 67");
  }
}

void write_beside_output(const Subject& subject) {
  Specimen specimen(subject);
  for (const Extent extent : awkward_extents()) {
    device_write(*specimen, 0, specimen.expect_new({0, specimen_size}));
    const Bytes bytes = specimen.expect_new(extent);
    specimen->copy_from_host(0, bytes.data(), extent.size, extent.offset);
    specimen.verify(describe("copy_from_host", extent) + " amid the device's output");
  }
}

void scopes(const Subject& subject) {
  Specimen specimen(subject);
  for (const Extent extent : awkward_extents()) {
    auto written = specimen->write<std::uint8_t>(extent.offset, extent.size);
    std::ranges::copy(specimen.expect_new(extent), written.begin());
    written.commit();
    specimen.verify(describe("a write scope", extent));

    Bytes bytes = specimen.expect_new(extent);
    device_write(*specimen, extent.offset, bytes);
    auto modified = specimen->modify<std::uint8_t>(extent.offset, extent.size);
    for (std::uint8_t& byte : modified) ++byte;
    modified.commit();
    for (std::uint8_t& byte : bytes) ++byte;
    specimen.expect(extent.offset, bytes);
    specimen.verify(describe("a modify scope", extent));

    device_write(*specimen, extent.offset, specimen.expect_new(extent));
    const auto read = specimen->read<std::uint8_t>(extent.offset, extent.size);
    require_equal({read.begin(), read.end()}, specimen.expected(extent),
                  describe("a read scope", extent));
  }
}

void fills(const Subject& subject) {
  Specimen specimen(subject);
  std::uint8_t value = 0;
  blocking_and_queued(subject, [&](const std::optional<Stream>& stream, const char* how) {
    for (const Extent extent : awkward_extents()) {
      specimen.view(extent)->fill_bytes(value, stream);
      finish(stream);
      specimen.expect(extent.offset, Bytes(extent.size, value));
      specimen.verify(how + describe("fill_bytes", extent));
      value += 37;
    }
  });
}

void copies(const Subject& subject) {
  for (const MemoryKind kind : every_kind()) {
    Specimen from({subject.device, kind}, specimen_size + 5, 1);
    Specimen to(subject);
    blocking_and_queued(subject, [&](const std::optional<Stream>& stream, const char* how) {
      for (const Extent extent : awkward_extents()) {
        const Extent source{extent.offset + 5, extent.size};
        device_write(*from, source.offset, from.expect_new(source));
        TensorBuffer::copy_tensor_buffer(from.view(source).get(), to.view(extent).get(), {},
                                         stream);
        finish(stream);
        to.expect(extent.offset, from.expected(source));
        to.verify(concat(how, describe("copy_tensor_buffer", extent), " from ",
                         TensorBuffer::to_string(from->get_location())));
      }
    });
    from.verify("it was copied from");
  }
}

void overlapping_copies(const Subject& subject) {
  Specimen specimen(subject);
  constexpr Extent low{100, 5000};
  constexpr Extent high{131, 5000};
  for (const auto& [from, to] : {std::pair{low, high}, {high, low}}) {
    TensorBuffer::copy_tensor_buffer(specimen.view(from).get(), specimen.view(to).get());
    specimen.expect(to.offset, specimen.expected(from));
    specimen.verify(describe("an overlapping copy", from));
  }
}

void items_apart(const Subject& subject) {
  constexpr Extent item{300, 100};
  std::vector<Specimen> homes;
  std::vector<Buffer> views;
  std::vector<TensorBuffer*> items;
  for (const std::uint32_t seed : {1, 2, 3}) {
    views.push_back(homes.emplace_back(subject, 512, seed).view(item));
    items.push_back(views.back().get());
  }
  const Buffer batch = TensorBuffer::from_items(items);
  const Bytes bytes = pattern(3 * item.size, 4);
  batch->copy_from_host(0, bytes.data(), bytes.size(), 0);
  for (std::size_t i = 0; i < homes.size(); ++i) {
    homes[i].expect(item.offset, slice(bytes, i * item.size, item.size));
    homes[i].verify(concat("a copy into item ", i, " of a batch"));
  }
  const Buffer gathered = subject.create(*batch->get_tensor());
  TensorBuffer::copy_tensor_buffer(batch.get(), gathered.get());
  require_equal(device_read(*gathered), bytes, "the items, gathered");
}

struct Conversion {
  TensorDesc from;
  TensorDesc to;
  CopyOptions options{};
};

std::vector<Conversion> conversions_to_check() {
  const auto nhwc = TensorDesc("from", {2, 5, 7, 3}, DType::float32).with_layout("NHWC");
  const auto nchw = TensorDesc("to", {2, 3, 5, 7}, DType::float32).with_layout("NCHW");
  const auto int8 = nhwc.with_dtype(DType::int8);
  return {
      {nhwc.with_dtype(DType::uint8), nchw, {{124, 116, 104}, {58, 57, 57}, true}},
      {nhwc, int8.with_quantization(Quantization::fix_point(1))},
      {nchw, int8.with_quantization(Quantization::affine({0.5F, 0.3F, 2}, {1, -2, 3}, 3))},
      {int8.with_quantization(Quantization::fix_point(3)), nchw},
      {int8.with_quantization(Quantization::fix_point(3)),
       int8.with_quantization(Quantization::fix_point(1))},
      {nhwc, nhwc.with_dtype(DType::int32)},
      {nhwc, nchw.with_dtype(DType::float16)},
      {nchw, nchw.with_format(Format::chw4)},
      {nchw, nchw.with_strides({150, 50, 9, 1})},
      {TensorDesc("from", {3}, DType::float32), TensorDesc("to", {3}, DType::int4)},
  };
}

// Floats are quarters, so many are ties, and some saturate.
Bytes input_for(const TensorDesc& desc) {
  Bytes bytes = pattern(desc.get_storage_size(), 9);
  if (desc.get_dtype() != DType::float32) return bytes;
  for (std::size_t at = 0; at < bytes.size(); at += sizeof(float)) {
    const float quarters = static_cast<std::int8_t>(bytes[at]);
    const float value = at % 44 == 0 ? quarters * 3 : quarters / 4;
    std::memcpy(&bytes[at], &value, sizeof value);
  }
  return bytes;
}

void conversions(const Subject& subject) {
  constexpr std::size_t offset = 264;
  for (const Conversion& conversion : conversions_to_check()) {
    const Bytes input = input_for(conversion.from);
    Specimen from(subject, 2048, 1);
    device_write(*from, offset, input);
    blocking_and_queued(subject, [&](const std::optional<Stream>& stream, const char* how) {
      Specimen to(subject, 2048);
      Bytes expected = to.expected();
      TensorBuffer::copy_tensor_buffer(
          TensorBuffer::wrap_host(conversion.from, input.data()).get(),
          TensorBuffer::wrap_host(conversion.to, expected.data() + offset).get(),
          conversion.options);
      to.expect(0, expected);
      TensorBuffer::copy_tensor_buffer(from->view(conversion.from, offset).get(),
                                       to->view(conversion.to, offset).get(), conversion.options,
                                       stream);
      finish(stream);
      to.verify(concat(how, "conversion of ", conversion.from.to_string(), " to ",
                       conversion.to.to_string(), " at byte ", offset));
    });
  }
}

}  // namespace

std::vector<Check> copy_checks() {
  return {
      {"host copies", every_kind(), host_copies},
      {"a write spares its neighbours", every_kind(), write_beside_output},
      {"scopes", every_kind(), scopes},
      {"fills", every_kind(), fills},
      {"copies between buffers", every_kind(), copies},
      {"overlapping copies", every_kind(), overlapping_copies},
      {"batch items that lie apart", every_kind(), items_apart},
      {"conversions give the host's bits", every_kind(), conversions},
  };
}

}  // namespace tbuf::conformance

// Runner code in the idiom of VART's users: raw pointers, int32 indices, and syncs by hand.
#include <tbuf/tbuf.h>

#include <cstring>

#include "tests/support/refusal.h"
#include "tests/support/values.h"

namespace {

using tbuf::TensorBuffer;
using Floats = std::vector<float>;

class VartStyle : public testing::TestWithParam<const char*> {
 protected:
  /// Turns int8 at fix_point 1 into float32, so it halves.
  static tbuf::Pipeline halving() {
    const tbuf::TensorDesc input("in", {2, 1, 2, 2}, tbuf::DType::int8);
    const tbuf::Op convert("convert", tbuf::Fields().set("dtype", "float32"));
    return {{input.with_attr("fix_point", 1)}, {{convert, {"in"}, {"out"}}}};
  }

  static std::size_t item_size(TensorBuffer* buffer) {
    return buffer->get_tensor()->get_data_size() / buffer->get_tensor()->get_shape()[0];
  }

  const tbuf::Device device_ = tbuf::Device::open(GetParam());
  const std::unique_ptr<tbuf::Runner> runner_ = tbuf::Runner::create(halving(), device_);
};

INSTANTIATE_TEST_SUITE_P(, VartStyle, testing::Values("cpu", "sim"));

TEST_P(VartStyle, FillSyncRunWaitSyncRead) {
  const std::vector<TensorBuffer*> inputs = runner_->get_inputs();
  const std::vector<TensorBuffer*> outputs = runner_->get_outputs();
  EXPECT_EQ(inputs[0]->get_tensor()->get_attr<int>("fix_point"), 1);

  std::uint64_t address = 0;
  std::size_t size = 0;
  for (auto batch = 0U; batch < 2; ++batch) {
    std::tie(address, size) = inputs[0]->data({(int)batch, 0, 0, 0});
    ASSERT_GE(size, 4);
    std::memset(reinterpret_cast<void*>(address), static_cast<int>(batch) + 1, 4);
  }
  for (TensorBuffer* input : inputs) input->sync_for_write(0, item_size(input));
  const auto job = runner_->execute_async(inputs, outputs);
  EXPECT_EQ(job.second, 0);
  EXPECT_EQ(runner_->wait((int)job.first, -1), 0);
  for (TensorBuffer* output : outputs) output->sync_for_read(0, item_size(output));

  std::tie(address, size) = outputs[0]->data(std::vector<std::int32_t>(4, 0));
  const auto* results = reinterpret_cast<const float*>(address);
  EXPECT_EQ(Floats(results, results + size / 4), (Floats{0.5, 0.5, 0.5, 0.5, 1, 1, 1, 1}));
}

TEST_P(VartStyle, TheLocationSaysWhichAddressesThereAre) {
  TensorBuffer* buffer = runner_->get_inputs()[0];
  const auto [physical, size] = buffer->data_phy({1, 0, 0, 0});
  switch (buffer->get_location()) {
    case TensorBuffer::location_t::HOST_VIRT:
      EXPECT_EQ(device_.backend(), "cpu");
      EXPECT_EQ(physical + size, 0);
      break;
    case TensorBuffer::location_t::HOST_PHY:
      EXPECT_EQ(physical, buffer->data_phy().first + 4);
      EXPECT_EQ(size, 4);
      break;
    default:
      ADD_FAILURE() << buffer->to_string();
  }
  EXPECT_NE(buffer->to_string().find(TensorBuffer::to_string(buffer->get_location())),
            std::string::npos);
  EXPECT_EQ(TensorBuffer::to_string(TensorBuffer::location_t::DEVICE_3), "DEVICE_3");
}

TEST_P(VartStyle, CopiesByItemAndWhole) {
  const tbuf::TensorDesc desc("x", {2, 1, 1, 2}, tbuf::DType::float32);
  const auto from = TensorBuffer::create(desc, device_, tbuf::MemoryKind::device);
  const auto by_item = TensorBuffer::create(desc, tbuf::Device::open("cpu"));
  const auto whole = TensorBuffer::create(desc, device_);
  const Floats values{1, 2, 3, 4};
  for (auto batch = 0U; batch < 2; ++batch) {
    from->copy_from_host(batch, &values[2 * batch], item_size(from.get()), 0U);
    const std::uint64_t address = by_item->data({(int)batch, 0, 0, 0}).first;
    from->copy_to_host(batch, reinterpret_cast<void*>(address), item_size(from.get()), 0U);
  }
  TensorBuffer::copy_tensor_buffer(from.get(), whole.get());
  EXPECT_EQ(tbuf::values_of<float>(*by_item), values);
  EXPECT_EQ(tbuf::values_of<float>(*whole), values);
}

TEST_P(VartStyle, UnownedAddressesTakeTheirDeviceFromTheRunnersDescriptions) {
  const auto input_tensors = runner_->get_input_tensors();
  const auto output_tensors = runner_->get_output_tensors();
  const auto camera =
      tbuf::holding<std::int8_t>({"camera", {4}, tbuf::DType::int8}, {2, 4, 6, 8}, device_);
  const auto screen = TensorBuffer::create({"screen", {4}, tbuf::DType::float32}, device_);
  std::uint64_t input_addresses[1] = {camera->device_address().first};
  std::uint64_t output_addresses[1] = {screen->device_address().first};

  auto input =
      TensorBuffer::create_unowned_device_tensor_buffer(input_tensors[0], input_addresses, 1);
  auto output =
      TensorBuffer::create_unowned_device_tensor_buffer(output_tensors[0], output_addresses, 1);
  runner_->wait(runner_->execute_async({input.get()}, {output.get()}).first);
  EXPECT_EQ(input->get_location(), TensorBuffer::location_t::DEVICE_0);
  input.reset();
  output.reset();
  EXPECT_EQ(tbuf::values_of<float>(*screen), (Floats{1, 2, 3, 4}));
}

}  // namespace

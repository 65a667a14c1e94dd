// Random chains of views, against a model that lists the element behind each index.
#include <numeric>
#include <random>

#include "tests/everyday/suite.h"

namespace tbuf::everyday {
namespace {

/// A view as a shape, and the row-major number in the first tensor of each of its elements.
struct ViewModel {
  Shape shape;
  Shape elements;

  Shape dense_strides() const {
    Shape strides(shape.size(), 1);
    for (std::size_t axis = shape.size(); axis-- > 1;)
      strides[axis - 1] = strides[axis] * shape[axis];
    return strides;
  }

  /// Index `i` of the result's axis `a` moves `i * steps[a]` elements along this one's list.
  ViewModel pick(const Shape& sizes, const Shape& steps, std::int64_t start) const {
    ViewModel result{sizes, {}};
    const std::int64_t count =
        std::reduce(sizes.begin(), sizes.end(), std::int64_t{1}, std::multiplies());
    for (std::int64_t number = 0; number < count; ++number) {
      std::int64_t at = start;
      std::int64_t rest = number;
      for (std::size_t axis = sizes.size(); axis-- > 0; rest /= sizes[axis])
        at += rest % sizes[axis] * steps[axis];
      result.elements.push_back(elements[at]);
    }
    return result;
  }

  /// Whether some strides reach these elements of a dense tensor.
  bool has_strides() const {
    const Shape dense = dense_strides();
    for (std::int64_t number = 0; number < std::ssize(elements); ++number) {
      std::int64_t wanted = elements[0];
      for (std::size_t axis = 0; axis < shape.size(); ++axis) {
        const std::int64_t index = number / dense[axis] % shape[axis];
        if (index > 0) wanted += index * (elements[dense[axis]] - elements[0]);
      }
      if (elements[number] != wanted) return false;
    }
    return true;
  }
};

class RandomViews : public OnEachDevice {
 protected:
  using MakeView = std::function<Tensor(const Tensor&)>;

  int below(std::int64_t limit) { return static_cast<int>(random_() % limit); }

  std::vector<float> real_values(const Tensor& tensor) const {
    const auto dense = TensorBuffer::create({"reals", tensor.shape(), DType::float32}, cpu);
    TensorBuffer::copy_tensor_buffer(tensor.buffer().get(), dense.get());
    return contents<float>(*dense);
  }

  /// It holds random small integers. A plain one is linear, in one piece and has whole bytes.
  Tensor random_tensor(bool is_plain) {
    Shape shape(1 + below(4));
    for (std::int64_t& size : shape) size = 1 + below(6);
    const std::array dtypes{DType::uint8, DType::int16, DType::int64, DType::uint4};
    TensorDesc desc("x", shape, dtypes[below(is_plain ? 3 : 4)]);
    if (!is_plain && shape.size() == 4 && below(3) > 0) {
      desc = desc.with_format(std::array{Format::chw2, Format::chw4, Format::hwc8}[below(3)]);
    }
    const MemoryKind kind = below(2) == 0 ? MemoryKind::shared : MemoryKind::device;
    std::shared_ptr<TensorBuffer> buffer = TensorBuffer::create(desc, device, kind);
    const bool has_whole_items =
        bit_width(desc.get_dtype()) > 4 || desc.get_element_num() / shape[0] % 2 == 0;
    if (!is_plain && has_whole_items && below(3) == 0) {
      std::vector<std::unique_ptr<TensorBuffer>> owners;
      std::vector<TensorBuffer*> items;
      for (std::int64_t i = shape[0]; i-- > 0;)
        items.push_back(owners.emplace_back(buffer->item(i)).get());
      buffer = TensorBuffer::from_items(items);
    }
    std::vector<std::uint8_t> values(desc.get_element_num());
    for (std::uint8_t& value : values) value = below(8);
    TensorBuffer::copy_tensor_buffer(
        TensorBuffer::wrap_host({"values", shape, DType::uint8}, values.data()).get(),
        buffer.get());
    if (is_plain || below(2) == 0) return Tensor(buffer);

    const int axis = below(std::ssize(shape));
    std::vector<float> scales(shape[axis]);
    std::vector<std::int32_t> zero_points(shape[axis]);
    for (float& scale : scales) scale = static_cast<float>(2 << below(3));
    for (std::int32_t& zero_point : zero_points) zero_point = below(4);
    return Tensor(
        buffer->view(desc.with_quantization(Quantization::affine(scales, zero_points, axis))));
  }

  std::pair<ViewModel, MakeView> random_slice(const ViewModel& model) {
    const int rank = static_cast<int>(model.shape.size());
    const int axis = below(rank);
    const std::int64_t size = model.shape[axis];
    const std::int64_t begin = below(size / 2 + 1);
    const std::int64_t end = size - below(size / 2 + 1);
    const std::int64_t step = below(2) == 0 ? 1 : 1 + below(3);
    Shape sizes = model.shape;
    Shape steps = model.dense_strides();
    const std::int64_t start = begin * steps[axis];
    sizes[axis] = (end - begin + step - 1) / step;
    steps[axis] *= step;
    const auto either_way = [&](std::int64_t index, std::int64_t count) {
      return index < count && below(2) == 0 ? index - count : index;
    };
    return {model.pick(sizes, steps, start),
            std::bind(&Tensor::slice, std::placeholders::_1, either_way(axis, rank),
                      either_way(begin, size), either_way(end, size), step)};
  }

  std::pair<ViewModel, MakeView> random_transposition(const ViewModel& model) {
    std::vector<int> axes(model.shape.size());
    std::iota(axes.begin(), axes.end(), 0);
    std::shuffle(axes.begin() + below(2), axes.end(), random_);
    Shape sizes;
    Shape steps;
    for (int& axis : axes) {
      sizes.push_back(model.shape[axis]);
      steps.push_back(model.dense_strides()[axis]);
      if (below(2) == 0) axis -= static_cast<int>(axes.size());
    }
    return {model.pick(sizes, steps, 0),
            [axes](const Tensor& tensor) { return tensor.transpose(axes); }};
  }

  /// Joins two neighbouring axes, splits one, or does both.
  std::pair<ViewModel, MakeView> random_reshape(const ViewModel& model) {
    Shape shape = model.shape;
    if (shape.size() > 1 && below(3) > 0) {
      const auto axis = shape.begin() + below(std::ssize(shape) - 1);
      axis[1] *= axis[0];
      shape.erase(axis);
    }
    const auto axis = shape.begin() + below(std::ssize(shape));
    if (const int factor = 1 + below(4); *axis % factor == 0) {
      *axis /= factor;
      shape.insert(axis, factor);
    }
    Shape given = shape;
    if (!model.elements.empty() && below(2) == 0) given[below(std::ssize(given))] = -1;
    return {{shape, model.elements},
            [given](const Tensor& tensor) { return tensor.reshape(given); }};
  }

  std::mt19937 random_{11};
};

INSTANTIATE_TEST_SUITE_P(On, RandomViews, testing::ValuesIn(device_uris()), device_label);

TEST_P(RandomViews, ReadAndFillTheElementsThatTheModelLists) {
  const Stream stream(device);
  constexpr int programs = 600;
  constexpr int views_in_each = 4;
  int refusals = 0;
  for (int program = 0; program < programs; ++program) {
    const bool is_plain = program % 3 == 0;
    const Tensor whole = random_tensor(is_plain);
    std::vector<float> expected = real_values(whole);
    ViewModel model{whole.shape(), Shape(whole.numel())};
    std::iota(model.elements.begin(), model.elements.end(), 0);

    Tensor view = whole;
    std::string history = "program " + std::to_string(program) + ": " + whole.buffer()->to_string();
    for (int step = 0; step < views_in_each; ++step) {
      const int kind = below(4);
      const auto [next, make_view] = kind == 0   ? random_reshape(model)
                                     : kind == 1 ? random_transposition(model)
                                                 : random_slice(model);
      try {
        view = make_view(view);
      } catch (const Error& error) {
        ASSERT_THAT(error.what(), testing::HasSubstr("without a copy")) << history;
        ASSERT_FALSE(is_plain && next.has_strides()) << history << ": " << error.what();
        ++refusals;
        continue;
      }
      model = next;
      history += ", then " + view.buffer()->get_tensor()->to_string();
      ASSERT_EQ(view.shape(), model.shape) << history;
      std::vector<float> wanted;
      for (const std::int64_t element : model.elements) wanted.push_back(expected[element]);
      ASSERT_EQ(real_values(view), wanted) << history;
    }

    // Every scale holds both values exactly, and 0 takes the way that only sets bytes.
    const int value = below(3) == 0 ? 0 : 8;
    view.fill(value, below(2) == 0 ? std::optional(stream) : std::nullopt);
    for (const std::int64_t element : model.elements) expected[element] = static_cast<float>(value);
    ASSERT_EQ(real_values(whole), expected) << history;
  }
  EXPECT_LT(refusals, programs * views_in_each / 5);
}

}  // namespace
}  // namespace tbuf::everyday

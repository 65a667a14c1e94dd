// ONNX's TensorProto: a protobuf message, whose elements are bytes or a list of numbers.
#include <algorithm>
#include <array>
#include <protozero/pbf_writer.hpp>
#include <protozero/varint.hpp>

#include "core/io/headers.h"

namespace tbuf {
namespace {

using Wire = protozero::pbf_wire_type;

/// The numbers of onnx.proto.
enum ProtoField : std::uint8_t {
  dims = 1,
  data_type = 2,
  segment = 3,
  float_data = 4,
  int32_data = 5,
  int64_data = 7,
  tensor_name = 8,
  raw_data = 9,
  double_data = 10,
  uint64_data = 11,
  data_location = 14,
};

struct ProtoType {
  std::string_view name;
  std::optional<DType> dtype{};
  ProtoField list = int32_data;  ///< Where its elements are, if not in `raw_data`.
};

/// A type's code is its place here, counted from 1.
constexpr auto proto_types = std::to_array<ProtoType>({
    {"FLOAT", DType::float32, float_data},
    {"UINT8", DType::uint8},
    {"INT8", DType::int8},
    {"UINT16", DType::uint16},
    {"INT16", DType::int16},
    {"INT32", DType::int32},
    {"INT64", DType::int64, int64_data},
    {"STRING"},
    {"BOOL", DType::boolean},
    {"FLOAT16", DType::float16},
    {"DOUBLE", DType::float64, double_data},
    {"UINT32", DType::uint32, uint64_data},
    {"UINT64", DType::uint64, uint64_data},
    {"COMPLEX64"},
    {"COMPLEX128"},
    {"BFLOAT16", DType::bfloat16},
    {"FLOAT8E4M3FN", DType::float8_e4m3fn},
    {"FLOAT8E4M3FNUZ"},
    {"FLOAT8E5M2", DType::float8_e5m2},
    {"FLOAT8E5M2FNUZ"},
    {"UINT4", DType::uint4},
    {"INT4", DType::int4},
    {"FLOAT4E2M1"},
    {"FLOAT8E8M0"},
});

constexpr std::uint64_t max_message_size = INT32_MAX;
constexpr std::uint64_t max_proto_name_size = 65535;
constexpr std::size_t max_dims = 64;

[[noreturn]] void refuse_message(const ByteSource& file, std::string_view cause) {
  file.refuse("is not an ONNX TensorProto: ", cause);
}

/// A field, and where its value lies. Packed or not, a list's values then read alike.
struct ProtoValue {
  std::uint64_t field;
  Wire wire;
  std::uint64_t begin;
  std::uint64_t end;
};

/// Walks a message where it lies in the file, whereas protozero's reader needs it whole in memory.
class MessageReader {
 public:
  explicit MessageReader(const ByteSource& file) : file_(file), window_(file) {}

  template <class Visit>
  void for_each_field(const Visit& visit) {
    for (std::uint64_t place = 0; place < file_.size();) {
      const std::uint64_t key = varint(place, file_.size());
      const auto wire = static_cast<Wire>(key % 8);
      if (key / 8 == 0) refuse_message(file_, "a field has the number 0");
      const std::uint64_t size = value_size(wire, place);
      file_.require_range(place, size, concat("field ", key / 8));
      visit(ProtoValue{key / 8, wire, place, place + size});
      place += size;
    }
  }

  template <class Visit>
  void for_each_varint(const ProtoValue& value, const Visit& visit) {
    require(value, Wire::varint, Wire::length_delimited);
    for (std::uint64_t place = value.begin; place < value.end;) visit(varint(place, value.end));
  }

  std::uint64_t number(ProtoValue value) {
    require(value, Wire::varint);
    return varint(value.begin, value.end);
  }

  void append(const ProtoValue& value, std::string& bytes) {
    const std::size_t held = bytes.size();
    bytes.resize(held + value.end - value.begin);
    window_.read(value.begin, std::as_writable_bytes(std::span(bytes).subspan(held)));
  }

  void require(const ProtoValue& value, std::same_as<Wire> auto... allowed) const {
    if (((value.wire != allowed) && ...)) {
      refuse_message(file_, concat("field ", value.field, " has another type, as in a model"));
    }
  }

 private:
  std::uint64_t varint(std::uint64_t& place, std::uint64_t end) {
    std::array<char, protozero::max_varint_length> bytes{};
    const auto held = std::span(bytes).first(std::min<std::uint64_t>(bytes.size(), end - place));
    window_.read(place, std::as_writable_bytes(held));
    try {
      const char* after = held.data();
      const std::uint64_t value = protozero::decode_varint(&after, held.data() + held.size());
      place += after - held.data();
      return value;
    } catch (const protozero::exception&) {
      file_.refuse("is truncated or not an ONNX TensorProto: a number at byte ", place,
                   " has no end");
    }
  }

  /// Moves past a length, if one comes first.
  std::uint64_t value_size(Wire wire, std::uint64_t& place) {
    if (wire == Wire::length_delimited) return varint(place, file_.size());
    if (wire == Wire::fixed32) return sizeof(std::uint32_t);
    if (wire == Wire::fixed64) return sizeof(std::uint64_t);
    if (wire != Wire::varint) refuse_message(file_, "it is not binary protobuf");
    std::uint64_t end = place;
    varint(end, file_.size());
    return end - place;
  }

  const ByteSource& file_;
  ReadWindow window_;
};

/// Finds elements that the message has as a list of numbers. One run of floats is read where it
/// lies, and any other list is decoded into memory.
void locate_list(StoredTensor& stored, const ByteSource& file, ProtoField list) {
  MessageReader message(file);
  const auto for_each_value = [&](const auto& visit) {
    message.for_each_field([&](const ProtoValue& value) {
      if (value.field == list) visit(value);
    });
  };
  std::string bytes;
  if (list == float_data || list == double_data) {
    std::size_t runs = 0;
    for_each_value([&](const ProtoValue& value) {
      message.require(value, Wire::length_delimited,
                      list == float_data ? Wire::fixed32 : Wire::fixed64);
      stored.offset = value.begin;
      stored.size = value.end - value.begin;
      ++runs;
    });
    if (runs <= 1) return;
    for_each_value([&](const ProtoValue& value) { message.append(value, bytes); });
  } else {
    // A number holds one element's bits, or two elements of 4 bits.
    const std::size_t width = std::max(bit_width(*stored.dtype) / 8, 1);
    for_each_value([&](const ProtoValue& value) {
      message.for_each_varint(value, [&](std::uint64_t number) {
        bytes.append(reinterpret_cast<const char*>(&number), width);
      });
    });
  }
  stored.offset = 0;
  stored.size = bytes.size();
  stored.bytes = std::make_shared<BytesInMemory>(file.label(), std::move(bytes));
}

}  // namespace

StoredTensor read_tensor_proto_header(const ByteSource& file) {
  if (file.size() > max_message_size) refuse_message(file, "it is over protobuf's limit of 2 GiB");
  StoredTensor stored;
  std::uint64_t code = 0;
  bool is_raw = false;
  MessageReader message(file);
  message.for_each_field([&](const ProtoValue& value) {
    if (value.field == dims) {
      message.for_each_varint(value, [&](std::uint64_t size) {
        if (size > INT64_MAX) refuse_message(file, "its shape has a negative size");
        if (stored.shape.size() == max_dims) refuse_message(file, "its shape has over 64 sizes");
        stored.shape.push_back(static_cast<std::int64_t>(size));
      });
    } else if (value.field == data_type) {
      code = message.number(value);
    } else if (value.field == tensor_name) {
      message.require(value, Wire::length_delimited);
      if (value.end - value.begin > max_proto_name_size) {
        refuse_message(file, concat("its name is over ", max_proto_name_size, " bytes"));
      }
      stored.name.clear();
      message.append(value, stored.name);
    } else if (value.field == raw_data) {
      message.require(value, Wire::length_delimited);
      stored.offset = value.begin;
      stored.size = value.end - value.begin;
      is_raw = true;
    } else if (value.field == segment) {
      // SequenceProto and OptionalProto have their tensors under this number.
      fail(ErrorCode::unsupported, file.label(),
           " holds a sequence, an optional or a segment, and not a whole tensor");
    } else if (value.field == data_location && message.number(value) != 0) {
      fail(ErrorCode::unsupported, file.label(),
           " keeps its data in another file; read that one as raw, or save the two as one");
    }
  });
  if (code == 0) refuse_message(file, "it has no data type");
  stored.foreign_dtype = concat("code ", code);
  if (code <= proto_types.size()) {
    const ProtoType& type = proto_types[code - 1];
    stored.foreign_dtype = type.name;
    stored.dtype = type.dtype;
    if (stored.dtype && !is_raw) locate_list(stored, file, type.list);
  }
  return stored;
}

std::string make_tensor_proto_header(const TensorDesc& desc) {
  const auto* type = std::ranges::find(proto_types, desc.get_dtype(), &ProtoType::dtype);
  if (type == proto_types.end()) refuse_dtype(".pb", desc);
  std::string header;
  protozero::pbf_writer message(header);
  for (const std::int64_t size : desc.get_shape()) message.add_int64(dims, size);
  message.add_int64(data_type, type - proto_types.begin() + 1);
  message.add_string(tensor_name, desc.get_name());
  // The last field's key and length, whose bytes follow the header.
  protozero::add_varint_to_buffer(&header, raw_data * 8 + static_cast<int>(Wire::length_delimited));
  protozero::add_varint_to_buffer(&header, desc.get_data_size());
  if (header.size() + desc.get_data_size() > max_message_size ||
      desc.get_name().size() > max_proto_name_size) {
    fail(ErrorCode::unsupported, ".pb cannot hold ", desc.to_string(),
         ": the limits are 2 GiB, and 65,535 bytes for a name; save it as .safetensors");
  }
  return header;
}

}  // namespace tbuf

// Prints all that a compiled program knows about the C++ classes of release 1. It is built against
// the frozen headers and against today's, with access control off, and must print the same.
#include <tbuf/tbuf.h>

#include <bit>
#include <cstddef>
#include <iostream>

namespace {

using namespace tbuf;

template <class Type>
void print_type(const char* name) {
  // A type that is not trivial to copy is passed to functions in another way.
  std::cout << name << ": size " << sizeof(Type) << ", alignment " << alignof(Type)
            << ", polymorphic " << std::is_polymorphic_v<Type> << ", trivially copyable "
            << std::is_trivially_copyable_v<Type> << '\n';
}

/// In the Itanium ABI, a pointer to a virtual function holds its offset in the vtable.
template <class Function>
void print_virtual(const char* name, Function function) {
  std::cout << name << ": vtable offset "
            << std::bit_cast<std::array<std::uintptr_t, 2>>(function)[0] << '\n';
}

/// Its own virtual function comes after all of TensorBuffer's, so it moves if that class gains one.
struct Subclass : TensorBuffer {
  virtual void first_of_its_own() = 0;
};

}  // namespace

#define TYPE(Type) print_type<Type>(#Type)
#define MEMBER(Type, member)                                                         \
  std::cout << #Type "::" #member ": offset " << offsetof(Type, member) << ", size " \
            << sizeof(Type::member) << '\n'
#define VIRTUAL(function) print_virtual(#function, &function)  // NOLINT(bugprone-macro-parentheses)

// NOLINTBEGIN(bugprone-sizeof-*): the sizes of containers are the point here.
int main() {
  TYPE(Error), MEMBER(Error, code_);
  TYPE(Index), MEMBER(Index, values_), MEMBER(Index, size_);
  TYPE(Quantization), MEMBER(Quantization, kind_), MEMBER(Quantization, position_);
  MEMBER(Quantization, axis_), MEMBER(Quantization, scales_), MEMBER(Quantization, zero_points_);
  TYPE(TensorDesc), MEMBER(TensorDesc, state_), TYPE(TensorDesc::Attr);
  TYPE(CopyOptions), MEMBER(CopyOptions, mean), MEMBER(CopyOptions, stddev);
  MEMBER(CopyOptions, reverse_channels);

  TYPE(Device), MEMBER(Device, state_);
  TYPE(Stream), MEMBER(Stream, queue_);
  TYPE(Event), MEMBER(Event, work_);
  TYPE(DeviceInfo), MEMBER(DeviceInfo, uri), MEMBER(DeviceInfo, backend);
  MEMBER(DeviceInfo, description), MEMBER(DeviceInfo, available), MEMBER(DeviceInfo, reason);
  TYPE(DeviceStatistics), MEMBER(DeviceStatistics, allocations);
  MEMBER(DeviceStatistics, bytes_allocated), MEMBER(DeviceStatistics, peak_bytes_allocated);
  MEMBER(DeviceStatistics, transfers), MEMBER(DeviceStatistics, bytes_to_device);
  MEMBER(DeviceStatistics, bytes_to_host), MEMBER(DeviceStatistics, bytes_staged);
  MEMBER(DeviceStatistics, pool_hits), MEMBER(DeviceStatistics, bytes_pooled);

  TYPE(TensorBuffer), TYPE(TensorBuffer::Release), TYPE(TensorBuffer::ItemAddress);
  MEMBER(TensorBuffer::ItemAddress, host), MEMBER(TensorBuffer::ItemAddress, device);
  print_virtual<std::string (TensorBuffer::*)() const>("to_string", &TensorBuffer::to_string);
  VIRTUAL(TensorBuffer::locate_item), VIRTUAL(TensorBuffer::invalidate_item);
  VIRTUAL(TensorBuffer::flush_item), VIRTUAL(TensorBuffer::read_item);
  VIRTUAL(TensorBuffer::write_item), VIRTUAL(Subclass::first_of_its_own);
  TYPE(detail::Scope), MEMBER(detail::Scope, state_), MEMBER(detail::Scope, bytes_);
  TYPE(Access<float>), MEMBER(Access<float>, scope_);
  TYPE(MemoryHandle), MEMBER(MemoryHandle, type), MEMBER(MemoryHandle, value);
  MEMBER(MemoryHandle, offset);
  TYPE(ByteBuffer), MEMBER(ByteBuffer, bytes_), MEMBER(ByteBuffer, borrowed_);
  TYPE(Tensor), MEMBER(Tensor, buffer_);

  TYPE(LoadOptions), MEMBER(LoadOptions, tensor), MEMBER(LoadOptions, dtype);
  MEMBER(LoadOptions, shape), MEMBER(LoadOptions, kind);
  TYPE(TensorFile), MEMBER(TensorFile, state_);
  TYPE(DLPackImport), MEMBER(DLPackImport, device), MEMBER(DLPackImport, stream);

  TYPE(Fields), MEMBER(Fields, fields_), TYPE(Fields::Field), MEMBER(Fields::Field, name);
  MEMBER(Fields::Field, type), MEMBER(Fields::Field, bytes);
  TYPE(Op), MEMBER(Op, state_);
  TYPE(Pipeline), MEMBER(Pipeline, inputs), MEMBER(Pipeline, steps), MEMBER(Pipeline, outputs);
  TYPE(Pipeline::Step), MEMBER(Pipeline::Step, op), MEMBER(Pipeline::Step, inputs);
  MEMBER(Pipeline::Step, outputs), MEMBER(Pipeline::Step, tactic);
  TYPE(Runner), MEMBER(Runner, state_);
  TYPE(RunnerStatistics), MEMBER(RunnerStatistics, jobs), MEMBER(RunnerStatistics, bytes_staged);
  MEMBER(RunnerStatistics, tensors);
  TYPE(RunnerStatistics::Tensor), MEMBER(RunnerStatistics::Tensor, name);
  MEMBER(RunnerStatistics::Tensor, bytes_staged), MEMBER(RunnerStatistics::Tensor, redundant_syncs);
  MEMBER(RunnerStatistics::Tensor, remedy);
  TYPE(BufferManager), MEMBER(BufferManager, state_);
}
// NOLINTEND(bugprone-sizeof-*)

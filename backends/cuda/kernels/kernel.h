// How to write a kernel that compiles both for the GPU and for the host, where the driver's double
// runs it and checks every access:
//
//   TBUF_ON_GPU void twice(const Arguments& arguments, Block block) {
//     block.each_thread([&](unsigned thread) {
//       const Address at = arguments.values + 4 * (block.index * block_threads + thread);
//       store(at, 2 * load<float>(at));
//     });
//   }
//   TBUF_EXPORT_KERNEL(my_twice, twice, Arguments)
#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>

namespace tbuf::cuda {

using Address = std::uint64_t;

inline constexpr unsigned block_threads = 256;
/// The compiler keeps to the registers that let so many blocks share a multiprocessor.
inline constexpr unsigned resident_blocks = 4;
inline constexpr std::uint64_t max_blocks = INT32_MAX;

constexpr std::uint64_t divide_up(std::uint64_t count, std::uint64_t each) {
  return (count + each - 1) / each;
}

/// Elements that one instruction loads or stores, from an address that is a multiple of their size.
template <class T, unsigned count>
struct alignas(sizeof(T) * count) Vector {
  T at[count];
};

#ifdef __CUDACC__

#define TBUF_ON_GPU __device__ __forceinline__
#define TBUF_BLOCK_SHARED __shared__
#define TBUF_UNROLL _Pragma("unroll")
#define TBUF_UNROLL_BY_4 _Pragma("unroll 4")
#define TBUF_NO_UNROLL _Pragma("unroll 1")

#define TBUF_EXPORT_KERNEL(name, function, Arguments)                                         \
  extern "C" __global__ __launch_bounds__(                                                    \
      ::tbuf::cuda::block_threads,                                                            \
      ::tbuf::cuda::resident_blocks) void name(const __grid_constant__ Arguments arguments) { \
    function(arguments, ::tbuf::cuda::Block{blockIdx.x});                                     \
  }

template <class T>
TBUF_ON_GPU T* global(Address address) {
  return static_cast<T*>(__cvta_global_to_generic(address));
}

template <class T>
TBUF_ON_GPU T load(Address address) {
  return *global<const T>(address);
}

template <class T>
TBUF_ON_GPU void store(Address address, T value) {
  *global<T>(address) = value;
}

template <class T>
TBUF_ON_GPU const T* array_at(Address address, std::size_t /*count*/) {
  return reinterpret_cast<const T*>(address);
}

#else

namespace emulation {

/// Defined by the double. The host's view of device memory; it throws what a GPU would trap.
void* reach(Address address, std::size_t size, std::size_t alignment);

using Entry = void (*)(const void* arguments, std::uint32_t block);
bool add_kernel(const char* name, std::size_t argument_size, Entry entry) noexcept;

}  // namespace emulation

#define TBUF_ON_GPU inline
#define TBUF_BLOCK_SHARED
#define TBUF_UNROLL
#define TBUF_UNROLL_BY_4
#define TBUF_NO_UNROLL

#define TBUF_EXPORT_KERNEL(name, function, Arguments)                                    \
  [[maybe_unused]] static const bool name##_added = ::tbuf::cuda::emulation::add_kernel( \
      #name, sizeof(Arguments), [](const void* arguments, std::uint32_t block) {         \
        function(*static_cast<const Arguments*>(arguments), ::tbuf::cuda::Block{block}); \
      });

template <class T>
T load(Address address) {
  T value;
  std::memcpy(&value, emulation::reach(address, sizeof value, alignof(T)), sizeof value);
  return value;
}

template <class T>
void store(Address address, T value) {
  std::memcpy(emulation::reach(address, sizeof value, alignof(T)), &value, sizeof value);
}

template <class T>
const T* array_at(Address address, std::size_t count) {
  return static_cast<const T*>(emulation::reach(address, count * sizeof(T), alignof(T)));
}

#endif

/// Starts to copy 4 or 16 bytes into shared memory, if they exist. They are there after
/// `finish_fetching`.
template <class T>
TBUF_ON_GPU void fetch(void* shared, Address address, bool exists) {
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 800
  // The compiler would branch round the instruction, and work out its addresses each time.
#define TBUF_FETCH(instruction)                                                         \
  asm volatile("{ .reg .pred p; setp.ne.u32 p, %2, 0; @p " instruction "; }" ::"r"(to), \
               "l"(address), "r"(unsigned{exists})                                      \
               : "memory")
  const auto to = static_cast<std::uint32_t>(__cvta_generic_to_shared(shared));
  if constexpr (sizeof(T) == 16) {
    TBUF_FETCH("cp.async.cg.shared.global [%0], [%1], 16");
  } else {
    TBUF_FETCH("cp.async.ca.shared.global [%0], [%1], 4");
  }
#undef TBUF_FETCH
#else
  if (!exists) return;
  const T value = load<T>(address);
  std::memcpy(__builtin_assume_aligned(shared, sizeof value), &value, sizeof value);
#endif
}

/// Waits for this thread's fetches.
TBUF_ON_GPU void finish_fetching() {
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 800
  asm volatile("cp.async.wait_all;" ::: "memory");
#endif
}

/// Each hexadecimal digit of `which` picks one of the eight bytes of `low` and `high`.
TBUF_ON_GPU std::uint32_t pick_bytes(std::uint32_t low, std::uint32_t high, std::uint32_t which) {
#ifdef __CUDACC__
  return __byte_perm(low, high, which);
#else
  const auto byte = [&](int digit) {
    const std::uint64_t all = std::uint64_t{high} << 32 | low;
    return static_cast<std::uint32_t>(all >> 8 * (which >> 4 * digit & 7) & 0xFF) << 8 * digit;
  };
  return byte(0) | byte(1) | byte(2) | byte(3);
#endif
}

struct Block {
  std::uint32_t index;

  /// Runs `body(thread)` on each of the block's threads, in no order.
  template <class Body>
  TBUF_ON_GPU void each_thread(Body body) const {
#ifdef __CUDACC__
    body(threadIdx.x);
#else
    for (unsigned thread = block_threads; thread-- > 0;) body(thread);
#endif
  }

  /// Goes between two `each_thread`s where the second reads what other threads wrote in the first.
  TBUF_ON_GPU void barrier() const {
#ifdef __CUDACC__
    __syncthreads();
#endif
  }
};

}  // namespace tbuf::cuda

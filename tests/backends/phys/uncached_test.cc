// Watches each instruction that touches an uncached buffer, by protecting its pages and stepping.
#include <sys/mman.h>
#include <ucontext.h>

#include <csignal>

#include "tests/backends/phys/checks.h"
#include "tests/doubles/phys/drivers.h"

namespace tbuf::phys_test {
namespace {

#if defined(__x86_64__)

constexpr std::size_t size = 4096;

/// The offset of every access that `work` makes to a page, in order.
std::vector<std::size_t> accesses_to(std::uint8_t* page, const std::function<void()>& work) {
  constexpr greg_t single_step = 0x100;
  static std::uint8_t* watched;
  static std::vector<std::size_t> offsets;
  watched = page;
  offsets.clear();
  offsets.reserve(2 * size);

  struct sigaction action{};
  action.sa_flags = SA_SIGINFO;
  action.sa_sigaction = [](int signal, siginfo_t* info, void* context) {
    greg_t& flags = static_cast<ucontext_t*>(context)->uc_mcontext.gregs[REG_EFL];
    const bool before = signal == SIGSEGV;
    if (before) offsets.push_back(static_cast<std::uint8_t*>(info->si_addr) - watched);
    if (offsets.size() == offsets.capacity()) std::abort();  // The fault is not the page's.
    mprotect(watched, size, before ? PROT_READ | PROT_WRITE : PROT_NONE);
    flags = before ? flags | single_step : flags & ~single_step;
  };
  sigaction(SIGSEGV, &action, nullptr);
  sigaction(SIGTRAP, &action, nullptr);
  mprotect(page, size, PROT_NONE);
  work();
  mprotect(page, size, PROT_READ | PROT_WRITE);
  std::signal(SIGSEGV, SIG_DFL);
  std::signal(SIGTRAP, SIG_DFL);
  return offsets;
}

TEST(UncachedBuffer, GetsOnlyAlignedAccessesEachOnce) {
  const doubles::SystemTree tree;
  tree.put_uio_map("uio0", 0, 0xA0000000, size);
  const Buffer buffer = create(Device::open("phys:uio0"), size);
  std::uint8_t* const page = host_bytes(*buffer).data();

  std::vector<std::size_t> every_word;
  for (std::size_t offset = 0; offset < size; offset += 16) every_word.push_back(offset);
  EXPECT_EQ(accesses_to(page, [&] { buffer->fill_bytes(0); }), every_word);

  const std::vector<std::size_t> byte_word_and_double{3, 4, 8};
  EXPECT_EQ(accesses_to(page, [&] { store(*buffer, pattern(13), 3); }), byte_word_and_double);
  EXPECT_EQ(accesses_to(
                page, [&] { EXPECT_EQ(copy_of(buffer->read<std::uint8_t>(3, 13)), pattern(13)); }),
            byte_word_and_double);
  EXPECT_EQ(accesses_to(page, [&] { std::ranges::fill(buffer->write<std::uint8_t>(), 1); }),
            every_word);

  const Buffer floats =
      TensorBuffer::create(TensorDesc("floats", {1, size}, DType::float32), Device::open("cpu"));
  EXPECT_EQ(
      accesses_to(page, [&] { TensorBuffer::copy_tensor_buffer(buffer.get(), floats.get()); }),
      every_word);
  EXPECT_EQ(
      accesses_to(page, [&] { TensorBuffer::copy_tensor_buffer(floats.get(), buffer.get()); }),
      every_word);
}

#else

TEST(UncachedBuffer, GetsOnlyAlignedAccessesEachOnce) {
  GTEST_SKIP() << "only x86 lets a program step its own instructions";
}

#endif

}  // namespace
}  // namespace tbuf::phys_test

#include "backends/phys/uncached.h"

#include <cstring>

namespace tbuf::phys::uncached {
namespace {

// Each access is a bus transaction, so the widest register that every target has is the fastest.
using Widest = std::uint64_t __attribute__((vector_size(16)));

/// Covers the range once, in order, calling `access(word, offset)` with a volatile reference to
/// the widest aligned word at each step.
template <class Access>
void for_each_word(const std::byte* mapped, std::uint64_t size, Access access) {
  const auto first = reinterpret_cast<std::uintptr_t>(mapped);
  std::uint64_t done = 0;
  const auto step = [&]<class Word>(Word) {
    if ((first + done) % sizeof(Word) != 0 || size - done < sizeof(Word)) return false;
    access(*reinterpret_cast<volatile Word*>(first + done), done);
    done += sizeof(Word);
    return true;
  };
  while (step(Widest{}) || step(std::uint64_t{}) || step(std::uint32_t{}) ||
         step(std::uint16_t{}) || step(std::uint8_t{})) {
  }
}

}  // namespace

void read(void* to, const std::byte* mapped, std::uint64_t size) {
  for_each_word(mapped, size, [to]<class Word>(volatile Word& source, std::uint64_t offset) {
    const Word word = source;
    std::memcpy(static_cast<std::byte*>(to) + offset, &word, sizeof word);
  });
}

void write(std::byte* mapped, const void* from, std::uint64_t size) {
  for_each_word(mapped, size, [from]<class Word>(volatile Word& target, std::uint64_t offset) {
    Word word;
    std::memcpy(&word, static_cast<const std::byte*>(from) + offset, sizeof word);
    target = word;
  });
}

void fill(std::byte* mapped, std::uint8_t value, std::uint64_t size) {
  for_each_word(mapped, size, [value]<class Word>(volatile Word& target, std::uint64_t) {
    Word word;
    std::memset(&word, value, sizeof word);
    target = word;
  });
}

}  // namespace tbuf::phys::uncached

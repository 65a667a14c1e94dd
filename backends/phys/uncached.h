// Copies for uncached mappings, made of aligned plain accesses. libc's routines use unaligned
// accesses and `dc zva`, and both fault on arm64's device memory.
#pragma once

#include <cstddef>
#include <cstdint>

namespace tbuf::phys::uncached {

void read(void* to, const std::byte* mapped, std::uint64_t size);
void write(std::byte* mapped, const void* from, std::uint64_t size);
void fill(std::byte* mapped, std::uint8_t value, std::uint64_t size);

}  // namespace tbuf::phys::uncached

#pragma once

#include <gtest/gtest.h>
#include <pthread.h>
#include <sys/mman.h>

#include <algorithm>
#include <functional>

namespace tbuf {

/// Runs `body` on a thread, and returns how far down its stack it wrote. The stack is large and
/// painted, since the C library of some systems refuses a thread with only 64 KiB.
inline std::size_t stack_used_by(std::function<void()> body) {
  constexpr std::size_t size = 1 << 20;
  constexpr unsigned char paint = 0xA5;
  auto* stack = static_cast<unsigned char*>(
      mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
  std::fill_n(stack, size, paint);
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  pthread_attr_setstack(&attributes, stack, size);
  const auto start = [](void* call) -> void* {
    (*static_cast<std::function<void()>*>(call))();
    return nullptr;
  };
  pthread_t thread;
  EXPECT_EQ(pthread_create(&thread, &attributes, start, &body), 0);
  pthread_join(thread, nullptr);
  pthread_attr_destroy(&attributes);
  const std::size_t untouched =
      std::find_if(stack, stack + size, [](auto byte) { return byte != paint; }) - stack;
  munmap(stack, size);
  return size - untouched;
}

/// The rest of a 64 KiB stack is for the caller's own frames.
inline constexpr std::size_t stack_allowed = 48 << 10;

}  // namespace tbuf

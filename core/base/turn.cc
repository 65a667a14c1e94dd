#include "core/base/turn.h"

namespace tbuf::detail {
namespace {

thread_local int turns_held = 0;

}  // namespace

bool Turn::is_held_by_this_thread() { return turns_held > 0; }

void Turn::lock() {
  mutex_.lock();
  ++turns_held;
}

void Turn::unlock() {
  --turns_held;
  mutex_.unlock();
}

}  // namespace tbuf::detail

#include "backends/sim/traps.h"

#include <unistd.h>

#include <array>
#include <cerrno>
#include <cstdlib>
#include <fstream>
#include <map>
#include <mutex>
#include <string>
#include <utility>

#include "backends/sim/processor.h"
#include "backends/sim/spin_lock.h"

namespace tbuf::sim {
namespace {

struct Watched {
  Range addresses;
  FaultListener* listener;
};

struct Traps {
  std::mutex installing;
  bool is_installed = false;
  SpinLock lock;
  std::map<std::uint64_t, Watched> watches;
  struct sigaction earlier_fault{};
  struct sigaction earlier_step{};
  bool may_step = false;
  // Pages that are open for one instruction. The first thread to finish closes them all, and
  // another then merely faults again.
  std::array<std::uint64_t, 32> stepped{};
  std::size_t stepped_count = 0;
  std::size_t stepping_threads = 0;

  const Watched* find(std::uint64_t address) const {
    const auto after = watches.upper_bound(address);
    if (after == watches.begin()) return nullptr;
    const Watched& watched = std::prev(after)->second;
    return watched.addresses.contains(address) ? &watched : nullptr;
  }
};

// It is never destroyed, since static buffers may outlive it.
Traps& traps() {
  static Traps& all = *new Traps;
  return all;
}

bool take_fault(const siginfo_t& info, ucontext_t& context) {
  if (info.si_code != SEGV_ACCERR) return false;
  Traps& all = traps();
  const std::lock_guard hold(all.lock);
  const auto address = reinterpret_cast<std::uint64_t>(info.si_addr);
  const Watched* const watched = all.find(address);
  if (watched == nullptr) return false;

  const std::uint64_t base = watched->addresses.begin;
  const Range block = block_source(context) & watched->addresses;
  const Fault fault{.offset = address - base,
                    .is_load = is_load(context),
                    .block = block.empty() ? Range{} : Range{block.begin - base, block.end - base},
                    .can_step = all.may_step && all.stepped_count < all.stepped.size() &&
                                sigismember(&context.uc_sigmask, SIGTRAP) == 0};
  if (watched->listener->on_fault(fault)) {
    all.stepped[all.stepped_count++] = address;
    if (!set_stepping(context, true)) ++all.stepping_threads;
  }
  return true;
}

bool take_step(const siginfo_t& info, ucontext_t& context) {
  if (info.si_code != TRAP_TRACE) return false;
  Traps& all = traps();
  const std::lock_guard hold(all.lock);
  if (all.stepping_threads == 0 || !set_stepping(context, false)) return false;
  --all.stepping_threads;
  while (all.stepped_count > 0) {
    const std::uint64_t address = all.stepped[--all.stepped_count];
    if (const Watched* watched = all.find(address)) {
      watched->listener->after_step(address - watched->addresses.begin);
    }
  }
  return true;
}

void pass_on(const struct sigaction& earlier, int signal, siginfo_t* info, void* context) {
  const bool was_sent = info->si_code <= 0;
  if (earlier.sa_handler == SIG_IGN && was_sent) return;
  const bool has_handler = earlier.sa_handler != SIG_DFL && earlier.sa_handler != SIG_IGN;
  if (!has_handler || (earlier.sa_flags & SA_RESETHAND) != 0) std::signal(signal, SIG_DFL);
  if (!has_handler) {
    // A real fault comes again when this returns, and so leaves a true core dump.
    if (was_sent || signal != SIGSEGV) raise(signal);
  } else if ((earlier.sa_flags & SA_SIGINFO) != 0) {
    earlier.sa_sigaction(signal, info, context);
  } else {
    earlier.sa_handler(signal);
  }
}

void handle(int signal, siginfo_t* info, void* context) {
  const int saved_errno = errno;
  auto& registers = *static_cast<ucontext_t*>(context);
  const bool is_fault = signal == SIGSEGV;
  const bool taken = is_fault ? take_fault(*info, registers) : take_step(*info, registers);
  errno = saved_errno;
  if (taken) return;
  pass_on(is_fault ? traps().earlier_fault : traps().earlier_step, signal, info, context);
}

// A debugger would take the single steps for its own.
bool is_traced() {
  std::ifstream status("/proc/self/status");
  for (std::string word; status >> word;) {
    if (word == "TracerPid:") return status >> word && word != "0";
  }
  return false;
}

void install_handlers() {
  Traps& all = traps();
  const std::lock_guard hold(all.installing);
  if (std::exchange(all.is_installed, true)) return;
  struct sigaction action{};
  action.sa_sigaction = handle;
  action.sa_flags = SA_SIGINFO | SA_ONSTACK | SA_RESTART;
  sigemptyset(&action.sa_mask);
  all.may_step = can_step && !is_traced();
  sigaction(SIGSEGV, &action, &all.earlier_fault);
  if (all.may_step) sigaction(SIGTRAP, &action, &all.earlier_step);
}

}  // namespace

Watch::Watch(const void* pages, std::uint64_t size, FaultListener& listener)
    : begin_(reinterpret_cast<std::uint64_t>(pages)) {
  install_handlers();
  // The node is made first, so that a crash inside the allocator does not find the lock held.
  std::map<std::uint64_t, Watched> added{{begin_, {{begin_, begin_ + size}, &listener}}};
  const std::lock_guard hold(traps().lock);
  traps().watches.merge(added);
}

Watch::~Watch() {
  decltype(Traps::watches)::node_type removed;
  const std::lock_guard hold(traps().lock);
  removed = traps().watches.extract(begin_);
}

void lock_traps() {
  traps().installing.lock();
  traps().lock.lock();
}

void unlock_traps(bool in_child) {
  if (in_child) traps().stepping_threads = 0;
  traps().lock.unlock();
  traps().installing.unlock();
}

void end_process(std::string_view report) {
  for (const std::string_view part : {std::string_view("tbuf: sim: "), report, {"\n", 1}}) {
    if (write(STDERR_FILENO, part.data(), part.size()) < 0) break;
  }
  std::abort();
}

}  // namespace tbuf::sim

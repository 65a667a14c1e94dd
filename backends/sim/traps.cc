#include "backends/sim/traps.h"

#include <pthread.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cerrno>
#include <cstdlib>
#include <fstream>
#include <map>
#include <mutex>
#include <string>
#include <string_view>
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
  std::atomic<bool> is_given_up = !can_tell_loads;
  std::mutex installing;
  std::atomic<bool> is_installed = false;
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
  std::unique_lock hold(all.lock);
  const auto address = reinterpret_cast<std::uint64_t>(info.si_addr);
  const Watched* const watched = all.find(address);
  if (watched == nullptr) return false;

  const std::uint64_t base = watched->addresses.begin;
  const Range block = block_source(context) & watched->addresses;
  const Fault fault{.offset = address - base,
                    .is_load = is_load(context),
                    .block = block.empty() ? Range{} : Range{block.begin - base, block.end - base},
                    .can_step = all.may_step && all.stepped_count < all.stepped.size() &&
                                sigismember(&context.uc_sigmask, SIGTRAP) == 0,
                    .instruction = instruction_of(context)};
  const Verdict verdict = watched->listener->on_fault(fault);
  if (verdict.steps) {
    all.stepped[all.stepped_count++] = address;
    if (!set_stepping(context, true)) ++all.stepping_threads;
  }
  hold.unlock();
  if (verdict.report) verdict.report->trap(fault.instruction);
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
    return;
  }
  // The earlier handler runs with the signals blocked that it asked for.
  sigset_t blocked;
  sigorset(&blocked, &static_cast<ucontext_t*>(context)->uc_sigmask, &earlier.sa_mask);
  if ((earlier.sa_flags & SA_NODEFER) == 0) sigaddset(&blocked, signal);
  pthread_sigmask(SIG_SETMASK, &blocked, nullptr);
  if ((earlier.sa_flags & SA_SIGINFO) != 0) {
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
  if (all.is_installed) return;
  struct sigaction action{};
  action.sa_sigaction = handle;
  action.sa_flags = SA_SIGINFO | SA_ONSTACK | SA_RESTART;
  sigfillset(&action.sa_mask);  // A handler that came in between could not have its own faults.
  all.may_step = can_step && !is_traced();
  sigaction(SIGSEGV, &action, &all.earlier_fault);
  if (all.may_step) sigaction(SIGTRAP, &action, &all.earlier_step);
  all.is_installed = true;
}

// Valgrind does not restore every register after a fault. It shows itself by what it preloads.
bool is_under_valgrind() {
  const char* const preloaded = std::getenv("LD_PRELOAD");
  return preloaded != nullptr &&
         std::string_view(preloaded).find("/vgpreload_") != std::string::npos;
}

bool has_handler_that_blocks_faults(int signal) {
  struct sigaction action{};
  return sigaction(signal, nullptr, &action) == 0 && action.sa_handler != SIG_DFL &&
         action.sa_handler != SIG_IGN && sigismember(&action.sa_mask, SIGSEGV) == 1;
}

const char* why_faults_would_kill(const sigset_t& blocked) {
  if (sigismember(&blocked, SIGSEGV) == 1) {
    return "traps are off, because a thread blocks SIGSEGV. To have stale reads reported, leave it "
           "out of the mask; traps=0 in the URI silences this";
  }
  struct sigaction current{};
  if (traps().is_installed && sigaction(SIGSEGV, nullptr, &current) == 0 &&
      current.sa_sigaction != handle) {
    return "traps are off, because the program has replaced the handler of SIGSEGV. To have stale "
           "reads reported, install yours before the first buffer; traps=0 in the URI silences "
           "this";
  }
  const std::array timers{SIGALRM, SIGVTALRM, SIGUSR1, SIGRTMIN};
  if (std::ranges::any_of(timers, has_handler_that_blocks_faults)) {
    return "traps are off, because a signal handler blocks SIGSEGV. To have stale reads reported, "
           "leave it out of sa_mask; traps=0 in the URI silences this";
  }
  return !is_under_valgrind() ? nullptr
                              : "traps are off under valgrind. To have stale reads reported, run "
                                "without it; traps=0 in the URI silences this";
}

}  // namespace

bool traps_work() { return !traps().is_given_up.load(std::memory_order_relaxed); }

SignalsHeld::SignalsHeld() {
  sigset_t held;
  sigfillset(&held);
  for (const int fault : {SIGSEGV, SIGBUS, SIGTRAP}) sigdelset(&held, fault);
  pthread_sigmask(SIG_BLOCK, &held, &before_);
}

SignalsHeld::~SignalsHeld() { pthread_sigmask(SIG_SETMASK, &before_, nullptr); }

void SignalsHeld::check_that_faults_arrive() const {
  const char* const reason = traps_work() ? why_faults_would_kill(before_) : nullptr;
  if (reason == nullptr) return;
  const std::lock_guard hold(traps().lock);
  if (traps().is_given_up.exchange(true)) return;
  detail::print_from_sim(reason);
  for (const auto& [address, watched] : traps().watches) watched.listener->give_up();
}

Watch::Watch(const void* pages, std::uint64_t size, FaultListener& listener)
    : begin_(reinterpret_cast<std::uint64_t>(pages)) {
  install_handlers();
  // The node is made first, so that a crash inside the allocator does not find the lock held.
  std::map<std::uint64_t, Watched> added{{begin_, {{begin_, begin_ + size}, &listener}}};
  const SignalsHeld held;
  const std::lock_guard hold(traps().lock);
  traps().watches.merge(added);
}

Watch::~Watch() {
  decltype(Traps::watches)::node_type removed;
  const SignalsHeld held;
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

}  // namespace tbuf::sim

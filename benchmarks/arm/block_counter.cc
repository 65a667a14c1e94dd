// A plugin for qemu-user. For each stretch that a program marks, it prints the blocks of
// instructions that ran, one on a line: how often, and then the block's bytes in hexadecimal.
#include <cstdint>
#include <cstdio>
#include <deque>
#include <vector>

#include "benchmarks/arm/marks.h"

// This is version 1 of QEMU's interface for plugins, which Debian 12 packages with no header.
extern "C" {
struct Translated;
struct Instruction;
using Word = std::uint64_t;
using OnTranslation = void (*)(Word plugin, Translated* block);
using OnSystemCall = void (*)(Word plugin, unsigned cpu, std::int64_t number, Word, Word, Word,
                              Word, Word, Word, Word, Word);

void qemu_plugin_register_vcpu_tb_trans_cb(Word plugin, OnTranslation callback);
void qemu_plugin_register_vcpu_syscall_cb(Word plugin, OnSystemCall callback);
void qemu_plugin_register_vcpu_tb_exec_inline(Translated* block, int operation, void* counter,
                                              Word operand);
std::size_t qemu_plugin_tb_n_insns(const Translated* block);
Instruction* qemu_plugin_tb_get_insn(const Translated* block, std::size_t index);
const void* qemu_plugin_insn_data(const Instruction* instruction);
std::size_t qemu_plugin_insn_size(const Instruction* instruction);
}

namespace {

struct Block {
  std::uint64_t runs = 0;
  std::vector<std::uint8_t> code;
};

std::deque<Block> blocks;  // Translated code holds the addresses of the counters.

void add_block(Word, Translated* translated) {
  Block& block = blocks.emplace_back();
  for (std::size_t i = 0; i < qemu_plugin_tb_n_insns(translated); ++i) {
    const Instruction* instruction = qemu_plugin_tb_get_insn(translated, i);
    const auto* code = static_cast<const std::uint8_t*>(qemu_plugin_insn_data(instruction));
    block.code.insert(block.code.end(), code, code + qemu_plugin_insn_size(instruction));
  }
  constexpr int add = 0;
  qemu_plugin_register_vcpu_tb_exec_inline(translated, add, &block.runs, 1);
}

void print_blocks() {
  for (const Block& block : blocks) {
    if (block.runs == 0) continue;
    std::printf("block\t%ju\t", std::uintmax_t{block.runs});
    for (const std::uint8_t byte : block.code) std::printf("%02x", byte);
    std::printf("\n");
  }
  std::fflush(stdout);
}

void heed_mark(Word, unsigned, std::int64_t number, Word, Word, Word, Word, Word, Word, Word,
               Word) {
  if (number == tbuf::bench::stop_counting) print_blocks();
  if (number != tbuf::bench::start_counting) return;
  for (Block& block : blocks) block.runs = 0;
}

}  // namespace

extern "C" {
int qemu_plugin_version = 1;

int qemu_plugin_install(Word plugin, const void*, int, char**) {
  qemu_plugin_register_vcpu_tb_trans_cb(plugin, add_block);
  qemu_plugin_register_vcpu_syscall_cb(plugin, heed_mark);
  return 0;
}
}

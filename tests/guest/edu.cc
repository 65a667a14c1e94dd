#include "tests/guest/edu.h"

#include <fcntl.h>
#include <linux/pci_regs.h>
#include <unistd.h>

#include <filesystem>
#include <fstream>

namespace tbuf::phys_test {
namespace {

constexpr std::uint64_t card_buffer = 0x40000;
constexpr std::uint64_t card_buffer_size = 4096;

constexpr std::uint64_t dma_registers_offset = 0x80;
struct DmaRegisters {
  std::uint64_t source;
  std::uint64_t destination;
  std::uint64_t count;
  std::uint64_t command;
};
constexpr std::uint64_t running = 1;
constexpr std::uint64_t towards_ram = 2;

std::filesystem::path find_card() {
  for (const auto& card : std::filesystem::directory_iterator("/sys/bus/pci/devices")) {
    std::string id;
    std::ifstream(card.path() / "device") >> id;
    if (id == "0x11e8") return card;
  }
  throw std::runtime_error("the guest has no edu card");
}

}  // namespace

Edu::Edu() {
  const std::filesystem::path card = find_card();
  config_ = posix::Descriptor(open((card / "config").c_str(), O_RDWR));
  registers_ = posix::Mapping(posix::Descriptor(open((card / "resource0").c_str(), O_RDWR)),
                              dma_registers_offset, sizeof(DmaRegisters));
  if (!registers_) throw std::runtime_error("cannot map edu's registers: " + posix::describe());
  set_bus_master(true);
}

void Edu::set_bus_master(bool enabled) const {
  const std::uint16_t command = PCI_COMMAND_MEMORY | (enabled ? PCI_COMMAND_MASTER : 0);
  if (pwrite(config_.get(), &command, sizeof command, PCI_COMMAND) != sizeof command) {
    throw std::runtime_error("cannot configure edu: " + posix::describe());
  }
}

void Edu::copy(std::uint64_t to, std::uint64_t from, std::uint64_t size) const {
  if (size >= card_buffer_size) throw std::length_error("such a transfer aborts QEMU");
  transfer(card_buffer, from, size, false);
  transfer(to, card_buffer, size, true);
}

void Edu::transfer(std::uint64_t to, std::uint64_t from, std::uint64_t size, bool to_ram) const {
  auto& dma = *reinterpret_cast<volatile DmaRegisters*>(registers_.data());
  dma.source = from;
  dma.destination = to;
  dma.count = size;
  dma.command = running | (to_ram ? towards_ram : 0);
  while ((dma.command & running) != 0) usleep(5000);
}

}  // namespace tbuf::phys_test

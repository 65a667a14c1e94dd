// The layer's cards, and the xclbins on them.
#include <filesystem>

#include "tests/doubles/xrt/state.h"

namespace tbuf::xrt_layer {
namespace {

/// Chooses noop mode. XRT looks for it in $XILINX_XRT/lib, which Debian's layout lacks.
[[gnu::constructor]] void enter_noop_mode() {
  Dl_info library;
  ::dladdr(::dlsym(RTLD_NEXT, "xrtDeviceOpen"), &library);
  const char* scratch = std::getenv("TEST_TMPDIR");
  const std::filesystem::path root =
      (scratch != nullptr ? scratch : std::filesystem::temp_directory_path()) / "xrt-layer";
  std::error_code already_there;
  std::filesystem::create_directories(root);
  std::filesystem::create_directory_symlink(std::filesystem::path(library.dli_fname).parent_path(),
                                            root / "lib", already_there);
  ::setenv("XILINX_XRT", root.c_str(), 1);
  ::setenv("XCL_EMULATION_MODE", "noop", 1);
}

}  // namespace

Machine::Machine(const std::vector<Board>& boards, Release release) {
  const Lock lock(layer_mutex());
  layer().cards.clear();
  for (const Board board : boards) layer().cards.push_back({board});
  layer().release = release;
}

Machine::~Machine() {
  const Lock lock(layer_mutex());
  layer().cards = usual_cards();
  layer().release = Release::v2_13;
}

std::uint8_t loaded_design(unsigned card) {
  const Lock lock(layer_mutex());
  const std::optional<xrt::uuid>& design = layer().cards.at(card).design;
  return design ? design->get()[0] : 0;
}

Counters counters() {
  const Lock lock(layer_mutex());
  return layer().counters;
}

}  // namespace tbuf::xrt_layer

namespace xrt {

using namespace tbuf::xrt_layer;

unsigned int system::enumerate_devices() {
  call_real<unsigned>("_ZN3xrt6system17enumerate_devicesEv");
  const Lock lock(layer_mutex());
  return layer().cards.size();
}

device::device(unsigned int didx) {
  const Lock lock(layer_mutex());
  require(didx < layer().cards.size(), "Could not open device");
  call_real("_ZN3xrt6deviceC1Ej", this, didx);
  layer().card_indices[*this] = didx;
}

std::any device::get_info_std(info::device param, const detail::abi& /*abi*/) const {
  const Lock lock(layer_mutex());
  const Card& card = layer().card_of(*this);
  if (param == info::device::m2m) return card.has_m2m();
  if (param == info::device::nodma) return card.board == Board::alveo_without_dma;
  if (param == info::device::bdf) {
    if (card.is_zynq()) return std::string("0000:00:00.0");
    return std::string(layer().index_of(*this) == 0 ? "0000:3b:00.1" : "0000:d8:00.1");
  }
  require(param == info::device::name, "no such query");
  return std::string("test layer over XRT's noop mode");
}

uuid device::load_xclbin(const xclbin& xclbin) {
  const Lock lock(layer_mutex());
  Card& card = layer().card_of(*this);
  card.design = call_real<uuid>("_ZN3xrt6device11load_xclbinERKNS_6xclbinE", this, &xclbin);
  card.ever_loaded[card.design->to_string()] = xclbin;
  ++layer().counters.xclbin_loads;
  return *card.design;
}

uuid device::get_xclbin_uuid() const {
  const Lock lock(layer_mutex());
  return layer().card_of(*this).design.value_or(uuid());
}

// For an earlier xclbin, the later release's answer is only shown not to be null.
std::pair<const char*, size_t> device::get_xclbin_section(axlf_section_kind section,
                                                          const uuid& uuid) const {
  const Lock lock(layer_mutex());
  const Card& card = layer().card_of(*this);
  const auto known = card.ever_loaded.find(uuid.to_string());
  if (layer().release == Release::v2_16 && known != card.ever_loaded.end() &&
      !(*card.design == uuid)) {
    return {reinterpret_cast<const char*>(known->second.get_axlf()), sizeof(axlf)};
  }
  return call_real<std::pair<const char*, size_t>>(
      "_ZNK3xrt6device18get_xclbin_sectionE17axlf_section_kindRKNS_4uuidE", this, section, &uuid);
}

}  // namespace xrt

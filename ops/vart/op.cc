// The op `vart`: one subgraph of a compiled .xmodel. VART ends the process when it meets a fault,
// so each fault that can be foreseen is checked here first.
#include <dlfcn.h>
#include <google/protobuf/unknown_field_set.h>

#include <filesystem>
#include <fstream>
#include <map>
#include <xir/graph/graph.hpp>

#include "tbuf/interop/vart_driver.hpp"

namespace tbuf::vart_op {
namespace {

using plugin::concat;
using plugin::fail;
using Libraries = std::map<std::string, std::string>;

/// An xmodel is a protocol buffer that holds its graph's ops in field 5.
bool is_xmodel(const std::string& bytes) {
  google::protobuf::UnknownFieldSet fields;
  if (!fields.ParseFromString(bytes)) return false;
  bool has_ops = false;
  for (int i = 0; i < fields.field_count(); ++i) {
    const google::protobuf::UnknownField& field = fields.field(i);
    if (field.type() != google::protobuf::UnknownField::TYPE_LENGTH_DELIMITED) {
      if (field.number() == 1) return false;  // The graph's name. An ONNX file has a number here.
    } else if (field.number() == 5) {
      has_ops = true;
    }
  }
  return has_ops;
}

std::unique_ptr<xir::Graph> read_graph(const std::string& path) {
  std::error_code failure;
  const std::uintmax_t size = std::filesystem::file_size(path, failure);
  std::string bytes(failure ? 0 : size, '\0');
  if (failure || !std::ifstream(path, std::ios::binary).read(bytes.data(), std::ssize(bytes))) {
    fail(ErrorCode::io, "cannot read the model '", path,
         "': ", failure ? failure.message() : std::generic_category().message(errno));
  }
  if (!is_xmodel(bytes)) {
    fail(ErrorCode::invalid_argument, "'", path,
         "' is not a whole xmodel; give the file that vai_c_xir wrote");
  }
  return xir::Graph::deserialize(path);
}

bool is_for_dpu(const xir::Subgraph* subgraph) {
  return subgraph->has_attr("device") && subgraph->get_attr<std::string>("device") == "DPU";
}

const xir::Subgraph* find_subgraph(const xir::Graph& graph, const plugin::FieldReader& fields) {
  const xir::Subgraph* root = graph.get_root_subgraph();
  std::vector<const xir::Subgraph*> all;
  if (!root->is_leaf()) all = root->children_topological_sort();
  std::erase_if(all, [](const xir::Subgraph* subgraph) { return !subgraph->has_attr("runner"); });
  if (all.empty()) {
    fail(ErrorCode::invalid_argument, "the model is not compiled; run vai_c_xir on it");
  }

  std::vector<const xir::Subgraph*> matches;
  std::string names;
  for (const xir::Subgraph* subgraph : all) {
    names += concat(names.empty() ? "'" : ", '", subgraph->get_name(), "'");
    if (fields.has("subgraph") ? subgraph->get_name() == fields.text("subgraph")
                               : is_for_dpu(subgraph)) {
      matches.push_back(subgraph);
    }
  }
  if (matches.size() != 1) {
    fail(ErrorCode::invalid_argument, "set the field 'subgraph' to one of ", names);
  }
  return matches.front();
}

// VART's DPU runner opens /dev/dpu, or a card of XRT's drivers (dpu_control_xrt.cpp). Any graphics
// driver makes a /dev/dri, so that folder does not tell.
bool may_have_dpu() {
  return std::filesystem::exists("/dev/dpu") || detail::has_pcie_xrt_driver() ||
         std::filesystem::exists("/sys/bus/platform/drivers/zocl-drm");
}

void check_library(const std::string& library) {
  if (library.find("libvart-dpu-runner") != std::string::npos && !may_have_dpu()) {
    fail(ErrorCode::unavailable,
         "there is no DPU, since /dev/dpu is missing and neither zocl nor xocl is loaded; load ",
         "its driver, or set the field 'mode' to \"ref\" for VART's CPU runner");
  }
  void* handle = ::dlopen(library.c_str(), RTLD_LAZY | RTLD_GLOBAL);
  if (handle == nullptr || ::dlsym(handle, "create_runner_with_attrs") == nullptr) {
    fail(ErrorCode::unavailable, "cannot use VART's runner '", library, "': ", ::dlerror(),
         "; install it, or choose another with the field 'mode' or 'library'");
  }
}

/// The compiled subgraph, and how to make a runner of it.
class Model {
 public:
  explicit Model(const plugin::FieldReader& fields)
      : graph_(read_graph(std::string(fields.text("model")))),
        subgraph_(find_subgraph(*graph_, fields)),
        mode_(fields.has("mode") ? fields.text("mode") : "run") {
    const auto libraries = subgraph_->get_attr<Libraries>("runner");
    if (!libraries.contains(mode_) || !subgraph_->has_attr("device")) {
      std::string modes;
      for (const auto& [mode, library] : libraries)
        modes += concat(modes.empty() ? "" : ", ", mode);
      fail(ErrorCode::invalid_argument, "the subgraph has no runner for mode '", mode_,
           "'; its modes are: ", modes);
    }
    library_ = fields.has("library") ? fields.text("library") : libraries.at(mode_);
    check_library(library_);
  }

  /// The runner keeps `model` alive, as it refers to the graph.
  static std::shared_ptr<detail::VartDriver> make_driver(
      const std::shared_ptr<const Model>& model) {
    const std::shared_ptr<xir::Attrs> attributes = xir::Attrs::create();
    attributes->set_attr("mode", model->mode_);
    attributes->set_attr(
        "lib", Libraries{{model->subgraph_->get_attr<std::string>("device"), model->library_}});
    vart::Runner* runner =
        vart::Runner::create_runner_with_attrs(model->subgraph_, attributes.get()).release();
    if (runner == nullptr) fail(ErrorCode::unavailable, model->library_, " made no runner");
    return std::make_shared<detail::VartDriver>(
        std::shared_ptr<vart::Runner>(runner,
                                      [model, attributes](vart::Runner* done) { delete done; }),
        model->subgraph_);
  }

 private:
  std::unique_ptr<xir::Graph> graph_;
  const xir::Subgraph* subgraph_;
  std::string mode_;
  std::string library_;
};

std::shared_ptr<const Model> read_model(const plugin::FieldReader& fields) {
  fields.allow_only({"model", "subgraph", "mode", "library", "addresses"});
  return std::make_shared<const Model>(fields);
}

class ModelOp : public detail::VartOp {
 public:
  static constexpr const char* name = "vart";

  explicit ModelOp(const plugin::FieldReader& fields)
      : ModelOp(read_model(fields), detail::read_dpu_addresses(fields)) {}
  ModelOp(std::shared_ptr<const Model> model, detail::DpuAddresses wanted)
      : VartOp(Model::make_driver(model), wanted), model_(std::move(model)) {}

  /// The first clone takes over the prototype's runner. Others get their own, and so can keep
  /// several DPU cores busy.
  std::unique_ptr<ModelOp> attach_to_context(const tbuf_context& context) const {
    auto clone = driver_.use_count() == 1 ? std::make_unique<ModelOp>(*this)
                                          : std::make_unique<ModelOp>(model_, addresses_);
    clone->settle_addresses(context);
    return clone;
  }

 private:
  std::shared_ptr<const Model> model_;
};

}  // namespace
}  // namespace tbuf::vart_op

TBUF_EXPORT_OPS(tbuf::vart_op::ModelOp)

// An op that launches an OpenCL kernel. It finds each argument by a handle and an offset.
#include <tbuf/abi/op_adapter.h>

#include "examples/opencl/opencl.h"

namespace opencl {
namespace {

constexpr const char* kernel_source = R"(
kernel void square(global const float* x, ulong first_x, global float* y, ulong first_y) {
  const float value = x[first_x + get_global_id(0)];
  y[first_y + get_global_id(0)] = value * value;
})";

class Square {
 public:
  static constexpr const char* name = "square";
  static constexpr const char* version = "1";
  static constexpr const char* backend = "opencl";
  static constexpr std::uint32_t flags = TBUF_OP_CONTIGUOUS;

  explicit Square(const tbuf::plugin::FieldReader& fields) { fields.allow_only({}); }

  std::unique_ptr<Square> attach_to_context(const tbuf_context& runner) const {
    const char* source = kernel_source;
    const Owned<cl_program> program(
        create("making the program", clCreateProgramWithSource,
               reinterpret_cast<cl_context>(runner.native_device), 1, &source, nullptr),
        clReleaseProgram);
    check(clBuildProgram(program.get(), 0, nullptr, "", nullptr, nullptr), "building the program");
    auto clone = std::make_unique<Square>(*this);
    clone->kernel_ = {create("making the kernel", clCreateKernel, program.get(), "square"),
                      clReleaseKernel};
    return clone;
  }

  // The kernel counts its offsets in elements.
  std::uint64_t argument_alignment(std::size_t /*index*/) const { return sizeof(float); }

  void describe_outputs(tbuf::plugin::Tensors inputs,
                        const tbuf::plugin::TensorList& outputs) const {
    if (inputs.size() != 1 || inputs[0]->dtype != TBUF_FLOAT32) {
      tbuf::plugin::fail(tbuf::ErrorCode::invalid_argument, "it takes one float32 tensor");
    }
    outputs.add(*inputs[0]);
  }

  void enqueue(const tbuf::plugin::Call& call) const {
    const std::size_t count = call.input(0).size() / sizeof(float);
    if (count == 0) return;
    pass(0, call.input(0).location(0));
    pass(2, call.output(0).location(0));
    check(clEnqueueNDRangeKernel(reinterpret_cast<cl_command_queue>(call.stream()), kernel_.get(),
                                 1, nullptr, &count, nullptr, 0, nullptr, nullptr),
          "launching the kernel");
  }

 private:
  void pass(cl_uint index, const tbuf_location& location) const {
    const std::uintptr_t buffer = location.native;
    const cl_ulong first = location.offset / sizeof(float);
    check(clSetKernelArg(kernel_.get(), index, sizeof buffer, &buffer), "passing a buffer");
    check(clSetKernelArg(kernel_.get(), index + 1, sizeof first, &first), "passing an offset");
  }

  Owned<cl_kernel> kernel_;
};

}  // namespace
}  // namespace opencl

TBUF_EXPORT_OPS(opencl::Square)

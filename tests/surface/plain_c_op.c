/* An op in C11 with only the required calls, built on version 1's headers. It adds its int64 field
 * "amount" to every byte. */
#include <stdio.h>
#include <string.h>

#include "tbuf/abi/op.h"

/* NOLINTBEGIN(misc-unused-parameters): C11 names every parameter. */

static tbuf_status create(const tbuf_field* const* fields, size_t count, void** op,
                          tbuf_error* error) {
  if (count != 1 || strcmp(fields[0]->name, "amount") != 0 || fields[0]->type != TBUF_INT64 ||
      fields[0]->count != 1) {
    snprintf(error->message, sizeof error->message, "it takes one int64, named amount");
    return TBUF_INVALID_ARGUMENT;
  }
  *op = (void*)(intptr_t)*(const int64_t*)fields[0]->data;
  return TBUF_OK;
}

static void destroy(void* op) {}

static tbuf_status describe_outputs(void* op, const tbuf_tensor* const* inputs, size_t count,
                                    tbuf_tensor_sink sink, void* list, tbuf_error* error) {
  for (size_t i = 0; i < count; ++i) sink(list, inputs[i]);
  return TBUF_OK;
}

static tbuf_status enqueue(void* op, const tbuf_call* call, tbuf_error* error) {
  for (size_t i = 0; i < call->input_count; ++i) {
    const tbuf_argument* input = call->inputs[i];
    const size_t batch = input->tensor->rank == 0 ? 1 : (size_t)input->tensor->shape[0];
    for (size_t item = 0; item < batch; ++item) {
      const uint8_t* from = (const uint8_t*)(uintptr_t)tbuf_item(input, item).address;
      uint8_t* to = (uint8_t*)(uintptr_t)tbuf_item(call->outputs[i], item).address;
      for (size_t at = 0; at < input->item_size; ++at) to[at] = (uint8_t)(from[at] + (intptr_t)op);
    }
  }
  return TBUF_OK;
}

const tbuf_op_creator* const* tbuf_op_entry(void) {
  static const tbuf_op_creator add = {.struct_size = sizeof add,
                                      .abi_version = TBUF_ABI_VERSION,
                                      .name = "add",
                                      .version = "1",
                                      .create = create,
                                      .destroy = destroy,
                                      .describe_outputs = describe_outputs,
                                      .enqueue = enqueue};
  static const tbuf_op_creator* const all[] = {&add, NULL};
  return all;
}

/* NOLINTEND(misc-unused-parameters) */

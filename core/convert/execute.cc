#include "core/convert/execute.h"

#include "core/convert/box.h"

namespace tbuf::convert {

void execute(const tbuf_conversion& step, const void* from, void* to) {
  const int width = width_of(step.to_dtype);
  Box(step).for_each(origin(step), [&](const Place& place) {
    store_element(to, width, place.to, result_at(step, place, from));
  });
}

}  // namespace tbuf::convert

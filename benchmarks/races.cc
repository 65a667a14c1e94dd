#include "benchmarks/race.h"

void tbuf::bench::add_races() {
  add_call_races();
  add_run_races();
  add_growth_races();
  add_busy_races();
  add_sanitizer_races();
}

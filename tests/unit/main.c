/* CK_RUN_SUITE=NAME runs one suite; CK_VERBOSITY=verbose names each test. */
#include "support.h"

Suite *alerts_suite(void);
Suite *event_scan_suite(void);
Suite *framing_suite(void);
Suite *healthy_jobs_suite(void);
Suite *join_suite(void);
Suite *names_suite(void);
Suite *relay_message_suite(void);
Suite *sampler_suite(void);
Suite *state_suite(void);
Suite *text_suite(void);
Suite *values_suite(void);

int main(void) {
  Suite *(*const suites[])(void) = {
      alerts_suite, event_scan_suite, framing_suite,       healthy_jobs_suite,
      join_suite,   names_suite,      relay_message_suite, sampler_suite,
      state_suite,  text_suite,       values_suite};
  return run_suites(suites, MLT_LEN(suites));
}

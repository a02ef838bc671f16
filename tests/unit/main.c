/* CK_RUN_SUITE=NAME runs one suite; CK_VERBOSITY=verbose names each test. */
#include "support.h"

int main(void) { return run_suites(); }

/* An alert's message: what it explains, and what is left if it does not fit. */
#include "support.h"

#include "alert/line.h"
#include "alert/rule.h"

static const struct mlt_alert about = {
    .owner = 0, .job_id = "42", .container = "", .host = "node7"};
#define LABELS " [owner root, job 42, host node7]"
#define DEEP "/srv/alice/projects/llm-pretraining-with-long-context/"

static const char *repeat(char *out, const char *piece, size_t count) {
  char *end = out;
  *end = '\0';
  for (size_t i = 0; i < count; i++)
    end = stpcpy(end, piece);
  return out;
}

static const struct {
  size_t text_len;
  const char *path;
} cuts[] = {
    {20, DEEP "outputs/lightning_logs/version_0"},
    {136, DEEP ".../lightning_logs/version_0"},
    {145, DEEP ".../.../version_0"},
    {400, "/srv/alice/projects/llm-pretra...-long-context/.../.../version_0"},
};
START_TEST(drops_boilerplate_first) {
  char text[512], line[MLT_ALERT_MESSAGE_SIZE];
  mlt_alert_line(line, cuts[0].path, repeat(text, "x", cuts[_i].text_len),
                 &about);
  ck_assert_str_eq(strsep(&(char *){line}, ":"), cuts[_i].path);
}
END_TEST

START_TEST(always_fits_and_keeps_its_labels) {
  static const char *const pieces[] = {"a", "é", "\xff", "logs/", "\n"};
  for (size_t path_len = 0; path_len < 800; path_len += 7) {
    for (size_t text_len = 0; text_len < 100; text_len += 3) {
      char path[4096], text[512];
      char line[2 * MLT_ALERT_MESSAGE_SIZE], again[sizeof line];
      mlt_alert_line(line, repeat(path, pieces[_i], path_len),
                     repeat(text, "né\t", text_len), &about);
      ck_assert_uint_lt(strlen(line), MLT_ALERT_MESSAGE_SIZE);
      ck_assert(mlt_str_ends(mlt_str(line), LABELS));
      ck_assert_str_eq(mlt_text_printable(again, sizeof again, mlt_str(line)),
                       line);
    }
  }
}
END_TEST

#define OLD .total_s = 1e6, .count = 10
static const struct {
  struct mlt_liveness liveness;
  const char *words;
} limits[] = {
    {{.phase = MLT_STEPPING}, "(limit 30 min while the job is new)"},
    {{.phase = MLT_STEPPING, .gaps = {OLD}}, "(limit 10 min, set by After)"},
    {{.phase = MLT_STEPPING, .gaps = {OLD, .usual = {240}}},
     "(limit 20 min, 5 times its longest pause)"},
    {{.phase = MLT_STEPPING, .gaps = {OLD, .unusual = {0, 1200}}},
     "(limit 30 min, 1.5 times an earlier stall)"},
    {{.phase = MLT_AT_FIRST_STEP, .first_wait_s = 480},
     "(limit 40 min, 5 times its start-up)"},
    {{.phase = MLT_STEPPING, .gaps = {OLD}, .sleep_s = 500},
     ", set by IdleAfter)"},
    {{.phase = MLT_STEPPING,
      .gaps = {OLD},
      .sleep_s = 500,
      .longest_sleep_s = {60}},
     ", 5 times its longest sleep)"},
};
START_TEST(a_stall_says_why_its_limit_is_what_it_is) {
  struct mlt_alert_settings settings = mlt_alert_defaults(MLT_ALERT_STALL);
  struct mlt_liveness liveness = limits[_i].liveness;
  liveness.stall = &settings;
  struct mlt_summary job = {.liveness = &liveness, .stack.odd_rank = -1};
  struct mlt_alert_text out = {""};
  mlt_rule_stall.describe(
      &(struct mlt_check){.job = &job, .settings = &settings},
      MLT_SEVERITY_FAILURE, &out);
  ck_assert_msg(strstr(out.text, limits[_i].words), "%s", out.text);
}
END_TEST

SUITE(alert_line) {
  TCase *tests = tcase_create("alert_line");
  tcase_add_loop_test(tests, drops_boilerplate_first, 0, MLT_LEN(cuts));
  tcase_add_loop_test(tests, always_fits_and_keeps_its_labels, 0, 5);
  tcase_add_loop_test(tests, a_stall_says_why_its_limit_is_what_it_is, 0,
                      MLT_LEN(limits));
  return suite_of("alert_line", tests);
}

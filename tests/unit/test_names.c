#include "output/names.h"
#include "support.h"

/* People's dashboards hold these: they must never change. */
static const struct {
  const char *text, *name;
} names[] = {
    {"loss", "loss"},
    {"train/loss", "train__loss"},
    {"lr-SGD_2", "lr-SGD_2"},
    {"train__loss", "train_loss___2b5aafd4"},
    {"top 1.5%", "top_1_5___b2af6c37"},
    {"perte/modèle", "perte__mod_le___f07755cd"},
    {"", "___4fd0bfc1"},
    {"aaaaaaaaaaaaaaaaaaaaaaaaaaaaaabbbbbbbbbbbbbbbbbbbbbbbbbbbbbbb",
     "aaaaaaaaaaaaaaaaaaaaaaaa-bbbbbbbbbbbbbbbbbbbbbbbb___33c93180"},
    {"train_classifier_dddf2_00001_1_batch_size=64,lr=0.0082_2026-12-25_16-33-"
     "12",
     "train_classifier_dddf2_00001___245d82da"},
};
START_TEST(names_are_stable) {
  char name[MLT_NAME_SIZE];
  ck_assert_str_eq(mlt_name(name, mlt_str(names[_i].text)), names[_i].name);
}
END_TEST

static bool is_safe(const char *name) {
  size_t len = strspn(name, "abcdefghijklmnopqrstuvwxyz0123456789_-"
                            "ABCDEFGHIJKLMNOPQRSTUVWXYZ");
  return len > 0 && len <= 60 && !name[len];
}

START_TEST(any_text_gets_a_safe_name_that_fits) {
  char bytes[3000], name[MLT_NAME_SIZE];
  seed_chance(1);
  for (int round = 0; round < 10000; round++) {
    struct mlt_str any = {bytes, below(chance(0.9) ? 80 : sizeof bytes)};
    double oddness = chance(0.5) ? 0 : between(0, 1);
    for (size_t i = 0; i < any.len; i++)
      bytes[i] = chance(oddness) ? (char)any_bits() : "abcdefg/_"[below(9)];
    REQUIRE(is_safe(mlt_name(name, any)));
    REQUIRE(is_safe(mlt_name_between(name, "best_", any, 5, "_mean")));
    REQUIRE(mlt_str_starts(mlt_str(name), "best_"));
    REQUIRE(mlt_str_ends(mlt_str(name), "_mean"));
  }
}
END_TEST

static int by_name(const void *a, const void *b) { return strcmp(a, b); }

/* Every text of up to six of the characters that are easily confused, alone
 * and in the middle that a long name loses. */
START_TEST(different_texts_get_different_names) {
  static char all[4096 * 2][MLT_NAME_SIZE];
  size_t count = 0;
  for (int len = 0; len <= 6; len++) {
    for (int digits = 0; digits < 1 << 2 * len; digits++) {
      char core[7] = "";
      for (int i = 0; i < len; i++)
        core[i] = "a_/."[digits >> 2 * i & 3];
      mlt_name(all[count++],
               mlt_str(_i ? text("%040d%s%040d", 0, core, 0) : core));
    }
  }
  qsort(all, count, sizeof *all, by_name);
  for (size_t i = 1; i < count; i++)
    REQUIRE(strcmp(all[i - 1], all[i]) != 0);
}
END_TEST

START_TEST(runs_are_named_below_their_directory) {
  struct mlt_config config;
  char name[MLT_NAME_SIZE];
  ck_assert_int_eq(mlt_config_init(&config, "/srv/runs/"), 0);
  mlt_run_name(name, &config, "resnet/lr3");
  ck_assert_str_eq(name, "resnet__lr3");
  mlt_run_name(name, &config, "");
  ck_assert_str_eq(name, "runs");
  mlt_run_name(name, &config, "runs");
  ck_assert_str_ne(name, "runs");
  config.instance = strdup("scratch");
  mlt_run_name(name, &config, "resnet");
  ck_assert_str_eq(name, "scratch__resnet");
  mlt_config_clear(&config);
}
END_TEST

SUITE(names) {
  TCase *tests = tcase_create("names");
  ADD_LOOP(tests, names_are_stable, names);
  tcase_add_test(tests, any_text_gets_a_safe_name_that_fits);
  tcase_add_loop_test(tests, different_texts_get_different_names, 0, 2);
  tcase_add_test(tests, runs_are_named_below_their_directory);
  return suite_of("names", tests);
}

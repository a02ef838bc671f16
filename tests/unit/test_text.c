/* Text, numbers and JSON as they come from users' files. */
#include "base/json.h"
#include "base/number.h"
#include "support.h"

#include <errno.h>

#define REPLACED "\xef\xbf\xbd"

static const struct {
  const char *text, *utf8, *printable;
} texts[] = {
    {"modèle", "modèle", "modèle"},
    {"a\n\x1b[m", "a\n\x1b[m", "a\\x0a\\x1b[m"},
    {"\xc2\x9b", "\xc2\x9b", "\\xc2\\x9b"},
    {"\xc0\xaf", REPLACED REPLACED, "\\xc0\\xaf"},
    {"\xed\xa0\x80", REPLACED REPLACED REPLACED, "\\xed\\xa0\\x80"},
    {"a\xe2\x82", "a" REPLACED REPLACED, "a\\xe2\\x82"},
    {"012345678901234", "012345678901234", "012345678901234"},
    {"01234567890ééé", "01234567890ééé", "01234567890..."},
};
START_TEST(text_is_made_valid_and_printable) {
  char utf8[64] = "", printable[16];
  struct mlt_str given = mlt_str(texts[_i].text);
  utf8[mlt_text_utf8(utf8, given)] = '\0';
  ck_assert_str_eq(utf8, texts[_i].utf8);
  ck_assert_str_eq(mlt_text_printable(printable, sizeof printable, given),
                   texts[_i].printable);
}
END_TEST

static const struct {
  double seconds;
  const char *text;
} durations[] = {{0.25, "250 ms"}, {0.9999, "1 s"},  {45, "45 s"},
                 {720, "12 min"},  {12600, "3.5 h"}, {181440, "2.1 d"}};
START_TEST(duration_has_a_fitting_unit) {
  char out[MLT_DURATION_SIZE];
  ck_assert_str_eq(mlt_text_duration(out, durations[_i].seconds),
                   durations[_i].text);
}
END_TEST

static double any_number(void) {
  uint64_t bits = any_bits();
  double number;
  memcpy(&number, &bits, sizeof number);
  double scale = pow(10, (double)below(40) - 22);
  switch (below(5)) {
  case 0:
    return number;
  case 1: /* halfway between two short decimals, or nearly */
    return ((double)(below(1u << below(30))) + 0.5) * scale;
  case 2:
    return nextafter(scale, chance(0.5) ? 0 : INFINITY);
  case 3:
    return (float)between(-1, 1);
  default:
    return between(-1, 1) * scale;
  }
}

static void check_reading(const char *given) {
  char *end;
  double want = strtod(given, &end), got;
  bool is_number = mlt_str_number(mlt_str(given), &got);
  if (is_number != (*given && !*end) ||
      (is_number && !(isnan(want) && isnan(got)) &&
       (got != want || !signbit(got) != !signbit(want))))
    ck_abort_msg("\"%s\" is not read as strtod reads it", given);
}

START_TEST(numbers_are_read_as_by_strtod) {
  seed_chance(1);
  for (int round = 0; round < 100000; round++) {
    int digits = (int)below(21);
    check_reading(text(chance(0.8) ? "%.*g" : "%.*f", digits, any_number()));
    char junk[9] = "";
    for (size_t i = below(sizeof junk); i-- > 0;)
      junk[i] = "00159..e-+x "[below(12)];
    check_reading(junk);
  }
}
END_TEST

START_TEST(numbers_are_written_as_by_printf) {
  static const double edges[] = {0, -0.0, INFINITY, -INFINITY, 1e15, 1e-5, 9.5};
  seed_chance(1);
  for (size_t round = 0; round < 200000; round++) {
    double number =
        round / 15 < MLT_LEN(edges) ? edges[round / 15] : any_number();
    int digits = 1 + round % 15;
    char got[MLT_NUMBER_SIZE];
    *mlt_number_text(got, number, digits) = '\0';
    const char *want = text("%.*g", digits, number);
    if (strcmp(got, want) != 0)
      ck_abort_msg("%a to %d digits: %s, not %s", number, digits, got, want);
  }
}
END_TEST

static char why[MLT_WHY_SIZE];

/* Spells each number and string as "PATH=VALUE ", with "#" for an integer. */
static int spell(void *out, const struct mlt_json_item *item) {
  int64_t integer;
  const char *value = item->type == MLT_JSON_STRING
                          ? text("%.*s", (int)item->text.len, item->text.at)
                      : mlt_json_integer(item, &integer)
                          ? text("#%lld", (long long)integer)
                          : text("%g", mlt_json_number(item));
  if (item->type <= MLT_JSON_STRING) {
    value = text("%.*s=%s ", (int)item->path.len, item->path.at, value);
    put_raw(out, value, strlen(value));
  }
  return mlt_str_is(item->path, "skipped") ? MLT_JSON_SKIP : 0;
}

static const char *walked(const char *json) {
  struct wire out = {0};
  int status = mlt_json_walk(mlt_str(json), false, spell, &out, why);
  ck_assert(status == 0 || status == -EBADMSG);
  return status ? NULL : text("%.*s", (int)out.len, out.at);
}

static const struct {
  const char *json, *want; /* NULL if it is refused */
} documents[] = {
    {"[NaN,Infinity,-Infinity]", "[]=nan []=inf []=-inf "},
    {"{\"NaN\": \"\\\" NaN\\\\\", \"b\": NaN}", "NaN=\" NaN\\ b=nan "},
    {"[9007199254740993, 12.0, -3]", "[]=#9007199254740993 []=#12 []=#-3 "},
    {"[18446744073709551616, 1e400, 0.5]", "[]=1.84467e+19 []=inf []=0.5 "},
    {"{\"a\": {\"b\": [true]}, \"c\": null}", "a/b/[]=1 "},
    {"{\"skipped\": {\"a\": [1]}, \"b\": 2}", "b=#2 "},
    {"[1NaN]", NULL},
    {"[1Infinity]", NULL},
    {"[nan]", NULL},
    {"{\"a\": 1", NULL},
    {"{} {}", NULL},
};
START_TEST(json_is_read_as_python_writes_it) {
  ck_assert_pstr_eq(walked(documents[_i].json), documents[_i].want);
}
END_TEST

static const char *nested(size_t depth) {
  static char json[2 * MLT_JSON_MAX_DEPTH + 3];
  memset(json, '[', depth);
  memset(json + depth, ']', depth);
  return json;
}

START_TEST(json_has_a_greatest_depth) {
  ck_assert_ptr_nonnull(walked(nested(MLT_JSON_MAX_DEPTH)));
  ck_assert_ptr_null(walked(nested(MLT_JSON_MAX_DEPTH + 1)));
  ck_assert_str_eq(why, "JSON nested deeper than 64");
}
END_TEST

SUITE(text) {
  TCase *tests = tcase_create("text");
  ADD_LOOP(tests, text_is_made_valid_and_printable, texts);
  ADD_LOOP(tests, duration_has_a_fitting_unit, durations);
  tcase_add_test(tests, numbers_are_read_as_by_strtod);
  tcase_add_test(tests, numbers_are_written_as_by_printf);
  ADD_LOOP(tests, json_is_read_as_python_writes_it, documents);
  tcase_add_test(tests, json_has_a_greatest_depth);
  return suite_of("text", tests);
}

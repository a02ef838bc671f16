#include "base/number.h"

#include <float.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

/* Both short cuts round once to a long double, whose spare bits then show
 * whether a second rounding could go the wrong way. */
#define HAS_SPARE_BITS (LDBL_MANT_DIG >= 64)

static const double powers[] = {1e0,  1e1,  1e2,  1e3,  1e4,  1e5,  1e6,  1e7,
                                1e8,  1e9,  1e10, 1e11, 1e12, 1e13, 1e14, 1e15,
                                1e16, 1e17, 1e18, 1e19, 1e20, 1e21, 1e22};

static bool read_plain(struct mlt_str text, double *out) {
  bool is_negative = text.at[0] == '-';
  size_t point = 0;
  uint64_t digits = 0;
  for (size_t i = is_negative; i < text.len; i++) {
    unsigned digit = (unsigned char)text.at[i] - (unsigned)'0';
    if (digit <= 9 && digits < UINT64_MAX / 10)
      digits = digits * 10 + digit;
    else if (text.at[i] == '.' && !point && i > is_negative)
      point = i;
    else
      return false;
  }
  size_t decimals = point ? text.len - point - 1 : 0;
  if (text.len == is_negative || decimals >= sizeof powers / sizeof *powers)
    return false;
  if (digits < UINT64_C(1) << 53) {
    *out = (double)digits / powers[decimals];
  } else {
    long double near = (long double)digits / powers[decimals];
    *out = (double)(near * (1 + 0x1p-61L));
    if (!HAS_SPARE_BITS || *out != (double)(near * (1 - 0x1p-61L)))
      return false;
  }
  *out = is_negative ? -*out : *out;
  return true;
}

bool mlt_str_number(struct mlt_str text, double *out) {
  char copy[512]; /* a double written out in full has 309 digits */
  if (text.len == 0 || text.len >= sizeof copy)
    return false;
  if (read_plain(text, out))
    return true;
  mlt_str_copy(copy, sizeof copy, text);
  char *end;
  *out = strtod(copy, &end);
  return end == copy + text.len;
}

bool mlt_str_integer(struct mlt_str text, int64_t *out) {
  struct mlt_str rest = text;
  int64_t digits = mlt_str_digits(&rest);
  double number;
  if (digits >= 0 && rest.len == 0)
    *out = digits;
  else if (mlt_str_number(text, &number) && fabs(number) < 0x1p63 &&
           number == trunc(number))
    *out = (int64_t)number;
  else
    return false;
  return true;
}

static char *write_plain(char *out, uint64_t number, int decimals) {
  for (; decimals && number % 10 == 0; decimals--)
    number /= 10;
  char digits[MLT_NUMBER_SIZE], *end = digits + sizeof digits, *first = end;
  for (; first > end - decimals; number /= 10)
    *--first = (char)('0' + number % 10);
  if (decimals)
    *--first = '.';
  do
    *--first = (char)('0' + number % 10);
  while (number /= 10);
  out = mempcpy(out, first, (size_t)(end - first));
  *out = '\0';
  return out;
}

char *mlt_number_text(char out[MLT_NUMBER_SIZE], double value, int digits) {
  if (!signbit(value) && value < powers[digits] &&
      value == (double)(int64_t)value)
    return write_plain(out, (uint64_t)(int64_t)value, 0);
  double least = powers[digits - 1];
  if (HAS_SPARE_BITS && value >= 1e-4 && value < least) {
    int decimals = value < 10 ? digits - 1 : 0;
    while ((long double)value * powers[decimals] < least)
      decimals++;
    long double scaled = (long double)value * powers[decimals];
    long long rounded = llrintl(scaled);
    if (fabsl(scaled - rounded) < 0.4999L)
      return write_plain(out, (uint64_t)rounded, decimals);
  }
  return out + snprintf(out, MLT_NUMBER_SIZE, "%.*g", digits, value);
}

/* Numbers to and from text. strtod and printf were the largest items in our
 * profiles, so plain decimals take a short cut that gives the same answer. */
#ifndef MLT_NUMBER_H
#define MLT_NUMBER_H
#include "base/text.h"

/* Reads the whole of `text` as strtod would, nan and inf included. */
bool mlt_str_number(struct mlt_str text, double *out);
/* Likewise a whole number that fits, written as 12 or as 12.0. */
bool mlt_str_integer(struct mlt_str text, int64_t *out);

/* Writes what "%.*g" would, with 1 to 15 digits. Returns the end. */
enum { MLT_NUMBER_SIZE = 32 };
char *mlt_number_text(char out[MLT_NUMBER_SIZE], double value, int digits);
#endif

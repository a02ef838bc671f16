/* The <Directory> block. */
#ifndef MLT_DIRECTORY_OPTIONS_H
#define MLT_DIRECTORY_OPTIONS_H
#include "plugin/settings.h"

/* A reader for a field that is the whole struct mlt_options. */
int mlt_read_directory(const struct mlt_setting *, const oconfig_item_t *,
                       void *field);
#endif

/* The <Alert> and <Match> blocks of a Directory. */
#ifndef MLT_ALERT_OPTIONS_H
#define MLT_ALERT_OPTIONS_H
#include "plugin/settings.h"

#include "config/directory.h"

/* A reader for a field that holds the settings of every alert, by kind. */
int mlt_read_alert(const struct mlt_setting *, const oconfig_item_t *,
                   void *field);
/* Reads the <Match> blocks in `directory`. They begin with the Directory's own
 * settings, so those are read first. Returns 0 or -1. */
int mlt_read_matches(const oconfig_item_t *directory,
                     struct mlt_config *config);
#endif

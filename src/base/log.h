/* Log levels, with syslog's numbers as collectd has them. */
#ifndef MLT_LOG_H
#define MLT_LOG_H

enum mlt_level {
  MLT_WARNING = 4, /* something was lost, or cannot be seen */
  MLT_NOTICE = 5,  /* a condition ended */
  MLT_INFO = 6,    /* a file was left alone, and that is probably right */
};

#define MLT_PRINTF(format_at)                                                  \
  __attribute__((format(printf, format_at, (format_at) + 1)))
#endif

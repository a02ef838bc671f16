/* What the field's habits say about a tag, by its spelling. */
#ifndef MLT_TAGS_H
#define MLT_TAGS_H
#include <stdbool.h>

/* It is about evaluation or set-up, so its steps are not training steps. */
bool mlt_tag_is_evaluation(const char *tag);
bool mlt_tag_is_loss(const char *tag);
/* Plainly the validation loss: "val_loss", "eval/loss", "Loss/valid"... */
bool mlt_tag_is_validation_loss(const char *tag);
#endif

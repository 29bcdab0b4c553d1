/* Tells the journal when the service is awake. That is while one of its apps is, or, if lull starts none,
 * while lull runs. */
#pragma once

/* Once the first generation serves, and before any client is accepted. */
void activity_open(void);

/* An app is in another state. */
void activity_review_soon(void);
void activity_close(void);

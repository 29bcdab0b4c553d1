/* The lifetime of a Script. */
#include "proto/script.h"

void script_release(Script *script) {
        free(script->root);
        free(script->filename);
        free(script->name);
        free(script->path_info);
        *script = (Script){ 0 };
}

int script_adopt(Script *script, Script made) {
        if (!made.root || !made.filename || !made.name || !made.path_info) {
                script_release(&made);
                return -ENOMEM;
        }
        *script = made;
        return 0;
}

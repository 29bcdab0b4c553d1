/* Steps through a list of commands. */
#include "apps/commands.h"

#include <assert.h>

#include "apps/launch.h"

/* Also after its exit: what a command leaves in the background would pile up with each run. */
static void commands_end_child(Commands *commands) {
        if (commands->child)
                process_terminate(&commands->child->process, commands->children->config->stop_timeout);
        commands->child = child_let_go(commands->child);
}

void commands_cancel(Commands *commands) {
        commands_end_child(commands);
        task_cancel(&commands->step);
        if (commands->children && commands->echo)
                commands->children->output.echo = NULL;
        commands->children = NULL;
}

static void commands_finish(Commands *commands, const char *problem) {
        if (commands->echo)
                output_drain(&commands->children->output);
        commands_cancel(commands);
        commands->done(commands, problem);
}

static void commands_step(Task *task) {
        Commands *commands = CONTAINER_OF(task, Commands, step);
        const Child *child = commands->child;
        Error error;
        if (child && child->process.status != 0) {
                error_format(&error, 0, "%s=%s %s", commands->key, (*commands->current)[0],
                             process_describe_exit(&child->process).text);
                commands_finish(commands, error.text);
                return;
        }
        if (child) {
                commands_end_child(commands);
                commands->current++;
        }

        if (!*commands->current) {
                commands_finish(commands, NULL);
        } else if (launch_command(commands->children, *commands->current, CHILD_COMMAND, task,
                                  &commands->child, &error) < 0) {
                error_format(&error, 0, "%s=: %s", commands->key, error.text);
                commands_finish(commands, error.text);
        }
}

void commands_start(Commands *commands, Children *children, const char *key, char **const *list) {
        assert(!commands_are_running(commands));
        *commands =
                (Commands){ commands->done, commands->echo, children, key, list, .step.run = commands_step };
        if (commands->echo)
                children->output.echo = commands->echo;
        task_post(&commands->step);
}

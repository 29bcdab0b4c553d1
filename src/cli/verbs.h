/* The verbs of the lull command. Each gets its own name as argv[0] and returns an exit status. */
#pragma once

int verb_build(int argc, char **argv);
int verb_backup(int argc, char **argv);
int verb_check(int argc, char **argv);
int verb_close_ports(int argc, char **argv);
int verb_container(int argc, char **argv);
int verb_copy_env(int argc, char **argv);
int verb_deploy(int argc, char **argv);
int verb_doctor(int argc, char **argv);
int verb_drill(int argc, char **argv);
int verb_exec(int argc, char **argv);
int verb_grant(int argc, char **argv);
int verb_history(int argc, char **argv);
int verb_job(int argc, char **argv);
int verb_lease(int argc, char **argv);
int verb_logs(int argc, char **argv);
int verb_new(int argc, char **argv);
int verb_pause(int argc, char **argv);
int verb_proxy(int argc, char **argv);
int verb_reload(int argc, char **argv);
int verb_remove(int argc, char **argv);
int verb_restore(int argc, char **argv);
int verb_resume(int argc, char **argv);
int verb_rollback(int argc, char **argv);
int verb_run(int argc, char **argv);
int verb_serve(int argc, char **argv);
int verb_set(int argc, char **argv);
int verb_status(int argc, char **argv);
int verb_wake(int argc, char **argv);

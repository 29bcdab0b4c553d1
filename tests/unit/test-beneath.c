/* Opening beneath a root, with openat2() and with each way in which a sandbox refuses it. */
#include <ftw.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <time.h>

#include "sys/beneath.h"
#include "unit.h"

static const int refusals[] = { 0, ENOSYS, EPERM };
static char folder[] = "/tmp/lull-beneath-XXXXXX";

/* Each test has a process of its own, so the filter ends with it. */
static void refuse_openat2(int error) {
        if (error == 0)
                return;
        struct sock_filter steps[] = {
                BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
                BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_openat2, 0, 1),
                BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | (unsigned) error),
                BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
        };
        struct sock_fprog program = { ELEMENTS(steps), steps };
        ck_assert_int_eq(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0), 0);
        ck_assert_int_eq(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program), 0);
}

static void make_tree(void) {
        ck_assert(mkdtemp(folder) && chdir(folder) == 0);
        ck_assert(mkdir("site", 0700) == 0 && mkdir("site/a", 0700) == 0 && mkdir("site2", 0700) == 0);
        ck_assert(mknod("site/a/file", S_IFREG | 0600, 0) == 0 &&
                  mknod("site2/file", S_IFREG | 0600, 0) == 0);
        ck_assert(mkfifo("site/fifo", 0600) == 0 && mknod("site/socket", S_IFSOCK | 0600, 0) == 0);

        char absolute[sizeof(folder) + sizeof("/site/a/file")];
        (void) snprintf(absolute, sizeof(absolute), "%s/site/a/file", folder);
        const char *const links[][2] = {
                { "site", "current" },           { "a/file", "site/relative" },
                { absolute, "site/absolute" },   { "../site/a", "site/detour" },
                { "../site2/file", "site/out" }, { "../site2", "site/out-folder" },
                { "loop", "site/loop" },         { "gone", "site/dangling" },
        };
        for (size_t i = 0; i < ELEMENTS(links); i++)
                ck_assert_int_eq(symlink(links[i][0], links[i][1]), 0);
}

static int remove_entry(const char *path, const struct stat *status, int type, struct FTW *walk) {
        return remove(path);
}

static void remove_tree(void) {
        ck_assert_int_eq(nftw(folder, remove_entry, 4, FTW_DEPTH | FTW_PHYS), 0);
}

/* The type of what was opened, or a negative errno. */
static int type_at(const char *path, bool links_may_leave) {
        CLEANUP(root_close) Root root = ROOT_CLOSED;
        CLEANUP(node_close) Node node = NODE_CLOSED;
        ck_assert_int_eq(root_open(&root, "current", links_may_leave), 0);
        int r = node_open(&node, &root, path);
        return r < 0 ? r : (int) (node.status.st_mode & S_IFMT);
}

START_TEST(every_type_of_file_opens_without_blocking) {
        refuse_openat2(refusals[_i]);
        ck_assert_int_eq(type_at("/", false), S_IFDIR);
        ck_assert_int_eq(type_at("/a/file", false), S_IFREG);
        ck_assert_int_eq(type_at("/fifo", false), S_IFIFO);
        ck_assert_int_eq(type_at("/socket", false), S_IFSOCK);
        ck_assert_int_eq(type_at("/a/gone", false), -ENOENT);
        ck_assert_int_eq(type_at("/fifo/more", false), -ENOTDIR);
}
END_TEST

START_TEST(links_that_end_inside_are_followed) {
        refuse_openat2(refusals[_i]);
        ck_assert_int_eq(type_at("/relative", false), S_IFREG);
        ck_assert_int_eq(type_at("/absolute", false), S_IFREG);
        ck_assert_int_eq(type_at("/detour/file", false), S_IFREG);
        ck_assert_int_eq(type_at("/loop", false), -ELOOP);
        ck_assert_int_eq(type_at("/dangling", false), -ENOENT);
}
END_TEST

START_TEST(links_lead_outside_only_with_permission) {
        refuse_openat2(refusals[_i]);
        ck_assert_int_eq(type_at("/out", false), -EXDEV);
        ck_assert_int_eq(type_at("/out-folder/file", false), -EXDEV);
        ck_assert_int_eq(type_at("/out", true), S_IFREG);
        ck_assert_int_eq(type_at("/out-folder/file", true), S_IFREG);
}
END_TEST

START_TEST(an_open_root_stays_with_its_release) {
        CLEANUP(root_close) Root root = ROOT_CLOSED;
        CLEANUP(node_close) Node node = NODE_CLOSED;
        ck_assert_int_eq(root_open(&root, "current", false), 0);
        ck_assert(unlink("current") == 0 && symlink("site2", "current") == 0);

        ck_assert_int_eq(node_open(&node, &root, "/relative"), 0);
        ck_assert_str_eq(strrchr(root.real_path, '/'), "/site");
        ck_assert_str_eq(node.target + strlen(root.real_path), "/a/file");
}
END_TEST

START_TEST(a_miss_in_one_release_says_nothing_of_the_next) {
        /* Nothing is remembered of a folder that has only just changed. */
        for (time_t made = time(NULL); time(NULL) < made + 3;)
                usleep(50000);

        CLEANUP(trail_release) Trail trail = { 0 };
        CLEANUP(root_close) Root root = ROOT_CLOSED;
        CLEANUP(node_close) Node node = NODE_CLOSED;
        ck_assert_int_eq(root_open(&root, "current", false), 0);
        root.trail = &trail;
        ck_assert(unlink("current") == 0 && symlink("site2", "current") == 0);
        ck_assert_int_eq(node_open(&node, &root, "/file"), -ENOENT);
        ck_assert(!trail.spoilt && !trail_holds(buffer_data(&trail.marks), buffer_size(&trail.marks)));

        ck_assert(unlink("current") == 0 && symlink("site", "current") == 0);
        ck_assert(trail_holds(buffer_data(&trail.marks), buffer_size(&trail.marks)));

        /* As if the folder had been renamed into place right after the miss. */
        trail_mark_above(&trail, root.path, root.fd, "/a/file");
        ck_assert(trail.spoilt);
}
END_TEST

void add_tests(TCase *tests) {
        tcase_add_checked_fixture(tests, make_tree, remove_tree);
        tcase_add_loop_test(tests, every_type_of_file_opens_without_blocking, 0, ELEMENTS(refusals));
        tcase_add_loop_test(tests, links_that_end_inside_are_followed, 0, ELEMENTS(refusals));
        tcase_add_loop_test(tests, links_lead_outside_only_with_permission, 0, ELEMENTS(refusals));
        tcase_add_test(tests, an_open_root_stays_with_its_release);
        tcase_add_test(tests, a_miss_in_one_release_says_nothing_of_the_next);
}

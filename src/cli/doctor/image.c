/* Checks what a service with --image needs of the host: Podman, its image, and its volumes. */
#include "cli/service/image.h"

#include <sys/stat.h>

#include "cli/doctor/doctor.h"
#include "cli/host/podman.h"

static const char *find_image_folder(const Config *config) {
        for (size_t i = 0; config && i < config->n_apps; i++)
                if (config->apps[i].image)
                        return config->apps[i].image;
        return NULL;
}

static void check_volumes(Doctor *doctor) {
        CLEANUP(freep) char *state = NULL;
        Error error;
        struct stat status;
        if (service_state_folder(doctor->name, false, &state, &error) < 0)
                return;
        const char *folder = doctor_text(doctor, "%s/" VOLUMES_FOLDER, state);
        if (lstat(folder, &status) == 0 && !volumes_folder_is_roots(&status))
                doctor_report(
                        doctor, LEVEL_FAILURE,
                        doctor_text(doctor,
                                    "if it is the folder that lull made: chown -h root: %s; chmod 700 %s",
                                    folder, folder),
                        "%s is not a folder of root's alone, so no container starts", folder);
}

static void check_unkept_data(Doctor *doctor) {
        const char *file = image_find_unkept_database(&doctor->pool, doctor->name);
        if (file)
                doctor_report(doctor, LEVEL_WARNING, image_cure_unkept(&doctor->pool, doctor->name, file),
                              UNKEPT_DATABASE, file);
}

void check_image(Doctor *doctor) {
        const char *folder = find_image_folder(doctor->config);
        if (!folder)
                return;
        if (geteuid() != 0) {
                doctor_report(doctor, LEVEL_SKIPPED, NULL, "only root can ask its Podman");
                return;
        }

        CLEANUP(image_release) Image image = { 0 };
        Error error;
        if (podman_check(&error) < 0)
                doctor_report(doctor, LEVEL_FAILURE, "install the package podman", "%s", error.text);
        else if (image_read(&doctor->pool, folder, &image, &error) < 0)
                doctor_report(doctor, LEVEL_FAILURE,
                              doctor_text(doctor, "lull deploy %s --image REF", doctor->name), "%s",
                              error.text);
        else if (!image_is_present(&image))
                doctor_report(doctor, LEVEL_FAILURE,
                              doctor_text(doctor, "lull deploy %s --image %s", doctor->name,
                                          doctor_quote(doctor, image.reference)),
                              "the image %.12s, which was %s, has been removed from Podman", image.id,
                              image.reference);
        else
                check_volumes(doctor);
        check_unkept_data(doctor);
        if (!doctor_has_reported(doctor))
                doctor_report(doctor, LEVEL_OK, NULL, "Podman has the image %.12s, from %s", image.id,
                              image.reference);
}

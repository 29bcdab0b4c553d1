cli_sources += files(
        'access.c',
        'doctor.c',
        'image.c',
        'leases.c',
        'network.c',
        'selinux.c',
        'service.c',
        'site.c',
        'units.c',
)
